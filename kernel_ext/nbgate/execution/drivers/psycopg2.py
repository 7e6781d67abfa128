"""psycopg2. Its types are written in C, so each connection and cursor is made from a subclass of the one asked for."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from psycopg2 import extensions

from nbgate.execution.drivers import postgres
from nbgate.execution.drivers.hooks import stand_in, with_mixin
from nbgate.execution.drivers.judging import Judge
from nbgate.execution.drivers.transactions import psycopg2 as transactions


def hook(module: Any, judge: Judge) -> None:
    """Have new connections watched. `connect` looks `_connect` up each time, however it was imported itself."""
    plain_connect = module._connect

    def connect(dsn: str, connection_factory: Any = None, **options: Any) -> Any:
        factory = with_mixin(connection_factory or Connection, Connection, outermost=False)
        return plain_connect(dsn, connection_factory=factory, **options)

    stand_in(module, "_connect", connect)


class LargeObject(extensions.lobject):  # type: ignore[misc]
    """A large object, whose changes are judged."""

    def write(self, data: Any) -> Any:
        _changes_large_object("write")
        return super().write(data)

    def truncate(self, *arguments: Any) -> Any:
        _changes_large_object("truncate")
        return super().truncate(*arguments)

    def unlink(self) -> Any:
        _changes_large_object("unlink")
        return super().unlink()


def _changes_large_object(method: str) -> None:
    Judge().change(f"lobject.{method}(…)", "it changes a large object")


class Connection(transactions.Connection):
    """A connection whose cursors are watched."""

    __module__ = extensions.__name__
    _nbgate_in_block = False  # In a `with` block the driver begins a transaction, even with autocommit.

    def __enter__(self) -> Any:
        entered = super().__enter__()
        self._nbgate_in_block = True
        return entered

    def __exit__(self, *error: object) -> Any:
        self._nbgate_in_block = False
        return super().__exit__(*error)

    def cursor(self, name: Any = None, cursor_factory: Any = None, *more: Any, **options: Any) -> Any:
        factory = with_mixin(cursor_factory or self.cursor_factory or Cursor, Cursor, outermost=True)
        return super().cursor(name, factory, *more, **options)

    def lobject(
        self, oid: int = 0, mode: str = "", new_oid: int = 0, new_file: Any = None, lobject_factory: Any = None
    ) -> Any:
        if not oid:
            _changes_large_object("create")
        factory = with_mixin(lobject_factory or LargeObject, LargeObject, outermost=True)
        return super().lobject(oid, mode or "", new_oid, new_file, factory)

    def tpc_commit(self, *xid: object) -> None:
        if xid:
            Judge().change("tpc_commit(…)", "it ends a prepared transaction")
        super().tpc_commit(*xid)

    def tpc_rollback(self, *xid: object) -> None:
        if xid:
            Judge().change("tpc_rollback(…)", "it ends a prepared transaction")
        super().tpc_rollback(*xid)


class Cursor(transactions.Cursor):
    """A cursor whose statements are judged and fenced in. A named one runs its query as it fetches."""

    __module__ = extensions.__name__
    _nbgate_iterated = 0

    def execute(self, query: Any, *arguments: Any, **options: Any) -> Any:
        with _fenced(self.connection, query):
            return super().execute(query, *arguments, **options)

    def executemany(self, query: Any, *arguments: Any, **options: Any) -> Any:
        with _fenced(self.connection, query):
            return super().executemany(query, *arguments, **options)

    def callproc(self, procname: str, *arguments: Any, **options: Any) -> Any:
        with _fenced(self.connection, f"SELECT * FROM {procname}()"):
            return super().callproc(procname, *arguments, **options)

    def copy_expert(self, sql: Any, *arguments: Any, **options: Any) -> Any:
        with _fenced(self.connection, sql):
            return super().copy_expert(sql, *arguments, **options)

    def copy_from(self, file: Any, table: str, *arguments: Any, **options: Any) -> Any:
        with _fenced(self.connection, f'COPY "{table}" FROM STDIN'):
            return super().copy_from(file, table, *arguments, **options)

    def fetchone(self) -> Any:
        with _fetching(self):
            return super().fetchone()

    def fetchmany(self, *arguments: Any, **options: Any) -> Any:
        with _fetching(self):
            return super().fetchmany(*arguments, **options)

    def fetchall(self) -> Any:
        with _fetching(self):
            return super().fetchall()

    def scroll(self, *arguments: Any, **options: Any) -> Any:
        with _fetching(self):
            return super().scroll(*arguments, **options)

    def __next__(self) -> Any:
        if self.name is None:
            return super().__next__()
        starts_page = self._nbgate_iterated % self.itersize == 0
        self._nbgate_iterated += 1
        with _fetching(self) if starts_page else contextlib.nullcontext():
            return super().__next__()


def _fetching(cursor: Any) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if cursor.name is None else _fenced(cursor.connection, "FETCH")


@contextlib.contextmanager
def _fenced(connection: Any, query: Any) -> Iterator[None]:
    guard, text = postgres.to_fence(query, connection)
    if guard is None:
        yield
        return

    async def send(*commands: str) -> list[Any]:
        with extensions.cursor(connection) as cursor:
            cursor.execute("; ".join(commands))
            return list(cursor) if cursor.description else []

    async def roll_back() -> None:
        connection.rollback()

    autocommit = connection.autocommit and not connection._nbgate_in_block
    link = postgres.Link(connection, send, roll_back, autocommit, blocks=not connection.async_)
    # Threads may share a connection, and one's statement must not fall into another's fence.
    with vars(connection).setdefault("_nbgate_lock", threading.RLock()), postgres.fenced_at_once(guard, link, text):
        yield


Connection.__name__ = Connection.__qualname__ = "connection"
Cursor.__name__ = Cursor.__qualname__ = "cursor"
