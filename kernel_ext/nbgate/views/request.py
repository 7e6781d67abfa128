"""The approval card."""

import itertools
from collections.abc import Sequence
from datetime import datetime

from nbgate.core.model.events import Frozen
from nbgate.core.model.records import (
    NOTHING_SET,
    Kind,
    Listing,
    Notice,
    Proposal,
    Request,
    Requirement,
    Result,
    RunKind,
)
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.runbook.headers import split_header
from nbgate.core.runbook.items import group_of, label_of
from nbgate.core.times import show_duration, show_moment
from nbgate.core.values.text import count, excerpt
from nbgate.views import parts
from nbgate.views.policy import demanded
from nbgate.views.printed import output_block, preview_block
from nbgate_widgets.card import Block, Card, Code, Diff, Grid, Section, Text, Tone, facts

_STATE_LINES = 6
_ITEMS_SPELT_OUT = 10
_OBSERVED_CELLS = 8
_OBSERVED_LINES = 12
_OBSERVED_CHARS = 1500
_IN_EFFECT = (
    "Already in effect: its verification passes. Approving counts it as done, and it does not run again. Its last "
    "attempt or rollback did not succeed, so what the verification does not test may be missing. To run it, resume "
    "with --redo."
)
_ON_FAILURE = (
    "Approving also gives a separate, conditional grant: if a step fails, the rollbacks of all started steps run "
    "without asking again. It is void if the outcome is unknown, or anyone else has changed the state."
)
_WITHHELD = (
    "What is withheld may be a secret, and is bound all the same. A value that a step has made is shown if the step "
    "prints it, or a snapshot has it."
)
_TONES = {RequestStatus.OPEN: Tone.ASK, RequestStatus.APPROVED: Tone.GOOD, RequestStatus.ENDED: Tone.PLAIN}


def request_card(grant: Grant, now: datetime, *, folded: bool = False, frozen: Frozen | None = None) -> Card:
    """Draw all that the approver decides on. Once it is decided, `folded` tucks that under the decision.

    `frozen` is the ledger's freeze, which `runs.control.frozen` gives. `runs.control.card` does both.
    """
    request, status = grant.request, grant.status(now)
    if status is RequestStatus.OPEN:
        badge = "APPROVAL NEEDED"
    elif grant.ending and not grant.denial:
        badge = grant.ending.upper()
    else:
        badge = status.upper()
    head: list[Block] = []
    if status is not RequestStatus.OPEN:
        told = "" if status is RequestStatus.APPROVED else grant.explain(now)
        head.append(facts(("Approved by", parts.approver(grant)), ("Status", told)))
    body = _body(request, live=status in (RequestStatus.OPEN, RequestStatus.APPROVED) or folded)
    if status is RequestStatus.OPEN and grant.approvals:
        given = [Text(f"{n} of {q.describe()}", Tone.GOOD if n >= q.count else Tone.WARN) for q, n in grant.tally]
        body.append(facts(("Tally", [*given]), ("Approved by", parts.approver(grant))))
    if folded:
        body = [Section(f"Request {request.id}, as it was shown", tuple(body), folded=True)]
    title = f"{parts.title(request.brief)}: {scope(request)}"
    warned = dict.fromkeys(notice.title for notice in request.notices if notice.warning)
    warnings: list[Block] = [Text(f"{warning}. See below.", Tone.WARN) for warning in warned]
    if frozen and grant.stands(now):
        effect = "No step starts until that is lifted, approved or not."
        head.insert(0, Text(f"{frozen.by} has frozen all changes: {frozen.reason}\n{effect}", Tone.BAD))
        warnings.insert(0, head[0])
    if warnings and status is RequestStatus.OPEN:
        return Card(badge, title, Tone.WARN, (*warnings, *body))
    return Card(badge, title, _TONES.get(status, Tone.BAD), (*head, *body))


def scope(request: Request) -> str:
    """Say in a few words what a request covers, such as "step 2 of 5, restart"."""
    first, last = request.steps[0], request.steps[-1]
    if request.brief.kind is RunKind.POLICY:
        return "the whole ledger"
    if request.deviation:
        return "a change outside the plan"
    if first is last:
        return f"step {first.number} of {request.total_steps}, {first.id}"
    if first.code.cell == last.code.cell:
        return f"step {group_of(first.id)}, for {len(request.steps)} items"
    return f"steps {_numbers(request.steps)} of {request.total_steps}, as one set"


