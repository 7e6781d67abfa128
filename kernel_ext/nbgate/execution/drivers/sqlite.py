"""sqlite3. SQLite's authorizer names each table that a statement would write, also through a trigger or a view."""

import contextlib
import functools
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from nbgate.core.runbook.headers import Header
from nbgate.core.tiers import Effect, Tier
from nbgate.core.tiers.sql import classify_sql
from nbgate.core.tiers.sql_tokens import Dialect, statements
from nbgate.execution.drivers.hooks import stand_in, with_mixin
from nbgate.execution.drivers.judging import OWN_TRAFFIC, Judge, called_from, read_only_guard, without_values
from nbgate.execution.drivers.transactions import sqlite as transactions
from nbgate.execution.guard import Forbidden, Guard
from nbgate.execution.patching import patched

_PlainConnection = sqlite3.Connection
_PlainCursor = sqlite3.Cursor
_WRITES = {
    getattr(sqlite3, f"SQLITE_{name}"): name.replace("_", " ")
    for name in (
        *("INSERT", "UPDATE", "DELETE", "ALTER_TABLE", "REINDEX", "ANALYZE"),
        *(f"{verb}_{kind}" for verb in ("CREATE", "DROP") for kind in ("TABLE", "INDEX", "VIEW", "TRIGGER", "VTABLE")),
    )
}
# SQLite reports writes to these for a mere `json_each`. A real one comes with a CREATE, an ALTER or a DROP.
_CATALOGUES = ("sqlite_master", "sqlite_temp_master")
_PRAGMAS_OF_ALL_SCHEMAS = ("journal_mode", "optimize", "wal_checkpoint")
_MAY_CHANGE_FILES = re.compile(r"(?i)\b(attach|detach|vacuum|pragma)\b")


def hook(module: Any, judge: Judge) -> None:
    """Have new connections watched. Those of the ledger and of IPython's history stay plain."""
    plain_connect = module.connect

    @functools.wraps(plain_connect)
    def connect(*arguments: Any, **options: Any) -> Any:
        if called_from(*OWN_TRAFFIC):
            return plain_connect(*arguments, **options)
        return transactions.connect_with(Connection, plain_connect, arguments, options)

    for owner in (module, module.dbapi2):
        for name, value in (("connect", connect), ("Connection", Connection), ("Cursor", Cursor)):
            stand_in(owner, name, value)


@dataclass
class _Authorizer:
    """Refuses a read-only cell's writes to files, and leaves all else to the runbook's own authorizer."""

    theirs: Callable[..., int] | None = None
    files: dict[str, str] = field(default_factory=dict)  # By schema. A database in memory has "".
    attached: list[str] = field(default_factory=list)  # The files that the running script has attached.
    text: str = ""
    is_query: bool = False
    is_ours: bool = False
    judged_for: Header | None = None  # The read-only cell for which `files` and the cached statements hold.
    refusal: Forbidden | None = None
    # Threads may share a connection, and these fields describe one statement at a time.
    lock: contextlib.AbstractContextManager[bool] = field(default_factory=threading.RLock)

    def __call__(self, action: int, first: Any, second: Any, schema: str | None, trigger: str | None) -> int:
        if self.is_ours:
            return sqlite3.SQLITE_OK
        relevant = action in _WRITES or action in (sqlite3.SQLITE_PRAGMA, sqlite3.SQLITE_ATTACH)
        if relevant and not self.is_query and (guard := read_only_guard()):
            try:
                for what, path in self._writes(action, first, second, schema):
                    _judge(guard, without_values(self.text) or what, what, path)
            except Forbidden as refusal:  # sqlite3 would swallow it.
                self.refusal = refusal
                return sqlite3.SQLITE_DENY
        return self.theirs(action, first, second, schema, trigger) if self.theirs else sqlite3.SQLITE_OK

    def _writes(self, action: int, first: Any, second: Any, schema: str | None) -> list[tuple[str, str]]:
        """Return what the action does, with each file that it writes."""
        if action == sqlite3.SQLITE_ATTACH:
            # SQLite gives no name for a file that a parameter or an expression names.
            self.attached.append({":memory:": "", None: "an attached database"}.get(first, first))
            return [("VACUUM", path) for path in self._vacuumed(self.attached[-1])]
        if action == sqlite3.SQLITE_PRAGMA:
            pragma = f"PRAGMA {first}" if second is None else f"PRAGMA {first}(0)"
            if classify_sql(pragma, "sqlite3").tier is Tier.T0:
                return []
            of_all = not schema and first.lower() in _PRAGMAS_OF_ALL_SCHEMAS
            paths = [*self.files.values(), *self.attached] if of_all else self._files_of(schema or "main")
            return [(f"PRAGMA {first}", path) for path in paths]
        if action == sqlite3.SQLITE_ALTER_TABLE:
            schema, first = first, second
        return [] if first in _CATALOGUES else [(f"{_WRITES[action]} {first}", path) for path in self._files_of(schema)]

    def _files_of(self, schema: str | None) -> list[str]:
        known = {"temp": "", **self.files}
        if schema in known and schema in ("main", "temp"):
            return [known[schema]]
        return [*self.attached, *([known[schema]] if schema in known else [])] or ["the database"]

    def _vacuumed(self, attached: str) -> Iterator[str]:
        """Yield the files that a VACUUM writes. The authorizer hears of one only as it attaches its copy."""
        for words in statements(self.text, Dialect.SQLITE):
            if not isinstance(words, str) and words[0] == "vacuum":
                yield from [attached] if "into" in words else self._files_of(words.at(1).lstrip('"') or "main")


