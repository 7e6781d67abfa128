"""The one approval loop: ask, wait, look again, and ask anew after drift.

It serves a set of planned steps (`planned.py`) and a cell outside the plan (`deviations.py`) alike.
"""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NoReturn

from nbgate.core.errors import Reason, Refused
from nbgate.core.model.events import Ending
from nbgate.core.model.records import Notice
from nbgate.core.run import compare
from nbgate.core.run.grants import DENIED, Grant, RequestStatus
from nbgate.core.values.diff import describe
from nbgate.core.wording import NextCommand
from nbgate.engine.approval.waiting import ShownCard, wait_for_decision, wait_while_suspended
from nbgate.engine.checks.survey import Survey
from nbgate.engine.ports import WaitEnd
from nbgate.engine.session import Session, Waiting
from nbgate.runs import actions, control, postponed, requests, suspension
from nbgate.views.outputs import error_output
from nbgate.views.request import request_card
from nbgate_widgets.card import Card

_USUAL_COMMIT_SECONDS = 1
_log = logging.getLogger(__name__)


class Approvable(ABC):
    """What is to be approved. The loop asks it for requests, and for the state of the world."""

    def __init__(self, session: Session) -> None:
        self.session, self.ledger = session, session.home.ledger
        self._breaks, self._checked_at = self._count_breaks(), time.time()

    def _count_breaks(self) -> int:
        return suspension.wakings() + self.ledger.outages

    def begin_look(self) -> None:
        """Note that a look at the grant and the world begins now."""
        self._breaks = self._count_breaks()

    def look_is_fresh(self) -> bool:
        """Tell whether a step may start on that look: no outage or suspension has come since, or is under way."""
        self._checked_at = time.time()
        return self._breaks == self._count_breaks() and not suspension.runner_is_stopped()

    def late_objection(self, grant: Grant, name: str) -> str:
        """Say why code that has just been reserved must not run after all, or return "".

        The kernel may have been suspended in the commit itself, when the reservation could no longer be undone.
        Raises Refused if the run was given up for dead meanwhile.
        """
        session, took = self.session, time.time() - self._checked_at
        if took < _USUAL_COMMIT_SECONDS and self._breaks == self._count_breaks() and not postponed.files(session.home):
            return ""
        actions.record_postponed(session.home)
        session.journal.sync()
        held_up = f"{name} was reserved, and none of its code ran: the executor was held up, and meanwhile"
        if self.ledger.lease(session.journal.id) is None:
            session.journal.note_late_end(text := f"{held_up} its run was given up for dead.")
            raise Refused(text, NextCommand("status", (session.journal.id,)), code=Reason.TAKEN_OVER)
        if frozen := control.current(session.home).frozen:
            why = f"{frozen.by} has frozen all changes"
        elif denied := self.denied_meanwhile(grant):
            why = f"request {denied.id} was revoked"
        elif session.run.paused and not grant.request.deviation:
            why = f"{session.run.paused.by} has paused the run"
        elif took > self.ledger.lease_seconds:
            why = "what it had seen of the world has grown old"
        else:
            return ""
        return f"{held_up} {why}."

    @property
    @abstractmethod
    def name(self) -> str:
        """How a message names it, such as "Step edit"."""

    @abstractmethod
    async def first_request(self) -> Grant:
        """Return a request for it that stands already, or file one. Ends the cell if it may not even ask."""

    @abstractmethod
    async def ask_again(self, earlier: Grant, seen: Survey | None = None, notices: Sequence[Notice] = ()) -> Grant:
        """File a request in the place of one that has ended. `seen` is a look that is still fresh."""

    @abstractmethod
    async def look(self, grant: Grant) -> tuple[Survey, list[compare.Pair]]:
        """Look at the world again. Returns what is there, and each thing that is not as it was approved."""

    @abstractmethod
    def refuse(self, grant: Grant) -> NoReturn:
        """End the cell, because the request was rejected or revoked, or has expired."""

    def stop_if_paused(self) -> None:
        """Read what others have added to the journal. A subject that a pause holds back ends the cell here."""
        self.session.journal.sync()

    def held_back(self) -> Notice | None:
        """Return why no approval would let it run just now. It is asked only while a person waits at its card."""
        return None

    def wider_set(self, grant: Grant) -> int:
        """Return how many steps could be reviewed together in the place of this request, or 0."""
        return 0

    async def ask_for_wider_set(self, notices: Sequence[Notice]) -> Grant:
        """File the request that `wider_set` offers."""
        raise NotImplementedError

    def card(self, grant: Grant) -> Card | None:
        """Return the card that stays on the page once the request is decided."""
        return request_card(grant, self.ledger.now(), folded=True)

    def drift_notice(self, grant: Grant, pairs: Sequence[compare.Pair]) -> Notice:
        """Describe the differences for the next approver."""
        diff = describe(compare.changes(pairs, self.session.home.vault.shown))
        return Notice.of_drift("this is not what was approved, so that grant is void", diff=diff)

    def denied_meanwhile(self, grant: Grant) -> Grant | None:
        """Return the grant if it has been rejected or revoked, as during a look. A denial stands against any drift."""
        latest = self.session.journal.copy_request(grant.id)
        return latest if latest.denial else None

    def void(self, grant: Grant, drift: Notice) -> None:
        """End a grant because of drift."""
        requests.end(self.session.journal, grant.id, Ending.DRIFTED)


