"""What a cell would do, judged from its source and from the cells above it."""

import ast
import contextlib
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import PosixPath, PurePath, PurePosixPath
from typing import cast

from nbgate.core.code import braces, interpolation, python
from nbgate.core.tiers import UNKNOWN_WORD, Effect, Rules, classify_python, classify_shell
from nbgate.core.tiers.python_context import Context
from nbgate.core.tiers.python_traffic import Traffic, follow, second_look

_CLIENT = re.compile(r"(.*\.)?(Session|client)", re.DOTALL)
_PLAIN_TEXTS = (str, PurePosixPath, PosixPath)
_LONGEST_CACHED = 1000
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Evaluate = Callable[[braces.Hole], object]  # Raises LookupError where the value is not known.


class _WithoutDefinitions(ast.NodeTransformer):
    """A transformer that puts `pass` in the place of functions, classes and named lambdas."""

    def visit_FunctionDef(self, node: ast.stmt) -> ast.AST:
        return ast.copy_location(ast.Pass(), node)

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        return self.visit_FunctionDef(node) if isinstance(node.value, ast.Lambda) else node


class Reader:
    """A classifier of whole cells, which must be given them in order.

    Defining a function has no effect; a cell that names the function has the function's effects.
    """

    def __init__(self, rules: Rules, to_python: python.ToPython) -> None:
        self.rules, self._to_python = rules, to_python
        self._functions: dict[str, _Definition] = {}
        self._methods: dict[str, list[_Definition]] = {}
        self._imports: dict[str, ast.stmt] = {}
        self._clients: dict[str, ast.stmt] = {}  # The assignments that may make a boto3 session or client.
        self._literals: dict[str, object] = {}
        self._context = Context()
        self._not_followed: list[ast.Module] = []  # Few cells need the context, so it is brought up to date late.

    def remember(self, tree: ast.Module) -> None:
        """Note what a cell that has run defines and assigns, which later cells may use."""
        self._note_definitions(tree)
        self._not_followed.append(tree)

    def _note_definitions(self, tree: ast.Module) -> None:
        """Note the cell's imports, functions, methods and clients."""
        for node in tree.body:
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._clients.pop(name, None)
                    if isinstance(value, ast.Call) and _CLIENT.fullmatch(ast.unparse(value.func)):
                        self._clients[name] = ast.Assign(node.targets, ast.Call(value.func, [], []))
            match node:
                case ast.Import() | ast.ImportFrom():
                    self._imports.setdefault(_dumped(node), node)
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self._functions[node.name] = node
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda() as function):
                    self._functions[name] = function
                case ast.ClassDef():
                    for member in node.body:
                        if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
                            key = node.name if member.name == "__init__" else member.name
                            self._methods.setdefault(key, []).append(member)

    def read(
        self, body: str, names: Mapping[str, object] | None = None, evaluate: Evaluate | None = None
    ) -> list[Effect]:
        """Return the effects of a cell's body, and of the functions that it names. Raises SyntaxError.

        `names` are the variables' real values, where a kernel has them. Without them, only literals are known.
        """
        tree, top, literals = _parsed(body, self._to_python)
        self._note_definitions(tree)
        self._literals = {name: value for name, value in self._literals.items() if name not in top.sets} | literals
        if names is None:
            known = self._literals
        else:
            known = {name: value for name, value in names.items() if name not in top.sets} | literals
        effects: list[Effect] = []
        queue: list[tuple[python.Code, bool]] = [(top, False)]
        seen: set[ast.AST] = set()
        while queue:
            part, called = queue.pop(0)
            visible = {name: known[name] for name in (*part.reads, *part.dollars, *literals) if name in known}
            found = list(self._effects_of(part, visible, evaluate, called=called))
            if any(isinstance(effect, Traffic) for effect in found):
                found = self._second_look(found, tree, part.trees[0] if called else None, names or {})
            effects += found
            for function in self._functions_used_by(part):
                if function not in seen:
                    seen.add(function)
                    queue.append((_analysed(function, self._to_python), True))
        if names is None:  # Without a kernel, each cell is taken to run in its turn.
            self._not_followed.append(tree)
        return list(dict.fromkeys(effects))

    def _second_look(
        self, effects: list[Effect], cell: ast.Module, function: ast.AST | None, names: Mapping[str, object]
    ) -> list[Effect]:
        """Judge the traffic of a cell, or of a function that it names, again, knowing the cells above it."""
        while self._not_followed:
            follow(self._not_followed.pop(0), self._context)
        context = self._context.knowing(names)
        if function is None:
            return second_look(effects, cell, context, in_kernel=True)
        # The function may be called anywhere in the cell, so what the cell changes or assigns twice is not known.
        stored = _stored_names(cell)
        unsure = [name for name in stored if stored.count(name) > 1 or name in context.origins]
        follow(cell, context)
        for name in unsure:
            context.forget(name)
        return second_look(effects, function, context, in_kernel=True)

    def read_function(self, function: ast.AST) -> list[Effect]:
        """Return the effects of one function's own lines, without those of the functions that it calls."""
        return list(self._effects_of(_analysed(function, self._to_python), {}, None, called=True))

    def _functions_used_by(self, part: python.Code) -> Iterator[_Definition]:
        for node in (node for tree in part.trees for node in python.nodes(tree)):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in self._functions:
                yield self._functions[node.id]
            elif isinstance(node, ast.Call):
                yield from self._methods.get(getattr(node.func, "attr", None) or getattr(node.func, "id", ""), ())

    def _effects_of(
        self, part: python.Code, known: dict[str, object], evaluate: Evaluate | None, *, called: bool
    ) -> Iterator[Effect]:
        texts = {name: value for name, value in known.items() if isinstance(value, str | PurePath)}
        # A subclass may have no hash, or an equality of its own. A long text should not outlive its variable.
        cacheable = all(type(value) in _PLAIN_TEXTS and len(str(value)) < _LONGEST_CACHED for value in texts.values())
        classify = _python_effects if cacheable else _python_effects.__wrapped__
        above = (*self._imports.values(), *self._clients.values())
        for tree in part.trees:
            yield from classify(above, tree, self.rules, tuple(texts.items()), called)
        variables = {name: str(value) for name, value in texts.items()}
        for shell in part.shell:
            script = shell.text if shell.script else _interpolated(shell.text, known, evaluate)
            yield from classify_shell(script, self.rules, variables)
        for magic, line in part.magics:
            yield from self._magic_effects(
                magic, _interpolated(line, known, evaluate), part.bodies[magic, line], variables
            )

    def _magic_effects(self, magic: str, line: str, body: str, variables: dict[str, str]) -> list[Effect]:
        """Return the effects of a stock magic that writes, installs or runs a file.

        It is classified as the command that it amounts to.
        """
        operand = line.split()[-1] if line.split() else ""
        command = {
            "writefile": f"tee {operand}",
            "file": f"tee {operand}",
            "pip": f"pip {line}",
            "conda": f"conda {line}",
            "mamba": f"mamba {line}",
            "uv": f"uv {line}",
            "sql": f"psql -c {shlex.quote(body or line)}" if body or "://" not in line else "",
            "script": f"{line} -",
            **{name: f"{name} -c {shlex.quote(body)}" for name in ("python", "python2", "python3", "pypy")},
            **{name: f"{name} -e {shlex.quote(body)}" for name in ("perl", "ruby")},
            "run": f"python {' '.join(word for word in line.split() if word not in ('-i', '-t', '-n', '-e'))}",
        }.get(magic)
        effects = classify_shell(command, self.rules, variables) if command else []
        return [replace(effect, text=f"%{magic} {line}") for effect in effects]