def _numbers(steps: Sequence[Proposal]) -> str:
    """Return the steps' numbers as ranges, such as "5 to 3, 1" for a rollback that passes over step 2."""
    ranges: list[list[int]] = []
    for step in steps:
        if ranges and abs(step.number - ranges[-1][-1]) == 1:
            ranges[-1].append(step.number)
        else:
            ranges.append([step.number])
    return ", ".join(f"{one[0]} to {one[-1]}" if len(one) > 1 else str(one[0]) for one in ranges)


def _body(request: Request, *, live: bool) -> list[Block]:
    brief = request.brief
    state = parts.readings(one for one in request.snapshots if not one.target)
    long = state is not None and state.text.count("\n") >= _STATE_LINES
    blocks: list[Block] = [
        facts(
            ("Target", parts.readings(one for one in request.snapshots if one.target)),
            *parts.contract_rows(brief),
            ("Follows", f"run {brief.parent}" if brief.parent else ""),
            ("State now", None if long else state),
        )
    ]
    if state and long:
        names = ", ".join(one.name for one in request.snapshots if not one.target)
        blocks.append(Section(f"State now: {names}", (state,), folded=True))
    if len(request.steps) > 1:
        warning = "A set is not atomic: if a step fails, those before it stay applied and the rest do not run."
        blocks.append(Text(warning, Tone.WARN))
    if request.on_failure:
        blocks.append(Text(_ON_FAILURE, Tone.WARN))
    if request.observed:
        blocks.append(_observed_section(request))
    blocks += [
        _step_section(list(proposals), request)
        for _, proposals in itertools.groupby(request.steps, lambda one: (one.code.cell, one.in_effect))
    ]
    signed = " (signed)" if request.asker else ""
    idle = show_duration(request.idle_ms / 1000)
    valid = f"Open until {show_moment(request.expires)}. The grant lapses after {idle} idle."
    about = facts(
        ("Request", request.id),
        ("Requester", f"{request.requester}{signed} on {request.host}, in {request.folder}"),
        ("Needs", demanded(request.requirement) if request.requirement != Requirement() else None),
        ("Not before", Text(show_moment(request.not_before), Tone.WARN) if request.not_before else None),
        ("Runbook", f"{brief.runbook}, fingerprint {brief.fingerprint[:16]}"),
        ("Valid", valid if live else None),
    )
    # Last, because that is where the buttons and the prompt are, and a card may be taller than the screen.
    return [*blocks, Section("This request", (about,)), *map(_notice_section, request.notices)]


def _observed_section(request: Request) -> Section:
    """Draw what the `%%observe` cells found. Of many, it keeps those nearest to the step."""
    note = f"As of the filing, at {show_moment(request.filed)}. The grant does not bind this, and it may have changed."
    if earlier := request.observed[:-_OBSERVED_CELLS]:
        note += f" The run's notebook has {count(len(earlier), 'earlier cell')} too."
    rows: list[tuple[str, Block | None]] = []
    for one in request.observed[-_OBSERVED_CELLS:]:
        found = output_block(one.output, lines=_OBSERVED_LINES, chars=_OBSERVED_CHARS)
        rows += [(f"Cell {one.cell}", Code(excerpt(one.source, lines=4, chars=400))), ("Found", found)]
    return Section("Observed", (Text(note), facts(*rows)))


def _notice_section(notice: Notice) -> Section:
    blocks: list[Block] = []
    if notice.text:
        blocks.append(Text(notice.text))
    if notice.diff:
        blocks.append(Diff(notice.diff))
    return Section(notice.title, tuple(blocks), Tone.WARN if notice.warning else Tone.ASK)


