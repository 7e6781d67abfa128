"""A request and the grant that it may become.

A grant is claimed by one run, ever. It covers the request's steps, in order. It ends when it is spent,
revoked, left idle, or voided by drift or failure, and nothing revives it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property

from msgspec.structs import replace

from nbgate.core.canonical import canonical, digest
from nbgate.core.errors import BadInput, Reason, Refused, RuleBroken, did_you_mean
from nbgate.core.identity import statements
from nbgate.core.identity.signers import names_of, signer_of
from nbgate.core.model.events import Claimed, Decided, Ended, Ending, Opened, Requested, RequestEvent, Verdict
from nbgate.core.model.records import Brief, Proposal, Quorum, Reading, Request
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import Step
from nbgate.core.times import show_duration, show_moment
from nbgate.core.wording import NextCommand

OPEN_FOR = timedelta(hours=24)
_ASKING_KEEPS = timedelta(days=7)  # A run signs once, and may file requests for this long.
CLOCK_SLACK = timedelta(seconds=5)


class RequestStatus(StrEnum):
    """Where a request stands."""

    OPEN = "open"
    APPROVED = "approved"
    REJECTED = "rejected"
    REVOKED = "revoked"
    EXPIRED = "expired"
    ENDED = "ended"  # Spent or voided; `Grant.ending` says which.


DENIED = (RequestStatus.REJECTED, RequestStatus.REVOKED, RequestStatus.EXPIRED)
_STATUS_CODES = {
    RequestStatus.OPEN: Reason.AWAITING_APPROVAL,
    RequestStatus.REJECTED: Reason.REJECTED,
    RequestStatus.REVOKED: Reason.REVOKED,
    RequestStatus.EXPIRED: Reason.EXPIRED,
}


def request_key(brief: Brief, first_step: str, after: str) -> str:
    """Return a key that is equal for requests that ask for the same thing.

    `after` is the last run that started a step.
    """
    parameters = [[reading.name, reading.digest] for reading in brief.parameters]
    undoes = brief.kind == "rollback"
    context = [brief.policy, brief.ticket, brief.on_behalf_of, brief.emergency]
    return digest(canonical([undoes, brief.runbook, brief.fingerprint, context, parameters, first_step, after]))


def is_same_change(one: Brief, other: Brief) -> bool:
    """Tell whether two runs are attempts at one change, whoever they are for."""
    return request_key(replace(one, on_behalf_of=other.on_behalf_of), "", "") == request_key(other, "", "")


def is_twin(one: Request, other: Request) -> bool:
    """Tell whether two requests would take some of the same steps in the same direction."""
    if one.deviation or other.deviation or (one.brief.kind == "rollback") != (other.brief.kind == "rollback"):
        return False
    return not {step.id for step in one.steps}.isdisjoint(step.id for step in other.steps)


def asks_for(request: Request, steps: Sequence[Step], opened: Opened, now: datetime, *, or_first: bool) -> bool:
    """Tell whether a request shows these steps, under this run's policy and for no earlier time than it wants."""
    return not misfit(request, steps, opened, now, or_first=or_first)


def misfit(request: Request, steps: Sequence[Step], opened: Opened, now: datetime, *, or_first: bool) -> str:
    """Say why `asks_for` does not hold, or return "".

    An equal key is not enough: a request that was written past nbgate might show one thing and carry the key
    of another. With `or_first`, a request for the first step's cell alone will do.
    """
    shown = list(dict.fromkeys((group_of(step.id), step.code.source) for step in request.steps))
    planned = list(dict.fromkeys((group_of(step.id), step.cell.cell.source.strip("\n")) for step in steps))
    if shown != planned and not (or_first and shown == planned[:1]):
        covered, wanted = (", ".join(name for name, _ in pairs) for pairs in (shown, planned))
        if covered != wanted:
            return f"It covers {covered}, and this run asks for {wanted} together."
        other = next(one[0] for one in shown if one not in planned)
        return f"It shows other code for step {other} than the runbook has."
    if opened.not_before and (request.not_before or now) < opened.not_before:
        return f"It is for an earlier time than this run's, {show_moment(opened.not_before)}."
    return "" if request.requirement == opened.requirement else "It is not under this run's policy."


def known_since(
    approved: Proposal, step: Step, pinned: Mapping[str, Reading], previews: Mapping[int, Reading]
) -> list[Reading]:
    """Return what else must hold for a later step of a set, beside `Run.reference`.

    These values could not be known at the approval. They are held to what the planned cells have made them
    since: `pinned` has the variables by name, and `previews` the previews by cell.
    """
    variables = [pinned[one.name] for one in approved.late if one.name in pinned]
    return variables + [previews[cell.number] for cell in step.previews if cell.number in previews]


