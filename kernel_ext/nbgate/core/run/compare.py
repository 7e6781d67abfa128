"""Comparing readings: drift, the footprint test, and the proof of a rollback."""

import re
from collections.abc import Callable, Iterable, Sequence

from nbgate.core.model.records import Attempt, Kind, Progress, Reading, StepStatus
from nbgate.core.values import trees
from nbgate.core.values.diff import ABSENT, Change, diff, outside, touching
from nbgate.core.values.edits import up_to_a_list
from nbgate.core.values.ignoring import Ignored
from nbgate.core.values.keypaths import Pattern, parse_pattern
from nbgate.core.values.stretching import same_digest

Load = Callable[[str], trees.Tree]  # From a blob's name to its tree.
Pair = tuple[Reading, Reading]


def moved(expected: Iterable[Reading], actual: Iterable[Reading]) -> list[Pair]:
    """Return each expected reading that no longer holds, paired with the actual one.

    Matching is exact, and volatile readings are left out.
    """
    found = {(reading.kind, reading.name): reading for reading in actual}
    pairs = [(old, found.get((old.kind, old.name)) or _absent(old)) for old in expected if not old.volatile]
    return [(old, new) for old, new in pairs if not same_digest(old.digest, new.digest)]


def moved_targets(expected: Iterable[Reading], actual: Iterable[Reading]) -> list[Pair]:
    """Return the same for the snapshots that identify the system."""
    return moved((reading for reading in expected if reading.target), actual)


def moved_by_a_step(target: Reading, steps: Iterable[tuple[Progress, Sequence[str]]], undoing: str = "") -> bool:
    """Tell whether a step that declares it, such as a failover, has left the target so.

    `steps` are the chain's, with their footprints. Only those up to the one that is being undone count.
    """
    for step, footprint in steps:
        declares_it = any(pattern[0] == target.name for pattern in map(parse_pattern, footprint))
        if declares_it and step.status is not StepStatus.ROLLED_BACK and step.after and not moved([target], step.after):
            return True
        if step.step == undoing:
            break
    return False


def unapproved(approved: Iterable[Reading], actual: Iterable[Reading]) -> list[Pair]:
    """Return each thing that a step reads now and that its request does not name, paired with its absence.

    That is a new file that a pattern matches, say, or something that the release which filed the request did not bind.
    """
    named = {(reading.kind, reading.name) for reading in approved}
    return [(_absent(new), new) for new in actual if (new.kind, new.name) not in named and not new.volatile]


def _absent(other: Reading) -> Reading:
    """Return the reading that stands for this one where it is missing. It alone has no digest."""
    return Reading(kind=other.kind, name=other.name, digest="", text="not there", unreadable=True)


def snapshots(readings: Iterable[Reading]) -> tuple[Reading, ...]:
    """Return the snapshots among the readings."""
    return tuple(reading for reading in readings if reading.kind is Kind.SNAPSHOT)


def changes(pairs: Iterable[Pair], load: Load) -> list[Change]:
    """Return the differences within each pair of readings, path by path where both values are stored."""
    found: list[Change] = []
    for old, new in pairs:
        path = (old.name if old.kind is Kind.SNAPSHOT else f"{old.kind}:{old.name}",)
        inside = _inside(old, new, path, load)
        # Equal snapshots differ in their digests if one was read before a secret in it was known as one.
        if inside:
            found += inside
        elif not (old.blob and new.blob and old.kind is Kind.SNAPSHOT):
            found.append(Change(path, _label(old), _label(new)))
    return found


def _inside(old: Reading, new: Reading, path: tuple[str, ...], load: Load) -> list[Change]:
    if not (old.blob and new.blob) or old.is_private or new.is_private:
        return []
    ignored = ignored_by([old, new])
    before, after = ignored.apply(load(old.blob)), ignored.apply(load(new.blob))
    # What another runner has encrypted is one marker. Against that, all of a file would show as new.
    if old.kind is Kind.FILE and isinstance(before, str) and re.fullmatch(r"<secret \w+>", before):
        return []
    return diff(before, after, path)