def _step_section(proposals: list[Proposal], request: Request) -> Section:
    """Draw one step's cell, given its proposal or one for each of its items.

    Items share their cells, so the first is shown in full and the others by what sets them apart.
    """
    step = proposals[0]
    if request.brief.kind is RunKind.POLICY:
        return Section("The new policy", (Code(step.code.source),), folded=True)
    undoing = request.brief.kind is RunKind.ROLLBACK
    results = {result.cell: result for result in step.results}
    shell: list[Block] = []
    for line in step.shell:
        shell += [Code(line.text), *(Text(note, Tone.WARN) for note in line.notes)]
    in_the_grid = split_header(step.code.source)[0].among if len(proposals) > _ITEMS_SPELT_OUT else ""
    variables = [one for one in step.readings if one.kind is Kind.VARIABLE and one.name != in_the_grid]
    inside = {one.name: one for one in step.readings if one.kind is Kind.CONTENTS and one.text != NOTHING_SET}
    reads = [parts.reading(one) for one in variables if not one.code and one.text and one.name not in inside]
    reads += map(parts.reading, inside.values())
    calls: list[Block] = [Code(one.text) for one in step.readings if one.code and one.text]
    reads += [f"{late.name}: known only at run time, set by cell {late.cell}" for late in step.late]
    previews: list[Block] = []
    for preview in (one for one in step.readings if one.kind is Kind.PREVIEW):
        if preview.unreadable:
            previews.append(Text("Cannot run yet; it runs before its step.", Tone.WARN))
        elif preview.volatile:
            previews.append(Text("Volatile: recorded, not compared."))
        elif step is not request.steps[0]:
            previews.append(Text("As of now. It must hold when the set starts; earlier steps may change it."))
        previews.append(preview_block(preview.text))
    footprint: Block = Code(", ".join(step.footprint))
    if not step.footprint:
        footprint = Text("Not declared: the step may change any snapshot.", Tone.WARN)
    verifies = [block for verify in step.verifies for block in _verify_blocks(verify, results.get(verify.cell))]
    way_back: Block | None = Code(step.rollback.source.rstrip()) if step.rollback else None
    if step.irreversible:
        way_back = Text(f"None. Irreversible: {step.irreversible}", Tone.BAD)
    withheld = [_WITHHELD] if any(one.is_private for one in step.readings) else []
    rows = facts(
        ("Proposed", Text(_IN_EFFECT, Tone.WARN) if step.in_effect else None),
        ("Items", _item_list(proposals)),
        ("Why", step.reason),
        ("After", ", ".join(step.after)),
        ("Does not run" if step.in_effect else "Runs", Code(step.code.source.rstrip())),
        ("Goes to", parts.targets(step.readings)),
        ("Calls", calls),
        ("Shell lines", shell),
        ("Reads", Code("\n".join(reads)) if reads else None),
        ("Also bound", parts.within_reach(step.readings)),
        ("Files", parts.readings(one for one in step.readings if one.kind is Kind.FILE)),
        ("Uses", parts.tools(step.readings)),
        ("Expects", step.expect),
        ("Preview", previews),
        ("Applies", [Text(one.text) for one in step.readings if one.kind is Kind.PRODUCT]),
        ("Checks", [_check_line(check, results.get(check.cell), step) for check in step.checks]),
        ("Footprint", None if request.deviation else footprint),
        ("Verification", "What the step changed is back, and nothing else moved." if undoing else verifies),
        ("Rollback", way_back),
        ("Take care", [Text(warning, Tone.WARN) for warning in (*step.warnings, *withheld)]),
    )
    if request.deviation:
        return Section("The cell", (rows,))
    verb = "Undo step" if undoing else "Step"
    if len(proposals) == 1:
        return Section(f"{verb} {step.number} of {request.total_steps}: {step.id} (cell {step.code.cell})", (rows,))
    title = f"{verb}s {_numbers(proposals)} of {request.total_steps}: {group_of(step.id)}"
    return Section(f"{title} (cell {step.code.cell})", (rows, *_other_items(proposals)))


def _item_list(proposals: list[Proposal]) -> list[Block]:
    if len(proposals) == 1:
        return []
    how = (
        f"{len(proposals)}, one after another, each verified before the next. The values below are those of the first."
    )
    return [Text(how), Grid(tuple(Text(label_of(one.id)) for one in proposals))]


def _other_items(proposals: list[Proposal]) -> list[Block]:
    """Draw what sets each later item apart from the first. A long list is left out if the labels say it all."""
    first, rows, more_than_labels = proposals[0], [], False
    for one in proposals[1:]:
        own = [reading for reading in one.readings if reading not in first.readings]
        plain = (label_of(one.id), repr(label_of(one.id)), f'"{label_of(one.id)}"')
        more_than_labels |= any(reading.kind is not Kind.VARIABLE or reading.text not in plain for reading in own)
        lines = [*map(parts.reading, own), *(line.text for line in one.shell if line not in first.shell)]
        rows.append((label_of(one.id), Code("\n".join(lines)) if lines else None))
    if not (more_than_labels or len(proposals) <= _ITEMS_SPELT_OUT) or not facts(*rows).rows:
        return []
    return [Section("The other items", (facts(*rows),), folded=len(proposals) > _ITEMS_SPELT_OUT)]


def _check_line(check: Listing, result: Result | None, step: Proposal) -> Block:
    if result is None:
        rule = "is not run, since the step is not" if step.in_effect else "must pass just before this step"
        return Text(f"{check.source.split()[1]} (cell {check.cell}): {rule}")
    return Text(f"{result.name}: passed{f', through {result.via}' if result.via else ''}", Tone.GOOD)


def _verify_blocks(verify: Listing, result: Result | None) -> list[Block]:
    blocks: list[Block] = [Code(verify.source.rstrip())]
    if result:
        blocks.append(Text(f"{'Passes' if result.passed else 'Fails'} before the step, as it should."))
    return blocks
