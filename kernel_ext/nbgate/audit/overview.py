"""The register as one HTML page that needs no other file, runs no script, and prints on A4 or Letter."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

from nbgate.audit import charts
from nbgate.audit.register import Register
from nbgate.audit.rendering import render
from nbgate.audit.rows import Flag, Row
from nbgate.core.model.records import Disposition, Route
from nbgate.core.run.grants import DENIED, RequestStatus
from nbgate_widgets.card import Tone

_NOT_GRANTED = "not granted"
_OUTCOME_COLOURS = {
    Disposition.APPLIED: "#1a8941",
    Disposition.ROLLED_BACK: "#1f6feb",
    Disposition.PARTLY_APPLIED: "#d72d37",
    Disposition.ABANDONED: "#e3a008",
    _NOT_GRANTED: "#57606a",
    Disposition.NOT_STARTED: "#c4ccd4",
}
_STATUS_TONES: dict[str, Tone] = {Route.DONE: Tone.GOOD, Route.BLOCKED: Tone.BAD, Route.AWAITING_APPROVAL: Tone.PLAIN}
_SERIOUS_FLAGS = (Flag.UNRESOLVED, Flag.FAILED_VERIFICATION, Flag.UNVERIFIED_RECORD)
_UNCHARTED_FLAGS = (Flag.UNVERIFIED_RECORD, Flag.REHEARSAL)  # Those have a banner of their own.
_MOST_RUNBOOKS = 7
_REASON_CHARS = 240


@dataclass(frozen=True)
class _ShownRun:
    """A row of the register, with what the page's table of runs derives from it."""

    row: Row
    approvals: list[tuple[str, datetime]]
    approved: bool
    denied: bool
    status_tone: Tone
    reason: str
    exceptions: list[tuple[str, Tone]]


def to_html(register: Register) -> bytes:
    """Render the register as one HTML page."""
    runs = register.runs
    page = render(
        "overview.html",
        register=register,
        totals=_totals(runs),
        charts=_charts(runs) if runs else [],
        colours=_OUTCOME_COLOURS,
        runs=[_shown_run(row) for row in runs],
    )
    return page.encode()


def _outcome(row: Row) -> str:
    """Return the outcome that a run is counted under: its disposition, unless a denial kept it from starting."""
    return _NOT_GRANTED if row.disposition == Disposition.NOT_STARTED and row.decision in DENIED else row.disposition


def _totals(runs: list[Row]) -> dict[str, int]:
    outcomes = Counter(map(_outcome, runs))
    return {
        "runs": len(runs),
        **{name: outcomes[name] for name in _OUTCOME_COLOURS},
        "with exceptions": sum(1 for row in runs if row.exceptions),
    }


def _charts(runs: list[Row]) -> list[charts.Chart]:
    days = [(row.opened.astimezone(UTC).date(), _outcome(row)) for row in runs if row.opened]
    return [
        charts.over_time(days, _OUTCOME_COLOURS),
        charts.bars(_outcomes_by_runbook(runs), _OUTCOME_COLOURS, caption="By runbook", description="Runs by runbook"),
        charts.bars(_outcomes_by_flag(runs), _OUTCOME_COLOURS, caption="Exceptions", description="Runs by exception"),
    ]


def _outcomes_by_runbook(runs: list[Row]) -> dict[str, Counter[str]]:
    """Count the outcomes of each runbook, busiest first. Runbooks that do not fit in the chart share its last bar."""
    busiest = [name for name, _ in Counter(row.runbook for row in runs).most_common()]
    named = busiest if len(busiest) <= _MOST_RUNBOOKS else busiest[: _MOST_RUNBOOKS - 1]
    outcomes = defaultdict(Counter[str], {name: Counter[str]() for name in named})
    for row in runs:
        outcomes[row.runbook if row.runbook in named else "all others"][_outcome(row)] += 1
    return outcomes


def _outcomes_by_flag(runs: list[Row]) -> dict[str, Counter[str]]:
    flags = [flag for flag in Flag if flag not in _UNCHARTED_FLAGS]
    return {flag: Counter(_outcome(row) for row in runs if flag in row.exceptions) for flag in flags}


def _shown_run(row: Row) -> _ShownRun:
    return _ShownRun(
        row=row,
        approvals=list(zip(row.approvers, row.approved_at, strict=True)),
        approved=row.decision == RequestStatus.APPROVED,
        denied=row.decision in DENIED,
        status_tone=_STATUS_TONES.get(row.status, Tone.WARN),
        reason=row.reason if len(row.reason) <= _REASON_CHARS else row.reason[:_REASON_CHARS] + "…",
        exceptions=[(flag, Tone.BAD if flag in _SERIOUS_FLAGS else Tone.WARN) for flag in row.exceptions],
    )
