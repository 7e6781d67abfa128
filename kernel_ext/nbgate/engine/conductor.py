"""The conductor opens, resumes, fails, stops and leaves the runs of one kernel, one at a time.

Its host sorts each incoming cell, and calls `handle` with the method that fits it:

    error = await conductor.handle(cell, lambda: conductor.run_planned(planned))
"""

import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from nbgate.core.errors import LedgerError, NbgateError, Reason, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import Route
from nbgate.core.run import next_commands, outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook import parameters
from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.notebook import Cell, Output
from nbgate.core.runbook.plan import Plan, PlanCell
from nbgate.core.wording import WayOn, Wording
from nbgate.engine import cells, credentials, endings, resume, start
from nbgate.engine.cancelled import CancelledCells
from nbgate.engine.finish import Recorder
from nbgate.engine.outside import Incoming, OutsideCells
from nbgate.engine.ports import Ports
from nbgate.engine.reports import ClosingReport
from nbgate.engine.sequence import CellOrder
from nbgate.engine.session import CellFailed, Session, Waiting
from nbgate.engine.sweep import Sweep
from nbgate.engine.unplanned import UnplannedCells
from nbgate.runs import lifecycle, openings
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.launch import LaunchOptions
from nbgate.views.cells import opening_card
from nbgate.views.outputs import error_output
from nbgate_widgets.card import Card, Tone

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CellError:
    """What ended a cell, and the masked output that shows it."""

    error: BaseException
    output: Output


@dataclass
class _OpenRun:
    session: Session
    sequence: CellOrder
    recorder: Recorder


