"""One run in this kernel: its program, its journal, and the tools that its cells share."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from nbgate.core.errors import LedgerError, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import Notice, Reading, Result, Role, Route
from nbgate.core.run import outcome
from nbgate.core.run.failures import error_type
from nbgate.core.run.machine import Run
from nbgate.core.runbook.notebook import Output
from nbgate.core.runbook.plan import Plan, PlanCell
from nbgate.core.runbook.program import Program
from nbgate.core.values.text import clip
from nbgate.core.wording import PLAIN
from nbgate.execution.guard import Forbidden, Guard
from nbgate.execution.interrupts import Interrupts
from nbgate.kernel.evaluator import Evaluator, Ran
from nbgate.kernel.inputs import Inputs
from nbgate.kernel.restorer import Restorer
from nbgate.kernel.screen import Screen
from nbgate.runs import lifecycle
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.openings import LaunchOptions
from nbgate.views.outputs import error_output


class CellFailed(Exception):
    """Ends the cell with this error, which also cancels the cells queued behind it."""

    def __init__(self, output: Output) -> None:
        super().__init__(output["evalue"])
        self.output = output


class Waiting(CellFailed):
    """The step has no grant yet. The request stays open."""


@dataclass
class Tools:
    """What outlives a run."""

    home: Home
    screen: Screen
    interrupts: Interrupts
    guard: Guard
    evaluator: Evaluator
    inputs: Inputs
    key: str = ""  # The operator's own, if `%nbgate new` has named one.
    client: str = ""  # The session of the frontend that sent the cell now running.


@dataclass
class Findings:
    """What a resume's investigation found."""

    notices: list[Notice] = field(default_factory=list)
    in_effect: str = ""  # The step that is proposed as done.


@dataclass
class Session:
    tools: Tools
    journal: RunJournal
    program: Program
    handoff: LaunchOptions | None
    restorer: Restorer
    snapshots: dict[str, Reading] = field(default_factory=dict)  # As they ran in place.
    results: dict[int, Result] = field(default_factory=dict)  # Each check's latest, by cell.
    previews: dict[int, Reading] = field(default_factory=dict)
    products: dict[int, Reading] = field(default_factory=dict)  # The file that each preview saved.
    filed: set[int] = field(default_factory=set)  # The previews whose file is that of a request.
    pinned: dict[str, Reading] = field(default_factory=dict)  # Variables as the last planned cell left them.
    parameters: dict[str, object] = field(default_factory=dict)  # The same, as objects.
    disturbed: bool = False  # Whether anything has run out of turn since then.
    findings: Findings | None = None
    shims: dict[int, Path] = field(default_factory=dict)  # By cell: a folder for the front of PATH.
    refresh: Callable[[], None] = lambda: None  # Brings the closing report up to date, between cells.
    kept: dict[int, str] = field(default_factory=dict)  # Each cell's outputs from when it really ran.

    @property
    def run(self) -> Run:
        return self.journal.state

    @property
    def plan(self) -> Plan:
        return self.program.plan

    @property
    def attended(self) -> bool:
        return self.tools.screen.attended

    @cached_property
    def set_by_set_up(self) -> set[str]:
        cells = self.plan.having(Role.SETUP, Role.SNAPSHOT)
        return {name for cell in cells for name in self.tools.evaluator.analyse(cell.body).sets}

    def needs_an_item(self, cell: PlanCell) -> bool:
        variable = self.plan.item_variables.get(cell.number)
        reach = self.tools.inputs.reach(cell.body) if variable else None
        return bool(reach and variable in (*reach.reads, *reach.dollars))

    def lock_names(self, snapshots: Iterable[Reading]) -> tuple[str, ...]:
        """By default a run locks its runbook on its target."""
        target = "".join(f" on {one.name} {one.digest[:12]}" for one in snapshots if one.target)
        return self.run.locks or self.plan.contract.locks or (self.plan.contract.id + target,)

    async def execute(self, cell: PlanCell, *, aside: bool = False, hidden: bool = False) -> Ran:
        """Run a cell's body, and journal each shell line with its exit status."""

        def on_exit(command: str, status: int, ms: int) -> None:
            self.journal.keep(ev.ShellRan(cell.number, clip(self.tools.home.masker.mask(command)), status, ms))

        self.restorer.set_item(cell)
        path = os.environ.get("PATH", "")
        if cell.number in self.shims:
            os.environ["PATH"] = f"{self.shims[cell.number]}{os.pathsep}{path}"
        try:
            return await self.tools.evaluator.run(cell.body, cell.header, aside=aside, hidden=hidden, on_exit=on_exit)
        finally:
            if cell.number in self.shims:
                os.environ["PATH"] = path

    def deadline(self) -> float:
        """When a wait for a person, begun now, gives up."""
        return math.inf if self.attended else time.monotonic() + (self.handoff.wait if self.handoff else 0)

    def stop_if_paused(self) -> None:
        self.journal.sync()
        if self.run.route is Route.PARTIAL:
            raise Waiting(error_output("Paused", outcome.reason(self.run)))

    def require_locks(self, cell: PlanCell) -> None:
        """Until its first step a run holds no lock, and should learn early if it cannot have one."""
        targets = [one for one in self.plan.snapshots if one.header.target]
        if self.run.steps and not self.run.started and all(one.name in self.snapshots for one in targets):
            with self.refusals_end_the_run(cell):
                lifecycle.require_locks(self.journal, self.lock_names(self.snapshots.values()))

    @contextlib.contextmanager
    def refusals_end_the_run(self, cell: PlanCell) -> Iterator[None]:
        try:
            yield
        except LedgerError:
            raise
        except Refused as error:
            self.stop_if_paused()
            self.fail(ev.Cause.REFUSED, error.reason, cell, *PLAIN.texts(error.ways_on))

    def fail(
        self, cause: ev.Cause, message: str, cell: PlanCell, *ways_on: str, step: str = "", ran: Ran | None = None
    ) -> NoReturn:
        """Record the run's failure and end the cell. The gate then closes the run."""
        if ran and isinstance(ran.error, Forbidden) and not self.run.current:
            cause = ev.Cause.REFUSED
        printed = clip(ran.printed.tail) if ran else ""
        self.journal.record(
            ev.Failed(cause, message, cell.number, step, printed, ways_on, error_type(cause, f"{message}\n{printed}"))
        )
        if ran and ran.error and not ran.said_no:
            raise CellFailed(self.tools.evaluator.error_output(ran))
        raise CellFailed(error_output("Refused" if cause in ev.REFUSALS else "Failed", message))

    def stop_if_interrupted(self, cell: PlanCell) -> None:
        """With a person there, an interrupt outside a step only ends the cell, which may run again."""
        if not self.tools.interrupts.pending:
            return
        if self.attended and not self.tools.interrupts.terminated:
            raise CellFailed(error_output("KeyboardInterrupt", "Interrupted. Run this cell again to go on."))
        current = self.run.current
        if current:
            self.fail(ev.Cause.UNKNOWN, f"Interrupted before step {current.id} was verified.", cell, step=current.id)
        self.fail(ev.Cause.INTERRUPTED, f"Interrupted at {cell.label}.", cell)
