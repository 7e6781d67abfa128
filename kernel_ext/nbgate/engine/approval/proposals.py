"""Drawing up a request: what the approver is shown, and what the grant will bind."""

import glob
import itertools
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from nbgate.core.model import events as ev
from nbgate.core.model.records import Kind, Late, Listing, Notice, Proposal, Reading, Request, Role, Slot, StepStatus
from nbgate.core.policy import windows
from nbgate.core.run import compare, outcome
from nbgate.core.run.grants import OPEN_FOR, request_key
from nbgate.core.runbook.items import group_of, listed
from nbgate.core.runbook.plan import PlanCell, Step
from nbgate.core.values.diff import describe
from nbgate.core.values.text import count
from nbgate.core.wording import NextCommand
from nbgate.engine import commits
from nbgate.engine.approval import (
    denial_notices,
    edit_notices,
    input_notices,
    lint_notices,
    move_notices,
    observations,
    one_off_notices,
    rollback_notices,
    silence_notices,
)
from nbgate.engine.checks import readers
from nbgate.engine.checks.between_steps import VerifiedAgain
from nbgate.engine.checks.survey import Survey
from nbgate.engine.findings import Findings
from nbgate.engine.inputs import reachable
from nbgate.engine.inputs.bindings import is_hole, is_variable
from nbgate.engine.inputs.companions import is_of_a_companion
from nbgate.engine.inputs.files import MISSING
from nbgate.engine.session import Session
from nbgate.runs import requests
from nbgate.runs.journals import RequestJournal


def key_for(session: Session, step: Step, *, with_expected: bool = True) -> str:
    """Return the key under which a request for this step is found again.

    A request that the last run filed before it stopped serves its resume too, unless there is more to say.
    """
    run, found = session.run, session.observations.findings or Findings()
    # Until an item has started the key leaves the list out, so that another list is drift.
    first = group_of(step.id) if group_of(step.id) in run.expandable else step.id
    if run.started:
        return request_key(run.brief, first, run.id)
    words = [first, *found.key_words(with_expected=with_expected)]
    return request_key(run.brief, " ".join(words), run.brief.parent)


def latest_request(session: Session, step: Step) -> str:
    """Return the id of the last request for the same thing, or "".

    A finished step that a later one has reversed is no news, so the request that the stopped run filed serves too.
    """
    home, expected = session.home, (session.observations.findings or Findings()).expected
    latest = home.ledger.latest_request(key_for(session, step))
    if latest or not expected:
        return latest
    earlier = home.ledger.latest_request(key_for(session, step, with_expected=False))
    return earlier if earlier and RequestJournal(home, earlier).state.request.run == session.run.brief.parent else ""


async def draw_up(session: Session, steps: Sequence[Step], again: VerifiedAgain, notices: Sequence[Notice]) -> Request:
    """Return the request for a set of steps. `again` has the look before the first of them."""
    run, inputs, seen = session.run, session.inputs, again.seen
    wanted = {number: list(same) for number, same in itertools.groupby(steps, lambda step: step.cell.number)}
    numbers = {name: number for number, name in enumerate(session.plan.steps, 1)}
    set_by: dict[str, int] = {}  # For each name, the last cell from here on that may set it.
    handled: set[str] = set()  # The objects that the cells from here on may change.
    proposals: list[Proposal] = []
    for cell in session.program.required[run.cursor :]:
        if not wanted:
            break
        sets = {} if cell.role is Role.MANUAL else dict.fromkeys(inputs.reach(cell.body).sets, cell.number)
        handles = set() if cell.role is Role.MANUAL else reachable.handled(inputs.reach(cell.body))
        if cell.number not in wanted:
            set_by |= sets
        if cell.role is Role.SETUP:
            handled |= handles
        for step in wanted.pop(cell.number, ()):
            proposal = await _propose(session, step, numbers[step.id], None if proposals else seen, set_by)
            proposal = _with_changeable_objects(session, proposal, handled)
            proposals.append(_with_changeable_holes(session, step, proposal, earlier=handled, own=handles))
            handled |= handles
            if not proposals[-1].in_effect:
                set_by |= sets
    # What the request which this one replaces said of these may no longer be so.
    momentary = [*_lapses(session), *_since_the_last_step(session, seen, again.steps), *again.notices]
    momentary += input_notices.for_request(session, proposals)
    notices = session.observations.renew_momentary(momentary, notices)
    own = [
        *_context(session, steps, seen),
        *momentary,
        *edit_notices.for_request(session, proposals),
        *edit_notices.for_corrections(session, proposals),
        *edit_notices.for_rollback_cells(session),
        *lint_notices.for_request(session, steps),
        *rollback_notices.for_request(session, proposals, seen),
    ]
    key, shown = key_for(session, steps[0]), list(dict.fromkeys([*own, *notices]))
    drawn_up = request(session, key, proposals, seen.snapshots, shown)
    return replace(
        drawn_up,
        surroundings=move_notices.differing(session, steps),
        observed=observations.since_the_last_step(session),
    )


