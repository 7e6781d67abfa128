"""What a run's state means to people and pipelines: progress, disposition and exit code."""

import itertools
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from nbgate.core.errors import Exit, Reason
from nbgate.core.identity import attestations
from nbgate.core.model.events import REFUSALS, Cause, Decided, Expanded
from nbgate.core.model.records import (
    PROOF,
    Attempt,
    Disposition,
    Disturbance,
    Excuse,
    Obligation,
    Progress,
    Reading,
    Route,
    RunKind,
    StepStatus,
)
from nbgate.core.run import attempts, doubts
from nbgate.core.run.closeout import UNRESOLVED, Attribution
from nbgate.core.run.compare import moved
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Run, StepState
from nbgate.core.runbook.items import group_of, label_of, listed
from nbgate.core.values.text import count

MOST_RESUMES = 2
_NOBODY_MAY = " Nobody may, since every signer of its policy ran it, asked for it, or has an expired key."
_STOPPED_BEFORE = (Cause.PRECONDITION, Cause.CELL)
_RESOLVED = (Route.DONE, Route.NEEDS_REVIEW, Route.NEEDS_VERIFICATION)
_KNOWN_FAILURES = (Cause.STEP, Cause.VERIFICATION, Cause.FOOTPRINT)
_ROUTE_CODES = {
    Route.BLOCKED: Reason.HEALTH_REGRESSION,
    Route.NEEDS_REVIEW: Reason.NEEDS_REVIEW,
    Route.NEEDS_VERIFICATION: Reason.AWAITING_SIGNOFF,
}
_CAUSE_CODES = {
    Cause.STEP: Reason.STEP_FAILED,
    Cause.VERIFICATION: Reason.VERIFICATION_FAILED,
    Cause.FOOTPRINT: Reason.OUTSIDE_FOOTPRINT,
    Cause.NOT_RESTORED: Reason.NOT_RESTORED,
    Cause.UNKNOWN: Reason.OUTCOME_UNKNOWN,
    Cause.PRECONDITION: Reason.PRECONDITION_FAILED,
    Cause.CELL: Reason.CELL_FAILED,
    Cause.INTERRUPTED: Reason.INTERRUPTED,
    Cause.NOT_GRANTED: Reason.REFUSED,
    Cause.REFUSED: Reason.REFUSED,
}


def progress(run: Run) -> dict[str, Progress]:
    """Return every step that the chain has started, in order. A step keeps the baseline of its first attempt."""
    chain = {one.step: one for one in run.opened.inherited}
    unseen = {one.step for one in run.opened.inherited if one.status is StepStatus.UNKNOWN}
    for step in run.started:
        status = StepStatus.UNKNOWN if step.status in (StepStatus.RUNNING, StepStatus.RAN) else step.status
        lost = step.id in run.uncommitted and bool(run.stop or run.failure)
        if lost and status is StepStatus.VERIFIED:
            status = StepStatus.FAILED
        if run.undoes:
            chain[step.id] = _after_rollback_attempt(run, step, status, chain[step.id])
            for name in step.measured.reinstated if step.measured else ():
                chain[name] = replace(chain[name], status=StepStatus.FAILED, run=run.id, unproved="")
        else:
            chain[step.id] = _excused(run, _attempted(run, step, status, chain.get(step.id)))
            chain[step.id] = replace(chain[step.id], uncommitted=lost)
        if step.measured and step.measured.snapshots:
            seen = Attempt(step.baseline, step.measured.snapshots)
            chain |= {name: attempts.excluding(chain[name], seen) for name in unseen - {step.id}}
    for name in [name for name, one in chain.items() if one.needs_review]:
        if PROOF + group_of(name) in run.closeout.attested:
            chain[name] = replace(chain[name], needs_review=False)
    return _in_order(run, chain)


def _in_order(run: Run, chain: dict[str, Progress]) -> dict[str, Progress]:
    """Put a step that an amendment has added before those that stand below it, so that it is undone after them."""
    inherited = run.opened.inherited
    if run.undoes or not inherited:
        return chain
    places = {group: place for place, group in enumerate(dict.fromkeys(map(group_of, run.steps)))}
    order = [one.step for one in inherited]
    begun = set(map(group_of, order))
    last_begun = max((places.get(group, -1) for group in begun), default=-1)
    for group, steps in itertools.groupby((one.id for one in run.started), group_of):
        if group not in begun and places[group] < last_begun:
            added, below = list(steps), [one for one in inherited if places.get(group_of(one.step), -1) > places[group]]
            first = chain[added[0]]
            applied = {
                one.step: one.after or first.baseline for one in below if one.status is not StepStatus.ROLLED_BACK
            }
            chain[first.step], at = replace(first, found_applied=applied), order.index(below[0].step)
            order[at:at] = added
    return {name: chain[name] for name in (*order, *chain)}


