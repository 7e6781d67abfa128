"""What an auditor's report says, as a card. It comes from the signed journal, and from cells as they were sealed."""

import itertools
from collections.abc import Iterator, Sequence

from nbgate.audit.comparison import listed
from nbgate.audit.outputs import Outputs
from nbgate.audit.timeline import Moment
from nbgate.audit.verify import Authenticity, Examination
from nbgate.core.evidence import dsse
from nbgate.core.model import events as ev
from nbgate.core.model.journal import Entry
from nbgate.core.model.records import Kind, Proposal, Result
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run, StepState
from nbgate.core.times import show_duration, show_moment
from nbgate.views import closeout, parts
from nbgate.views import report as closing
from nbgate.views.cells import deviation_card
from nbgate.views.policy import demanded
from nbgate.views.printed import output_block, unjoined
from nbgate_widgets.card import Block, Card, Code, Diff, Section, Table, Text, Tone, facts, section

_VERDICTS = {
    Authenticity.AUTHENTIC: (
        Tone.GOOD,
        "The notebook is as it was sealed, a trusted key signed it, and the rules held.",
    ),
    Authenticity.ALTERED: (Tone.BAD, "This record was altered. Do not rely on the notebook."),
    Authenticity.NO_EVIDENCE: (Tone.BAD, "This notebook holds no evidence, so it proves nothing."),
    Authenticity.UNSEALED: (
        Tone.WARN,
        "The seal does not vouch for the cells named below. The rest is as it was sealed.",
    ),
    Authenticity.UNTRUSTED: (Tone.WARN, "The signer is not trusted, so anyone could have written all that follows."),
    Authenticity.REHEARSAL: (Tone.WARN, "This was a rehearsal. Nobody approved it, so do not file it as a change."),
}
_DISCLAIMER = (
    "This report is not signed: to rely on it, run nbgate verify on the notebook. A record does not prove that "
    "nothing changed outside its snapshots, that its verifications were good ones, or that it is the run's last seal."
)


class TimelineSection(Section):
    """The section that holds the timeline. The HTML page draws a picture at its top."""


def report(examined: Examination, timeline: Sequence[Moment], name: str) -> Card:
    """Return the report on a record, as a card. `name` is the file name of its notebook."""
    result = examined.result
    run = result.run
    body = _run_sections(run, examined, timeline) if run else []
    blocks = (
        _verdict_section(examined),
        *body,
        Section("Evidence", (_evidence_facts(examined, name), Text(_DISCLAIMER))),
    )
    title = f"{closing.headline(run)} ({parts.status(run)})" if run else name
    tone, _ = _VERDICTS[result.verdict]
    return Card(badge=result.verdict.upper(), title=title, tone=tone, blocks=blocks)


def _verdict_section(examined: Examination) -> Section:
    result = examined.result
    run, (tone, meaning) = result.run, _VERDICTS[result.verdict]
    blocks: list[Block] = [Text(meaning)]
    if run and result.verdict is Authenticity.ALTERED:
        whose = "is signed by a trusted key" if result.signer else "is signed by a key that is not trusted"
        blocks.append(Text(f"What follows comes from its journal, which is whole and {whose}."))
    findings: list[Block] = [Text(line) for line in listed(result.differences)]
    notes: list[Block] = [Text(line) for line in listed(examined.notes)]
    return Section("Verdict", (*blocks, facts(("Findings", findings), ("Notes", notes))), tone)


def _result_section(run: Run) -> Section:
    """Return the section on how the run ended. It is apart from the verdict, since an authentic run may have failed."""
    tone = parts.tone(run)
    rows = facts(
        ("Status", Text(parts.status(run), tone)),
        ("Disposition", parts.disposition(run)),
        ("Why", unjoined(outcome.reason(run))),
    )
    return Section("Result", (rows,), tone)


def _run_sections(run: Run, examined: Examination, timeline: Sequence[Moment]) -> list[Block]:
    """Return the sections that tell what the run did, from its result to its open items."""
    commands, outputs = _shell_commands(examined.entries), Outputs(run, examined)
    steps = (_step_section(run, step, commands[step.id], outputs) for step in run.started)
    rows = tuple((Text(show_moment(one.start)), Text(one.what), Text(one.detail), Text(one.took)) for one in timeline)
    return [
        _result_section(run),
        Section("The change", (_change_facts(run),)),
        TimelineSection("Timeline", (Table(("When", "What", "Detail", "Took"), rows),)),
        section("Steps", *closing.steps_table(run), *steps),
        *closing.failure(run),
        section("Deviations", *_deviations(run), *_outside_cells(run, examined.entries), *_this_run_only_note(run)),
        section("Linked rollbacks and resumes", *_links(run)),
        Section(
            "Closeout",
            (*closeout.health_table(run), *closeout.recoveries(run), *closing.changes(run), closeout.final_gate(run)),
        ),
        section("Open items", *_open_items(run)),
    ]


