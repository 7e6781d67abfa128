"""`verify` and `key`."""

import socket
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from nbgate.audit import trust
from nbgate.audit import verify as verifier
from nbgate.cli import console
from nbgate.core import outcome
from nbgate.core.errors import BadInput, Exit
from nbgate.core.records import Route
from nbgate.core.seal import public_key
from nbgate.files import read_notebook
from nbgate.runs.home import Home, user
from nbgate.views import parts

_WORST_FIRST = (Exit.ALTERED, Exit.BAD_INPUT, Exit.UNTRUSTED, Exit.OK)


def _verify_one(path: Path, signers: list[trust.Signer], require_done: bool) -> tuple[dict[str, Any], list[str]]:
    try:
        result = verifier.verify(read_notebook(path), signers)
    except BadInput as error:
        answer = replace(console.Answer.of_error(error), notebook=str(path))
        return asdict(answer) | {"verdict": "unreadable", "findings": []}, [f"{path}: UNREADABLE", f"  {error}"]
    run, problems = result.run, [str(difference) for difference in result.differences]
    if require_done and run and run.route is not Route.DONE:
        problems.append(f"the run is {run.route}, and --require-done asks for DONE")
    lines = [f"{path}: {result.verdict.upper()}", *(f"  {problem}" for problem in problems)]
    if result.verdict is verifier.Verdict.UNTRUSTED:
        lines.append("  Next: add --trust FILE, where FILE holds the line that `nbgate key` prints on the runner")
    if run and result.verdict is not verifier.Verdict.ALTERED:
        lines.append(f"  {parts.title(run.brief)}: run {run.id}, {run.route}, {outcome.disposition(run)}")
        for request in dict.fromkeys(step.request for step in run.started):
            lines.append(f"  approved by {parts.approver(run.grants[request])}")
        lines += [f"  sealed by {result.signer}"] if result.signer else []
    answer = replace(
        console.Answer.of_run(run, path)
        if run and result.verdict is not verifier.Verdict.ALTERED
        else console.Answer(),
        notebook=str(path),
        reason="; ".join(problems) or None,
        next=[],
        exit=result.exit(require_done=require_done),
    )
    return asdict(answer) | {"verdict": result.verdict, "findings": list(map(asdict, result.differences))}, lines


@click.command()
@click.argument("notebooks", nargs=-1, required=True, type=Path)
@click.option(
    "--trust", "signers_file", type=Path, metavar="FILE", help="An allowed-signers file. Default: this home's key."
)
@click.option("--require-done", is_flag=True, help="Exit 20 unless the run is DONE.")
@console.json_option
def verify(notebooks: tuple[Path, ...], signers_file: Path | None, require_done: bool, as_json: bool) -> int:
    """Check executed notebooks offline: seal, journal, rules and cells."""
    signers = trust.read_signers(signers_file) if signers_file else trust.own_signer(Home())
    results = []
    for path in notebooks:
        result, lines = _verify_one(path, signers, require_done)
        results.append(result)
        console.say("\n".join(lines), aside=as_json)
    worst = min(results, key=lambda result: _WORST_FIRST.index(result["exit"]))
    if as_json:
        console.print_json(console.Answer(), **worst, results=results)
    return int(worst["exit"])


@click.command()
def key() -> None:
    """Print this home's public key as a line for an allowed-signers file."""
    console.say(f"{user().replace(' ', '-')}@{socket.gethostname()} {public_key(Home().key)}")
