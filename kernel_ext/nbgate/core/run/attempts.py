"""A step's own part in what has changed since its baseline: what moved while it, or its rollback, was running."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from nbgate.core.model.records import Attempt, Progress, Reading, StepStatus
from nbgate.core.run import compare
from nbgate.core.values import edits
from nbgate.core.values.diff import Change, outside, touching
from nbgate.core.values.keypaths import KeyPath
from nbgate.core.values.trees import Tree


def then(step: Progress, before: tuple[Reading, ...], after: tuple[Reading, ...]) -> tuple[Attempt, ...]:
    """Return a step's attempts so far, and one more."""
    *earlier, last = step.all_attempts
    return (*earlier, replace(last, cut_short=step.status is StepStatus.UNKNOWN), Attempt(before, after))


def excluding(step: Progress, other: Attempt) -> Progress:
    """Return a step that does not answer for what changed while an `other` step, or its rollback, was running.

    Only one that nobody saw end would, so its last attempt is split around the other's.
    """
    *earlier, last = step.all_attempts
    blind = any(one.is_blind for one in other.after)
    if last.after or step.status is StepStatus.ROLLED_BACK or blind:
        return step
    return replace(step, attempts=(*earlier, replace(last, after=other.before), Attempt(other.after, continues=True)))


def own_and_others(
    changes: Sequence[Change], attempts: Sequence[Attempt], load: compare.Load
) -> tuple[list[Change], list[Change]]:
    """Part the changes since a step's baseline into those that it may have made, and those that it did not make."""
    places = _not_its_doing(attempts, load) if changes else set()
    own, others = list[Change](), list[Change]()
    for change in changes:
        is_within = any(change.path[:length] in places for length in range(1, len(change.path) + 1))
        (others if is_within else own).append(change)
    return own, others


def still_changed(step: Progress, footprint: Sequence[str], now: tuple[Reading, ...], load: compare.Load) -> bool:
    """Tell whether something that may be the step's own doing differs from its baseline."""
    own, _ = own_and_others(compare.not_restored(step, footprint, now, load), then(step, now, now), load)
    return bool(own or compare.still_disturbed(step, now, load))


def rollback_goal(
    undoing: Iterable[tuple[Progress, Sequence[str]]], now: tuple[Reading, ...], load: compare.Load
) -> tuple[list[Change], list[Change]]:
    """Return what undoing these steps, each with its footprint and in this order, is to change, and what it may leave.

    Each step puts back its own part, to its own baseline. Where two changed one place, the one undone last decides.
    """
    goal: list[Change] = []
    rest: dict[KeyPath, Change] = {}
    theirs: set[KeyPath] = set()
    for undone, footprint in undoing:
        tries, within = then(undone, now, now), compare.patterns(footprint) + list(undone.strays)
        taken = {one.name for one in undone.baseline}  # An amendment may have added a snapshot since.
        to_baseline = compare.between([one for one in now if one.name in taken], undone.baseline, load)
        own, others = own_and_others(touching(to_baseline, within), tries, load)
        touched = [edits.shown(path) for path in _own_edits(tries, load)[0]]
        decided = touching(touching(goal, within), [*touched, *(change.path for change in own)])
        goal = [*own, *outside(goal, [change.path for change in decided])]
        rest |= {one.path: Change(one.path, one.after, one.before) for one in others}
        theirs.update(touched)
    return goal, outside(rest.values(), list(theirs))


def _not_its_doing(attempts: Sequence[Attempt], load: compare.Load) -> set[KeyPath]:
    """Return the places that differ from the first attempt's start to the last one's end, through none of them.

    What cannot be read at the end may be anyone's doing.
    """
    history = _History(attempts, load)
    own, last = edits.settled(*_own_edits(attempts, load)), attempts[-1]
    readable = {one.name for one in last.after if not one.unreadable}
    baseline = [one for one in attempts[0].before if one.name in readable]
    return edits.not_caused_by(own, history.between(baseline, last.after))


def perhaps_undone_twice(attempts: Sequence[Attempt], load: compare.Load) -> bool:
    """Tell whether the attempts took back something that someone else seems to have taken back between them."""
    own, perhaps_put_back = _own_edits(attempts, load)
    both = edits.total([*own.items(), *perhaps_put_back.items()])
    return bool(edits.shared(both, perhaps_put_back))


