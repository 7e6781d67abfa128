"""Preflight across cells: names that will not be there, or not as the author thinks, when a cell reads them."""

import ast
import builtins
import difflib
from collections.abc import Iterator
from typing import cast

from nbgate.core.code import python
from nbgate.core.model.records import Role
from nbgate.core.runbook.build import Finding
from nbgate.core.runbook.contract import RESERVED_NAMES
from nbgate.core.runbook.footprints import holes
from nbgate.core.runbook.headers import CHANGING, NOT_CODE
from nbgate.core.runbook.look_arounds import HOW_TO_KEEP, code_of
from nbgate.core.runbook.plan import Plan, PlanCell

# What nbgate and IPython put in every kernel.
PROVIDED = (*RESERVED_NAMES, "display", "get_ipython", "exit", "quit", "_exit_code", "In", "Out", "_", "__", "___")


def findings(plan: Plan, to_python: python.ToPython) -> list[Finding]:
    """Return the findings about variables across the plan's cells. Every cell must be valid Python."""
    cells = (cell for cell in plan.cells if cell.role not in NOT_CODE)
    analysed = {cell: python.analyse_body(cell.body, to_python) for cell in cells}
    rules = (_unsettled_footprints, _out_of_scope, _step_secrets)
    return [*_undefined(plan, analysed, to_python), *(finding for rule in rules for finding in rule(plan, analysed))]


def _step_secrets(plan: Plan, analysed: dict[PlanCell, python.Code]) -> Iterator[Finding]:
    """Yield a finding where a cell that is no step uses, or any cell sets, a secret that only steps get."""
    for cell, one in analysed.items() if plan.contract.step_secrets else ():
        tree = cast(ast.Module, one.trees[0])
        # A function that set-up defines may be meant for a step.
        own = [
            node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        ]
        code = python.analyse(ast.Module(own, []), lambda _: "") if len(own) < len(tree.body) else one
        for name in plan.contract.step_secrets:
            if name in one.sets:
                yield Finding(cell.number, f"{name} is a secret of the contract. Give this variable another name.")
            elif cell.role not in CHANGING and (name in code.reads or name in code.dollars):
                fix = "Give this cell a secret of its own, which only lets it read."
                yield Finding(cell.number, f"Only a granted step or rollback gets the secret {name}. {fix}")


def _out_of_scope(plan: Plan, analysed: dict[PlanCell, python.Code]) -> Iterator[Finding]:
    """Yield a finding where a cell reads another step's item, or a variable that its own cell does not pass on."""
    why_not: dict[str, str] = {}
    for cell, one in analysed.items():
        item = plan.item_variables.get(cell.number)
        for name in one.reads:
            if name in why_not and name != item:
                yield Finding(cell.number, why_not[name])
        itemised = cell.role in (Role.CHECK, Role.PREVIEW) and item in (*one.reads, *one.dollars)
        if itemised or cell.header.produces:
            earlier = {name for other, found in analysed.items() if other.number < cell.number for name in found.sets}
            for name in one.sets - earlier - plan.parameters.keys():
                why_not[name] = f"{name} is set in {cell.label}, whose variables no other cell gets. Set it here."
        elif cell.role is not Role.ROLLBACK:
            why_not = {name: why for name, why in why_not.items() if name not in one.sets}
        if each := cell.header.each:
            why_not[each] = f"{each} is the item of step {cell.name}, and means nothing here. Rename one of them."


def _unsettled_footprints(plan: Plan, analysed: dict[PlanCell, python.Code]) -> Iterator[Finding]:
    """Yield a finding for each `{name}` in `--changes` that is not fixed before the first step.

    A footprint is approved, so what fills it must be known before any step runs.
    """
    first = min((step.cell.number for step in plan.steps.values()), default=0)
    settled = {*plan.parameters, *(name for cell, one in analysed.items() if cell.number < first for name in one.sets)}
    settled -= {name for cell, one in analysed.items() if cell.number >= first for name in one.sets}
    for cell in plan.having(Role.STEP):
        for name in sorted({*holes(cell.header.changes)} - settled - {cell.header.each}):
            fix = "Use a parameter, the item of --each, or a variable that is set only above the first step."
            yield Finding(cell.number, f"In --changes, {{{name}}} is not known when the step is approved. {fix}")


def _undefined(plan: Plan, analysed: dict[PlanCell, python.Code], to_python: python.ToPython) -> Iterator[Finding]:
    """Yield a notice for each name that no cell defines.

    It does not block, since a magic or a start-up file may define a name too. One that a look-around sets does: the
    runbook would work in the kernel where that ran, and fail half way in the next.
    """
    found = analysed.values()
    known = {*dir(builtins), *PROVIDED, *plan.parameters, *plan.contract.secrets}
    known |= {name for one in found for name in one.sets}
    if "*" in known or any(magic == "run" for one in found for magic, _ in one.magics):
        return
    set_in = {name: number for number, cell in plan.look_arounds.items() for name in code_of(cell, to_python).sets}
    for cell, one in analysed.items():
        names = list(one.reads)
        if cell.header.among:
            names.append(cell.header.among)
        for name in names:
            if name in known or name == plan.item_variables.get(cell.number):
                continue
            if name in set_in:
                text = f"This is a look-around, and {cell.label} needs {name} from it. {HOW_TO_KEEP}"
                yield Finding(set_in[name], text)
            else:
                near = difflib.get_close_matches(name, known, 1)
                hint = f"Did you mean {near[0]}?" if near else "Define it."
                yield Finding(cell.number, f"No cell defines {name}. {hint}", blocking=False)
