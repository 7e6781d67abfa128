"""A request and the grant that it may become.

A grant is claimed by one run, ever. It covers the request's steps, in order. It ends when it is spent,
revoked, left idle, or voided by drift or failure, and nothing revives it.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property

from nbgate.core.canonical import canonical, digest
from nbgate.core.errors import RuleBroken
from nbgate.core.events import Claimed, Decided, Ended, Ending, Requested, RequestEvent, Verdict
from nbgate.core.records import Brief, Request
from nbgate.core.times import show_duration, show_moment

OPEN_FOR = timedelta(hours=24)
_CLOCK_SLACK = timedelta(seconds=5)


class RequestStatus(StrEnum):
    OPEN = "open"
    APPROVED = "approved"
    REJECTED = "rejected"
    REVOKED = "revoked"
    EXPIRED = "expired"
    ENDED = "ended"  # Spent or voided; `Grant.ending` says which.


DENIED = (RequestStatus.REJECTED, RequestStatus.REVOKED, RequestStatus.EXPIRED)


def request_key(brief: Brief, first_step: str, after: str) -> str:
    """What makes two requests ask for the same thing. `after` is the last run that started a step."""
    parameters = [[reading.name, reading.digest] for reading in brief.parameters]
    undoes = brief.kind == "rollback"
    context = [brief.policy, brief.ticket, brief.on_behalf_of, brief.emergency]
    return digest(canonical([undoes, brief.runbook, brief.fingerprint, context, parameters, first_step, after]))


@dataclass
class Grant:
    request: Request
    decisions: list[Decided] = field(default_factory=list)
    claimed_by: str = ""
    ending: Ending | None = None
    active_at: datetime | None = None  # When one of its steps last showed progress.

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def approval(self) -> Decided | None:
        return next((one for one in self.decisions if one.verdict is Verdict.APPROVED), None)

    @property
    def approvals(self) -> list[Decided]:
        return [one for one in self.decisions if one.verdict is Verdict.APPROVED]

    @property
    def denial(self) -> Decided | None:
        return next((one for one in self.decisions if one.verdict is not Verdict.APPROVED), None)

    @property
    def self_approved(self) -> bool:
        return self.approval is not None and self.approval.by == self.request.requester

    @property
    def condition_cells(self) -> list[int]:
        named = self.approval.conditions if self.approval else ()
        return [slot.cell for slot in self.request.conditions if slot.name in named]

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
            return RequestStatus.EXPIRED if now > self.request.expires else RequestStatus.OPEN
        if self.claimed_by and self.active_at is None:
            return RequestStatus.APPROVED  # Only the journal of the run that holds it knows its idle time.
        idle = now - (self.active_at or self.approval.at)
        lapsed = idle > timedelta(milliseconds=self.request.idle_ms)
        return RequestStatus.EXPIRED if lapsed else RequestStatus.APPROVED

    def explain(self, now: datetime) -> str:
        """One sentence on where the request stands, with who and why."""
        status = self.status(now)
        decision = self.denial or self.approval
        if status is RequestStatus.OPEN:
            return f"Request {self.id} awaits approval."
        if status is RequestStatus.ENDED:
            return f"Request {self.id} is {self.ending}."
        if decision is None:
            return f"Request {self.id} expired at {show_moment(self.request.expires)} with no decision."
        if status is RequestStatus.EXPIRED:
            idle = show_duration(self.request.idle_ms / 1000)
            return f"Request {self.id} expired: the grant that {decision.by} gave lapsed after {idle} idle."
        why = f": {decision.reason.rstrip('.')}" if decision.reason else ""
        return f"Request {self.id} was {decision.verdict} by {decision.by} at {show_moment(decision.at)}{why}."

    def require_live(self, now: datetime) -> None:
        if self.approval is None or self.status(now) is not RequestStatus.APPROVED:
            raise RuleBroken(self.explain(now))
        if now < (self.active_at or self.approval.at) - _CLOCK_SLACK:
            raise RuleBroken("The clock was set back since the approval, so its age is unknown. Correct it.")

    def apply(self, event: RequestEvent, at: datetime) -> None:
        """Raises RuleBroken, and then nothing has changed."""
        match event:
            case Decided():
                status = self.status(event.at)
                # Taking authority away is always safe, so a lapsed grant may still be revoked.
                revocable = not (self.denial or self.ending)
                if not (revocable if event.verdict is Verdict.REVOKED else status is RequestStatus.OPEN):
                    undo = [f"nbgate revoke {self.id}"] if status is RequestStatus.APPROVED else []
                    raise RuleBroken(
                        f"{self.explain(event.at)} It cannot be {event.verdict} now.",
                        *(undo if event.verdict is Verdict.REJECTED else []),
                    )
                for name in set(event.conditions) - {slot.name for slot in self.request.conditions}:
                    raise RuleBroken(f"The runbook has no check {name} to make a condition.")
                self.decisions.append(event)
            case Claimed():
                if self.claimed_by:
                    raise RuleBroken(f"Request {self.id} was already spent by run {self.claimed_by}.")
                if self.approval is None or self.denial or self.ending:
                    raise RuleBroken(self.explain(at))
                self.claimed_by = event.run
            case Ended():
                if self.ending:
                    raise RuleBroken(f"Request {self.id} is already {self.ending}.")
                self.ending = event.how
            case Requested():
                raise RuleBroken(f"Request {self.id} is filed twice.")
