"""The code that a cell reaches: its own, and that of the notebook's functions and classes that it uses."""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from types import FunctionType

from nbgate.core.code import python
from nbgate.engine.inputs.held import held_by
from nbgate.engine.ports import Executor

_SET_BY_THE_GATE = ("baseline", "get_ipython", "_exit_code")
_unparsed = lru_cache(maxsize=1024)(ast.unparse)


def reach(executor: Executor, body: str) -> python.Code:
    """Return what a body reads, sets and runs, following each function and class of the notebook that it names."""
    namespace, total = executor.namespace, python.Code()
    queue, seen = [executor.analyse(body)], set()
    while queue:
        part = queue.pop(0)
        total.sets |= part.sets
        total.shell += part.shell
        total.trees += part.trees
        total.magics += part.magics
        total.dollars |= part.dollars
        for name in (*part.reads, *(name for name in part.dollars if name in namespace)):
            if name not in _SET_BY_THE_GATE:
                total.reads[name] = None
            for function, may_change_it in _functions_in(executor, namespace.get(name)):
                if function not in seen:
                    seen.add(function)
                    inner = _body_of(function, executor.to_python)
                    queue.append(replace(inner, sets=inner.sets | {name}) if may_change_it else inner)
    return total


def _functions_in(executor: Executor, variable: object) -> Iterator[tuple[ast.AST, bool]]:
    """Yield the notebook's functions that a variable's value holds, each with whether it may change that value.

    Only an object's own method may. A list that holds the object stays the same list.
    """
    for value in held_by(variable):
        is_own_object = value is variable and not isinstance(value, type)
        for function in definitions(executor, value):
            yield function, is_own_object and _changes_self(function)


def handled(code: python.Code) -> set[str]:
    """Return the names whose objects this code may change unseen.

    It calls their methods, passes them on, or gives them or their members another name.
    """
    return {name for tree in code.trees for name in _handled(tree)}


@lru_cache(maxsize=1024)
def _handled(tree: ast.AST) -> frozenset[str]:
    nodes: list[ast.expr] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            nodes += [_owner(node.func), *node.args, *(keyword.value for keyword in node.keywords)]
        elif isinstance(node, ast.For | ast.AsyncFor | ast.comprehension):
            nodes.append(_owner(node.iter))
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
            nodes += node.value.elts if isinstance(node.value, ast.Tuple | ast.List) else [node.value]
    # `hosts[0]` is one of its objects, while `host.name` is most often a text.
    nodes = [_owner(node) if isinstance(node, ast.Subscript) else node for node in nodes]
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name))


def _owner(node: ast.expr) -> ast.expr:
    """Return `a` for `a.b[0]`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node


def source_of(executor: Executor, value: object) -> str:
    """Return the text of a function, or of a class's methods, or "" unless the notebook defined it."""
    return "\n".join(map(_unparsed, definitions(executor, value)))


def definitions(executor: Executor, value: object) -> Iterator[ast.AST]:
    """Yield the source of a function, or of a class's methods, if the notebook defined it."""
    kind = value if isinstance(value, type) else type(value)
    members = [value, getattr(value, "func", None) if kind.__name__ == "partial" else None]
    members += [one for base in kind.__mro__ if base.__module__ == "__main__" for one in vars(base).values()]
    for member in members:
        member = member.fget if isinstance(member, property) else member
        if type(member) is FunctionType and not vars(member):  # The usual case: nothing is wrapped.
            yield from _source(executor, member)
        elif member is not None and (inspect.isroutine(member) or type(member).__module__ == "functools"):
            for function in dict.fromkeys((member, inspect.unwrap(member) if callable(member) else None)):
                yield from _source(executor, getattr(function, "__func__", function))


def _source(executor: Executor, function: object) -> Iterator[ast.AST]:
    if isinstance(function, FunctionType) and (tree := executor.trees.get(function.__code__.co_filename)):
        yield from _functions_at(tree, function.__code__.co_firstlineno)


@lru_cache(maxsize=1024)
def _functions_at(tree: ast.Module, line: int) -> tuple[ast.AST, ...]:
    """Return the functions of a cell that start on this line, counting their decorators."""
    return tuple(node for node, lines in python.function_lines(tree) if lines.start == line)


@lru_cache(maxsize=1024)
def _body_of(function: ast.AST, to_python: python.ToPython) -> python.Code:
    """Return what a function reads, sets and runs when it is called. The result is shared: do not change it."""
    code = python.analyse(function, to_python)
    code.sets.discard(getattr(function, "name", ""))
    return code


@lru_cache(maxsize=1024)
def _changes_self(method: ast.AST) -> bool:
    """Tell whether an object may be different after this method of it is called."""
    if getattr(method, "name", "") == "__init__":
        return False
    body = ast.Module(method.body, []) if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef) else method
    return "self" in python.analyse(body, lambda _: "").sets
