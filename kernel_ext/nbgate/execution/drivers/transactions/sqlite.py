"""sqlite3. Its connection is written in C, so each is made from a subclass."""

import contextlib
import functools
import os
import re
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from nbgate.execution.drivers.hooks import with_mixin
from nbgate.execution.drivers.judging import OWN_TRAFFIC, called_from
from nbgate.execution.drivers.transactions.book import Book, Link, link_of

_Plain: Any = sqlite3.Connection
_PlainCursor = sqlite3.Cursor
_ROLLS_BACK = re.compile(r"(?i)\s*rollback\b(?!\s+(?:transaction\s+)?to\b)")


def connect_with(mixin: type, connect: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Call `sqlite3.connect` so that the connection, of whatever class the caller asks for, has the mixin too."""
    given = list(arguments)
    if len(given) > 5:
        given[5] = with_mixin(given[5], mixin, outermost=False)
    else:
        options = {**options, "factory": with_mixin(options.get("factory", mixin), mixin, outermost=False)}
    return connect(*given, **options)


def hook(module: Any, judge: object) -> None:
    """Have new connections watched. Those of the ledger and of IPython's history stay plain."""
    plain_connect = module.connect

    @functools.wraps(plain_connect)
    def connect(*arguments: Any, **options: Any) -> Any:
        if Book.running is None or called_from(*OWN_TRAFFIC):
            return plain_connect(*arguments, **options)
        return connect_with(Connection, plain_connect, arguments, options)

    module.connect = module.dbapi2.connect = connect


class _Link(Link):
    changes = 0  # `total_changes` when the last transaction was seen to end.
    tracer: Callable[[str], object] | None = None  # The runbook's own.

    def __init__(self, book: Book) -> None:
        super().__init__(book)
        self.cursors: WeakValueDictionary[int, sqlite3.Cursor] = WeakValueDictionary()  # By id.

    def before_closing(self, connection: Any) -> None:
        """Free the locks. SQLite keeps them past a close while a cursor has a statement, as one in a traceback does."""
        with contextlib.suppress(sqlite3.Error):
            if self.is_open(connection):
                self.roll_back(connection)
        for cursor in list(self.cursors.values()):
            with contextlib.suppress(sqlite3.Error):
                _PlainCursor.close(cursor)

    def is_open(self, connection: Any) -> bool:
        try:
            if not connection.in_transaction:
                self.changes = connection.total_changes
            return bool(connection.in_transaction)
        except sqlite3.ProgrammingError:  # It is closed.
            return False

    def written(self, connection: Any) -> str:
        changed_rows = connection.total_changes != self.changes
        try:
            listed = [(os.fsdecode(name), os.fsdecode(path)) for _, name, path in _ask(connection, "database_list")]
        except sqlite3.DatabaseError:  # It belongs to another thread, or the runbook's authorizer forbids asking.
            return "a write to a SQLite database" if changed_rows else ""
        for schema, path in listed:
            lasts = path and schema != "temp" and not self.book.guard.is_free(path)
            if (
                lasts
                and _is_writing(connection, schema)
                and not _lacks_a_journal(connection, schema, path)
                and (changed_rows or _changed_schema(connection, schema, path))
            ):
                _Plain.set_trace_callback(connection, self._trace)
                return f"a write to {Path(path).name} (SQLite)"
        return ""

    def _trace(self, statement: str) -> None:
        """See what is sent as text. Only a connection that has been found with a write pays for this."""
        start = statement.lstrip()[:6].upper()
        if start.startswith(("COMMIT", "END")):
            self.ended()
        elif _ROLLS_BACK.match(statement):
            self.rolled_back()
        elif start not in ("SELECT", "PRAGMA"):
            self.untouched = False
        if self.tracer:
            self.tracer(statement)

    def roll_back(self, connection: Any) -> None:
        _Plain.rollback(connection)
        if connection.in_transaction and getattr(connection, "autocommit", None) is True:  # Then that does nothing.
            _PlainCursor(connection).execute("ROLLBACK")
        self.changes = connection.total_changes


def _ask(connection: Any, pragma: str) -> list[Any]:
    with contextlib.closing(_PlainCursor(connection)) as cursor:
        return cursor.execute(f"PRAGMA {pragma}").fetchall()


def _is_writing(connection: Any, schema: str) -> bool:
    """Tell whether the schema is being written. Python has no call for that, but a backup then cannot start."""

    def stop(status: int, *_: int) -> None:
        raise StopIteration(status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED))

    with contextlib.closing(_Plain(":memory:")) as nowhere:
        try:
            _Plain.backup(connection, nowhere, pages=1, progress=stop, name=schema)
        except StopIteration as answer:
            return bool(answer.value)
    return False


def _quoted(schema: str) -> str:
    return '"' + schema.replace('"', '""') + '"'


def _lacks_a_journal(connection: Any, schema: str, path: str) -> bool:
    """Tell whether no page has changed. `total_changes` also counts what a script or a COMMIT has made last."""
    ((mode,),) = _ask(connection, f"{_quoted(schema)}.journal_mode")
    return os.fsdecode(mode) == "delete" and not Path(f"{path}-journal").exists()


def _changed_schema(connection: Any, schema: str, path: str) -> bool:
    """Tell whether the connection sees another schema than others do. BEGIN IMMEDIATE alone changes nothing."""
    quoted, versions = _quoted(schema), ("schema_version", "user_version")
    try:
        with contextlib.closing(_Plain(f"{Path(path).as_uri()}?mode=ro", timeout=0, uri=True)) as other:
            return any(_ask(other, one) != _ask(connection, f"{quoted}.{one}") for one in versions)
    except sqlite3.OperationalError:  # The lock is exclusive.
        return Path(f"{path}-journal").exists()


class Connection(sqlite3.Connection):
    """A connection that tells its link how each transaction ends."""

    __module__ = "sqlite3"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        _Link.of(self)

    def _nbgate_ended(self) -> None:
        if link := link_of(self):
            link.ended()
            link.changes = self.total_changes

    def _nbgate_noted(self, cursor: Any) -> Any:
        if link := link_of(self):
            link.cursors[id(cursor)] = cursor
        return cursor

    def cursor(self, *arguments: Any, **options: Any) -> Any:
        return self._nbgate_noted(super().cursor(*arguments, **options))

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return self._nbgate_noted(super().execute(sql, parameters))

    def commit(self) -> None:
        super().commit()
        self._nbgate_ended()

    def rollback(self) -> None:
        if link := link_of(self):
            link.rolling_back(self)
        super().rollback()
        self._nbgate_ended()

    def __exit__(self, *error: Any) -> Any:
        if error[0] and (link := link_of(self)):
            link.rolling_back(self)
        super().__exit__(*error)
        self._nbgate_ended()
        return False

    def set_trace_callback(self, trace_callback: Callable[[str], object] | None) -> None:
        if link := link_of(self):
            link.tracer = trace_callback
        super().set_trace_callback(trace_callback)

    def close(self) -> None:
        if link := link_of(self):
            link.discarding(self, "its connection was closed")
            link.before_closing(self)
        super().close()

    def __del__(self, link_of: Callable[[Any], Any] = link_of) -> None:  # The module's names may be gone by then.
        if link := link_of(self):
            link.discarding(self, "its connection was dropped")
        getattr(super(), "__del__", bool)()