def _judge(guard: Guard, text: str, what: str, path: str) -> None:
    if path and not guard.is_free(path):
        guard.judge([Effect(Tier.T3, text, f"{what} writes {path}", program="sqlite3")])


class _StandIn(type):
    """Makes a plain connection or cursor count as an instance of the class that stands in for its own."""

    def __instancecheck__(cls, instance: object) -> bool:
        return type.__instancecheck__(cls.__mro__[-2] if cls in (Connection, Cursor) else cls, instance)


class Cursor(_PlainCursor, metaclass=_StandIn):
    """A cursor that raises the authorizer's refusal."""

    __module__ = "sqlite3"

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return _watched(self.connection, super().execute, sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return _watched(self.connection, super().executemany, sql, parameters)

    def executescript(self, sql: str, /) -> Any:
        return _watched(self.connection, super().executescript, sql, script=True)


class Connection(transactions.Connection, metaclass=_StandIn):
    """A connection that has the authorizer, and judges the writes that pass no authorizer."""

    __module__ = "sqlite3"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._nbgate = _Authorizer()
        super().set_authorizer(self._nbgate)

    def set_authorizer(self, authorizer_callback: Callable[..., int] | None) -> None:
        self._nbgate.theirs = authorizer_callback
        super().set_authorizer(self._nbgate)

    def cursor(self, factory: Any = Cursor) -> Any:
        return super().cursor(with_mixin(factory, Cursor, outermost=True))

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return super().cursor(Cursor).execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return super().cursor(Cursor).executemany(sql, parameters)

    def executescript(self, sql: str, /) -> Any:
        return super().cursor(Cursor).executescript(sql)

    def backup(self, target: _PlainConnection, **options: Any) -> None:
        if isinstance(target, _PlainConnection) and (guard := read_only_guard()):
            _judge(guard, "backup(…)", "the backup", _current_files(target)["main"])
        super().backup(target, **options)

    def blobopen(self, table: str, column: str, row: int, /, **options: Any) -> Any:
        path = _current_files(self).get(options.get("name", "main"), "")
        return _Blob(super().blobopen(table, column, row, **options), f"{table}.{column}", path)


def _current_files(connection: _PlainConnection) -> dict[str, str]:
    authorizer = getattr(connection, "_nbgate", _Authorizer())
    with authorizer.lock, patched(authorizer, is_ours=True), contextlib.closing(_PlainCursor(connection)) as cursor:
        return {os.fsdecode(name): os.fsdecode(path) for _, name, path in cursor.execute("PRAGMA database_list")}


def _watched(connection: _PlainConnection, run: Callable[..., Any], text: Any, *more: Any, script: bool = False) -> Any:
    """Tell the authorizer what is run, and raise its refusal in the place of SQLite's error. Loops make this hot."""
    authorizer: _Authorizer | None = getattr(connection, "_nbgate", None)
    if authorizer is None or not isinstance(text, str):
        return run(text, *more)
    guard = read_only_guard()
    if guard is None:
        authorizer.judged_for = None
        return run(text, *more)
    is_query = not script and _is_query(text)
    with authorizer.lock:
        if not is_query:
            unsettles = script or _MAY_CHANGE_FILES.search(text)
            if unsettles or authorizer.judged_for is not guard.header:
                authorizer.files, authorizer.attached = _current_files(connection), []
                _PlainConnection.set_authorizer(connection, authorizer)  # A cached statement is authorized again.
            authorizer.judged_for = None if unsettles else guard.header
        outer = authorizer.text, authorizer.is_query, authorizer.refusal
        authorizer.text, authorizer.is_query, authorizer.refusal = text, is_query, None
        try:
            return run(text, *more)
        except sqlite3.DatabaseError:
            if authorizer.refusal:
                raise authorizer.refusal from None
            raise
        finally:
            authorizer.text, authorizer.is_query, authorizer.refusal = outer


@functools.lru_cache(maxsize=128)
def _is_query(text: str) -> bool:
    """Tell whether a statement cannot write, though a virtual table that it opens may prepare statements that do."""
    words = next(statements(text, Dialect.SQLITE), "")
    return not isinstance(words, str) and words[0] in ("select", "values", "explain") and "pragma" not in words


class _Blob:
    """An open blob, whose writes are judged. SQLite's own class cannot be subclassed."""

    def __init__(self, blob: sqlite3.Blob, name: str, path: str) -> None:
        self._blob, self._name, self._path = blob, name, path

    def _writable(self) -> sqlite3.Blob:
        if guard := read_only_guard():
            _judge(guard, f"blob.write(…) on {self._name}", "it", self._path)
        return self._blob

    def write(self, data: Any, /) -> None:
        self._writable().write(data)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._writable()[key] = value

    def __getitem__(self, key: Any) -> Any:
        return self._blob[key]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._blob, name)

    def __len__(self) -> int:
        return len(self._blob)

    def __enter__(self) -> "_Blob":
        return self

    def __exit__(self, *_: object) -> None:
        self._blob.close()
