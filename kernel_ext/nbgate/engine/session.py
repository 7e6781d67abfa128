"""One run in this process: its program, its journal, and the means that its cells share."""

import contextlib
import logging
import math
import os
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NoReturn

from nbgate.core.errors import LedgerError, Reason, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import Reading, Role, Route
from nbgate.core.run import outcome
from nbgate.core.run.failures import error_type
from nbgate.core.run.machine import Run
from nbgate.core.runbook import program
from nbgate.core.runbook.headers import CHANGING
from nbgate.core.runbook.notebook import Notebook, Output
from nbgate.core.runbook.plan import Plan, PlanCell
from nbgate.core.values.text import clip
from nbgate.core.wording import PLAIN, WayOn
from nbgate.engine.inputs import reachable
from nbgate.engine.inputs.bindings import Inputs
from nbgate.engine.inputs.companions import Companions
from nbgate.engine.inputs.restorer import Restorer
from nbgate.engine.ports import Ports
from nbgate.engine.state import Observations, Pins, SavedPlans
from nbgate.execution.feed import Source
from nbgate.execution.guard import Forbidden
from nbgate.execution.patching import environment_with, patched
from nbgate.execution.result import Ran, ShellFailed
from nbgate.execution.secrecy import shown_command
from nbgate.execution.shell import ShellListener
from nbgate.runs import lifecycle
from nbgate.runs.journals import RunJournal
from nbgate.runs.launch import LaunchOptions
from nbgate.runs.openings import Context
from nbgate.views.outputs import error_output
from nbgate_widgets.escapes import strip_escapes

_log = logging.getLogger(__name__)


class CellFailed(Exception):
    """Ends the cell with this error, which also cancels the cells queued behind it."""

    def __init__(self, output: Output) -> None:
        super().__init__(output["evalue"])
        self.output = output


class Waiting(CellFailed):
    """The step has no grant yet. The request stays open."""


