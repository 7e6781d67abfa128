"""`check`."""

from dataclasses import replace
from pathlib import Path

import click

from nbgate.audit.standing import QUESTIONS
from nbgate.audit.trust import trusted
from nbgate.audit.verify import examine_file
from nbgate.cli import console
from nbgate.cli.auditing import trust_option
from nbgate.core.errors import Exit


@click.command()
@click.argument("question", type=click.Choice(list(QUESTIONS)))
@click.argument("notebook", type=Path)
@trust_option
@console.json_option
def check(question: str, notebook: Path, signers_file: Path | None, as_json: bool) -> int:
    """Ask a notebook and its status file one question, with no kernel. Exit 20 for no."""
    verified, asked = examine_file(notebook, trusted(signers_file)).result, QUESTIONS[question]
    run = verified.run
    if run is None or verified.exit() is Exit.ALTERED:
        answer, problems = console.Answer(), [f"The record is {verified.verdict}: {verified.differences[0]}"]
    else:
        answer, problems = console.Answer.of_run(run, notebook), list(asked.problems(run, notebook))
    code = Exit.ALTERED if problems else verified.exit()
    if code is Exit.UNTRUSTED:
        problems = [f"{asked.passed} But it cannot be relied on: {verified.differences[0]}."]
    word = {Exit.OK: "PASS", Exit.ALTERED: "FAIL"}.get(code, verified.verdict.upper())
    lines = [f"{notebook}: {word}", *(f"  {line}" for line in problems or [asked.passed])]
    console.say("\n".join([*lines, f"  This does not prove {asked.unproved}."]), aside=as_json)
    if as_json:
        answer = replace(answer, notebook=str(notebook), reason="; ".join(problems) or None, exit=code)
        console.print_json(answer, passed=not problems, does_not_prove=asked.unproved)
    return code
