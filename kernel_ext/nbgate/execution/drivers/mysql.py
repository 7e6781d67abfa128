"""PyMySQL. A read-only cell's statement is judged by its text, and then runs in a read-only transaction.

MySQL cannot make an open transaction read-only. There, the writing statements that a function runs are counted, and
undone with a savepoint.
"""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pymysql

from nbgate.core.tiers import Effect, Tier
from nbgate.core.tiers.sql import classify_sql
from nbgate.core.tiers.sql_read_only import ROW_CHANGES, explains_a_change, steers_transaction
from nbgate.core.tiers.sql_tokens import Dialect, statements
from nbgate.execution.drivers.fences import REFUSED, UNDONE, UNFENCED, Fence, fence_for
from nbgate.execution.drivers.hooks import wrap
from nbgate.execution.drivers.judging import Judge, as_text, cell_guard, guard_of_statement, judge_statement
from nbgate.execution.guard import Guard

Method = Callable[..., Any]
_PROGRAM = "mysql"
_IN_TRANSACTION, _READ_ONLY_TRANSACTION = 0x1, 0x2000  # Flags of the server's status.
_READ_ONLY_VIOLATION = 1792
_WRITES_RUN = f"SHOW SESSION STATUS WHERE Variable_name REGEXP '^Com_({'|'.join(ROW_CHANGES)})'"
_MAY_CONCERN_TEMPORARY = re.compile(r"(?i)\b(temporary|drop|rename|use|prepare)\b")
_MAY_CONCERN_LOCKS = re.compile(r"(?i)\b(lock|unlock|flush)\b")
_query: Method = pymysql.connections.Connection.query


@dataclass
class _Session:
    """What is kept for one session of a connection."""

    temporary: set[str] = field(default_factory=set)
    fenced: bool = False  # Whether a read-only transaction of ours may still be open, or be due.
    locked: bool = False  # Whether it may hold tables locked. START TRANSACTION would release them.
    text: str = ""  # The statement that it was last used for.


def hook(module: Any, judge: Judge) -> None:
    """Wrap the methods through which every cursor sends and reads."""
    connection = module.connections.Connection
    for name, wrapper in (("query", _send), ("next_result", _next_result), ("begin", _begin), ("connect", _connect)):
        wrap(connection, name, wrapper)


def _session(connection: Any) -> _Session:
    session: _Session = vars(connection).setdefault("_nbgate", _Session())
    return session


def _connect(connect: Method, connection: Any, *arguments: Any, **options: Any) -> Any:
    vars(connection).pop("_nbgate", None)
    return connect(connection, *arguments, **options)


def _begin(begin: Method, connection: Any) -> Any:
    _end_fence(connection)
    return begin(connection)


def _send(query: Method, connection: Any, sql: Any, unbuffered: bool = False) -> Any:
    text, session = as_text(sql), _session(connection)
    known = set(session.temporary)
    if guard := guard_of_statement(text, _PROGRAM):
        effect = classify_sql(text, _PROGRAM, temporary=known)
        judge_statement(guard, text, effect, server_guards=True)
        session.temporary &= known
        with _fenced(guard, connection, text, effect, unbuffered):
            count = query(connection, sql, unbuffered)
    else:
        _end_fence(connection)
        if (known or cell_guard()) and _MAY_CONCERN_TEMPORARY.search(text):
            classify_sql(text, _PROGRAM, temporary=known)
            session.temporary &= known
        count = query(connection, sql, unbuffered)
    session.temporary = known  # Only now, since a table that could not be made hides no real one.
    if _MAY_CONCERN_LOCKS.search(text):
        for words in statements(text, Dialect.MYSQL):
            if words[0] in ("lock", "unlock", "flush") and {"table", "tables"} & set(words[1:3]):
                session.locked = words[0] != "unlock"
    return count


def _next_result(read: Method, connection: Any, *arguments: Any, **options: Any) -> Any:
    guard = cell_guard() if _session(connection).fenced else None
    with _reading_results(guard, connection) if guard else contextlib.nullcontext():
        return read(connection, *arguments, **options)


