"""One PostgreSQL statement of a read-only cell, for psycopg 2 and 3: judged by its text, then fenced in.

The fence is a transaction or a savepoint, and never a setting of the session, which a pooler would hand to others.
Releasing a savepoint gives write access back, and keeps the cursors, settings and temporary rows made in it.
"""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from nbgate.core.tiers import Effect, Tier
from nbgate.core.tiers.sql import classify_sql
from nbgate.core.tiers.sql_session import PREPARED, VIEW
from nbgate.core.tiers.sql_tokens import Dialect
from nbgate.execution.drivers.fences import REFUSED, UNDONE, UNFENCED, Fence, ends_transaction, fence_for
from nbgate.execution.drivers.hooks import at_once
from nbgate.execution.drivers.judging import as_text, cell_guard, guard_of_statement, judge_statement
from nbgate.execution.guard import Guard

PROGRAM = "psql"
IDLE, IN_TRANSACTION, IN_ERROR = 0, 2, 3  # libpq's PQTRANS_ values.
_READ_ONLY_VIOLATION = "25006"
_TEMPORARY_TABLES = f"""SELECT CASE relkind WHEN 'v' THEN '{VIEW}' ELSE '' END || relname FROM pg_catalog.pg_class
    WHERE relnamespace = pg_catalog.pg_my_temp_schema() AND pg_catalog.pg_table_is_visible(oid)"""
_ROWS_WRITTEN = """SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_catalog.pg_stat_xact_user_tables
    WHERE schemaname !~ '^pg_temp_'"""
_prepared_reads: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


@dataclass
class Link:
    """A driver's connection, with the means to send the fence's own commands on it."""

    connection: Any
    send: Callable[..., Awaitable[list[Any]]]  # Sends commands, and returns the rows of the last.
    roll_back: Callable[[], Awaitable[None]]  # Ends a transaction that the driver has begun.
    autocommit: bool
    blocks: bool = True  # Whether a command has been answered when `send` returns.

    @property
    def status(self) -> int:
        return int(self.connection.info.transaction_status)

    @property
    def can_fence(self) -> bool:
        """Whether the connection is ready, and the server is no Redshift or CockroachDB, whose savepoints differ."""
        if not self.blocks or self.connection.closed or self.status not in (IDLE, IN_TRANSACTION):
            return False
        info = self.connection.info
        return info.server_version >= 90100 and not info.parameter_status("crdb_version")


@contextlib.asynccontextmanager
async def fenced(guard: Guard, link: Link, text: str) -> AsyncIterator[None]:
    """Judge the text, which the block then sends. Raises Forbidden, with the connection's transaction as it was."""
    was_idle = link.status == IDLE
    fence = fence_for(text, Dialect.POSTGRESQL) if link.can_fence else Fence.NONE
    judge_statement(guard, text, await _effect(link, text), server_guards=fence is Fence.READ_ONLY)
    if fence is Fence.IMPOSSIBLE:
        judge_statement(guard, text, Effect(Tier.T3, why=UNFENCED, program=PROGRAM))
    if fence is Fence.NONE:
        yield
        return
    if was_idle and link.autocommit:
        start, keep, undo = ["BEGIN"], ["COMMIT"], ["ROLLBACK"]
    elif was_idle and ends_transaction(text, Dialect.POSTGRESQL):  # A savepoint would forbid an isolation level.
        start, keep, undo = [], [], []
    else:
        start, keep, undo = ["SAVEPOINT nbgate"], ["RELEASE nbgate"], ["ROLLBACK TO nbgate", "RELEASE nbgate"]
    why = ""
    try:
        before = await link.send(*start, "SET TRANSACTION READ ONLY" if fence is Fence.READ_ONLY else _ROWS_WRITTEN)
        yield
        if fence is Fence.COUNTED and link.status == IN_TRANSACTION and await link.send(_ROWS_WRITTEN) != before:
            why = UNDONE
    except Exception as error:
        if _READ_ONLY_VIOLATION not in (getattr(error, "sqlstate", None), getattr(error, "pgcode", None)):
            raise
        why = REFUSED
    finally:
        if link.status == IN_TRANSACTION and keep and not why:
            await link.send(*keep)
        elif link.status in (IN_TRANSACTION, IN_ERROR) and (why or undo == ["ROLLBACK"]):
            # After any other error, the runbook's own transaction stays failed, as it would without the fence.
            await (link.roll_back() if was_idle and not link.autocommit else link.send(*undo))
    if why:
        judge_statement(guard, text, Effect(Tier.T3, why=why, program=PROGRAM))


@contextlib.contextmanager
def fenced_at_once(guard: Guard, link: Link, text: str) -> Iterator[None]:
    """Do as `fenced` does, on a blocking connection."""
    fence = fenced(guard, link, text)
    at_once(fence.__aenter__())
    try:
        yield
    except BaseException as error:
        if not at_once(fence.__aexit__(type(error), error, error.__traceback__)):
            raise
    else:
        at_once(fence.__aexit__(None, None, None))


async def _effect(link: Link, text: str) -> Effect:
    """Return the text's effect. The server says which tables are temporary, since a rollback may have ended one."""
    prepared = _prepared_reads.get(link.connection, set())
    known = set(prepared)
    effect = classify_sql(text, PROGRAM, temporary=known)
    if effect.tier is Tier.T3 and link.can_fence:
        was_idle = link.status == IDLE
        known = prepared | {as_text(name) for (name,) in await link.send(_TEMPORARY_TABLES)}
        if was_idle and not link.autocommit:
            await link.roll_back()
        effect = classify_sql(text, PROGRAM, temporary=known)
    _prepared_reads[link.connection] = {name for name in known if name.startswith(PREPARED)}
    return effect


def to_fence(query: Any, connection: Any) -> tuple[Guard | None, str]:
    """Return the guard if the cell may change nothing, and the query as text. Raises Forbidden for a denied one.

    The query may be bytes, composed with the driver's `sql` module, or a template string.
    """
    if cell_guard() is None:
        return None, ""
    if hasattr(query, "as_string"):
        text = str(query.as_string(connection))
    else:
        text = "%s".join(query.strings) if hasattr(query, "strings") else as_text(query)
    return guard_of_statement(text, PROGRAM), text
