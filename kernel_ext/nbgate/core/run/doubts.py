"""What a verified step leaves in doubt. Each doubt is an open item, and an unproved step needs a person's word."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from nbgate.core.model.records import NO_CELL, PROOF, Obligation, Progress, StepStatus
from nbgate.core.runbook.items import group_of, listed

_UNMOVED = "nothing in its declared footprint changed while it ran"
_UNPROVED = f"{_UNMOVED}, and its verification was never seen to fail, so nothing shows that it did anything"
_ADOPTED = "it was taken as already in effect, by a verification that was never seen to fail"


def about_a_step(*, unmoved: bool, adopted: bool, seen_to_fail: bool) -> tuple[str, ...]:
    """Return the doubts about a step whose verification has passed. Each completes "Step ID: "."""
    found = []
    if adopted and not seen_to_fail:
        found.append(_ADOPTED)
    if unmoved:
        found.append(_UNMOVED if seen_to_fail else _UNPROVED)
    return tuple(found)


def still_in_effect(cell: int) -> str:
    """Return the doubt about a rollback that has restored the snapshots, and not what a verification looks at."""
    return f"it may still be in effect, since the verification in cell {cell} still passes after its rollback"


def left_running(process: str) -> str:
    """Return the doubt about a process that a verification may have relied on, and that does not outlive the kernel."""
    return f"it left {process} running, which ends with the run's kernel"


def lost_at_a_stop(steps: Sequence[str]) -> str:
    """Say what becomes of these steps' uncommitted writes, if the run stops to wait for a person."""
    return (
        f"What step {listed(steps)} wrote to a database is lost if its kernel ends before a commit, and a resume "
        "writes it again. Run with --wait, so that one kernel lasts until the commit, or add commit() to that step."
    )


def awaiting_review(chain: Iterable[Progress], *, undoing: bool = False) -> list[str]:
    """Return the applied steps that nothing has proved, or with `undoing` the undone ones."""
    status = StepStatus.ROLLED_BACK if undoing else StepStatus.VERIFIED
    return [one.step for one in chain if one.needs_review and one.status is status]


def to_undo_again(chain: Mapping[str, Progress], only: str, corrected: Collection[str]) -> list[str]:
    """Return the undone steps that a rollback takes up again, since the first one is in doubt.

    They are those that `only` names. Without it they are those whose rollback cell is `corrected`.
    """
    undone = [one for one in chain.values() if one.status is StepStatus.ROLLED_BACK]
    if not only:
        undone = [one for one in undone if group_of(one.step) in corrected]
    return [one.step for one in undone if one.is_in_doubt and only in ("", one.step, group_of(one.step))]


def obligations(unproved: Iterable[str], *, undoing: bool = False) -> list[Obligation]:
    """Return what a person must attest to before a run with these unproved steps, or rollbacks, is DONE."""
    groups: dict[str, list[str]] = {}
    for name in unproved:
        groups.setdefault(PROOF + group_of(name), []).append(name)  # The items of a step share one.
    text = "Step {} is not proved. Look whether the change is in effect, and say what you saw."
    if undoing:
        text = "The rollback of step {} is not proved. Look whether the change is gone, and say what you saw."
    return [Obligation(key, NO_CELL, text.format(listed(names))) for key, names in groups.items()]