def _after_rollback_attempt(run: Run, step: StepState, status: StepStatus, earlier: Progress) -> Progress:
    was_verified = earlier.was_verified or earlier.status is StepStatus.VERIFIED
    tried = replace(
        earlier, run=run.id, unproved="", unexplained=_unexplained(earlier, step), was_verified=was_verified
    )
    tried = replace(tried, differences=(*earlier.differences, *(f"its rollback found {d}" for d in step.differences)))
    tried = replace(tried, undo_again=False)
    if step.measured:
        tried = replace(tried, overwrote=tuple(dict.fromkeys([*earlier.overwrote, *step.measured.overwrote])))
    if status is StepStatus.VERIFIED:
        return _rolled_back(run, tried, step, unproved=step.measured.caveat if step.measured else "")
    if (word := run.closeout.acceptance) and word.id == step.id:
        return _rolled_back(run, tried, step, unproved=f"{word.by} accepts it as undone: {word.reason}")
    return replace(tried, status=status, disturbed=_disturbed(earlier, step), attempts=_attempts(earlier, step))


def _with_doubts(run: Run, progress: Progress, step: StepState) -> Progress:
    """Return a step with the doubts of its latest attempt or rollback, in the place of earlier ones."""
    measured = step.measured
    running = [doubts.left_running(one) for one in step.left_running if one in run.still_running]
    found = (*(measured.doubts if measured else ()), *running)
    return replace(progress, doubts=found, needs_review=bool(measured and measured.needs_review))


def _excused(run: Run, step: Progress) -> Progress:
    """Return a step that no longer answers for what changed outside its footprint, if a person has said so."""
    word = run.closeout.excuse
    if word is None or word.id != step.step:
        return step
    excuse = Excuse(word.by, word.reason, paths_to_put_back(step))
    return replace(step, strays=(), disturbed=(), excuses=(*step.excuses, excuse))


def paths_to_put_back(step: Progress) -> tuple[tuple[str, ...], ...]:
    """Return what changed outside a step's footprint during its attempts."""
    return tuple(dict.fromkeys([*step.strays, *(path for one in step.disturbed for path in one.paths)]))


def _rolled_back(run: Run, tried: Progress, step: StepState, unproved: str) -> Progress:
    """Return a step as undone. One that is in doubt may be rolled back again, and so keeps its attempts."""
    undone = _with_doubts(run, tried, step)
    tries = _attempts(tried, step) if unproved or undone.doubts else ()
    return replace(undone, status=StepStatus.ROLLED_BACK, disturbed=(), attempts=tries, unproved=unproved)


def _attempts(earlier: Progress, step: StepState) -> tuple[Attempt, ...]:
    return attempts.then(earlier, step.baseline, step.measured.snapshots if step.measured else ())


def _unexplained(earlier: Progress, step: StepState) -> tuple[tuple[str, ...], ...]:
    return tuple(dict.fromkeys([*earlier.unexplained, *(step.measured.unexplained if step.measured else ())]))


def _disturbed(earlier: Progress, step: StepState) -> tuple[Disturbance, ...]:
    if step.measured and step.measured.disturbed:
        return (*earlier.disturbed, Disturbance(step.baseline, step.measured.disturbed))
    return earlier.disturbed


def _attempted(run: Run, step: StepState, status: StepStatus, before: Progress | None) -> Progress:
    earlier, measured = earlier_attempt(run, step.id), step.measured
    attempt = Progress(
        step=step.id,
        status=status,
        run=run.id,
        baseline=step.baseline,
        after=measured.snapshots if measured else (),
        variables=_variables(earlier, step),
        strays=measured.strays if measured else (),
        seen_failing=step.seen_failing,
        unexplained=_unexplained(before, step) if before else (),  # A rollback does not settle that doubt.
        overwrote=before.overwrote if before else (),
        excuses=before.excuses if before else (),
        stands_on=step.outline.after,
        for_proof=step.for_proof,
        move=earlier.move if earlier and step.adopted else step.move,
        targets=earlier.targets if earlier and step.adopted else step.targets,
        differences=(*(before.differences if before else ()), *(f"it found {one}" for one in step.differences)),
    )
    attempt = _with_doubts(run, attempt, step)
    if earlier is None:
        return attempt
    failed = status is not StepStatus.VERIFIED
    return replace(
        attempt,
        baseline=first_baseline(run, step.id, step.baseline),
        found_applied=earlier.found_applied,
        for_proof=tuple({one.name: one for one in (*step.for_proof, *earlier.for_proof)}.values()),
        strays=attempt.strays if measured else earlier.strays,
        failed_resumes=earlier.failed_resumes + 1 if failed else earlier.failed_resumes,
        seen_failing=attempt.seen_failing or earlier.seen_failing,
        refuted=earlier.refuted or step.refuted,
        disturbed=_disturbed(earlier, step) if failed else (),
        attempts=_attempts(before or earlier, step),
    )


