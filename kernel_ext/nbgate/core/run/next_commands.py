"""The exact commands to run next."""

import shlex

from nbgate.core.model.events import Cause
from nbgate.core.model.records import Route, RunKind
from nbgate.core.run import outcome
from nbgate.core.run.closeout import UNRESOLVED, Attribution
from nbgate.core.run.machine import Run


def repeat(run: Run) -> str:
    """The command that takes up what this run asked for."""
    opened = run.opened
    if run.brief.kind is RunKind.RUN and not run.started:
        return " ".join(["nbgate run", shlex.quote(opened.path), *map(shlex.quote, opened.arguments)])
    words = ["nbgate", "rollback" if run.undoes else "resume", run.root, *(["--step", opened.only] * bool(opened.only))]
    if not run.started:  # Once a step has started, this run's plan is the chain's.
        words += ["--amend"] * bool(opened.amendment) + [word for step in opened.redo for word in ("--redo", step)]
    return shlex.join(words)


def to_resolve(run: Run) -> list[str]:
    undid_one = outcome.partly_undone(run) and run.route is Route.DONE
    ways = [f"nbgate resume {run.root}"] if outcome.can_resume(run) or undid_one else []
    ways += [f"nbgate rollback {run.root}"] if outcome.can_roll_back(run) else []
    return [*ways, f"nbgate close {run.root} --reason 'why it stays as it is'"]


def _unrelated(run: Run, *attributions: Attribution) -> list[str]:
    failing = [
        one for one in run.closeout.having(*attributions) if one.required or Attribution.REGRESSION in attributions
    ]
    return [f"nbgate attest {run.id} {one.id} --reason 'why this failure is unrelated'" for one in failing]


def for_run(run: Run) -> list[str]:
    route = run.route
    if run.abandoned or run.links:
        return [f"nbgate status {run.links[-1].run}"] if run.links and run.links[-1].unresolved else []
    if route is Route.AWAITING_APPROVAL:
        grant = run.grant
        approve = (
            [f"nbgate approve {grant.id}"] if grant and not (grant.ending or grant.approval or grant.denial) else []
        )
        attest = [f"nbgate attest {run.id} {one.id}" for one in outcome.holding_obligations(run)]
        return [*approve, *attest, repeat(run)]
    if route is Route.NEEDS_REVIEW:
        attest = [f"nbgate attest {run.id} {one.id}" for one in run.closeout.open_obligations if one.required]
        attest += [f"nbgate signoff {run.id}"] * run.closeout.emergency_unreviewed
        for item in map(shlex.quote, run.closeout.doubted_items):
            attest += [f"nbgate rollback {run.root} --step {item}"]
            attest += [f"nbgate attest {run.id} {item} --reason 'why it may stay as it is'"]
        explain = _unrelated(run, *UNRESOLVED)
        return [*attest, *([f"nbgate resume {run.root}"] if explain and outcome.can_resume(run) else []), *explain]
    if route is Route.NEEDS_VERIFICATION:
        return [f"nbgate signoff {run.id}"]
    if run.failure and run.failure.ways_on:
        return list(run.failure.ways_on)
    if run.started or route is Route.DONE or (run.opened.inherited and not run.steps):
        resolve = to_resolve(run) if outcome.unresolved(run) else []
        if run.failure and run.failure.cause is Cause.NOT_GRANTED and run.grant and not run.grant.claimed_by:
            resolve = [f"{repeat(run)} --ask-again", *resolve[1:]]
        return [*resolve, *_unrelated(run, Attribution.REGRESSION)]
    denied = run.failure and run.failure.cause is Cause.NOT_GRANTED
    others = [way for way in to_resolve(run) if way.split()[1] != repeat(run).split()[1]]
    return [repeat(run) + (" --ask-again" if denied else ""), *(others if outcome.unresolved(run) else [])]
