"""A rollback asked for in the notebook.

It runs as `nbgate rollback` does, in a fresh kernel, so that nothing left in this one can affect it.
This module starts that command and draws its journal.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from nbgate.core.errors import NbgateError
from nbgate.core.run import outcome
from nbgate.core.run.grants import RequestStatus
from nbgate.core.run.machine import Run
from nbgate.core.wording import PLAIN
from nbgate.kernel.session import Tools
from nbgate.kernel.waiting import POLL_SECONDS, Buttons
from nbgate.runs import lifecycle
from nbgate.runs.journals import RunJournal
from nbgate.views.outputs import card_output
from nbgate.views.report import failure_card, status_card
from nbgate.views.request import request_card
from nbgate_widgets.card import Card, Text, Tone, facts
from nbgate_widgets.live import Action, Panel

_TASKS: set[asyncio.Task[Any]] = set()  # The loop keeps only weak references.


async def in_this_cell(tools: Tools, run: str, options: Sequence[str]) -> str:
    """Roll back while the cell waits. Returns why the rollback is not done, or ""."""
    panel, output = Panel(), card_output(Card("ROLLBACK", f"Rolling back run {run}", Tone.ASK))
    output["data"] |= panel.view
    display_id = tools.screen.show(output)
    card, reason = await _roll_back(
        tools, panel, run, options, wait=tools.screen.attended, interrupted=lambda: tools.interrupts.pending
    )
    tools.screen.update(display_id, card)
    return reason


async def _roll_back(
    tools: Tools,
    panel: Panel,
    run: str,
    options: Sequence[str] = (),
    *,
    wait: bool = True,
    interrupted: Callable[[], bool] = bool,
) -> tuple[Card, str]:
    """Returns the last card, and why the rollback is not done, or ""."""
    journal = RunJournal(tools.home, lifecycle.new_run_id())
    command = [sys.executable, "-P", "-m", "nbgate", "rollback", run, "--json", "--run-id", journal.id, *options]
    command += ["--wait", "24h", "--ask-again", "--tied"] * wait
    panel.show(Card("ROLLBACK", "Starting a fresh kernel. Nothing is undone without a grant.", Tone.ASK))
    with tempfile.TemporaryFile() as answer:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=answer,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **tools.home.environment},
            start_new_session=True,
        )
        with process:
            drawn, signalled = 0, False
            while process.poll() is None:
                if interrupted() and not signalled:
                    signalled = True
                    process.send_signal(signal.SIGINT)
                if journal.exists and journal.chain.length != drawn:
                    drawn = journal.chain.length
                    _draw(tools, panel, journal.state)
                await asyncio.sleep(POLL_SECONDS)
        answer.seek(0)
        result = json.loads(answer.read() or "{}")
    reason = (result.get("reason") or "The rollback ended without an answer.") if process.returncode else ""
    card = Card("NOT ROLLED BACK", reason, Tone.BAD, tuple(Text(f"Next: {way}") for way in result.get("next", ())))
    if journal.exists:
        report = status_card(journal.state, PLAIN)
        card = Card(
            report.badge, report.title, report.tone, (facts(("Record", result.get("notebook"))), *report.blocks)
        )
    panel.show(card)
    return card, reason


def _draw(tools: Tools, panel: Panel, run: Run) -> None:
    now = tools.home.ledger.now()
    if run.grant and run.grant.status(now) is RequestStatus.OPEN:
        panel.show(request_card(run.grant, now), Buttons(tools, run.grant).actions(), ask_reason=True)
    elif run.grant:
        panel.show(status_card(run, PLAIN))


def offer(tools: Tools, run: Run, afterwards: Callable[[], None]) -> None:
    """Show the failure card, whose button asks for the rollback."""
    card, loop, panel = failure_card(run), asyncio.get_running_loop(), Panel()
    busy = False

    async def follow() -> None:
        nonlocal busy
        try:
            _, reason = await _roll_back(tools, panel, run.root)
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

    def clicked(_: str) -> None:
        loop.call_soon_threadsafe(begin)

    button = Action("Roll back…", clicked, Tone.WARN)
    output = card_output(card)
    if outcome.can_roll_back(run):
        panel.show(card, [button])
        output["data"] |= panel.view
    tools.screen.show(output)
