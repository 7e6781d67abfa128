"""Whether a step, or its rollback, has done what was approved: the verdict on the snapshots taken after it."""

from collections.abc import Sequence

from msgspec.structs import replace

from nbgate.core.model.events import Cause, Measured
from nbgate.core.model.records import Progress, Reading, Result, StepStatus
from nbgate.core.run import attempts, compare, outcome
from nbgate.core.run.machine import Run
from nbgate.core.values.diff import Change, describe, outside, touching

_NOT_BACK = "Not back at the baseline (baseline → now):"
_STILL_DISTURBED = "Moved by an earlier attempt, and not put back (before it → now):"
_IN_BETWEEN = "Changed between its attempts, while it was not running:"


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
    moved = compare.retry_strays(earlier, footprint, state.baseline, after, load)
    own = outside(moved, compare.back_at_baseline(earlier, doubts, after, load))
    disturbed = _under(_STILL_DISTURBED, compare.still_disturbed(earlier, after, load))
    tries, within = attempts.then(earlier, state.baseline, after), compare.patterns(footprint)
    its_work = outside(touching(changes, within), attempts.not_its_doing(tries, load))
    shown = {change.path: change for change in (*its_work, *standing, *moved)}
    in_between = _under(_IN_BETWEEN, touching(attempts.in_between(tries, load), within))
    return Measured(
        step,
        after,
        diff=(*describe(list(shown.values())), *in_between),
        violations=(*describe([*standing, *own]), *disturbed) or blind,
        strays=_paths(standing),
        disturbed=_paths(own),
        unexplained=_paths(doubts),
    )


def _paths(changes: Sequence[Change]) -> tuple[tuple[str, ...], ...]:
    return tuple(change.path for change in changes)


def _measure_rollback(run: Run, step: str, after: tuple[Reading, ...], load: compare.Load) -> Measured:
    """Judge a rollback. It is proved if all that the step did is undone, and no rollback moved anything else."""
    state, chain = run.steps[step], outcome.progress(run)
    del chain[step]
    undone, footprint = _as_found(run, step), state.outline.footprint
    # What could not be read before the rollback is first seen after it.
    readable = [one for one in state.baseline if not one.unreadable]
    first_seen = list({one.name: one for one in (*after, *readable)}.values())
    doubts = compare.unexplained(undone, footprint, chain.values(), first_seen, load)
    strays = compare.rollback_strays(undone, footprint, state.baseline, after, load)
    strays = outside(strays, compare.back_at_baseline(undone, doubts, after, load))
    differs = compare.not_restored(undone, footprint, after, load)
    others = attempts.not_its_doing(attempts.then(undone, state.baseline, after), load) if differs else []
    violations = (
        *_under(_NOT_BACK, outside(differs, others)),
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
        left=describe(touching(differs, others)),
    )


def _as_found(run: Run, step: str) -> Progress:
    """Return where a step stood when this rollback opened."""
    return next(one for one in run.opened.inherited if one.step == step)


def is_settled(run: Run, measured: Measured) -> bool:
    """Tell whether a rollback need wait no longer. What a step that never verified has left may be a late effect."""
    may_be_late = measured.left and _as_found(run, measured.step).status is not StepStatus.VERIFIED
    return not (measured.violations or may_be_late)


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


def may_still_be_in_effect(run: Run, measured: Measured) -> bool:
    """Tell whether a rollback that has left changes as those of others must also be judged by the step's verifications.

    They may be the step's late effect, or its work done by hand. A verification that may always pass cannot tell, so
    it is asked only if the rollback has changed nothing.
    """
    if measured.violations or not measured.left:
        return False
    return _as_found(run, measured.step).seen_failing or not measured.diff


def unless_still_verified(measured: Measured, results: Sequence[Result]) -> Measured:
    """Fail such a rollback unless a verification of the step says no."""
    if any(not (result.passed or result.crashed) for result in results):
        return measured
    why = "  No verification of the step fails, so this may be its effect (baseline → now):"
    return replace(measured, violations=(why, *measured.left), left=())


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
