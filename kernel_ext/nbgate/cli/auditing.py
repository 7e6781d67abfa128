"""`verify` and `key`."""

import os
import socket
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import click

from nbgate.audit import trust
from nbgate.audit import verify as verifier
from nbgate.audit.comparison import listed
from nbgate.cli import console
from nbgate.core import outcome
from nbgate.core.dsse import public_key
from nbgate.core.errors import BadInput, Exit
from nbgate.core.records import Route
from nbgate.files import read_notebook
from nbgate.runs.home import Home, user
from nbgate.views import parts

_WORST_FIRST = (Exit.ALTERED, Exit.BAD_INPUT, Exit.UNTRUSTED, Exit.OK)
_CHECKPOINTS = ".ipynb_checkpoints"

trust_option = click.option(
    "--trust", "signers_file", type=Path, metavar="FILE", help="An allowed-signers file. Default: this home's key."
)


@dataclass(frozen=True)
class Told:
    """What is said of one file: as JSON, and to a person."""

    answer: dict[str, Any]
    lines: list[str]

    @property
    def exit(self) -> int:
        return int(self.answer["exit"])


def examine(path: Path, signers: list[trust.Signer]) -> verifier.Examination:
    try:
        return verifier.examine(read_notebook(path), signers)
    except MemoryError:
        raise BadInput(f"{path} is too large for this machine's memory.") from None


def trusted(signers_file: Path | None) -> list[trust.Signer]:
    return trust.read_signers(signers_file) if signers_file else trust.own_signer(Home())


def tell(path: Path, examined: verifier.Examination, *, require_done: bool = False) -> Told:
    result = examined.result
    run = None if result.verdict is verifier.Verdict.ALTERED else result.run
    problems = listed(result.differences)
    if require_done and result.run and result.run.route is not Route.DONE:
        problems.append(f"the run is {result.run.route}, and --require-done asks for DONE")
    lines = [*problems, *(f"note: {note}" for note in listed(examined.notes))]
    if result.verdict is verifier.Verdict.UNTRUSTED:
        lines.append("Next: add --trust FILE, with the line that `nbgate key` prints on the runner, and any approvers'")
    if run:
        lines.append(f"{parts.title(run.brief)}: run {run.id}, {run.route}, {outcome.disposition(run)}")
        for request in dict.fromkeys(step.request for step in run.started):
            lines += [f"approved by {line}" for line in parts.approver(run.grants[request]).split("\n")]
        lines += [f"sealed by {result.signer}"] if result.signer else []
    answer = replace(
        console.Answer.of_run(run, path) if run else console.Answer(),
        notebook=str(path),
        reason="; ".join(problems) or None,
        next=[],
        exit=result.exit(require_done=require_done),
    )
    findings, notes = (list(map(asdict, several)) for several in (result.differences, examined.notes))
    return Told(
        asdict(answer) | {"verdict": result.verdict, "findings": findings, "notes": notes},
        _lines(path, result.verdict, lines),
    )


def _lines(path: Path, verdict: str, details: list[str]) -> list[str]:
    """A line break in a file's name or a record must not pass for another file's verdict."""
    head = f"{path}: {verdict.upper()}".replace("\n", "<U+000A>")
    return [head, *(f"  {line}" for detail in details for line in detail.split("\n"))]


def _unreadable(path: Path, error: BadInput) -> Told:
    answer = replace(console.Answer.of_error(error), notebook=str(path))
    more = {"verdict": "unreadable", "findings": [], "notes": []}
    return Told(asdict(answer) | more, _lines(path, "unreadable", [str(error)]))


def _within(folder: Path) -> list[tuple[Path, BadInput | None]]:
    """Every notebook at any depth, and whatever might hide one. A folder that is linked twice is read once."""
    found: list[tuple[Path, BadInput | None]] = []
    pending, seen = [folder], set[Path]()
    while pending:
        path = pending.pop()
        try:
            if path.is_dir():
                if path.resolve() not in seen:
                    seen.add(path.resolve())
                    pending += sorted((one for one in path.iterdir() if one.name != _CHECKPOINTS), reverse=True)
            elif path.suffix.lower() == ".ipynb":
                found.append((path, None if path.is_file() else BadInput(f"{path} is not a regular file.")))
        except OSError as error:
            found.append((path, BadInput(f"Cannot read {path}: {error.strerror}.")))
    return found or [(folder, BadInput(f"{folder} holds no notebook, so nothing was verified."))]


def _verify_each(paths: tuple[Path, ...], signers: list[trust.Signer], require_done: bool) -> Iterator[Told]:
    for given in paths:
        # Unlike Path.is_dir, this never raises; reading the file then says what is wrong.
        for path, error in _within(given) if os.path.isdir(given) else [(given, None)]:  # noqa: PTH112
            try:
                yield (
                    _unreadable(path, error) if error else tell(path, examine(path, signers), require_done=require_done)
                )
            except BadInput as unusable:
                yield _unreadable(path, unusable)


@click.command()
@click.argument("notebooks", nargs=-1, required=True, type=Path)
@trust_option
@click.option("--require-done", is_flag=True, help="Exit 20 unless the run is DONE.")
@console.json_option
def verify(notebooks: tuple[Path, ...], signers_file: Path | None, require_done: bool, as_json: bool) -> int:
    """Check executed notebooks, or folders of them, offline."""
    results = []
    for told in _verify_each(notebooks, trusted(signers_file), require_done):
        results.append(told.answer)
        console.say("\n".join(told.lines), aside=as_json)
    if len(results) > 1:
        tally = ", ".join(f"{n} {verdict}" for verdict, n in Counter(one["verdict"] for one in results).most_common())
        console.say(f"{len(results)} checked: {tally}.", aside=as_json)
    worst = min(results, key=lambda result: _WORST_FIRST.index(result["exit"]))
    if as_json:
        console.print_json(console.Answer(), **worst, results=results)
    return int(worst["exit"])


@click.command()
def key() -> None:
    """Print this home's public key as a line for an allowed-signers file."""
    console.say(f"{user().replace(' ', '-')}@{socket.gethostname()} {public_key(Home().key)}")
