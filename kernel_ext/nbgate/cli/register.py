"""`register`."""

import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path

import click

from nbgate.answer import Answer
from nbgate.audit import batch, overview, sources, spreadsheets
from nbgate.audit import head as heads
from nbgate.audit.completeness import Tally
from nbgate.audit.folders import Place
from nbgate.audit.register import Extract, Register, Sample, compile_register, extract
from nbgate.audit.rows import Row
from nbgate.audit.selection import Selection, parse_bound, parse_status
from nbgate.audit.trust import Trust, trusted
from nbgate.cli import console, invocation
from nbgate.cli.verify import trust_option
from nbgate.core.errors import BadInput, Exit
from nbgate.core.run.grants import DENIED
from nbgate.core.values.text import count
from nbgate.core.wording import NextCommand
from nbgate.files import write_atomically, writing
from nbgate.runs.home import Home
from nbgate_widgets.card import Block, Card, Section, Table, Text, Tone, facts

_FORMATS: dict[str, Callable[[Register], bytes]] = {
    ".csv": spreadsheets.to_csv,
    ".xlsx": spreadsheets.to_xlsx,
    ".json": lambda register: json.dumps(register.to_json(), indent=1).encode() + b"\n",
    ".html": overview.to_html,
}
_HEADER = ("Run", "Opened (UTC)", "Runbook", "Ticket", "Requester", "Approvers", "Status", "Disposition", "Exceptions")
_text = lru_cache(maxsize=1024)(Text)


def _cells(row: Row) -> tuple[Text, ...]:
    cells = (
        row.run,
        f"{row.opened.astimezone(UTC):%Y-%m-%d %H:%M}" if row.opened else "",
        f"{row.runbook} ({row.kind})" if row.parent else row.runbook,
        row.ticket,
        row.requester,
        ", ".join(dict.fromkeys(row.approvers)),
        f"{row.status} ({row.decision})" if row.decision in DENIED else row.status,
        row.disposition,
        ", ".join(row.exceptions),
    )
    return tuple(_text(cell or "-") for cell in cells)


def _card(register: Register, *, with_runs: bool) -> Card:
    blocks: list[Block] = [facts(*register.facts)]
    if with_runs and register.runs:
        blocks += [Text(""), Table(_HEADER, tuple(map(_cells, register.runs)))]
    if register.doubted:
        lines = (f"{row.file or row.run}: {row.evidence.upper()}: {row.problem}" for row in register.doubted)
        blocks.append(Section(f"{count(len(register.doubted), 'record')} did not verify", _one_line_each(*lines)))
    if checked := register.completeness:
        lines = (f"{gap.kind.upper()} {gap.run}: {gap.text}" for gap in checked.gaps)
        blocks.append(Section(checked.summary, _one_line_each(*lines, *checked.notes)))
    flagged = sum(bool(row.exceptions) for row in register.runs)
    title = f"{count(len(register.runs), 'run')}, {flagged:,} with exceptions"
    return Card("REGISTER", title, Tone.PLAIN if register.exit is Exit.OK else Tone.BAD, tuple(blocks))


def _one_line_each(*lines: str) -> tuple[Text, ...]:
    """Return each text as one line, so that a file's name cannot forge another."""
    return tuple(Text(line.replace("\n", " ")) for line in lines)


def _write(path: Path, data: bytes) -> None:
    with writing(path):
        write_atomically(path, data)


def _check_files(output: Path | None, head_out: Path | None, *inputs: Path | None) -> None:
    if output and output.suffix.lower() not in _FORMATS:
        raise BadInput(f"The ending of {output} picks the format. Use one of {', '.join(_FORMATS)}.")
    if output and output.resolve() in [path.resolve() for path in (head_out, *inputs) if path]:
        raise BadInput(f"-o would overwrite {output}, which another option names. Choose another name.")
    if head_out and head_out.exists():
        try:
            heads.read_envelope(head_out)
        except BadInput:
            raise BadInput(f"{head_out} exists and is not a chain head. Choose another name.") from None


def _of_file(trust: Trust, tally: Tally | None, place: Place) -> Extract:
    return extract(sources.from_file(place, trust), tally)