def _shell_commands(entries: Sequence[Entry]) -> dict[str, list[ev.ShellRan]]:
    """Return the shell commands of each step, by step id.

    A step's commands are those from its reservation until it settled, since several steps may share a cell.
    """
    commands: dict[str, list[ev.ShellRan]] = {}
    running: list[ev.ShellRan] = []
    for entry in entries:
        match event := entry.event:
            case ev.Reserved():
                running = commands[event.step] = []
            case ev.Settled():
                running = []
            case ev.ShellRan():
                running.append(event)
    return commands


def _change_facts(run: Run) -> Block:
    brief, opened, grants = run.brief, run.opened, run.grants.values()
    asked = dict.fromkeys(f"{one.request.requester} at {show_moment(one.request.filed)}" for one in grants)
    approved = dict.fromkeys(parts.approver(one) for one in grants if one.approval)
    seen = [one for grant in grants for one in grant.request.snapshots] or opened.last_seen
    targets = dict.fromkeys(one for one in seen if one.target)
    nobody = "nobody here, since no step was left: see the earlier runs" if outcome.only_closes(run) else "nobody"
    rows: dict[str, str | Block | list[Block] | None] = {
        "Ticket": brief.ticket or "none given",
        "Emergency": Text(brief.emergency, Tone.WARN) if brief.emergency else None,
        "Asked by": [Text(line) for line in asked],
        "On behalf of": brief.on_behalf_of,
        "Policy": demanded(opened.requirement) if brief.policy else None,
        "Approved by": [Text(line) for line in approved or [nobody]],
        "Denied": [Text(one.explain(run.last_at), Tone.BAD) for one in grants if one.denial],
        "Run by": f"{opened.operator} on {opened.host}, in {opened.folder}",
        "Read-only cells": Text(f"Not confined: {opened.unconfined}", Tone.WARN) if opened.unconfined else None,
        "When": f"{show_moment(run.opened_at)} to {show_moment(run.stopped_at or run.last_at)}",
        "Parameters": parts.readings(brief.parameters) or "none",
        "Target": parts.readings(targets) or ("none declared" if grants or opened.inherited else "none recorded"),
    }
    rest = [(label, value) for label, value in parts.contract_rows(brief) if label not in rows]
    return facts(*rows.items(), *rest, ("Runbook", f"{brief.runbook}, from {opened.path}"))


def _step_section(run: Run, step: StepState, commands: Sequence[ev.ShellRan], outputs: Outputs) -> Section:
    grant, measured, status = run.grants[step.request], step.measured, outcome.step_status(run, step)
    proposal = grant.request.proposal_for(step.id)
    shell = "\n".join(f"{one.command}  (exit {one.status})" for one in commands)
    shown_status = f"{status}, already in effect" if step.adopted else status
    tone = parts.STEP_TONES.get(status, Tone.PLAIN)
    if parts.is_unproved(run, step):
        shown_status, tone = f"{shown_status}, but not proved", Tone.WARN
    first = () if run.undoes else outcome.first_baseline(run, step.id, ())  # What "Changed" counts from.
    took = f", for {show_duration(step.ms / 1000)}" if step.ms else ""
    rows = facts(
        ("Status", Text(shown_status, tone)),
        ("Approved by", parts.approver(grant)),
        ("Request", grant.id),
        ("Started", show_moment(step.started) + took if step.started else None),
        ("Why", proposal.reason),
        ("Expected", step.outline.expect),
        ("Checks", [block for one in _checks(step) for block in _result_blocks(f"Check {one.name}", one)]),
        ("Did not run here" if step.adopted else "Ran", Code(proposal.code.source.rstrip())),
        ("Shell lines", Code(shell) if shell else None),
        outputs.row(step),
        ("Went to", parts.targets(step.inputs)),
        (
            "Read",
            parts.readings(
                one for one in step.inputs if one.kind is Kind.VARIABLE and one.text and not (one.code or one.blob)
            ),
        ),
        ("Also bound", parts.within_reach(step.inputs)),
        ("Local code and files", parts.readings(one for one in step.inputs if one.kind is Kind.FILE)),
        ("Used", parts.tools(step.inputs)),
        ("Before its first attempt", parts.readings(first) if first else None),
        ("Before this attempt" if first else "Before", parts.readings(step.baseline)),
        ("After", parts.readings(measured.snapshots) if measured else None),
        ("Changed", parts.changed(measured)),
        parts.left(measured),
        ("Footprint", ", ".join(step.outline.footprint) or "not declared"),
        ("Violations", Diff(measured.violations) if measured and measured.violations else None),
        ("Not proved", Text(measured.caveat, Tone.WARN) if measured and measured.caveat else None),
        ("Verification", list(_verification(run, step, proposal, outputs))),
        ("Way back", _rollback(proposal)),
    )
    verb = "Undo step" if run.undoes else "Step"
    return Section(f"{verb} {proposal.number} of {grant.request.total_steps}: {step.id}", (rows,))


def _checks(step: StepState) -> list[Result]:
    """Return the results of the checks that ran before a step, without its verifications."""
    return [result for cell, result in step.before.items() if cell not in step.outline.verifies]


