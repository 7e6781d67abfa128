"""A second look at Python calls that seem to change a service, with all that is known of their variables."""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

from nbgate.core.tiers import aws, http
from nbgate.core.tiers import python_names as known
from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier
from nbgate.core.tiers.python_context import SOME_FILE, WATCHED, Context
from nbgate.core.tiers.python_values import Scope, argument
from nbgate.core.tiers.sql import classify_sql

# The libraries whose traffic the kernel judges, by the start of an origin. SQL drivers have their dialect's client.
_WATCHED_HTTP = re.compile(r"(requests|httpx2?|urllib3|urllib\.request|http\.client)\.")
_WATCHED_SQL = {"sqlite3": "sqlite3", "psycopg": "psql", "psycopg2": "psql", "pymysql": "mysql"}
_CONNECTION = re.compile(r".*?\b(connect|Connection|create_engine)(\.<[\w ]+>)*\.\w+|\w*")
_TAKE_A_CONNECTION = {"to_sql": 1, "read_sql": 1, "read_sql_query": 1, "create_all": 0, "drop_all": 0}


@dataclass(frozen=True)
class Traffic(Effect):
    """A call that seems to change a service."""

    undecided: bool = False  # Whether the source cannot tell, while a version 2 kernel will see what is sent.


class _Verdict(IntEnum):
    READS = 0
    UNDECIDED = 1
    CHANGES = 2


def left_to_the_drivers(effect: Effect) -> bool:
    """Tell whether a version 2 cell may start with this effect, since what it really sends is judged."""
    return isinstance(effect, Traffic) and effect.undecided


def second_look(effects: Iterable[Effect], tree: ast.AST, context: Context, *, in_kernel: bool) -> list[Effect]:
    """Return a tree's effects without the traffic that only reads. The context follows the tree's assignments."""
    verdicts = follow(tree, context)
    kept: list[Effect] = []
    for effect in effects:
        verdict = verdicts.get(effect.text, _Verdict.CHANGES)
        if not isinstance(effect, Traffic):
            kept.append(effect)
        elif verdict is not _Verdict.READS:
            kept.append(replace(effect, undecided=in_kernel and verdict is _Verdict.UNDECIDED))
    return kept


def follow(tree: ast.AST, context: Context) -> dict[str, _Verdict]:
    """Note in the context what the code assigns and creates. Returns the verdict on each call that sends, by text."""
    verdicts: dict[str, _Verdict] = {}
    try:
        _visit(tree, context, verdicts)
    except (RecursionError, ValueError):
        return {}
    return verdicts


def _visit(node: ast.AST, context: Context, verdicts: dict[str, _Verdict]) -> None:
    match node:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            _visit(value, context, verdicts)
            context.assign(name, value)
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if _pair_up(targets, values):
            for target, value in zip(targets, values, strict=True):
                _visit(ast.Assign([target], value), context, verdicts)
        case ast.withitem(value, ast.Name(name)):
            _visit(value, context, verdicts)
            context.assign(name, value)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() | ast.ClassDef():
            _visit_definition(node, context, verdicts)
        case ast.If() | ast.Try() | ast.Match() | ast.For() | ast.AsyncFor() | ast.While():
            _visit_branches(node, context, verdicts)
        case _:
            for child in sorted(ast.iter_child_nodes(node), key=lambda one: not isinstance(one, ast.comprehension)):
                _visit(child, context, verdicts)
            if isinstance(node, ast.Call) and (verdict := _verdict(node, context)) is not None:
                text = ast.unparse(node)
                verdicts[text] = max(verdict, verdicts.get(text, verdict))
            context.notice(node)


def _pair_up(targets: list[ast.expr], values: list[ast.expr]) -> bool:
    """Tell whether `a, b = x, y` does the same as `a = x` and then `b = y`."""
    names = {target.id for target in targets if isinstance(target, ast.Name)}
    read = {one.id for value in values for one in ast.walk(value) if isinstance(one, ast.Name)}
    return len(names) == len(targets) == len(values) and names.isdisjoint(read)


def _visit_definition(node: ast.AST, context: Context, verdicts: dict[str, _Verdict]) -> None:
    """Follow a body in a context of its own. Its temporary tables count as made, and its one result is its origin."""
    inner = context.copy()
    for child in ast.iter_child_nodes(node):
        _visit(child, inner, verdicts)
    for connection, tables in inner.temporary.items():
        context.temporary.setdefault(connection, set()).update(tables)
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        context.forget(node.name)
        results = [one.value for one in ast.walk(node) if isinstance(one, ast.Return) and one.value]
        if len(results) == 1:
            context.origins[node.name] = inner.origin(results[0]) or node.name


