"""`lint`."""

from pathlib import Path

import click

from nbgate.answer import Answer
from nbgate.cli import console
from nbgate.core.errors import BadInput, Exit, Reason
from nbgate.core.runbook.build import Finding
from nbgate.core.runbook.versions import NEWEST, VERSIONS, added_after
from nbgate.core.values.text import count
from nbgate.files import read_notebook
from nbgate.preflight import findings_after_upgrade, findings_of


@click.command()
@click.argument("runbooks", nargs=-1, required=True, type=Path)
@console.json_option
def lint(runbooks: tuple[Path, ...], as_json: bool) -> int:
    """Check runbooks without running them. Exit 2 on a blocking finding."""
    found: list[tuple[Path, Finding]] = []
    older: list[Path] = []
    for path in runbooks:
        try:
            plan, findings = findings_of(read_notebook(path), path)
            if plan.contract.version < NEWEST and not any(finding.blocking for finding in findings):
                older.append(path)
        except BadInput as error:
            findings = [Finding(None, str(error))]
        found += [(path, finding) for finding in findings]
        for finding in findings:
            console.say(f"{path}: {finding}", aside=as_json)
    upgrade = _upgrade(older)
    for line in upgrade:
        console.say(line, aside=as_json)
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
        console.print_json(answer, findings=listed, upgrade=upgrade)
    return code


def _upgrade(older: list[Path]) -> list[str]:
    """Say what the newest version of the contract would change for these runbooks. None of it is a finding."""
    if not older:
        return []
    lines = [f"With `version: {NEWEST}` in the contract of {', '.join(map(str, older))}:"]
    lines += [f"  - {rule.summary}" for rule in added_after(VERSIONS[0])]
    for path in older:
        lines += [
            f"  - {path} would not run: {finding}" for finding in findings_after_upgrade(read_notebook(path), path)
        ]
    return lines
