"""PyMySQL. The link notes each statement that changed rows, and the server counts those that a routine has run."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import pymysql

from nbgate.core.tiers.sql_read_only import ROW_CHANGES
from nbgate.execution.drivers.hooks import around, wrap
from nbgate.execution.drivers.judging import as_text
from nbgate.execution.drivers.transactions.book import Book, Link, around_rollback, link_of

Method = Callable[..., Any]
_IN_TRANSACTION = 0x1  # A flag of the server's status.
_START = r"(?is)(?:\s|/\*.*?\*/|(?:--|#)[^\n]*\n)*"
_NAME = r"(?:`[^`]+`|\w+)(?:\.(?:`[^`]+`|\w+))?"
_CHANGES_ROWS = re.compile(rf"{_START}(?:insert|replace|update|delete|load)\b")
_ONE_TABLE = re.compile(
    rf"{_START}(?:(?:insert|replace|delete)\s+(?:ignore\s+)?(?:into|from)|update(?:\s+ignore)?(?=\s+{_NAME}\s+set\b))"
    rf"\s+({_NAME})"
)
_COMMITS = re.compile(rf"{_START}(?:commit|begin|start\s+transaction)\b")
_ROLLS_BACK = re.compile(rf"{_START}rollback\b(?!\s+(?:work\s+)?to\b)")
_MAY_RUN_A_ROUTINE = re.compile(rf"{_START}(?:call|execute|(?:select|do|set|with)\b[^(]*\()")
_ABOUT_THE_LAST_STATEMENT = re.compile(r"(?i)\b(found_rows|row_count|warning_count)\b")
_COUNTERS = f"SHOW SESSION STATUS WHERE Variable_name REGEXP '^Com_(commit|rollback$|{'|'.join(ROW_CHANGES)})'"
_NEEDS_NO_COMMIT = re.compile(r"(?i)\ACREATE TEMPORARY|^\) ENGINE=(MyISAM|Aria|MEMORY|CSV|ARCHIVE)\b", re.MULTILINE)
_query: Method = pymysql.connections.Connection.query


def hook(module: Any, judge: object) -> None:
    """Wrap the method through which every cursor sends, and those that end a transaction."""
    kind = module.connections.Connection
    wrap(kind, "query", _send)
    for name in ("commit", "begin"):
        around(kind, name, _committing)
    around(kind, "rollback", around_rollback)
    for name in {"close", "__del__"} & vars(kind).keys():
        around(kind, name, _closing)


class _Link(Link):
    def __init__(self, book: Book) -> None:
        super().__init__(book)
        self.tables: dict[str, None] = {}  # Those in which rows were changed. "" is one that the text does not show.
        self.expected: tuple[int, int] | None = None  # What the counters should say, unless a routine has written.

    def is_open(self, connection: Any) -> bool:
        if not connection.open:
            return False
        if not _is_streaming(connection):  # The driver does not note the status after a query that returns rows.
            with contextlib.suppress(pymysql.MySQLError):
                _own(connection, "DO 0")
        return bool(connection.open and connection.server_status & _IN_TRANSACTION)

    def pending(self, connection: Any) -> str:
        return super().pending(connection) if self.tables or self.expected else ""

    def written(self, connection: Any) -> str:
        if _is_streaming(connection):
            return "a write (MySQL)" if self.tables else ""
        if tables := [one for one in self.tables if _needs_a_commit(connection, one)]:
            return f"a write to {', '.join(filter(None, tables)) or 'a table'} (MySQL)"
        if self.expected:
            (writes, ends), (now_writes, now_ends) = self.expected, _counters(connection)
            if now_writes > writes and now_ends == ends:  # A procedure may have committed for itself.
                return "a write through a routine (MySQL)"
        return ""

    def roll_back(self, connection: Any) -> None:
        _own(connection, "ROLLBACK")

    def ended(self) -> None:
        super().ended()
        self.tables, self.expected = {}, None


def _is_streaming(connection: Any) -> bool:
    return bool(connection._result and (connection._result.unbuffered_active or connection._result.has_next))


def _own(connection: Any, command: str) -> Any:
    """Send a command of the link's and return its rows. The cursor still finds its own statement's result."""
    result, affected = connection._result, connection._affected_rows
    try:
        _query(connection, command)
        return connection._result.rows
    finally:
        connection._result, connection._affected_rows = result if result and not result.has_next else None, affected


def _counters(connection: Any) -> tuple[int, int]:
    """Return how many statements that change rows the session has run, and how many that end a transaction."""
    counts = {as_text(name): int(value) for name, value in _own(connection, _COUNTERS)}
    ends = counts.pop("Com_commit", 0) + counts.pop("Com_rollback", 0)
    return sum(counts.values()), ends


def _needs_a_commit(connection: Any, table: str) -> bool:
    with contextlib.suppress(pymysql.MySQLError):
        return not table or not _NEEDS_NO_COMMIT.search(as_text(_own(connection, f"SHOW CREATE TABLE {table}")[0][1]))
    return True


def _send(query: Method, connection: Any, sql: Any, unbuffered: bool = False) -> Any:
    link = _Link.of(connection)
    if link is None:
        return query(connection, sql, unbuffered)
    text = as_text(sql[:2000])
    may_stay_open = not connection.get_autocommit() or connection.server_status & _IN_TRANSACTION
    counts = link.book.step is not None and may_stay_open and not link.expected
    if counts and _MAY_RUN_A_ROUTINE.match(text) and not _ABOUT_THE_LAST_STATEMENT.search(text):
        with contextlib.suppress(pymysql.ProgrammingError, pymysql.NotSupportedError):
            link.expected = _counters(connection)
    changes_rows = _CHANGES_ROWS.match(text)
    if changes_rows and link.expected:
        link.expected = link.expected[0] + 1, link.expected[1]
    count = query(connection, sql, unbuffered)
    has_status = not connection._result.description
    if _ROLLS_BACK.match(text):
        link.rolled_back()
    elif _COMMITS.match(text) or (has_status and not connection.server_status & _IN_TRANSACTION):
        link.ended()  # A change of the schema commits too.
    elif changes_rows and count:
        link.tables[found[1] if (found := _ONE_TABLE.match(text)) else ""] = None
    return count


@contextlib.contextmanager
def _committing(connection: Any) -> Iterator[None]:
    yield
    if link := link_of(connection):
        link.ended()


@contextlib.contextmanager
def _closing(connection: Any, link_of: Callable[[Any], Any] = link_of) -> Iterator[None]:
    if link := link_of(connection):
        link.discarding(connection, "its connection was closed")
    yield
