"""A rollback asked for in the notebook: by the button, by `%nbgate rollback`, or by `on_failure: rollback`.

This module draws the journal of the command that `runs.rollback_process` starts.
"""

import asyncio
import functools
from collections.abc import Callable
from typing import Any

from nbgate.core.errors import NbgateError
from nbgate.core.run import outcome
from nbgate.core.run.grants import RequestStatus
from nbgate.core.run.machine import Run
from nbgate.execution.feed import FeedWriter, RollbackEnded, RollingBack
from nbgate.execution.interrupts import Interrupts
from nbgate.kernel.screen import Screen
from nbgate.kernel.ui import approval
from nbgate.runs import lifecycle
from nbgate.runs.journals import RunJournal
from nbgate.runs.polling import Poller
from nbgate.runs.rollback_process import Rollback, RollbackProcess
from nbgate.views.outputs import card_output
from nbgate.views.report import failure_card, status_card
from nbgate.views.request import request_card
from nbgate_widgets.card import Card, Text, Tone, facts
from nbgate_widgets.live import Action, Panel

_TASKS: set[asyncio.Task[Any]] = set()  # The loop keeps only weak references.


async def in_this_cell(rollback: Rollback, screen: Screen, interrupts: Interrupts) -> str:
    """Roll back while the cell waits. Returns why the rollback is not done, or ""."""
    panel, output = Panel(), card_output(Card("ROLLBACK", f"Rolling back run {rollback.root}", Tone.ASK))
    output["data"] |= panel.view
    display_id = screen.show(output)
    card, reason = await follow(
        rollback, panel, wait=screen.attended, interrupted=lambda: interrupts.pending, feed=screen.feed
    )
    screen.update(display_id, card)
    return reason


def offer(rollback: Rollback, screen: Screen, run: Run, afterwards: Callable[[], None]) -> None:
    """Show the failure card, whose button asks for the rollback."""
    card, loop, panel = failure_card(run), asyncio.get_running_loop(), Panel()
    busy = False

    async def roll_back() -> None:
        nonlocal busy
        try:
            _, reason = await follow(rollback, panel, wait=True, interrupted=lambda: False)
            afterwards()
        except (NbgateError, OSError) as error:
            reason = str(error)
            panel.say(Card("NOT ROLLED BACK", reason, Tone.BAD))
        panel.offer([button] if reason else [])
        busy = False

    def begin() -> None:
        nonlocal busy
        if not busy:
            busy = True
            task = loop.create_task(roll_back())
            _TASKS.add(task)
            task.add_done_callback(_TASKS.discard)

    button = Action("Roll back…", lambda _: loop.call_soon_threadsafe(begin), Tone.WARN)
    output = card_output(card)
    if outcome.can_roll_back(run):
        panel.show(card, [button])
        output["data"] |= panel.view
    screen.show(output)


async def follow(
    rollback: Rollback, panel: Panel, *, wait: bool, interrupted: Callable[[], bool], feed: FeedWriter | None = None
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
    drawn, signalled = 0, False
    poller = Poller(home.ledger, lambda text: panel.say(Card("WAITING", text, Tone.WARN)))
    while process.is_running:
        if interrupted() and not signalled:
            signalled = True
            process.interrupt()
        with poller.riding_out():
            if poller.has_news(journal.id) and journal.exists and journal.chain.length != drawn:
                _draw(rollback, panel, journal.state)
                drawn = journal.chain.length
        await asyncio.sleep(poller.pause)
    result = process.finish()
    if feed:
        feed.tell(RollbackEnded(home.masker.mask(result.reason)))
    if journal.exists:
        report = status_card(journal.state, home.wording)
        card = Card(report.badge, report.title, report.tone, (facts(("Record", result.notebook)), *report.blocks))
    else:
        card = Card("NOT ROLLED BACK", result.reason, Tone.BAD, tuple(Text(f"Next: {way}") for way in result.ways_on))
    panel.show(card)
    return card, result.reason


def _draw(rollback: Rollback, panel: Panel, run: Run) -> None:
    home, grant, now = rollback.home, run.grant, rollback.home.ledger.now()
    if grant and grant.status(now) is RequestStatus.OPEN:
        on_click = functools.partial(approval.decide, home, grant, key=rollback.context.key)
        panel.show(request_card(grant, now), approval.buttons(grant, on_click, by_requester=True), ask_reason=True)
    elif grant:
        panel.show(status_card(run, home.wording))
