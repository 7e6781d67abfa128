"""Whether a step, or its rollback, has done what was approved: the verdict on the snapshots taken after it."""

import itertools
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from nbgate.core.model.events import Cause, Measured
from nbgate.core.model.records import Attempt, Progress, Reading, Result, StepStatus
from nbgate.core.run import attempts, compare, doubts, outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import group_of, listed
from nbgate.core.runbook.plan import PlanCell, Step
from nbgate.core.values.diff import Change, describe, outside, touching
from nbgate.core.values.keypaths import Pattern, show_place

_NOT_BACK = "Not back at the baseline (baseline → now):"
_NOT_SEEN = "Cannot be read, so it may or may not be back at the baseline (baseline → now):"
_STILL_DISTURBED = "Moved by an earlier attempt, and not put back (before it → now):"
_TWICE = "Part of this step seems to have been put back by hand too, so it may have been undone twice."
_LATE = "What is left came after an attempt that was cut short, and may be its late effect."
_IN_BETWEEN = "Changed between its attempts, while it was not running:"


def measure(run: Run, step: str, after: tuple[Reading, ...], load: compare.Load) -> Measured:
    """Compare the snapshots after a step with its baseline. Any `violations` fail the step."""
    state = run.steps[step]
    if run.undoes:
        return _measure_rollback(run, step, after, load)
    changes = compare.between(baseline(run, step), after, load)
    footprint, earlier = state.outline.footprint, outcome.earlier_attempt(run, step)
    blind = tuple(f"~ {one.name} cannot be read: {one.text}" for one in after if one.is_blind)
    if earlier is None:
        strays = compare.strays(changes, footprint)
        return Measured(
            step, after, diff=describe(changes), violations=describe(strays) or blind, strays=_paths(strays)
        )
    # A retry answers for its own changes and for those of earlier attempts, but not for what others did in between.
    standing = compare.standing_strays(earlier, footprint, after, load)
    unexplained = compare.unexplained(earlier, footprint, run.opened.inherited, state.baseline, load)
    moved = compare.retry_strays(earlier, footprint, state.baseline, after, load)
    own = outside(moved, compare.back_at_baseline(earlier, unexplained, after, load))
    disturbed = _under(_STILL_DISTURBED, compare.still_disturbed(earlier, after, load))
    tries = _attempts_until(outcome.progress(run)[step], after)
    return Measured(
        step,
        after,
        diff=_retry_diff(changes, [*standing, *moved], tries, compare.patterns(footprint), load),
        violations=(*describe([*standing, *own]), *disturbed) or blind,
        strays=_paths(standing),
        disturbed=_paths(own),
        unexplained=_paths(unexplained),
    )


def with_doubts(run: Run, measured: Measured, load: compare.Load, *, demands_proof: bool) -> Measured:
    """Add what a step leaves open, although its verifications have passed and its footprint holds."""
    state, earlier = run.steps[measured.step], outcome.earlier_attempt(run, measured.step)
    if measured.violations:
        return measured
    footprint = state.outline.footprint
    unmoved = bool(footprint) and not measured.diff
    if footprint and earlier:  # Its diff may hold what others did between the attempts, and what lies outside.
        tries = _attempts_until(outcome.progress(run)[measured.step], measured.snapshots)
        in_all = compare.between(baseline(run, measured.step), measured.snapshots, load)
        its_own = [change for made in attempts.one_by_one(tries, load) for change in made]
        unmoved = not all(touching(changes, compare.patterns(footprint)) for changes in (in_all, its_own))
    seen_to_fail = state.seen_failing or state.refuted or bool(earlier and (earlier.seen_failing or earlier.refuted))
    lost_a_write = bool(state.adopted and earlier and earlier.uncommitted)
    caught = [f"in its verification, {one.doubt}" for one in state.verified.values() if one.doubt]
    return replace(
        measured,
        doubts=(*doubts.about_a_step(unmoved=unmoved, adopted=state.adopted, seen_to_fail=seen_to_fail), *caught),
        needs_review=((demands_proof and unmoved) or lost_a_write) and not seen_to_fail,
    )


