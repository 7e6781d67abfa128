"""What the approver of a rollback is told, beside its cells."""

import itertools
from collections.abc import Iterator, Sequence

from nbgate.core.model.records import Excuse, Kind, Notice, Progress, Proposal, Reading, StepStatus
from nbgate.core.run import attempts, compare, next_commands, outcome
from nbgate.core.run.machine import StepState
from nbgate.core.runbook.items import group_of, listed
from nbgate.core.values.diff import Change, describe, outside, touching
from nbgate.core.values.keypaths import KeyPath, Pattern
from nbgate.core.wording import NextCommand
from nbgate.engine.checks.investigation import leftover_notices
from nbgate.engine.checks.survey import Survey
from nbgate.engine.session import Session
from nbgate.views.closeout import excuses

_HOW_TO_KEEP = (
    "It is in the footprint of a step to undo. To keep it, first copy it elsewhere, or amend that step's rollback "
    "cell. If the proof then fails on what was kept, attest to that step."
)
_OTHERS_MAY_STAY = (
    "What other people or steps have changed may stay, though it shows here if it is in the same value, list or text. "
    "Where it cannot be told from the change that is undone, the proof fails."
)


def for_request(session: Session, proposals: Sequence[Proposal], seen: Survey) -> list[Notice]:
    """Return what the approver of a rollback should know: what others changed, what stays, and what goes back."""
    run, load = session.run, session.home.vault.shown
    if not run.undoes:
        return []
    chain = outcome.progress(run)
    others = compare.between(run.last_seen, seen.snapshots, load)
    notices = [] if run.started else list(for_excuses(session, proposals, seen.snapshots))
    if not run.last_seen:
        text = "The run ended before it could look again, so later changes cannot be told from its own."
        notices.append(Notice("The state after the run is unknown", text))
    elif others:
        text = "This was done outside the plan, or is a step's late effect. The rollback may overwrite it."
        notices.append(Notice("Changed since the last step", text, describe(others)))
    if earlier := _changed_between_steps(session, {one.id for one in proposals}, seen):
        text = "This changed while no step was running, after the first of these. The rollback may overwrite it."
        notices.append(Notice("Changed between steps or attempts", text, describe(earlier)))
    warned = [*others, *earlier]
    for one in proposals:
        notices += _undone_already(session, chain[one.id], one.footprint, seen.snapshots)
        notices += leftover_notices(session, chain[one.id], one.footprint, seen.snapshots).values()
        if strays := compare.standing_strays(chain[one.id], one.footprint, seen.snapshots, load):
            title = f"Changed outside its footprint while step {one.id} ran"
            text = "Unless this is put back too, the proof fails. If it is to stay, attest to the step afterwards."
            notices.append(Notice(title, text, describe(strays), warning=False))
            warned += strays
    if lacking := _undefined(proposals):
        amend = session.home.wording.for_anyone(next_commands.repeat(run, amend=True), run.root)
        text = (
            f"It reads {listed(lacking)}, which nothing has set. If it cannot do without, correct it, and use: {amend}"
        )
        notices.append(Notice("A rollback cell may fail", text))
    if deviations := _deviations(session):
        text = "A deviation has no rollback. Its change stays, unless a rollback cell overwrites it."
        notices.append(Notice("This change had deviations", text, deviations))
    notices += [Notice(f"Set-up failed in cell {cell}", error) for cell, error in session.restorer.failed.items()]
    if unproved := [f"Step {name}: {why}" for name, why in outcome.unproved(run).items()]:
        notices.append(Notice("Rolled back without a proof", "\n".join(unproved)))
    staying = [
        name for name, one in chain.items() if name not in run.steps and one.status is not StepStatus.ROLLED_BACK
    ]
    if staying:
        applied = [name for name in staying if chain[name].status is StepStatus.VERIFIED]
        text = f"{listed(applied) or 'No verified step'}."
        if unfinished := [name for name in staying if name not in applied]:
            text += f" Not undone either: whatever part of {listed(unfinished)} took effect, if any."
        if run.opened.stops_at:
            text += f" Step {run.opened.stops_at} is irreversible, so the rollback stops there."
        notices.append(Notice("What stays applied", text))
    undoing = [(chain[one.id], one.footprint) for one in proposals]
    goal, rest = attempts.rollback_goal(undoing, seen.snapshots, load)
    # The goal is no warning: it may take away a whole value, to which someone else has added.
    if exposed := outside(_changed_beside_later_steps(session, proposals, seen), [one.path for one in warned]):
        text = "This changed after that step, and outside the footprints of later ones. The rollback may overwrite it."
        notices.append(Notice("Changed in the footprint of a step to undo", text, describe(exposed)))
    if staying and (shared := outside(rest, [one.path for one in (*goal, *others, *earlier, *exposed)])):
        text = "This may stay. A rollback cell that writes back all of its baseline undoes it too (baseline → now)."
        notices.append(Notice("Other changes in the same footprint", text, describe(shared), warning=False))
    text = "" if goal else "As far as the snapshots show, what it is to put back equals the baseline already."
    built_on = staying and any(compare.moved(step.after, seen.snapshots) for step, _ in undoing[:1])
    if goal and (others or earlier or built_on):
        text = _OTHERS_MAY_STAY
    return [*notices, Notice("From now to the baseline", text, describe(goal), warning=False)]


def _undefined(proposals: Sequence[Proposal]) -> list[str]:
    """Return the variables that the cells read and would not find, as when a step failed before it set them."""
    readings = (one for step in proposals for one in step.readings if one.kind is Kind.VARIABLE)
    return list(dict.fromkeys(one.name for one in readings if one.unreadable))