@contextlib.contextmanager
def _fenced(guard: Guard, connection: Any, text: str, effect: Effect, unbuffered: bool) -> Iterator[None]:
    fence, session = fence_for(text, Dialect.MYSQL), _session(connection)
    found = [words for words in statements(text, Dialect.MYSQL) if not isinstance(words, str)]
    if fence is Fence.IMPOSSIBLE:
        judge_statement(guard, text, Effect(Tier.T3, why=UNFENCED, program=_PROGRAM))
    if fence is Fence.COUNTED or connection.get_autocommit() or any(map(steers_transaction, found)):
        _end_fence(connection)
    # Under locks only the next statement can be made read-only, and a procedure may run many.
    can_start = not session.locked or (len(found) == 1 and effect.tier is not Tier.UNKNOWN)
    read_only = fence is Fence.READ_ONLY and can_start and _start_read_only(connection, unbuffered)
    judge_statement(guard, text, effect, server_guards=read_only)
    if read_only:
        session.text = text
        with _reading_results(guard, connection):
            yield
    elif fence is Fence.NONE or unbuffered or len(found) != 1:
        yield
    else:
        counts_itself = found[0][0] in ROW_CHANGES or explains_a_change(found[0])
        with _counted(guard, connection, text, own_writes=int(counts_itself)):
            yield


def _start_read_only(connection: Any, unbuffered: bool) -> bool:
    """See that the next statement runs in a read-only transaction. Returns False if that cannot be done."""
    status = _status(connection)
    if status & _IN_TRANSACTION:
        return bool(status & _READ_ONLY_TRANSACTION)
    # Nothing can be sent while rows stream in, and a transaction that is left open would hold its locks.
    once = (unbuffered and connection.get_autocommit()) or _session(connection).locked
    try:
        _own(connection, "SET TRANSACTION READ ONLY" if once else "START TRANSACTION READ ONLY")
    except (pymysql.ProgrammingError, pymysql.NotSupportedError):  # Some servers only speak MySQL's protocol.
        return False
    _session(connection).fenced = True
    return True


@contextlib.contextmanager
def _reading_results(guard: Guard, connection: Any) -> Iterator[None]:
    """Raise the server's refusal as the guard's. With autocommit, end the transaction after the last result."""
    try:
        yield
    except pymysql.MySQLError as error:
        if error.args[:1] == (_READ_ONLY_VIOLATION,):
            judge_statement(guard, _session(connection).text, Effect(Tier.T3, why=REFUSED, program=_PROGRAM))
        raise
    finally:
        result = connection._result
        if connection.get_autocommit() and not (result and (result.unbuffered_active or result.has_next)):
            _end_fence(connection)


def _end_fence(connection: Any) -> None:
    """End our transaction, which holds no work. Without autocommit it lasts until a statement may need to write."""
    session = _session(connection)
    if session.fenced:
        session.fenced = False
        if connection.open:
            _own(connection, "COMMIT AND NO CHAIN NO RELEASE")


@contextlib.contextmanager
def _counted(guard: Guard, connection: Any, text: str, own_writes: int) -> Iterator[None]:
    """Undo the block and refuse it, if it ran more writing statements than its text shows."""

    def count() -> int:
        return sum(int(value) for _, value in _own(connection, _WRITES_RUN))

    alone = connection.get_autocommit() and not _status(connection) & _IN_TRANSACTION
    _own(connection, "SET autocommit = 0" if alone else "SAVEPOINT nbgate")  # START TRANSACTION would unlock tables.
    allowed, wrote = count() + own_writes, False
    try:
        yield
        wrote = count() > allowed
    finally:
        if connection.open and alone:
            _own(connection, "ROLLBACK" if wrote else "COMMIT")
            _own(connection, "SET autocommit = 1")
        elif wrote:
            _own(connection, "ROLLBACK TO nbgate")
    if wrote:
        judge_statement(guard, text, Effect(Tier.T3, why=UNDONE, program=_PROGRAM))


def _status(connection: Any) -> int:
    """Return the server's status. The driver does not note it after a query that returns rows."""
    connection.ping(reconnect=False)
    return int(connection.server_status)


def _own(connection: Any, command: str) -> Any:
    """Send a command of the fence's and return its rows. The cursor still finds its own statement's result."""
    result, affected = connection._result, connection._affected_rows
    _query(connection, command)
    rows = connection._result.rows
    connection._result, connection._affected_rows = result if result and not result.has_next else None, affected
    return rows
