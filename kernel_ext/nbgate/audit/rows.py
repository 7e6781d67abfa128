"""One line of the register for each run, with the exceptions that an auditor should look at."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from nbgate.audit.sources import BELIEVED, Found
from nbgate.core.model.events import DISPROVED, Verdict
from nbgate.core.model.records import Disposition
from nbgate.core.run import outcome
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.run.machine import Run

OPEN = "open"
PENDING = "pending"


class Flag(StrEnum):
    """An exception: something about a run that an auditor should look at."""

    SELF_APPROVED = "self-approved"
    ACCEPTED_DRIFT = "accepted drift"
    DEVIATION = "deviation"
    EMERGENCY = "emergency"
    UNRESOLVED = "unresolved"
    FAILED_VERIFICATION = "failed verification"
    NOT_PROVED = "not proved"
    REHEARSAL = "rehearsal"
    UNVERIFIED_RECORD = "unverified record"


@dataclass(frozen=True, slots=True)
class Row:
    """One line of the register.

    The fields are the columns of CSV, xlsx, JSON and `audit.runs`, so none is ever renamed or removed.
    """

    run: str = ""
    kind: str = ""
    parent: str = ""
    runbook: str = ""
    title: str = ""
    risk: str = ""
    ticket: str = ""
    requester: str = ""
    on_behalf_of: str = ""
    operator: str = ""
    request: str = ""
    decision: str = ""
    approvers: tuple[str, ...] = ()
    approved_at: tuple[datetime, ...] = ()
    denied_by: str = ""
    denied_at: datetime | None = None
    spent_by: str = ""
    signed_off_by: str = ""
    closed_by: str = ""
    opened: datetime | None = None
    started: datetime | None = None
    stopped: datetime | None = None
    status: str = ""
    disposition: str = ""
    exceptions: tuple[str, ...] = ()
    reason: str = ""
    seal: int | None = None
    evidence: str = ""
    problem: str = ""
    file: str = ""

    @property
    def people(self) -> set[str]:
        """Everyone who asked for the run, ran it or decided on it."""
        deciders = (*self.approvers, self.denied_by, self.signed_off_by, self.closed_by)
        return {self.requester, self.on_behalf_of, self.operator, *deciders} - {""}

    @property
    def order(self) -> tuple[datetime, str, str]:
        """The sort key: oldest first, and records that could not be read last."""
        return self.opened or datetime.max.replace(tzinfo=UTC), self.run, self.file


def decision(grant: Grant, now: datetime) -> str:
    """Return what had become of a request at `now`, in the words of the `decision` column."""
    if grant.claimed_by and not grant.denial:
        return Verdict.APPROVED
    status = grant.status(now)
    if status is RequestStatus.ENDED:
        return str(grant.ending)
    return PENDING if status is RequestStatus.OPEN else status


def exceptions(run: Run) -> list[Flag]:
    """Return the flags that apply to a run.

    An approval counts against the run that spent it, and not against those that only waited for it.
    """
    spent = [grant for grant in run.grants.values() if grant.claimed_by == run.id]
    is_unproved = any(step.measured and step.measured.needs_review for step in run.started)
    raised = {
        Flag.SELF_APPROVED: any(grant.self_approved for grant in spent),
        Flag.ACCEPTED_DRIFT: any(one.is_drift for grant in spent for one in grant.request.notices),
        Flag.DEVIATION: run.deviations,
        Flag.EMERGENCY: run.brief.emergency,
        Flag.UNRESOLVED: run.stop and run.started and outcome.still_unresolved(run),
        Flag.FAILED_VERIFICATION: run.failure and run.failure.cause in DISPROVED,
        Flag.NOT_PROVED: is_unproved or (not outcome.only_asked(run) and outcome.undone_in_doubt(run)),
        Flag.REHEARSAL: run.brief.rehearsal,
    }
    return [flag for flag, holds in raised.items() if holds]


def row_of(found: Found) -> Row:
    """Return the register's row for a record. One that cannot be believed gets only its name and its problem."""
    run = found.run
    doubts = () if found.evidence in BELIEVED else (Flag.UNVERIFIED_RECORD,)
    if run is None:
        return Row(run=found.id, exceptions=doubts, evidence=found.evidence, problem=found.problem, file=found.file)
    brief, now = run.brief, found.as_of or run.last_at
    last = found.grants[run.grant.id] if run.grant else None
    denial = last.denial if last else None
    approvals = [one for grant in found.grants.values() for one in grant.approvals]
    starts = [one.started for one in run.started if one.started] + [one.started for one in run.deviations.values()]
    return Row(
        run=run.id,
        kind=brief.kind,
        parent=brief.parent,
        runbook=brief.runbook,
        title=brief.title,
        risk=brief.risk,
        ticket=brief.ticket,
        requester=last.request.requester if last else run.opened.operator,
        on_behalf_of=brief.on_behalf_of,
        operator=run.opened.operator,
        request=last.id if last else "",
        decision=decision(last, now) if last else "",
        approvers=tuple(one.by for one in approvals),
        approved_at=tuple(outcome.decided_at(run, one) for one in approvals),
        denied_by=denial.by if denial else "",
        denied_at=denial.at if denial else None,
        spent_by=last.claimed_by if last else "",
        signed_off_by=run.closeout.signoff.by if run.closeout.signoff else "",
        closed_by=run.abandoned.by if run.abandoned else "",
        opened=run.opened_at,
        started=min(starts, default=None),
        stopped=run.stopped_at if run.stop else None,
        status=run.route if run.stop else OPEN,
        # A resume or a rollback that only asked has no share in what became of its chain.
        disposition=Disposition.NOT_STARTED if outcome.only_asked(run) else outcome.disposition(run),
        exceptions=(*exceptions(run), *doubts),
        reason=_reason(run, last, now, sealed=bool(found.file)),
        seal=found.seal or None,
        evidence=found.evidence,
        problem=found.problem,
        file=found.file,
    )


def _reason(run: Run, last: Grant | None, now: datetime, *, sealed: bool) -> str:
    """Return why the run stands as it does. `last` is its latest request, and `sealed` says it comes from a file."""
    if run.abandoned:
        return f"Closed by {run.abandoned.by}: {run.abandoned.reason}"
    if last is None or run.failure or run.paused or last.claimed_by == run.id:
        return outcome.reason(run)
    if last.claimed_by:
        return f"Run {last.claimed_by} spent its request."
    if last.denial:
        return f"Its request was {last.denial.verdict}{': ' + last.denial.reason if last.denial.reason else '.'}"
    if sealed and run.links:  # It was sealed again without news of its request.
        return outcome.reason(run)
    state = decision(last, now)
    return f"Its request was {state} when the run was sealed." if sealed else f"Its request is {state}."