def between(before: Iterable[Reading], after: Iterable[Reading], load: Load) -> list[Change]:
    """Return the changes from one set of readings to a later one."""
    return changes(still_compared(moved(before, after)), load)


def still_compared(pairs: Iterable[Pair]) -> list[Pair]:
    """Leave out the snapshots that an amendment has made `--volatile` since."""
    return [(old, new) for old, new in pairs if not (new.kind is Kind.SNAPSHOT and new.volatile)]


def tree_of(reading: Reading, load: Load) -> trees.Tree:
    """Load a reading's value, without the parts that it ignores."""
    return ignored_by([reading]).apply(load(reading.blob))


def ignored_by(readings: Iterable[Reading]) -> Ignored:
    """Return what any of these readings of one thing ignores. An amendment may have added to that."""
    return Ignored.together(Ignored(one.ignore, one.ignore_lines) for one in readings)


def _label(reading: Reading) -> trees.Tree:
    if not reading.digest:
        return ABSENT
    if reading.is_private:
        return f"{reading.text} ({reading.digest[-8:]})"
    return f"unreadable: {reading.text}" if reading.unreadable else reading.text or "a module or function"


def patterns(footprint: Sequence[str]) -> list[Pattern]:
    """Parse a footprint into path patterns. A step that declares no footprint may change any snapshot."""
    return [parse_pattern(path) for path in footprint] or [(None,)]


def strays(found: Sequence[Change], footprint: Sequence[str]) -> list[Change]:
    """Return the changes that lie outside the footprint."""
    return outside(found, patterns(footprint))


def standing_strays(attempt: Progress, footprint: Sequence[str], now: Sequence[Reading], load: Load) -> list[Change]:
    """Return what an earlier attempt was seen to change outside the footprint, and nobody has put back."""
    return strays(touching(between(attempt.baseline, now, load), attempt.strays), footprint)


def unexplained(
    step: Progress, footprint: Sequence[str], chain: Iterable[Progress], now: Sequence[Reading], load: Load
) -> list[Change]:
    """Return what differs from a step's baseline outside its footprint, and may be its doing or someone else's.

    There is such a doubt only where an attempt ended unseen, as it does when its kernel is killed.
    """
    last = step.all_attempts[-1]
    if last.after and not step.unexplained:
        return []
    readable = {reading.name for reading in now if not reading.unreadable}
    differs = strays(between([one for one in step.baseline if one.name in readable], now, load), footprint)
    doubted, known = list(step.unexplained), [*step.strays, *_disturbed_paths(step)]
    if not last.after:
        doubted += [change.path for change in _while_unseen(step.all_attempts, now, load)]
        undone = [one for one in chain if one.after and one.step != step.step and one.status is not StepStatus.VERIFIED]
        known += [path for one in undone for path in changed_paths(one, now, load)]
    return outside(touching(differs, doubted), known)


def _while_unseen(attempts: Sequence[Attempt], now: Sequence[Reading], load: Load) -> list[Change]:
    """Return what has changed since the last attempts began, which all ended unseen, except while other steps ran."""
    first = len(attempts) - 1
    while first and (attempts[first].continues or not attempts[first - 1].after):
        first -= 1
    starts = [one.before for one in attempts[first:]]
    ends = [one.after or following for one, following in zip(attempts[first:], [*starts[1:], now], strict=True)]
    return [change for start, end in zip(starts, ends, strict=True) for change in between(start, end, load)]


def before_later_steps(step: Progress, doubts: list[Change], chain: Sequence[Progress], load: Load) -> list[Change]:
    """Return a step's unexplained changes as the next step found them, where later steps have changed them again."""
    later = chain[[one.step for one in chain].index(step.step) + 1 :]
    shown: list[Change] = []
    for one in later:
        if doubts and one.after and one.status is not StepStatus.ROLLED_BACK:
            again = [change.path for change in touching(doubts, changed_paths(one, (), load))]
            shown += touching(between(step.baseline, one.baseline, load), again)
            doubts = outside(doubts, again)
    return [*shown, *doubts]


