"""Where a run stands: the status card and the closing report."""

from nbgate.core import outcome
from nbgate.core.machine import Run, StepState
from nbgate.core.records import Route, StepStatus
from nbgate.core.times import show_duration, show_moment
from nbgate.views import parts
from nbgate.views.cells import deviation_card
from nbgate_widgets.card import Block, Card, Code, Diff, Section, Table, Text, Tone, facts

_TONES = {Route.DONE: Tone.GOOD, Route.BLOCKED: Tone.BAD, Route.AWAITING_APPROVAL: Tone.ASK}


def status_card(run: Run) -> Card:
    """A run that has stopped shows its closing report."""
    if run.stop:
        return closing_card(run)
    slot = run.next_slot
    waiting = run.grant and not run.grant.ending and not run.grant.decisions
    rows = facts(
        ("Run", f"{run.id}, opened by {run.opened.operator} at {show_moment(run.opened_at)}"),
        ("Next cell", f"{slot.cell} ({f'{slot.role} {slot.name}'.strip()})" if slot else None),
        ("Grant", run.grant.explain(run.last_at) if run.grant else "None asked for yet."),
        ("Next", Code(f"nbgate approve {run.grant.id}") if run.grant and waiting else None),
        ("Notes", "\n".join(f"{note.by}: {note.text}" for note in run.notes)),
    )
    badge = run.route if waiting else "IN PROGRESS"
    return Card(badge, _headline(run), Tone.ASK, (rows, *_steps(run)))


def closing_card(run: Run) -> Card:
    ways = outcome.ways_on(run)
    later = [f"{link.kind} {link.run}: {link.status}, {link.disposition}" for link in run.links]
    summary = facts(
        ("Why", Code(outcome.reason(run)) if run.failure else outcome.reason(run)),
        ("Since then", "\n".join(later)),
        ("Closed by", f"{run.abandoned.by}: {run.abandoned.reason}" if run.abandoned else None),
        ("Next", Code("\n".join(ways)) if ways else None),
        ("Run", f"{run.id}, by {run.opened.operator}, stopped at {show_moment(run.stopped_at or run.last_at)}"),
        ("Notes", "\n".join(f"{note.by}: {note.text}" for note in run.notes)),
    )
    doubts = any(step.measured and step.measured.caveat for step in run.started)
    study = [_study(run, step) for step in run.started]
    details = (
        [Section("What each step changed", tuple(study), folded=run.route is Route.DONE and not doubts)]
        if study
        else []
    )
    details += [Section("Deviation", deviation_card(one).blocks, Tone.WARN) for one in run.deviations.values()]
    return Card(run.route, _headline(run), _TONES.get(run.route, Tone.WARN), (summary, *_steps(run), *details))


def failure_card(run: Run) -> Card:
    started = ", ".join(reversed(list(outcome.progress(run))))
    way = f"A rollback undoes {started}, after you approve it. To ask for it: %nbgate rollback"
    if not outcome.can_roll_back(run):
        way = "The last step that started is irreversible, so there is no rollback."
    cause = run.failure.cause.capitalize() if run.failure else "Stopped"
    return Card("STOPPED", f"{cause}. Nothing more runs under this grant.", Tone.BAD, (Text(way),))


def _headline(run: Run) -> str:
    return f"{parts.title(run.brief)}: {outcome.disposition(run)}"


def step_status(run: Run, step: StepState) -> StepStatus:
    return StepStatus.ROLLED_BACK if run.undoes and step.status is StepStatus.VERIFIED else step.status


def _steps(run: Run) -> list[Block]:
    rows = []
    for step in run.steps.values():
        status = step_status(run, step)
        label = "not run" if status is StepStatus.PENDING and run.closed else str(status)
        rows.append(
            (
                Text(step.id),
                Text(label, parts.STEP_TONES.get(status, Tone.PLAIN)),
                Text(show_duration(step.ms / 1000) if step.ms else ""),
                Text(parts.approver(run.grants[step.request]) if step.request else ""),
            )
        )
    return [Section("Steps", (Table(("Step", "Status", "Took", "Approved by"), tuple(rows)),))] if rows else []


def _study(run: Run, step: StepState) -> Block:
    measured = step.measured
    changed: Block = Text("Not measured: the state after this step is unknown.", Tone.WARN)
    if measured:
        changed = Diff(measured.diff) if measured.diff else Text("No snapshot changed.")
    proofs = []
    for cell in step.outline.verifies:
        before, after = step.before.get(cell), step.verified.get(cell)
        was = "N/A" if before is None else "passed" if before.passed else "failed"
        now = "not run" if after is None else "passed" if after.passed else "failed"
        proofs.append(f"cell {cell}: before: {was}; after: {now}")
    violations = Diff(measured.violations) if measured and measured.violations else None
    return facts(
        ("Step", step.id),
        ("Expected", step.outline.expect),
        ("Changed", changed),
        ("Not restored" if run.undoes else "Not allowed", violations),
        ("Not proved", Text(measured.caveat, Tone.WARN) if measured and measured.caveat else None),
        ("Verification", "\n".join(proofs)),
    )