async def obtain_grant(subject: Approvable) -> tuple[Grant, Survey]:
    """Return a live grant that still matches the world, and the look that shows so. Ends the cell otherwise."""
    session, journal = subject.session, subject.session.journal
    deadline, cards = session.deadline(), _Cards(subject)
    grant = await subject.first_request()
    while True:
        await wait_while_suspended(session)
        subject.begin_look()
        actions.record_postponed(session.home)
        subject.stop_if_paused()
        grant = journal.copy_request(grant.id)
        status = grant.status(subject.ledger.now())
        _log.debug("%s: request %s is %s", subject.name, grant.id, status)
        if status is RequestStatus.OPEN:
            grant = await _await_decision(subject, grant, 0 if session.plan_only else deadline, cards)
            continue
        cards.draw(grant)
        if status in DENIED:
            subject.refuse(grant)
        if status is RequestStatus.ENDED or grant.claimed_by not in ("", journal.id):
            grant = await subject.ask_again(grant)
            continue
        seen, differences = await subject.look(grant)
        if not (subject.look_is_fresh() or session.operator.interrupted):
            continue
        if not differences:
            return grant, seen
        drift = subject.drift_notice(grant, differences)
        with subject.ledger.transaction():
            if subject.denied_meanwhile(grant):
                continue
            subject.void(grant, drift)
        cards.draw(journal.copy_request(grant.id))
        grant = await subject.ask_again(grant, seen, [drift])


async def _await_decision(subject: Approvable, grant: Grant, deadline: float, cards: "_Cards") -> Grant:
    """Wait for a decision, and return the request to go on with. Ends the cell if none comes."""
    session = subject.session
    set_size = subject.wider_set(grant)
    end, cards.shown[grant.id] = await wait_for_decision(session, grant, deadline, set_size, subject.held_back)
    if end is WaitEnd.DECIDED:
        return grant
    if end is WaitEnd.WANTS_SET:
        requests.end(session.journal, grant.id, Ending.REPLACED)
        cards.draw(session.journal.copy_request(grant.id))
        return await subject.ask_for_wider_set([notice for notice in grant.request.notices if notice.warning])
    subject.stop_if_paused()
    approve = session.home.wording.text(NextCommand("approve", (grant.id,)))
    way_on = f"To approve it: {approve}\nThen run this again."
    if session.attended:
        way_on = f"Run this cell again to decide here.\nOthers can approve it in %nbgate inbox, or with: {approve}"
        if held_back := subject.held_back():
            way_on = f"{held_back.title}.\n{held_back.text}"
    message = f"{subject.name} did not run: its request is still open. {way_on}"
    raise Waiting(error_output("AwaitingApproval", message))


class _Cards:
    """Keeps one card on the page for each request, by drawing the later ones in the place of the first."""

    def __init__(self, subject: Approvable) -> None:
        self._subject = subject
        self.shown: dict[str, ShownCard] = {}  # By request.

    def draw(self, grant: Grant) -> None:
        card, display = self._subject.card(grant), self._subject.session.display
        if card and grant.id in self.shown:
            self.shown[grant.id].redraw(display, card)
        elif card:
            self.shown[grant.id] = ShownCard(display.show(card))
