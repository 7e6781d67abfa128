"""`report` and `export`: what an auditor takes away from one record."""

import json
import re
from pathlib import Path

import click

from nbgate.answer import Answer
from nbgate.audit import report as reports
from nbgate.audit.report_page import to_page
from nbgate.audit.timeline import moments
from nbgate.audit.trust import trusted
from nbgate.audit.verify import examine_file
from nbgate.cli import console, verify
from nbgate.core.errors import BadInput, Exit
from nbgate.files import is_markdown, read_bytes, write_atomically, writing
from nbgate_widgets.markdown import to_markdown

_CONTRACT = re.compile(rb"^```.*\n%%runbook\b", re.MULTILINE)


def _require_spare(output: Path, *inputs: Path | None) -> None:
    """Refuse a file whose loss would matter."""
    try:
        if output.resolve().suffix.lower() == ".ipynb" or output.suffix.lower() == ".ipynb":
            raise BadInput(f"{output} names a notebook, and none is ever overwritten. Give -o another name.")
        if not output.exists():
            return
        if not output.is_file():
            raise BadInput(f"{output} is not a regular file. Give -o a file's name.")
        if any(one and one.exists() and output.samefile(one) for one in inputs):
            raise BadInput(f"{output} is a file that this command reads. Give -o another name.")
    except (OSError, RuntimeError) as error:
        raise BadInput(f"Cannot write {output}: {error}.") from None
    if is_markdown(output) and _CONTRACT.search(read_bytes(output)):
        raise BadInput(f"{output} is a runbook, and none is ever overwritten. Give -o another name.")


def _write(output: Path, text: str) -> None:
    with writing(output):
        output.resolve().parent.mkdir(parents=True, exist_ok=True)
        write_atomically(output, text.encode("utf-8", "backslashreplace"))


@click.command()
@click.argument("notebook", type=Path)
@click.option("-o", "--output", required=True, type=Path, metavar="FILE", help="HTML, or Markdown if it ends in .md.")
@verify.trust_option
@console.json_option
def report(notebook: Path, output: Path, signers_file: Path | None, as_json: bool) -> int:
    """Write a record's report, as one HTML page or as Markdown."""
    _require_spare(output, notebook, signers_file)
    examined = examine_file(notebook, trusted(signers_file))
    timeline = moments(examined)
    card = reports.report(examined, timeline, notebook.name)
    _write(output, to_markdown(card) if is_markdown(output) else to_page(card, timeline))
    told = verify.describe_file(notebook, examined, as_json=as_json)
    console.say("\n".join([*told.lines, f"Wrote {output}."]), aside=as_json)
    if as_json:
        console.print_json(Answer(), **told.answer, report=str(output))
    return told.exit


@click.command()
@click.argument("notebook", type=Path)
@click.option("-o", "--output", type=Path, metavar="FILE", help="Default: standard output.")
@verify.trust_option
@console.json_option
def export(notebook: Path, output: Path | None, signers_file: Path | None, as_json: bool) -> int:
    """Write a record's seal as an in-toto attestation in a DSSE envelope."""
    if output:
        _require_spare(output, notebook, signers_file)
    examined = examine_file(notebook, trusted(signers_file))
    told = verify.describe_file(notebook, examined, as_json=as_json)
    authentic = told.exit == Exit.OK
    if not authentic:
        console.note("\n".join([*told.lines, "Nothing was exported: only an authentic record is."]))
    elif output:
        _write(output, examined.envelope + "\n")
        console.say("\n".join([*told.lines, f"Wrote {output}."]), aside=as_json)
    elif not as_json:
        click.echo(examined.envelope)
    if as_json:
        envelope = json.loads(examined.envelope) if authentic else None
        console.print_json(Answer(), **told.answer, envelope=envelope)
    return told.exit
