"""A cell that is not in the plan. It may look around; to change something it needs a grant of its own."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import NoReturn

from nbgate.core.canonical import digest
from nbgate.core.errors import Reason, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import Listing, Notice, Proposal, Role
from nbgate.core.run import compare
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Deviation
from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.lint import undecided
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.runbook.versions import Strict
from nbgate.core.tiers import Tier
from nbgate.core.tiers.python_traffic import left_to_the_drivers
from nbgate.core.times import show_moment
from nbgate.core.values.diff import describe
from nbgate.engine import commits, credentials
from nbgate.engine.approval import input_notices, proposals
from nbgate.engine.approval.flow import Approvable, obtain_grant
from nbgate.engine.checks import readers
from nbgate.engine.checks.survey import Survey
from nbgate.engine.inputs.bindings import Inputs
from nbgate.engine.inputs.surroundings import current_folder
from nbgate.engine.ports import Executor
from nbgate.engine.session import Session
from nbgate.execution.guard import Guard
from nbgate.execution.result import Ran
from nbgate.runs import control, lifecycle, requests
from nbgate.runs.home import Home
from nbgate.views.cells import deviation_card
from nbgate_widgets.card import Card, Tone

_NOTICE = Notice(
    "This cell is not in the plan", "It has no verification and no rollback, and it goes on the record as a deviation."
)


async def run_without_a_run(executor: Executor, home: Home, cell: PlanCell) -> Ran:
    """Run a cell while no run is open. It may only look. Raises Refused."""
    if _needs_a_grant(executor.guard, Inputs(executor, home), cell):
        way_on = "Run All; a change that belongs to the runbook needs %%step NAME as its first line"
        raise Refused("This cell changes something, and no run is open. Nothing ran.", way_on, code=Reason.NO_RUN)
    return await executor.run(cell.body, cell.header)


async def run_unplanned(session: Session, cell: PlanCell) -> Ran:
    """Run a cell that is not in the run's plan. Raises Refused, or Waiting."""
    session.pins.note_out_of_turn_cell()
    if _needs_a_grant(session.executor.guard, session.inputs, cell):
        header = cell.header if cell.role is Role.STEP else Header(Role.STEP)
        return await _deviate(session, PlanCell(0, cell.cell, header, cell.body))
    with _surroundings_kept(session):
        return await session.execute(cell)


def has_run(session: Session, cell: PlanCell) -> bool:
    """Tell whether this cell has run as a deviation in the chain."""
    return any(_runs_of(session, cell))


def changes_something(session: Session, cell: PlanCell) -> bool:
    """Tell whether the cell would ask for a grant, or be refused."""
    try:
        return _needs_a_grant(session.executor.guard, session.inputs, cell)
    except Refused:
        return True


def _as_recorded(session: Session, cell: PlanCell) -> str:
    return session.home.masker.mask_name(cell.cell.source)


def _runs_of(session: Session, cell: PlanCell) -> Iterator[tuple[str, Deviation]]:
    """Yield each time that this cell has run as a deviation in the chain, with the run."""
    for run in session.journal.chain_runs():
        for one in run.deviations.values():
            if one.grant.request.steps[0].code.source == _as_recorded(session, cell):
                yield run.id, one


def _needs_a_grant(guard: Guard, inputs: Inputs, cell: PlanCell) -> bool:
    """Tell whether the cell changes something. Raises Refused, before any line runs, for what no grant would allow."""
    try:
        effects = inputs.effects(cell.body)
    except SyntaxError:
        return False  # Running it reports that.
    looking, granted = guard.permissions(cell.header), guard.permissions(Header(Role.STEP))
    decided = [one for one in effects if not (one.only_writes and any(map(undecided, one.writes)))]
    decided = [one for one in decided if not (one.tier is Tier.UNKNOWN and undecided(one.text))]
    if guard.enforces(Strict.TRAFFIC):
        decided = [one for one in decided if not left_to_the_drivers(one)]
    needed = cell.role is Role.STEP or (cell.role is Role.SETUP and any(map(looking.changes, decided)))
    for effect in decided:
        if objection := (granted if needed else looking).objection(effect):
            raise Refused(f"{objection} Nothing ran.", code=Reason.FORBIDDEN)
    return needed


@contextlib.contextmanager
def _surroundings_kept(session: Session) -> Iterator[None]:
    """Put the folder and the environment back after the block.

    A `%cd` or a new KUBECONFIG in a look-around cell must not steer the steps that follow.
    """
    folder, environment = current_folder(), dict(os.environ)
    try:
        yield
    finally:
        folder = folder or current_folder()  # There is no going back to one that a step has removed.
        if not session.run.closed and (current_folder() != folder or dict(os.environ) != environment):
            os.chdir(folder or os.curdir)
            os.environ.clear()
            os.environ.update(environment)
            text = "The working folder and the environment are put back. To keep the change, use %%step ID."
            session.display.show(Card("PUT BACK", text, Tone.WARN))