def _variables(earlier: Progress | None, step: StepState) -> tuple[Reading, ...]:
    """Return the variables to keep for a step's rollback, which needs what the first attempt found.

    Set-up has run again before a retry, on a half-applied state.
    """
    if earlier is None:
        return step.variables
    if step.adopted:
        return earlier.variables
    first = {one.name: one for one in earlier.variables if not one.code}
    return tuple(first.get(one.name, one) if one in step.variables_before else one for one in step.variables)


def earlier_attempt(run: Run, step: str) -> Progress | None:
    """Return an earlier run's attempt at this step, unless it was rolled back."""
    attempts = (one for one in run.opened.inherited if one.step == step and one.status is not StepStatus.ROLLED_BACK)
    return next(attempts, None)


def left_unsettled(run: Run) -> dict[str, Progress]:
    """Return the steps that failed, or ended unseen, in an earlier run, and that this one has not started."""
    started = {step.id for step in run.started}
    unsettled = (one for one in run.opened.inherited if one.status in (StepStatus.FAILED, StepStatus.UNKNOWN))
    return {one.step: one for one in unsettled if one.step not in started}


def first_baseline(run: Run, step: str, now: Sequence[Reading]) -> tuple[Reading, ...]:
    """Return the baseline of the first attempt at this step. `now` gives the snapshots that no earlier one took."""
    earlier = earlier_attempt(run, step)
    first = {one.name: one for one in earlier.baseline} if earlier else {}
    return (*first.values(), *(one for one in now if one.name not in first))


def begun_lists(run: Run) -> tuple[Expanded, ...]:
    """Return the lists of which an item has started. Each holds for the whole chain."""
    return tuple(one for name, one in run.expansions.items() if name not in run.expandable)


def step_status(run: Run, step: StepState) -> StepStatus:
    """Return a step's status for people: in a rollback, one that is verified or accepted is rolled back."""
    accepted = run.closeout.acceptance and run.closeout.not_restored == step.id
    return StepStatus.ROLLED_BACK if accepted or (run.undoes and step.status is StepStatus.VERIFIED) else step.status


def completed(run: Run) -> list[str]:
    """Return the steps that are verified; for a rollback, those that it has undone."""
    goal = StepStatus.ROLLED_BACK if run.undoes else StepStatus.VERIFIED
    return [name for name, one in progress(run).items() if one.status is goal]


def unproved(run: Run) -> dict[str, str]:
    """Return the chain's steps that count as rolled back without a proof, each with the reason."""
    return {name: one.unproved for name, one in progress(run).items() if one.unproved}


def undone_in_doubt(run: Run) -> bool:
    """Tell whether a change that counts as rolled back has a step of which that is not proved."""
    if run.links:
        return run.links[-1].in_doubt
    return any(one.is_in_doubt for one in progress(run).values() if one.status is StepStatus.ROLLED_BACK)


def open_doubts(run: Run) -> list[str]:
    """Say what the chain's steps leave in doubt, and what they found otherwise than expected. Items share a line."""
    steps: dict[str, list[str]] = {}
    for name, step in progress(run).items():
        for text in (*step.doubts, *step.differences):
            steps.setdefault(text, []).append(name)
    own = (f"Step {listed(names)}: {text}." for text, names in steps.items())
    return list(dict.fromkeys([*own, *(text for link in run.links[-1:] for text in link.doubts)]))


def overwrote(run: Run) -> list[tuple[str, ...]]:
    """Return the key paths at which the chain's rollbacks have changed what someone else had changed."""
    own = (path for one in progress(run).values() for path in one.overwrote)
    return list(dict.fromkeys([*own, *(path for link in run.links[-1:] for path in link.overwrote)]))