def back_at_baseline(step: Progress, doubts: Iterable[Change], now: Sequence[Reading], load: Load) -> list[Pattern]:
    """Return the paths of those unexplained changes that are gone `now`."""
    paths: list[Pattern] = [change.path for change in doubts]
    differs = between(step.baseline, now, load) if paths else []
    return [path for path in paths if not touching(differs, [path])]


def retry_strays(
    earlier: Progress, footprint: Sequence[str], before: Sequence[Reading], after: Sequence[Reading], load: Load
) -> list[Change]:
    """Return what a retry has changed outside the footprint. Putting back what an earlier attempt broke is no fault."""
    blamed: list[Pattern] = [change.path for change in standing_strays(earlier, footprint, before, load)]
    return outside(strays(between(before, after, load), footprint), blamed + _disturbed_paths(earlier))


def still_disturbed(step: Progress, now: Sequence[Reading], load: Load) -> list[Change]:
    """Return what retries and rollbacks of a step have moved outside its footprint, and nobody has put back."""
    return [change for one in step.disturbed for change in touching(between(one.before, now, load), one.paths)]


def _disturbed_paths(step: Progress) -> list[Pattern]:
    return [path for one in step.disturbed for path in one.paths]


def changed_paths(step: Progress, now: Sequence[Reading], load: Load) -> list[Pattern]:
    """Return the paths that changed from a step's first baseline to its end, or to `now` if nobody saw that."""
    return [change.path for change in between(step.baseline, step.after or now, load)]


def changed_places(finished: Progress, load: Load) -> list[Pattern]:
    """Return the paths that a step changed. Later steps may shift a list, so a position stands for all of it."""
    places: list[Pattern] = []
    for old, new in moved(finished.baseline, finished.after):
        tree = tree_of(new, load) if new.blob else ABSENT
        places += [(one.path[0], *up_to_a_list(tree, one.path[1:])) for one in changes([(old, new)], load)]
    return places


def overwritten(
    step: Progress,
    footprint: Sequence[str],
    later: Iterable[tuple[Progress, Sequence[str]]],
    now: Sequence[Reading],
    load: Load,
) -> list[Change]:
    """Return what has changed again in a finished step's result, and not by the `later` steps with their footprints.

    Its result is what it changed, and each single value that its footprint names, which it may have found set.
    """
    since, declared = between(step.after, now, load), patterns(footprint)
    named = [change.path for change in since if change.path in declared]
    found = touching(since, [*changed_paths(step, now, load), *named])
    for other, allowed in later:
        its_own = _own_changes(other, allowed, now, load)
        found = [change for change in found if not touching([change], [one.path for one in its_own])]
    return found


def superseding(
    step: Progress, later: Iterable[tuple[Progress, Sequence[str]]], now: Sequence[Reading], load: Load
) -> list[str]:
    """Return those of the `later` steps, given with their footprints, that have changed a finished step's result."""
    result = changed_paths(step, now, load)
    return [other.step for other, allowed in later if touching(_own_changes(other, allowed, now, load), result)]


def _own_changes(step: Progress, footprint: Sequence[str], now: Sequence[Reading], load: Load) -> list[Change]:
    return touching(between(step.baseline, step.after or now, load), patterns(footprint) + list(step.strays))


def not_restored(undone: Progress, footprint: Sequence[str], after: Sequence[Reading], load: Load) -> list[Change]:
    """Return what a rollback has left different from the step's baseline, within the footprint.

    What the step was seen to change counts as its footprint too, declared or not.
    """
    return touching(between(undone.baseline, after, load), patterns(footprint) + list(undone.strays))


def rollback_strays(
    undone: Progress, footprint: Sequence[str], before: Sequence[Reading], after: Sequence[Reading], load: Load
) -> list[Change]:
    """Return what a rollback moved besides the step's own part, and besides what an earlier one had disturbed."""
    taken = {reading.name for reading in undone.baseline}  # One that was added since cannot tell whose a change is.
    readable = [reading for reading in before if reading.name in taken and not reading.unreadable]
    allowed = patterns(footprint) + list(undone.strays) + _disturbed_paths(undone)
    return outside(between(readable, after, load), allowed)
