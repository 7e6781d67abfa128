"""The wait for a decision. It polls the ledger, which is why a click and `nbgate approve` are the same thing."""

import time
from dataclasses import dataclass

from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.engine.ports import POLL_SECONDS, Controls, Display, WaitEnd
from nbgate.engine.session import Session
from nbgate.views.outputs import card_output
from nbgate.views.request import request_card
from nbgate_widgets.card import Card


@dataclass(frozen=True)
class ShownCard:
    """Where a request's card stands on the page, and the widget that it had while it waited."""

    display_id: str
    controls: Controls | None = None

    def redraw(self, display: Display, card: Card) -> None:
        """Replace the card. The widget gets it too, since a page that was saved in the wait shows that if reloaded."""
        display.update(self.display_id, card)
        if self.controls:
            self.controls.redraw(card)


async def wait_for_decision(
    session: Session, grant: Grant, deadline: float, set_size: int
) -> tuple[WaitEnd, ShownCard]:
    """Show the request's card and wait. Returns why the wait ended, and the card.

    `set_size` is how many steps the card offers to review together, or 0.
    """
    ledger, controls = session.home.ledger, None
    card, tallied = request_card(grant, ledger.now()), len(grant.decisions)
    if session.attended:
        controls = session.operator.offer_decision(session.home, grant, session.context, set_size)
    shown = ShownCard(show_with(session, card, controls), controls)
    try:
        while not (controls and controls.answer):
            session.journal.sync()
            grant = session.journal.copy_request(grant.id)
            if controls and len(grant.decisions) != tallied:
                tallied = len(grant.decisions)
                controls.redraw(request_card(grant, ledger.now()))
            if grant.status(ledger.now()) is not RequestStatus.OPEN:
                return WaitEnd.DECIDED, shown
            if should_give_up(session, deadline):
                return WaitEnd.GAVE_UP, shown
            await session.operator.sleep(POLL_SECONDS)
        return controls.answer, shown
    finally:
        if controls:
            session.display.update(shown.display_id, card)
            controls.close(request_card(grant, ledger.now(), folded=True))


def show_with(session: Session, card: Card, controls: Controls | None) -> str:
    """Show a card, with its buttons if it has any. Returns its display id."""
    output = card_output(card)
    if controls:
        output["data"] |= controls.view
    return session.display.show(output)


def should_give_up(session: Session, deadline: float) -> bool:
    """Tell whether an interrupt, a pause or the deadline ends a wait for a person."""
    pausing = session.run.paused is not None and not session.run.closed
    return session.operator.interrupted or pausing or time.monotonic() >= deadline
