"""`check`."""

from dataclasses import replace
from pathlib import Path

import click

from nbgate.audit import trust
from nbgate.audit.standing import QUESTIONS
from nbgate.audit.verify import Verdict, verify
from nbgate.cli import console
from nbgate.core.errors import Exit
from nbgate.files import read_notebook
from nbgate.runs.home import Home


@click.command()
@click.argument("question", type=click.Choice(list(QUESTIONS)))
@click.argument("notebook", type=Path)
@click.option("--trust", "signers_file", type=Path, metavar="FILE", help="As for verify.")
@console.json_option
def check(question: str, notebook: Path, signers_file: Path | None, as_json: bool) -> int:
    """Ask a notebook and its status file one question, with no kernel. Exit 20 for no."""
    signers = trust.read_signers(signers_file) if signers_file else trust.own_signer(Home())
    verified, asked = verify(read_notebook(notebook), signers), QUESTIONS[question]
    run, unproved = verified.run, asked.unproved
    if run is None or verified.exit() is Exit.ALTERED:
        answer, problems = console.Answer(), [f"The record is {verified.verdict}: {verified.differences[0]}"]
    else:
        answer, problems = console.Answer.of_run(run, notebook), list(asked.problems(run, notebook))
    if verified.verdict in (Verdict.UNTRUSTED, Verdict.UNSEALED):
        unproved += f"; nor that the record is authentic ({verified.differences[0]})"
    code = Exit.ALTERED if problems else Exit.OK
    lines = [f"{notebook}: {'FAIL' if problems else 'PASS'}", *(f"  {line}" for line in problems or [asked.passed])]
    console.say("\n".join([*lines, f"  This does not prove {unproved}."]), aside=as_json)
    if as_json:
        answer = replace(answer, notebook=str(notebook), reason="; ".join(problems) or None, exit=code)
        console.print_json(answer, passed=not problems, does_not_prove=unproved)
    return code