def _since_the_last_step(session: Session, seen: Survey, verified_again: Sequence[str]) -> Iterator[Notice]:
    """Yield a warning of what has changed between this run's last step and its next request."""
    run = session.run
    if (
        run.started
        and not run.undoes
        and (others := compare.between(run.last_seen, seen.snapshots, session.home.vault.shown))
    ):
        text = "No planned step was running then."
        if failing := [step for step in verified_again if step in run.closeout.lapsed]:
            text += f" Verification fails now for: {listed(failing)}."
        if passing := [step for step in verified_again if step not in failing]:
            text += f" Verification passes now for: {listed(passing)}."
        if rest := [step for step in outcome.completed(run) if step not in verified_again]:
            text += (
                f" Not verified again, since the change is outside their footprints: {listed(rest)}. They may fail now."
            )
        yield Notice("Changed since the last step", text, describe(others))


def _lapses(session: Session) -> Iterator[Notice]:
    """Yield a warning for each finished step that has failed a verification since, once this run has started one."""
    run = session.run
    for name, result in run.closeout.lapsed.items() if run.started else ():
        if name in run.closeout.doubted_steps:  # It has just been verified again.
            text = f"{result.detail}\nThe run will end as NEEDS_REVIEW."
            yield Notice(f"Finished step {name} no longer verifies", text)
        else:
            yield Notice(f"Finished step {name} failed a verification earlier in this run", result.detail)


def _context(session: Session, steps: Sequence[Step], seen: Survey) -> Iterator[Notice]:
    """Yield what the approver should know of the run so far."""
    run, names = session.run, {group_of(step.id) for step in steps}
    if run.opened.amendment and not run.started:
        yield Notice("The runbook was amended since the run", "", run.opened.amendment)
    if run.brief.parent and not run.started:
        yield from denial_notices.for_first_request(session)
        yield from edit_notices.for_parameters(session)
        if not run.undoes:  # A rollback's card has them among its own notices.
            yield from rollback_notices.for_excuses(session)
            yield from rollback_notices.for_deviations(session)
    if run.brief.parent:
        yield from silence_notices.for_request(session)
        yield from denial_notices.for_steps(session, steps)
    elif not run.started:
        yield from denial_notices.for_new_change(session, key_for(session, steps[0]), seen.snapshots)
    yield from _spent_by_others(session)
    yield from commits.for_request(session)
    if not (run.undoes or run.started):
        yield from one_off_notices.for_first_request(session)
    found = session.observations.findings or Findings()
    if run.started:
        yield from (found.repeats[step.id] for step in steps if step.id in found.repeats)
    else:
        yield from found.notices
    if run.opened.inherited:
        yield from _second_attempts(session, [step for step in steps if step.id not in found.repeats])
        yield from move_notices.for_request(session, steps)
    for one in (one for one in run.closeout.obligations.values() if one.holds in names):
        done = run.closeout.attested.get(one.id)
        title = f"{done.by} attested to {one.id}" if done else f"Step {one.holds} will wait for {one.id}"
        yield Notice(title, one.text, warning=False)
    for result in (one for one in run.closeout.baseline.values() if not one.passed):
        yield Notice(f"Health check {result.name} failed before any step", result.detail)
    for tried in (one for search in run.closeout.searches.values() for one in search.tried.values()):
        yield Notice(f"Cell {tried.cell} needed help", f"Tried {tried.candidate}: {tried.outcome}", warning=False)
    yield from _canary_notices(session, steps)


def _spent_by_others(session: Session) -> Iterator[Notice]:
    """Yield a warning for each request of this run that another has spent, until this one starts a step."""
    run = session.run
    for asked in () if run.started else run.grants:
        other = RequestJournal(session.home, asked).state.claimed_by
        if other not in ("", run.id):
            look = session.home.wording.for_anyone(NextCommand("status", (other,)), run.root)
            text = f"It spent request {asked}, so approving this one may do the work twice. See first: {look}"
            yield Notice(f"Run {other} has started this change already", text)


