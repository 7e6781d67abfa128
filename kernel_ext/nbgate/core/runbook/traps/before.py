"""Verifications that run before their step, and need a variable that does not exist until after it."""

import ast
import builtins
import re
import sys
from collections.abc import Iterator
from typing import cast

from nbgate.core.code import braces, python
from nbgate.core.model.records import Role
from nbgate.core.runbook.build import Finding
from nbgate.core.runbook.headers import NOT_CODE
from nbgate.core.runbook.lint_names import PROVIDED
from nbgate.core.runbook.plan import Plan, PlanCell, Step

_MAKES_NAMES = re.compile(
    r"\b(exec|eval|globals|vars|locals|f_globals|__globals__|user_ns|builtins|__builtins__|__main__|get_ipython)\b"
    r"|\bmodules\[|%%capture"
)
_SAY_NO = {"subprocess", "unittest"}  # The standard modules whose errors count as a failed test.
_MAKE_NO_NAMES = ("env", "set_env", "cd", "pushd", "popd", "pip", "matplotlib", "writefile")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_STRAIGHT = (ast.Assert, ast.Assign, ast.AugAssign, ast.Expr, ast.Return, ast.Import, ast.ImportFrom, ast.Pass)


def findings(plan: Plan, to_python: python.ToPython) -> list[Finding]:
    """Return a finding for each such verification. It blocks only where the run would certainly stop."""
    pairs = [(step, cell) for step in plan.declared.values() for cell in step.verifies if cell.header.before]
    if not pairs:
        return []
    code = {cell: python.analyse_body(cell.body, to_python) for cell in plan.cells if cell.role not in NOT_CODE}
    first_set: dict[str, PlanCell] = {}
    for cell, one in reversed(code.items()):
        first_set |= dict.fromkeys(one.sets if cell.role is not Role.ROLLBACK else (), cell)
    # A function that is defined further up may have been called by then.
    for cell, one in code.items():
        for name in _declared_global(one):
            if name in first_set and cell.number < first_set[name].number:
                first_set[name] = cell
    for name in (*dir(builtins), *PROVIDED, *plan.parameters, *plan.contract.secrets):
        first_set.pop(name, None)
    functions = {node.name: node for one in code.values() for node in _body(one) if isinstance(node, _FUNCTIONS)}
    found = []
    for step, cell in pairs:
        reads = {*code[cell].reads, *(name for one in code[cell].reads for name in _outer_reads(functions.get(one)))}
        late = {name for name in reads if name in first_set and first_set[name].number >= step.cell.number}
        late -= {step.cell.header.each, *(name for name in code[cell].sets if name not in code[cell].reads)}
        late -= _declared_global(code[cell])
        if late and (finding := _finding(step, cell, code, {name: first_set[name] for name in late}, functions)):
            found.append(finding)
    return found


def _body(code: python.Code) -> list[ast.stmt]:
    return cast(ast.Module, code.trees[0]).body


def _declared_global(code: python.Code) -> set[str]:
    nodes = (node for tree in code.trees for node in python.nodes(tree))
    return {name for node in nodes if isinstance(node, ast.Global) for name in node.names}


def _outer_reads(function: ast.AST | None) -> set[str]:
    return set(python.analyse(function, lambda _: "").reads) if function else set()


def _finding(
    step: Step,
    cell: PlanCell,
    code: dict[PlanCell, python.Code],
    late: dict[str, PlanCell],
    functions: dict[str, ast.FunctionDef | ast.AsyncFunctionDef],
) -> Finding | None:
    above = {other: one for other, one in code.items() if other.number < step.cell.number}
    is_certain = not any(
        "*" in one.sets
        or _MAKES_NAMES.search(other.body)
        or any(magic not in _MAKE_NO_NAMES for magic, _ in one.magics)
        for other, one in (*above.items(), (cell, code[cell]))
    )
    # Where it has to fail, a test that fails before the variable is needed ends it as it should.
    may_fail, doubtful = cell.header.before == "fails", _may_say_no([*above.values(), code[cell]])
    for node in _evaluated(_body(code[cell])):
        called = functions.get(node.func.id) if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None
        inside = {
            name for one in _evaluated(called.body if called else [], to_a_test=may_fail) for name in _read_by(one)
        }
        direct = _read_by(node) & late.keys()
        if needed := sorted(direct or inside & _outer_reads(called) & late.keys()):
            name, option = needed[0], f"--before {cell.header.before}"
            message = (
                f"With {option}, this verification also runs before step {step.id}, when {name} does not exist yet: "
                f"{late[name].label} sets it. Give {name} a value above the step, or write: {_without_before(cell)}"
            )
            return Finding(cell.number, message, blocking=is_certain and bool(direct))
        if may_fail and _is_a_test(node):
            return None
        # A call may also run what it is given, as `pool.submit(probe)` does.
        if may_fail and isinstance(node, ast.Call) and _names_in(node) & doubtful:
            is_certain = False
    return None


def _without_before(cell: PlanCell) -> str:
    return "%%verify " + re.sub(r"\s*--before[=\s]+\S+", "", cell.header.line).strip()


def _names_in(node: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name)}


def _is_a_test(node: ast.AST) -> bool:
    return isinstance(node, ast.Assert | ast.Raise) or python.ipython_call(node) is not None


def _may_say_no(cells: list[python.Code]) -> set[str]:
    """Return the names whose call may fail as a test does: those with a test in them, and code that is not seen."""
    statements = [node for one in cells for node in _body(one)]
    doubtful: set[str] = set()
    while True:
        known = len(doubtful)
        for statement in statements:
            modules = python.imported_by(statement)
            unseen = bool(_SAY_NO & modules) or not modules <= sys.stdlib_module_names
            if unseen or _names_in(statement) & doubtful or any(map(_is_a_test, python.nodes(statement))):
                doubtful |= python.analyse(statement, lambda _: "").sets
        if len(doubtful) == known:
            return doubtful


def _read_by(node: ast.AST) -> set[str]:
    """Return the variables that a name or a `!` line cannot do without."""
    match python.ipython_call(node):
        case ("system" | "getoutput", [line]):
            holes = (hole for hole in braces.holes(line) if not hole.optional)
            trees = (ast.parse(hole.expression, mode="eval").body for hole in holes)
            return {name for tree in trees for one in _in_order(tree) for name in _read_by(one)}
    return {node.id} if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) else set()


def _evaluated(statements: list[ast.stmt], *, to_a_test: bool = False) -> Iterator[ast.AST]:
    """Yield the nodes that are certain to be evaluated, in that order, up to the first branch, loop or block."""
    for statement in statements:
        if not isinstance(statement, _STRAIGHT):
            return
        for node in _in_order(statement):
            yield node
            if to_a_test and _is_a_test(node):
                return


def _in_order(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the parts of a node that are certain to be evaluated, and then the node."""
    parts: list[ast.AST]
    match node:
        case ast.Assert(test=first) | ast.IfExp(test=first) | ast.BoolOp(values=[first, *_]):
            parts = [first]
        case ast.Compare(left=first, comparators=[second, *_]):
            parts = [first, second]
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            parts = [node.generators[0].iter]
        case ast.Assign():
            parts = [node.value, *node.targets]
        case _:
            parts = (
                [] if isinstance(node, ast.Lambda) or python.ipython_call(node) else list(ast.iter_child_nodes(node))
            )
    for part in parts:
        yield from _in_order(part)
    yield node
