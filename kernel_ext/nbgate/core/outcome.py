"""What a run's state means to people and pipelines: progress, disposition, exit code and the way on."""

import shlex

from nbgate.core.errors import Exit
from nbgate.core.events import REFUSALS, Cause
from nbgate.core.machine import Run
from nbgate.core.records import Disposition, Progress, Reading, Route, StepStatus
from nbgate.core.showing import count

_STOPPED_BEFORE = (Cause.PRECONDITION, Cause.CELL)
_UNRESOLVED = (Route.BLOCKED, Route.PARTIAL, Route.AWAITING_APPROVAL, Route.CONTINUE)


def progress(run: Run) -> dict[str, Progress]:
    """Every step that the chain has started, in order. A step keeps the baseline of its first attempt."""
    chain = {one.step: one for one in run.opened.inherited}
    for step in run.started:
        earlier = chain.get(step.id)
        after = step.measured.snapshots if step.measured else ()
        status = StepStatus.UNKNOWN if step.status in (StepStatus.RUNNING, StepStatus.RAN) else step.status
        if run.undoes and earlier:
            status = StepStatus.ROLLED_BACK if status is StepStatus.VERIFIED else status
            chain[step.id] = Progress(step.id, status, run.id, earlier.baseline, earlier.after, earlier.variables)
        else:
            first = first_baseline(run, step.id) if earlier else ()
            chain[step.id] = Progress(step.id, status, run.id, first or step.baseline, after, step.variables)
    return chain


def first_baseline(run: Run, step: str) -> tuple[Reading, ...]:
    """The baseline of an earlier run's attempt at this step, unless that attempt was rolled back."""
    for one in run.opened.inherited:
        if one.step == step and one.status is not StepStatus.ROLLED_BACK:
            return one.baseline
    return ()


def disposition(run: Run) -> Disposition:
    statuses = [one.status for one in progress(run).values()]
    if run.abandoned:
        return Disposition.ABANDONED
    if run.links:
        return run.links[-1].disposition
    if not statuses:
        return Disposition.NOT_STARTED
    if set(statuses) == {StepStatus.ROLLED_BACK}:
        return Disposition.ROLLED_BACK
    if statuses == [StepStatus.VERIFIED] * run.opened.total_steps:
        return Disposition.APPLIED
    return Disposition.PARTLY_APPLIED


def unresolved(run: Run) -> bool:
    """Whether the chain, as this run leaves it, still needs a person. It keeps its locks meanwhile."""
    if run.abandoned or disposition(run) is Disposition.ROLLED_BACK:
        return False
    if run.started and run.route in _UNRESOLVED:
        return True
    return run.opened.unresolved and (run.undoes or run.route in _UNRESOLVED)


def exit_code(run: Run) -> Exit:
    if run.failure:
        cause = run.failure.cause
        if cause in REFUSALS:
            return Exit.REFUSED
        before_a_step = run.current is None and len(run.started) < max(len(run.steps), 1)
        stopped = cause in _STOPPED_BEFORE or (cause is Cause.INTERRUPTED and not run.started)
        return Exit.STOPPED if before_a_step and stopped else Exit.BLOCKED
    if run.route is Route.AWAITING_APPROVAL:
        drifted = run.drifts and [key for key, one in run.grants.items() if not one.request.deviation][-2:-1] == [
            run.drifts[-1].request
        ]
        return Exit.STOPPED if drifted else Exit.WAITING
    return {Route.DONE: Exit.OK, Route.PARTIAL: Exit.PARTIAL}.get(run.route, Exit.WAITING)


def reason(run: Run) -> str:
    """Why the run stands where it does, or "" when it is done."""
    if run.failure:
        return run.failure.message
    if run.route is Route.DONE:
        return ""
    if run.paused:
        return f"Paused by {run.paused.by}{': ' + run.paused.reason if run.paused.reason else '.'}"
    if run.route is Route.PARTIAL:
        return f"The rollback stops at step {run.opened.stops_at}, which is irreversible."
    if exit_code(run) is Exit.STOPPED and run.grant:
        return f"Drift voided the grant. Request {run.grant.id} shows the difference and awaits approval."
    if run.grant and not run.grant.ending and not run.held:
        return run.grant.explain(run.last_at)
    return f"{count(len(run.steps) - len(run.started), 'step')} to go."


def repeat_command(run: Run, verb: str = "run") -> str:
    """The command that asks for the same thing as this run did."""
    if run.undoes:
        only = [f"--step {run.opened.only}"] if run.opened.only else []
        return " ".join([f"nbgate rollback {run.root}", *only])
    return " ".join([f"nbgate {verb}", shlex.quote(run.opened.path), *map(shlex.quote, run.opened.arguments)])


def can_roll_back(run: Run) -> bool:
    """Whether something is applied, and the last of it has a rollback."""
    applied = [one.step for one in progress(run).values() if one.status is not StepStatus.ROLLED_BACK]
    if not applied or applied[-1] == run.opened.stops_at:
        return False
    return applied[-1] not in run.steps or not run.steps[applied[-1]].outline.irreversible


def ways_to_resolve(run: Run) -> list[str]:
    ways = [f"nbgate rollback {run.root}"] if can_roll_back(run) else []
    return [*ways, f"nbgate close {run.root} --reason 'why it stays as it is'"]


def ways_on(run: Run) -> list[str]:
    """The exact commands to run next."""
    if run.abandoned or (run.links and not run.links[-1].unresolved):
        return []
    if run.route is Route.AWAITING_APPROVAL and run.grant and not run.grant.ending:
        approve = [] if run.grant.approval else [f"nbgate approve {run.grant.id}"]
        return [*approve, *(ways_to_resolve(run) if run.started else [repeat_command(run)])]
    if run.started or run.route is Route.DONE:
        return ways_to_resolve(run) if unresolved(run) else []
    if run.failure and run.failure.ways_on:
        return list(run.failure.ways_on)
    denied = run.failure and run.failure.cause is Cause.NOT_GRANTED
    return [repeat_command(run) + (" --ask-again" if denied else "")]
