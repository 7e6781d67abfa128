"""psycopg 3, blocking and with asyncio. All that a connection executes goes through a cursor's methods."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from psycopg.rows import tuple_row

from nbgate.execution.drivers import postgres
from nbgate.execution.drivers.hooks import wrap
from nbgate.execution.drivers.judging import Judge

Method = Callable[..., Any]
_execute: Method = psycopg.Cursor.execute
_execute_async: Method = psycopg.AsyncCursor.execute
# Threads and tasks may share a connection, and one's statement must not fall into another's fence.
_locks: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def hook(module: Any, judge: Judge) -> None:
    """Wrap each method that sends a statement, or makes a server's cursor run on."""
    for kind, call, stream, copy in (
        (module.Cursor, _call, _stream, _copy),
        (module.AsyncCursor, _call_async, _stream_async, _copy_async),
    ):
        for name, wrapper in (("execute", call), ("executemany", call), ("stream", stream), ("copy", copy)):
            wrap(kind, name, wrapper)
    for kind, call in ((module.ServerCursor, _call), (module.AsyncServerCursor, _call_async)):
        wrap(kind, "execute", call)
        for name in ("fetchone", "fetchmany", "fetchall", "scroll"):
            wrap(kind, name, partial(call, fetches=True))
        for name in {"__next__", "__anext__"} & vars(kind).keys():
            wrap(kind, name, partial(_next_row, call))
    for kind in (module.Connection, module.AsyncConnection):
        for name in ("tpc_commit", "tpc_rollback"):
            wrap(kind, name, partial(_end_prepared, judge))


def _end_prepared(judge: Judge, end: Method, connection: Any, xid: object = None) -> Any:
    if xid is not None:
        judge.change(f"{end.__name__}(…)", "it ends a prepared transaction")
    return end(connection, xid)


def _query(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return arguments[0] if arguments else options.get("query", options.get("statement"))


def _next_row(call: Method, method: Method, cursor: Any) -> Any:
    """Fence the steps of an iteration that fetch a page of rows."""
    return method(cursor) if (cursor.rownumber or 0) % cursor.itersize else call(method, cursor, fetches=True)


@contextlib.contextmanager
def _fenced(connection: Any, query: Any) -> Iterator[None]:
    guard, text = postgres.to_fence(query, connection)
    if guard is None:
        yield
        return

    def await_results() -> None:
        if connection.pgconn.pipeline_status:
            with connection.pipeline():  # Leaving an inner pipeline waits for all that is queued.
                pass

    async def send(*commands: str) -> list[Any]:
        with psycopg.Cursor(connection, row_factory=tuple_row) as cursor:
            for command in commands:
                _execute(cursor, command, prepare=False)
            await_results()
            return cursor.fetchall() if cursor.description else []

    async def roll_back() -> None:
        connection.rollback()

    with _locks.setdefault(connection, threading.RLock()):
        await_results()
        with postgres.fenced_at_once(guard, postgres.Link(connection, send, roll_back, connection.autocommit), text):
            yield
            await_results()


@contextlib.asynccontextmanager
async def _fenced_async(connection: Any, query: Any) -> AsyncIterator[None]:
    guard, text = postgres.to_fence(query, connection)
    if guard is None:
        yield
        return

    async def await_results() -> None:
        if connection.pgconn.pipeline_status:
            async with connection.pipeline():
                pass

    async def send(*commands: str) -> list[Any]:
        async with psycopg.AsyncCursor(connection, row_factory=tuple_row) as cursor:
            for command in commands:
                await _execute_async(cursor, command, prepare=False)
            await await_results()
            return await cursor.fetchall() if cursor.description else []

    async with _locks.setdefault(connection, asyncio.Lock()):
        await await_results()
        async with postgres.fenced(
            guard, postgres.Link(connection, send, connection.rollback, connection.autocommit), text
        ):
            yield
            await await_results()


def _call(method: Method, cursor: Any, *arguments: Any, fetches: bool = False, **options: Any) -> Any:
    with _fenced(cursor.connection, "FETCH" if fetches else _query(arguments, options)):
        return method(cursor, *arguments, **options)


async def _call_async(method: Method, cursor: Any, *arguments: Any, fetches: bool = False, **options: Any) -> Any:
    async with _fenced_async(cursor.connection, "FETCH" if fetches else _query(arguments, options)):
        return await method(cursor, *arguments, **options)


def _stream(method: Method, cursor: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
    with _fenced(cursor.connection, _query(arguments, options)):
        yield from method(cursor, *arguments, **options)


async def _stream_async(method: Method, cursor: Any, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
    async with (
        _fenced_async(cursor.connection, _query(arguments, options)),
        contextlib.aclosing(method(cursor, *arguments, **options)) as rows,
    ):
        async for row in rows:
            yield row


@contextlib.contextmanager
def _copy(method: Method, cursor: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
    with _fenced(cursor.connection, _query(arguments, options)), method(cursor, *arguments, **options) as copy:
        yield copy


@contextlib.asynccontextmanager
async def _copy_async(method: Method, cursor: Any, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
    async with (
        _fenced_async(cursor.connection, _query(arguments, options)),
        method(cursor, *arguments, **options) as copy,
    ):
        yield copy