class Session:
    """An open run. `launch` is given if nbgate's own runner has started it."""

    def __init__(
        self, ports: Ports, journal: RunJournal, plan: Plan, context: Context, launch: LaunchOptions | None
    ) -> None:
        self.executor, self.display, self.operator = ports.executor, ports.display, ports.operator
        self.journal, self.home, self.context, self.launch = journal, journal.home, context, launch
        opened = journal.state.opened
        self.root = journal.state.root  # Kept here, so that an error can be worded while the ledger is down.
        self._program = program.for_run(plan, opened)
        self.inputs = Inputs(self.executor, self.home, plan.contract)
        self.companions = Companions(self.inputs, plan, undoes=journal.state.undoes)
        self.inputs.private.note_runbook(plan, opened.brief.parameters)
        for one in opened.inherited:
            self.inputs.private.public.add_readings([*one.baseline, *one.after])
        self.restorer = Restorer(self.executor, self.home, self.inputs, self._program, opened.inherited)
        self.observations, self.saved_plans = Observations(), SavedPlans()
        self.first_saved: Notebook | None = None  # The file as it was when a rollback first asked.
        self.awaited = ""  # The request at which the running cell waits.
        self.pins = Pins(self.inputs, self.executor.namespace)
        self.pin(None)

    @property
    def run(self) -> Run:
        return self.journal.state

    @property
    def program(self) -> program.Program:
        return self._program

    @property
    def plan(self) -> Plan:
        return self._program.plan

    @property
    def attended(self) -> bool:
        return self.operator.attended

    @property
    def is_a_pages_rollback(self) -> bool:
        """Whether it is a rollback that a person has asked for in a notebook or in the panel."""
        return self.run.undoes and self.launch is not None and self.launch.tied

    @property
    def plan_only(self) -> bool:
        """Whether the run is only to file its request, as under `nbgate plan`."""
        return self.launch is not None and self.launch.plan_only

    @cached_property
    def set_by_set_up(self) -> set[str]:
        """The names that a fresh kernel gets from running set-up and the snapshots."""
        cells = self.plan.having(Role.SETUP, Role.SNAPSHOT)
        return {name for cell in cells for name in self.executor.analyse(cell.body).sets}

    def expand(self, lists: Iterable[ev.Expanded]) -> None:
        """Record the lists of `--each` steps, whose items then take their places in the program."""
        self.journal.record(*lists)
        for one in self.run.expansions.values():
            self.inputs.private.public.add_text(" ".join(one.labels))
        self._program = program.for_run(self.plan, self.run.opened, self.run.expansions.values())

    def pin(self, cell: PlanCell | None) -> None:
        self.pins.pin(self.plan, self.run, cell)

    def needs_an_item(self, cell: PlanCell) -> bool:
        """Tell whether a cell reads the item of its `--each` step."""
        variable = self.plan.item_variables.get(cell.number)
        if variable is None:
            return False
        reach = self.inputs.reach(cell.body)
        return variable in reach.reads or variable in reach.dollars

    def lock_names(self, snapshots: Iterable[Reading]) -> tuple[str, ...]:
        """Return the locks that the run needs. By default it locks its runbook on its target."""
        target = "".join(f" on {one.name} {one.digest[:12]}" for one in snapshots if one.target)
        return self.run.locks or self.plan.contract.locks or (self.plan.contract.id + target,)

    async def execute(self, cell: PlanCell, *, aside: bool = False, hidden: bool = False) -> Ran:
        """Run a cell's body, and journal each shell line with its exit status."""
        self.restorer.set_item(cell)
        if not aside:
            self.display.announce(Source.of(self.run, cell))
        private, is_step = self.inputs.private, cell.role in CHANGING
        names = self._note_variables(cell, aside=aside)

        def for_the_record(text: str) -> str:
            return private.as_run(text, names, made_here=is_step)

        def on_exit(command: str, status: int, ms: int) -> None:
            command = for_the_record(shown_command(command, cell.body) if cell.header.secret else command)
            _log.debug("exit status %d after %d ms: %s", status, ms, command)
            self.journal.keep(ev.ShellRan(cell.number, clip(command), status, ms))

        # A program may repeat the new password that it is given, as psql does in an error.
        listener = ShellListener(lambda: private.learn(private.small(names)), on_exit)
        environment = dict(os.environ) if is_step else {}
        path, shim = os.environ.get("PATH", ""), self.observations.shims.get(cell.number)
        if shim:
            os.environ["PATH"] = f"{shim}{os.pathsep}{path}"
        try:
            with (
                environment_with({} if is_step else dict.fromkeys(self._variables_of_step_secrets)),
                patched(self.home.masker, catch_up=private.watcher(names)),
            ):
                ran = await self.executor.run(cell.body, cell.header, aside=aside, hidden=hidden, listener=listener)
        finally:
            if shim:
                os.environ["PATH"] = path
        private.learn(names)
        if not isinstance(ran.error, ShellFailed | Forbidden):  # Those quote source, and others may quote output.
            self.home.masker.learn_printed(strip_escapes(ran.message))
            ran.message = self.plain_output(ran.message)
        ran.message = for_the_record(ran.message) if ran.message else ""
        if is_step:
            private.public.add_text(self.home.masker.mask(ran.printed.text))
            private.note_environment(dict(os.environ.items() - environment.items()))
        return ran

    def plain_output(self, text: str) -> str:
        """Return output as the journal keeps it. It is masked last, since a colour code may have split a secret."""
        return self.home.masker.mask(strip_escapes(text))

    def _note_variables(self, cell: PlanCell, *, aside: bool) -> list[str]:
        """Note what a cell that is about to run may assign. Returns the variables that it reads or sets."""
        try:
            reach = self.inputs.reach(cell.body)
        except SyntaxError:
            return []  # Running it reports that.
        if not aside:
            may_change = reach.sets | (reachable.handled(reach) & reach.reads.keys())
            self.inputs.private.note_cell(reach, may_change, is_step=cell.role in CHANGING)
        return [*reach.reads, *reach.sets]

    @cached_property
    def _variables_of_step_secrets(self) -> list[str]:
        """The environment variables that hold a secret for steps. A read-only cell does not find them."""
        sources = self.plan.contract.step_secrets.values()
        return [one.reference for one in sources if one.kind == "env"]

    def deadline(self) -> float:
        """Return the time at which a wait for a person, begun now, gives up."""
        if self.attended:
            return math.inf
        return time.monotonic() + (self.launch.wait if self.launch else 0)

    def stop_if_paused(self) -> None:
        self.journal.sync()
        if self.run.route is Route.PARTIAL:
            raise Waiting(error_output("Paused", outcome.reason(self.run)))

    def require_locks(self, cell: PlanCell) -> None:
        """End the run if another holds its locks. It takes them only at its first step, and should learn this early."""
        snapshots = self.observations.snapshots
        targets = [one for one in self.plan.snapshots if one.header.target]
        if self.run.steps and not self.run.started and all(one.name in snapshots for one in targets):
            with self.refusals_end_the_run(cell):
                lifecycle.require_locks(self.journal, self.lock_names(snapshots.values()))

    @contextlib.contextmanager
    def refusals_end_the_run(self, cell: PlanCell) -> Iterator[None]:
        """Make a refusal in the block the run's failure. An unusable ledger cannot record one, so it passes through."""
        try:
            yield
        except LedgerError:
            raise
        except Refused as error:
            self.stop_if_paused()
            self.fail(ev.Cause.REFUSED, error.reason, cell, *error.ways_on, code=error.code)

    def fail(
        self,
        cause: ev.Cause,
        message: str,
        cell: PlanCell,
        *ways_on: WayOn,
        step: str = "",
        ran: Ran | None = None,
        code: str = "",
    ) -> NoReturn:
        """Record the run's failure and end the cell. The conductor then closes the run."""
        forbidden = ran is not None and isinstance(ran.error, Forbidden)
        if forbidden and not self.run.current:
            cause, code = ev.Cause.REFUSED, Reason.FORBIDDEN
        printed = clip(self.plain_output(ran.printed.tail)) if ran else ""
        if undone := self.executor.roll_back_transactions():
            message += f"\n{undone}"
        hint, never_started = Reason.FORBIDDEN if forbidden else code, bool(ran and ran.missing)
        failed = ev.Failed(
            cause,
            message,
            cell=cell.number,
            step=step,
            output=printed,
            ways_on=tuple(PLAIN.texts(ways_on)),
            error_type=error_type(cause, f"{message}\n{printed}", hint, never_started=never_started),
            code=str(code),
            next=ways_on,
        )
        self.journal.record(failed)
        if ran and ran.error and not ran.said_no:
            raise CellFailed(self.executor.error_output(ran))
        raise CellFailed(error_output("Refused" if cause in ev.REFUSALS else "Failed", message))

    def stop_if_interrupted(self, cell: PlanCell) -> None:
        """End the run after an interrupt. With a person there it ends only the cell, which may run again."""
        if not self.operator.interrupted:
            return
        if self.attended and not self.operator.terminated:
            raise CellFailed(error_output("KeyboardInterrupt", "Interrupted. Run this cell again to go on."))
        if current := self.run.current:
            self.fail(ev.Cause.UNKNOWN, f"Interrupted before step {current.id} was verified.", cell, step=current.id)
        self.fail(ev.Cause.INTERRUPTED, f"Interrupted at {cell.label}.", cell)