def _second_attempts(session: Session, steps: Sequence[Step]) -> Iterator[Notice]:
    """Yield a warning for each step that a resume repeats whole, and name those that a rollback had undone."""
    unsettled = {} if session.run.undoes else outcome.left_unsettled(session.run)
    for step in steps:
        if step.id in unsettled and not session.observations.is_in_effect(step.id):
            text = "An earlier run started it. The whole cell runs, also any part that took effect then."
            yield Notice(f"Step {step.id} runs again", text)
    undone = {} if session.run.undoes else {one.step: one for one in session.run.opened.inherited}
    if again := [one.id for one in steps if one.id in undone and undone[one.id].status is StepStatus.ROLLED_BACK]:
        yield Notice("Rolled back before", f"This applies {listed(again)} again.", warning=False)


def _canary_notices(session: Session, steps: Sequence[Step]) -> Iterator[Notice]:
    first, last = steps[0].cell, steps[-1].cell
    if first.item and 0 < first.header.canary == first.item.index:
        group = group_of(first.name)
        through = [name for name in outcome.completed(session.run) if group_of(name) == group]
        if not session.run.closeout.lapsed.keys() & set(through):
            yield Notice("The canary is through", f"Verified: {listed(through)}.", warning=False)
    if last.item and last.header.canary == last.item.index + 1:
        group = group_of(last.name)
        if left := len(session.run.expansions[group].labels) - last.header.canary:
            text = f"Step {group} then asks again, for the other {count(left, 'item')}."
            yield Notice("This covers the canary", text, warning=False)


def request(
    session: Session,
    key: str,
    steps: Sequence[Proposal],
    snapshots: tuple[Reading, ...],
    notices: Sequence[Notice],
    *,
    deviation: bool = False,
) -> Request:
    """Return a request for these proposals, with the run's brief, requirement and times."""
    run, ledger = session.run, session.home.ledger
    now, opened = ledger.now(), run.opened
    opening = windows.next_opening(opened.requirement, max(now, opened.not_before or now)) or now
    conditional = bool(opened.conditional) and not run.grants
    return Request(
        id=requests.new_id(),
        key=key,
        ledger=ledger.id,
        run=run.id,
        brief=run.brief,
        requester=opened.operator,
        host=socket.gethostname(),
        folder=str(Path.cwd()),
        filed=now,
        expires=opening + OPEN_FOR if not conditional else now + OPEN_FOR,
        idle_ms=int(session.plan.contract.grant_ttl * 1000),
        steps=tuple(steps),
        total_steps=run.total_steps,
        snapshots=snapshots,
        notices=tuple(notices),
        conditions=() if deviation else tuple(Slot(c.number, c.role, c.name) for c in _conditions(session)),
        on_failure=session.plan.contract.rolls_back_on_failure and not (deviation or run.undoes),
        deviation=deviation,
        requirement=opened.requirement,
        asker=opened.asker,
        not_before=opening if opening > now and not conditional else None,
        conditional=conditional,
    )


def _conditions(session: Session) -> Iterator[PlanCell]:
    """Return the checks that an approver may make a condition. One that looks at an item is not among them."""
    return (cell for cell in session.plan.checks.values() if not session.needs_an_item(cell))


def _listing(cell: PlanCell) -> Listing:
    return Listing(cell.number, cell.cell.source.strip("\n"))


