"""What the variables of earlier lines and cells say about a request or a statement: its body, and its connection.

This knowledge only ever clears a call that looked like a change, so it refuses no runbook that ran without it.
"""

import ast
import copy
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from urllib.parse import urlencode

from nbgate.core.tiers.effect import TEMPORARY, UNKNOWN_WORD, is_free
from nbgate.core.tiers.python_names import IN_MEMORY
from nbgate.core.tiers.python_values import Scope, argument

SOME_FILE = "<some file>"  # Marks the origin of a SQLite database whose path is not known yet.
WATCHED = "<watched>"  # Marks that of an engine whose driver the kernel watches.
_OPENS_SQLITE = re.compile(r"(sqlite3(\.dbapi2)?\.(connect|Connection)|(duckdb|aiosqlite)\.connect)")
_OPENS_ENGINE = re.compile(r"(sqlalchemy\.([\w.]+\.)?)?create_(async_)?engine")
_WRAPS_CONNECTION = re.compile(r"contextlib\.closing|sqlalchemy\.([\w.]+\.)?(Session|sessionmaker)")
_WATCHED_URL = re.compile(r"(sqlite(\+pysqlite)?|postgresql(\+psycopg\w*)?|(mysql|mariadb)\+pymysql):")
_ONLY_LOOK = ("get", "items", "keys", "values", "copy")
_MOST_VALUES = 500


@dataclass
class Context(Scope):
    """A scope that also knows dictionaries, where connections point, and their temporary tables."""

    records: dict[str, object] = field(default_factory=dict)
    temporary: dict[str, set[str]] = field(default_factory=dict)  # By the origin of the connection.

    def __post_init__(self) -> None:
        self.values.setdefault("scratch", TEMPORARY)

    def copy(self) -> "Context":
        tables = copy.deepcopy(self.temporary)
        return Context(dict(self.values), dict(self.origins), dict(self.files), dict(self.records), tables)

    def knowing(self, names: Mapping[str, object]) -> "Context":
        """Return a copy in which these variables have their real values."""
        known = self.copy()
        for name, value in names.items():
            if not is_free(self.text(ast.Name(name))):  # Only the source shows that a path is a temporary one.
                known.values.pop(name, None)
                known.records.pop(name, None)
                if isinstance(value, str | PurePath):
                    known.values[name] = str(value)
                elif type(value) is dict:
                    known.records[name] = _plain(value, [_MOST_VALUES])
        return known

    def forget(self, name: str) -> None:
        """Drop all that is known of a variable."""
        for table in (self.values, self.records, self.origins):
            table.pop(name, None)

    def notice(self, node: ast.AST) -> None:
        super().notice(node)
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
                self.forget(name)
            case ast.Subscript(owner, _, ast.Store() | ast.Del()):
                self._forget_record(owner)
            case ast.Call(ast.Attribute(owner, method)) if method not in _ONLY_LOOK:
                self._forget_record(owner)

    def _forget_record(self, node: ast.expr) -> None:
        """Forget a dictionary that is being changed, under each of its names."""
        while isinstance(node, ast.Subscript):
            node = node.value
        if isinstance(node, ast.Name) and (changed := self.records.get(node.id)) is not None:
            self.records = {name: record for name, record in self.records.items() if record is not changed}

    def assign(self, name: str, value: ast.expr) -> None:
        record = self.data(value)
        super().assign(name, value)
        self.records.pop(name, None)
        if isinstance(record, dict | list):
            self.records[name] = _plain(record, [_MOST_VALUES]) if not isinstance(value, ast.Name) else record

    def data(self, node: ast.expr) -> object:
        """Return the expression as dictionaries, lists and texts, with UNKNOWN_WORD for what is not known."""
        match node:
            case ast.Name(name) if name in self.records:
                return self.records[name]
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return {self.text(key) if key else UNKNOWN_WORD: self.data(value) for key, value in pairs}
            case ast.Call(ast.Name("dict"), [], keywords):
                return {keyword.arg or UNKNOWN_WORD: self.data(keyword.value) for keyword in keywords}
            case ast.List(items) | ast.Tuple(items):
                return [self.data(item) for item in items]
            case ast.Constant(None | bool() as value):
                return value
        return self.text(node)

    def form(self, node: ast.expr) -> str:
        """Return what is sent for `data=` or `params=`: a dictionary as a form, and a text as it is."""
        data = self.data(node)
        return urlencode(data) if isinstance(data, dict) else self.text(node)

    def json(self, node: ast.expr) -> str:
        """Return what is sent for `json=`."""
        data = self.data(node)
        return json.dumps(data) if isinstance(data, dict | list) else UNKNOWN_WORD

    def text(self, node: ast.expr) -> str:
        match node:
            case ast.Call(function, [given, *_]) if self.origin(function) == "json.dumps":
                return self.json(given)
            case ast.Call(function, [given, *_]) if self.origin(function) == "urllib.parse.urlencode":
                return self.form(given)
            case ast.Subscript(owner, key) if isinstance(record := self.data(owner), dict):
                return found if isinstance(found := record.get(self.text(key)), str) else UNKNOWN_WORD
        return super().text(node)

    def origin(self, node: ast.expr) -> str:
        if isinstance(node, ast.Call):
            called, given = self.origin(node.func), argument(node, 0, "database", "url", "bind")
            if given and _WRAPS_CONNECTION.fullmatch(called):
                return self.origin(given)
            if _OPENS_SQLITE.fullmatch(called):
                return called + _file_mark(self.text(given) if given else "")
            if given and _OPENS_ENGINE.fullmatch(called):
                url = self.text(given)
                path = re.fullmatch(r"(?:sqlite|duckdb)[+\w]*://(?:/(.*))?", url)
                return (
                    called + (f".{WATCHED}" if _WATCHED_URL.match(url) else "") + (_file_mark(path[1]) if path else "")
                )
        return super().origin(node)


def _file_mark(address: str | None) -> str:
    """Return what an origin says of a SQLite database at this path or URI."""
    path, _, options = (address or "").removeprefix("file:").partition("?")
    if path in ("", ":memory:") or "mode=memory" in options or is_free(path):
        return f".{IN_MEMORY}"
    return f".{SOME_FILE}" if UNKNOWN_WORD in path else ""


def _plain(value: object, budget: list[int]) -> object:
    """Return a value as `Context.data` would give it, without running any of its code. `budget` bounds its size."""
    budget[0] -= 1
    if budget[0] > 0 and type(value) is dict and len(value) < budget[0]:
        return {key if type(key) is str else UNKNOWN_WORD: _plain(item, budget) for key, item in value.items()}
    if budget[0] > 0 and type(value) is list and len(value) < budget[0]:
        return [_plain(item, budget) for item in value]
    return value if value is None or type(value) in (str, bool) else UNKNOWN_WORD
