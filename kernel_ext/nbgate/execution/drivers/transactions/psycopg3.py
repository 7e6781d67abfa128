"""psycopg 3, blocking and with asyncio. The link speaks to libpq directly, which serves both and passes no hook."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from nbgate.execution.drivers.hooks import around, wrap
from nbgate.execution.drivers.transactions.book import around_rollback, link_of
from nbgate.execution.drivers.transactions.postgres import IDLE, PostgresLink

_HAS_ROWS = 2  # libpq's PGRES_TUPLES_OK.


def hook(module: Any, judge: object) -> None:
    """Wrap the methods that begin or end a transaction."""
    for kind in (module.Cursor, module.AsyncCursor):
        around(kind, "execute", _executing)
        around(kind, "executemany", _executing)
        wrap(kind, "copy", _copy)
    for kind in (module.Connection, module.AsyncConnection):
        around(kind, "commit", _committing)
        around(kind, "rollback", around_rollback)
        around(kind, "close", _closing)
    around(module.Transaction, "__exit__", _leaving_a_block)
    around(module.AsyncTransaction, "__aexit__", _leaving_a_block)
    around(module.BaseConnection, "__del__", _dropping)


class _Link(PostgresLink):
    def status(self, connection: Any) -> int:
        return IDLE if connection.closed else int(connection.pgconn.transaction_status)

    def can_ask(self, connection: Any) -> bool:
        return super().can_ask(connection) and not (connection.pgconn.pipeline_status or _is_busy(connection))

    def ask(self, connection: Any, query: str) -> str | None:
        send = connection.pgconn.exec_
        result = send(f"SAVEPOINT nbgate_look; {query}".encode())
        send(b"ROLLBACK TO nbgate_look; RELEASE nbgate_look")
        if result.status != _HAS_ROWS:
            raise RuntimeError(result.error_message)
        value = result.get_value(0, 0)
        return None if value is None else str(value.decode(errors="replace"))

    def roll_back(self, connection: Any) -> None:
        if _is_busy(connection):
            raise RuntimeError("a thread or a task is using it")
        connection.pgconn.exec_(b"ROLLBACK")


def _is_busy(connection: Any) -> bool:
    return bool(connection.lock.locked())


@contextlib.contextmanager
def _executing(cursor: Any) -> Iterator[None]:
    link = _Link.of(cursor.connection)
    had_failed = link and link.has_failed(cursor.connection)
    yield
    if link:
        link.note_statement(cursor.connection, cursor.statusmessage, had_failed=had_failed)


def _copy(copy: Callable[..., Any], cursor: Any, *arguments: Any, **options: Any) -> Any:
    _Link.of(cursor.connection)
    return copy(cursor, *arguments, **options)


@contextlib.contextmanager
def _committing(connection: Any) -> Iterator[None]:
    link, failed = link_of(connection), True
    try:
        if link:
            link.committing(connection)
        yield
        failed = False
    finally:
        if link and not link.is_open(connection):
            link.after_commit(failed=failed)


@contextlib.contextmanager
def _leaving_a_block(block: Any) -> Iterator[None]:
    link = link_of(block.connection)
    if link:
        link.undid |= sys.exception() is not None
        if sys.exception() is None:
            link.committing(block.connection)
    yield
    if link and not link.is_open(block.connection):
        link.ended()


@contextlib.contextmanager
def _closing(connection: Any) -> Iterator[None]:
    if link := link_of(connection):
        link.discarding(connection, "its connection was closed")
    yield


@contextlib.contextmanager
def _dropping(connection: Any, link_of: Callable[[Any], Any] = link_of) -> Iterator[None]:
    if link := link_of(connection):
        link.discarding(connection, "its connection was dropped")
    yield