def require_conditions(request: Request, names: Iterable[str]) -> None:
    """Check that each condition of an approval is one of the runbook's checks. Raises BadInput."""
    checks = [slot.name for slot in request.conditions]
    for name in names:
        if name not in checks:
            raise BadInput(f"--if takes one of the runbook's checks, and {name} is none.{did_you_mean(name, checks)}")


@dataclass
class Grant:
    """A request, with the decisions on it and what has become of it."""

    request: Request
    decisions: list[Decided] = field(default_factory=list)  # Those that count.
    ignored: list[Decided] = field(default_factory=list)
    approval: Decided | None = None  # The one that completed the quorum.
    claimed_by: str = ""
    ending: Ending | None = None
    active_at: datetime | None = None  # When one of its steps last showed progress.

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def approvals(self) -> list[Decided]:
        return [one for one in self.decisions if one.verdict is Verdict.APPROVED]

    @property
    def denial(self) -> Decided | None:
        return next((one for one in self.decisions if one.verdict is not Verdict.APPROVED), None)

    def names(self, name: str) -> frozenset[str]:
        return names_of(self.request.requirement.signers, name)

    @property
    def requesters(self) -> frozenset[str]:
        named = (self.request.requester, self.request.brief.on_behalf_of)
        return frozenset().union(*(self.names(name) for name in named if name))

    @property
    def self_approved(self) -> bool:
        return any(self.names(one.by) & self.requesters for one in self.approvals)

    @property
    def tally(self) -> list[tuple[Quorum, int]]:
        """Each quorum, with the number of approvals that it has."""

        def counts(decision: Decided, quorum: Quorum) -> bool:
            return not quorum.group or any(member.casefold() in self.names(decision.by) for member in quorum.members)

        return [(q, sum(counts(one, q) for one in self.approvals)) for q in self.request.requirement.quorums]

    @property
    def condition_cells(self) -> list[int]:
        named = {name for one in self.approvals for name in one.conditions}
        return [slot.cell for slot in self.request.conditions if slot.name in named]

    def objection(self, decision: Decided) -> str:
        """Say why this approval would not count, or return ""."""
        request, requirement, by = self.request, self.request.requirement, decision.by
        if decision.under:  # The run that acts on it knows whether that grant was given.
            return "" if request.conditional else "No conditional grant covers this request."
        if requirement.signed and not self._asked_for():
            return f"Request {self.id} does not carry its requester's signature."
        if requirement.signed and not self._signed(decision, decision.at):
            return f"The approval is not signed by {by}, for this request, with a key that the policy knows."
        if not requirement.self_approval and self.names(by) & self.requesters:
            return f"{by} asked for this, and the policy allows no self-approval."
        if self.approval is None and any(self.names(by) & self.names(one.by) for one in self.approvals):
            return f"{by} has approved this already, and one person counts once."
        return ""

    def _signed(self, decision: Decided, at: datetime) -> bool:
        message = statements.deciding(self.request, decision)
        return (
            bool(decision.by)
            and signer_of(self.request.requirement.signers, decision.signature, message, at) == decision.by
        )

    def _asked_for(self) -> bool:
        request, asker = self.request, self.request.asker
        if asker is None or not timedelta() <= request.filed - asker.at + CLOCK_SLACK <= _ASKING_KEEPS:
            return False
        message = statements.asking(request.ledger, request.brief, asker.at)
        return signer_of(request.requirement.signers, asker.signature, message, asker.at) == request.requester != ""

    @cached_property
    def late_by_cell(self) -> dict[int, set[str]]:
        """For each cell, the variables that it sets for a later step of this request."""
        names: dict[int, set[str]] = {}
        for late in (late for step in self.request.steps for late in step.late):
            names.setdefault(late.cell, set()).add(late.name)
        return names

    def status(self, now: datetime) -> RequestStatus:
        if self.denial:
            return RequestStatus(self.denial.verdict)
        if self.ending:
            return RequestStatus.ENDED
        if self.approval is None:
            return RequestStatus.EXPIRED if now > self.lapses_at else RequestStatus.OPEN
        if self.claimed_by and self.active_at is None:
            return RequestStatus.APPROVED  # Only the journal of the run that holds it knows its idle time.
        return RequestStatus.EXPIRED if now > self.lapses_at else RequestStatus.APPROVED

    @property
    def lapses_at(self) -> datetime:
        """When it expires, if nothing more happens."""
        request = self.request
        if self.approval is None:
            return request.expires
        idle_since = max(self.active_at or self.approval.at, request.not_before or request.filed)
        return idle_since + timedelta(milliseconds=request.idle_ms)

    def in_a_word(self, now: datetime) -> str:
        """Return its status for people. One that has ended says how, unless it was denied first."""
        status = self.status(now)
        return self.ending.description if self.ending and status is RequestStatus.ENDED else status

    def stands(self, now: datetime) -> bool:
        """Tell whether a run could still come to spend it."""
        return self.status(now) in (RequestStatus.OPEN, RequestStatus.APPROVED) and not self.claimed_by

    def explain(self, now: datetime) -> str:
        """Say in one sentence where the request stands, with who and why."""
        status = self.status(now)
        decision = self.denial or self.approval
        if status is RequestStatus.OPEN:
            so_far = "; ".join(f"{given} of {quorum.describe()}" for quorum, given in self.tally)
            if self.approvals:
                return f"Request {self.id} awaits approval: it has {so_far}."
            return f"Request {self.id} awaits approval."
        if status is RequestStatus.ENDED:
            why = ", since its run no longer asks for it" if self.ending is Ending.RELEASED else ""
            return f"Request {self.id} is {self.in_a_word(now)}{why}."
        if decision is None:
            return f"Request {self.id} expired at {show_moment(self.request.expires)} with no decision."
        if status is RequestStatus.EXPIRED:
            idle = show_duration(self.request.idle_ms / 1000)
            return f"Request {self.id} expired: the grant that {decision.by} gave lapsed after {idle} idle."
        why = f": {decision.reason.rstrip('.')}" if decision.reason else ""
        by = decision.by if self.denial else " and ".join(one.by for one in self.approvals)
        return f"Request {self.id} was {decision.verdict} by {by} at {show_moment(decision.at)}{why}."

    def reason_code(self, now: datetime) -> Reason:
        """Return the code of a refusal that `explain` words."""
        return _STATUS_CODES.get(self.status(now), Reason.NOT_OPEN)

    def require_open(self, now: datetime) -> None:
        """Check that it can still be approved. Raises Refused."""
        if self.status(now) is not RequestStatus.OPEN:
            message = f"{self.explain(now)} It cannot be approved now."
            raise Refused(message, NextCommand("pending"), code=Reason.NOT_OPEN)

    def require_live(self, now: datetime) -> None:
        """Check that a step may start under it now. Raises RuleBroken."""
        if self.approval is None or self.status(now) is not RequestStatus.APPROVED:
            raise RuleBroken(self.explain(now), code=self.reason_code(now))
        if self.request.not_before and now < self.request.not_before:
            message = f"Request {self.id} is for {show_moment(self.request.not_before)}, and no earlier."
            raise RuleBroken(message, code=Reason.OUTSIDE_WINDOW)
        for one in self.approvals:
            if self.request.requirement.signed and not (one.under or self._signed(one, now)):
                raise RuleBroken(
                    f"The key with which {one.by} approved is no longer valid.",
                    NextCommand("revoke", (self.id,)),
                    code=Reason.BAD_SIGNATURE,
                )
        if now < (self.active_at or self.approval.at) - CLOCK_SLACK:
            raise RuleBroken(
                "The clock was set back since the approval, so its age is unknown. Correct it.",
                code=Reason.CLOCK_SET_BACK,
            )

    def apply(self, event: RequestEvent, at: datetime) -> None:
        """Take in one event. Raises RuleBroken, and then nothing has changed."""
        match event:
            case Decided() if event.verdict is Verdict.APPROVED and self.objection(event):
                self.ignored.append(event)  # It was written past nbgate, and must not spoil the others.
            case Decided():
                status = self.status(event.at)
                # Taking authority away is always safe, so a lapsed grant may still be revoked.
                revocable = not (self.denial or self.ending)
                if not (revocable if event.verdict is Verdict.REVOKED else status is RequestStatus.OPEN):
                    undo = [NextCommand("revoke", (self.id,))] if status is RequestStatus.APPROVED else []
                    raise RuleBroken(
                        f"{self.explain(event.at)} It cannot be {event.verdict} now.",
                        *(undo if event.verdict is Verdict.REJECTED else []),
                        code=Reason.NOT_OPEN,
                    )
                if unknown := set(event.conditions) - {slot.name for slot in self.request.conditions}:
                    raise RuleBroken(f"The runbook has no check {min(unknown)} to make a condition.")
                self.decisions.append(event)
                if event.verdict is Verdict.APPROVED and (event.under or all(n >= q.count for q, n in self.tally)):
                    self.approval = event
            case Claimed():
                if self.claimed_by:
                    raise RuleBroken(
                        f"Request {self.id} was already spent by run {self.claimed_by}.", code=Reason.NOT_OPEN
                    )
                if self.approval is None or self.denial or self.ending:
                    raise RuleBroken(self.explain(at), code=self.reason_code(at))
                self.claimed_by = event.run
            case Ended():
                if self.ending:
                    raise RuleBroken(f"Request {self.id} is already {self.ending}.")
                self.ending = event.how
            case Requested():
                raise RuleBroken(f"Request {self.id} is filed twice.")