def _visit_branches(node: ast.AST, context: Context, verdicts: dict[str, _Verdict]) -> None:
    """Follow code that may run in part, or again. A variable that may then have either of two values is not known."""
    stored = Counter(one.id for one in ast.walk(node) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store))
    unsure = [name for name, count in stored.items() if count > 1 or name in context.origins or name in context.values]
    parts = list(ast.iter_child_nodes(node))
    other_branch = node.orelse[:1] if isinstance(node, ast.If) else []
    for part in parts:
        if part is parts[0] or part in other_branch or isinstance(part, ast.ExceptHandler | ast.match_case):
            for name in unsure:
                context.forget(name)
        _visit(part, context, verdicts)
    for name in unsure:
        context.forget(name)


def _verdict(call: ast.Call, context: Context) -> _Verdict | None:
    name = context.origin(call.func)
    owner, _, method = name.rpartition(".")
    if method in known.SQL_METHODS or method in _TAKE_A_CONNECTION:
        return _sql_verdict(call, context, name)
    if verb := http_verb(call, context, name):
        return _http_verdict(call, context, name, verb)
    if owner == known.AWS_CLIENT:
        given = {one.arg: context.data(one.value) for one in call.keywords if one.arg in aws.DECIDING_PARAMETERS}
        if aws.only_reads(method, given):
            return _Verdict.READS
        return _Verdict.UNDECIDED if UNKNOWN_WORD in str(given) else _Verdict.CHANGES
    return None


def http_verb(call: ast.Call, scope: Scope, name: str) -> str:
    """Return the method of the request that the call sends, if it is one that usually changes something. Else ""."""
    owner, _, method = name.rpartition(".")
    first = scope.text(url) if (url := argument(call, 0, "url", "method")) else ""
    if not (known.HTTP.match(name) or first.startswith(("http://", "https://")) or known.HTTP_OWNERS.search(owner)):
        return ""
    verb = method.upper()
    if _takes_the_method_first(name):
        verb = first.upper()
    elif method in ("Request", "urlopen"):
        given, data = argument(call, None, "method"), argument(call, 1, "data")
        sends = data and not (isinstance(data, ast.Constant) and data.value is None)
        implied = "POST" if sends else "GET"
        verb = scope.text(given).upper() if given else implied
    return verb if verb in ("POST", "PUT", "PATCH", "DELETE") else ""


def _takes_the_method_first(name: str) -> bool:
    """Tell whether a call is written `("GET", url)`. urllib's `Request` takes `(url, data)`."""
    return name.rpartition(".")[2] in ("request", "stream") or bool(re.fullmatch(r"(requests|httpx)\..*Request", name))


def _http_verdict(call: ast.Call, context: Context, name: str, verb: str) -> _Verdict:
    at = 1 if _takes_the_method_first(name) else 0
    url = context.text(given) if (given := argument(call, at, "url")) else UNKNOWN_WORD
    if "://" not in url and not url.startswith(("/", UNKNOWN_WORD)):  # It follows a client's base URL.
        url = f"/{url}"
    if parameters := argument(call, None, "params"):
        url += f"{'&' if '?' in url else '?'}{context.form(parameters)}"
    if document := argument(call, None, "json"):
        body = context.json(document)
    elif data := argument(call, at + 1, "data", "content", "body", "fields", "files", None):
        body = context.form(data)
    else:
        body = ""
    if http.only_reads(verb, url, body):
        return _Verdict.READS
    return _Verdict.UNDECIDED if _WATCHED_HTTP.match(name) and http.may_only_read(verb, url, body) else _Verdict.CHANGES


def _sql_verdict(call: ast.Call, context: Context, name: str) -> _Verdict:
    origin, _, method = name.rpartition(".")
    position = 0 if name == known.SQL_PROBE else _TAKE_A_CONNECTION.get(method)
    if position is not None and (connection := argument(call, position, "con", "connection", "bind")):
        origin = context.origin(connection)
    if known.IN_MEMORY in origin:
        return _Verdict.READS
    client = _WATCHED_SQL.get(origin.partition(".")[0], "")
    undecided = SOME_FILE in origin
    code = argument(call, 1 if name == known.SQL_PROBE else 0, "sql", "query", "statement", "operation")
    if code and method in known.SQL_METHODS:
        text, root = context.text(code), _CONNECTION.match(origin)
        tables = context.temporary.setdefault(root[0] if root else "", set())
        if classify_sql(text, client, temporary=tables).tier is Tier.T0:
            return _Verdict.READS
        undecided |= _may_be_temporary(text, context)
    return _Verdict.UNDECIDED if undecided and (client or WATCHED in origin) else _Verdict.CHANGES


def _may_be_temporary(text: str, context: Context) -> bool:
    """Tell whether a statement may be about a temporary table, whose name or connection the source does not show."""
    names = {name.lower() for tables in context.temporary.values() for name in tables}
    if names and (UNKNOWN_WORD in text or any(UNKNOWN_WORD in name for name in names)):
        return True
    return not names.isdisjoint(re.findall(r"\w+", text.lower()))
