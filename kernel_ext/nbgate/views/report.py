"""Where a run stands: the status card, the failure card and the closing report."""

from nbgate.core import failures, outcome, ways
from nbgate.core.machine import Run, StepState
from nbgate.core.records import Route, StepStatus
from nbgate.core.times import show_duration, show_moment
from nbgate.views import closeout, parts
from nbgate.views.cells import deviation_card
from nbgate_widgets.card import Block, Card, Code, Diff, Section, Table, Text, Tone, facts

_TONES = {Route.DONE: Tone.GOOD, Route.BLOCKED: Tone.BAD, Route.AWAITING_APPROVAL: Tone.ASK}


def status_card(run: Run) -> Card:
    """A run that has stopped shows its closing report."""
    if run.stop:
        return closing_card(run)
    slot = run.next_slot
    asks = ways.on(run)[:-1] if run.route is Route.AWAITING_APPROVAL else []
    rows = facts(
        ("Run", f"{run.id}, opened by {run.opened.operator} at {show_moment(run.opened_at)}"),
        ("Next cell", f"{slot.cell} ({f'{slot.role} {slot.name}'.strip()})" if slot else None),
        ("Grant", run.grant.explain(run.last_at) if run.grant else "None asked for yet."),
        ("Pause", f"Asked for by {run.paused.by}. No further step starts." if run.paused else None),
        ("Next", Code("\n".join(asks)) if asks else None),
        ("Notes", "\n".join(f"{note.by}: {note.text}" for note in run.notes)),
    )
    return Card(run.route if asks else "IN PROGRESS", headline(run), Tone.ASK, (rows, *_plan(run)))


def closing_card(run: Run) -> Card:
    commands, why = ways.on(run), outcome.reason(run)
    summary = facts(
        ("Why", Code(why) if run.route is Route.BLOCKED else why),
        ("Since then", "\n".join(f"{link.kind} {link.run}: {link.status}, {link.disposition}" for link in run.links)),
        ("Closed by", f"{run.abandoned.by}: {run.abandoned.reason}" if run.abandoned else None),
        ("Next", Code("\n".join(commands)) if commands else None),
        ("Run", f"{run.id}, by {run.opened.operator}, stopped at {show_moment(run.stopped_at or run.last_at)}"),
        ("Notes", "\n".join(f"{note.by}: {note.text}" for note in run.notes)),
    )
    contract = facts(
        *parts.contract_rows(run.brief), ("Amendment", Diff(diff) if (diff := run.opened.amendment) else None)
    )
    study = [*(_study(run, step) for step in run.started), *closeout.health_table(run), *closeout.recoveries(run)]
    doubts = any(step.measured and step.measured.caveat for step in run.started)
    blocks = (
        summary,
        *failure(run),
        Section("Contract", (contract,), folded=True),
        *_plan(run),
        Section("Study", tuple(study) or (Text("No step ran."),), folded=run.route is Route.DONE and not doubts),
        *(Section("Deviation", deviation_card(one).blocks, Tone.WARN) for one in run.deviations.values()),
        closeout.final_gate(run),
        Section("Changes", (_changes(run), *closeout.people(run))),
        Section("Open items", tuple(closeout.open_items(run)) or (Text("None."),)),
    )
    return Card(run.route, headline(run), _TONES.get(run.route, Tone.WARN), blocks)


def failure(run: Run) -> list[Block]:
    blocks: list[Block] = []
    if record := failures.failure_record(run):
        rows = facts(
            ("Error type", record.error_type),
            ("Output", Code(record.output.rstrip()) if record.output.strip() else None),
            ("Failed step", record.failed),
            ("Completed", ", ".join(record.completed)),
            ("Remaining", ", ".join(record.remaining)),
            ("Uncertain", record.uncertain),
            ("Resume helps", record.resume),
            ("Rollback", record.rollback),
        )
        blocks.append(Section("Failure", (rows,)))
    if handoff := failures.handoff(run):
        rows = facts(
            ("Origin", handoff.origin),
            ("Blocking question", handoff.question),
            ("Confirmed", "\n".join(handoff.confirmed)),
            ("Inconclusive", "\n".join(handoff.inconclusive)),
            ("Needed next", handoff.needed),
            ("Stop condition", handoff.stop_condition),
        )
        blocks.append(Section("Handoff", (rows,), Tone.WARN))
    return blocks


