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
# Calls whose result a change does not alter. Any other may read the system.
_PLAIN_CALLS = {"Path", "PurePath", "str", "int", "float", "bool", "list", "tuple", "dict", "set", "sorted", "len"}
_PLAIN_CALLS |= {"range", "zip", "enumerate", "min", "max", "round", "join", "format", "split", "strip", "rstrip"}
_PLAIN_CALLS |= {"lstrip", "replace", "lower", "upper", "removeprefix", "removesuffix", "quote", "urljoin", "items"}
_PLAIN_CALLS |= {"with_name", "with_stem", "with_suffix", "joinpath", "expanduser", "resolve", "absolute", "abspath"}
_PLAIN_CALLS |= {"basename", "dirname", "append", "extend", "values", "timedelta", "getenv", "dumps"}
_PLAIN_CALLS |= {"gethostname", "gettempdir", "getcwd", "cwd", "home"}


@dataclass(frozen=True)
class Corrections:
    """The variables that an amendment bears on."""

    recomputed: frozenset[str]  # Set-up now gives them, by an edited line or plainly from one.
    kept: frozenset[str]  # The run's values stay: the line reads the system, or does not run again.
    read_from_the_system: frozenset[str]  # Those that an unedited call has a part in. The change may have altered that.
    read_directly: frozenset[str]  # Those of them whose own line has that call.


@dataclass(frozen=True)
class _Line:
    key: str  # Equal for the same statement, however it is laid out.
    reads: frozenset[str]
    sets: frozenset[str]
    calls: dict[str, str]  # The name of each call, by its key.
    is_a_definition: bool
    runs_again: bool


def corrections(old: Plan, new: Plan, to_python: python.ToPython) -> Corrections:
    """Follow each edited statement to the variables that are made from it."""
    before, now = list(_lines(old, to_python)), list(_lines(new, to_python))
    unedited, old_calls = Counter(line.key for line in before), {key for line in before for key in line.calls}
    gone = unedited - Counter(line.key for line in now)
    lost_a_line = {name for line in before if line.key in gone for name in line.sets}
    plain, recomputed, affected, worldly = set(_PLAIN_CALLS), set[str](), set(lost_a_line), set[str]()
    direct: set[str] = set()
    for line in now:
        unedited[line.key] -= 1
        is_edited = unedited[line.key] < 0
        looks = [key for key, name in line.calls.items() if name not in plain]
        if line.is_a_definition and not looks:
            plain |= line.sets
        if not line.is_a_definition and (old_calls.intersection(looks) or line.reads & worldly):
            worldly |= line.sets
        if not line.is_a_definition and old_calls.intersection(looks):
            direct |= line.sets
        if is_edited or line.reads & affected:
            affected |= line.sets
        follows = (line.reads & recomputed or line.sets & lost_a_line) and not (looks or line.sets & worldly)
        if line.runs_again and (is_edited or follows):
            recomputed |= line.sets
    return Corrections(
        recomputed=frozenset(recomputed),
        kept=frozenset(affected - recomputed),
        read_from_the_system=frozenset(worldly),
        read_directly=frozenset(direct),
    )


def _lines(plan: Plan, to_python: python.ToPython) -> Iterator[_Line]:
    changed_by: dict[str, set[str]] = {}  # By function: the outer variables that a call changes.
    for cell in (cell for cell in plan.cells if cell.role not in LEAVES_NO_NAMES):
        for part in (part for statement in python.parse(cell.body, to_python).body for part in _parts(statement)):
            code = python.analyse(part, to_python)
            calls = {ast.dump(node): _name_of(node) for node in ast.walk(part) if isinstance(node, ast.Call)}
            if isinstance(part, ast.FunctionDef):
                inside = python.analyse(ast.Module(part.body, []), to_python)
                declared = {name for node in ast.walk(part) if isinstance(node, ast.Global) for name in node.names}
                changed_by[part.name] = declared | (inside.sets & code.reads.keys())
            is_a_definition = isinstance(part, ast.FunctionDef)
            indirectly = (
                () if is_a_definition else (name for call in calls.values() for name in changed_by.get(call, ()))
            )
            yield _Line(
                key=ast.dump(part),
                reads=frozenset([*code.reads, *code.dollars]),
                sets=frozenset([*code.sets, *indirectly]),
                calls=calls,
                is_a_definition=is_a_definition,
                runs_again=cell.role in _RUN_AGAIN,
            )


def _name_of(call: ast.Call) -> str:
    whole = ast.unparse(call.func)
    return "getenv" if whole.endswith("environ.get") else whole.rpartition(".")[2]


def _parts(statement: ast.stmt) -> Iterator[ast.stmt]:
    """Yield a block once for each statement inside it, so that an edit to one does not count for its neighbours."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)) if len(names) == len(values):
            yield from (ast.Assign([name], value, lineno=0) for name, value in zip(names, values, strict=True))
            return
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
