"""A first runbook, and a folder to keep runbooks in."""

import os
from pathlib import Path

from nbgate.authoring import library, names, saving
from nbgate.core.errors import BadInput
from nbgate.core.runbook.notebook import PARAMETERS_TAG, PYTHON_KERNEL, Cell, Notebook
from nbgate.core.wording import NextCommand
from nbgate.files import read_bytes, writing

EXAMPLE = Path("runbooks", "example.ipynb")
_RUN_COPIES = b"*.run.ipynb"
_POLICY = """\
# Settings for the runbooks in this folder. None is needed, so this file holds only comments.
#
# Keep it in Git beside runbooks/, and review changes to it as you review a runbook.
# Requests, grants and records are not kept here: they live under NBGATE_HOME, or in the ledger.
#
# For a team, take the # off the lines below and adapt them. docs/teams.md has the steps and all keys.
#
# ledger = "postgresql://nbgate@db.example.org/nbgate"
# approvers = "allowed_signers"
#
# [[rule]]
# risk = ["high", "critical"]
# approvals = 2
"""
_PARAMETERS = """\
file: str = "message.txt"  # the file to write
message: str = "Maintenance starts at 22:00 UTC."  # what it should say"""
_SETUP = """\
import os
from pathlib import Path

path = Path(file)


def current():
    return path.read_bytes().decode() if path.exists() else None"""
_ROLLBACK = """\
%%rollback write
if baseline["notice"]["text"] is None:
    path.unlink(missing_ok=True)
else:
    path.write_bytes(baseline["notice"]["text"].encode())"""


def template(path: Path) -> Notebook:
    """Build a runbook that works as it is, with prose that explains each role."""
    title = names.title_from(path.stem)
    pairs = [
        (
            f"# {title}\n\nThis runbook writes a message to a file. Try it, then put your own change in its place.\n\n"
            "In JupyterLab, choose Run > Run All Cells. In a terminal, `nbgate lint FILE` checks it, `nbgate run FILE` "
            "runs it and asks for approval, and `nbgate rollback RUN` undoes a run.",
            Cell("code", names.LOAD),
        ),
        (
            "## Parameters\n\nThis cell has the `parameters` tag and holds only literals. Type over them, or pass "
            '`-p message "Back at noon."`. An approval covers exactly the values that were given.',
            Cell("code", _PARAMETERS, (PARAMETERS_TAG,)),
        ),
        (
            "## Contract\n\nThe approver reads this first. `risk` is low, medium, high or critical.",
            names.contract(path.stem, title, "The file holds the requested message.", "low"),
        ),
        (
            "## Set-up\n\nA cell with no header runs before any approval, so it must change nothing.",
            Cell("code", _SETUP),
        ),
        (
            "## State\n\nA snapshot's last expression is the state that the approver sees. If it moves between "
            "the approval and the step, the step does not start.",
            Cell("code", '%%snapshot notice\n{"text": current()}'),
        ),
        (
            "A check is a precondition. It runs here, and again just before the step.",
            Cell("code", '%%check writable\nassert os.access(path.parent, os.W_OK), f"cannot write in {path.parent}"'),
        ),
        (
            "## The change\n\nA step waits for approval. `--changes` is its footprint: if anything else in the "
            "snapshots changes, the step fails.",
            Cell("code", "%%step write --changes notice.text\npath.write_bytes(message.encode())"),
        ),
        (
            "A step counts only when its verification passes. `--before fails` shows that the verification can "
            "fail, so a second run with the same message stops before the step.",
            Cell("code", "%%verify write --before fails\nassert current() == message"),
        ),
        (
            "A normal run passes over the rollback. `baseline` holds each snapshot as it was just before the "
            "step. A step that cannot be undone says `--irreversible REASON` instead.",
            Cell("code", _ROLLBACK),
        ),
    ]
    cells = tuple(one for prose, cell in pairs for one in (Cell("markdown", prose), cell))
    return Notebook(cells, {"kernelspec": PYTHON_KERNEL})


def new(name: str, source: Path | None = None, folder: Path = Path()) -> Path:
    """Write the template, or a copy of `source`, into `folder`, and return the path of the new file."""
    if name.endswith("/") or not names.slug(Path(name).stem) or Path(name).name.lower() in (".md", ".ipynb"):
        raise BadInput(
            f"{name!r} is not a name for a runbook, and nothing was written.", NextCommand("new", ("restart-api",))
        )
    path = folder / (name if name.lower().endswith((".md", ".ipynb")) else f"{name}.ipynb")
    saving.save(path, library.copy_of(source, path.stem) if source else template(path))
    return path


def init(folder: Path) -> dict[Path, str]:
    """Add the example, policy and .gitignore that the folder lacks.

    Return for each file whether it was "created", "extended" or "kept".
    """
    example, policy, ignore = folder / EXAMPLE, folder / "nbgate.toml", folder / ".gitignore"
    done = {path: "kept" if os.path.lexists(path) else "created" for path in (example, policy, ignore)}
    ignored = read_bytes(ignore) if done[ignore] == "kept" else b""
    if b"\0" in ignored:
        raise BadInput(f"{ignore} is not UTF-8, so Git cannot read it, and nothing was written. Save it as UTF-8.")
    try:
        example.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot make the folder {example.parent}: {error.strerror}. Nothing was written.") from None
    if done[example] == "created":
        saving.save(example, template(example))
    if done[policy] == "created":
        saving.create(policy, _POLICY.encode())
    if _RUN_COPIES not in map(bytes.rstrip, ignored.removeprefix(b"\xef\xbb\xbf").splitlines()):
        _append_line(ignore, ignored, _RUN_COPIES)
        done[ignore] = "extended" if done[ignore] == "kept" else "created"
    return done


def _append_line(path: Path, present: bytes, line: bytes) -> None:
    end = b"\r\n" if b"\r\n" in present else b"\n"
    if present and not present.endswith(b"\n"):
        line = end + line
    with writing(path), path.open("ab") as file:
        file.write(line + end)
