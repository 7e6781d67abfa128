"""What a step's grant binds beyond the step: the cells that then run under it with no approval of their own.

Those are its verifications, and its rollback under `on_failure: rollback`. They run after the step, so what the steps
themselves write or assign is left out.
"""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property

from nbgate.core.errors import BadInput, Refused
from nbgate.core.model.records import Kind, Reading, Role
from nbgate.core.runbook.contract import RESERVED_NAMES
from nbgate.core.runbook.headers import NOT_CODE
from nbgate.core.runbook.plan import Plan, PlanCell, Step
from nbgate.core.runbook.versions import Strict
from nbgate.core.values.stretching import same_digest
from nbgate.engine.inputs import reachable
from nbgate.engine.inputs.bindings import Inputs
from nbgate.engine.inputs.variables import SCRATCH


class Companions:
    """Reads them for the steps of one run."""

    def __init__(self, inputs: Inputs, plan: Plan, *, undoes: bool) -> None:
        self._inputs, self._plan, self._undoes = inputs, plan, undoes

    def added_to(self, own: Iterable[Reading], step: Step) -> tuple[Reading, ...]:
        """Return a step's own readings, and after them those that only its companions have."""
        found = list(own)
        known = {(one.kind, one.name) for one in found}
        more = {} if self._undoes else {(one.kind, one.name): one for one in self._readings(step)}
        return (*found, *(one for key, one in more.items() if key not in known))

    def edited(self, then: Iterable[Reading], now: Iterable[Reading]) -> list[str]:
        """Return the files and modules that differ between a step's start and its rollback, and that no step writes."""
        before = {one.name: one.digest for one in then if self._is_given(one)}
        files = (one for one in now if one.kind is Kind.FILE and one.name in before)
        return [one.name for one in files if not same_digest(before[one.name], one.digest)]

    def _readings(self, step: Step) -> Iterator[Reading]:
        contract, inputs = self._plan.contract, self._inputs
        is_strict = contract.enforces(Strict.COMPANIONS)
        for cell in step.verifies if is_strict else ():
            yield from self._code_of(cell)
        if step.rollback and contract.rolls_back_on_failure:
            yield from self._code_of(step.rollback)
            yield from inputs.targets_of(step.rollback, self._assigned)
            if is_strict:
                yield from inputs.read(inputs.known(inputs.reach(step.rollback.body).reads, self._unsettled))

    def _code_of(self, cell: PlanCell) -> list[Reading]:
        try:
            return list(filter(self._is_given, self._inputs.code_of(cell, self._assigned)))
        except (BadInput, Refused):  # A name in it is known only after the step.
            return []

    def _is_given(self, reading: Reading) -> bool:
        """Tell whether it is a file or a module that is there before the steps, and is not their work."""
        is_there = reading.kind is Kind.FILE and not (reading.unreadable or reading.name.startswith(SCRATCH))
        return is_there and os.path.realpath(reading.name) not in self._written

    @cached_property
    def _assigned(self) -> set[str]:
        reaches = (self._inputs.reach(step.cell.body) for step in self._plan.declared.values())
        return {name for reach in reaches for name in reach.sets}.union(["baseline"])

    @cached_property
    def _unsettled(self) -> set[str]:
        """The variables that a cell may set or change once the first step has begun."""
        first = min(step.cell.number for step in self._plan.declared.values())
        cells = (one for one in self._plan.cells if one.number >= first and one.role not in (*NOT_CODE, Role.ROLLBACK))
        reaches = [self._inputs.reach(cell.body) for cell in cells]
        return {name for reach in reaches for name in (*reach.sets, *reachable.handled(reach))}.union(RESERVED_NAMES)

    @cached_property
    def _written(self) -> set[str]:
        bodies = (step.cell.body for step in self._plan.declared.values())
        effects = (effect for body in bodies for effect in self._inputs.effects(body, self._assigned))
        return {os.path.realpath(path) for effect in effects for path in effect.writes if "\0" not in path}
