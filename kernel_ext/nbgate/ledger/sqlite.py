"""The ledger in one SQLite file, which needs no set-up."""

import os
import secrets
import sqlite3
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nbgate.core.errors import LedgerError
from nbgate.ledger.base import SCHEMA_VERSION, Ledger

BUSY_SECONDS = 10

_SCHEMA = (
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE events (journal TEXT, seq INTEGER, line BLOB NOT NULL, PRIMARY KEY (journal, seq))",
    "CREATE TABLE blobs (name TEXT PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE runs (n INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, root TEXT NOT NULL, head TEXT)",
    "CREATE INDEX runs_by_root ON runs (root)",
    "CREATE TABLE requests (n INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, key TEXT, runbook TEXT, open_until REAL)",
    "CREATE INDEX requests_by_runbook ON requests (runbook, n)",
    "CREATE INDEX requests_by_key ON requests (key, n)",
    "CREATE INDEX open_requests ON requests (open_until)",
    "CREATE TABLE leases (run TEXT PRIMARY KEY, host TEXT, pid INTEGER, born REAL, beat REAL)",
    "CREATE TABLE marks (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE locks (name TEXT PRIMARY KEY, root TEXT NOT NULL)",
    "CREATE TABLE seals (number INTEGER PRIMARY KEY, run TEXT, events INTEGER, digest TEXT, seal TEXT)",
    "CREATE INDEX seals_by_run ON seals (run, events)",
)


class SqliteLedger(Ledger):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                # Closing any descriptor drops this process's locks on a file, so never open one in use.
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._inode = path.stat().st_ino
            self._db = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from None
        try:
            self._prepare()
        except LedgerError:
            self._db.close()
            raise

    def _prepare(self) -> None:
        self._use_wal()
        self._sql("PRAGMA synchronous = FULL")
        self._sql("PRAGMA fullfsync = ON")  # On macOS, plain fsync stops at the drive's cache.
        if not self._sql("SELECT 1 FROM sqlite_master"):
            with self.transaction():
                if not self._sql("SELECT 1 FROM sqlite_master"):
                    for statement in _SCHEMA:
                        self._sql(statement)
                    for key, value in (("version", SCHEMA_VERSION), ("id", f"L-{secrets.token_hex(16)}")):
                        self._sql("INSERT INTO meta (key, value) VALUES (?, ?)", key, str(value))
        meta = dict(self._sql("SELECT key, value FROM meta"))
        if meta.get("version") != str(SCHEMA_VERSION):
            raise self._unusable(f"it has format {meta.get('version')}, which needs a newer nbgate")
        self.id = meta["id"]

    def _use_wal(self) -> None:
        """SQLite does not wait for a busy file when it changes the journal's mode, so wait here."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._sql("PRAGMA journal_mode = WAL")
                return
            except LedgerError as error:
                if "locked" not in error.reason or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def _unusable(self, why: object) -> LedgerError:
        why = why.strerror if isinstance(why, OSError) else why
        return LedgerError(
            f"The ledger {self.path} cannot be used: {why}. Nothing runs without it. "
            "Repair it, or point NBGATE_HOME at the right folder."
        )

    def now(self) -> datetime:
        return datetime.now(UTC)

    def close(self) -> None:
        with self.mutex:
            self._db.close()

    def _begin(self) -> None:
        # SQLite would go on writing to a deleted file, and the record would be lost.
        try:
            replaced = self.path.stat().st_ino != self._inode
        except OSError as error:
            raise self._unusable(error) from None
        if replaced:
            raise self._unusable("the file was replaced while it was open")
        self._sql("BEGIN IMMEDIATE")

    def _sql(self, statement: str, *values: object) -> list[Any]:
        with self.mutex:
            try:
                return self._db.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                raise self._unusable(error) from None
