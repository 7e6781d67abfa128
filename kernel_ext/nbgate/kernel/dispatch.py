"""Sorts each incoming cell: a command, the contract, a planned cell, or a cell outside the plan."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from nbgate.core.errors import BadInput, NbgateError, Reason, Refused
from nbgate.core.model.records import Role
from nbgate.core.runbook import parameters, unfinished
from nbgate.core.runbook.headers import Header, magic_of, split_header
from nbgate.core.runbook.notebook import Cell
from nbgate.core.runbook.plan import COMMAND, LOADS_NBGATE, Plan, only_loads
from nbgate.engine.conductor import Conductor
from nbgate.engine.inputs.surroundings import current_folder
from nbgate.engine.outside import Incoming
from nbgate.engine.unplanned import has_asked
from nbgate.kernel import drafts, locate
from nbgate.kernel.commands import Commands
from nbgate.kernel.operator import NotebookOperator
from nbgate.kernel.writing import Draft
from nbgate.runs.home import Home
from nbgate.runs.launch import LaunchOptions
from nbgate.views.cells import passed_over_card

_ONLY_SHOW = ("status", "inbox")  # Run All repeats these commands, since they change nothing.


def _loads_nbgate(cell: Cell) -> bool:
    return cell.type == "code" and bool(LOADS_NBGATE.search(cell.source))


class Dispatcher:
    """Sorts cells. `above` are those that ran before the gate was loaded, where papermill may inject its own."""

    def __init__(
        self, conductor: Conductor, operator: NotebookOperator, launch: LaunchOptions | None, above: list[str]
    ) -> None:
        self._conductor, self._operator, self._launch, self._above = conductor, operator, launch, above
        self._commands = Commands(conductor, operator)
        # Where the last run looked for its policy. The next one looks there too, unless the person has moved since:
        # a folder that the runbook's own cells have moved to must not lead to another ledger.
        self._folder: Path | None = None
        self._path: Path | None = None  # The notebook of the last run.
        self._draft: Draft | None = None
        if launch is None:
            conductor.outside.note_saved(locate.saved_page())
            with contextlib.suppress(NbgateError):  # While the working folder is still there.
                self._find_home_for_commands()

    async def dispatch(self, cell: Incoming) -> None:
        """Hand a cell to whoever runs its kind. Raises CellFailed or NbgateError."""
        conductor, source, sequence = self._conductor, cell.source, self._conductor.sequence
        if sequence:
            self._draft = None
        if command := COMMAND.fullmatch(source):
            await self._command(cell, command[1] or "")
        elif magic_of(source) == Role.RUNBOOK:
            await self._contract(cell)
        elif sequence and (planned := sequence.identify(source, cell.cell_id)):
            if source != planned.cell.source and planned.role is not Role.STEP and await self._back_to_writing(cell):
                await self._not_in_the_plan(cell)
            else:
                await conductor.run_planned(planned)
        elif only_loads(source):
            cell.planned = 0 if LOADS_NBGATE.search(source) else None
            await conductor.run_unplanned(Header(Role.LOAD), LOADS_NBGATE.sub("", source))
        else:
            await self._not_in_the_plan(cell)

    async def _command(self, cell: Incoming, line: str) -> None:
        self._find_home_for_commands()
        self._operator.seat.follow_the_panel()
        self._note_if_on_top(cell)
        if not self._conductor.passes_over(cell):
            await self._commands.run(line)
            return
        if (line.split() or ["status"])[0] in _ONLY_SHOW:
            with contextlib.suppress(NbgateError):  # With nothing to show, it must not stop Run All.
                await self._commands.run(line)
                return
        cell.passed_over = True
        self._conductor.ports.display.show(passed_over_card("command"))

    async def _not_in_the_plan(self, cell: Incoming) -> None:
        conductor, source = self._conductor, cell.source
        header, body = split_header(source)
        self._note_if_on_top(cell)
        if header.role not in (Role.SETUP, Role.OBSERVE):
            if not self._is_a_one_off_step(cell, header):
                await self._back_to_writing(cell)
            if self._draft and not (cell.swept and conductor.outside.is_look_around(cell)):
                await self._draft.run(cell, header, body)
                return
            if header.role is not Role.STEP or not (conductor.session or conductor.outside.is_look_around(cell)):
                raise self._not_planned(header)
        if parameters.assigns_literals(source) or parameters.is_injected_source(source):
            self._above.append(source)
            cell.planned = 0 if conductor.is_parameters(source) else None
        if self._operator.attended and not (conductor.session or cell.silent):
            self._prepare_a_look(cell)
        with self._noticing_a_move():
            await conductor.run_unplanned(header, body)

    def _prepare_a_look(self, cell: Incoming) -> None:
        """Get ready for a cell that runs while no run is open. It needs no ledger, no contract and no folder."""
        with contextlib.suppress(NbgateError):
            drafts.learn_the_page_s_secrets(self._conductor.home, self._policy_folder())
        if not cell.swept:
            with contextlib.suppress(NbgateError):
                self._find_home_for_commands()
                drafts.note_if_beside_a_change(self._conductor, cell)

    def _note_if_on_top(self, cell: Incoming) -> None:
        """Note whether the saved page has this cell above the one that loads nbgate."""
        if cell.swept or cell.silent or cell.on_top:
            return
        saved = locate.saved_page().cells
        loading = next((place for place, one in enumerate(saved) if _loads_nbgate(one)), 0)
        alike = [one for one in saved if one.source == cell.source]
        alike = [one for one in alike if cell.cell_id and one.id == cell.cell_id] or alike
        cell.on_top = any(one in saved[:loading] for one in alike)

    def _is_a_one_off_step(self, cell: Incoming, header: Header) -> bool:
        """Tell a `%%step` that is meant as a deviation from one that an author is adding to the runbook."""
        session = self._conductor.session
        if header.role is not Role.STEP or session is None:
            return False
        if self._conductor.outside.is_look_around(cell) or self._conductor.outside.was_look_around(cell):
            return True
        return bool(session.plan.steps) and cell.source not in (one.source for one in locate.saved_page().cells)

    async def _back_to_writing(self, cell: Incoming) -> bool:
        """Give a run up that has filed no request, since a person is writing the runbook. Returns whether it did."""
        session = self._conductor.session
        if session is None or cell.swept or not session.attended or has_asked(session):
            return False
        await self._begin_a_draft(session.plan.contract_cell.cell.source)
        return True

    async def _begin_a_draft(self, contract: str) -> Draft:
        conductor, folder = self._conductor, self._policy_folder()
        home = locate.worded_for_jupyter(conductor.home.for_runbook(locate.given_path() or self._path, folder))
        draft = Draft(conductor.ports, home, contract, folder)
        conductor.leave("the runbook is being edited")
        conductor.use_home_if_idle(home)
        await draft.begin()
        self._draft = draft
        return draft

    @contextlib.contextmanager
    def _noticing_a_move(self) -> Iterator[None]:
        before = current_folder()
        try:
            yield
        finally:
            if current_folder() != before:
                self._folder = None

    def _policy_folder(self) -> Path:
        if folder := self._folder or current_folder():
            return folder
        raise BadInput("The kernel's working folder has been removed.", "%cd to the notebook's folder, in a new cell")

    def _find_home_for_commands(self) -> None:
        """Let commands such as `%nbgate inbox` use the ledger that is found from here, while no run is open."""
        if self._conductor.session is None:
            home = self._conductor.home.for_runbook(locate.given_path(), self._policy_folder())
            self._conductor.use_home_if_idle(locate.worded_for_jupyter(home))

    async def _contract(self, cell: Incoming) -> None:
        conductor, self._draft = self._conductor, None
        if conductor.leads_back:
            await conductor.carry_on()
            return
        conductor.prepare_to_open()
        launch, self._launch = self._launch, None
        if launch:
            await conductor.open_launched(launch)
            return
        self._operator.seat.follow_the_panel()
        folder = self._policy_folder()
        if saved := await self._finished_runbook(cell, folder):
            await conductor.open(*await drafts.fresh_run(conductor, self._operator, cell, self._above, saved))
            self._folder, self._path = folder, saved[1].absolute()
        else:
            (await self._begin_a_draft(cell.source)).introduce()

    async def _finished_runbook(self, contract: Incoming, folder: Path) -> tuple[Home, Path, Plan] | None:
        """Return the saved runbook, or None if a person is still writing it. Raises BadInput.

        Run All asks for a run, so it is told what keeps one from opening. It also runs a runbook that only reads.
        """
        conductor, attended = self._conductor, self._operator.attended
        try:
            saved = drafts.saved_runbook(conductor, contract.source, folder, self._path)
        except (locate.NotSaved, drafts.DoesNotLint) as error:
            if attended and not contract.swept:
                return None
            if attended and conductor.session is None:
                with contextlib.suppress(NbgateError):  # The author may go on cell by cell. This error says more.
                    await self._begin_a_draft(contract.source)
            raise BadInput(error.reason, *error.ways_on, code=error.code) from None
        plan = saved[2]
        is_finished = bool(plan.steps) or (contract.swept and not unfinished.only_sets_up(plan))
        return saved if is_finished or not attended else None

    def _not_planned(self, header: Header) -> Refused:
        what = f"%%{header.role} {header.name}"
        if self._conductor.session is None:
            way_on = "Run All, or run the %%runbook cell first"
            return Refused(f"No run is open, so {what} did not run.", way_on, code=Reason.NO_RUN)
        way_on = "save, then %nbgate resume --amend" if self._conductor.leads_back else "save, then Run All"
        return Refused(f"{what} is not in the saved plan, so it did not run.", way_on, code=Reason.NOT_IN_PLAN)
