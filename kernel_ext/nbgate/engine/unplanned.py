"""The one rule for a command or a look-around: it runs when a person runs that cell, and Run All passes over it.

A look-around is a cell outside the plan that a person has run by itself, once the runbook has filed a request. Any
other cell outside the plan is an edit to the runbook that is not saved yet.
"""

from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.notebook import Cell
from nbgate.core.runbook.plan import PlanCell
from nbgate.engine.approval import deviations
from nbgate.engine.outside import Incoming, OutsideCells
from nbgate.engine.ports import Ports
from nbgate.engine.session import CellFailed, Session
from nbgate.engine.sweep import Sweep
from nbgate.execution.result import Ran
from nbgate.runs.home import Home
from nbgate.runs.journals import RequestJournal
from nbgate.views import unplanned as cards

_REQUESTS_SEARCHED = 5


class UnplannedCells:
    """Decides on the cells of one kernel that are in no plan, and runs those that are no commands."""

    def __init__(self, ports: Ports, outside: OutsideCells, sweep: Sweep) -> None:
        self._ports, self._outside, self._sweep = ports, outside, sweep

    def passes_over(self, command: Incoming, session: Session | None, *, leads_back: bool) -> bool:
        """Tell whether Run All has merely reached this `%nbgate` cell. `leads_back` says that it opens no new run."""
        saved = session is not None and any(cell.source == command.source for cell in session.plan.notebook.cells)
        command.swept |= self._begins_run_all(command, is_old=saved or self._outside.has_run(command))
        name = "".join(command.source.split()[1:2])
        if name == "new" and not (leads_back or self._sweep.is_past_the_contract):
            # Above the contract it is about the run that this Run All opens. An emergency holds for one change.
            return command.swept and "--emergency" in command.source
        if name == "pause" and session and command.swept:  # In doubt, stop: it may have been typed just now.
            return saved or command.key in self._outside.shown
        return command.swept

    def _begins_run_all(self, cell: Incoming, *, is_old: bool) -> bool:
        """Tell whether a cell that `is_old` is one that Run All begins with, and has not just been passed over.

        Nothing comes before the first cell, so no timing tells.
        """
        once_more = self._sweep.last.key == cell.key and self._sweep.last.swept
        return cell.on_top and is_old and not (once_more or cell.silent)

    async def run(self, incoming: Incoming, header: Header, body: str, session: Session | None, home: Home) -> None:
        """Run a cell outside the plan, or pass over it. It needs a grant to change anything."""
        executor, cell = self._ports.executor, PlanCell(0, Cell("code", incoming.source), header, body)
        attended = self._ports.operator.attended
        if incoming.planned is None and not incoming.silent:
            has_run = attended and session is not None and deviations.has_run(session, cell)
            known = has_run or self._outside.is_look_around(incoming)
            incoming.swept |= self._begins_run_all(incoming, is_old=known)
            if known and incoming.swept:
                self._pass_over(incoming)
                return
            if attended:
                is_retyped = self._outside.was_look_around(incoming) and not incoming.swept
                self._say_what_it_is(incoming, cell, session, known=known or is_retyped)
        if session:
            ran: Ran = await deviations.run_unplanned(session, cell)
        else:
            ran = await deviations.run_without_a_run(executor, home, cell)
        if ran.error:
            raise CellFailed(executor.error_output(ran))
        if not incoming.silent:
            executor.show_value(body, header, ran.value)

    def _pass_over(self, cell: Incoming) -> None:
        """Show again what the cell showed during this change. Run All has erased that, and it is evidence."""
        cell.passed_over = True
        earlier = self._outside.shown_in_this_change(cell)
        outputs = [cards.passed_over_output(self._outside.mark_for(cell.source), shows_more=bool(earlier)), *earlier]
        self._outside.note_sent_again(cell, outputs)
        for output in outputs:
            self._ports.display.show(output)

    def _say_what_it_is(self, incoming: Incoming, cell: PlanCell, session: Session | None, *, known: bool) -> None:
        if session and _is_planned_by_id(incoming, session):
            return
        if known or incoming.beside_a_change or (session and _is_new_look_around(incoming, cell, session)):
            self._outside.note_look_around(incoming)
            changes = session is not None and deviations.changes_something(session, cell)
            self._ports.display.show(cards.look_around_output(self._outside.mark_for(incoming.source), changes=changes))
        elif session and incoming.swept and self._sweep.is_past_the_contract:
            self._ports.display.show(cards.unsaved_card())


def _is_new_look_around(incoming: Incoming, cell: PlanCell, session: Session) -> bool:
    if incoming.swept:
        return False
    return has_asked(session) or deviations.changes_something(session, cell) or _has_asked_before(session)


def _is_planned_by_id(cell: Incoming, session: Session) -> bool:
    """Tell whether this is an edit of a planned cell, such as the parameters cell."""
    return bool(cell.cell_id) and cell.cell_id in (one.cell.id for one in session.plan.cells)


def has_asked(session: Session) -> bool:
    """Tell whether this run's chain has filed a request. Until then the notebook is a draft."""
    return bool(session.run.grants or session.run.brief.parent)


def _has_asked_before(session: Session) -> bool:
    """Tell whether the runbook, as it is now, has filed a request in an earlier run."""
    brief = session.run.brief
    latest = session.home.ledger.recent_requests(brief.runbook, _REQUESTS_SEARCHED)
    return any(RequestJournal(session.home, one).state.request.brief.fingerprint == brief.fingerprint for one in latest)