def lacks_a_signer(run: Run, now: datetime | None = None) -> bool:
    """Tell whether the run awaits a sign-off that nobody may give, `now` or as of its last event."""
    owed = run.closeout.awaits_signoff or run.closeout.emergency_unreviewed
    waits = owed and run.route in (Route.NEEDS_REVIEW, Route.NEEDS_VERIFICATION) and not (run.links or run.abandoned)
    return waits and attestations.nobody_may_sign_off(run.opened, run.requesters, now or run.last_at)


def remaining(run: Run) -> list[str]:
    """Return the run's steps that are not verified yet."""
    done = (StepStatus.VERIFIED, StepStatus.ROLLED_BACK)
    return [name for name, step in run.steps.items() if step_status(run, step) not in done]


def next_step(run: Run) -> str:
    """Return the first of the run's steps that has not started, or ""."""
    return next((name for name, step in run.steps.items() if step.status is StepStatus.PENDING), "")


def disposition(run: Run) -> Disposition:
    """Return what has become of the change, as far as this run's journal knows."""
    statuses = [one.status for one in progress(run).values()]
    if run.abandoned:
        return Disposition.ABANDONED
    if run.links:
        return run.links[-1].disposition
    if not statuses:
        return _by_deviations(run)
    if set(statuses) == {StepStatus.ROLLED_BACK}:
        return Disposition.ROLLED_BACK
    if statuses == [StepStatus.VERIFIED] * run.total_steps:
        return Disposition.APPLIED
    return Disposition.PARTLY_APPLIED


def _by_deviations(run: Run) -> Disposition:
    """Return the disposition of a run that has started no step. Planned steps that never ran are not applied."""
    if not any(one.is_first_change for one in run.deviations.values()):
        return Disposition.NOT_STARTED
    went_well = all(one.settled and not one.settled.message for one in run.deviations.values())
    return Disposition.APPLIED if went_well and not run.steps else Disposition.PARTLY_APPLIED


def tested_nothing(run: Run) -> bool:
    """Tell whether nothing stands behind the run's status: no step's proof, no check, and no person's word."""
    return not (run.started or run.opened.inherited or run.has_checked or run.closeout.attested)


def only_asked(run: Run) -> bool:
    """Tell whether the run had steps to run and has started none. Its disposition is then that of other runs."""
    return bool(run.steps) and not (run.started or run.abandoned or _by_deviations(run) is not Disposition.NOT_STARTED)


def only_closes(run: Run) -> bool:
    """Tell whether the run goes on from an earlier one that has left it no step."""
    return bool(run.opened.inherited) and not run.steps


def unresolved(run: Run) -> bool:
    """Tell whether the chain, as this run leaves it, still needs a person. It keeps its locks meanwhile."""
    if run.abandoned or disposition(run) is Disposition.ROLLED_BACK:
        return False
    blocked_at_the_close = only_closes(run) and run.route is Route.BLOCKED and not run.failure
    if blocked_at_the_close or (run.started and run.route not in _RESOLVED):
        return True
    return run.opened.unresolved and (run.undoes or run.route not in _RESOLVED)


def still_unresolved(run: Run) -> bool:
    """Tell the same as `unresolved`, with what the run's journal knows of later runs."""
    return run.links[-1].unresolved and not run.abandoned if run.links else unresolved(run)


def closed_since_it_opened(run: Run, head: Run) -> bool:
    """Tell whether the chain, for which `head` speaks, was closed after this run opened. It can then start no step."""
    return head.abandoned is not None and run.opened.unresolved


def exhausted_step(run: Run) -> str | None:
    """Return the step that has used up its resumes, if there is one."""
    failing = (one for one in progress(run).values() if one.status in (StepStatus.FAILED, StepStatus.UNKNOWN))
    return next((one.step for one in failing if one.failed_resumes >= MOST_RESUMES), None)


def doubt_bars_resume(run: Run) -> bool:
    """Tell whether a person must deal with a doubted step before the run may be resumed.

    A resume with no step left tolerates an unchanged item, so it could drop a doubt that a run with steps has raised.
    """
    return bool(run.steps and run.closeout.doubted_steps and not remaining(run))


def can_resume(run: Run) -> bool:
    """Tell whether a resume could take this run further."""
    has_begun = bool(run.started or run.opened.inherited or run.links)
    is_applied = has_begun and disposition(run) in (Disposition.PARTLY_APPLIED, Disposition.APPLIED)
    return is_applied and not run.undoes and run.route is not Route.DONE and exhausted_step(run) is None


