"""A request's notices: the most urgent first, and no change shown twice."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from nbgate.core.model.records import Notice
from nbgate_widgets.card import Block, Diff, Section, Text, Tone

REPLACES = "Changed since request "  # Starts the title of what has moved while a request was still open.
_ONE_LINE = re.compile(r"~ (?P<place>.+?): (?P<old>.*) → (?P<new>.*)")
_OPPOSITE = {"+": "-", "-": "+"}

_Change = tuple[str, ...]  # The lines that describe one place.


def sections(notices: Iterable[Notice]) -> list[Section]:
    """Draw the notices in the order in which to read them: drift, the other warnings, and then the rest."""
    drawn, earlier = [], list[tuple[str, _Change]]()
    for notice in sorted(notices, key=_urgency):
        changes = _changes(notice.diff)
        diff = _without_repeats(changes, earlier)
        earlier += [(notice.title, change) for change in changes]
        text: list[Block] = [Text(notice.text)] if notice.text else []
        blocks = (*diff, *text) if _shows_drift(notice) else (*text, *diff)
        drawn.append(Section(notice.title, blocks, Tone.WARN if notice.warning else Tone.ASK, leads=True))
    return drawn


def _shows_drift(notice: Notice) -> bool:
    return notice.is_drift or notice.title.startswith(REPLACES)


def _urgency(notice: Notice) -> tuple[bool, bool, bool]:
    """Return a key to sort by. Of the other warnings the short ones come first, so that no long diff buries them."""
    is_long = not notice.diff if _shows_drift(notice) else bool(notice.diff)
    return not notice.warning, not _shows_drift(notice), is_long


def _changes(diff: Sequence[str]) -> list[_Change]:
    """Split a diff before each place that has changed. Lines of `+` and `-` stay with the place above them."""
    found: list[list[str]] = []
    for line in diff:
        if line.startswith("~ ") or not found:
            found.append([])
        found[-1].append(line)
    return [tuple(lines) for lines in found]


def _gist(change: _Change, *, reverse: bool = False) -> Counter[tuple[str, ...]]:
    """Return what a change says, whatever the order of its lines. With `reverse`, what taking it back would say."""
    said: Counter[tuple[str, ...]] = Counter()
    for line in change:
        if found := _ONE_LINE.fullmatch(line):
            said[found.group("place", "new", "old") if reverse else found.group("place", "old", "new")] += 1
        elif line.startswith(("+", "-", "~")):
            said[_OPPOSITE.get(line[0], line[0]) if reverse else line[0], line[1:]] += 1
    return said


def _repeats(change: _Change, earlier: Sequence[tuple[str, _Change]]) -> Iterator[str]:
    """Yield a sentence that can stand for a change, for each notice that has shown it or its reverse."""
    if not change[0].startswith("~ "):
        return
    place = found["place"] if (found := _ONE_LINE.fullmatch(change[0])) else change[0][2:].removesuffix(":")
    for title, other in (pair for pair in earlier if pair[1][0].startswith(f"~ {place}:")):
        if _gist(change) == _gist(other):
            yield f"{place}: as under “{title}”."
        elif _gist(change) == _gist(other, reverse=True):
            yield f"{place}: the reverse of what is under “{title}”."


def _without_repeats(changes: Sequence[_Change], earlier: Sequence[tuple[str, _Change]]) -> list[Block]:
    """Draw a diff, with a pointer in the place of what was shown before. A single line among new ones stays."""
    pointers = [next(_repeats(change, earlier), "") for change in changes]
    if not all(pointers):
        pointers = [pointer if len(change) > 1 else "" for pointer, change in zip(pointers, changes, strict=True)]
    lines = tuple(line for pointer, change in zip(pointers, changes, strict=True) if not pointer for line in change)
    blocks: list[Block] = [Diff(lines)] if lines else []
    return [*blocks, *(Text(pointer) for pointer in pointers if pointer)]
