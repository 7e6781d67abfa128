"""What happened when: the moments of a run that an auditor asks about, in the order of the clock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from nbgate.audit.verify import Examination
from nbgate.core.model import events as ev
from nbgate.core.model.journal import Entry
from nbgate.core.model.records import StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.times import show_duration
from nbgate.views import parts
from nbgate.views.request import scope
from nbgate_widgets.card import Tone


@dataclass(frozen=True)
class Moment:
    """One row of the timeline: an instant, or a period if it has an `end`."""

    start: datetime
    what: str
    detail: str = ""
    tone: Tone = Tone.PLAIN
    end: datetime | None = None
    work: bool = False  # Something ran for all of this time, as against waiting.
    ms: int = 0  # A step's own time, without the gate's work around it.

    @property
    def took(self) -> str:
        """The duration as text, or "" for an instant."""
        if self.ms:
            return show_duration(self.ms / 1000)
        return show_duration(max((self.end - self.start).total_seconds(), 0)) if self.end else ""


def moments(examined: Examination) -> list[Moment]:
    """Return the timeline of a record's run, earliest first. It is empty if the journal could not be replayed."""
    run = examined.result.run
    if run is None:
        return []
    points = _event_moments(examined.entries)
    return sorted(
        [*_request_moments(run), *_step_moments(run, examined.entries), *points], key=lambda moment: moment.start
    )


def _request_moments(run: Run) -> Iterator[Moment]:
    """Yield the filing of each request, and each decision on it.

    The times are the request's own, since it may have been filed and decided before this run opened.
    """
    for grant in run.grants.values():
        request, answers = grant.request, grant.approvals or grant.decisions
        detail = f"{request.id}, by {request.requester}, for {scope(request)}"
        yield Moment(
            request.filed, "Approval asked", detail=detail, tone=Tone.ASK, end=answers[-1].at if answers else None
        )
        for one in grant.decisions:
            tone = Tone.GOOD if one.verdict is ev.Verdict.APPROVED else Tone.BAD
            how = f"in advance, with {one.under}" if one.under else f"via {one.via}"
            what = f"{one.verdict.capitalize()} by {one.by}"
            yield Moment(outcome.decided_at(run, one), what, detail=f"{request.id}, {how}", tone=tone)


def _step_moments(run: Run, entries: Sequence[Entry]) -> Iterator[Moment]:
    """Yield each step that started, and its verification if it ran to its end."""
    settled = {one.event.step: (one.at, one.event.status) for one in entries if isinstance(one.event, ev.Settled)}
    measured = {one.event.step: one.at for one in entries if isinstance(one.event, ev.Measured)}
    for step in run.started:
        end, status = settled.get(step.id, (None, StepStatus.UNKNOWN))
        ran = status is StepStatus.RAN
        detail = "ran" if ran else status
        if step.adopted:
            detail = "already in effect"
        what = f"{'Undo' if run.undoes else 'Step'} {step.id}"
        tone = Tone.GOOD if ran else Tone.BAD
        yield Moment(step.started or run.opened_at, what, detail=detail, tone=tone, end=end, work=True, ms=step.ms)
        if ran and end:
            tone = parts.STEP_TONES.get(step.status, Tone.PLAIN)
            passed = step.verified and all(result.passed for result in step.verified.values())
            strayed = passed and step.measured and step.measured.violations
            detail = "passed, but the snapshots failed the step" if strayed else step.status
            yield Moment(end, f"Verify {step.id}", detail=detail, tone=tone, end=measured.get(step.id), work=True)


def _event_moments(entries: Sequence[Entry]) -> Iterator[Moment]:
    """Yield the instants. A later run reports once when it stops, and again after each sign-off or attestation."""
    stopped: set[str] = set()
    for entry in entries:
        event = entry.event
        if moment := _event_moment(entry, again=isinstance(event, ev.Linked) and event.run in stopped):
            yield moment
        if isinstance(event, ev.Linked):
            stopped.add(event.run)


def _event_moment(entry: Entry, *, again: bool) -> Moment | None:
    """Return the moment for a journal entry, or None if that kind of event has no row of its own."""
    at = entry.at
    match event := entry.event:
        case ev.Opened():
            return Moment(at, "Run opened", f"by {event.operator} on {event.host}")
        case ev.Drifted():
            return Moment(at, "Drift", detail=f"voided {event.request}", tone=Tone.WARN)
        case ev.Uncommitted(steps=[]):
            return Moment(at, "Committed", detail="all database writes so far")
        case ev.Uncommitted():
            return Moment(at, "Not committed", detail=f"a database write of {', '.join(event.steps)}", tone=Tone.WARN)
        case ev.Reverified():
            return Moment(at, "Verifies again", detail=f"step {event.step}")
        case ev.Tolerated():
            return Moment(
                at, "Left as an open item", detail=f"step {event.step}, which no longer verifies", tone=Tone.WARN
            )
        case ev.Overwritten():
            return Moment(at, "Changed outside the plan", detail=f"the result of step {event.step}", tone=Tone.WARN)
        case ev.Deviated():
            return Moment(at, "Deviation", detail=f"under {event.request}", tone=Tone.WARN)
        case ev.Issued():
            return Moment(at, f"Secret {event.secret} issued", detail=f"to step {event.step}, as {event.id}")
        case ev.Revoked(skipped=True):
            return Moment(at, "No secret came", detail=f"{event.id}: its command failed, so none was revoked")
        case ev.Revoked(problem=""):
            return Moment(at, "Secret revoked", detail=event.id)
        case ev.Revoked():
            return Moment(at, "Secret not revoked", detail=f"{event.id}: the command {event.problem}", tone=Tone.BAD)
        case ev.Checked(phase=ev.Phase.FINAL, result=result):
            word, tone = ("passed", Tone.GOOD) if result.passed else ("failed", Tone.WARN)
            return Moment(at, f"Health {result.name}", detail=f"{word} at the close", tone=tone)
        case ev.Failed():
            return Moment(
                at, event.cause.capitalize(), detail=f"in cell {event.cell}" if event.cell else "", tone=Tone.BAD
            )
        case ev.Paused():
            return Moment(at, f"Paused by {event.by}", detail=event.reason, tone=Tone.WARN)
        case ev.Noted():
            return Moment(at, f"Note by {event.by}", event.text)
        case ev.Attested():
            return Moment(at, f"Attested by {event.by}", detail=event.id, tone=Tone.GOOD)
        case ev.SignedOff():
            return Moment(at, f"Signed off by {event.by}", detail=event.reason, tone=Tone.GOOD)
        case ev.Stopped():
            return Moment(at, "Run stopped", detail=event.status, tone=parts.ROUTE_TONES.get(event.status, Tone.WARN))
        case ev.Abandoned():
            return Moment(at, f"Closed by {event.by}", detail=event.reason, tone=Tone.WARN)
        case ev.Linked():
            detail = f"{event.run}: {event.status}, {event.outcome}"
            return Moment(
                at,
                f"{event.kind.capitalize()} {'updated' if again else 'stopped'}",
                detail=detail,
                tone=parts.ROUTE_TONES.get(event.status, Tone.WARN),
            )
    return None
