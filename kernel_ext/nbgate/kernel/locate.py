"""Finding the saved notebook that a kernel is running, when no runner has handed it over."""

import contextlib
import os
import re
from pathlib import Path

from IPython.core.getipython import get_ipython

from nbgate.core.errors import BadInput
from nbgate.core.evidence.content import RECORD_METADATA, is_executed
from nbgate.core.limits import LIMITS
from nbgate.core.runbook.build import contract_in
from nbgate.core.runbook.contract import parse_contract
from nbgate.core.runbook.headers import split_header
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.runbook.plan import fingerprint, is_injected
from nbgate.files import is_markdown, read_notebook, read_text
from nbgate.kernel import link
from nbgate.preflight import policy_path, wording_for
from nbgate.runs.home import Home

FOLDERS_VARIABLE = "NBGATE_RUNBOOKS"
_DOCUMENTATION = ("readme", "changelog", "contributing")


class NotSaved(BadInput):
    """No file holds the contract as it is on the page."""


def given_path() -> Path | None:
    """Return the notebook's path, as the extension, VS Code or Jupyter has given it to the kernel.

    Jupyter's is only a hint: it is stale after a rename, and a kernel started from another kernel inherits it.
    """
    return true_path() or _file(os.environ.get("JPY_SESSION_NAME"))


def true_path() -> Path | None:
    """Return the notebook's path, if the frontend keeps that up to date."""
    shell = get_ipython()
    if shell is None or not hasattr(shell, "kernel"):
        return None
    return _file(link.from_server().path) or _file(shell.user_ns.get("__vsc_ipynb_file__"))


def _file(name: object) -> Path | None:
    return Path(name) if isinstance(name, str) and Path(name).is_file() else None


def saved_page(path: Path | None = None) -> Notebook:
    """Return the notebook at this path, or else at the given one. One that cannot be read is empty."""
    with contextlib.suppress(BadInput):
        if path := path or given_path():
            return read_notebook(path)
    return Notebook(())


def worded_for_jupyter(home: Home) -> Home:
    """Word a home's commands for someone who may stand in the kernel's folder, or where Jupyter was started."""
    home.wording = wording_for(home.policy_file, home.folder, Path(os.environ.get("PWD") or home.folder))
    return home


def locate(source: str, policy_folder: Path | None = None, last: Path | None = None) -> tuple[Path, Notebook]:
    """Find the saved notebook with this contract. Raises BadInput, which is NotSaved if saving would help.

    The given path counts first, then that of this kernel's `last` run, and then any file with the runbook's id.
    """
    try:
        runbook_id = parse_contract(split_header(source)[1]).id
    except BadInput as error:
        raise BadInput(f"%%runbook: {error}") from None
    if certain := true_path():
        found = {certain: read_notebook(certain)}
    else:
        found = _with_id(runbook_id, [given_path()]) or _with_id(runbook_id, [last]) or _search(runbook_id)
    same = {path: book for path, book in found.items() if any(cell.source == source for cell in book.cells)}
    if not same:
        raise NotSaved(f"This %%runbook cell is not as it is saved in {next(iter(found))}.", "save, then Run All")
    if len({fingerprint(notebook) for notebook in same.values()}) > 1:
        raise BadInput(
            f"Several different notebooks have the id {runbook_id}: {', '.join(map(str, same))}.",
            "give each its own id; or restart the kernel, if this notebook was renamed",
        )
    # The kernel cannot tell which copy it was given, so one under a policy counts before one under none.
    policies = {path: policy for path in same if (policy := policy_path(path.absolute(), policy_folder))}
    if len(set(policies.values())) > 1:
        raise BadInput(
            f"Copies of {runbook_id} are under different policies: {', '.join(map(str, policies))}.",
            f"set {FOLDERS_VARIABLE} to the folder of the one that is meant; or use --engine nbgate",
        )
    path = min(policies or same, key=lambda path: any(map(is_injected, same[path].cells)))
    return path, same[path]


def _search(runbook_id: str) -> dict[Path, Notebook]:
    """Return the notebooks with this id in the runbooks' folders. Raises BadInput if there is none.

    One that holds outputs of a run counts only if no other does. It may be the page itself, named at its first save.
    """
    folders = [Path(folder) for folder in os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep) if folder]
    folders = folders or [Path(), Path("runbooks")]
    texts = [path for folder in folders for path in sorted(folder.glob("*")) if _may_hold(path, runbook_id)]
    found = _with_id(runbook_id, [*(path for folder in folders for path in sorted(folder.glob("*.ipynb"))), *texts])
    unused = {path: book for path, book in found.items() if not is_executed(book)}
    if found := unused or {path: book for path, book in found.items() if not _is_a_runner_s_output(book)}:
        return found
    for path in texts:
        read_notebook(path)  # Its fault says more than "not found" would.
    raise NotSaved(
        f"No saved notebook has the id {runbook_id}, and the plan is read from the saved file. "
        f"Looked in: {', '.join(str(folder.absolute()) for folder in folders)}.",
        f"save the notebook and Run All; or set {FOLDERS_VARIABLE} to its folder; or use --engine nbgate",
    )


def _is_a_runner_s_output(notebook: Notebook) -> bool:
    """Tell whether nbgate or papermill wrote this file as a record, as opposed to a browser saving its page."""
    source, copy = notebook.setting("papermill", "input_path"), notebook.setting("papermill", "output_path")
    return bool(notebook.setting(RECORD_METADATA, "run")) or source != copy


def _may_hold(path: Path, runbook_id: str) -> bool:
    """Tell whether a file is Markdown that is worth loading jupytext for. A README only quotes runbooks."""
    if not is_markdown(path) or path.name.lower().partition(".")[0] in _DOCUMENTATION or not path.is_file():
        return False
    try:
        text = read_text(path, LIMITS.notebook_bytes)
    except BadInput:
        return False
    return "%%runbook" in text and bool(re.search(rf"\bid\W+{re.escape(runbook_id)}(?![\w.-])", text))


def _with_id(runbook_id: str, paths: list[Path | None]) -> dict[Path, Notebook]:
    found = {}
    for path in filter(None, paths):
        with contextlib.suppress(BadInput):
            notebook = read_notebook(path)
            if (contract := contract_in(notebook)) and contract.id == runbook_id:
                found[path] = notebook
    return found
