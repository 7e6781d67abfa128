"""Whether a step, or its rollback, has done what was approved: the verdict on the snapshots taken after it."""

from collections.abc import Sequence

from msgspec.structs import replace

from nbgate.core.model.events import Cause, Measured
from nbgate.core.model.records import Reading, Result
from nbgate.core.run import compare, outcome
from nbgate.core.run.machine import Run
from nbgate.core.values.diff import describe


def measure(run: Run, step: str, after: tuple[Reading, ...], load: compare.Load) -> Measured:
    """Compare the snapshots after a step with its baseline. Any `violations` fail the step."""
    state = run.steps[step]
    if run.undoes:
        changes = compare.between(state.baseline, after, load)
        return Measured(step, after, diff=describe(changes), violations=not_restored(run, step, after, load))
    changes = compare.between(baseline(run, step), after, load)
    earlier = outcome.earlier_attempt(run, step)
    strays = compare.step_strays(earlier, state.outline.footprint, state.baseline, after, load)
    blind = tuple(f"~ {one.name} cannot be read: {one.text}" for one in after if one.unreadable and not one.volatile)
    return Measured(
        step,
        after,
        diff=describe(changes),
        violations=describe(strays) or blind,
        strays=tuple(one.path for one in strays),
    )


def baseline(run: Run, step: str) -> tuple[Reading, ...]:
    """Return a started step's baseline. One that an earlier run of the chain started keeps that first baseline."""
    return outcome.first_baseline(run, step) or run.steps[step].baseline


def not_restored(run: Run, step: str, after: Sequence[Reading], load: compare.Load) -> tuple[str, ...]:
    """Return the differences that keep the rollback of a step from being proved."""
    state, undone = run.steps[step], outcome.progress(run)[step]
    return compare.rollback_violations(undone, state.outline.footprint, state.baseline, after, load)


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
    if run.undoes:
        cause, heading = Cause.NOT_RESTORED, f"The rollback of step {measured.step} ran, and is not proved:"
    else:
        cause, heading = Cause.FOOTPRINT, f"Step {measured.step} changed something outside its footprint:"
    return cause, "\n".join([heading, *measured.violations])
