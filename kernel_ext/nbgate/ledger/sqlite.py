"""The ledger in one SQLite file, which needs no set-up."""

import contextlib
import os
import signal
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

from nbgate.core.errors import LedgerError
from nbgate.ledger.base import RESTORE, Ledger
from nbgate.ledger.presence import Presence

BUSY_SECONDS = 10
_CHECKPOINT_WAIT_SECONDS = 0.2
_SYNCHRONOUS = "FULL"  # A commit is on disk when it returns.
_CHECK_DISK = "See whether the disk is full"
_CHECK_ACCESS = "The file and its folder must both be writable"
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another process is writing to it, or is suspended, or has left a transaction open",
    sqlite3.SQLITE_FULL: _CHECK_DISK,
    sqlite3.SQLITE_IOERR: f"{_CHECK_DISK}, or one of the ledger's files was removed while a run had it open",
    sqlite3.SQLITE_READONLY: _CHECK_ACCESS,
    sqlite3.SQLITE_CANTOPEN: _CHECK_ACCESS,
    sqlite3.SQLITE_CORRUPT: RESTORE,
    sqlite3.SQLITE_NOTADB: RESTORE,
}


def _result_code(error: BaseException | None) -> int:
    """Return SQLite's primary result code for an error, or 0 if it has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_busy(error: LedgerError) -> bool:
    """Tell whether the cause of an error is that another process holds a SQLite file's lock."""
    return _result_code(error.__context__) == sqlite3.SQLITE_BUSY  # The context is SQLite's own error.


def postponed_folder(address: str) -> Path:
    """Return the folder for what could not be written to the SQLite file at this address, while that was locked."""
    return Path(f"{os.path.realpath(address)}-postponed")


@contextlib.contextmanager
def _ctrl_z_put_off() -> Iterator[None]:
    """Let Ctrl-Z take effect only after the block. A process that is stopped keeps the file's lock."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTSTP) != signal.SIG_DFL:
        yield
        return
    pressed: list[int] = []
    signal.signal(signal.SIGTSTP, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        if pressed:
            signal.raise_signal(signal.SIGTSTP)


def _close_connection(database: sqlite3.Connection, presence: Presence, mutex: threading.RLock, owner: int) -> None:
    if os.getpid() == owner:  # In a fork the mutex may be held for good.
        with mutex, _ctrl_z_put_off():
            presence.leave(database.close)


class SqliteLedger(Ledger):
    """A ledger in a SQLite file, which is created on first use."""

    TYPES: ClassVar = {"text": "TEXT", "bytes": "BLOB", "real": "REAL", "serial": "INTEGER PRIMARY KEY"}
    is_local = True

    def __init__(self, path: Path, *, moving: bool = False) -> None:
        super().__init__(moving=moving)
        self.path, self.name = path.absolute(), str(path.absolute())
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                # Closing any descriptor drops this process's locks on a file, so never open one in use.
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        except OSError as error:
            raise self.unusable(error) from None
        except sqlite3.Error as error:
            raise self._ledger_error(error) from None
        self._close: Callable[[], object] = self._db.close
        try:
            self._prepare()
        except LedgerError:
            self.close()
            raise

    def _prepare(self) -> None:
        self._use_wal()
        self._sql(f"PRAGMA synchronous = {_SYNCHRONOUS}")
        self._sql("PRAGMA fullfsync = ON")  # On macOS, plain fsync stops at the drive's cache.
        self._has_tables()  # The first read makes the log and its index.
        try:
            self._presence = Presence.enter(self.name)
        except OSError as error:
            raise self.unusable(error) from None
        # Also at exit: the last connection to close folds the write-ahead log into the file.
        self._close = weakref.finalize(self, _close_connection, self._db, self._presence, self.mutex, os.getpid())
        super()._prepare()

    def _has_tables(self) -> bool:
        return bool(self._sql("SELECT 1 FROM sqlite_master"))

    def _use_wal(self) -> None:
        """Switch to write-ahead logging, and try again while the file is busy.

        SQLite itself does not wait for a busy file when it changes the journal's mode.
        """
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._sql("PRAGMA journal_mode = WAL")
                return
            except LedgerError as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def now(self) -> datetime:
        return datetime.now(UTC)

    def up_since(self) -> float:
        return 0

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with contextlib.nullcontext() if self.in_transaction else _ctrl_z_put_off(), super().transaction():
            yield

    @contextlib.contextmanager
    def waiting_at_most(self, seconds: float) -> Iterator[None]:
        with self.mutex:
            self._sql(f"PRAGMA busy_timeout = {int(seconds * 1000)}")
            try:
                yield
            finally:
                self._sql(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")

    def close(self) -> None:
        self._close()

    def checkpoint(self) -> None:
        """Fold the write-ahead log into the main file, if that can be done now.

        SQLite takes a damaged or deleted write-ahead log for a crash, and drops its commits without a word.
        """
        with self.mutex, contextlib.suppress(LedgerError):
            self._require_present()
            with self.waiting_at_most(_CHECKPOINT_WAIT_SECONDS):
                self._sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def require_sound(self) -> None:
        if (found := self._one("PRAGMA quick_check(1)")) != "ok":
            raise self.unusable(f"it is damaged ({str(found).splitlines()[-1]}). {RESTORE}")

    def _begin(self) -> None:
        self._require_present()
        self._sql("BEGIN IMMEDIATE")

    def _require_present(self) -> None:
        """Check that the ledger's files are still those that were opened.

        SQLite would go on writing to a deleted file, and the record would be lost.
        """
        try:
            lost = self._presence.lost()
        except OSError as error:
            raise self.unusable(error) from None
        if lost:
            raise self.unusable(f"{lost} was removed or replaced while it was open")

    def _sql(self, statement: str, *values: object) -> list[Any]:
        with self.mutex:
            try:
                return self._db.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                raise self._ledger_error(error) from None
            except UnicodeDecodeError:  # SQLite's own message quoted the damage.
                raise self.unusable(f"it is damaged. {RESTORE}") from None

    def _ledger_error(self, error: sqlite3.Error) -> LedgerError:
        advice = _ADVICE.get(_result_code(error))
        return self.unusable(f"{error}. {advice}" if advice else error)
