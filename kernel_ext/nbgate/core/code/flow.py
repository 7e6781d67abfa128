"""Which statements are tests, and which variables their verdicts depend on. It goes by names, and ignores order."""

import ast
from collections.abc import Iterable, Iterator

from nbgate.core.code import python

Function = ast.FunctionDef | ast.AsyncFunctionDef
Scope = ast.Module | Function
Variable = tuple[Function | None, str]  # The function to which a name belongs, or None for a shared one.

_CHECKING_CALLS = ("check_call", "check_output", "check_returncode", "raise_for_status")
_GROWING_CALLS = ("append", "add", "extend", "update", "put", "set", "remove", "discard", "pop", "setdefault")
_ONLY_TELL_OR_WAIT = ("print", "display", "sleep", "debug", "info", "warning", "error")


def called(node: ast.AST) -> str:
    """Return the last name of what a call calls, or "" for any other node."""
    return str(getattr(node.func, "attr", None) or getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""


def is_testing_name(name: str) -> bool:
    """Tell whether a function of this name is a library's own assertion, or tests an exit code or a status."""
    return name.startswith("assert") or name in _CHECKING_CALLS


def is_testing_call(node: ast.AST) -> bool:
    """Tell whether the node calls such a function, or passes `check=True`."""
    keywords = node.keywords if isinstance(node, ast.Call) else []
    checked = any(one.arg == "check" and getattr(one.value, "value", None) is True for one in keywords)
    return checked or is_testing_name(called(node))


def is_test(node: ast.AST) -> bool:
    """Tell whether the node is an `assert`, a testing call or a shell line."""
    call = python.ipython_call(node)
    return isinstance(node, ast.Assert) or is_testing_call(node) or bool(call and call[0] in ("system", "getoutput"))


def always_fails(node: ast.AST) -> bool:
    """Tell whether the statement is a `raise`, `assert False`, `pytest.fail()` or `exit()`."""
    match node:
        case ast.Assert(test=ast.Constant(value=value)):
            return not value
        case ast.Expr(value=call):
            return called(call) in ("fail", "exit")
    return isinstance(node, ast.Raise)


def walk(nodes: Iterable[ast.AST], without: ast.AST | None = None) -> Iterator[ast.AST]:
    """Yield these nodes and all in them, but for `without` and the insides of the functions that they define."""
    for node in nodes:
        if node is not without:
            yield node
            if not isinstance(node, Function):
                yield from walk(ast.iter_child_nodes(node), without)


def can_fail(nodes: Iterable[ast.AST]) -> bool:
    """Tell whether the code holds a test, or a statement that always fails."""
    return any(is_test(node) or always_fails(node) for node in walk(nodes))


def reads(node: ast.AST) -> set[str]:
    """Return the names and methods that the code uses, other than to print, to wait or to word a failure."""
    if isinstance(node, ast.Assert):
        return reads(node.test)
    if isinstance(node, ast.Expr) and called(getattr(node.value, "value", node.value)) in _ONLY_TELL_OR_WAIT:
        return set()
    found = {name for child in ast.iter_child_nodes(node) for name in reads(child)}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        found.add(node.id)
    elif isinstance(node, ast.keyword) and node.arg:
        found.add(f"{node.arg}=")
    elif isinstance(node, ast.Attribute):
        found.add(f".{node.attr}")
    elif python.ipython_call(node):
        shell = python.analyse(node, lambda _: "")
        found |= {*shell.reads, *shell.dollars}
    return found


def names_in(target: ast.AST | None) -> set[str]:
    """Return the variables that an assignment to this target sets or changes."""
    match target:
        case ast.Name(id=name):
            return {name}
        case ast.Attribute(value=inner) | ast.Subscript(value=inner) | ast.Starred(value=inner):
            return names_in(inner)
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            return {name for part in parts for name in names_in(part)}
    return set()


def sets(node: ast.AST) -> set[str]:
    """Return the variables that this very node sets or changes."""
    match node:
        case ast.Assign(targets=targets):
            return {name for target in targets for name in names_in(target)}
        case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() | ast.For() | ast.AsyncFor() | ast.comprehension():
            return names_in(node.target)
        case ast.withitem(optional_vars=target):
            return names_in(target)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=method))) if method in _GROWING_CALLS:
            return names_in(owner)
    return set()


