"""A rollback asked for in the notebook: by the button, by `%nbgate rollback`, or by `on_failure: rollback`.

This module draws the journal of the command that `runs.rollback_process` starts.
"""

import asyncio
from collections.abc import Callable

from nbgate.core.model.events import Verdict
from nbgate.core.run.grants import RequestStatus
from nbgate.execution.feed import FeedWriter, RollbackEnded, RollingBack
from nbgate.kernel.seat import Seat
from nbgate.kernel.ui import approval
from nbgate.runs import control, lifecycle
from nbgate.runs.journals import RunJournal
from nbgate.runs.polling import Poller
from nbgate.runs.rollback_process import Rollback, RollbackProcess
from nbgate.views.outputs import card_output
from nbgate.views.report import status_card
from nbgate_widgets.card import Card, Text, Tone, facts, refusal_card
from nbgate_widgets.live import Panel


async def in_this_cell(seat: Seat, rollback: Rollback) -> str:
    """Roll back while the cell waits. Returns why the rollback is not done, or ""."""
    panel, screen = Panel(explain=seat.explain), seat.screen
    output = card_output(Card("ROLLBACK", f"Rolling back run {rollback.root}", Tone.ASK))
    output["data"] |= panel.view
    display_id = screen.show(output)
    card, reason = await follow(
        seat, rollback, panel, wait=screen.attended, interrupted=lambda: seat.interrupts.pending, feed=screen.feed
    )
    screen.update(display_id, card)
    return reason


async def follow(
    seat: Seat,
    rollback: Rollback,
    panel: Panel,
    *,
    wait: bool = True,
    interrupted: Callable[[], bool] = lambda: False,
    feed: FeedWriter | None = None,
) -> tuple[Card, str]:
    """Run the command, and draw its progress. Returns the last card, and why the rollback is not done, or "".

    A runner that follows this kernel's `feed` is shown the rollback too.
    """
    home = rollback.home
    journal = RunJournal(home, lifecycle.new_run_id())
    panel.show(Card("ROLLBACK", "Starting a fresh kernel. Nothing is undone without a grant.", Tone.ASK))
    if feed:
        feed.tell(RollingBack(journal.id))
    process = RollbackProcess(rollback, wait=wait, feed=feed.path if feed else None, run_id=journal.id)
    progress, signalled = _Progress(seat, journal, panel), False
    poller = Poller(home.ledger, lambda text: panel.say(Card("WAITING", text, Tone.WARN)))
    while process.is_running:
        if interrupted() and not signalled:
            signalled = True
            process.interrupt()
        with poller.riding_out(), seat.own_work():
            if poller.has_news(journal.id, home.ledger.id) and journal.exists:
                progress.draw()
        await asyncio.sleep(poller.pause)
    result = process.finish()
    if feed:
        feed.tell(RollbackEnded(home.masker.mask(result.reason)))
    if journal.exists:
        report = status_card(journal.state, seat.wording)
        card = Card(report.badge, report.title, report.tone, (facts(("Record", result.notebook)), *report.blocks))
    else:
        ways_on = tuple(Text(f"Next: {way}") for way in seat.wording.texts(result.ways_on))
        card = refusal_card("NOT ROLLED BACK", result.reason, *ways_on)
    panel.show(card)
    return card, result.reason


class _Progress:
    """Draws a rollback's request while that is open, and then its steps."""

    def __init__(self, seat: Seat, journal: RunJournal, panel: Panel) -> None:
        self._seat, self._journal, self._panel = seat, journal, panel
        self._drawn: object = None
        self._offered = ""  # The request whose buttons are up.

    def draw(self) -> None:
        home, run = self._journal.home, self._journal.state
        grant, stands = run.grant, (self._journal.chain.length, control.frozen(home))
        if grant is None or stands == self._drawn:
            return
        self._drawn = stands

        def decide(verdict: Verdict, reason: str) -> None:
            approval.decide(home, grant, verdict, reason, self._seat.key)

        if grant.status(home.ledger.now()) is not RequestStatus.OPEN:
            self._panel.show(status_card(run, self._seat.wording))
        elif grant.id == self._offered:  # A reason that is being typed stays.
            self._panel.redraw(control.card(home, grant))
        else:
            self._offered = grant.id
            approval.show_to_requester(self._panel, home, grant, decide)
