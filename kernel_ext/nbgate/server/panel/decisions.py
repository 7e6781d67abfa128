"""Showing a request's card, and deciding the very request that it shows."""

import contextlib

import msgspec

from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.core.model.events import Verdict
from nbgate.core.run import admission
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.runs import control
from nbgate.server import settings
from nbgate.server.panel import offers
from nbgate.server.panel.offers import AS_TYPED, Action, Offer
from nbgate.server.panel.person import Person
from nbgate.server.place import Place
from nbgate_widgets.card import visible
from nbgate_widgets.html import to_html
from nbgate_widgets.text import to_text

_VERDICTS = {Action.APPROVE: Verdict.APPROVED, Action.REJECT: Verdict.REJECTED, Action.REVOKE: Verdict.REVOKED}


class ToReview(msgspec.Struct):
    """Names a request."""

    request: str


class Review(msgspec.Struct):
    """A request's card, and what this person can do about it."""

    html: str
    shown: str  # The same card as text, which a decision hands back.
    offers: list[Offer]
    conditions: list[str]
    remark: str  # Why this person cannot approve.
    caution: str = AS_TYPED


class Decision(msgspec.Struct):
    """A click under a card."""

    request: str
    action: Action
    shown: str
    reason: str = ""
    condition: str = ""


def review(place: Place, arguments: ToReview) -> Review:
    """Draw a request. Raises NbgateError."""
    home = place.home.existing()
    grant, person = place.client.request(arguments.request), Person(settings.said(place).key, home.ledger.now())
    card, conditions = control.card(home, grant), [slot.name for slot in grant.request.conditions]
    return Review(to_html(card), to_text(card), offers.for_request(grant, person), conditions, _remark(grant, person))


def _remark(grant: Grant, person: Person) -> str:
    if grant.status(person.now) is not RequestStatus.OPEN:
        return ""
    if name := person.name_under(grant.request.requirement):
        return visible(admission.approval_objection(grant, name, person.now))
    return "To approve, set a signing key that the request's policy knows, at the foot of the panel."


def decide(place: Place, decision: Decision) -> str:
    """Record a decision, and return where the request stands. An approval needs the card as it is now."""
    home, key = place.home.existing(), settings.said(place).key
    grant = place.client.request(decision.request)
    if (verdict := _VERDICTS.get(decision.action)) is None:
        raise BadInput(f"{decision.action} is no decision on a request.")

    def record(signing_key: str, *conditions: str) -> str:
        decided = place.client.decide(
            grant.request,
            verdict,
            via="panel",
            reason=decision.reason,
            shown=decision.shown,
            conditions=list(filter(None, conditions)),
            key=signing_key,
        )
        return visible(decided.explain(home.ledger.now()))

    if verdict is Verdict.APPROVED:
        grant.require_open(home.ledger.now())
        if decision.shown != to_text(control.card(home, grant)):
            message = "The card has changed since you opened it, so nothing was approved. Read it again."
            raise Refused(message, code=Reason.NOT_CONFIRMED)
        return record(key, decision.condition)
    if Person(key, home.ledger.now()).name_among(grant.request.requirement.signers):
        with contextlib.suppress(BadInput):  # A key that cannot sign must not hold up a no.
            return record(key)
    return record("")