def partly_undone(run: Run) -> bool:
    """Tell whether this is a rollback that has left some steps applied."""
    return run.undoes and disposition(run) is Disposition.PARTLY_APPLIED


def can_apply_again(run: Run) -> bool:
    """Tell whether a resume could follow this rollback, which has undone some steps and has nothing half undone."""
    ended_well = run.route is Route.DONE or run.closeout.acceptance is not None
    return partly_undone(run) and ended_well and exhausted_step(run) is None


def can_roll_back(run: Run) -> bool:
    """Tell whether something is applied, and the last of it has a rollback."""
    last = last_applied(run)
    return bool(last) and group_of(last) not in run.opened.irreversible


def applied(run: Run) -> list[str]:
    """Return the steps that have started and are not rolled back, the latest first."""
    return [one.step for one in reversed(progress(run).values()) if one.status is not StepStatus.ROLLED_BACK]


def last_applied(run: Run) -> str:
    """Return the step that a whole rollback would undo first, or ""."""
    return next(iter(applied(run)), "")


def conditional_grant(run: Run) -> Decided | None:
    """Return the approval under which `on_failure: rollback` may act now, if there is one.

    There is none after an unknown outcome, or where someone else has had a hand in the state.
    """
    step = run.current
    if not (run.failure and run.failure.cause in _KNOWN_FAILURES and step and step.status is StepStatus.FAILED):
        return None
    grants = [run.grants[one.request] for one in run.started]
    chain = list(progress(run).values())
    touched = run.deviations or any(moved(a.after, b.baseline) for a, b in itertools.pairwise(chain))
    allowed = all(grant.request.on_failure and not grant.denial for grant in grants)
    if run.undoes or run.links or touched or not (allowed and step.measured and can_roll_back(run)):
        return None
    return grants[-1].approval


def decided_at(run: Run, decision: Decided) -> datetime:
    """Return when the person decided. An approval given in advance is recorded only when its rollback takes it up."""
    given = run.opened.conditional
    return given.at if given and decision.under else decision.at


def resumed_by(run: Run) -> str:
    """Return the first resume that has taken over from this run, and so owes its open obligations, or ""."""
    return next((link.run for link in run.links if link.kind is RunKind.RESUME and link.run != run.brief.parent), "")


def owed_obligations(run: Run) -> list[Obligation]:
    """Return the open obligations that this run still answers for."""
    if resumed_by(run):
        return []
    handed_on = any(link.run != run.brief.parent for link in run.links)  # A rollback takes over the revocations.
    return [one for one in run.closeout.open_obligations if not (handed_on and one.is_revocation)]


def holding_obligations(run: Run) -> list[Obligation]:
    """Return the open obligations that the run has come to, and that keep a step from starting."""
    return [one for one in run.closeout.open_obligations if one.holds and run.has_reached(one.cell)]


def taken_up_by(run: Run) -> str:
    """Return the other run that has spent the request for which this one waited, or ""."""
    waited = run.route is Route.AWAITING_APPROVAL
    return run.grant.claimed_by if waited and run.grant and run.grant.claimed_by != run.id else ""


def denied_while_waiting(run: Run) -> Grant | None:
    """Return the request for which the run waits in vain, since it has been rejected or revoked."""
    waits = run.route is Route.AWAITING_APPROVAL and not taken_up_by(run)
    return run.grant if waits and run.grant and run.grant.denial else None


def exit_code(run: Run) -> Exit:
    """Return the exit code of a command that leaves the run as it stands."""
    if run.failure:
        cause = run.failure.cause
        if cause in REFUSALS:
            return Exit.REFUSED
        before_a_step = run.current is None and len(run.started) < max(len(run.steps), 1)
        stopped = cause in _STOPPED_BEFORE or (cause is Cause.INTERRUPTED and not run.started)
        return Exit.STOPPED if before_a_step and stopped else Exit.BLOCKED
    if run.route is Route.AWAITING_APPROVAL:
        planned = [request for request, grant in run.grants.items() if not grant.request.deviation]
        drifted = run.drifts and planned[-2:-1] == [run.drifts[-1].request] and run.grant and not run.grant.approval
        return Exit.STOPPED if drifted else Exit.WAITING
    codes = {Route.DONE: Exit.OK, Route.PARTIAL: Exit.PARTIAL, Route.NEEDS_REVIEW: Exit.NEEDS_REVIEW}
    return (codes | {Route.BLOCKED: Exit.BLOCKED}).get(run.route, Exit.WAITING)


