"""`verify`, `check` and `key`."""

import socket
from collections import Counter
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from nbgate.answer import Answer
from nbgate.audit import batch
from nbgate.audit import verify as verifier
from nbgate.audit.comparison import listed
from nbgate.audit.folders import Place, places
from nbgate.audit.questions import QUESTIONS
from nbgate.audit.trust import Trust, trusted
from nbgate.cli import console
from nbgate.core.errors import BadInput, Exit, Reason
from nbgate.core.evidence.dsse import public_key
from nbgate.core.identity.signers import SEAL_NAMESPACE
from nbgate.core.model.records import Route
from nbgate.core.run import outcome
from nbgate.preflight import policy_path, wording_for
from nbgate.runs.home import Home, user
from nbgate.views import parts
from nbgate.views.closeout import TESTED_NOTHING

_WORST_FIRST = (Exit.ALTERED, Exit.BAD_INPUT, Exit.UNTRUSTED, Exit.OK)
_HOW_TO_TRUST = "Next: add --trust FILE, with the line that `nbgate key` prints on the runner, and the approvers' lines"
_EDITED = (verifier.Authenticity.ALTERED, verifier.Authenticity.UNSEALED)

trust_option = click.option(
    "--trust", "signers_file", type=Path, metavar="FILE", help="An allowed-signers file. Default: this home's key."
)


@dataclass(frozen=True)
class FileVerdict:
    """What is said of one file."""

    verdict: str
    exit: Exit
    lines: list[str]
    answer: dict[str, Any]  # Empty unless JSON was asked for.


def describe_file(
    path: Path, examined: verifier.Examination, *, as_json: bool, require_done: bool = False
) -> FileVerdict:
    """Return the lines, and on request the JSON, that give one file's verdict."""
    result = examined.result
    run = None if result.verdict is verifier.Authenticity.ALTERED else result.run
    problems = listed(result.differences)
    if require_done and result.run and result.run.route is not Route.DONE:
        problems.append(f"the run is {parts.status(result.run)}, and --require-done asks for DONE")
    elif require_done and result.run and outcome.tested_nothing(result.run):
        problems.append(TESTED_NOTHING)
    lines = [*problems, *(f"note: {note}" for note in listed(examined.notes))]
    if result.verdict is verifier.Authenticity.UNTRUSTED:
        lines.append(_HOW_TO_TRUST)
    if result.run and result.signer and result.verdict in _EDITED:
        lines.append(f"Next: on the runner, `nbgate status {result.run.id}` names nbgate's own copy of this record")
    if run:
        lines.append(f"{parts.title(run.brief)}: run {run.id}, {parts.status(run)}, {parts.disposition(run)}")
        for request in dict.fromkeys(step.request for step in run.started):
            lines += [f"approved by {line}" for line in parts.approver(run.grants[request]).split("\n")]
        lines += [f"sealed by {result.signer}"] if result.signer else []
    code, answer = result.exit(require_done=require_done), {}
    if as_json:
        about = Answer.of_run(run, path) if run else Answer()
        reason = "; ".join(problems) or None
        answer = replace(
            about, notebook=str(path), reason=reason, code=_reason_code(code, result), next=(), exit=code
        ).to_json()
        findings, notes = (list(map(asdict, several)) for several in (result.differences, examined.notes))
        answer |= {"verdict": result.verdict, "findings": findings, "notes": notes}
    return FileVerdict(result.verdict, code, _lines(path, result.verdict, lines), answer)


def _reason_code(exit: Exit, result: verifier.Verification) -> Reason | None:
    """Return the `code` for an exit code of `verify` or `check`."""
    if exit is Exit.ALTERED and result.exit() is not Exit.ALTERED:  # The record is whole, and its answer is no.
        return Reason.CHECK_FAILED
    return exit.reason


def _lines(path: Path, verdict: str, details: list[str]) -> list[str]:
    """Return a verdict's lines. A line break in a name or a record must not pass for another file's verdict."""
    head = f"{path}: {verdict.upper()}".replace("\n", "<U+000A>")
    return [head, *(f"  {line}" for detail in details for line in detail.split("\n"))]