def _extracts(folder: Path | None, home: Home, trust: Trust, tally: Tally | None) -> Iterator[Extract]:
    if folder is None:
        return console.with_progress(
            (extract(found, tally) for found in sources.from_ledger(home)), home.ledger.count("runs")
        )
    places = sources.places_of([folder])
    return console.with_progress(batch.each(partial(_of_file, trust, tally), places), len(places))


@click.command()
@click.argument("folder", required=False, type=Path)
@click.option(
    "--since", metavar="DATE", help="Runs opened on or after this day or moment. UTC, unless it has an offset."
)
@click.option("--until", metavar="DATE", help="Runs opened on or before it. A day is included whole.")
@click.option("--runbook", "runbooks", multiple=True, metavar="GLOB", help="Runs of a runbook whose id matches.")
@click.option("--person", "people", multiple=True, metavar="NAME", help="Runs that they asked for, ran or decided.")
@click.option("--status", "statuses", multiple=True, metavar="WORD", help="A status, a disposition or a decision.")
@click.option("--sample", "size", type=click.IntRange(min=1), metavar="N", help="Draw N of the selected runs.")
@click.option("--seed", metavar="TEXT", help="The same seed draws the same sample.")
@click.option("-o", "--output", type=Path, metavar="FILE", help="Write .csv, .xlsx, .json or .html.")
@click.option("--head-out", type=Path, metavar="FILE", help="Sign a chain head, which lists the whole ledger.")
@click.option("--head", "head_file", type=Path, metavar="FILE", help="Check completeness. Exit 20 on a gap.")
@trust_option
@console.json_option
def register(
    folder: Path | None,
    since: str | None,
    until: str | None,
    runbooks: tuple[str, ...],
    people: tuple[str, ...],
    statuses: tuple[str, ...],
    size: int | None,
    seed: str | None,
    output: Path | None,
    head_out: Path | None,
    head_file: Path | None,
    signers_file: Path | None,
    as_json: bool,
) -> int:
    """List every change and attempt, from the ledger or a folder."""
    start = None if since is None else parse_bound(since, end=False)
    end = None if until is None else parse_bound(until, end=True)
    selection = Selection(start, end, runbooks, people, tuple(map(parse_status, statuses)))
    if (size is None) != (seed is None):
        raise BadInput("--sample and --seed go together, so that the sample can be drawn again.")
    if folder and head_out:
        raise BadInput(
            "A chain head is made from the ledger, not from a folder.", NextCommand("register", ("--head-out", "FILE"))
        )
    _check_files(output, head_out, head_file, signers_file)
    home = invocation.client().home
    if folder is None:
        console.warn_of_other_ledgers(NextCommand("register"))
    trust = trusted(signers_file, home)

    def compiled() -> Register:
        tally = Tally(heads.read(head_file, trust), selection) if head_file else None
        return compile_register(
            _extracts(folder, home, trust, tally),
            str(folder) if folder else f"ledger {home.ledger.id}",
            datetime.now(UTC),
            selection,
            sample=Sample(size, seed) if size and seed is not None else None,
            tally=tally,
        )

    made = compiled()
    if head_out and made.exit is Exit.OK:  # Nothing is sealed on a ledger that does not pass.
        before = home.ledger.last_seal()
        sources.gather(home)
        if home.ledger.last_seal() != before:
            made = compiled()
    if not as_json:
        console.show(_card(made, with_runs=not output))
    if output:
        _write(output, _FORMATS[output.suffix.lower()](made))
        console.say(f"Wrote {output}.", aside=as_json)
    if head_out and made.exit is not Exit.OK:
        console.note("No head was signed, since the ledger did not pass.")
    elif head_out:
        signed = heads.build(home)
        _write(head_out, heads.sign(signed, home))
        listed = f"{count(len(signed.runs), 'run')} and {count(signed.seals, 'seal')}"
        console.say(f"Wrote {head_out}: a chain head over {listed}. Records: {home.path / 'runs'}", aside=as_json)
    if as_json:
        problems = [made.completeness.summary] if made.completeness and made.completeness.gaps else []
        problems += [f"{count(len(made.doubted), 'record')} did not verify."] if made.doubted else []
        console.print_json(
            Answer(reason=" ".join(problems) or None, code=made.exit.reason, exit=made.exit), **made.to_json()
        )
    return made.exit
