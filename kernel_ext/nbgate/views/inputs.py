"""What the steps of a request read and where they go, with what several of them share said once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from nbgate.core.model.records import NOTHING_SET, PERHAPS_USED, Kind, Proposal, Reading
from nbgate.views import parts
from nbgate_widgets.card import Block, Text, Tone

GOES_TO, CALLS, READS, ALSO_BOUND, FILES, USES = "Goes to", "Calls", "Reads", "Also bound", "Files", "Uses"
NOT_BOUND, TAKE_CARE = "Not bound", "Take care"
_LABELS = (GOES_TO, CALLS, READS, ALSO_BOUND, FILES, USES, NOT_BOUND, TAKE_CARE)
_NEVER_FOLDED = (GOES_TO, NOT_BOUND, TAKE_CARE)
_OF_ITS = ", of its "  # In the name of what a step's verification or rollback uses.
_WITHHELD = (
    "What is withheld may be a secret, and is bound all the same. A value that a step has made is shown if the step "
    "prints it, or a snapshot has it."
)


@dataclass(frozen=True)
class Entry:
    """One thing that a step uses, as its card words it."""

    label: str
    name: str
    text: str
    reading: Reading | None = field(default=None, compare=False)


def of_steps(cells: Sequence[tuple[Sequence[Proposal], str]]) -> tuple[list[Entry], list[list[Entry]]]:
    """Return what all steps of several cells use, and what each cell's first step uses beyond that.

    A cell is its step, or one for each of its items, and a variable to leave out. What only some cells share is shown
    for the first, and named for the others.
    """
    steps = [(items[0], left_out) for items, left_out in cells]
    files = {one.name for step, _ in steps for one in step.readings if one.kind is Kind.FILE and not one.unreadable}
    each = [list(dict.fromkeys(_entries(step, left_out, files))) for step, left_out in steps]
    in_all = set(each[0]).intersection(*each[1:]) if len(each) > 1 else set()
    for items, left_out in cells:
        for item in items[1:] if in_all else ():
            in_all.intersection_update(_entries(item, left_out, files))
    first_in: dict[Entry, str] = {}
    own = []
    for (step, _), entries in zip(steps, each, strict=True):
        kept: list[Entry] = []
        repeated: dict[tuple[str, str], list[str]] = {}
        for one in (one for one in entries if one not in in_all):
            if one in first_in and one.label in (CALLS, READS, FILES):
                repeated.setdefault((one.label, first_in[one]), []).append(one.name)
            else:
                first_in[one] = step.id
                kept.append(one)
        kept += [Entry(label, "", f"As for {first}: {', '.join(names)}") for (label, first), names in repeated.items()]
        own.append(kept)
    return [one for one in each[0] if one in in_all], own


def _entries(step: Proposal, left_out: str, files: set[str]) -> Iterator[Entry]:
    """Yield a step's entries. `files` are those whose digest the card shows, and another would only puzzle."""
    inside = {one.name for one in step.readings if one.kind is Kind.CONTENTS and one.text != NOTHING_SET}
    for one in step.readings:
        used, _, role = one.name.partition(_OF_ITS)
        if one.kind is Kind.TARGET:
            yield Entry(ALSO_BOUND if one.text.endswith(PERHAPS_USED) else GOES_TO, one.name, parts.reading(one), one)
        elif one.kind is Kind.TOOL:
            yield Entry(USES, one.name, one.text, one)
        elif one.code and one.text:
            yield Entry(CALLS, one.name, one.text)
        elif one.kind is Kind.CONTENTS and role and used in files and one.text.startswith("digest "):
            yield Entry(FILES, one.name, f"{used}: bound for its {role} too")
        elif one.kind is Kind.FILE or _is_shown_as_a_value(one, inside, left_out):
            label = FILES if one.kind is Kind.FILE else READS
            yield Entry(NOT_BOUND if one.unreadable else label, one.name, parts.reading(one))
    for late in step.late:
        yield Entry(NOT_BOUND, late.name, f"{late.name}: known only at run time, set by cell {late.cell}")
    withheld = [_WITHHELD] if any(one.is_private for one in step.readings) else []
    yield from (Entry(TAKE_CARE, "", warning) for warning in (*step.warnings, *withheld))


def _is_shown_as_a_value(reading: Reading, inside: set[str], left_out: str) -> bool:
    """Tell whether to list a reading under Reads. An object whose contents are listed stands there by those."""
    if reading.kind is Kind.CONTENTS:
        return reading.name in inside
    return reading.kind is Kind.VARIABLE and bool(reading.text) and reading.name not in {*inside, left_out}


def rows(entries: Sequence[Entry]) -> dict[str, list[Block]]:
    """Draw entries as the rows of a card, by label."""
    return {label: _blocks(label, [one for one in entries if one.label == label]) for label in _LABELS}


def _blocks(label: str, entries: Sequence[Entry]) -> list[Block]:
    readings = [one.reading for one in entries if one.reading]
    block: Block | None
    if label == CALLS:
        return [parts.source(one.text) if one.name else Text(one.text) for one in entries]
    if label in (NOT_BOUND, TAKE_CARE):
        return [Text(one.text, Tone.WARN) for one in entries]
    if label == GOES_TO:
        block = parts.targets(readings)
    elif label == ALSO_BOUND:
        block = parts.within_reach(readings)
    elif label == USES:
        block = Text(parts.tools(readings)) if readings else None
    else:
        block = parts.entries(one.text for one in entries)
    return [block] if block else []


def to_fold(entries: Sequence[Entry], parameters: Sequence[Reading]) -> tuple[str, ...]:
    """Return the labels of the rows that may be folded. The values stay in view, unless all are parameters."""
    given = set(map(parts.reading, parameters))
    is_news = any(one.label == READS and one.name and one.text not in given for one in entries)
    return tuple(one for one in _LABELS if one not in _NEVER_FOLDED and not (one == READS and is_news))
