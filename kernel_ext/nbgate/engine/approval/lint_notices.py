"""Lint's notices on the approver's card, for whoever has not run `nbgate lint`."""

from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from nbgate.core.limits import LIMITS
from nbgate.core.model.records import Notice, Role
from nbgate.core.runbook import lint
from nbgate.core.runbook.build import Finding
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import Step
from nbgate.engine.session import Session
from nbgate.preflight import script_text
from nbgate.rules import builtin_rules

_IN_A_ROLLBACK = (Role.SETUP, Role.SNAPSHOT)
_found: WeakKeyDictionary[Session, list[Finding]] = WeakKeyDictionary()  # A run may file many requests.


def for_request(session: Session, steps: Sequence[Step]) -> Iterator[Notice]:
    """Yield a warning of the likely mistakes in the cells that are still to count.

    Later requests' steps are among them, so that a runbook can be mended before it has changed anything.
    """
    plan, run = session.plan, session.run
    if session not in _found:
        _found[session] = lint.likely_mistakes(plan, session.executor.to_python, builtin_rules(), script_text)
    if not (found := _found[session]):
        return
    if run.undoes:
        cells = {cell.number for cell in (*plan.having(*_IN_A_ROLLBACK), *(step.cell for step in steps))}
    else:
        first = plan.declared[group_of(steps[0].id)].cell.number
        done = (step for step in plan.declared.values() if step.cell.number < first)
        past = (cell for one in done for cell in (one.cell, *one.checks, *one.previews, *one.verifies, one.rollback))
        cells = plan.numbered.keys() - {cell.number for cell in past if cell}
    if lines := [f"Cell {one.cell}: {one.message}" for one in found if one.cell in cells]:
        if (more := len(lines) - LIMITS.shown_changes) > 0:
            lines[-more:] = [f"nbgate lint lists {more:,} more."]
        yield Notice("The runbook has likely mistakes", "\n".join(lines))
