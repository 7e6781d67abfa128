"""Putting a request to the person at the terminal."""

import asyncio
import contextlib
import os
import select
import sys
import termios

import click

from nbgate.cli import console, invocation
from nbgate.client import Client
from nbgate.core.errors import BadInput, NbgateError, Reason, Refused
from nbgate.core.model.events import Verdict
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.wording import NextCommand
from nbgate.runs import control
from nbgate.runs.polling import Poller
from nbgate_widgets.text import to_text

YES = ("yes", "y", "approve")
_NO = ("no", "n", "reject")


def _is_in_background() -> bool:
    """Tell whether this is a shell's background job. The terminal stops one that touches its input."""
    with contextlib.suppress(OSError, ValueError):
        return os.tcgetpgrp(sys.stdin.fileno()) != os.getpgrp()
    return False


def drop_typeahead() -> None:
    """Discard what was typed before the card was shown, which is no answer to it."""
    with contextlib.suppress(termios.error, OSError, ValueError):
        if not _is_in_background():
            termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _typed_line() -> str:
    """Read a line, or return "" if there is no input, or the terminal has hung up."""
    with contextlib.suppress(OSError):
        return sys.stdin.readline() if sys.stdin else ""
    return ""


async def ask(client: Client, key: str, grant: Grant) -> bool:
    """Ask until the request is decided, here or elsewhere. Returns False if it is left undecided."""
    home = client.home
    card = control.card(home, grant)
    poller = Poller(home.ledger, lambda text: console.note(f"\n{text}"))
    drop_typeahead()
    console.show(card, aside=True)
    while grant.request.requirement.self_approval:
        is_asked = False
        while True:
            if _is_in_background():
                is_asked = False
            elif not is_asked:
                is_asked = True
                drop_typeahead()
                click.echo("\nApprove? Type yes or no, or press Enter to decide later: ", err=True, nl=False)
            elif select.select([sys.stdin], [], [], 0)[0]:
                break
            await asyncio.sleep(0.1)
            with poller.riding_out():
                if poller.is_due and poller.has_news(grant.id):
                    now = client.request(grant.id)
                    if now.status(home.ledger.now()) is not RequestStatus.OPEN:
                        console.note(f"\n{now.explain(home.ledger.now())}")
                        return True
        word, _, reason = _typed_line().strip().partition(" ")
        if not word:
            return False
        if word.lower() in (*YES, *_NO):
            verdict = Verdict.APPROVED if word.lower() in YES else Verdict.REJECTED
            try:
                client.decide(grant.request, verdict, via="terminal", reason=reason, shown=to_text(card), key=key)
            except NbgateError as error:
                console.note(error.reason)
            return client.request(grant.id).status(home.ledger.now()) is not RequestStatus.OPEN
    console.note(f"\nSomeone other than {grant.request.requester} must approve: {invocation.word('approve', grant.id)}")
    return False


def confirm(with_yes: NextCommand, *, skip: bool) -> None:
    """Raise unless the person types yes. `with_yes` is the command that would not ask."""
    if skip:
        return
    click.echo("\nType yes to approve: ", err=True, nl=False)
    typed = _typed_line()
    if not typed and not console.on_terminal():
        raise BadInput("There is no terminal to confirm on. Nothing was approved.", with_yes, code=Reason.NOT_CONFIRMED)
    if typed.strip().lower() not in YES:
        raise Refused("Not approved. The request stays open.", code=Reason.NOT_CONFIRMED)
