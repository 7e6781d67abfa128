"""What happened when: the moments of a run that an auditor asks about, in the order of the clock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from nbgate.audit.verify import Examination
from nbgate.core.model import events as ev
from nbgate.core.model.journal import Entry
from nbgate.core.model.records import StepStatus
from nbgate.core.run.machine import Run
from nbgate.core.times import show_duration
from nbgate.views import parts
from nbgate.views.request import scope
from nbgate_widgets.card import Tone


@dataclass(frozen=True)
class Moment:
    start: datetime
    what: str
    detail: str = ""
    tone: Tone = Tone.PLAIN
    end: datetime | None = None
    work: bool = False  # Something ran for all of this time, as against waiting.
    ms: int = 0  # A step's own time, without the gate's work around it.

    @property
    def took(self) -> str:
        if self.ms:
            return show_duration(self.ms / 1000)
        return show_duration(max((self.end - self.start).total_seconds(), 0)) if self.end else ""


def moments(examined: Examination) -> list[Moment]:
    run = examined.result.run
    if run is None:
        return []
    points = [moment for entry in examined.entries if (moment := _point(entry))]
    return sorted([*_requests(run), *_work(run, examined.entries), *points], key=lambda moment: moment.start)


def _requests(run: Run) -> Iterator[Moment]:
    """A request may have been filed and decided before this run opened, so its own times count."""
    for grant in run.grants.values():
        request, answers = grant.request, grant.approvals or grant.decisions
        detail = f"{request.id}, by {request.requester}, for {scope(request)}"
        yield Moment(request.filed, "Approval asked", detail, Tone.ASK, answers[-1].at if answers else None)
        for one in grant.decisions:
            tone = Tone.GOOD if one.verdict is ev.Verdict.APPROVED else Tone.BAD
            yield Moment(one.at, f"{one.verdict.capitalize()} by {one.by}", f"{request.id}, via {one.via}", tone)


def _work(run: Run, entries: Sequence[Entry]) -> Iterator[Moment]:
    settled = {one.event.step: (one.at, one.event.status) for one in entries if isinstance(one.event, ev.Settled)}
    measured = {one.event.step: one.at for one in entries if isinstance(one.event, ev.Measured)}
    for step in run.started:
        end, status = settled.get(step.id, (None, StepStatus.UNKNOWN))
        ran = status is StepStatus.RAN
        detail = "already in effect" if step.adopted else "ran" if ran else status
        what = f"{'Undo' if run.undoes else 'Step'} {step.id}"
        tone = Tone.GOOD if ran else Tone.BAD
        yield Moment(step.started or run.opened_at, what, detail, tone, end, work=True, ms=step.ms)
        if ran and end:
            tone = parts.STEP_TONES.get(step.status, Tone.PLAIN)
            yield Moment(end, f"Verify {step.id}", step.status, tone, measured.get(step.id), work=True)


def _point(entry: Entry) -> Moment | None:
    at = entry.at
    match event := entry.event:
        case ev.Opened():
            return Moment(at, "Run opened", f"by {event.operator} on {event.host}")
        case ev.Drifted():
            return Moment(at, "Drift", f"voided {event.request}", Tone.WARN)
        case ev.Deviated():
            return Moment(at, "Deviation", f"under {event.request}", Tone.WARN)
        case ev.Checked(phase=ev.Phase.FINAL, result=result):
            word, tone = ("passed", Tone.GOOD) if result.passed else ("failed", Tone.WARN)
            return Moment(at, f"Health {result.name}", f"{word} at the close", tone)
        case ev.Failed():
            return Moment(at, event.cause.capitalize(), f"in cell {event.cell}" if event.cell else "", Tone.BAD)
        case ev.Paused():
            return Moment(at, f"Paused by {event.by}", event.reason, Tone.WARN)
        case ev.Noted():
            return Moment(at, f"Note by {event.by}", event.text)
        case ev.Attested():
            return Moment(at, f"Attested by {event.by}", event.id, Tone.GOOD)
        case ev.SignedOff():
            return Moment(at, f"Signed off by {event.by}", event.reason, Tone.GOOD)
        case ev.Stopped():
            return Moment(at, "Run stopped", event.status, parts.ROUTE_TONES.get(event.status, Tone.WARN))
        case ev.Abandoned():
            return Moment(at, f"Closed by {event.by}", event.reason, Tone.WARN)
        case ev.Linked():
            detail = f"{event.run}: {event.status}, {event.disposition}"
            return Moment(
                at, f"{event.kind.capitalize()} stopped", detail, parts.ROUTE_TONES.get(event.status, Tone.WARN)
            )
    return None