def _result_blocks(what: str, result: Result, *, failing: Tone = Tone.BAD) -> Iterator[Block]:
    """Yield how a check or a verification ended, and then what its last attempt printed."""
    if result.passed:
        yield Text(f"{what} passed", Tone.GOOD)
    else:
        yield Text(f"{what} failed: {unjoined(result.detail)}", failing)
    yield from _printed_by("It", result)


def _printed_by(who: str, result: Result) -> Iterator[Block]:
    if printed := output_block(result.output):
        yield Text(f"{who} printed{', in its last attempt' if result.attempts > 1 else ''}:")
        yield printed


def _verification(run: Run, step: StepState, proposal: Proposal, outputs: Outputs) -> Iterator[Block]:
    if run.undoes:
        yield Text("The footprint must equal its baseline, and nothing else may move.")
        for one in outputs.after_rollback(step):
            yield from _result_blocks(f"The step's own verification in cell {one.cell}", one, failing=Tone.PLAIN)
    yield from (Code(one.source.rstrip()) for one in proposal.verifies)
    yield from (Text(line) for line in closing.proofs(step).splitlines())
    for one in step.verified.values():
        who = f"Cell {one.cell}"
        yield from _printed_by(who, one) if one.passed else _result_blocks(who, one)


def _rollback(proposal: Proposal) -> Block | None:
    if proposal.irreversible:
        return Text(f"None. Irreversible: {proposal.irreversible}", Tone.BAD)
    return Code(proposal.rollback.source.rstrip()) if proposal.rollback else None


def _deviations(run: Run) -> Iterator[Block]:
    for card in map(deviation_card, run.deviations.values()):
        yield Section(card.title, card.blocks, card.tone)
    for drift in run.drifts:
        yield Section(f"Drift voided request {drift.request}", (Diff(drift.diff),), Tone.WARN)
    own = {drift.diff for drift in run.drifts}
    for grant in run.grants.values():  # The run that met the drift may have been an earlier one.
        for notice in grant.request.notices:
            if notice.is_drift and notice.diff not in own:
                told = Diff(notice.diff) if notice.diff else Text(notice.text)
                yield Section(f"Request {grant.id} was filed after drift", (told,), Tone.WARN)
    if run.opened.amendment:
        yield Section("The runbook was amended for this run", (Diff(run.opened.amendment),), Tone.WARN)


def _this_run_only_note(run: Run) -> Iterator[Block]:
    if run.brief.parent:
        yield Text(f"This covers run {run.id} alone. Each other run of the change lists its own in its record.")


def _outside_cells(run: Run, entries: Sequence[Entry]) -> Iterator[Block]:
    """Yield the cells outside the plan. Those from before the run are recorded ahead of any planned one."""
    shown = [entry.event for entry in entries if isinstance(entry.event, ev.Shown)]
    earlier = {(one.key, one.count) for one in itertools.takewhile(lambda one: one.key, shown)}
    ran = {(one.key, one.source) for one in shown if not (one.passed_over or (one.key, one.count) in earlier)}
    outside = [one for one in run.shown.values() if one.key]
    if own := [Code(one.source.rstrip()) for one in outside if (one.key, one.source) in ran]:
        yield Section("Cells entered outside the plan", tuple(own))
    if before := [Code(one.source.rstrip()) for one in outside if (one.key, one.source) not in ran]:
        text = Text(
            "They ran before it opened, or Run All passed over them. Its seal covers them, since the page may still "
            "show them. If one changed something, the record of the run in which it ran has that deviation, with its "
            "approval."
        )
        yield Section("Cells that did not run in this run", (text, *before))


def _links(run: Run) -> Iterator[Block]:
    if parent := run.brief.parent:
        after = "" if parent == run.root else f" It follows run {parent}."
        yield Text(f"This run {'undoes' if run.undoes else 'carries on'} run {run.root}.{after}")
    if later := closing.latest_links(run):
        rows = tuple(tuple(map(Text, (one.kind, one.run, one.ending, one.outcome))) for one in later)
        yield Table(("Later", "Run", "Status", "Disposition"), rows)
    if run.abandoned:
        yield Text(f"Closed as it stood by {run.abandoned.by}: {run.abandoned.reason}", Tone.WARN)


def _open_items(run: Run) -> Iterator[Block]:
    if outcome.still_unresolved(run):
        yield Text("The change is unresolved: as of this seal, nobody had finished, undone or closed it.", Tone.WARN)
    yield from closeout.open_items(run)


def _evidence_facts(examined: Examination, name: str) -> Block:
    result = examined.result
    predicate = result.predicate
    if predicate is None:
        return facts(("Notebook", name))
    return facts(
        ("Notebook", name),
        ("Run", predicate.run),
        ("Fingerprint", result.run.brief.fingerprint if result.run else None),
        ("Seal", f"number {predicate.number} of ledger {predicate.ledger}"),
        ("Sealed", show_moment(predicate.sealed) if result.run else None),
        ("Signer", f"{result.signer or 'not trusted'}, {dsse.key_id(predicate.signer)}"),
        ("Journal", f"{predicate.events} events, head {predicate.head}"),
    )
