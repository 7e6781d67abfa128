"""Corrections that are saved while a step waits. Its cells have been sent or have run already, with their old text."""

import difflib
from dataclasses import dataclass

from nbgate.core.model.records import Role
from nbgate.core.runbook.build import contract_in
from nbgate.core.runbook.look_arounds import name_in
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.runbook.plan import Plan, PlanCell, is_parameters
from nbgate.core.values.diff import text_diff

_ALIKE = 0.3  # With less in common, a cell is shown as deleted and not as edited.


@dataclass(frozen=True)
class SavedEdit:
    """A cell that the saved notebook no longer has as the run read it."""

    cell: PlanCell
    diff: tuple[str, ...]


def before_step(plan: Plan, step: str, page: Notebook, typed: str | None) -> SavedEdit | None:
    """Return the first edit to a step, to its verification or rollback, or to the set-up and parameters above it.

    `typed` is the parameters cell as it ran, or None if the run takes no values from it. A `page` with no contract,
    such as one that could not be read, shows no edit.
    """
    if not contract_in(page):
        return None
    own, sources = plan.declared[step], [cell.source for cell in page.cells if cell.type == "code"]
    for cell in plan.having(Role.PARAMETERS)[:1] if typed is not None else ():
        now = next((one.source for one in page.cells if is_parameters(one)), "")
        if now not in (typed, cell.cell.source):
            return SavedEdit(cell, tuple(text_diff(typed or cell.cell.source, now)))
    set_up = [cell for cell in plan.having(Role.SETUP) if cell.number < own.cell.number and not cell.cell.empty]
    for cell in filter(None, (own.cell, *own.verifies, own.rollback, *set_up)):
        if cell.cell.source not in sources:
            known = {one.cell.source for one in plan.cells}
            new = [one for one in sources if one not in known]
            likeliest = difflib.get_close_matches(cell.cell.source, new, 1, _ALIKE)
            return SavedEdit(cell, tuple(text_diff(cell.cell.source, "".join(likeliest))))
    return None


def rollback_source(page: Notebook, step: str) -> str:
    """Return a step's rollback cell as it is saved, or ""."""
    code = (cell for cell in page.cells if cell.type == "code")
    return next((cell.source for cell in code if name_in(cell, Role.ROLLBACK) == step), "")