def _retry_diff(
    changes: Sequence[Change],
    strays: Sequence[Change],
    tries: Sequence[Attempt],
    within: Sequence[Pattern],
    load: compare.Load,
) -> tuple[str, ...]:
    """Describe what a step's attempts have changed `within` its footprint and outside it, and what others did between.

    The attempts are listed one by one where their sum would show a change that none of them made.
    """
    summed, in_between = touching(changes, within), touching(attempts.in_between(tries, load), within)
    beyond = {change.path: change for change in strays}
    if in_between:
        summed, _ = attempts.own_and_others(summed, tries, load)
        each = [touching(made, within) for made in attempts.one_by_one(tries, load)]
        if sorted(describe(summed)) != sorted(describe([change for made in each for change in made])):
            lines = [line for number, made in enumerate(each, 1) for line in _under(f"In attempt {number}:", made)]
            return (*describe(list(beyond.values())), *lines, *_under(_IN_BETWEEN, in_between))
    shown = {change.path: change for change in summed} | beyond
    return (*describe(list(shown.values())), *_under(_IN_BETWEEN, in_between))


def _attempts_until(step: Progress, after: tuple[Reading, ...]) -> tuple[Attempt, ...]:
    """Return the attempts at a step or its rollback. The last is the one at work now, which has left `after`."""
    *earlier, last = step.attempts
    return (*earlier, Attempt(last.before, after))


def _paths(changes: Sequence[Change]) -> tuple[tuple[str, ...], ...]:
    return tuple(change.path for change in changes)


def _measure_rollback(run: Run, step: str, after: tuple[Reading, ...], load: compare.Load) -> Measured:
    """Judge a rollback. It is proved if all that the step did is undone, and no rollback moved anything else."""
    state, chain = run.steps[step], outcome.progress(run)
    tries = _attempts_until(chain.pop(step), after)
    undone, footprint = _as_found(run, step), state.outline.footprint
    # What could not be read before the rollback is first seen after it.
    readable = [one for one in state.baseline if not one.unreadable]
    first_seen = list({one.name: one for one in (*after, *readable)}.values())
    unexplained = compare.unexplained(undone, footprint, chain.values(), first_seen, load)
    strays = compare.rollback_strays(undone, footprint, state.baseline, after, load)
    strays = outside(strays, compare.back_at_baseline(undone, unexplained, after, load))
    not_back, left = attempts.own_and_others(compare.not_restored(undone, footprint, after, load), tries, load)
    unread = {one.name for one in after if one.unreadable}
    violations = (
        *_under(_NOT_BACK, [change for change in not_back if change.path[0] not in unread]),
        *_under(_NOT_SEEN, [change for change in not_back if change.path[0] in unread]),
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
        unexplained=_paths(unexplained),
        left=describe(left),
        caveat="" if violations else _doubt_about(left, tries, load) or _unjudged(undone, state.baseline, after, load),
        overwrote=attempts.overwritten(tries, load),
        reinstated=attempts.reinstated(_undone_out_of_turn(run, step), tries, load),
    )


def _doubt_about(left: Sequence[Change], tries: Sequence[Attempt], load: compare.Load) -> str:
    """Return why a rollback that has left these changes is not proved, whatever its verifications say, or ""."""
    if left and attempts.perhaps_undone_twice(tries, load):
        return _TWICE
    return _LATE if left and attempts.perhaps_late(left, tries, load) else ""


def _unjudged(undone: Progress, before: Sequence[Reading], after: Sequence[Reading], load: compare.Load) -> str:
    """Say what a rollback has changed in snapshots that its step's baseline lacks, or return ""."""
    taken = {one.name for one in undone.baseline}
    changes = compare.between([one for one in before if one.name not in taken], after, load)
    places = listed(show_place(change.path) for change in changes)
    return f"It changed {places}, in a snapshot added since. That may be more than the step's part." if changes else ""


def _as_found(run: Run, step: str) -> Progress:
    """Return where a step stood when this rollback opened."""
    return next(one for one in run.opened.inherited if one.step == step)


def _undone_out_of_turn(run: Run, step: str) -> list[Progress]:
    """Return the steps that ran before this one and were rolled back before it. Its baseline holds their changes."""
    inherited = run.opened.inherited
    found = next(one for one in inherited if group_of(one.step) == group_of(step)).found_applied
    earlier = itertools.takewhile(lambda one: one.step != step, inherited)
    chain = outcome.progress(run) if found else {}
    below = [replace(chain[name], after=after) for name, after in found.items()]
    return [one for one in (*earlier, *below) if one.status is StepStatus.ROLLED_BACK]


def _under(heading: str, changes: Sequence[Change]) -> tuple[str, ...]:
    return (f"  {heading}", *describe(changes)) if changes else ()


