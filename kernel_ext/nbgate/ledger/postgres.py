"""The shared ledger, in PostgreSQL. Time comes from the database, so runners need not agree on it."""

from datetime import UTC, datetime
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from nbgate.core.errors import BadInput, LedgerError
from nbgate.ledger.base import Ledger

_WRITERS = 0x6E6267617465  # The advisory lock that puts all writers in one line.
_SESSION = (
    "SET synchronous_commit = on",
    "SET lock_timeout = '60s'",
    # A runner that hangs in a transaction must not stop the team.
    "SET idle_in_transaction_session_timeout = '120s'",
)


class PostgresLedger(Ledger):
    """A ledger in a PostgreSQL database, which several machines may share."""

    TYPES: ClassVar = {
        "text": 'TEXT COLLATE "C"',
        "bytes": "BYTEA",
        "real": "DOUBLE PRECISION",
        "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    }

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
        self._prepare()

    def now(self) -> datetime:
        moment: datetime = self._one("SELECT clock_timestamp()")
        return moment.astimezone(UTC)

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
        """Start a transaction, and wait until no other writer has one."""
        self._sql("BEGIN ISOLATION LEVEL READ COMMITTED")
        try:
            self._execute(f"SELECT pg_advisory_xact_lock({_WRITERS})", ())
        except psycopg.Error as error:
            self.close()
            raise self._ledger_error(error) from None

    def _sql(self, statement: str, *values: object) -> list[Any]:
        """Run a statement and return its rows, connecting first if need be."""
        with self.mutex:
            try:
                if self._db and not self._db.closed:
                    try:
                        return self._execute(statement, values)
                    except psycopg.OperationalError:
                        if self.in_transaction:
                            raise
                # Between transactions a lost connection is made again. Within one, its work is lost with it.
                if self.in_transaction:
                    raise self.unusable("the connection was lost")
                self.close()
                self._db = psycopg.connect(autocommit=True, **self._settings)
                for setting in _SESSION:
                    self._execute(setting, ())
                return self._execute(statement, values)
            except psycopg.Error as error:
                raise self._ledger_error(error) from None

    def _execute(self, statement: str, values: tuple[object, ...]) -> list[Any]:
        assert self._db is not None
        cursor = self._db.execute(statement.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.description else []

    def _ledger_error(self, error: psycopg.Error) -> LedgerError:
        return self.unusable(str(error).strip().partition("\n")[0])
