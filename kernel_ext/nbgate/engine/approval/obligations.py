"""A `%%manual` cell: something that a person does, and attests to."""

from nbgate.core.runbook.plan import PlanCell
from nbgate.core.wording import NextCommand
from nbgate.engine.approval.waiting import poller_for, should_give_up, show_with
from nbgate.engine.ports import WaitEnd
from nbgate.engine.session import Session, Waiting
from nbgate.runs import actions
from nbgate.views.closeout import obligation_card
from nbgate.views.outputs import error_output


async def run_manual(session: Session, cell: PlanCell) -> None:
    """Ask for an attestation. If it holds a step, wait here. Otherwise its button stays, and the run goes on."""
    journal, wording = session.journal, session.home.wording
    actions.carry_attestation(journal, cell.name)
    obligation, controls = session.run.closeout.obligations[cell.name], None

    def is_open() -> bool:
        journal.sync()
        return cell.name not in session.run.closeout.attested

    if session.attended and is_open():
        controls = session.operator.offer_attestation(journal, obligation, session.context)
    display_id = show_with(session, obligation_card(session.run, obligation, wording), controls)
    if not obligation.holds or session.plan_only:
        return
    deadline, poller = session.deadline(), poller_for(session)
    while True:
        with poller.riding_out():
            if poller.has_news(journal.id) and not is_open():
                break
        if should_give_up(session, deadline, poller):
            break
        await session.operator.sleep(poller.pause)
    card = obligation_card(session.run, obligation, wording)
    session.display.update(display_id, card)
    if controls and controls.answer is WaitEnd.RELOADED:
        controls.close(card)
    elif not is_open():
        return
    wording = wording.for_a_notebook() if session.attended else wording
    attest = wording.text(NextCommand("attest", (journal.id, cell.name)))
    raise Waiting(error_output("AwaitingAttestation", f"Step {obligation.holds} waits until someone attests: {attest}"))
