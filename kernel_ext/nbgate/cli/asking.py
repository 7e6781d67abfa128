"""Putting a request to the person at the terminal."""

import asyncio
import contextlib
import select
import sys
import termios

import click

from nbgate.cli import console
from nbgate.core.errors import RuleBroken
from nbgate.core.events import Verdict
from nbgate.core.grants import Grant, RequestStatus
from nbgate.runs import requests
from nbgate.runs.home import Home
from nbgate.views.request import request_card
from nbgate_widgets.text import to_text

YES = ("yes", "y", "approve")
_NO = ("no", "n", "reject")


def drop_typeahead() -> None:
    """What was typed before the card was shown is no answer to it."""
    with contextlib.suppress(termios.error, OSError, ValueError):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


async def ask(home: Home, grant: Grant) -> bool:
    """False if the request is left undecided. A decision made elsewhere ends the question too."""
    card = request_card(grant, home.ledger.now())
    drop_typeahead()
    console.show(card, aside=True)
    while True:
        click.echo("\nApprove? Type yes or no, or press Enter to decide later: ", err=True, nl=False)
        while not select.select([sys.stdin], [], [], 0)[0]:
            await asyncio.sleep(0.1)
            now = requests.find(home, grant.id)
            if now.status(home.ledger.now()) is not RequestStatus.OPEN:
                console.note(f"\n{now.explain(home.ledger.now())}")
                return True
        word, _, reason = sys.stdin.readline().strip().partition(" ")
        if not word:
            return False
        if word.lower() in (*YES, *_NO):
            verdict = Verdict.APPROVED if word.lower() in YES else Verdict.REJECTED
            try:
                requests.decide(home, grant.id, verdict, via="terminal", reason=reason, shown=to_text(card))
            except RuleBroken as error:
                console.note(error.reason)
            return True
