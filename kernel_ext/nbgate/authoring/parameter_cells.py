"""Splitting a papermill parameters cell into the literals that move up and the code that stays in place."""

import ast
import re
from dataclasses import dataclass, field

from nbgate.authoring.repair import trimmed
from nbgate.core.errors import BadInput
from nbgate.core.runbook import parameters

_IPYTHON_LINE = re.compile(r"(?m)^([ \t]*)(?:[\w, ]+= *)?[%!].*$")


@dataclass
class Split:
    """A parameters cell in two parts: the `literals` that move above the contract, and the `rest` that stays."""

    literals: str = ""
    rest: str = ""
    notes: list[str] = field(default_factory=list)


def split(source: str, set_above: set[str]) -> Split:
    """Split a parameters cell into literals and other code.

    A name that earlier code sets stays in place: moved up, its value would be overwritten.
    """
    statements = _statements(source)
    if statements is None:
        return Split(
            rest=source, notes=["The parameters cell is not valid Python 3, so it stays here without its tag."]
        )
    lines, taken, result = source.split("\n"), set(set_above), Split()
    start = 0
    for group in _group_by_line(statements):
        end = len(lines) if group[-1] is statements[-1] else group[-1].end_lineno or 0
        chunk = "\n".join(lines[start:end])
        names = _assigned_names(group)
        bare = _unannotated(lines[start:end], group[0], start)
        fault = _why_not_parameters(chunk)
        if names & taken:
            fault = f"{min(names & taken)} is also set by code above it."
        elif fault and bare and not _why_not_parameters(bare[0]):
            result.notes.append(
                f"Dropped the annotation `{bare[1]}` of {min(names)}, whose default now gives the type."
            )
            chunk, fault = bare[0], ""
        if fault:
            label = ", ".join(sorted(names)) or f"Line {group[0].lineno}"
            result.notes.append(f"{label} of the parameters cell stays below the contract, as code: {fault}")
            result.rest += chunk + "\n"
        else:
            result.literals += chunk + "\n"
        taken |= names
        start = end
    return Split(trimmed(result.literals if statements else source), trimmed(result.rest), result.notes)


def _statements(source: str) -> list[ast.stmt] | None:
    """Parse a cell, with IPython's own lines taken as `pass`. Return None if it is not Python."""
    if source.startswith("%%"):
        return None
    for text in (source, _IPYTHON_LINE.sub(r"\1pass", source)):
        try:
            return ast.parse(text).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return None


def _group_by_line(statements: list[ast.stmt]) -> list[list[ast.stmt]]:
    """Group the statements that share a line, since they must move together."""
    groups: list[list[ast.stmt]] = []
    for statement in statements:
        if groups and groups[-1][-1].end_lineno == statement.lineno:
            groups[-1].append(statement)
        else:
            groups.append([statement])
    return groups


def _assigned_names(group: list[ast.stmt]) -> set[str]:
    nodes = [node for statement in group for node in ast.walk(statement)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _why_not_parameters(chunk: str) -> str:
    """Return why these lines cannot declare parameters, or ""."""
    try:
        parameters.literal_values(chunk)
    except BadInput:
        return "it is not `name = literal`."
    try:
        parameters.declare(chunk, {})
    except BadInput:
        return "its name is reserved, or its value is of no parameter type."
    return ""


def _unannotated(lines: list[str], statement: ast.stmt, skipped: int) -> tuple[str, str] | None:
    """Return the lines without the statement's annotation, and that annotation, or None if it has none."""
    if not isinstance(statement, ast.AnnAssign):
        return None
    data = [line.encode() for line in lines]

    def end_of(node: ast.expr) -> int:
        return sum(len(line) + 1 for line in data[: (node.end_lineno or 1) - 1 - skipped]) + (node.end_col_offset or 0)

    text = b"\n".join(data)
    bare = text[: end_of(statement.target)] + text[end_of(statement.annotation) :]
    return bare.decode(), ast.unparse(statement.annotation)
