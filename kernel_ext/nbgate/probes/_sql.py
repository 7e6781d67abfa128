"""A probe that runs one query through a DB-API connection.

The text must be a single reading statement. That cannot show what a function does, so PostgreSQL and SQLite
are also told to refuse writes, and any other database's transaction is rolled back.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from nbgate.core.tiers.sql import why_not_a_query
from nbgate.core.values.text import clip
from nbgate.probes._errors import ProbeError, reading

if TYPE_CHECKING:
    import pandas as pd

_POSTGRESQL_IDLE = 0  # libpq's PQTRANS_IDLE


def sql(
    connection: Any,
    query: str,
    parameters: Sequence[object] | Mapping[str, object] | None = None,
    *,
    key: str | Sequence[str] | None = None,
) -> "pd.DataFrame":
    """Run a query and return its rows as a DataFrame: `sql(connect, "SELECT id, state FROM jobs", key="id")`.

    `connection` is a DB-API connection, or a function that opens one, which is then closed again. `key` names the
    columns that become the sorted, unique index, by which a diff matches rows. Values stay as the driver gives them,
    so a NULL does not turn a column of integers into floats.
    """
    if objection := why_not_a_query(query):
        raise ProbeError(f"probes.sql runs one query that only reads, and {objection}. It was not sent.")
    with reading(f"`{clip(' '.join(query.split()), 200)}`", Exception), contextlib.ExitStack() as stack:
        if not hasattr(connection, "cursor"):
            connection = stack.enter_context(contextlib.closing(connection()))
        cursor = stack.enter_context(contextlib.closing(connection.cursor()))
        stack.enter_context(_read_only(connection, cursor))
        if parameters is None:
            cursor.execute(query)
        else:
            cursor.execute(query, parameters)
        names = [column[0] for column in cursor.description]
        rows = [list(row.values() if isinstance(row, Mapping) else row) for row in cursor.fetchall()]
    return _to_frame(names, rows, [key] if isinstance(key, str) else list(key or ()))


def _read_only(connection: Any, cursor: Any) -> contextlib.AbstractContextManager[None]:
    """Return a context in which the connection refuses writes or, failing that, has them rolled back."""
    drivers = {kind.__module__.partition(".")[0] for kind in type(connection).__mro__}
    if "sqlite3" in drivers:
        return _read_only_sqlite(connection)
    if drivers & {"psycopg", "psycopg2"}:
        return _read_only_postgresql(connection, cursor)
    return _rolled_back(connection)


@contextlib.contextmanager
def _read_only_sqlite(connection: Any) -> Iterator[None]:
    with contextlib.closing(connection.cursor()) as cursor:
        cursor.row_factory = None
        (before,) = cursor.execute("PRAGMA query_only").fetchone()
        cursor.execute("PRAGMA query_only = 1")
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA query_only = {before}")


@contextlib.contextmanager
def _read_only_postgresql(connection: Any, cursor: Any) -> Iterator[None]:
    """Run the block in a read-only transaction or savepoint.

    The connection is left as it was: idle, or in its owner's transaction with that work intact.
    """
    if connection.info.transaction_status != _POSTGRESQL_IDLE:
        cursor.execute("SAVEPOINT nbgate_probe")
        end = partial(cursor.execute, "ROLLBACK TO nbgate_probe; RELEASE nbgate_probe")
    elif connection.autocommit:
        cursor.execute("BEGIN")
        end = partial(cursor.execute, "ROLLBACK")
    else:
        end = connection.rollback
    try:
        cursor.execute("SET TRANSACTION READ ONLY")
        yield
    finally:
        if not connection.closed:
            end()


@contextlib.contextmanager
def _rolled_back(connection: Any) -> Iterator[None]:
    try:
        yield
    finally:
        with contextlib.suppress(Exception):  # DB-API lets a database without transactions lack it or refuse it.
            connection.rollback()


def _to_frame(names: list[str], rows: list[list[Any]], key: list[str]) -> "pd.DataFrame":
    import pandas as pd

    if len(set(names)) < len(names):
        raise ProbeError(f"The columns {', '.join(names)} repeat a name. Name each with AS.")
    if unknown := [name for name in key if name not in names]:
        raise ProbeError(f"The key {', '.join(unknown)} is not among the columns: {', '.join(names)}.")
    plain = [[bytes(value) if isinstance(value, memoryview) else value for value in row] for row in rows]
    frame = pd.DataFrame(plain, columns=names, dtype=object)
    if not key:
        return frame
    if frame[key].isna().any(axis=None) or frame.duplicated(key).any():
        raise ProbeError(f"The key {', '.join(key)} is NULL or repeated in some rows, so it cannot tell them apart.")
    return frame.set_index(key).sort_index()