@lru_cache(maxsize=256)
def _parsed(body: str, to_python: python.ToPython) -> tuple[ast.Module, python.Code, dict[str, object]]:
    """Return a body's tree, its code without definitions, and its literals. All are shared: do not change them."""
    tree = python.parse(body, to_python)
    # The transformer edits its tree, and parsing again is quicker than a deep copy.
    top = python.analyse(_WithoutDefinitions().visit(python.parse(body, to_python)), to_python)
    return tree, top, dict(_literal_assignments(tree))


_analysed = lru_cache(maxsize=256)(python.analyse)  # A helper function is met again in each cell that calls it.
_dumped = lru_cache(maxsize=256)(ast.dump)


@lru_cache(maxsize=1024)  # A step is judged for its card, after its approval, and again for each item.
def _python_effects(
    above: tuple[ast.stmt, ...], tree: ast.AST, rules: Rules, texts: tuple[tuple[str, object], ...], called: bool
) -> tuple[Effect, ...]:
    """Return the effects of a tree's Python calls, given the imports and clients `above` it, and the known texts."""
    module = ast.Module([*above, *_statements(tree)], [])
    return tuple(classify_python(module, rules, dict(texts), definitions=called))


def _statements(tree: ast.AST) -> list[ast.stmt]:
    """Return a module, a lambda or a function definition as a list of statements."""
    if isinstance(tree, ast.Module):
        return tree.body
    if isinstance(tree, ast.expr):
        return [ast.Expr(tree)]
    return [cast(ast.stmt, tree)]


def _stored_names(tree: ast.Module) -> list[str]:
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def _literal_assignments(tree: ast.Module) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each variable that the cell binds exactly once, to a text or a path."""
    stored = _stored_names(tree)
    for node in tree.body:
        match node:
            case ast.Assign(
                targets=[ast.Name(id=name)],
                value=ast.Constant(value=str(text))
                | ast.Call(func=ast.Name(id="Path"), args=[ast.Constant(value=str(text))]),
            ) if stored.count(name) == 1:
                yield name, text if isinstance(node.value, ast.Constant) else PurePath(text)


def _interpolated(line: str, known: Mapping[str, object], evaluate: Evaluate | None) -> str:
    """Return the line with its holes filled in, and UNKNOWN_WORD for each value that is not known."""

    def value(hole: braces.Hole) -> object:
        if evaluate and hole.names & known.keys():
            with contextlib.suppress(LookupError):
                return evaluate(hole)
        found = known.get(hole.expression, UNKNOWN_WORD)
        # What `evaluate` would not give may run code of its own when it is made into text.
        return UNKNOWN_WORD if evaluate and not isinstance(found, str | PurePath) else found

    return "".join(part if isinstance(part, str) else _filled(part, value(part)) for part in braces.parse(line))


def _filled(hole: braces.Hole, value: object) -> str:
    """Return a hole's text, or UNKNOWN_WORD. One value that does not fit must not hide the line's others."""
    with contextlib.suppress(interpolation.UnsafeValue, ValueError, TypeError):
        return interpolation.quoted_value(hole, value)
    if isinstance(value, str):  # It may stand in for a number that is not known yet.
        with contextlib.suppress(interpolation.UnsafeValue):
            return interpolation.quoted_value(replace(hole, spec=""), value)
    return UNKNOWN_WORD
