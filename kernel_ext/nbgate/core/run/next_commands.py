"""The commands that take a run further, from wherever it stands."""

from collections.abc import Iterable

from msgspec.structs import replace

from nbgate.core.errors import Reason
from nbgate.core.model.events import Cause
from nbgate.core.model.records import PROOF, Route, RunKind, StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.closeout import UNRESOLVED, Attribution
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.program import standing_on
from nbgate.core.wording import NextCommand, WayOn

_REQUESTER_VERBS = ("resume", "rollback")
_SIGNED_BY_ONESELF = (*_REQUESTER_VERBS, "attest")


def for_run(run: Run) -> list[WayOn]:
    """Return the ways on from the run's present state, in the order to try them."""
    route = run.route
    lost_a_race = run.failure and run.failure.code == Reason.TAKEN_OVER
    if run.links and (run.links[-1].unresolved or lost_a_race):
        return [NextCommand("status", (run.links[-1].run,))]
    if run.abandoned or run.links:
        return []
    if successor := outcome.taken_up_by(run):
        return [NextCommand("status", (successor,))]
    denied_since = outcome.denied_while_waiting(run)
    if route is Route.AWAITING_APPROVAL and not denied_since:
        if run.uncommitted and run.stop:  # A resume repeats those steps, and would lose their writes here again.
            return [repeat(run).with_arguments("--wait", "1h")]
        return [*awaited(run), repeat(run)]
    if route is Route.NEEDS_REVIEW:
        return [*_to_review(run)]
    if route is Route.NEEDS_VERIFICATION:
        return [_to_sign_off(run)]
    if run.closeout.acceptance:
        return [*to_resolve(run)] if outcome.unresolved(run) else []
    if run.failure and run.failure.ways_on:
        return _after_a_refusal(run, list(run.failure.next or run.failure.ways_on))
    denied = denied_since or (run.failure is not None and run.failure.cause is Cause.NOT_GRANTED)
    again = repeat(run).with_arguments("--ask-again") if denied else repeat(run)
    if run.failure and run.failure.code == Reason.KEY_NEEDED:
        again = again.with_arguments("--key", "FILE")
    resolving = to_resolve(run) if outcome.unresolved(run) else []
    others = [command for command in resolving if command.verb != again.verb]
    if not (run.started or route is Route.DONE or outcome.only_closes(run)):
        return [again, *others]
    if denied and run.grant and not run.grant.claimed_by:
        resolving = [again, *others]
    return [*resolving, *_to_excuse(run, Attribution.REGRESSION)]


def _after_a_refusal(run: Run, ways_on: list[WayOn]) -> list[WayOn]:
    """Return a refusal's ways on. Lifting a freeze starts nothing, so what then takes the run further follows it."""
    if not all(map(_lifts_a_freeze, ways_on)):
        return ways_on
    then = [] if run.started else [repeat(run)]
    resolving = to_resolve(run) if outcome.unresolved(run) else []
    return [*ways_on, *then, *(command for command in resolving if command.verb not in [one.verb for one in then])]


def _lifts_a_freeze(way: WayOn) -> bool:
    return isinstance(way, NextCommand) and way.verb == "unfreeze"


def once_thawed(ways_on: Iterable[WayOn]) -> list[WayOn]:
    """Return the ways on that are left when no freeze is in force."""
    return [way for way in ways_on if not _lifts_a_freeze(way)]


def for_the_record(run: Run) -> list[WayOn]:
    """Return the ways on for a text that is kept, and may be read after a freeze has been lifted."""
    unsure = NextCommand("unfreeze", note="if it has not been lifted since")
    return [unsure if _lifts_a_freeze(way) else way for way in for_run(run)]


def awaited(run: Run) -> list[NextCommand]:
    """Return the approval and the attestations for which the run's next step waits."""
    commands, grant = [], run.grant
    if grant and not (grant.ending or grant.approval or grant.denial):
        commands.append(NextCommand("approve", (grant.id,)))
    return commands + [NextCommand("attest", (run.id, one.id)) for one in outcome.holding_obligations(run)]


def repeat(run: Run, *, amend: bool = False) -> NextCommand:
    """Return the command that takes up what this run asked for. `amend` is for a resume or a rollback."""
    opened = run.opened
    if run.brief.kind is RunKind.RUN and not run.started:
        return NextCommand("run", (opened.path, *opened.arguments, *opened.options), folder=opened.folder)
    arguments = [run.root]
    if opened.only:
        arguments += ["--step", opened.only]
    if amend or (opened.amendment and not run.started):
        arguments.append("--amend")
    if not run.started:  # Once a step has started, this run's plan, folder and ticket are the chain's.
        for step in opened.redo:
            arguments += ["--redo", step]
        arguments += opened.options
    return NextCommand("rollback" if run.undoes else "resume", tuple(arguments))


def with_output(run: Run, ways_on: Iterable[WayOn], own: str, other: str) -> list[WayOn]:
    """Return the ways on, with `-o` for those in the run's direction: its `own` file, or that of an `other` chain."""
    verbs = ("rollback",) if run.undoes else ("run", "resume")
    found: list[WayOn] = []
    for way in ways_on:
        if isinstance(way, NextCommand) and way.verb in verbs:
            same_change = way.verb == "run" or way.arguments[0] == run.root
            found.append(way.with_arguments("-o", own if same_change else other))
        else:
            found.append(way)
    return found


def with_reports(ways_on: Iterable[WayOn], junit: str, summary: str) -> list[WayOn]:
    """Return the ways on, with a pipeline's own files for those that make a run. Else the files would go stale."""
    more = [word for option in (("--junit", junit), ("--summary", summary)) if option[1] for word in option]
    verbs = ("run", *_REQUESTER_VERBS)
    return [way.with_arguments(*more) if isinstance(way, NextCommand) and way.verb in verbs else way for way in ways_on]


