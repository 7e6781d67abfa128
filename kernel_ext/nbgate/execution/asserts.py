"""`assert`, rewritten so that the gate knows that one ran, and what it saw when it failed."""

import ast
import contextlib
import functools
import inspect
import itertools
import re
import subprocess
from collections.abc import AsyncIterator, Iterator
from typing import Any

from nbgate.core.code import catches, flow
from nbgate.core.values import trees
from nbgate.core.values.diff import describe, diff
from nbgate.core.values.masking import Masker
from nbgate.core.values.text import clip
from nbgate.execution import swallowed

HOOK = "__nbgate_asserts__"  # In builtins, so that functions find it whatever their globals are.
_SITES = itertools.count()
# A function that cloudpickle has sent to another process finds no hook there, and must still work.
_FIND_ATTEMPT = f"(__import__('builtins').__dict__.get('{swallowed.HOOK}') or __import__('contextlib').nullcontext)"
_OPERATORS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_OPERATORS |= {ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"}


class Asserts:
    """Notes whether a cell has tested anything, and words a failure. The rewritten code calls these methods."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self.tested = False
        self._seen: dict[int, dict[str, Any]] = {}

    def ran(self, value: Any) -> Any:
        self.tested = True
        return value

    def see(self, site: int, source: str, value: Any) -> Any:
        self._seen.setdefault(site, {})[source] = value
        return value

    def condition(self, source: str, value: Any) -> Any:
        """Refuse a value that is true whatever the state of the world."""
        if problem := _always_true(value):
            if inspect.iscoroutine(value):
                value.close()
            raise TypeError(f"`assert` cannot test `{source}`, which is always true: it is {problem}.")
        return value

    def holds(self, site: int, value: Any) -> bool:
        self.tested = True
        passed = bool(value)
        if passed:
            self._seen.pop(site, None)
            if failures := swallowed.Attempt.failures:
                failures.note_passed_assert()
        return passed

    def failure(self, site: int, source: str, sides: list[str], *message: object) -> AssertionError:
        seen = self._seen.pop(site, {})
        for text, value in seen.items():
            with contextlib.suppress(trees.NotPlainData, UnicodeError):
                self._masker.learn_evident(text if text.isidentifier() else "", trees.encode(value))
        shown = {text: clip(self._masker.mask(repr(value)), 300) for text, value in seen.items()}
        lines = [*map(str, message), f"assert {source}"]
        if sides and sides[0] in seen and sides[2] in seen:
            left, operator, right = sides
            lines[-1] = f"assert {shown[left]} {operator} {shown[right]}"
            if operator == "==":
                lines += _difference(seen[left], seen[right], self._masker)
        lines += [f"  where {value} = {text}" for text, value in shown.items() if value != text]
        return AssertionError("\n".join(lines))


def _always_true(value: object) -> str:
    """Say what an always-true value is and how to fix that, or return "" for one that can be false."""
    if hasattr(type(value), "__bool__") or hasattr(type(value), "__len__"):
        return ""
    if isinstance(value, subprocess.CompletedProcess | subprocess.Popen):
        return f"a {type(value).__name__}. Test `.returncode == 0`"
    if inspect.isawaitable(value):
        return "a coroutine or a future. Put await in front of it"
    if isinstance(value, Iterator | AsyncIterator):
        return "a generator or an iterator. Put it in all(...), any(...) or list(...)"
    if inspect.isroutine(value) or isinstance(value, functools.partial):
        return "a function. Call it"
    return ""


def _difference(left: object, right: object, masker: Masker) -> list[str]:
    try:
        changes = diff(masker.mask_data(trees.encode(right)), masker.mask_data(trees.encode(left)), ("value",))
    except trees.NotPlainData:
        return []
    lines = describe(changes)
    deep = len(lines) > 1 or any(len(change.path) > 1 for change in changes)
    return ["  right → left:", *(f"  {line}" for line in lines)] if deep else []


def _hook(method: str, *arguments: Any) -> ast.Call:
    nodes = [one if isinstance(one, ast.expr) else ast.Constant(one) for one in arguments]
    return ast.Call(ast.Attribute(ast.Name(HOOK, ast.Load()), method, ast.Load()), nodes, [])


class _Rewriter(ast.NodeTransformer):
    def __init__(self, written: ast.Module) -> None:
        self._written = written

    def attempted(self, node: catches.Block, first: int = 0) -> ast.AST:
        """Make the block's body, from its statement number `first`, report how it ends."""
        self.generic_visit(node)
        number = swallowed.Attempt(self._written, node).number
        attempt = ast.parse(f"{_FIND_ATTEMPT}({number})", mode="eval").body
        block = ast.With([ast.withitem(attempt)], node.body[first:])
        for part in (block, *ast.walk(attempt)):
            ast.copy_location(part, node.body[first])
        node.body[first:] = [block]
        return node

    def visit_Try(self, node: ast.Try) -> ast.AST:
        return self.attempted(node) if node.handlers else self.generic_visit(node)

    def visit_With(self, node: ast.With) -> ast.AST:
        return self.attempted(node)

    def visit_FunctionDef(self, node: flow.Function) -> ast.AST:
        decorators = " ".join(map(ast.unparse, node.decorator_list))
        if re.search(r"jit\b", decorators):  # Its compiler knows only a part of Python.
            return node
        first = 0 if ast.get_docstring(node) is None else 1
        tests = any(map(flow.is_test, flow.walk(node.body))) or re.search("retry|backoff", decorators)
        return self.attempted(node, first) if tests and node.body[first:] else self.generic_visit(node)

    def visit_TryStar(self, node: ast.TryStar) -> ast.AST:
        return self.attempted(node)

    def visit_AsyncWith(self, node: ast.AsyncWith) -> ast.AST:
        return self.attempted(node)

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return self.visit_FunctionDef(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        site, source, sides = next(_SITES), ast.unparse(node.test), []
        if isinstance(test := node.test, ast.Compare) and len(test.ops) == 1:
            sides = [ast.unparse(test.left), _OPERATORS[type(test.ops[0])], ast.unparse(test.comparators[0])]
        listed = ast.List([ast.Constant(side) for side in sides], ast.Load())
        failure = _hook("failure", site, source, listed, *([node.msg] if node.msg else []))
        holds = _hook("holds", site, self.watched(node.test, site))
        return ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), holds), [ast.Raise(failure, None)], []), node)

    def watched(self, node: ast.expr, site: int, *, tested: bool = True) -> ast.expr:
        """Wrap an expression so that its parts are recorded. `tested` means that its truth is asked for."""
        match node:
            case ast.BoolOp():
                node.values = [self.watched(value, site, tested=tested) for value in node.values]
            case ast.UnaryOp(op=ast.Not()):
                node.operand = self.watched(node.operand, site)
            case ast.Compare():
                node.left = self.watched(node.left, site, tested=False)
                node.comparators = [self.watched(value, site, tested=False) for value in node.comparators]
            case _:
                source = ast.unparse(node)
                seen = _hook("see", site, source, node)
                return ast.copy_location(_hook("condition", source, seen) if tested else seen, node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """Count a library's own assertion, or a tested exit code, as a test too."""
        self.generic_visit(node)
        if flow.is_testing_call(node):
            return ast.copy_location(_hook("ran", node), node)
        return node


def rewrite(tree: ast.Module, written: ast.Module) -> ast.Module:
    """Return the tree with each `assert`, and each block that may catch one, made to report to nbgate as it runs.

    `written` is the cell's tree as it was written, which stays unchanged.
    """
    rewritten: ast.Module = _Rewriter(written).visit(tree)
    return ast.fix_missing_locations(rewritten)
