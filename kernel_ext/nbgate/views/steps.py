"""The steps of an approval card: what each changes, where, its code and its way back."""

import itertools
from collections.abc import Sequence

from nbgate.core.model.records import Kind, Listing, Proposal, Request, Result, RunKind
from nbgate.core.runbook.headers import split_header
from nbgate.core.runbook.items import group_of, label_of
from nbgate.views import inputs, parts
from nbgate.views.printed import preview_block
from nbgate_widgets.card import Block, Code, Grid, Section, Text, Tone, facts

_ITEMS_SPELT_OUT = 10
_STILL_OPEN = " is filled in at run time."  # Ends a shell line's note on a hole.
_IN_EFFECT = (
    "Already in effect: its verification passes. Approving counts it as done, and it does not run again. Its last "
    "attempt or rollback did not succeed, so what the verification does not test may be missing. To run it, resume "
    "with --redo."
)


def sections(request: Request) -> list[Section]:
    """Draw a section for each step's cell, after one for what they all have in common."""
    if request.brief.kind is RunKind.POLICY:
        return [Section("The new policy", (Code(request.steps[0].code.source),), folded=True)]
    cells = [list(same) for _, same in itertools.groupby(request.steps, lambda one: (one.code.cell, one.in_effect))]
    common, own = inputs.of_steps([(proposals, _shown_as_a_grid(proposals)) for proposals in cells])
    drawn = [_step_section(proposals, entries, request) for proposals, entries in zip(cells, own, strict=True)]
    shared = facts(*inputs.rows(common).items(), folded=inputs.to_fold(common, request.brief.parameters))
    return [Section("Every step", (shared,)), *drawn] if shared.rows else drawn


def numbers(steps: Sequence[Proposal]) -> str:
    """Return the steps' numbers as rising ranges, such as "1, 3 to 5" for a rollback that passes over step 2."""
    ranges: list[list[int]] = []
    for number in sorted(step.number for step in steps):
        if ranges and number == ranges[-1][-1] + 1:
            ranges[-1].append(number)
        else:
            ranges.append([number])
    return ", ".join(f"{one[0]} to {one[-1]}" if len(one) > 1 else str(one[0]) for one in ranges)


def _shown_as_a_grid(proposals: Sequence[Proposal]) -> str:
    """Return the variable that holds a long list of items, which the card does not spell out again, or ""."""
    return split_header(proposals[0].code.source)[0].among if len(proposals) > _ITEMS_SPELT_OUT else ""


def _step_section(proposals: list[Proposal], entries: Sequence[inputs.Entry], request: Request) -> Section:
    """Draw one step's cell, given its proposal or one for each of its items.

    Items share their cells, so the first is shown in full and the others by what sets them apart.
    """
    step, uses = proposals[0], inputs.rows(entries)
    undoing = request.brief.kind is RunKind.ROLLBACK
    results = {result.cell: result for result in step.results}
    footprint: Block = Code(", ".join(step.footprint), is_list=True)
    if not step.footprint:
        footprint = Text("Not declared: the step may change any snapshot.", Tone.WARN)
    verifies = [block for verify in step.verifies for block in _verify_blocks(verify, results.get(verify.cell))]
    way_back: Block | None = parts.source(step.rollback.source) if step.rollback else None
    if step.irreversible:
        way_back = Text(f"None. Irreversible: {step.irreversible}", Tone.BAD)
    rows = facts(
        ("Proposed", Text(_IN_EFFECT, Tone.WARN) if step.in_effect else None),
        (inputs.TAKE_CARE, uses[inputs.TAKE_CARE]),
        ("Items", _item_list(proposals)),
        ("Footprint", None if request.deviation else footprint),
        ("Expects", step.expect),
        ("Why", step.reason),
        ("After", ", ".join(step.after)),
        (inputs.GOES_TO, uses[inputs.GOES_TO]),
        ("Does not run" if step.in_effect else "Runs", parts.source(step.code.source)),
        (inputs.CALLS, uses[inputs.CALLS]),
        ("Shell lines", _shell_lines(step)),
        *((label, uses[label]) for label in (inputs.READS, inputs.ALSO_BOUND, inputs.FILES, inputs.USES)),
        (inputs.NOT_BOUND, uses[inputs.NOT_BOUND]),
        ("Preview", _previews(step, is_first=step is request.steps[0])),
        ("Applies", [Text(one.text) for one in step.readings if one.kind is Kind.PRODUCT]),
        ("Checks", [_check_line(check, results.get(check.cell), step) for check in step.checks]),
        ("Verification", "What the step changed is back, and nothing else moved." if undoing else verifies),
        ("Rollback", way_back),
        folded=(*inputs.to_fold(entries, request.brief.parameters), "Verification"),
        short=("Footprint", "Expects", "Why", "After", "Checks"),
    )
    if request.deviation:
        return Section("The cell", (rows,))
    verb = "Undo step" if undoing else "Step"
    if len(proposals) == 1:
        return Section(f"{verb} {step.number} of {request.total_steps}: {step.id} (cell {step.code.cell})", (rows,))
    title = f"{verb}s {numbers(proposals)} of {request.total_steps}: {group_of(step.id)}"
    return Section(f"{title} (cell {step.code.cell})", (rows, *_other_items(proposals)))


def _shell_lines(step: Proposal) -> list[Block]:
    """Draw the lines with their values filled in. The holes that are still open are named once, below them."""
    blocks: list[Block] = []
    holes: dict[str, None] = {}
    for line in step.shell:
        holes |= {note.removesuffix(_STILL_OPEN): None for note in line.notes if note.endswith(_STILL_OPEN)}
        notes = (Text(note, Tone.WARN) for note in line.notes if not note.endswith(_STILL_OPEN))
        blocks += [Code(line.text, "shell"), *notes]
    if holes:
        blocks.append(Text(f"{', '.join(holes)} {'are' if len(holes) > 1 else 'is'} filled in at run time.", Tone.WARN))
    return blocks


def _previews(step: Proposal, *, is_first: bool) -> list[Block]:
    blocks: list[Block] = []
    for preview in (one for one in step.readings if one.kind is Kind.PREVIEW):
        if preview.unreadable:
            blocks.append(Text("Cannot run yet; it runs before its step.", Tone.WARN))
        elif preview.volatile:
            blocks.append(Text("Volatile: recorded, not compared."))
        elif not is_first:
            blocks.append(Text("As of now. It must hold when the set starts; earlier steps may change it."))
        blocks.append(preview_block(preview.text))
    return blocks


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
    blocks: list[Block] = [parts.source(verify.source)]
    if result:
        blocks.append(Text(f"{'Passes' if result.passed else 'Fails'} before the step, as it should."))
    return blocks
