"""Names that come from the ledger: a step's item, and what cells that do not run again had left behind."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nbgate.core.errors import LedgerError
from nbgate.core.model.records import Progress, Reading, Role, StepStatus
from nbgate.core.runbook.headers import CHANGING, LEAVES_NO_NAMES, NOT_CODE
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import PlanCell, Step
from nbgate.core.runbook.program import Program
from nbgate.core.values import trees
from nbgate.core.values.stretching import same_digest
from nbgate.engine.inputs.bindings import Inputs
from nbgate.engine.ports import Executor
from nbgate.runs.home import Home


class Restorer:
    """Puts into the namespace what a cell would find there if the whole chain had run in this kernel."""

    def __init__(
        self, executor: Executor, home: Home, inputs: Inputs, program: Program, inherited: Sequence[Progress]
    ) -> None:
        self._executor, self._home, self._inputs = executor, home, inputs
        self._chain = {one.step: one for one in inherited}
        self.failed: dict[int, str] = {}  # By cell.
        self.overridden: set[str] = set()  # The variables that set-up has made otherwise than the ledger has them.
        self._cells = [*program.required, *(cell for step in program.steps for cell in step.verifies)]
        running = {cell.number for cell in program.required}
        last = max((program.plan.steps[name].verifies[-1].number for name in self._chain), default=0)
        finished = {group_of(one.step): one for one in inherited if one.status is StepStatus.VERIFIED}
        self._chain = finished | self._chain  # A `--each` step leaves behind what its last finished item did.
        self._put_before: set[str] = set()
        self._declared = program.plan.declared
        self._defaults: dict[int, dict[str, object]] = {}
        self._lists: dict[str, Any] = {}
        self._begun = {step.cell.number for step in program.steps if step.cell.item and group_of(step.id) in finished}
        self._skipped = [
            cell
            for cell in program.plan.cells
            if cell.number <= last and cell.number not in running and cell.role not in LEAVES_NO_NAMES
        ]

    def prepare_for(self, cell: PlanCell) -> None:
        """Catch up with the skipped cells above this one. A rollback gets its own step's variables."""
        while self._skipped and (self._skipped[0].number < cell.number or cell.role is Role.ROLLBACK):
            self.stand_in(self._skipped.pop(0))
        namespace, own = self._executor.namespace, self._of_one_item(cell)
        if cell.role is Role.STEP and cell.number not in self._defaults:
            self._defaults[cell.number] = {name: namespace[name] for name in own if name in namespace}
        if cell.role is Role.STEP and cell.number in self._begun:
            self._begun.remove(cell.number)
            self.stand_in(cell)
        for name in own:
            namespace.pop(name, None)
        namespace.update(self._defaults.get(cell.number, {}))
        if cell.role is Role.ROLLBACK:
            self._put(self._variables(cell))

    def catch_up(self) -> None:
        """Catch up with every skipped cell that is left."""
        while self._skipped:
            self.stand_in(self._skipped.pop(0))

    def note_failed(self, cell: PlanCell, problem: str) -> None:
        """Note a set-up cell that a rollback goes on without, so that the approver is told."""
        self.failed[cell.number] = problem

    def _of_one_item(self, cell: PlanCell) -> set[str]:
        """Return the names that an item sets for its own rollback. Left over, the next item would inherit them."""
        step = self._declared.get(group_of(cell.name)) if cell.role in CHANGING else None
        if not (step and step.cell.header.each and step.rollback):
            return set()
        body = self._inputs.reach(step.cell.body)
        return (body.sets - body.reads.keys()) & self._inputs.reach(step.rollback.body).reads.keys()

    def set_item(self, cell: PlanCell) -> None:
        """Set the cell's item, from the stored list each time, so that no cell can change what a later one gets."""
        if item := cell.item:
            if item.blob not in self._lists:
                self._lists[item.blob] = self._home.vault.exact(item.blob)
            self._executor.namespace[item.variable] = trees.decode(self._lists[item.blob][item.index])

    def stand_in(self, cell: PlanCell) -> None:
        """Leave behind what the cell did, without running it."""
        self._executor.define(cell.body)
        assigned = self._inputs.reach(cell.body).sets if cell.role is Role.STEP else ()
        self._put([one for one in self._variables(cell) if one.name in assigned])

    def restores(self, step: Step) -> set[str]:
        """Return the names that this step gets from the ledger."""
        names = {step.cell.item.variable} if step.cell.item else set()
        if step.cell.role is Role.ROLLBACK:
            names |= {one.name for one in self._variables(step.cell)} | self._of_one_item(step.cell)
        return names

    @contextlib.contextmanager
    def as_of(self, step: Step) -> Iterator[None]:
        """Make the namespace as this step will find it, for drawing its card."""
        namespace = self._executor.namespace
        names = self.restores(step)
        now = {name: namespace[name] for name in names if name in namespace}
        for name in self._of_one_item(step.cell) & names:
            namespace.pop(name, None)
        self._put([one for one in self._variables(step.cell) if one.name in names])
        self.set_item(step.cell)
        try:
            yield
        finally:
            for name in names:
                namespace.pop(name, None)
            namespace.update(now)

    @contextlib.contextmanager
    def lending(self, values: Mapping[str, object]) -> Iterator[None]:
        """Give variables other values for the block."""
        namespace = self._executor.namespace
        now = {name: namespace[name] for name in values if name in namespace}
        namespace.update(values)
        try:
            yield
        finally:
            for name in values:
                namespace.pop(name, None)
            namespace.update(now)

    def _variables(self, cell: PlanCell) -> list[Reading]:
        progress = self._chain.get(cell.name)
        return [one for one in progress.variables if one.blob] if progress else []

    def _put(self, variables: Sequence[Reading]) -> None:
        namespace = self._executor.namespace
        for one in variables:
            # What set-up has made again has its real type, and today's value of any secret in it.
            if same_digest(self._inputs.variable(one.name).digest, one.digest):
                continue
            try:
                tree = self._home.vault.exact(one.blob)
            except LedgerError:
                if not one.is_private or self._is_needed(one.name):
                    raise
                continue  # Another runner has encrypted it, and this one can do without.
            if one.name in namespace and one.name not in self._put_before:
                self.overridden.add(one.name)
            self._put_before.add(one.name)
            namespace[one.name] = self._executor.restored(trees.decode(tree), one.subclass)
            self._inputs.variables.note_restored(one, tree)

    def _is_needed(self, name: str) -> bool:
        """Tell whether a cell of this run reads a variable that only the ledger has."""
        by_a_step = any(name in self._inputs.reach(step.cell.body).sets for step in self._declared.values())
        if name in self._executor.namespace and not by_a_step:
            return False
        reaches = (self._inputs.reach(cell.body) for cell in self._cells if cell.role not in NOT_CODE)
        return any(name in reach.reads or name in reach.dollars for reach in reaches)