def baseline(run: Run, step: str) -> tuple[Reading, ...]:
    """Return a started step's baseline. One that an earlier run of the chain started keeps that first baseline."""
    return outcome.first_baseline(run, step, run.steps[step].baseline)


def verifications_to_ask(run: Run, measured: Measured, step: Step, load: compare.Load) -> Sequence[PlanCell] | None:
    """Return the step's verifications that must help to judge its rollback, or None if the snapshots suffice.

    They do not suffice where they saw neither the step nor its undoing change anything. Nor where something is left,
    which may be the step's late effect.
    """
    if measured.violations:
        return None
    if measured.left:
        return step.verifies
    after_the_step = _as_found(run, measured.step).after or measured.snapshots
    if measured.diff or compare.between(baseline(run, measured.step), after_the_step, load):
        return None
    return must_fail(step)


def must_fail(step: Step) -> list[PlanCell]:
    """Return the verifications that are marked `--before fails`."""
    return [cell for cell in step.verifies if cell.header.before == "fails"]


def verifications_to_cross_check(
    measured: Measured, step: Step, reads: Callable[[PlanCell], Collection[str]]
) -> Sequence[PlanCell]:
    """Return the verifications that should fail again after a rollback which the snapshots prove.

    A file can be back while the server still runs with what the step made it load. One that compares with `baseline`
    is left out: a process id or a start time never comes back.
    """
    return [] if measured.violations else [cell for cell in must_fail(step) if "baseline" not in reads(cell)]


def cross_checked(measured: Measured, results: Sequence[Result], *, demands_proof: bool) -> Measured:
    """Judge a rollback by those. One that still passes is a doubt, so earlier steps are still undone."""
    found = tuple(doubts.still_in_effect(result.cell) for result in results if result.passed)
    return replace(measured, doubts=found, needs_review=demands_proof and bool(found))


def by_verifications(run: Run, measured: Measured, step: Step, results: Sequence[Result]) -> Measured:
    """Judge a rollback by those verifications. Each that failed before the step must now fail again."""
    undone = _as_found(run, measured.step)
    failed_before = [one.number for one in must_fail(step)]
    refuted = any(not (result.passed or result.crashed) for result in results)
    if passing := [result.cell for result in results if result.passed and result.cell in failed_before]:
        return _violated(measured, f"The verification in cell {passing[0]} still passes, so the step is in effect.")
    if not measured.left:
        unseen = "No snapshot saw this step change anything, so nothing proves that it is undone."
        return measured if refuted else replace(measured, caveat=unseen)
    # A verification proves something by failing only if it has passed before.
    has_passed = undone.was_verified or undone.status is StepStatus.VERIFIED
    if refuted and has_passed:
        return measured
    if not measured.diff:
        return _violated(measured, "The rollback changed nothing, and what differs may be the step's late effect.")
    if (undone.seen_failing or undone.refuted) and not refuted:
        if crash := next((result for result in results if result.crashed), None):
            why = f"The verification in cell {crash.cell} gave no answer, so the step may still be in effect"
            again = " Once it can answer, roll back again." if has_passed else ""
            return _violated(measured, f"{why}.{again} It met: {crash.detail}")
        return _violated(measured, "No verification of the step fails, so it may still be in effect.")
    late = "No verification shows that what is left is not the step's late effect."
    return replace(measured, caveat=measured.caveat or late)


def _violated(measured: Measured, why: str) -> Measured:
    not_back = (f"  {_NOT_BACK}", *measured.left) if measured.left else ()
    return replace(measured, violations=(f"  {why}", *not_back), left=(), caveat="")


def failure(run: Run, measured: Measured) -> tuple[Cause, str]:
    """Return the cause and the message with which a step's violations end the run."""
    if not run.undoes:
        heading = f"Something outside the footprint of step {measured.step} changed while it ran:"
        return Cause.FOOTPRINT, "\n".join([heading, *measured.violations])
    lines = [f"The rollback of step {measured.step} ran, and is not proved:", *measured.violations]
    if outcome.progress(run)[measured.step].disturbed:
        lines.append(
            "What was moved outside the footprint must be put back, by hand or by a corrected rollback cell, "
            "before the step can count as undone. If it is to stay, attest to the step or close the run."
        )
    elif any(_NOT_BACK in line for line in measured.violations):
        lines.append("If that is someone else's change, which could not be told from the step's, attest to the step.")
    return Cause.NOT_RESTORED, "\n".join(lines)
