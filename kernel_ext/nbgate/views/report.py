"""Where a run stands: the status card, the failure card and the closing report."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from nbgate.core.model.events import Linked
from nbgate.core.model.records import NOT_PROVED, Route, StepStatus
from nbgate.core.run import failures, next_commands, outcome
from nbgate.core.run.machine import Run, StepState
from nbgate.core.runbook.items import group_of, label_of, listed
from nbgate.core.runbook.program import reach_of_rollback, standing_on
from nbgate.core.times import show_duration, show_moment
from nbgate.core.values.text import count
from nbgate.core.wording import PLAIN, NextCommand, WayOn, Wording
from nbgate.views import closeout, items, parts
from nbgate.views.cells import deviation_card
from nbgate.views.printed import unjoined
from nbgate_widgets.card import Block, Card, Code, Diff, Section, Table, Text, Tone, facts


def status_card(run: Run, wording: Wording, ways_on: Sequence[WayOn] = (), *, live: str = "") -> Card:
    """Draw where a run stands. One that has stopped shows its closing report.

    `live` is a later run that is at work on the same change.
    """
    if live:
        card = closing_card(run, wording, [NextCommand("status", (live,))])
        warning = Text(f"{carried_on(live)} What follows may be out of date.", Tone.WARN)
        return replace(card, tone=Tone.WARN, blocks=(warning, *card.blocks))
    if run.stop:
        return closing_card(run, wording, ways_on)
    slot = run.next_slot
    asks = wording.texts(next_commands.awaited(run)) if run.route is Route.AWAITING_APPROVAL else []
    rows = facts(
        ("Run", f"{run.id}, opened by {run.opened.operator} at {show_moment(run.opened_at)}"),
        ("Next cell", f"{slot.cell} ({f'{slot.role} {slot.name}'.strip()})" if slot else None),
        ("Grant", run.grant.explain(run.last_at) if run.grant else "None asked for yet."),
        ("Pause", f"Asked for by {run.paused.by}. No further step starts." if run.paused else None),
        ("Next", Code("\n".join(asks)) if asks else None),
        ("Notes", "\n".join(f"{note.by}: {note.text}" for note in run.notes)),
    )
    return Card(run.route if asks else "IN PROGRESS", headline(run), Tone.ASK, (rows, *_plan(run)))


def carried_on(live: str) -> str:
    """Say that a later run of the chain is at work."""
    return f"Run {live} is at work on this change now."


def closing_card(run: Run, wording: Wording = PLAIN, ways_on: Sequence[WayOn] = ()) -> Card:
    """Draw the full report of a run that has stopped. `ways_on` replace the run's own, where a command knows more."""
    return _report(run, wording, ways_on or next_commands.for_the_record(run))


def sealed_card(run: Run, wording: Wording) -> Card:
    """Draw the report that ends a run's notebook. It is read in Jupyter, whoever sealed it, and outside it too."""
    ways_on = next_commands.for_the_record(run)
    return _report(run, wording.for_a_notebook(run.root), ways_on, wording.for_a_terminal().texts(ways_on))


def _report(run: Run, wording: Wording, ways_on: Sequence[WayOn], in_a_terminal: Sequence[str] = ()) -> Card:
    commands, why = wording.texts(ways_on), outcome.reason(run)
    closed = run.abandoned or (run.links[-1].closed if run.links else None)
    summary = facts(
        ("Why", Code(why) if run.route is Route.BLOCKED else why),
        ("Since then", links(run)),
        ("Closed by", f"{closed.by}: {closed.reason}" if closed else None),
        ("Next", Code("\n".join(commands)) if commands else None),
        ("In a terminal", Code("\n".join(in_a_terminal)) if in_a_terminal else None),
        ("Run", f"{run.id}, by {run.opened.operator}, stopped at {show_moment(run.stopped_at or run.last_at)}"),
        ("Notes", "\n".join(f"{note.by}: {note.text}" for note in run.notes)),
        folded=("In a terminal",),
    )
    contract = facts(
        *parts.contract_rows(run.brief),
        ("Amendment", Diff(diff) if (diff := run.opened.amendment) else None),
        (
            "Read-only cells",
            Text(f"Not confined: {why_not}", Tone.WARN) if (why_not := run.opened.unconfined) else None,
        ),
    )
    study = [*_step_details(run), *closeout.health_table(run), *closeout.recoveries(run)]
    doubts = any(step.measured and (step.measured.caveat or step.measured.left) for step in run.started)
    blocks = (
        summary,
        *failure(run),
        Section("Contract", (contract,), folded=True),
        *_plan(run),
        Section("Study", tuple(study) or (Text("No step ran."),), folded=run.route is Route.DONE and not doubts),
        *(Section("Deviation", deviation_card(one).blocks, Tone.WARN) for one in run.deviations.values()),
        closeout.final_gate(run, wording, ways_on),
        Section("Changes", changes(run)),
        Section("Open items", tuple(closeout.open_items(run)) or (Text("None."),)),
    )
    return Card(parts.status(run), headline(run), parts.tone(run), blocks)


