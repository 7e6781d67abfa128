"""The failure record and the handoff: what the next person needs to know."""

import re
from dataclasses import dataclass

from nbgate.core.errors import Reason
from nbgate.core.model.events import Cause, ErrorType
from nbgate.core.model.records import Route, StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import listed
from nbgate.core.values.keypaths import show_place
from nbgate.core.values.text import count

_TYPE_BY_CAUSE = {
    Cause.FOOTPRINT: ErrorType.STATE_CONFLICT,
    Cause.NOT_RESTORED: ErrorType.STATE_CONFLICT,
    Cause.NOT_GRANTED: ErrorType.PERMISSION,
    Cause.UNKNOWN: ErrorType.TRANSIENT,
    Cause.INTERRUPTED: ErrorType.TRANSIENT,
}
_TYPE_BY_CODE: dict[str, ErrorType] = {
    Reason.FORBIDDEN: ErrorType.PERMISSION,
    Reason.FROZEN: ErrorType.PERMISSION,
    Reason.LOCKED: ErrorType.STATE_CONFLICT,
    Reason.UNRESOLVED_RUN: ErrorType.STATE_CONFLICT,
}
_PATTERN_BY_TYPE = {
    ErrorType.VALIDATION: r"(?:is not|was never) committed",
    ErrorType.PERMISSION: r"permission|denied|forbidden|unauthori[sz]ed|not permitted|authentication|authority"
    r"|read-only|(?:http|error|status)\D{0,9}40[13]\b",
    ErrorType.TRANSIENT: r"(?<![-_])time(?:d ?| |)out(?![=_]| \d)|temporar|unavailable|broken pipe|no route to host"
    r"|connection ?(?:refused|reset|aborted|error|(?:is |was )?(?:closed|lost))"
    r"|(?:closed|lost|terminating)(?: the)? connection"
    r"|(?:could not|couldn't|cannot|can't|failed to) connect|has gone away|is (?:shutting down|starting up)"
    r"|too many (?:clients|connections)|bad gateway|(?-i:\b(?:NOREPLICAS|LOADING|TRYAGAIN|CLUSTERDOWN|MASTERDOWN)\b)"
    r"|\b(?:429|50[234]) = \S*status"
    r"|unreachable|try again|too many requests|throttl|deadlock|(?:http|error|status)\D{0,9}(?:429|50[234])\b",
    ErrorType.STATE_CONFLICT: r"conflict|already exists|file ?exists|\block(?:ed)?\b|"
    r"no space left|disk (?:is )?full|out of memory|maxmemory|quota|"
    r"uncommitted|duplicate key|unique constraint|non-fast-forward|in use|(?:http|error|status)\D{0,9}409\b",
}
_IF_THE_RUNBOOK = "If the runbook is wrong, correct it and add --amend."
_RESUME_HELPS = {
    ErrorType.TRANSIENT: "The cause may have passed. A resume first looks whether the step is already in effect.",
    ErrorType.VALIDATION: f"Fix the cause, then resume. {_IF_THE_RUNBOOK}",
    ErrorType.PERMISSION: f"Get the permission or the approval, then resume. {_IF_THE_RUNBOOK}",
    ErrorType.STATE_CONFLICT: f"Put the conflicting state right, then resume. {_IF_THE_RUNBOOK}",
}


def error_type(cause: Cause, text: str, code: str = "", *, never_started: bool = False) -> ErrorType:
    """Guess the type of an error from its cause, its code or its words. It is a hint, and decides nothing."""
    if cause in _TYPE_BY_CAUSE:
        return _TYPE_BY_CAUSE[cause]
    if code in _TYPE_BY_CODE:
        return _TYPE_BY_CODE[code]
    if never_started and cause is Cause.PRECONDITION:  # It has not looked at the state, so it found no conflict.
        return ErrorType.PERMISSION if "Permission denied" in text else ErrorType.VALIDATION
    otherwise = ErrorType.STATE_CONFLICT if cause is Cause.PRECONDITION else ErrorType.VALIDATION
    return next((kind for kind, words in _PATTERN_BY_TYPE.items() if re.search(words, text, re.IGNORECASE)), otherwise)


@dataclass(frozen=True)
class FailureRecord:
    """The account of a blocked run: what failed, which steps are done, and whether to resume or roll back."""

    error_type: ErrorType
    message: str
    output: str
    failed: str
    completed: list[str]
    remaining: list[str]
    uncertain: str
    resume: str
    rollback: str


@dataclass(frozen=True)
class Handoff:
    """The account given to the next person when a step has used up its resumes."""

    origin: str
    question: str
    confirmed: list[str]
    inconclusive: list[str]
    needed: str
    stop_condition: str


