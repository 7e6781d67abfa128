"""A `%%manual` cell: something that a person does, and attests to."""

import asyncio
import time

from nbgate.core.runbook.plan import PlanCell
from nbgate.core.wording import PLAIN
from nbgate.kernel.session import Session, Waiting
from nbgate.kernel.waiting import POLL_SECONDS, RELOADED, same_page
from nbgate.runs import actions
from nbgate.views.closeout import obligation_card
from nbgate.views.outputs import card_output, error_output
from nbgate_widgets.card import Tone


async def run_manual(session: Session, cell: PlanCell) -> None:
    """One that holds a step waits here. Any other leaves its button on the page, and the run goes on."""
    tools, journal = session.tools, session.journal
    actions.carry_attestation(journal, cell.name)
    obligation, client, loop = session.run.closeout.obligations[cell.name], tools.client, asyncio.get_running_loop()
    waits = bool(obligation.holds) and not (session.handoff and session.handoff.plan_only)
    output, panel, reloaded = card_output(obligation_card(session.run, obligation, PLAIN)), None, False

    def is_open() -> bool:
        journal.sync()
        return cell.name not in session.run.closeout.attested

    if session.attended and is_open():
        from nbgate_widgets.live import Action, Panel

        panel = live = Panel()

        def attest(reason: str) -> None:
            nonlocal reloaded
            reloaded = waits and not same_page(tools, client)
            actions.attest(journal, cell.name, reason, tools.key)
            live.show(obligation_card(session.run, obligation, PLAIN))
            tools.interrupts.wake()
            loop.call_soon_threadsafe(session.refresh)

        panel.show(
            obligation_card(session.run, obligation, PLAIN), [Action("Attest", attest, Tone.GOOD)], ask_reason=True
        )
        output["data"] |= panel.view
    display_id, deadline = tools.screen.show(output), session.deadline()
    if not waits:
        return
    while is_open() and not (tools.interrupts.pending or session.run.paused or time.monotonic() >= deadline):
        await tools.interrupts.sleep(POLL_SECONDS)
    tools.screen.update(display_id, obligation_card(session.run, obligation, PLAIN))
    if panel and reloaded:
        panel.say(RELOADED)
    if is_open() or reloaded:
        message = f"Step {obligation.holds} waits until someone attests: nbgate attest {journal.id} {cell.name}"
        raise Waiting(error_output("AwaitingAttestation", message))
