"""The wait for a decision. It polls the ledger, which is why a click and `nbgate approve` are the same thing."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from nbgate.core.model.records import Notice
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.engine.ports import Controls, Display, WaitEnd
from nbgate.engine.session import Session
from nbgate.runs import actions, control, suspension
from nbgate.runs.polling import Poller
from nbgate.views.outputs import card_output
from nbgate.views.request import request_card
from nbgate_widgets.card import Card, Tone

_SAVED_PAGE_SECONDS = 1.0  # Between two readings of the saved notebook, which may be large.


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
    session: Session, grant: Grant, deadline: float, set_size: int, held_back: Callable[[], Notice | None]
) -> tuple[WaitEnd, ShownCard]:
    """Show the request's card and wait. Returns why the wait ended, and the card.

    `set_size` is how many steps the card offers to review together, or 0. `held_back` says if approving is in vain.
    """
    ledger, controls, poller = session.home.ledger, None, poller_for(session)
    now, frozen = ledger.now(), control.frozen(session.home)
    warning: Notice | None = None
    card, drawn = request_card(grant, now, frozen=frozen), (len(grant.decisions), frozen, warning)
    read_at = time.monotonic()
    session.awaited = grant.id
    if session.attended:
        controls = session.operator.offer_decision(session.journal, grant, session.context, set_size)
    shown = ShownCard(show_with(session, card, controls), controls)
    try:
        while not (controls and controls.answer):
            with poller.riding_out():
                if poller.has_news(session.journal.id, grant.id, ledger.id):
                    actions.record_postponed_if_free(session.home)
                    session.journal.sync()
                    grant, now = session.journal.copy_request(grant.id), ledger.now()
                    frozen = control.frozen(session.home) if controls else frozen
                if controls and time.monotonic() - read_at >= _SAVED_PAGE_SECONDS:
                    warning, read_at = held_back(), time.monotonic()
                if controls and drawn != (stands := (len(grant.decisions), frozen, warning)):
                    if bool(warning) != bool(drawn[2]):
                        controls.hold_back(bool(warning))
                    drawn, card = stands, request_card(grant, now, frozen=frozen, held_back=warning)
                    controls.redraw(card)
                if grant.status(now) is not RequestStatus.OPEN:
                    return WaitEnd.DECIDED, shown
            if should_give_up(session, deadline, poller):
                return WaitEnd.GAVE_UP, shown
            await session.operator.sleep(poller.pause)
        return controls.answer, shown
    finally:
        session.awaited = ""
        if controls:
            session.display.update(shown.display_id, card)
            controls.close(request_card(grant, now, folded=True))


async def wait_while_suspended(session: Session) -> None:
    """Wait until the runner goes on, or until an interrupt or a pause. Nobody would see a step that started now."""
    poller = poller_for(session)
    while suspension.runner_is_stopped():
        with poller.riding_out():
            if poller.has_news(session.journal.id):
                session.journal.sync()
        if should_give_up(session, math.inf, poller):
            return
        await session.operator.sleep(poller.pause)


def poller_for(session: Session) -> Poller:
    """Return a poller that tells a person at the notebook of an outage. A runner tells of it itself."""

    def say(text: str) -> None:
        if not session.launch:
            session.display.show(Card("WAITING", text, Tone.WARN))

    return Poller(session.home.ledger, say)


def show_with(session: Session, card: Card, controls: Controls | None) -> str:
    """Show a card, with its buttons if it has any. Returns its display id."""
    output = card_output(card)
    if controls:
        output["data"] |= controls.view
    return session.display.show(output)


def should_give_up(session: Session, deadline: float, poller: Poller) -> bool:
    """Tell whether an interrupt, a pause or the deadline ends a wait. In an outage that raises LedgerError instead."""
    is_over = session.operator.interrupted or time.monotonic() >= deadline
    if poller.outage:
        if is_over:
            raise poller.outage
        return False
    return is_over or (session.run.paused is not None and not session.run.closed)
