"""The shared ledger, in PostgreSQL. Time comes from the database, so runners need not agree on it.

A lost connection is made again, for up to half a lease. A transaction that was lost with it is made again statement by
statement, and goes on only if every read gives what it gave before. Nothing is kept in the server's session, so a
pooler may hand each transaction to another.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, ClassVar, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from nbgate.core.errors import BadInput, LedgerError
from nbgate.ledger.base import Ledger

Result = TypeVar("Result")
_WRITERS = 0x6E6267617465  # The advisory lock that puts all writers in one line.
_SETTINGS = ("SET LOCAL synchronous_commit = on", "SET LOCAL lock_timeout = '60s'")
_RETRY_SECONDS = 0.25
_IDLE_WHILE_MOVING_SECONDS = 120


class PostgresLedger(Ledger):
    """A ledger in a PostgreSQL database, which several machines may share."""

    TYPES: ClassVar = {
        "text": 'TEXT COLLATE "C"',
        "bytes": "BYTEA",
        "real": "DOUBLE PRECISION",
        "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    }
    is_local = False

    def __init__(self, url: str, *, moving: bool = False) -> None:
        super().__init__(moving=moving)
        try:
            self._settings: dict[str, Any] = {"connect_timeout": 10, "tcp_user_timeout": 30_000} | conninfo_to_dict(url)
        except psycopg.Error:  # Its message would repeat the password.
            raise BadInput("The ledger's address is not a PostgreSQL URL: postgresql://USER@HOST/DATABASE") from None
        self.name = "postgresql://" + "{host}:{port}/{dbname}".format_map(
            {"host": "", "port": 5432, "dbname": ""} | self._settings
        )
        self._db: psycopg.Connection[Any] | None = None
        self._done: list[tuple[str, tuple[object, ...], list[Any]]] = []  # The open transaction's, with their rows.
        self._commit_sent = False
        self._down_since, self._longest_wait = 0.0, math.inf
        self._prepare()

    def now(self) -> datetime:
        moment: datetime = self._persist(lambda: self._execute("SELECT clock_timestamp()"))[0][0]
        return moment.astimezone(UTC)

    def up_since(self) -> float:
        return float(self._one("SELECT pg_postmaster_start_time()").timestamp())

    @contextlib.contextmanager
    def waiting_at_most(self, seconds: float) -> Iterator[None]:
        with self.mutex:
            before, self._longest_wait = self._longest_wait, seconds
            try:
                yield
            finally:
                self._longest_wait = before

    def close(self) -> None:
        with self.mutex:
            if self._db:
                self._db.close()

    def checkpoint(self) -> None:
        """Do nothing, since the server looks after its own files."""

    def require_sound(self) -> None:
        """Do nothing, since the server checks its own pages."""

    def _has_tables(self) -> bool:
        return bool(self._sql("SELECT 1 FROM pg_tables WHERE tablename = 'meta' AND schemaname = current_schema()"))

    def _begin(self) -> None:
        self._done, self._commit_sent = [], False
        try:
            self._persist(self._take_turn)
        except BaseException:
            self.close()
            raise

    def _take_turn(self) -> None:
        """Start a transaction, and wait until no other writer has one.

        The server ends it if this process stops talking or listening, so one that is suspended holds nobody up.
        """
        idle_ms = int(1000 * (_IDLE_WHILE_MOVING_SECONDS if self._moving else max(self.lease_seconds / 12, 1)))
        limits = (
            f"SET LOCAL {name} = {idle_ms}" for name in ("idle_in_transaction_session_timeout", "tcp_user_timeout")
        )
        lock = f"SELECT pg_advisory_xact_lock({_WRITERS})"
        self._execute("; ".join(["BEGIN ISOLATION LEVEL READ COMMITTED", *_SETTINGS, *limits, lock]))

    def _commit(self) -> None:
        def commit() -> None:
            if not self._commit_sent:
                self._run_checks()
            self._commit_sent = True
            self._execute("COMMIT")

        self._persist(commit)
        self._done = []

    def _roll_back(self) -> None:
        self._done = []
        try:
            if self._is_connected:
                self._execute("ROLLBACK")
        except psycopg.Error:
            self.close()

    def _sql(self, statement: str, *values: object) -> list[Any]:
        with self.mutex:
            rows = self._persist(lambda: self._execute(statement, values))
            if self.in_transaction and not self._moving:
                self._done.append((statement, values, rows))
            return rows

    @property
    def _is_connected(self) -> bool:
        return self._db is not None and not self._db.closed

    def _persist(self, action: Callable[[], Result]) -> Result:
        """Do something on a live connection, and again on a new one if that is lost. Raises LedgerError.

        The wait counts from the start of the outage, so that what comes after a failure does not wait again.
        """
        with self.mutex:
            while True:
                was_connected = self._is_connected
                try:
                    if not was_connected:
                        self._connect()
                    result = action()
                except psycopg.Error as error:
                    if self._is_connected:
                        self.is_down = False
                        raise self._ledger_error(error) from None
                    if not self.is_down:
                        self.is_down, self._down_since = True, time.monotonic()
                    if was_connected:
                        continue
                    self.outages += 1
                    patience = min(self.lease_seconds / 2, self._longest_wait) if self.id else 0
                    if time.monotonic() - self._down_since >= patience:
                        raise self._ledger_error(error) from None
                    time.sleep(_RETRY_SECONDS)
                else:
                    self.is_down = False
                    return result

    def _connect(self) -> None:
        """Connect, and bring the open transaction back to where it stood."""
        if self.in_transaction and self._moving:  # It is too large to keep.
            raise self.unusable("the connection was lost")
        self._db = psycopg.connect(autocommit=True, prepare_threshold=None, **self._settings)
        if self.in_transaction:
            self.outages += 1
            try:
                self._redo()
            except BaseException:
                self.close()
                raise

    def _redo(self) -> None:
        """Make the lost transaction again, unless it was only the answer to its commit that was lost."""
        self._take_turn()  # After this the lost one has ended, one way or the other.
        if self._commit_sent and self._witness and self._execute(*self._witness):
            return
        self._commit_sent = False
        self._run_checks()
        for statement, values, rows in self._done:
            if self._execute(statement, values) != rows:
                self.is_down = False
                raise self.unusable("the connection was lost in the middle of a write, and others have written since")

    def _execute(self, statement: str, values: tuple[object, ...] = ()) -> list[Any]:
        assert self._db is not None
        cursor = self._db.execute(statement.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.description else []

    def _ledger_error(self, error: psycopg.Error) -> LedgerError:
        return self.unusable(str(error).strip().partition("\n")[0])
