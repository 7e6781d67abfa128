"""Whether a step, or its rollback, has done what was approved: the verdict on the snapshots taken after it."""

from collections.abc import Sequence

from msgspec.structs import replace

from nbgate.core.model.events import Cause, Measured
from nbgate.core.model.records import Reading, Result, StepStatus
from nbgate.core.run import compare, outcome
from nbgate.core.run.machine import Run
from nbgate.core.values.diff import Change, describe, outside, touching

_NOT_BACK = "Not back at the baseline (baseline → now):"
_STILL_DISTURBED = "Moved by an earlier rollback, and not put back (before it → now):"


def measure(run: Run, step: str, after: tuple[Reading, ...], load: compare.Load) -> Measured:
    """Compare the snapshots after a step with its baseline. Any `violations` fail the step."""
    state = run.steps[step]
    if run.undoes:
        return _measure_rollback(run, step, after, load)
    changes = compare.between(baseline(run, step), after, load)
    earlier = outcome.earlier_attempt(run, step)
    strays = compare.step_strays(earlier, state.outline.footprint, state.baseline, after, load)
    disturbed = compare.still_disturbed(earlier, after, load) if earlier else []
    if earlier:  # Since the first baseline, others may have changed what lies outside the footprint.
        changes = [*touching(changes, compare.patterns(state.outline.footprint)), *strays]
        changes = list({change.path: change for change in changes}.values())
    blind = tuple(f"~ {one.name} cannot be read: {one.text}" for one in after if one.unreadable and not one.volatile)
    return Measured(
        step,
        after,
        diff=describe(changes),
        violations=(*describe(strays), *_under(_STILL_DISTURBED, disturbed)) or blind,
        strays=tuple(one.path for one in strays),
    )


def _measure_rollback(run: Run, step: str, after: tuple[Reading, ...], load: compare.Load) -> Measured:
    """Judge a rollback. It is proved if the footprint is at its baseline, and no rollback moved anything else."""
    state, chain = run.steps[step], outcome.progress(run)
    undone, footprint = chain.pop(step), state.outline.footprint
    strays = compare.rollback_strays(undone, footprint, state.baseline, after, load)
    violations = (
        *_under(_NOT_BACK, compare.not_restored(undone, footprint, state.baseline, after, load)),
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
        strays=tuple(one.path for one in lasting),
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
            "What a rollback has moved must be put back, by hand or by a corrected rollback cell, before the step can "
            "count as undone. If it is to stay, close the run."
        )
    return Cause.NOT_RESTORED, "\n".join(lines)
