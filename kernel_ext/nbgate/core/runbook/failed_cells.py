"""The one amendment that needs no approver: deleting a set-up or `%%observe` cell at which the run failed.

Without it, a change that is applied and verified could never reach its closing health checks.
"""

import ast
from collections.abc import Collection, Sequence
from dataclasses import replace

from nbgate.core.code import python
from nbgate.core.errors import Reason, Refused
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import LEAVES_NO_NAMES
from nbgate.core.runbook.plan import Plan, PlanCell, fingerprint
from nbgate.core.wording import WayOn

_SURROUNDINGS = frozenset(("environ", "putenv", "unsetenv", "chdir", "cd", "pushd", "popd", "env", "set_env"))


def require_deletion(
    old: Plan, new: Plan, failed: Collection[str], to_python: python.ToPython, otherwise: Sequence[WayOn]
) -> None:
    """Check that `new` only lacks cells whose sources are `failed`, and that no check leans on them. Raises Refused."""
    why = "no step remains, so nobody would approve it, and it could change what the health checks say"
    spare: list[PlanCell] = []
    for cell in (one for one in old.having(Role.SETUP, Role.OBSERVE) if one.cell.source in failed):
        if shared := _shared_changes(old, cell, to_python):
            why += f". Nor can cell {cell.number} be deleted, since it may change {', '.join(shared)}, which others use"
        else:
            spare.append(cell)
    sources = {cell.cell.source for cell in spare}
    if len(new.cells) < len(old.cells) and _fingerprint_without(old, sources) == _fingerprint_without(new, sources):
        return
    ways_on: list[WayOn] = ["undo that edit, and try again", *otherwise]
    if spare:
        numbers = ", ".join(f"cell {cell.number}" for cell in spare)
        ways_on.insert(0, f"delete what failed ({numbers}), edit nothing else, and amend again")
    raise Refused(f"The amendment is refused: {why}. Nothing ran.", *ways_on, code=Reason.AMENDMENT_REFUSED)


def _fingerprint_without(plan: Plan, sources: Collection[str]) -> str:
    cells = tuple(cell for cell in plan.notebook.cells if cell.source not in sources)
    return fingerprint(replace(plan.notebook, cells=cells))


def _shared_changes(plan: Plan, cell: PlanCell, to_python: python.ToPython) -> list[str]:
    """Return what the cell may change that the other cells use."""
    others = [
        python.analyse_body(one.body, to_python)
        for one in plan.cells
        if one.number != cell.number and one.role not in LEAVES_NO_NAMES
    ]
    used = {name for code in others for name in (*code.reads, *code.dollars)}
    reached = _with_its_helpers(python.analyse_body(cell.body, to_python), others, to_python)
    shared = sorted(used.intersection(name for code in reached for name in code.sets))
    return [*shared, "the folder or the environment"] if any(map(_touches_surroundings, reached)) else shared


def _with_its_helpers(
    code: python.Code, others: Sequence[python.Code], to_python: python.ToPython
) -> list[python.Code]:
    """Return a cell's code, and that of each function of the other cells that it may come to call."""
    nodes = (node for other in others for node in ast.walk(other.trees[0]))
    unseen = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    reached = [code]
    for part in reached:
        named = {*part.reads, *_attributes(part)}
        for function in [one for one in unseen if one.name in named]:
            unseen.remove(function)
            inner = python.analyse(function, to_python)
            reached.append(replace(inner, sets=inner.sets - {function.name}))
    return reached


def _attributes(code: python.Code) -> set[str]:
    return {node.attr for tree in code.trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def _touches_surroundings(code: python.Code) -> bool:
    return not _SURROUNDINGS.isdisjoint([*code.reads, *_attributes(code), *(magic for magic, _ in code.magics)])