def failure_card(run: Run) -> Card:
    undo = f"%nbgate rollback undoes step {', '.join(reversed(list(outcome.progress(run))))}, once you approve it."
    rows = facts(
        ("Look", "Any read-only code runs in a new cell."),
        (
            "Go on",
            "%nbgate resume. After correcting a cell: save, then %nbgate resume --amend." * outcome.can_resume(run),
        ),
        ("Go back", undo if outcome.can_roll_back(run) else "There is no rollback: the last step is irreversible."),
    )
    cause = run.failure.cause.capitalize() if run.failure else "Health regression"
    return Card("STOPPED", f"{cause}. Nothing more runs under this grant.", Tone.BAD, (rows,))


def headline(run: Run) -> str:
    return f"{parts.title(run.brief)}: {outcome.disposition(run)}"


def step_status(run: Run, step: StepState) -> StepStatus:
    return StepStatus.ROLLED_BACK if run.undoes and step.status is StepStatus.VERIFIED else step.status


def _plan(run: Run) -> list[Block]:
    rows = [
        (
            Text(one.step),
            Text(one.status, parts.STEP_TONES.get(one.status, Tone.PLAIN)),
            Text(""),
            Text(f"in run {one.run}"),
        )
        for one in run.opened.inherited
        if one.step not in run.steps
    ]
    for step in run.steps.values():
        status = step_status(run, step)
        label = "not run" if status is StepStatus.PENDING and run.closed else str(status)
        rows.append(
            (
                Text(step.id),
                Text(label + ", already in effect" * step.adopted, parts.STEP_TONES.get(status, Tone.PLAIN)),
                Text(show_duration(step.ms / 1000) if step.ms else ""),
                Text(parts.approver(run.grants[step.request]) if step.request else ""),
            )
        )
    return [Section("Plan", (Table(("Step", "Status", "Took", "Approved by"), tuple(rows)),))] if rows else []


def proofs(step: StepState) -> str:
    lines = []
    for cell in step.outline.verifies:
        before, after = step.before.get(cell), step.verified.get(cell)
        was = "N/A" if before is None else "passed" if before.passed else "failed"
        now = "not run" if after is None else "passed" if after.passed else "failed"
        lines.append(f"cell {cell}: before: {was}; after: {now}")
    return "\n".join(lines)


def _study(run: Run, step: StepState) -> Block:
    measured = step.measured
    changed: Block = Text("Not measured: the state after this step is unknown.", Tone.WARN)
    if measured:
        changed = Diff(measured.diff) if measured.diff else Text("No snapshot changed.")
    return facts(
        ("Step", step.id),
        ("Expected", step.outline.expect),
        ("Footprint", ", ".join(step.outline.footprint) or "not declared"),
        ("Changed", changed),
        (
            "Not restored" if run.undoes else "Not allowed",
            Diff(measured.violations) if measured and measured.violations else None,
        ),
        ("Not proved", Text(measured.caveat, Tone.WARN) if measured and measured.caveat else None),
        ("Verification", proofs(step)),
    )


def _changes(run: Run) -> Block:
    ran = [step.id for step in run.started if not step.adopted]
    git = {verb for step in run.started for verb in step.git}
    committed, pushed = ("yes" if verb in git else "no" for verb in ("commit", "push"))
    return Text(f"Steps that ran: {', '.join(ran) or 'none'}. Git commit ran: {committed}. Git push ran: {pushed}.")