def _unreadable(path: Path, error: BadInput) -> FileVerdict:
    answer = replace(Answer.of_error(error), notebook=str(path))
    more = {"verdict": "unreadable", "findings": [], "notes": []}
    return FileVerdict("unreadable", error.exit, _lines(path, "unreadable", [str(error)]), answer.to_json() | more)


def _verify_one(trust: Trust, as_json: bool, require_done: bool, place: Place) -> FileVerdict:
    path = Path(place.path)
    try:
        if place.problem:
            raise BadInput(place.problem)
        return describe_file(path, verifier.examine_file(path, trust), as_json=as_json, require_done=require_done)
    except BadInput as error:
        return _unreadable(path, error)


def _places(given: Path) -> list[Place]:
    return list(places(given)) or [Place(str(given), f"{given} holds no notebook, so nothing was verified.")]


@click.command()
@click.argument("notebooks", nargs=-1, required=True, type=Path)
@trust_option
@click.option("--require-done", is_flag=True, help="Exit 20 unless the run is DONE.")
@console.json_option
def verify(notebooks: tuple[Path, ...], signers_file: Path | None, require_done: bool, as_json: bool) -> int:
    """Check executed notebooks, or folders of them, offline."""
    job = partial(_verify_one, trusted(signers_file), as_json, require_done)
    found = [place for given in notebooks for place in _places(given)]
    verdicts, first_with, results = Counter[str](), dict[Exit, FileVerdict](), []
    for told in console.with_progress(batch.each(job, found), len(found)):
        verdicts[told.verdict] += 1
        first_with.setdefault(told.exit, told)
        if as_json:
            results.append(told.answer)
        console.say_over_progress("\n".join(told.lines), aside=as_json)
    if len(found) > 1:
        tally = ", ".join(f"{n} {verdict}" for verdict, n in verdicts.most_common())
        console.say(f"{len(found)} checked: {tally}.", aside=as_json)
    worst = first_with[min(first_with, key=_WORST_FIRST.index)]
    if as_json:
        console.print_json(Answer(), **worst.answer, results=results)
    return worst.exit


@click.command()
def key() -> None:
    """Print the runner's public key, as a line for a --trust file."""
    name = f"{user().replace(' ', '-')}@{socket.gethostname()}"
    console.say(f'{name} namespaces="{SEAL_NAMESPACE}" {public_key(Home().key)}')


@click.command()
@click.argument("question", type=click.Choice(list(QUESTIONS)))
@click.argument("notebook", type=Path)
@trust_option
@console.json_option
def check(question: str, notebook: Path, signers_file: Path | None, as_json: bool) -> int:
    """Ask a notebook and its status file one question, with no kernel. Exit 20 for no."""
    verified, asked = verifier.examine_file(notebook, trusted(signers_file)).result, QUESTIONS[question]
    run = verified.run
    if run is None or verified.exit() is Exit.ALTERED:
        answer, problems = Answer(), [f"The record is {verified.verdict}: {verified.differences[0]}"]
    else:
        answer, problems = Answer.of_run(run, notebook), list(asked.problems(run, notebook))
    code = Exit.ALTERED if problems else verified.exit()
    if code is Exit.UNTRUSTED:
        problems = [f"{asked.passed} But it cannot be relied on: {verified.differences[0]}."]
    word = {Exit.OK: "PASS", Exit.ALTERED: "FAIL"}.get(code, verified.verdict.upper())
    lines = [f"{notebook}: {word}", *(f"  {line}" for line in problems or [asked.passed])]
    wording = wording_for(policy_path(Path(run.opened.path) if run else None), Path.cwd())
    if problems and question == "completion":
        lines += [f"  Next: {text}" for text in wording.texts(answer.next[:1])]
    console.say("\n".join([*lines, f"  This does not prove {asked.unproved}."]), aside=as_json)
    if as_json:
        answer = replace(
            answer,
            notebook=str(notebook),
            reason="; ".join(problems) or None,
            code=_reason_code(code, verified),
            exit=code,
        )
        console.print_json(answer, next=wording.texts(answer.next), passed=not problems, does_not_prove=asked.unproved)
    return code