class Conductor:
    """Holds one kernel's open run, and takes it from cell to cell."""

    def __init__(self, ports: Ports, home: Home) -> None:
        self.ports = ports
        self.home = home  # That of the last run to open.
        self.context = openings.Context.from_environment()  # For the next run to open.
        self.left_on_the_page = ""  # The chain of this notebook that an earlier kernel left unresolved, if known.
        self._open: _OpenRun | None = None
        self._revisit: ClosingReport | None = None  # That of an earlier kernel's run, while none is open.
        self._cell = Incoming("", silent=True)
        self.outside, self.sweep = OutsideCells(), Sweep()
        self._unplanned = UnplannedCells(ports, self.outside, self.sweep)
        self._cancelled = CancelledCells(self.outside, self._cell)

    @property
    def cell(self) -> Incoming:
        """The cell that is being handled."""
        return self._cell

    @property
    def session(self) -> Session | None:
        return self._open.session if self._open else None

    @property
    def sequence(self) -> CellOrder | None:
        return self._open.sequence if self._open else None

    @property
    def recorder(self) -> Recorder | None:
        return self._open.recorder if self._open else None

    @property
    def report(self) -> ClosingReport | None:
        """The closing report that this kernel keeps up to date: the open run's, or an earlier kernel's."""
        return self._open.recorder.report if self._open else self._revisit

    @property
    def wording(self) -> Wording:
        """How to word a command for whoever sent the cell."""
        wording = self.home.wording
        if not self.ports.operator.attended:
            return wording
        own_chain = self._open.session.root if self._open else self.left_on_the_page
        return wording.for_a_notebook(own_chain)

    # One cell

    async def handle(self, cell: Incoming, work: Callable[[], Awaitable[None]]) -> CellError | None:
        """Do a cell's work, and record how it ended. Returns its error, which has been shown, or None.

        Raises NbgateError if the record cannot be written.
        """
        self._cell, self._cancelled, failed = cell, CancelledCells(self.outside, cell), None
        self.sweep.note_start(cell, attended=self.ports.operator.attended)
        try:
            if self._open:
                self._open.session.journal.sync()
            await work()
            self._require_done()
        except BaseException as error:
            failed = self.describe(error)
            self.ports.display.show(failed.output)
        _log.debug("cell %s: %s", cell.planned or "outside the plan", failed.output["ename"] if failed else "ok")
        try:
            if failed and self._open:
                self._open.sequence.break_flow()
                endings.record_error(self._open.session, failed.error, cell.planned or 0)
            await self._offer_the_ways_on()
            self._record(waiting=failed is not None and isinstance(failed.error, Waiting))
        except NbgateError as unrecorded:
            if not (failed and _says_the_same(failed.error, unrecorded)):
                raise
        finally:
            self.sweep.note_end(cell)
        return failed

    def describe(self, error: BaseException) -> CellError:
        """Return an error with the output that shows it. One that nbgate did not foresee gets its traceback."""
        if isinstance(error, CellFailed):
            output = error.output
        elif isinstance(error, NbgateError):
            reason = self.home.masker.mask(error.reason)  # A way on that is masked would not work.
            ways_on = [self.home.masker.mask_name(one) if isinstance(one, str) else one for one in error.ways_on]
            return CellError(error, error_output(type(error).__name__, self.wording.with_next(reason, ways_on)))
        else:
            message = f"A fault in nbgate stopped this cell: {type(error).__name__}: {error}"
            output = error_output("GateFault", message, [*traceback.format_exception(error), message])
        return CellError(error, self.home.masker.mask_output(output))

    async def run_planned(self, planned: PlanCell) -> None:
        """Run the incoming cell as this cell of the open run's plan, if it is unedited and its turn has come."""
        assert self._open is not None
        self._cell.planned = planned.number
        self._cell.really_ran = await self._open.sequence.run(planned, self._cell.source)

    async def run_unplanned(self, header: Header, body: str) -> None:
        """Run the incoming cell outside the plan. It may look around, and needs a grant to change anything."""
        await self._unplanned.run(self._cell, header, body, self.session, self.home)

    def passes_over(self, command: Incoming) -> bool:
        """Tell whether Run All has merely reached this `%nbgate` cell."""
        leads_back = "new" in command.source and self.leads_back  # Only that one asks, and this reads the ledger.
        return self._unplanned.passes_over(command, self.session, leads_back=leads_back)

    def restore_cancelled(self, cell: Incoming, send: Callable[[Output], None]) -> None:
        """Send a cell that was queued, and will not run, the outputs that the seal covers."""
        self._cancelled.restore(cell, send, self.sequence)

    # Opening

    @property
    def is_under_way(self) -> bool:
        """Whether the open run has begun to change things, and its chain still needs a person."""
        if self._open is None:
            return False
        run = self._open.session.run
        begun = run.started or (run.brief.parent and not run.closed)
        return bool(begun) and outcome.unresolved(lifecycle.head(self.home, run).state)

    @property
    def is_resuming(self) -> bool:
        """Whether the open run is a resume that can still take its chain further, be that chain resolved or not."""
        if self._open is None:
            return False
        run = self._open.session.run
        head = lifecycle.head(self.home, run).state
        return not (run.closed or head.abandoned) and head.id == run.brief.parent

    @property
    def leads_back(self) -> bool:
        """Whether Run All goes on with the open run, as opposed to opening a new one."""
        return self.is_under_way or self.is_resuming

    async def carry_on(self) -> None:
        """Take the contract's cell as the start of a second Run All, which leads back to where the run stands."""
        assert self._open is not None
        session = self._open.session
        self._cell.planned = session.plan.contract_cell.number
        resume.carry_on(session, self._cell.source)
        self._open.sequence.restart()
        self.ports.display.show(opening_card(session.run))
        if not session.run.stop:
            await cells.close_if_empty(session)

    def prepare_to_open(self) -> None:
        """Take the contract's cell as the start of a new run. The open one stays until that has been drafted."""
        if self._open:
            self._cell.planned = self._open.session.plan.contract_cell.number
            resume.restore_parameters(self._open.session)
            if outcome.progress(self._open.session.run):  # The emergency was said about that change.
                self.context = replace(self.context, emergency=openings.Context.from_environment().emergency)

    def use_home_if_idle(self, home: Home) -> None:
        """Take this home for commands and for wording errors, unless an open run has a home already."""
        if self._open is None:
            self.home = home

    async def open(self, home: Home, opened: ev.Opened, plan: Plan, launch: LaunchOptions | None = None) -> None:
        """Open a run at its contract's cell, in the place of the one that is open."""
        self.leave("the runbook was run again from the top")
        self.use_home_if_idle(home)
        session = await start.open_session(self.ports, home, opened, plan, self.context, launch)
        self.outside.begin_a_change(plan, start.last_change(home, opened) if plan.look_arounds else (), home)
        self._enter(session)
        self._cell.planned = session.plan.contract_cell.number
        self.ports.display.show(opening_card(session.run))
        await credentials.revoke_leftovers(session)
        await cells.close_if_empty(session)

    async def open_launched(self, launch: LaunchOptions) -> None:
        """Open the run that a runner has prepared."""
        await self.open(*start.launched(self.home, launch), launch)

    async def resume(
        self, home: Home, head: Run, opened: ev.Opened, plan: Plan, page: Sequence[Cell] = ()
    ) -> PlanCell | None:
        """Open a resume of `head` in this kernel, on that saved page. Returns the cell to run next, if one is left.

        A command that is on no page runs no cell, since it could show neither a failure nor the closing report.
        Run All follows it, and does that work.
        """
        old = self._open
        if old and old.session.root != head.root:
            self.leave("another run was resumed")
        self.ports.executor.namespace.update(home.parameters(opened.brief))
        session = await start.open_session(self.ports, home, opened, plan, self.context, None)
        self._end_revisit()
        if old and (stopped := old.session.run).stop:
            another = f"carries on run {head.id}, with that run's parameters"
            carries = "carries it on" if stopped.root == head.root else another
            text = f"Run {stopped.id} stopped here, {stopped.route}. Run {session.run.id} {carries}."
            report = old.recorder.report
            self.outside.replace_reports(report, report.places, Card("RESUMED", text, Tone.PLAIN), self._cell)
            old.recorder.hand_over()
        runs = session.journal.chain_runs()
        if not old or old.session.root != head.root:
            self.outside.take_back()
            self.outside.recall(page, runs, home)
        self.outside.go_on_with(plan, page, runs, home)
        entered = self._enter(session)
        resume.take_over_outputs(session, entered.recorder, old.session if old else None, head)
        await credentials.revoke_leftovers(session)
        entered.sequence.break_flow()
        if self._cell.silent:
            return entered.sequence.expected
        await cells.close_if_empty(session)
        return await resume.catch_up(session, entered.recorder)

    def _enter(self, session: Session) -> _OpenRun:
        """Make this the open run. The page still shows what ran outside the plan, so its seal covers that too."""
        recorder, home = Recorder(session), session.home
        self._open, self.home = _OpenRun(session, CellOrder(session, recorder), recorder), home
        self.outside.sort_for(session.plan)
        self.outside.forget_those_with_secrets(home.masker)
        for cell, outputs in self.outside.shown.values():
            session.journal.record(self._shown_outside(cell, home.put_outputs(outputs)))
        return self._open

    def is_parameters(self, source: str) -> bool:
        """Tell whether a cell gives the open run's parameters: its parameters cell, or an injected one."""
        if parameters.is_injected_source(source):
            return True
        return self._open is not None and self._open.session.plan.is_parameters_source(source)

    def revisit(self, journal: RunJournal) -> None:
        """Have each `%nbgate` cell seal the page anew for this stopped run, whose report an earlier kernel left."""
        if not (self._open or self._revisit):
            self._revisit = ClosingReport(journal, self.ports.display)

    def _end_revisit(self) -> None:
        if self._revisit:
            self.outside.remove_later_reports(self._revisit, self._cell)
        self._revisit = None

    # Stopping

    def leave(self, reason: str) -> None:
        """Make way for a new run. Raises Refused while this one is unresolved."""
        if self._open is None:
            self._end_revisit()
            return
        run = self._open.session.run
        if self.is_under_way:
            ways_on: list[WayOn] = [] if run.closed else ["%nbgate pause, and then one of these"]
            raise Refused(
                f"Run {run.root} has started a step and is unresolved, so no new run can start.",
                *ways_on,
                *next_commands.to_resolve(run),
                code=Reason.UNRESOLVED_RUN,
            )
        self.outside.remove_later_reports(self._open.recorder.report, self._cell)
        self._open.recorder.leave(reason)
        self._open = None

    def stop_for_linked_run(self, root: str, purpose: str) -> None:
        """Stop the open run, if it is the one that a linked run of the chain `root` is to take over from."""
        session = self.session
        if not (session and session.root == root and outcome.progress(session.run) and not session.run.closed):
            return
        endings.record_take_over(session, purpose)
        self._stop_now(session)

    def refresh_report(self) -> None:
        """Bring the closing report up to date between cells, after a click has added to the journal."""
        if self._open:
            self._open.recorder.report.refresh()

    def _stop_now(self, session: Session) -> None:
        """Stop the run in the middle of the cell that is running, which will carry its closing report.

        For a command that is on no page, the planned cell that ran last carries it.
        """
        assert self._open is not None
        cell, last = self._cell, self._open.sequence.last
        if cell.silent:
            session.journal.record(session.run.shown.get(last) or ev.Shown("", last))
        else:
            session.journal.record(ev.Shown("", cell.planned) if cell.planned else self._shown_outside(cell, ""))
        lifecycle.stop(session.journal)

    # The end of a cell

    def _require_done(self) -> None:
        """Fail a cell that closes the run as anything but DONE. Otherwise plain papermill would report success."""
        if self._open and self._cell.planned and self._open.recorder.due:
            run = self._open.session.run
            if run.route is not Route.DONE:
                # A sign-off or an attestation redraws the report, and cannot change this output.
                later = "\nThe report below says how the run stands now." if self.ports.operator.attended else ""
                raise CellFailed(error_output(run.route, outcome.reason(run) + later))

    async def _offer_the_ways_on(self) -> None:
        """If the run has just ended short of DONE, roll back under a conditional grant, or else offer the buttons."""
        if not (self._open and self._open.recorder.due) or self._open.session.run.route is Route.DONE:
            return
        session, self._cell.really_ran = self._open.session, True
        if session.run.held:
            session.journal.copy_request(session.run.held.id)
        if outcome.conditional_grant(session.run):
            self._stop_now(session)
            await session.operator.roll_back_on_failure(session.home, session.run, session.context)
        elif session.attended and not self._cell.silent:
            session.operator.offer_ways_on(session.home, session.run)

    def _record(self, *, waiting: bool) -> None:
        """Record the cell's outputs. After this it shows nothing more but the closing report."""
        cell, outputs = self._cell, self.ports.display.take_outputs()
        is_extra = cell.planned is None and not cell.silent
        if is_extra:
            self.outside.shown[cell.key] = (cell, outputs)
        elif not cell.silent:
            self.outside.note_planned(cell, outputs)
        if self._revisit and is_extra and cell.is_command:
            self.outside.seal_with(self._revisit, cell)
        if self._open is None:
            return
        session, recorder = self._open.session, self._open.recorder
        with session.home.ledger.transaction():
            blob, shown = session.home.put_outputs(outputs), None
            if is_extra:
                shown = self._shown_outside(cell, blob)
            elif cell.planned and not cell.silent:
                shown = ev.Shown(blob, cell.planned, count=cell.count)
                if cell.really_ran or recorder.due:
                    recorder.keep(cell.planned, blob)
            recorder.record(shown, waiting=waiting and not session.attended)
        recorder.report.refresh((shown.key or shown.cell) if shown else None, is_command=cell.is_command)

    def _shown_outside(self, cell: Incoming, outputs: str) -> ev.Shown:
        """Return the event for a cell outside the plan, placed after the planned cell that ran last."""
        assert self._open is not None
        return cell.shown_outside(outputs, self._open.sequence.last)


def _says_the_same(shown: BaseException, unrecorded: NbgateError) -> bool:
    """Tell whether the error that a cell has shown already explains why it could not be recorded."""
    return isinstance(shown, LedgerError) or (isinstance(shown, NbgateError) and shown.reason == unrecorded.reason)
