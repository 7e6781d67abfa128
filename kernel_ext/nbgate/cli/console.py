"""What commands print. With `--json`, standard output holds one object and the rest goes to standard error."""

import json
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import click

from nbgate.core.errors import Exit, NbgateError
from nbgate.core.run import next_commands, outcome
from nbgate.core.run.failures import failure_record
from nbgate.core.run.machine import Run
from nbgate.core.wording import PLAIN
from nbgate_widgets.card import Card, Tone, visible
from nbgate_widgets.text import to_text

_COLOURS = {Tone.ASK: "blue", Tone.GOOD: "green", Tone.WARN: "yellow", Tone.BAD: "red"}

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on standard output.")
reason_option = click.option("--reason", default="", help="Why. It goes on the record.")
# Commands that ask for no confirmation take it too, so that a script need not tell them apart.
idle_yes_option = click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)
key_option = click.option("--key", default="", metavar="FILE", help="Your SSH key, to sign with. Default: NBGATE_KEY.")


@dataclass(frozen=True)
class Answer:
    """What `--json` prints. Keys are only ever added."""

    status: str | None = None
    run: str | None = None
    request: str | None = None
    notebook: str | None = None
    reason: str | None = None
    disposition: str | None = None
    error_type: str | None = None
    next: list[str] = field(default_factory=list)
    exit: int = Exit.OK

    @classmethod
    def of_error(cls, error: NbgateError) -> "Answer":
        return cls(reason=error.reason, next=PLAIN.texts(error.ways_on), exit=error.exit)

    @classmethod
    def of_run(cls, run: Run, notebook: Path | None) -> "Answer":
        return cls(
            status=run.route,
            run=run.id,
            request=run.grant.id if run.grant else None,
            notebook=str(notebook) if notebook else None,
            reason=outcome.reason(run) or None,
            disposition=outcome.disposition(run),
            error_type=record.error_type if (record := failure_record(run)) else None,
            next=PLAIN.texts(next_commands.for_run(run)),
            exit=outcome.exit_code(run),
        )


def print_json(answer: Answer, **more: Any) -> None:
    click.echo(json.dumps(asdict(answer) | more))


def say(text: str, *, aside: bool = False) -> None:
    """`aside` keeps standard output free for JSON."""
    click.echo(visible(text), err=aside)


def note(text: str) -> None:
    say(text, aside=True)


def show(card: Card, *, aside: bool = False) -> None:
    headline, _, body = to_text(card).partition("\n")
    click.echo(click.style(headline, fg=_COLOURS.get(card.tone), bold=True), err=aside)
    if body:
        click.echo(body, err=aside)


def on_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
