"""Whether a step, or its rollback, has done what was approved: the verdict on the snapshots taken after it."""

from collections.abc import Sequence

from msgspec.structs import replace

from nbgate.core.model.events import Cause, Measured
from nbgate.core.model.records import Reading, Result, StepStatus
from nbgate.core.run import compare, outcome
from nbgate.core.run.machine import Run
from nbgate.core.values.diff import Change, describe, outside, touching

_NOT_BACK = "Not back at the baseline (baseline → now):"
_STILL_DISTURBED = "Moved by an earlier attempt, and not put back (before it → now):"


def measure(run: Run, step: str, after: tuple[Reading, ...], load: compare.Load) -> Measured:
    """Compare the snapshots after a step with its baseline. Any `violations` fail the step."""
    state = run.steps[step]
    if run.undoes:
        return _measure_rollback(run, step, after, load)
    changes = compare.between(baseline(run, step), after, load)
    footprint, earlier = state.outline.footprint, outcome.earlier_attempt(run, step)
    blind = tuple(f"~ {one.name} cannot be read: {one.text}" for one in after if one.unreadable and not one.volatile)
    if earlier is None:
        strays = compare.strays(changes, footprint)
        return Measured(
            step, after, diff=describe(changes), violations=describe(strays) or blind, strays=_paths(strays)
        )
    # A retry answers for its own changes and for those of earlier attempts, but not for what others did in between.
    standing = compare.standing_strays(earlier, footprint, after, load)
    doubts = compare.unexplained(earlier, footprint, run.opened.inherited, state.baseline, load)
    own = compare.retry_strays(earlier, footprint, state.baseline, after, load)
    own = outside(own, compare.back_at_baseline(earlier, doubts, after, load))
    disturbed = _under(_STILL_DISTURBED, compare.still_disturbed(earlier, after, load))
    shown = {change.path: change for change in (*touching(changes, compare.patterns(footprint)), *standing, *own)}
    return Measured(
        step,
        after,
        diff=describe(list(shown.values())),
        violations=(*describe([*standing, *own]), *disturbed) or blind,
        strays=_paths(standing),
        disturbed=_paths(own),
        unexplained=_paths(doubts),
    )


def _paths(changes: Sequence[Change]) -> tuple[tuple[str, ...], ...]:
    return tuple(change.path for change in changes)


def _measure_rollback(run: Run, step: str, after: tuple[Reading, ...], load: compare.Load) -> Measured:
    """Judge a rollback. It is proved if the footprint is at its baseline, and no rollback moved anything else."""
    state, chain = run.steps[step], outcome.progress(run)
    undone, footprint = chain.pop(step), state.outline.footprint
    # What could not be read before the rollback is first seen after it.
    readable = [one for one in state.baseline if not one.unreadable]
    first_seen = list({one.name: one for one in (*after, *readable)}.values())
    doubts = compare.unexplained(undone, footprint, chain.values(), first_seen, load)
    strays = compare.rollback_strays(undone, footprint, state.baseline, after, load)
    strays = outside(strays, compare.back_at_baseline(undone, doubts, after, load))
    violations = (
        *_under(_NOT_BACK, compare.not_restored(undone, footprint, after, load)),
        *_under("Moved by the rollback, outside the footprint:", strays),
        *_under(_STILL_DISTURBED, compare.still_disturbed(undone, after, load)),
    )
    # What another applied step has changed is for that step's own rollback to prove.
    applied = [one for one in chain.values() if strays and one.after and one.status is not StepStatus.ROLLED_BACK]
    lasting = outside(strays, [path for one in applied for path in compare.changed_paths(one, after, load)])
    return Measured(
        step,
        after,
        diff=describe(compare.between(state.baseline, after, load)),
        violations=violations,
        disturbed=_paths(lasting),
        unexplained=_paths(doubts),
    )


def _under(heading: str, changes: Sequence[Change]) -> tuple[str, ...]:
    return (f"  {heading}", *describe(changes)) if changes else ()


def baseline(run: Run, step: str) -> tuple[Reading, ...]:
    """Return a started step's baseline. One that an earlier run of the chain started keeps that first baseline."""
    return outcome.first_baseline(run, step) or run.steps[step].baseline


def snapshots_prove_nothing(run: Run, measured: Measured, load: compare.Load) -> bool:
    """Tell whether this is a rollback where no snapshot saw either the step or its undoing change anything."""
    if not run.undoes or measured.violations or measured.diff:
        return False
    after_the_step = outcome.progress(run)[measured.step].after or measured.snapshots
    return not compare.between(baseline(run, measured.step), after_the_step, load)


def by_verifications(measured: Measured, results: Sequence[Result]) -> Measured:
    """Judge such a rollback by the verifications that failed before the step, which must now fail again."""
    if passing := [result.cell for result in results if result.passed]:
        violation = f"  The verification in cell {passing[0]} still passes, so the step is in effect."
        return replace(measured, violations=(violation,))
    if any(not result.crashed for result in results):
        return measured
    return replace(measured, caveat="No snapshot saw this step change anything, so nothing proves that it is undone.")


def failure(run: Run, measured: Measured) -> tuple[Cause, str]:
    """Return the cause and the message with which a step's violations end the run."""
    if not run.undoes:
        heading = f"Step {measured.step} changed something outside its footprint:"
        return Cause.FOOTPRINT, "\n".join([heading, *measured.violations])
    lines = [f"The rollback of step {measured.step} ran, and is not proved:", *measured.violations]
    if outcome.progress(run)[measured.step].disturbed:
        lines.append(
            "What was moved outside the footprint must be put back, by hand or by a corrected rollback cell, "
            "before the step can count as undone. If it is to stay, close the run."
        )
    return Cause.NOT_RESTORED, "\n".join(lines)