async def _propose(session: Session, step: Step, number: int, seen: Survey | None, set_by: dict[str, int]) -> Proposal:
    """Describe one step. `seen` is given for the first, and a later one is shown as far as it is known now."""
    inputs, forward = session.inputs, session.plan.steps[step.id]
    with session.restorer.as_of(step):
        reach = inputs.reach(step.cell.body)
        restored = session.restorer.restores(step)
        late = {
            name: set_by[name] for name in (*reach.reads, *reach.dollars) if name in set_by and name not in restored
        }
        if seen:
            found = (*seen.previews, *seen.inputs)
        else:
            early = [(await readers.preview(session, cell, aside=True)).reading for cell in step.previews]
            # A file that is not there yet can only come from an earlier step of this set.
            later = [
                replace(one, volatile=True) if one.digest == MISSING else one for one in inputs.read_by(step.cell, late)
            ]
            found = (*early, *later, *session.companions.of(step, is_first=False))
        shell = inputs.shell_lines(reach, late)
        footprint = inputs.footprint(forward.cell)
        if refusal := input_notices.refusal(session, step.cell, late):
            message = f"{refusal} Step {step.id} did not start."
            session.fail(ev.Cause.PRECONDITION, message, step.cell, step=step.id)
        warnings = input_notices.for_cell(session, step.cell, late)
        warnings += _rollback_warnings(session, step, {*set_by, *reach.sets})
        warnings += move_notices.for_step(session, step)
        if not seen:
            warnings += _pattern_warnings(step)
    return Proposal(
        id=step.id,
        number=number,
        code=_listing(step.cell),
        reason=step.cell.header.reason,
        expect=step.cell.header.expect,
        footprint=footprint,
        irreversible=step.cell.header.irreversible,
        rollback=_listing(step.rollback) if step.rollback else None,
        checks=tuple(map(_listing, step.checks)),
        verifies=tuple(map(_listing, step.verifies)),
        results=seen.results if seen else (),
        shell=shell,
        readings=found,
        after=step.cell.header.after,
        in_effect=session.observations.is_in_effect(step.id),
        late=tuple(Late(name, cell) for name, cell in late.items()),
        warnings=tuple(warnings),
    )


def _with_changeable_holes(
    session: Session, step: Step, proposal: Proposal, *, earlier: set[str], own: set[str]
) -> Proposal:
    """Warn of each hole whose object the `earlier` cells of the set, or the step's `own` code, may change.

    Such a hole must hold when the set starts. After that the run's own changes are no drift, so it is marked volatile.
    """
    bound = {one.name for one in proposal.readings if is_hole(one)}
    if not bound:
        return proposal
    inputs, late = session.inputs, [one.name for one in proposal.late]
    reach = inputs.reach(step.cell.body)
    loose = bound.intersection(inputs.changeable_holes(reach, late, earlier))
    warnings = [
        f"{hole} is shown as it is now. Approved code uses its object, and may change it before the line runs."
        for hole in inputs.changeable_holes(reach, late, earlier | own)
        if hole in bound
    ]
    readings = tuple(replace(one, volatile=True) if one.name in loose else one for one in proposal.readings)
    return replace(proposal, readings=readings, warnings=(*proposal.warnings, *warnings))


def _with_changeable_objects(session: Session, proposal: Proposal, earlier: set[str]) -> Proposal:
    """Do the same for each object whose data is bound, such as a queue, that the `earlier` cells may change."""
    namespace, variables = session.executor.namespace, session.inputs.variables
    objects = {
        one.name
        for one in proposal.readings
        if (one.kind is Kind.CONTENTS and not is_of_a_companion(one)) or (is_variable(one) and not one.blob)
    }
    owners = {name: name.partition(".")[0] for name in objects}
    loose = {
        name
        for name, owner in owners.items()
        if (name != owner and earlier)
        or (name in earlier and name in namespace and variables.may_change(namespace[name]))
    }
    readings = tuple(
        replace(one, volatile=True) if one.name in loose and one.kind in (Kind.VARIABLE, Kind.CONTENTS) else one
        for one in proposal.readings
        if not (one.name in loose and one.advisory)
    )
    warnings = [
        f"{name} must hold when the set starts. Earlier steps use it, and may change it." for name in sorted(loose)
    ]
    return replace(proposal, readings=readings, warnings=(*proposal.warnings, *warnings))


def _pattern_warnings(step: Step) -> list[str]:
    """Return a warning for each `--uses` pattern of a set's later step."""
    return [
        f"A file that comes to match {pattern} once the set has begun is not bound, since an earlier step may make it."
        for pattern in step.cell.header.uses
        if glob.has_magic(pattern)
    ]


def _rollback_warnings(session: Session, step: Step, set_later: set[str]) -> Iterator[str]:
    """Yield a warning for each name that the rollback would lack.

    It runs in a fresh kernel, which has only set-up, definitions and plain data.
    """
    inputs = session.inputs
    for one in inputs.read(inputs.reach(step.rollback.body).reads if step.rollback else ()):
        if one.name in session.set_by_set_up or one.name in set_later or one.blob or one.code or not one.text:
            continue
        why = "is not defined" if one.unreadable else "is not plain data, and no set-up cell makes it"
        yield f"The rollback reads {one.name}, which {why}. It would fail."
