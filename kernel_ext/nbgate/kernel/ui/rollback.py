"""A rollback asked for in the notebook: by the button, by `%nbgate rollback`, or by `on_failure: rollback`.

It runs as `nbgate rollback` does, in a fresh kernel, so that nothing left in this one can affect it.
This module starts that command and draws its journal.
"""

import asyncio
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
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
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.openings import Context
from nbgate.runs.polling import Poller
from nbgate.views.outputs import card_output
from nbgate.views.report import failure_card, status_card
from nbgate.views.request import request_card
from nbgate_widgets.card import Card, Text, Tone, facts
from nbgate_widgets.live import Action, Panel

_TASKS: set[asyncio.Task[Any]] = set()  # The loop keeps only weak references.


@dataclass(frozen=True)
class Rollback:
    """The rollback of the chain `root`, as the person at this notebook asks for it.

    What `context` leaves out, such as the ticket, is the chain's own.
    """

    home: Home
    root: str
    context: Context
    step: str = ""
    amend: bool = False
    conditional: bool = False

    def command(self, run_id: str, *, wait: bool, feed: FeedWriter | None = None) -> list[str]:
        """Return the command line. With `wait`, it waits for a decision for as long as this kernel lives."""
        words = [sys.executable, "-P", "-m", "nbgate", "rollback", self.root, "--json", "--run-id", run_id]
        words += self.context.arguments
        if self.step:
            words += ["--step", self.step]
        if self.amend:
            words.append("--amend")
        if self.conditional:
            words.append("--conditional")
        if feed:
            words += ["--feed", str(feed.path)]
        if wait:
            words += ["--wait", "24h", "--ask-again", "--tied"]
        return words

    async def in_this_cell(self, screen: Screen, interrupts: Interrupts) -> str:
        """Roll back while the cell waits. Returns why the rollback is not done, or ""."""
        panel, output = Panel(), card_output(Card("ROLLBACK", f"Rolling back run {self.root}", Tone.ASK))
        output["data"] |= panel.view
        display_id = screen.show(output)
        card, reason = await self._run(
            panel, wait=screen.attended, interrupted=lambda: interrupts.pending, feed=screen.feed
        )
        screen.update(display_id, card)
        return reason

    def offer(self, screen: Screen, run: Run, afterwards: Callable[[], None]) -> None:
        """Show the failure card, whose button asks for the rollback."""
        card, loop, panel = failure_card(run), asyncio.get_running_loop(), Panel()
        busy = False

        async def follow() -> None:
            nonlocal busy
            try:
                _, reason = await self._run(panel, wait=True, interrupted=lambda: False)
                afterwards()
            except (NbgateError, OSError, ValueError) as error:
                reason = str(error)
                panel.say(Card("NOT ROLLED BACK", reason, Tone.BAD))
            panel.offer([button] if reason else [])
            busy = False

        def begin() -> None:
            nonlocal busy
            if not busy:
                busy = True
                task = loop.create_task(follow())
                _TASKS.add(task)
                task.add_done_callback(_TASKS.discard)

        button = Action("Roll back…", lambda _: loop.call_soon_threadsafe(begin), Tone.WARN)
        output = card_output(card)
        if outcome.can_roll_back(run):
            panel.show(card, [button])
            output["data"] |= panel.view
        screen.show(output)

    async def _run(
        self, panel: Panel, *, wait: bool, interrupted: Callable[[], bool], feed: FeedWriter | None = None
    ) -> tuple[Card, str]:
        """Run the command, and draw its progress. Returns the last card, and why the rollback is not done, or "".

        A runner that follows this kernel's `feed` is shown the rollback too.
        """
        home = self.home
        journal = RunJournal(home, lifecycle.new_run_id())
        panel.show(Card("ROLLBACK", "Starting a fresh kernel. Nothing is undone without a grant.", Tone.ASK))
        if feed:
            feed.tell(RollingBack(journal.id))
        with tempfile.TemporaryFile() as answer:
            process = subprocess.Popen(
                self.command(journal.id, wait=wait, feed=feed),
                stdin=subprocess.PIPE,
                stdout=answer,
                stderr=subprocess.DEVNULL,
                cwd=home.folder if home.folder.is_dir() else None,  # From there it finds the same policy, or none.
                env={**os.environ, **home.environment},
                start_new_session=True,
            )
            with process:
                drawn, signalled = 0, False
                poller = Poller(home.ledger, lambda text: panel.say(Card("WAITING", text, Tone.WARN)))
                while process.poll() is None:
                    if interrupted() and not signalled:
                        signalled = True
                        process.send_signal(signal.SIGINT)
                    with poller.riding_out():
                        if poller.has_news(journal.id) and journal.exists and journal.chain.length != drawn:
                            self._draw(panel, journal.state)
                            drawn = journal.chain.length
                    await asyncio.sleep(poller.pause)
            answer.seek(0)
            result = json.loads(answer.read() or "{}")
        reason = (result.get("reason") or "The rollback ended without an answer.") if process.returncode else ""
        if feed:
            feed.tell(RollbackEnded(home.masker.mask(reason)))
        if journal.exists:
            report = status_card(journal.state, home.wording)
            blocks = (facts(("Record", result.get("notebook"))), *report.blocks)
            card = Card(report.badge, report.title, report.tone, blocks)
        else:
            ways_on = tuple(Text(f"Next: {way}") for way in result.get("next", ()))
            card = Card("NOT ROLLED BACK", reason, Tone.BAD, ways_on)
        panel.show(card)
        return card, reason

    def _draw(self, panel: Panel, run: Run) -> None:
        home, grant, now = self.home, run.grant, self.home.ledger.now()
        if grant and grant.status(now) is RequestStatus.OPEN:
            on_click = functools.partial(approval.decide, home, grant, key=self.context.key)
            panel.show(request_card(grant, now), approval.buttons(grant, on_click, by_requester=True), ask_reason=True)
        elif grant:
            panel.show(status_card(run, home.wording))