def with_key(ways_on: Iterable[WayOn], key: str) -> list[WayOn]:
    """Return the ways on, with this key for those that the requester would take."""
    return [
        way.with_arguments("--key", key) if isinstance(way, NextCommand) and way.verb in _SIGNED_BY_ONESELF else way
        for way in ways_on
    ]


def plan_instead(run: Run) -> NextCommand:
    """Return the command that asks now for what this run cannot start now. Only a fresh run can be planned."""
    again = repeat(run)
    return replace(again, verb="plan") if again.verb == "run" else again


def in_an_emergency(run: Run) -> NextCommand:
    """Return the command that asks for the same under the policy's rules for emergencies."""
    again = repeat(run).with_arguments("--emergency", "why it cannot wait")
    return replace(again, note="in an emergency that the policy allows for")


def to_resolve(run: Run) -> list[NextCommand]:
    """Return the commands that would release the locks of the run's chain."""
    commands = []
    if outcome.doubt_bars_resume(run):
        commands += [_to_keep(run, step) for step in run.closeout.doubted_steps]
    elif outcome.can_resume(run):
        commands.append(NextCommand("resume", (run.root,)))
    if outcome.can_roll_back(run):
        only = ("--step", run.opened.only) if run.opened.only else ()
        if only and run.started and outcome.remaining(run):
            commands.append(NextCommand("rollback", (run.root, *only)))
        commands.append(NextCommand("rollback", (run.root,)))
        if (
            run.undoes and run.failure and run.failure.cause in (Cause.STEP, Cause.NOT_RESTORED)
        ):  # The cell may be wrong.
            commands.append(NextCommand("rollback", (run.root, *only, "--amend")))
    elif run.current and not run.undoes:  # A later step that is irreversible may have been applied before it.
        commands += _to_undo(run, run.current.id)
    if (step := run.closeout.not_restored) and not run.closeout.acceptance:
        commands.append(NextCommand("attest", (run.id, step, "--reason", "why it may count as undone")))
    if outcome.can_apply_again(run):  # Whoever is rolling back wants the rest of that first.
        commands.append(NextCommand("resume", (run.root,)))
    goes_on = any(command.verb in _REQUESTER_VERBS for command in commands)
    if goes_on and run.closeout.strayed and (step := run.closeout.acceptable) and not run.closeout.excuse:
        commands.append(to_let_it_stay(run.id, step))
    if earlier := _step_before_a_failed_rollback(run):
        commands.append(NextCommand("rollback", (run.root, "--step", earlier)))
    return [*commands, NextCommand("close", (run.root, "--reason", "why it stays as it is"))]


def to_let_it_stay(run: str, step: str) -> NextCommand:
    """Return the command by which a person says that a change outside the step's footprint is someone else's."""
    return NextCommand("attest", (run, step, "--reason", "who else made that change, and why it may stay"))


def _step_before_a_failed_rollback(run: Run) -> str:
    """Return the step that this rollback would have undone next, unless the one that failed stands on it."""
    if not (run.undoes and run.failure and run.current) or run.closeout.acceptance:
        return ""
    following = next((name for name in outcome.remaining(run) if name != run.current.id), "")
    return "" if group_of(following) in run.current.outline.after else following


def _to_sign_off(run: Run) -> NextCommand:
    if outcome.lacks_a_signer(run):
        return NextCommand("close", (run.root, "--reason", "why it stays without a sign-off"))
    return NextCommand("signoff", (run.id,))


def _to_review(run: Run) -> list[NextCommand]:
    closeout = run.closeout
    commands = []
    for one in (one for one in closeout.open_obligations if one.required):
        saw = ("--reason", "what you saw") if one.is_proof else ()
        commands.append(NextCommand("attest", (run.id, one.id, *saw)))
    unproved = [one.id.removeprefix(PROOF) for one in closeout.open_obligations if one.is_proof]
    if run.undoes:
        commands += [NextCommand("rollback", (run.root, "--step", step, "--amend")) for step in unproved]
    elif unproved and outcome.can_roll_back(run):
        commands.append(NextCommand("rollback", (run.root,)))
    if closeout.emergency_unreviewed:
        commands.append(_to_sign_off(run))
    for item in closeout.doubted_steps:
        commands += _to_undo(run, item)
        commands.append(_to_keep(run, item))
    excuses = _to_excuse(run, *UNRESOLVED)
    if excuses and outcome.can_resume(run) and not outcome.doubt_bars_resume(run):
        commands.append(NextCommand("resume", (run.root,)))
    return list(dict.fromkeys(commands + excuses))


def _to_keep(run: Run, doubted: str) -> NextCommand:
    return NextCommand("attest", (run.id, doubted, "--reason", "why it may stay as it is"))


def _to_undo(run: Run, step: str) -> list[NextCommand]:
    """Return the rollback that takes back a step, if there is one. It is whole if another step stands on it."""
    if group_of(step) in run.opened.irreversible:
        return []
    applied = (one for one in outcome.progress(run).values() if one.status is not StepStatus.ROLLED_BACK)
    if not standing_on(step, {one.step: one.stands_on for one in applied}):
        return [NextCommand("rollback", (run.root, "--step", step))]
    return [NextCommand("rollback", (run.root,))] if outcome.can_roll_back(run) else []


def _to_excuse(run: Run, *attributions: Attribution) -> list[NextCommand]:
    """Return an `attest` for each health check that fails in one of these ways, and keeps the run from DONE."""
    return [
        NextCommand("attest", (run.id, one.id, "--reason", "why this failure is unrelated"))
        for one in run.closeout.having(*attributions)
        if one.required or Attribution.REGRESSION in attributions
    ]