async def _deviate(session: Session, cell: PlanCell) -> Ran:
    """Get a grant for the cell, run it, and record what it changed."""
    if held := session.run.held:
        raise Refused(
            f"This cell changes something and is not in the plan, and the run is in the middle of request "
            f"{held.id}. Nothing ran.",
            "finish the approved steps, without this cell; or %nbgate pause",
            code=Reason.NOT_IN_PLAN,
        )
    journal = session.journal
    subject = _UnplannedCell(session, cell)
    grant, seen = await obtain_grant(subject)
    is_first = not (session.run.started or session.run.opened.inherited)
    deviated, locks = ev.Deviated(grant.id, seen.readings, is_first_change=is_first), _locks_in_the_way(session, seen)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(lifecycle.deviating(journal, deviated, locks, subject.look_is_fresh))
        except lifecycle.LookAgain:
            session.stop_if_interrupted(cell)
            return await _deviate(session, cell)
        if objection := subject.late_objection(grant, subject.name):
            with session.home.ledger.transaction():
                journal.record(ev.DeviationSettled(grant.id, objection))
                requests.end(journal, grant.id, ev.Ending.SPENT)
            raise Refused(objection, code=Reason.INTERRUPTED)
        with session.display.elapsed("Unplanned change"):
            ran = await credentials.execute(session, cell, grant.request.steps[0].id, grant.id)
        if not session.run.closed:
            commits.record(session)
        session.operator.interrupted = False  # What it left behind is looked at even so.
        changes = compare.between(seen.snapshots, await readers.snapshots(session), session.home.vault.shown)
        with session.home.ledger.transaction():
            journal.record(ev.DeviationSettled(grant.id, ran.message, describe(changes), left_running=ran.left_running))
            requests.end(journal, grant.id, ev.Ending.SPENT)
    session.display.show(deviation_card(session.run.deviations[grant.id]))
    return ran


def _locks_in_the_way(session: Session, seen: Survey) -> tuple[str, ...]:
    """Return the locks that no other run may hold. If the target cannot be read, it may be that of any."""
    names = session.lock_names(seen.snapshots)
    if not session.run.locks and any(one.target and one.unreadable for one in seen.snapshots):
        return (*names, *lifecycle.held_locks(session.home, session.plan.contract.id))
    return names


class _UnplannedCell(Approvable):
    """One cell outside the plan, as the subject of an approval. A refusal ends the cell, and not the run."""

    def __init__(self, session: Session, cell: PlanCell) -> None:
        super().__init__(session)
        self._cell, self._key = cell, digest(f"{session.journal.id} {cell.cell.source}")

    @property
    def name(self) -> str:
        return "This cell"

    async def first_request(self) -> Grant:
        if latest := self.ledger.latest_request(self._key):
            grant = self.session.journal.copy_request(latest)
            if grant.stands(self.ledger.now()):
                return grant
        return self._ask(await self._survey(), ())

    async def ask_again(self, earlier: Grant, seen: Survey | None = None, notices: Sequence[Notice] = ()) -> Grant:
        return self._ask(seen or await self._survey(), notices)

    def _ask(self, seen: Survey, notices: Sequence[Notice]) -> Grant:
        session, cell = self.session, self._cell
        control.require_thawed(session.home)
        lifecycle.require_locks_to_deviate(session.journal, _locks_in_the_way(session, seen))
        if refusal := input_notices.refusal(session, cell, ()):
            raise Refused(f"{refusal} Nothing ran.", code=Reason.FORBIDDEN)
        reach = session.inputs.reach(cell.body)
        proposal = Proposal(
            id=cell.name or "unplanned",
            number=0,
            code=Listing(0, cell.cell.source),
            reason=cell.header.reason,
            expect=cell.header.expect,
            shell=session.inputs.shell_lines(reach, ()),
            readings=seen.inputs,
            warnings=tuple(input_notices.for_cell(session, cell, ())),
        )
        notices = [_NOTICE, *self._earlier_runs(), *notices]
        request = proposals.request(session, self._key, [proposal], seen.snapshots, notices, deviation=True)
        return requests.file(session.journal, request)

    def _earlier_runs(self) -> Iterator[Notice]:
        """Yield a warning for each time that this cell has run in the chain."""
        for run, one in _runs_of(self.session, self._cell):
            text = f"It started at {show_moment(one.started)}, in run {run}."
            yield Notice("This cell has run already", f"{text} If once is enough, reject, and delete it.")

    async def _survey(self) -> Survey:
        snapshots = await readers.snapshots(self.session)
        return Survey(snapshots, previews=(), inputs=tuple(self.session.inputs.read_by(self._cell)), results=())

    async def look(self, grant: Grant) -> tuple[Survey, list[compare.Pair]]:
        seen = await self._survey()
        approved = self.session.run.reference(grant)
        return seen, [*compare.moved(approved, seen.readings), *compare.unapproved(approved, seen.inputs)]

    def refuse(self, grant: Grant) -> NoReturn:
        now = self.ledger.now()
        raise Refused(grant.explain(now), code=grant.reason_code(now))