def sources(node: ast.AST) -> set[str]:
    """Return the names from which a node that sets a variable takes the value."""
    return reads(node.iter if isinstance(node, ast.For | ast.AsyncFor) else node)


def parameters(scope: Scope) -> set[str]:
    """Return the names of a function's parameters. A cell has none."""
    return set() if isinstance(scope, ast.Module) else {a.arg for a in ast.walk(scope.args) if isinstance(a, ast.arg)}


def variable(scope: Scope, name: str) -> Variable:
    """Return the variable that a name means in this scope. A parameter may be an object that the caller reads too."""
    if isinstance(scope, ast.Module):
        return None, name
    nodes = list(walk(scope.body))
    shared = any(isinstance(node, ast.Global | ast.Nonlocal) and name in node.names for node in nodes)
    stored = any(isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store) for node in nodes)
    return scope if stored and not shared else None, name


def judged(cells: list[ast.Module], helpers: list[Function], *, without: ast.AST, by_value: bool) -> set[Variable]:
    """Return the variables and functions on which the cell's verdict depends, apart from the statement `without`.

    `helpers` are the functions that it may call. `by_value` says that its last line is True or False.
    """
    scopes: list[Scope] = [*cells, *_reached(cells, helpers)]
    found: set[Variable] = set()
    testing = {one.name for one in helpers if can_fail(one.body)}
    for scope in scopes:
        for node in walk(scope.body, without):
            names = _decided_by(node, without)
            if isinstance(node, ast.Call) and called(node) in testing:  # As in `wait_until(lambda: not answers(host))`.
                names |= {name for argument in node.args for name in reads(argument)}
            found |= {variable(scope, name) for name in names}
    for cell in cells if by_value else ():
        found |= {(None, name) for last in cell.body[-1:] if isinstance(last, ast.Expr) for name in reads(last)}
    size = -1
    while size != len(found):
        size = len(found)
        for scope in scopes:
            returns = not isinstance(scope, ast.Module) and is_judged(scope, found)
            for node in walk(scope.body):
                found |= {variable(scope, name) for name in _feeds(node, scope, found, returns=returns)}
    return found


def is_judged(function: Function, found: set[Variable]) -> bool:
    """Tell whether what the function returns is among these variables."""
    return any(name.removeprefix(".") == function.name for _, name in found)


def _reached(cells: list[ast.Module], helpers: list[Function]) -> list[Function]:
    names = {name.removeprefix(".") for cell in cells for name in reads(cell)}
    reached: list[Function] = []
    while more := [one for one in helpers if one.name in names and one not in reached]:
        reached += more
        names |= {name.removeprefix(".") for one in more for name in reads(one)}
    return reached


def _decided_by(node: ast.AST, without: ast.AST) -> set[str]:
    """Return the names that decide whether this node fails the cell, or lets it go on."""
    if is_test(node):
        return reads(node)
    if isinstance(node, ast.If) and any(is_test(one) or always_fails(one) for one in walk([node], without)):
        return reads(node.test)
    if isinstance(node, ast.While) and not isinstance(node.test, ast.BoolOp):  # It goes on until that has changed.
        waits = not any(isinstance(one, ast.Break | ast.Return) for one in walk(node.body))
        return (
            reads(node.test)
            if waits and any(map(called, ast.walk(node.test))) and without not in walk([node])
            else set()
        )
    if isinstance(node, ast.For | ast.While) and can_fail(node.orelse):
        exits = (one for one in walk(node.body) if isinstance(one, ast.If))
        return {
            name for one in exits if any(isinstance(it, ast.Break) for it in walk([one])) for name in reads(one.test)
        }
    return set()


def _feeds(node: ast.AST, scope: Scope, found: set[Variable], *, returns: bool) -> set[str]:
    """Return the names that this node passes on to one of the variables, or to a return value that counts."""

    def counts(one: ast.AST) -> bool:
        return (returns and isinstance(one, ast.Return)) or any(variable(scope, name) in found for name in sets(one))

    if isinstance(node, ast.If | ast.While):
        return reads(node.test) if any(map(counts, walk([node]))) else set()
    return sources(node) if counts(node) else set()
