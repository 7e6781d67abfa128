"""`lint`."""

from pathlib import Path

import click

from nbgate.answer import Answer
from nbgate.cli import console
from nbgate.core.errors import BadInput, Exit, Reason
from nbgate.core.runbook.build import Finding
from nbgate.core.values.text import count
from nbgate.files import read_notebook
from nbgate.preflight import findings_of


@click.command()
@click.argument("runbooks", nargs=-1, required=True, type=Path)
@console.json_option
def lint(runbooks: tuple[Path, ...], as_json: bool) -> int:
    """Check runbooks without running them. Exit 2 on a blocking finding."""
    found: list[tuple[Path, Finding]] = []
    for path in runbooks:
        try:
            findings = findings_of(read_notebook(path), path)[1]
        except BadInput as error:
            findings = [Finding(None, str(error))]
        found += [(path, finding) for finding in findings]
        for finding in findings:
            console.say(f"{path}: {finding}", aside=as_json)
    errors = [f"{path}: {finding}" for path, finding in found if finding.blocking]
    summary = f"{count(len(errors), 'error')}, {count(len(found) - len(errors), 'notice')}"
    console.say(f"{count(len(runbooks), 'runbook')}: {summary}.", aside=as_json)
    code = Exit.BAD_INPUT if errors else Exit.OK
    if as_json:
        listed = [{"file": str(p), "cell": f.cell, "blocking": f.blocking, "message": f.message} for p, f in found]
        answer = Answer(
            "failed" if errors else "passed",
            reason=next(iter(errors), None),
            code=Reason.BAD_INPUT if errors else None,
            exit=code,
        )
        console.print_json(answer, findings=listed)
    return code
