"""`init`, `new` and `import`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from nbgate.answer import Answer
from nbgate.authoring import library, scaffold
from nbgate.cli import console, invocation
from nbgate.core.errors import Exit
from nbgate.core.values.text import count
from nbgate.core.wording import NextCommand


def _finish(status: str, runbook: Path, verb: str, as_json: bool, **more: Any) -> int:
    way_on = NextCommand(verb, (str(runbook),))
    console.say(f"Next: {invocation.wording().text(way_on)}", aside=as_json)
    if as_json:
        console.print_json(Answer(status, notebook=str(runbook), next=(way_on,)), **more)
    return Exit.OK


@click.command()
@click.argument("folder", type=Path, default=Path())
@console.json_option
def init(folder: Path, as_json: bool) -> int:
    """Set up a folder for runbooks, with one example."""
    done = scaffold.init(folder)
    for path, what in done.items():
        console.say(f"{what.capitalize()} {path}", aside=as_json)
    files = {str(path): what for path, what in done.items()}
    return _finish("ready", folder / scaffold.EXAMPLE, "run", as_json, files=files)


@click.command()
@click.argument("name", required=False)
@click.option("--from", "shipped", metavar="RUNBOOK", help="Copy this runbook of the library. NAME is then optional.")
@console.json_option
def new(name: str | None, shipped: str | None, as_json: bool) -> int:
    """Write a runbook to start from: NAME.ipynb, or Markdown for NAME.md."""
    source = None if shipped is None else library.find(shipped)
    if name is None:
        if source is None:
            raise click.UsageError("Give a NAME, or --from RUNBOOK.")
        name = source.stem
    path = scaffold.new(name, source)
    console.say(f"Created {path}", aside=as_json)
    return _finish("created", path, "open" if source else "run", as_json)


@click.command("import")
@click.argument("notebook", type=Path)
@click.option("-o", "--output", type=Path, required=True, metavar="OUT", help="The draft: a new .ipynb or .md file.")
@console.json_option
def import_(notebook: Path, output: Path, as_json: bool) -> int:
    """Turn an existing notebook into a draft runbook. Runs nothing."""
    from nbgate.authoring.importing import import_notebook

    result = import_notebook(notebook, output)
    for path, remarks in ((notebook, result.repairs), (output, result.changes), (output, result.findings)):
        for remark in remarks:
            console.say(f"{path}: {remark}", aside=as_json)
    errors = sum(finding.blocking for finding in result.findings)
    left = f"{count(errors, 'error')} and {count(len(result.findings) - errors, 'notice')}"
    console.say(f"Wrote the draft {output}, with {left} left for you.", aside=as_json)
    return _finish("drafted", output, "lint", as_json, **asdict(result))