def reason_code(run: Run) -> str | None:
    """Return the `Reason` for which the run stands where it does, or None if it is done or still at work."""
    if run.failure:
        return run.failure.code or _CAUSE_CODES[run.failure.cause]
    if (run.links or run.abandoned or taken_up_by(run)) and run.route not in (Route.DONE, Route.BLOCKED):
        return Reason.TAKEN_OVER  # Whatever it waited for, it waits no longer.
    if run.route is Route.PARTIAL and run.paused:
        return Reason.PAUSED
    if run.route is Route.PARTIAL:
        return Reason.NOT_RESTORED if run.reinstated else Reason.IRREVERSIBLE
    if run.route is not Route.AWAITING_APPROVAL:
        return _ROUTE_CODES.get(run.route)
    if exit_code(run) is Exit.STOPPED:
        return Reason.DRIFT
    if run.grant and run.grant.denial:
        return run.grant.reason_code(run.last_at)
    request_is_open = run.grant and not (run.grant.ending or run.grant.approval)
    if holding_obligations(run) and not request_is_open:
        return Reason.AWAITING_ATTESTATION
    return Reason.AWAITING_APPROVAL


def _why_it_waits_no_longer(run: Run) -> str:
    denied = denied_while_waiting(run)
    denial = f" {denied.explain(run.last_at)}" if denied else ""
    if run.links[0].run == run.brief.parent:  # A parent tells its later runs of nothing but a close.
        return f"It stopped to wait, and the change has been closed since.{denial}"
    return f"It stopped to wait, and run {run.links[0].run} has taken the change over since.{denial}"


def _why_it_is_owed(obligation: Obligation) -> str:
    if obligation.is_proof:
        return obligation.text
    if obligation.is_revocation:
        return f"A step's secret may still work. Revoke it by hand, then attest to {obligation.id}."
    return f"Nobody has attested to {obligation.id}."


def reason(run: Run) -> str:
    """Say why the run stands where it does, or return "" when it is done."""
    closeout, route = run.closeout, run.route
    if run.failure:
        return run.failure.message
    nobody = _NOBODY_MAY if lacks_a_signer(run) else ""
    if route in (Route.BLOCKED, Route.NEEDS_REVIEW):
        failing = closeout.having(Attribution.REGRESSION) or [h for h in closeout.having(*UNRESOLVED) if h.required]
        lines = [f"Health check {h.id} ({closeout.attribution(h.id)}): {closeout.final[h.id].detail}" for h in failing]
        lines += [
            f"Finished {'item' if label_of(name) else 'step'} {name} no longer verifies."
            for name in closeout.doubted_steps
        ]
        owed = [one for one in closeout.open_obligations if one.required and route is Route.NEEDS_REVIEW]
        if closeout.emergency_unreviewed and route is Route.NEEDS_REVIEW:
            lines.append(f"It ran as an emergency, and another person must sign it off.{nobody}")
        return "\n".join([*lines, *map(_why_it_is_owed, owed)])
    if route is Route.NEEDS_VERIFICATION:
        return f"Another person must sign this change off.{nobody}"
    if route is Route.PARTIAL and run.paused:
        return f"Paused by {run.paused.by}{': ' + run.paused.reason if run.paused.reason else '.'}"
    if route is Route.PARTIAL and run.reinstated:
        return f"The rollback brought back what step {listed(run.reinstated)} had changed. Roll that back again."
    if route is Route.PARTIAL:
        return f"The rollback stops at step {run.opened.stops_at}, which is irreversible."
    if run.grant and (successor := taken_up_by(run)):
        return f"Request {run.grant.id} was approved, and run {successor} has spent it."
    if run.links and route is Route.AWAITING_APPROVAL:
        return _why_it_waits_no_longer(run)
    if run.uncommitted and run.stop and route is Route.AWAITING_APPROVAL:
        return f"The run stopped to wait for a person. {doubts.lost_at_a_stop(run.uncommitted)}"
    if exit_code(run) is Exit.STOPPED and run.grant and not (run.grant.ending or run.grant.denial):
        return f"Drift voided the grant. Request {run.grant.id} shows the difference and awaits approval."
    if run.grant and not run.grant.claimed_by and not (run.grant.ending and holding_obligations(run)):
        return run.grant.explain(run.last_at)
    if holding := holding_obligations(run):
        return f"Step {holding[0].holds} waits until someone attests to {holding[0].id}: {holding[0].text}"
    return "" if route is Route.DONE else f"{count(len(remaining(run)), 'step')} to go."