def failure_record(run: Run) -> FailureRecord | None:
    """Return the account of a BLOCKED run, or None for any other."""
    if run.route is not Route.BLOCKED:
        return None
    failure, step = run.failure, run.current
    kind = failure.error_type if failure else ErrorType.STATE_CONFLICT
    resume = _RESUME_HELPS[kind]
    if outcome.completed(run):
        resume += " Steps that finished will not run again."
    if (strayed := run.closeout.strayed) and not run.closeout.excuse:
        paths = dict.fromkeys(map(show_place, outcome.paths_to_put_back(outcome.progress(run)[strayed])))
        resume = (
            f"First put back what changed outside the footprint while step {strayed} ran ({listed(paths)}), or attest "
            f"that it may stay. Otherwise the step fails again. {resume}"
        )
    if run.closeout.excuse and failure and failure.cause is Cause.FOOTPRINT:
        resume = "Go ahead. What changed outside the footprint may stay."
    if outcome.partly_undone(run) and outcome.exhausted_step(run) is None:
        resume = "Only to go forward instead. It would apply what is undone, or half undone, again."
    elif not outcome.can_resume(run):
        resume = (
            "Not possible." if outcome.progress(run) else "Not for this run, in which no step has started. See Next."
        )
    return FailureRecord(
        error_type=kind,
        message=outcome.reason(run),
        output=failure.output if failure else "",
        failed=step.id if step else "",
        completed=outcome.completed(run),
        remaining=[name for name in outcome.remaining(run) if not (step and name == step.id)],
        uncertain=_uncertain(run),
        resume=resume,
        rollback=_rollback_status(run),
    )


def _uncertain(run: Run) -> str:
    """Say what is not known of each step that this run, or an earlier one of its chain, has left unsettled."""
    statuses = {name: one.status for name, one in outcome.progress(run).items()}
    if run.current:
        statuses[run.current.id] = run.current.status
    lines = []
    for name, status in statuses.items():
        if status is StepStatus.UNKNOWN:
            lines.append(f"Step {name} may have done all, some or none of its work.")
        elif status not in (StepStatus.VERIFIED, StepStatus.ROLLED_BACK):
            lines.append(f"Whatever step {name} changed that no snapshot covers.")
    return " ".join(lines) or "Nothing. No step was under way."


def _rollback_status(run: Run) -> str:
    if undone := [link for link in run.links if link.kind == "rollback"]:
        return f"Run {undone[-1].run}: {undone[-1].ending}, {undone[-1].outcome}."
    if not outcome.progress(run):
        return "Not needed."
    if word := run.closeout.acceptance:
        return f"Not proved. {word.by} accepts step {word.id} as undone."
    if run.undoes and run.started:
        return "Failed. If the rollback cell is wrong, correct it and add --amend."
    if outcome.can_roll_back(run):
        return "Not started. It needs an approval."
    last = outcome.last_applied(run)
    if run.current and run.current.id != last:
        return f"Not as a whole, since step {last} is irreversible."
    return "None: the step is irreversible."


def handoff(run: Run) -> Handoff | None:
    """Return the handoff, or None unless a step has used up its resumes."""
    step = outcome.exhausted_step(run)
    if step is None:
        return None
    chain, lapsed = outcome.progress(run), run.closeout.lapsed
    undone = [name for name, one in chain.items() if one.status is StepStatus.ROLLED_BACK]
    verified = [name for name, one in chain.items() if one.status is StepStatus.VERIFIED and name not in lapsed]
    failing = [one for one in chain.values() if one.status in (StepStatus.FAILED, StepStatus.UNKNOWN)]
    unstarted = run.total_steps - len(chain)
    last = f"Last: {outcome.reason(run)}" if chain[step].run == run.id else f"See run {chain[step].run}."
    return Handoff(
        origin=f"Run {run.root} of {run.brief.runbook}, step {step}, resumed {outcome.MOST_RESUMES} times in vain.",
        question=f"Why does step {step} keep failing? {last}",
        confirmed=[
            *(f"{one.name} = {one.text}" for one in run.brief.parameters),
            *(f"Step {name} was verified in run {chain[name].run}." for name in verified),
            *(f"Step {name} is rolled back." for name in undone),
        ],
        inconclusive=[
            *(f"Step {one.step}: {one.status}." for one in failing),
            *(f"Finished step {name} no longer verifies." for name in lapsed),
            *(f"Step {name} never ran." for name in run.steps if name not in chain),
            *([f"{count(unstarted, 'more step')} never ran."] if run.undoes and unstarted > 0 else []),
        ],
        needed=f"The owner of {', '.join(run.brief.systems) or 'the system'}, with the author of the runbook.",
        stop_condition="No further resume. It ends when the run is rolled back, or closed with a reason.",
    )
