"""What a shell line will be, found out before any approval and without any effect."""

import ast
import contextlib
import copy
import re
from collections.abc import Collection, Iterator
from typing import Any

from nbgate.core.code import braces, interpolation, python
from nbgate.core.model.records import ShellLine
from nbgate.core.values import trees

_UNKNOWN = object()
# A card is drawn before any approval, so filling in a shell line for it may call only these.
_PURE_CALLS = {"len", "str", "int", "float", "repr", "sorted", "min", "max", "sum", "round", "list"}
_PURE_METHODS = {"join", "split", "strip", "lower", "upper", "format", "get", "keys", "values", "with_suffix"}


def shell_lines(reach: python.Code, known: dict[str, Any], late: Collection[str]) -> Iterator[ShellLine]:
    """Each shell line with the values that are known now."""
    for shell in reach.shell:
        notes: list[str] = []
        text = shell.text if shell.script else _filled(shell.text, known, reach.sets, notes)
        own = set(re.findall(r"(\w+)\+?=|(?:for|read(?: -r)?) (\w+)", shell.text))
        unbound = [
            f"${name}"
            for name in braces.shell_variables(shell.text)
            if name not in {*reach.reads, *reach.sets, *late, *(word for pair in own for word in pair)}
        ]
        if unbound:
            notes.append(f"{', '.join(unbound)}: from the environment, which the grant does not bind.")
        if not shell.script or notes:
            yield ShellLine(text.rstrip(), tuple(notes))


def foresee(hole: braces.Hole, known: dict[str, Any], changing: set[str]) -> object:
    """The hole's value, where finding it has no effect. Raises LookupError otherwise."""
    names = hole.names - (_PURE_CALLS - known.keys())
    calls = [node.func for node in ast.walk(ast.parse(hole.expression)) if isinstance(node, ast.Call)]
    pure = all(getattr(f, "id", "") in _PURE_CALLS or getattr(f, "attr", "") in _PURE_METHODS for f in calls)
    if pure and names <= known.keys() and not names & changing:
        with contextlib.suppress(Exception):  # The step meets the same error, and reports it.
            if calls:
                trees.encode([known[name] for name in names])
            return eval(hole.expression, {name: copy.copy(known[name]) for name in names})
    raise LookupError(hole.text)


def _filled(line: str, known: dict[str, Any], changing: set[str], notes: list[str]) -> str:
    def evaluate(hole: braces.Hole) -> object:
        if hole.conversion == "raw":
            notes.append(f"{hole.text} is not quoted: bash reads it as code.")
        try:
            return foresee(hole, known, changing)
        except LookupError:
            notes.extend([] if hole.optional else [f"{hole.text} is filled in at run time."])
            return _UNKNOWN

    try:
        return interpolation.expand(line, evaluate, unknown=_UNKNOWN)
    except interpolation.UnsafeValue as error:
        notes.append(f"The shell line will be refused: {error.problem}")
    except (ValueError, TypeError) as error:
        notes.append(str(error))
    return line