def links(run: Run) -> str:
    """List the later runs that resumed this one or rolled it back, one on each line."""
    return "\n".join(f"{link.kind} {link.run}: {link.ending}, {link.outcome}" for link in latest_links(run))


def latest_links(run: Run) -> list[Linked]:
    """Return the last word on each later run of the chain."""
    return list({link.run: link for link in run.links if link.run != run.brief.parent}.values())


def failure(run: Run) -> list[Block]:
    """Draw the failure record and the handoff, where the run has them."""
    blocks: list[Block] = []
    if record := failures.failure_record(run):
        has_begun = bool(outcome.progress(run))
        done = "Undone" if run.undoes else "Completed"
        rows = facts(
            ("Error type", record.error_type),
            ("Output", Code(unjoined(record.output).rstrip()) if record.output.strip() else None),
            ("Failed step", record.failed),
            (done if run.started else f"{done} earlier", listed(record.completed)),
            ("Remaining", listed(record.remaining)),
            ("Uncertain", record.uncertain if has_begun else None),
            ("Resume", record.resume if has_begun else None),
            ("Rollback", record.rollback if has_begun else None),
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
    """Draw the short card that tells a notebook's user what they can do after a failure."""
    resume = "Click Resume, or run %nbgate resume.\nAfter an edit, save first. The command then needs --amend."
    rows = facts(
        ("Look", "Any read-only code runs in a new cell."),
        ("Go on", resume if outcome.can_resume(run) else None),
        ("Go back", _way_back(run)),
    )
    cause = run.failure.cause.capitalize() if run.failure else "Health regression"
    return Card("STOPPED", f"{cause}. Nothing more runs under this grant.", Tone.BAD, (rows,))


def _way_back(run: Run) -> str:
    """Say what a rollback would undo, and what it would leave."""
    undone, staying = reach_of_rollback(outcome.applied(run), run.opened.irreversible)
    left = f"Left in place: {listed(reversed(staying))}."
    if undone:
        steps = f"{'steps' if len(undone) > 1 else 'step'} {listed(undone)}"
        text = f"Click Roll back, or run %nbgate rollback. That undoes {steps}, once it is approved."
        return f"{text}\nIt stops at step {staying[0]}, which is irreversible. {left}" if staying else text
    if not staying:
        return ""
    progress = outcome.progress(run)
    stands_on = {name: progress[name].stands_on for name in staying}
    text = f"Step {staying[0]} is irreversible, so the change cannot be rolled back as a whole."
    for name in map(group_of, staying):
        if name not in run.opened.irreversible and not standing_on(name, stands_on):
            return f"{text}\n%nbgate rollback --step {name} undoes that step alone, once it is approved."
    return f"{text} {left}"


def headline(run: Run) -> str:
    """Return the runbook's title and what has become of the change."""
    only = run.opened.only
    if only and run.route is Route.DONE and outcome.partly_undone(run) and not run.links:
        doubt = NOT_PROVED if any(parts.is_unproved(run, step) for step in run.started) else ", as asked"
        left = listed(reversed(outcome.applied(run)))
        return f"{parts.title(run.brief)}: step {only} is undone{doubt}. Left in place: {left}"
    return f"{parts.title(run.brief)}: {parts.disposition(run)}"


def _plan(run: Run) -> list[Block]:
    return [Section("Plan", blocks)] if (blocks := steps_table(run)) else []


def changes(run: Run) -> tuple[Block, ...]:
    """Return which steps ran, and the people who vouched for the run."""
    return (_changes_summary(run), *closeout.people(run))


def steps_table(run: Run) -> tuple[Block, ...]:
    """Draw a table of the steps, with each one's status, duration and approvers."""
    progress = outcome.progress(run)
    earlier = {name: one for name, one in progress.items() if name not in run.steps}
    rows: list[tuple[Text, ...]] = []
    boards: list[Block] = []
    for group in dict.fromkeys(map(group_of, (*earlier, *run.steps))):
        if group in earlier:
            word = parts.SPOILED if group in run.closeout.spoiled_steps else parts.step_word(earlier[group])
            status = Text(word, parts.STEP_TONES.get(word, Tone.PLAIN))
            if word != parts.SPOILED and (remark := parts.remark(earlier[group])):
                status = Text(f"{word}, {remark}", Tone.WARN)
            rows.append((Text(group), status, Text(""), Text(f"in run {earlier[group].run}")))
            continue
        if group in run.expansions:
            steps, states = [one for one in run.started if group_of(one.id) == group], items.statuses(run, group)
            status = Text(items.tally(states), items.tone(run, group, states))
            boards += [Text(f"Items of step {group}")] if len(run.expansions) > 1 else []
            boards += items.board(run, group, states)
        else:
            steps = [run.steps[group]]
            state: str = outcome.step_status(run, steps[0])
            label = str(state)
            if state is StepStatus.PENDING and run.closed:
                label = "not undone" if run.undoes else "not run"
            if unsettled := outcome.left_unsettled(run).get(group):
                state = parts.step_word(unsettled)
                label = state if unsettled.undo_again else f"{state} in run {unsettled.run}"
            if steps[0].adopted:
                label += ", already in effect"
            status = Text(label, parts.STEP_TONES.get(state, Tone.PLAIN))
            if parts.is_unproved(run, steps[0]) or (run.closeout.acceptance and run.closeout.not_restored == group):
                status = Text(f"{label}, but not proved", Tone.WARN)
        ms, requests = sum(one.ms for one in steps), dict.fromkeys(one.request for one in steps if one.request)
        before = dict.fromkeys(one.run for name, one in earlier.items() if group_of(name) == group)
        here = [parts.approver(run.grants[one]) for one in requests]
        approvers = ";\n".join(
            [*here, *(f"earlier items: in run {other}" if here else f"in run {other}" for other in before)]
        )
        rows.append((Text(group), status, Text(show_duration(ms / 1000) if ms else ""), Text(approvers)))
    return (Table(("Step", "Status", "Took", "Approved by"), tuple(rows)), *boards) if rows else ()


def proofs(step: StepState) -> str:
    """Describe how each of a step's verifications went after it and before it, one on each line."""
    lines = []
    for cell in step.outline.verifies:
        before, after = step.before.get(cell), step.verified.get(cell)
        if after is None:
            sentences = [f"Cell {cell} did not run after the step."]
        else:
            sentences = [f"Verified by cell {cell}." if after.passed else f"Cell {cell} failed after the step."]
        if after and after.attempts > 1:
            sentences.append(f"It {parts.polling(after)}.")
        if before:
            sentences.append(f"It {'passed' if before.passed else 'failed'} before the step.")
        elif after and after.passed and step.outline.retry:
            sentences.append("This was not the step's first attempt. The run that made that says how it went before.")
        elif after and after.passed:
            sentences.append("It was not run before the step.")
        lines.append(" ".join(sentences))
    return "\n".join(lines)


def _step_details(run: Run) -> list[Block]:
    """Draw what each started step expected and changed. Items that went as planned are folded away."""

    def fold_under(step: StepState) -> str:
        plain = step.status is StepStatus.VERIFIED and step.measured and not step.measured.caveat
        return group_of(step.id) if plain and label_of(step.id) else ""

    blocks: list[Block] = []
    folded: list[Block] = []
    for group, together in itertools.groupby(run.started, fold_under):
        details = [_step_detail(run, step) for step in together]
        title = f"{count(len(details), 'item')} of step {group}"
        if group:
            folded.append(Section(title, tuple(details), folded=True))
        else:
            blocks += details
    return blocks + folded


def _step_detail(run: Run, step: StepState) -> Block:
    measured = step.measured
    rows = facts(
        ("Expected", step.outline.expect),
        ("Footprint", ", ".join(step.outline.footprint)),
        ("Changed", parts.changed(measured)),
        parts.left(measured),
        (
            "Not restored" if run.undoes else "Not allowed",
            Diff(measured.violations) if measured and measured.violations else None,
        ),
        ("Not proved", Text(measured.caveat, Tone.WARN) if measured and measured.caveat else None),
        ("Verification", proofs(step)),
    )
    return Section(f"Step {step.id}", (rows,))


def _changes_summary(run: Run) -> Block:
    ran = [step.id for step in run.started if not step.adopted]
    git = {verb for step in run.started for verb in step.git}
    label = "Rollback cells that ran" if run.undoes else "Steps that ran"
    sentences = [f"{label}: {listed(ran) or 'none'}."]
    if git or any(line.startswith("git:") for line in run.brief.authority):
        sentences += [f"Git {verb} ran: {'yes' if verb in git else 'no'}." for verb in ("commit", "push")]
    return Text(" ".join(sentences))
