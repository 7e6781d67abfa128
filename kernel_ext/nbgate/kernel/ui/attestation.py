"""The buttons that attest: to a `%%manual` cell, or to whatever else a stopped run asks a person to vouch for."""

from nbgate.core.errors import Reason, Refused
from nbgate.core.model.records import Obligation
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.engine.ports import Controls, WaitEnd
from nbgate.kernel.seat import Seat
from nbgate.kernel.ui.approval import controls_of
from nbgate.runs import actions, seals
from nbgate.runs.journals import RunJournal
from nbgate.runs.polling import Poller
from nbgate.views.closeout import obligation_card
from nbgate_widgets.card import Card, Tone
from nbgate_widgets.live import Action, Panel


def attest(seat: Seat, journal: RunJournal, name: str, reason: str) -> None:
    """Record a click's attestation, and bring the run's record up to date. Raises NbgateError."""
    try:
        with seat.own_work():
            actions.attest(journal, name, reason, seat.key)
            seals.refresh_copy(journal)
    except Refused as error:
        if error.code is not Reason.KEY_NEEDED:
            raise
        way_on = f'%nbgate attest {name} --reason "what you saw" --key FILE, in a new cell, once no cell waits'
        message = "The policy counts only signatures, and no key has been named."
        raise Refused(message, way_on, code=Reason.KEY_NEEDED) from None
    seat.note_change()


def controls(seat: Seat, own: RunJournal, obligation: Obligation) -> Controls:
    """Return the Attest button for a `%%manual` cell. It stays until someone attests, or the run is left behind."""
    panel, journal, wording = Panel(explain=seat.explain), RunJournal(own.home, own.id), seat.wording
    shown, sees_the_output, poller = controls_of(panel), seat.sees_the_output_test(), Poller(own.home.ledger)

    def card(run: Run) -> Card:
        return obligation_card(run, obligation, wording)

    def on_click(reason: str) -> None:
        shown.answer = None if sees_the_output() else WaitEnd.RELOADED
        attest(seat, clicked := RunJournal(own.home, own.id), obligation.id, reason)  # This may be another thread.
        panel.show(card(clicked.state))

    def is_still_owed() -> bool:
        if poller.has_news(journal.id):
            journal.sync()
        run = journal.state
        if obligation.id in run.closeout.attested:
            shown.close(card(run))
        elif run.abandoned or obligation not in outcome.owed_obligations(run):
            panel.show(Card("EARLIER RUN", f"Run {run.id} no longer waits for {obligation.id}.", Tone.PLAIN))
        else:
            return True
        return False

    panel.show(card(own.state), [Action("Attest", on_click, Tone.GOOD)], ask_reason=True)
    seat.watch(is_still_owed)
    return shown
