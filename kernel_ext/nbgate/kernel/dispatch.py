"""Sorts each incoming cell: a command, the contract, a planned cell, or a cell outside the plan."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from nbgate.core.errors import Reason, Refused
from nbgate.core.model.records import Role
from nbgate.core.runbook import parameters
from nbgate.core.runbook.headers import Header, magic_of, split_header
from nbgate.core.runbook.plan import COMMAND, LOADS_NBGATE, only_loads
from nbgate.engine.conductor import Conductor
from nbgate.engine.inputs.surroundings import current_folder
from nbgate.engine.outside import Incoming
from nbgate.kernel import drafts, locate
from nbgate.kernel.commands import Commands
from nbgate.kernel.operator import NotebookOperator
from nbgate.runs.launch import LaunchOptions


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

    async def dispatch(self, cell: Incoming) -> None:
        """Hand a cell to whoever runs its kind. Raises CellFailed or NbgateError."""
        conductor, source, sequence = self._conductor, cell.source, self._conductor.sequence
        if command := COMMAND.fullmatch(source):
            self._find_home_for_commands()
            await self._commands.run(command[1] or "", leftover=conductor.passes_over(cell))
        elif magic_of(source) == Role.RUNBOOK:
            await self._contract(cell)
        elif sequence and (planned := sequence.identify(source, cell.cell_id)):
            await conductor.run_planned(planned)
        elif only_loads(source):
            cell.planned = 0 if LOADS_NBGATE.search(source) else None
            if sequence and cell.planned == 0:
                sequence.note_the_top(cell.cell_id)
            await conductor.run_unplanned(Header(Role.LOAD), LOADS_NBGATE.sub("", source))
        else:
            header, body = split_header(source)
            if header.role not in (Role.SETUP, Role.OBSERVE) and not (sequence and header.role is Role.STEP):
                raise self._not_planned(header)
            if parameters.assigns_literals(source) or parameters.is_injected_source(source):
                self._above.append(source)
                cell.planned = 0 if conductor.is_parameters(source) else None
            with self._noticing_a_move():
                await conductor.run_unplanned(header, body)

    @contextlib.contextmanager
    def _noticing_a_move(self) -> Iterator[None]:
        before = current_folder()
        try:
            yield
        finally:
            if current_folder() != before:
                self._folder = None

    def _find_home_for_commands(self) -> None:
        """Let commands such as `%nbgate inbox` use the ledger that is found from here, while no run is open."""
        if self._conductor.session is None:
            home = self._conductor.home.for_runbook(locate.given_path(), self._folder or Path.cwd())
            self._conductor.use_home_if_idle(locate.worded_for_jupyter(home))

    async def _contract(self, cell: Incoming) -> None:
        conductor = self._conductor
        if conductor.is_under_way or conductor.is_resuming:
            conductor.carry_on()
            return
        conductor.prepare_to_open()
        launch, self._launch = self._launch, None
        if launch:
            await conductor.open_launched(launch)
        else:
            folder = self._folder or Path.cwd()
            await conductor.open(*await drafts.fresh_run(conductor, self._operator, cell, self._above, folder))
            self._folder = folder

    def _not_planned(self, header: Header) -> Refused:
        what = f"%%{header.role} {header.name}"
        if self._conductor.session is None:
            way_on = "Run All, or run the %%runbook cell first"
            return Refused(f"No run is open, so {what} did not run.", way_on, code=Reason.NO_RUN)
        way_on = "save, then %nbgate new and Run All"
        return Refused(f"{what} is not in the saved plan, so it did not run.", way_on, code=Reason.NOT_IN_PLAN)
