"""Differences that do not void a grant, and that stay on the record: where a step went, or what it found."""

from collections.abc import Iterable, Sequence

from nbgate.core.model.records import Kind, Progress, Reading, StepStatus


def among(readings: Iterable[Reading]) -> tuple[Reading, ...]:
    """Return the readings of targets and environment variables that are compared."""
    return tuple(one for one in readings if one.kind is Kind.TARGET and (one.advisory or not one.volatile))


def unlike_approved(approved: Iterable[Reading], found: Iterable[Reading]) -> list[str]:
    """Describe each advisory reading that is not as it was approved."""
    now = {(one.kind, one.name): one for one in found}
    pairs = ((old, now.get((old.kind, old.name), old)) for old in approved if old.advisory)
    return [_difference(old, new, "when it was approved") for old, new in pairs if old.digest != new.digest]


def unlike_earlier(chain: Sequence[Progress], step: str, found: Iterable[Reading], *, undoing: bool) -> list[str]:
    """Describe each target that is not the one of the earlier runs.

    A rollback is held to its own step's. A resume is held to those of the last applied step that had one.
    """
    applied = [one for one in chain if one.status is not StepStatus.ROLLED_BACK and (one.step == step or not undoing)]
    earlier = {target.name: (one.step, target) for one in applied for target in one.targets}
    return [
        _difference(earlier[new.name][1], new, f"when step {earlier[new.name][0]} ran")
        for new in among(found)
        if new.name in earlier and earlier[new.name][1].digest != new.digest
    ]


def _difference(old: Reading, new: Reading, then: str) -> str:
    return f"{old.name}: {new.text}, but it was {old.text} {then}"
