"""Comparing readings: drift, the footprint test, and the proof of a rollback."""

from collections.abc import Callable, Iterable, Sequence

from nbgate.core.model.records import Kind, Progress, Reading
from nbgate.core.values import trees
from nbgate.core.values.diff import Change, describe, diff, outside, touching
from nbgate.core.values.keypaths import Pattern, parse_pattern

Load = Callable[[str], trees.Tree]  # From a blob's name to its tree.
Pair = tuple[Reading, Reading]


def moved(expected: Iterable[Reading], actual: Iterable[Reading]) -> list[Pair]:
    """Each expected reading that no longer holds, with what stands in its place. Matching is exact."""
    found = {(reading.kind, reading.name): reading for reading in actual}
    pairs = [
        (old, found.get((old.kind, old.name)) or Reading(old.kind, old.name, "", "not there", unreadable=True))
        for old in expected
        if not old.volatile
    ]
    return [(old, new) for old, new in pairs if old.digest != new.digest]


def snapshots(readings: Iterable[Reading]) -> tuple[Reading, ...]:
    return tuple(reading for reading in readings if reading.kind is Kind.SNAPSHOT)


def changes(pairs: Iterable[Pair], load: Load) -> list[Change]:
    found = []
    for old, new in pairs:
        path = (old.name if old.kind is Kind.SNAPSHOT else f"{old.kind}:{old.name}",)
        inside = diff(_compared(old, load), _compared(new, load), path) if old.blob and new.blob else []
        # Equal values differ in their digests if one was read before a secret in it was known as one.
        if inside or not (old.blob and new.blob and old.kind is Kind.SNAPSHOT):
            found += inside or [Change(path, _label(old), _label(new))]
    return found


def between(before: Iterable[Reading], after: Iterable[Reading], load: Load) -> list[Change]:
    return changes(moved(before, after), load)


def _compared(reading: Reading, load: Load) -> trees.Tree:
    return trees.without(load(reading.blob), [parse_pattern(path) for path in reading.ignore])


def _label(reading: Reading) -> str:
    return f"unreadable: {reading.text}" if reading.unreadable else reading.text or "a module or function"


def patterns(footprint: Sequence[str]) -> list[Pattern]:
    """A step that declares no footprint may change any snapshot."""
    return [parse_pattern(path) for path in footprint] or [(None,)]


def strays(found: Sequence[Change], footprint: Sequence[str]) -> list[Change]:
    return outside(found, patterns(footprint))


def standing_strays(
    attempt: Progress, footprint: Sequence[str], before: Sequence[Reading], now: Sequence[Reading], load: Load
) -> list[Change]:
    """What an earlier attempt changed outside the footprint, and still differs from the first baseline.

    Where nobody saw the state after that attempt, all that differed `before` the retry is laid at its door.
    """
    paths: list[Pattern] = list(attempt.strays)
    if not attempt.after:
        paths += [change.path for change in strays(between(attempt.baseline, before, load), footprint)]
    return strays(touching(between(attempt.baseline, now, load), paths), footprint)


def step_strays(
    earlier: Progress | None, footprint: Sequence[str], before: Sequence[Reading], after: Sequence[Reading], load: Load
) -> list[Change]:
    """A retry answers for its own changes and for the first attempt's, but not for what others did in between."""
    own = strays(between(before, after, load), footprint)
    if earlier is None:
        return own
    # Putting back what the first attempt broke is no new fault.
    blamed: list[Pattern] = [change.path for change in standing_strays(earlier, footprint, before, before, load)]
    return [*standing_strays(earlier, footprint, before, after, load), *outside(own, blamed)]


def rollback_violations(
    undone: Progress, footprint: Sequence[str], before: Sequence[Reading], after: Sequence[Reading], load: Load
) -> tuple[str, ...]:
    """Empty only if the footprint equals its baseline again and nothing else moved.

    What the step really changed counts as its footprint too, declared or not. Where nobody saw the
    state after the step, whatever differs from the baseline may go back to it.
    """
    strayed: list[Pattern] = [c.path for c in between(undone.baseline, undone.after or before, load)]
    declared = patterns(footprint)
    left = touching(between(undone.baseline, after, load), declared + strayed if undone.after else declared)
    readable = [reading for reading in before if not reading.unreadable]
    disturbed = outside(between(readable, after, load), declared + strayed)
    return (
        *(("  Not back at the baseline (baseline → now):", *describe(left)) if left else ()),
        *(("  Moved by the rollback, outside the footprint:", *describe(disturbed)) if disturbed else ()),
    )