def _own_edits(attempts: Sequence[Attempt], load: compare.Load) -> tuple[edits.Edits, edits.Edits]:
    """Return the sum of the attempts' edits, and what others have perhaps put back of them.

    Among other changes, a line like the step's may as well be someone else's. What was certainly put back is in the
    sum. An attempt that nobody saw end answers for all that happened until the next one.
    """
    history = _History(attempts, load)
    own: edits.Edits = {}
    perhaps_put_back: edits.Edits = {}
    for one, later in itertools.pairwise(attempts):
        own = edits.total([*own.items(), *history.between(one.before, one.after or later.before).items()])
        meanwhile = history.between(one.after, later.before)
        for path, put_back in edits.taking_back(own, meanwhile).items():
            tally = own if put_back == meanwhile[path] else perhaps_put_back
            tally.setdefault(path, edits.Edit()).update(put_back)
    last = attempts[-1]
    return edits.total([*own.items(), *history.between(last.before, last.after).items()]), perhaps_put_back


def overwritten(attempts: Sequence[Attempt], load: compare.Load) -> tuple[KeyPath, ...]:
    """Return the places at which the last attempt took back what had changed between the attempts."""
    history, last = _History(attempts, load), attempts[-1]
    gaps = [(history.between(one.after, later.before), later.before) for one, later in itertools.pairwise(attempts)]
    summed = edits.total(edit for gap, _ in gaps for edit in gap.items())
    if not (meanwhile := {path: edit for path, edit in summed.items() if any(edit.values())}):
        return ()
    places = edits.overwritten(meanwhile, history.between(last.before, last.after))
    left_in = {path: number for number, (gap, _) in enumerate(gaps) for path in gap}
    since = {number: history.between(gaps[number][1], last.after) for number in {left_in[path] for path in places}}
    # Nothing is lost where a place ends as the others left it.
    lost = (path for path in places if any(path[:length] in since[left_in[path]] for length in range(len(path) + 1)))
    return tuple(dict.fromkeys(map(edits.shown, lost)))


def reinstated(undone: Sequence[Progress], attempts: Sequence[Attempt], load: compare.Load) -> tuple[str, ...]:
    """Return those of the `undone` steps whose change stands again, now that another step is rolled back.

    `attempts` are that step's. The change may have come back in any after the first, or by hand between them.
    """
    history = _History([*attempts, *(Attempt(one.baseline, one.after) for one in undone)], load)
    now = attempts[-1].after
    later = [one for one in attempts[1:] if not one.continues]
    brought = [history.between(one.before, now) for one in later] if undone else []

    def is_back(step: Progress) -> bool:
        made = history.between(step.baseline, step.after)
        back = [edit for since in brought if (edit := edits.in_effect(made, since))]
        return any(edits.shared(edit, history.between(step.baseline, now)) for edit in back)

    return tuple(one.step for one in undone if one.after and is_back(one))


class _History:
    """The snapshots around some attempts. The edits between any two of them can be added up."""

    def __init__(self, attempts: Sequence[Attempt], load: compare.Load) -> None:
        self._load = load
        every = [one for each in attempts for one in (*each.before, *each.after)]
        self._readings = {(one.name, one.blob): one for one in every}
        names = {one.name for one in every}
        self._ignored = {name: compare.ignored_by(one for one in every if one.name == name) for name in names}
        self._versions = edits.Versions(self._trees_of)

    def _trees_of(self, name: str) -> Iterator[Tree]:
        return (self._tree(one) for one in self._readings.values() if one.name == name and one.blob)

    def _tree(self, reading: Reading) -> Tree:
        return self._ignored[reading.name].apply(self._load(reading.blob))

    def between(self, before: Sequence[Reading], after: Sequence[Reading]) -> edits.Edits:
        found: list[tuple[KeyPath, edits.Edit]] = []
        for old, new in compare.still_compared(compare.moved(before, after)):
            if old.blob and new.blob:
                found += edits.edits(self._tree(old), self._tree(new), (old.name,), self._versions)
            else:
                found.append(((old.name,), edits.replacement(old.digest, new.digest)))
        return edits.total(found)


def one_by_one(attempts: Sequence[Attempt], load: compare.Load) -> list[list[Change]]:
    """Return what each attempt changed. One that nobody saw end answers for all until the next."""
    ends = [*(one.after or later.before for one, later in itertools.pairwise(attempts)), attempts[-1].after]
    each: list[list[Change]] = []
    for one, end in zip(attempts, ends, strict=True):
        so_far = each.pop() if one.continues else []
        each.append([*so_far, *compare.between(one.before, end, load)])
    return each


def in_between(attempts: Sequence[Attempt], load: compare.Load) -> list[Change]:
    """Return what was seen to change from the end of each attempt to the start of the next."""
    pairs = itertools.pairwise(attempts)
    return [change for one, later in pairs for change in compare.between(one.after, later.before, load)]


def perhaps_late(left: Sequence[Change], attempts: Sequence[Attempt], load: compare.Load) -> bool:
    """Tell whether some of what is `left` came after an attempt that was cut short, and so may be its effect."""
    since = list(itertools.dropwhile(lambda one: not one.cut_short, attempts))
    return bool(touching(left, [change.path for change in in_between(since, load)]))
