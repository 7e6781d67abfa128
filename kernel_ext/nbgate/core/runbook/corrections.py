"""Which variables an amendment corrects.

A rollback gets its variables from the ledger, since set-up would now read a system that has changed. That must not
bring back the very value that the amendment replaces.
"""

import ast
import copy
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from nbgate.core.code import python
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import LEAVES_NO_NAMES
from nbgate.core.runbook.plan import Plan

_RUN_AGAIN = (Role.SETUP, Role.SNAPSHOT)
_BLOCKS = ("body", "orelse", "finalbody")
# Calls that only rearrange their arguments. Any other may read the system.
_PLAIN_CALLS = {"Path", "PurePath", "str", "int", "float", "bool", "list", "tuple", "dict", "set", "sorted", "len"}
_PLAIN_CALLS |= {"range", "zip", "enumerate", "min", "max", "round", "join", "format", "split", "strip", "rstrip"}
_PLAIN_CALLS |= {"lstrip", "replace", "lower", "upper", "removeprefix", "removesuffix", "quote", "urljoin", "items"}
_PLAIN_CALLS |= {"with_name", "with_stem", "with_suffix", "joinpath", "expanduser", "resolve", "absolute", "abspath"}
_PLAIN_CALLS |= {"basename", "dirname", "append", "extend", "values", "timedelta", "getenv", "dumps"}


@dataclass(frozen=True)
class Corrections:
    """The variables that an amendment bears on."""

    recomputed: frozenset[str] = frozenset()  # Set-up now gives them, by an edited line or plainly from one.
    kept: frozenset[str] = frozenset()  # The run's values stay: the line reads the system, or does not run again.


@dataclass(frozen=True)
class _Line:
    key: str  # Equal for the same statement, however it is laid out.
    code: python.Code
    calls: frozenset[str]
    runs_again: bool


def corrections(old: Plan, new: Plan, to_python: python.ToPython) -> Corrections:
    """Follow each edited statement to the variables that are made from it."""
    before, now = list(_lines(old, to_python)), list(_lines(new, to_python))
    unedited = Counter(line.key for line in before)
    gone = unedited - Counter(line.key for line in now)
    lost_a_line = {name for line in before if line.key in gone for name in line.code.sets}
    plain, recomputed, affected = set(_PLAIN_CALLS), set[str](), set(lost_a_line)
    for line in now:
        unedited[line.key] -= 1
        is_edited, reads = unedited[line.key] < 0, {*line.code.reads, *line.code.dollars}
        is_plain = line.calls <= plain
        if is_plain and isinstance(line.code.trees[0], ast.FunctionDef):
            plain |= line.code.sets
        if is_edited or reads & affected:
            affected |= line.code.sets
        follows = is_plain and (reads & recomputed or line.code.sets & lost_a_line)
        if line.runs_again and (is_edited or follows):
            recomputed |= line.code.sets
    return Corrections(frozenset(recomputed), kept=frozenset(affected - recomputed))


def _lines(plan: Plan, to_python: python.ToPython) -> Iterator[_Line]:
    for cell in (cell for cell in plan.cells if cell.role not in LEAVES_NO_NAMES):
        for statement in python.parse(cell.body, to_python).body:
            for part in _parts(statement):
                calls = (node.func for node in ast.walk(part) if isinstance(node, ast.Call))
                names = frozenset(getattr(call, "id", None) or getattr(call, "attr", "") for call in calls)
                yield _Line(ast.dump(part), python.analyse(part, to_python), names, cell.role in _RUN_AGAIN)


def _parts(statement: ast.stmt) -> Iterator[ast.stmt]:
    """Yield a block once for each statement inside it, so that an edit to one does not count for its neighbours."""
    if not isinstance(statement, ast.If | ast.For | ast.While | ast.With | ast.Try):
        yield statement
        return
    shell = copy.copy(statement)
    blocks = {field: getattr(statement, field) for field in _BLOCKS if hasattr(statement, field)}
    for field in blocks:
        setattr(shell, field, [])
    for field, block in blocks.items():
        for inner in (inner for child in block for inner in _parts(child)):
            part = copy.copy(shell)
            setattr(part, field, [inner])
            yield part
