"""psycopg2. Its types are written in C, so each connection and cursor is made from a subclass of the one asked for."""

from collections.abc import Callable
from typing import Any

from psycopg2 import extensions

from nbgate.execution.drivers.hooks import with_mixin
from nbgate.execution.drivers.transactions.book import link_of
from nbgate.execution.drivers.transactions.postgres import PostgresLink


def hook(module: Any, judge: object) -> None:
    """Have new connections watched. `connect` looks `_connect` up each time, however it was imported itself."""
    plain_connect = module._connect

    def connect(dsn: str, connection_factory: Any = None, **options: Any) -> Any:
        factory = with_mixin(connection_factory or Connection, Connection, outermost=False)
        return plain_connect(dsn, connection_factory=factory, **options)

    module._connect = connect


class _Link(PostgresLink):
    def can_ask(self, connection: Any) -> bool:
        return super().can_ask(connection) and not connection.async_

    def ask(self, connection: Any, query: str) -> str | None:
        with extensions.cursor(connection) as cursor:
            try:
                cursor.execute(f"SAVEPOINT nbgate_look; {query}")
                (value,) = cursor.fetchone()
            finally:
                cursor.execute("ROLLBACK TO nbgate_look; RELEASE nbgate_look")
        return None if value is None else str(value)

    def roll_back(self, connection: Any) -> None:
        extensions.connection.rollback(connection)
        if self.is_open(connection):  # The driver does not know of a BEGIN that was sent as text.
            with extensions.cursor(connection) as cursor:
                cursor.execute("ROLLBACK")


class Connection(extensions.connection):  # type: ignore[misc]
    """A connection that tells its link how each transaction ends."""

    __module__ = extensions.__name__

    def cursor(self, name: Any = None, cursor_factory: Any = None, *more: Any, **options: Any) -> Any:
        _Link.of(self)
        factory = with_mixin(cursor_factory or self.cursor_factory or Cursor, Cursor, outermost=True)
        return super().cursor(name, factory, *more, **options)

    def commit(self) -> None:
        link, failed = link_of(self), True
        try:
            if link:
                link.committing(self)
            super().commit()
            failed = False
        finally:
            if link and not link.is_open(self):
                link.after_commit(failed=failed)

    def rollback(self) -> None:
        if link := link_of(self):
            link.rolling_back(self)
        super().rollback()

    def close(self) -> None:
        if link := link_of(self):
            link.discarding(self, "its connection was closed")
        super().close()

    def __del__(self, link_of: Callable[[Any], Any] = link_of) -> None:  # The module's names may be gone by then.
        if link := link_of(self):
            link.discarding(self, "its connection was dropped")


class Cursor(extensions.cursor):  # type: ignore[misc]
    """A cursor that tells the link of each statement."""

    __module__ = extensions.__name__

    def execute(self, *arguments: Any, **options: Any) -> Any:
        return self._nbgate_noted(super().execute, *arguments, **options)

    def executemany(self, *arguments: Any, **options: Any) -> Any:
        return self._nbgate_noted(super().executemany, *arguments, **options)

    def _nbgate_noted(self, run: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        link = link_of(self.connection)
        had_failed = link and link.has_failed(self.connection)
        result = run(*arguments, **options)
        if link:
            link.note_statement(self.connection, self.statusmessage, had_failed=had_failed)
        return result


Connection.__name__ = Connection.__qualname__ = "connection"
Cursor.__name__ = Cursor.__qualname__ = "cursor"
