"""What commands print. With `--json`, standard output holds one object and the rest goes to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import click

from nbgate.answer import Answer
from nbgate.cli import invocation
from nbgate.core.wording import NextCommand, WayOn, Wording
from nbgate.headless.outlet import can_redraw, takes_colour, width
from nbgate_widgets.card import Card, visible
from nbgate_widgets.text import BOLD, paint, to_text

Item = TypeVar("Item")

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on standard output.")
reason_option = click.option("--reason", default="", help="Why. It goes on the record.")
# Commands that ask for no confirmation take it too, so that a script need not tell them apart.
idle_yes_option = click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)
key_option = click.option("--key", default="", metavar="FILE", help="Your SSH key, to sign with. Default: NBGATE_KEY.")
name_key_option = click.option(
    "--key", default="", metavar="FILE", help="Your SSH key, to record this under your name. Default: NBGATE_KEY."
)


def print_json(answer: Answer, **more: Any) -> None:
    """Print an answer, with any further keys, as one JSON object."""
    click.echo(json.dumps(answer.to_json(invocation.wording()) | more))


def say(text: str, *, aside: bool = False) -> None:
    """Print text, with its control characters made visible. `aside` keeps standard output free for JSON."""
    click.echo(visible(text), err=aside)


def note(text: str) -> None:
    """Print text on standard error."""
    say(text, aside=True)


def show(card: Card, *, aside: bool = False) -> None:
    """Print a card as text, in colour on a terminal."""
    click.echo(to_text(card, colour=_in_colour(aside), width=width(sys.stderr if aside else sys.stdout)), err=aside)


def say_next(ways_on: Iterable[WayOn], *, aside: bool = False) -> None:
    """Print a `Next:` line for each way on."""
    for text in map(visible, invocation.wording().texts(ways_on)):
        click.echo(f"Next: {paint(text, BOLD) if _in_colour(aside) else text}", err=aside)


def _in_colour(aside: bool) -> bool:
    return takes_colour(sys.stderr if aside else sys.stdout)


def warn_of_other_ledgers(command: NextCommand) -> list[str]:
    """Warn of each ledger that a runbook below this folder uses, and that this command has not looked at.

    Returns the same command for each of them. A freeze, or an empty list of requests, would mislead without that.
    """
    home, commands = invocation.home(), []
    for policy in home.other_ledgers_below():
        commands.append(Wording(config=str(policy)).text(command))
        note(f"Warning: this command uses the ledger {home.ledger.name}. The runbooks beside {policy} use another.")
        note(f"Next, for that one: {commands[-1]}")
    return commands


def with_progress(items: Iterable[Item], total: int) -> Iterator[Item]:
    """Yield the items, under a progress bar if standard error is a terminal."""
    hidden = total < 2 or not can_redraw(sys.stderr)
    with click.progressbar(items, length=total, file=sys.stderr, show_pos=True, hidden=hidden) as bar:
        yield from bar


def say_over_progress(text: str, *, aside: bool) -> None:
    """Print between two items of `with_progress`. The bar's line is erased first, and the next item redraws it."""
    if can_redraw(sys.stderr):
        click.echo("\r\x1b[K", err=True, nl=False)
    say(text, aside=aside)


def on_terminal() -> bool:
    """Tell whether there is a person who can be asked."""
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