def for_excuses(session: Session, undoing: Sequence[Proposal] = (), now: Sequence[Reading] = ()) -> Iterator[Notice]:
    """Yield each change that is to stay on a person's word, with a warning if undoing these steps may overwrite it."""
    for excuse, text in excuses(session.run):
        if undoing and _is_exposed(session, excuse, undoing, now):
            yield Notice("This may overwrite a change that was to stay", f"{text}\n{_HOW_TO_KEEP}")
        else:
            yield Notice("A change outside a footprint is to stay", text)


def _is_exposed(session: Session, excuse: Excuse, undoing: Sequence[Proposal], now: Sequence[Reading]) -> bool:
    """Tell whether an excused change is still there, in the footprint of a step to undo that came before it."""
    chain = outcome.progress(session.run)
    during = next(step for step in chain.values() if excuse in step.excuses)
    earlier = set(itertools.takewhile(lambda name: name != during.step, chain))
    within = [pattern for one in undoing if one.id in earlier for pattern in compare.patterns(one.footprint)]
    standing = touching(compare.between(during.baseline, now, session.home.vault.shown), excuse.paths)
    return bool(touching(standing, within))


def _undone_already(
    session: Session, step: Progress, footprint: Sequence[str], now: tuple[Reading, ...]
) -> list[Notice]:
    """Return a warning if an unsettled step's rollback cell may take back more than there is to take back."""
    if step.status is StepStatus.VERIFIED:
        return []
    last = session.journal.state_of(step.run)
    is_back = not attempts.still_changed(step, footprint, now, session.home.vault.shown)
    if last.undoes and step.step in last.steps:
        title = f"The rollback of step {step.step} has run before"
        text = "Some or all of it may be done."
        if is_back and compare.between(step.baseline, step.after, session.home.vault.shown):
            text = "What the snapshots saw it change equals the baseline now. They show nothing else."
        elif is_back:
            text = "No snapshot saw the step change anything, so they cannot tell whether it is undone."
    elif is_back:
        title, text = (
            f"Step {step.step} may have changed nothing",
            "Nothing that the snapshots saw it change differs from the baseline now.",
        )
    else:
        return []
    text += (
        " The whole cell runs all the same. If that would do harm, reject, edit the cell, and ask again with --amend."
    )
    if last.closeout.not_restored == step.step and not last.links:  # Only the chain's last run can be attested to.
        accept = NextCommand("attest", (last.id, step.step, "--reason", "why it may count as undone"))
        how = session.home.wording.for_anyone(accept, session.root)
        text += f" Or, if you have seen that it is undone, accept the step: {how}"
    return [Notice(title, text)]


def _started_in_the_chain(session: Session) -> list[StepState]:
    """Return each attempt at a step or at its rollback that led up to this run, oldest first."""
    runs = [session.run]
    while parent := runs[0].brief.parent:
        runs.insert(0, session.journal.state_of(parent))
    return [step for run in runs for step in run.started]


def _changed_beside_later_steps(session: Session, proposals: Sequence[Proposal], seen: Survey) -> list[Change]:
    """Return what has changed in these steps' footprints since they ended, and is no later step's declared work.

    That includes what someone else changed while a later step ran, or after it was killed.
    """
    started = _started_in_the_chain(session)
    # Items in a row count as one, which spares a comparison for each. A change beside an item fails it, and ends a row.
    troubles = itertools.accumulate(int(not one.measured or bool(one.measured.violations)) for one in started)
    rows = [(group_of(step.id), count) for step, count in zip(started, troubles, strict=True)]
    row_of = {step.id: row for step, row in zip(started, rows, strict=True) if step.measured}
    footprints: dict[tuple[str, int], list[Pattern]] = {}
    for one in (one for one in proposals if one.id in row_of):
        footprints.setdefault(row_of[one.id], []).extend(compare.patterns(one.footprint))
    later: list[Pattern] = []
    found: dict[KeyPath, Change] = {}
    for step, row in zip(reversed(started), reversed(rows), strict=True):
        if step.measured and (within := footprints.pop(row, None)) and later:
            since = compare.between(step.measured.snapshots, seen.snapshots, session.home.vault.shown)
            found |= {change.path: change for change in outside(touching(since, within), later)}
        later += compare.patterns(step.outline.footprint)
    return list(found.values())


def _changed_between_steps(session: Session, steps: set[str], seen: Survey) -> list[Change]:
    """Return what changed while no step of the chain ran, from the first of these on, unless it has been put back."""
    load = session.home.vault.shown
    found: list[Change] = []
    last_seen: tuple[Reading, ...] = ()
    for step in itertools.dropwhile(lambda step: step.id not in steps, _started_in_the_chain(session)):
        if changes := compare.between(last_seen, step.baseline, load):
            since = compare.between(step.baseline, seen.snapshots, load)
            found += [one for one in changes if Change(one.path, one.after, one.before) not in since]
        last_seen = step.measured.snapshots if step.measured else ()
    return found


def for_deviations(session: Session) -> Iterator[Notice]:
    """Yield a warning for a resume, if its chain has changed something outside the plan."""
    if deviations := _deviations(session):
        yield Notice("This change had deviations", "No verification covers them, and no rollback.", deviations)


def _deviations(session: Session) -> tuple[str, ...]:
    """Return the source lines of each deviation that has run in the chain, and a line if it did not finish."""
    lines = []
    for one in (one for run in session.journal.chain_runs() for one in run.deviations.values()):
        lines += [f"+ {line}" for line in one.grant.request.steps[0].code.source.splitlines()]
        if one.settled is None or one.settled.message:
            lines.append("  That cell did not finish, so it may have changed less than it says, or nothing.")
    return tuple(lines)
