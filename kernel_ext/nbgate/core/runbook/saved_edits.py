"""Corrections that are saved while a step waits. Its cells have been sent or have run already, with their old text."""

import contextlib
import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from nbgate.core.errors import BadInput
from nbgate.core.model.events import Opened
from nbgate.core.model.records import Role
from nbgate.core.runbook.build import contract_in
from nbgate.core.runbook.headers import magic_of
from nbgate.core.runbook.look_arounds import name_in
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.runbook.parameters import literal_values
from nbgate.core.runbook.plan import Plan, PlanCell, is_injected, is_parameters
from nbgate.core.values.diff import text_diff

_ALIKE = 0.3  # With less in common, a cell is shown as deleted and not as edited.


@dataclass(frozen=True)
class SavedEdit:
    """What the saved notebook no longer has as the run read it. `what` names the cell or the parameter."""

    what: str
    diff: tuple[str, ...]
    is_a_value: bool = False  # It gives a parameter another value than the run has.


def before_step(
    plan: Plan, step: str, page: Notebook, opened: Opened, run_id: str, bound: Callable[[], Mapping[str, object]]
) -> SavedEdit | None:
    """Return the first edit to a parameter's value, to a step, its verification or rollback, or the set-up above it.

    `bound` reads the run's values. A `page` with no contract, such as one that could not be read, shows no edit.
    """
    if not contract_in(page):
        return None
    own = plan.declared[step]
    set_up = [cell for cell in plan.having(Role.SETUP) if cell.number < own.cell.number and not cell.cell.empty]
    cells = filter(None, (own.cell, *own.verifies, own.rollback, *set_up))
    edits = [
        SavedEdit(f"parameter {name}", (f"~ {name}: {was!r} → {now!r}",), is_a_value=now != bound().get(name))
        for name, was, now in _edited_values(plan, page, opened, run_id)
    ]
    return max(edits, key=lambda one: one.is_a_value, default=None) or first_among(cells, plan, page)


def first_among(cells: Iterable[PlanCell], plan: Plan, page: Notebook) -> SavedEdit | None:
    """Return the first of these planned cells that was edited or deleted."""
    code = [cell for cell in page.cells if cell.type == "code"]
    by_id, known = {cell.id: cell.source for cell in code if cell.id}, {one.cell.source for one in plan.cells}
    for cell in cells:
        old = cell.cell.source
        if (now := by_id.get(cell.cell.id or "")) is None:
            candidates = [one.source for one in code if one.source == old or one.source not in known]
            now = old if old in candidates else "".join(difflib.get_close_matches(old, candidates, 1, _ALIKE))
        if now != old:
            return SavedEdit(cell.label, tuple(text_diff(old, now)))
    return None


def _edited_values(plan: Plan, page: Notebook, opened: Opened, run_id: str) -> Iterator[tuple[str, object, object]]:
    """Yield each value that is saved otherwise than it ran. One that was typed need not be saved until the page is."""
    is_saved_since = any(run_id in str(cell.outputs) for cell in page.cells if magic_of(cell.source) == Role.RUNBOOK)
    for is_it, typed in ((is_parameters, opened.parameters_source), (is_injected, opened.injected_source)):
        read = next((cell.source for cell in plan.notebook.cells if is_it(cell)), "")
        saved = next((cell.source for cell in page.cells if is_it(cell)), read)
        if saved == read and not is_saved_since:
            continue
        with contextlib.suppress(BadInput, ValueError):  # It is still being typed, or a number is too long to show.
            was, now = literal_values(read if opened.brief.parent else typed or read), literal_values(saved)
            for name in (name for name in was if repr(was[name]) != repr(now.get(name, was[name]))):
                yield name, was[name], now[name]


def rollback_source(page: Notebook, step: str) -> str:
    """Return a step's rollback cell as it is saved, or ""."""
    code = (cell for cell in page.cells if cell.type == "code")
    return next((cell.source for cell in code if name_in(cell, Role.ROLLBACK) == step), "")
