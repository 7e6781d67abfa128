"""What a step's grant binds beyond the step: the cells that then run under it with no approval of their own.

Those are its verifications, and its rollback under `on_failure: rollback`. The steps may well rewrite what these use,
so it must hold only when the set starts. Files and values are shown by digest alone, since one may be a backup.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from nbgate.core.errors import BadInput, Refused
from nbgate.core.model.records import Kind, Reading, Role
from nbgate.core.runbook.contract import RESERVED_NAMES
from nbgate.core.runbook.headers import NOT_CODE
from nbgate.core.runbook.plan import Plan, PlanCell, Step
from nbgate.core.runbook.versions import Strict
from nbgate.core.values.stretching import same_digest
from nbgate.engine.inputs.bindings import Inputs

_ROLLBACK = "rollback"
_DIGEST = "digest "
_OF_ITS = ", of its "


class Companions:
    """Reads them for the steps of one run."""

    def __init__(self, inputs: Inputs, plan: Plan, *, undoes: bool) -> None:
        self._inputs, self._plan, self._undoes = inputs, plan, undoes
        self._is_strict = plan.contract.enforces(Strict.COMPANIONS)

    def of(self, step: Step, *, is_first: bool) -> tuple[Reading, ...]:
        """Return their readings. Those of a set's later step are volatile, and compared when the set starts."""
        found = {} if self._undoes else {name: (digest, text) for name, digest, text in self._bound(step)}
        return tuple(Reading(Kind.CONTENTS, name, *rest, volatile=not is_first) for name, rest in found.items())

    def edited(self, rollback: PlanCell, at_its_step: Sequence[Reading]) -> list[str]:
        """Return the local modules of a rollback that are not as they were when its step started."""
        if not self._is_strict:
            return []
        then = {one.name: one.digest for one in at_its_step}
        now = self._inputs.module_digests(self._inputs.usage_of(rollback, self._assigned))
        return [name for name, one in now.items() if not same_digest(then.get(_label(name, _ROLLBACK), one), one)]

    def _bound(self, step: Step) -> Iterator[tuple[str, str, str]]:
        """Yield the name, the digest and the text of each reading."""
        for cell in step.verifies if self._is_strict else ():
            yield from self._code(cell, "verification")
        if step.rollback and self._plan.contract.rolls_back_on_failure:
            yield from self._code(step.rollback, _ROLLBACK)
            data = (
                self._inputs.data_of(self._inputs.usage_of(step.rollback, self._unsettled)) if self._is_strict else []
            )
            for one in (one for one in data if not (one.volatile or one.code) and one.text):
                text = one.text if one.kind is Kind.TARGET else f"a value with {_DIGEST}{one.digest[-12:]}"
                yield _label(one.name, _ROLLBACK), one.digest, text

    def _code(self, cell: PlanCell, role: str) -> Iterable[tuple[str, str, str]]:
        usage = self._inputs.usage_of(cell, self._assigned)
        digests = self._inputs.module_digests(usage)
        with contextlib.suppress(BadInput, Refused):  # A name in its `--uses` may be known only after the step.
            digests = self._inputs.file_digests(cell, self._assigned, usage.effects) | digests
        return [(_label(name, role), digest, f"{_DIGEST}{digest[-12:]}") for name, digest in digests.items()]

    @cached_property
    def _assigned(self) -> set[str]:
        reaches = (self._inputs.reach(step.cell.body) for step in self._plan.declared.values())
        return {name for reach in reaches for name in reach.sets}.union(RESERVED_NAMES)

    @cached_property
    def _unsettled(self) -> set[str]:
        """Those, and the variables that other cells assign once the first step has run."""
        first = min(step.cell.number for step in self._plan.declared.values())
        cells = (one for one in self._plan.cells if one.number > first and one.role not in (*NOT_CODE, Role.ROLLBACK))
        return self._assigned.union(*(self._inputs.reach(cell.body).sets for cell in cells))


def _label(name: str, role: str) -> str:
    return f"{name}{_OF_ITS}{role}"


def is_a_companion_s_file(reading: Reading) -> bool:
    """Tell whether a reading is one of these, and stands for a file or a module."""
    return is_of_a_companion(reading) and reading.text.startswith(_DIGEST)


def is_of_a_companion(reading: Reading) -> bool:
    """Tell whether a reading is one of these."""
    return reading.kind is Kind.CONTENTS and _OF_ITS in reading.name
