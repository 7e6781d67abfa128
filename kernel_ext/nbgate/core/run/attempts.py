"""A step's own part in what has changed since its baseline: what moved while it, or its rollback, was running."""

import itertools
from collections.abc import Iterator, Sequence

from nbgate.core.model.records import Attempt, Progress, Reading
from nbgate.core.run import compare
from nbgate.core.values import edits
from nbgate.core.values.diff import Change
from nbgate.core.values.keypaths import KeyPath


def then(step: Progress, before: tuple[Reading, ...], after: tuple[Reading, ...]) -> tuple[Attempt, ...]:
    """Return a step's attempts so far, and one more."""
    return (*(step.attempts or [Attempt(step.baseline, step.after)]), Attempt(before, after))


def not_its_doing(attempts: Sequence[Attempt], load: compare.Load) -> list[KeyPath]:
    """Return the places that differ from the first attempt's start to the last one's end, through none of them.

    An attempt that nobody saw end answers for all that happened until the next one. What cannot be read at the end
    may be anyone's doing.
    """
    ends = [*(one.after or later.before for one, later in itertools.pairwise(attempts)), attempts[-1].after]
    own = edits.total(edit for one, end in zip(attempts, ends, strict=True) for edit in _edits(one.before, end, load))
    readable = {one.name for one in ends[-1] if not one.unreadable}
    baseline = [one for one in attempts[0].before if one.name in readable]
    return edits.not_caused_by(own, edits.total(_edits(baseline, ends[-1], load)))


def _edits(
    before: Sequence[Reading], after: Sequence[Reading], load: compare.Load
) -> Iterator[tuple[KeyPath, edits.Edit]]:
    for old, new in compare.moved(before, after):
        if old.blob and new.blob:
            yield from edits.edits(compare.tree_of(old, load), compare.tree_of(new, load), (old.name,))
        else:
            yield from edits.edits(old.digest, new.digest, (old.name,))


def in_between(attempts: Sequence[Attempt], load: compare.Load) -> list[Change]:
    """Return what was seen to change from the end of each attempt to the start of the next."""
    pairs = itertools.pairwise(attempts)
    return [change for one, later in pairs for change in compare.between(one.after, later.before, load)]
