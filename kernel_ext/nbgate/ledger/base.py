"""The ledger's one interface. It stores bytes and indexes; the rules are in the core.

The SQL here is what SQLite and PostgreSQL share. A subclass supplies the connection, the clock and a
transaction that excludes other writers.
"""

import os
import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar

from nbgate.core.canonical import digest
from nbgate.core.errors import BadInput, LedgerError
from nbgate.core.wording import NextCommand
from nbgate.ledger.schema import MIGRATIONS, TABLES

_PAGE_ROWS = 200
RESTORE = "Restore it from a backup"
LEASE_SECONDS = 60


@dataclass(frozen=True)
class Lease:
    """Who is executing a run, and when it last gave a sign of life."""

    run: str
    host: str
    pid: int
    born: float  # When that process started, since a pid is used again.
    beat: float


class Ledger(ABC):
    """Stores journals, values, locks and seals. Threads may share one, and any method may raise LedgerError."""

    TYPES: ClassVar[dict[str, str]]
    id: str = ""
    name: str  # Where it is, with no password.
    is_local: ClassVar[bool]  # Whether it is a file, so that a read costs nobody else anything.
    # How long an executor may be silent. All machines must agree, so tests shorten it in the `meta` table.
    lease_seconds: float = LEASE_SECONDS
    is_down = False  # Whether the last statement found its server gone.
    # Counts each wait for its server, and each transaction that was made again. An idle connection may end unnoticed.
    outages = 0

    def __init__(self, *, moving: bool) -> None:
        self._mutex, self._owner = threading.RLock(), os.getpid()
        self._moving = moving
        self._undo: list[Callable[[], None]] | None = None
        self._after: list[Callable[[], None]] = []
        self._checks: list[Callable[[], None]] = []
        # A query that finds a row only if the open transaction has committed, with its values.
        self._witness: tuple[str, tuple[object, ...]] | None = None

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork of the one that opened the ledger, and so shares its connection."""
        return os.getpid() != self._owner

    @property
    def mutex(self) -> threading.RLock:
        """The lock that every use of the ledger holds. In a fork this raises LedgerError."""
        if self.is_inherited:
            raise LedgerError("A process that a cell has forked cannot use the ledger.")
        return self._mutex

    @abstractmethod
    def _has_tables(self) -> bool: ...

    @abstractmethod
    def now(self) -> datetime: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def checkpoint(self) -> None:
        """Make what has been committed independent of any file beside the ledger's own, as far as it can."""

    @abstractmethod
    def require_sound(self) -> None:
        """Look for damage in the parts that no command has read yet. It may read the whole ledger."""

    @abstractmethod
    def waiting_at_most(self, seconds: float) -> AbstractContextManager[None]:
        """Shorten the block's wait for a file that is locked, or for a server that is down."""

    @abstractmethod
    def up_since(self) -> float:
        """Return when the server started, as a timestamp. A file has always been there."""

    @abstractmethod
    def _begin(self) -> None: ...

    def _commit(self) -> None:
        self._run_checks()
        self._sql("COMMIT")

    def _roll_back(self) -> None:
        self._sql("ROLLBACK")

    def _run_checks(self) -> None:
        for check in self._checks:
            check()

    @abstractmethod
    def _sql(self, statement: str, *values: object) -> list[Any]: ...

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all of the block or none, to disk. An inner transaction joins the outer one."""
        with self.mutex:
            if self._undo is not None:
                yield
                return
            self._begin()
            self._undo, self._after, self._checks, self._witness = [], [], [], None
            try:
                if self.id:
                    self._require_in_service()
                yield
                self._commit()
            except BaseException:
                with suppress(LedgerError):
                    self._roll_back()
                for undo in self._undo:
                    undo()
                raise
            finally:
                self._undo = None
            with ExitStack() as actions:  # One that fails does not keep the others from running.
                for action in reversed(self._after):
                    actions.callback(action)

    @property
    def in_transaction(self) -> bool:
        return self._undo is not None

    def before_commit(self, check: Callable[[], None]) -> None:
        """Call `check` at the last moment at which the open transaction can be undone. It must not use the ledger."""
        self._checks.append(check)

    def on_commit(self, action: Callable[[], None]) -> None:
        """Call `action` once the open transaction has committed."""
        self._after.append(action)

    def on_rollback(self, undo: Callable[[], None]) -> None:
        """Call `undo` if the open transaction does not commit."""
        if self._undo is not None:
            self._undo.append(undo)

    def unusable(self, why: object) -> LedgerError:
        why = why.strerror if isinstance(why, OSError) else why
        return LedgerError(
            f"The ledger {self.name} cannot be used: {why}. Nothing runs without it.", NextCommand("doctor")
        )

    def _version(self) -> int:
        if not self._has_tables():
            return 0
        if not (version := self.meta("version")).isdecimal():
            raise self.unusable(f"it does not say which format it has. {RESTORE}")
        return int(version)

    def _prepare(self) -> None:
        """Make the tables, or bring them up to this version, in one transaction."""
        if self._version() < len(MIGRATIONS):
            with self.transaction():
                if (version := self._version()) == 0:
                    self._sql("CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
                    self.set_meta("id", f"L-{secrets.token_hex(16)}")
                for statement in (statement for migration in MIGRATIONS[version:] for statement in migration):
                    self._sql(statement.format_map(self.TYPES))
                self.set_meta("version", str(max(version, len(MIGRATIONS))))
        self.lease_seconds = float(self.meta("lease_seconds") or LEASE_SECONDS)
        self.id = self.meta("id")
        self._require_in_service()

    def _require_in_service(self) -> None:
        meta = dict(self._sql("SELECT key, value FROM meta"))
        if meta.get("version") != str(len(MIGRATIONS)):
            raise self.unusable(f"it has format {meta.get('version')}, which needs a newer nbgate")
        if self._moving:
            return
        if meta.get("retired"):
            raise self.unusable(f"it was moved to {meta['retired']}. Name that in nbgate.toml or NBGATE_LEDGER")
        if meta.get("arriving") or meta.get("id") != self.id:
            raise self.unusable("another ledger is being copied into it. Run `nbgate ledger copy` to its end")

    def meta(self, key: str) -> str:
        return str(self._one("SELECT value FROM meta WHERE key = ?", key) or "")

    def set_meta(self, key: str, value: str) -> None:
        self._sql(
            "INSERT INTO meta (key, value) VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = ?", key, value, value
        )

    def count(self, table: str) -> int:
        return int(self._one(f"SELECT count(*) FROM {table}"))

    def rows(self, table: str) -> Iterator[Sequence[object]]:
        """Yield a whole table, reading a page at a time."""
        columns, order = TABLES[table]
        keys, last, after = order.count(",") + 1, (), ""
        while page := self._sql(
            f"SELECT {order}, {columns} FROM {table} {after} ORDER BY {order} LIMIT {_PAGE_ROWS}", *last
        ):
            yield from (row[keys:] for row in page)
            last, after = page[-1][:keys], f"WHERE ({order}) > ({', '.join('?' * keys)})"

    def replace_rows(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        self._sql(f"DELETE FROM {table}")
        for row in rows:
            self._sql(f"INSERT INTO {table} ({TABLES[table][0]}) VALUES ({', '.join('?' * len(row))})", *row)

    def _one(self, statement: str, *values: object) -> Any:
        rows = self._sql(statement, *values)
        return rows[0][0] if rows else None

    def append(self, journal: str, seq: int, line: bytes) -> None:
        self._sql("INSERT INTO events (journal, seq, line) VALUES (?, ?, ?)", journal, seq, line)
        self._witness = "SELECT 1 FROM events WHERE journal = ? AND seq = ? AND line = ?", (journal, seq, line)

    def event_count(self, journals: Sequence[str]) -> int:
        """Return how many events these journals hold together."""
        return int(
            self._one(f"SELECT count(*) FROM events WHERE journal IN ({', '.join('?' * len(journals))})", *journals)
        )

    def lines(self, journal: str, start: int = 0) -> list[bytes]:
        rows = self._sql("SELECT line FROM events WHERE journal = ? AND seq >= ? ORDER BY seq", journal, start)
        return [self._bytes(line) for (line,) in rows]

    def put(self, name: str, data: bytes) -> None:
        if self._one("SELECT 1 FROM blobs WHERE name = ?", name) is None:
            with self.transaction():
                self._sql("INSERT INTO blobs (name, data) VALUES (?, ?) ON CONFLICT DO NOTHING", name, data)

    def get(self, name: str) -> bytes:
        data = self._one("SELECT data FROM blobs WHERE name = ?", name)
        if data is None:
            raise LedgerError(f"The ledger has lost the value {name}. {RESTORE}.")
        return self._bytes(data)

    def _bytes(self, value: object) -> bytes:
        """Return a column's value as bytes. An edit by hand may leave text in SQLite, and the digests judge it."""
        if isinstance(value, str):
            return value.encode()
        if not isinstance(value, bytes):
            raise self.unusable(f"it is damaged. {RESTORE}")
        return value

    def resolve(self, prefix: str, noun: str) -> str:
        """Return the one id that starts so. `noun` is "run" or "request". Raises BadInput."""
        table, letter = {"run": ("runs", "R-"), "request": ("requests", "P-")}[noun]
        digits = prefix.strip().lower().removeprefix(letter.lower())
        rows = []
        if digits and all(char in "0123456789abcdef" for char in digits):
            start = letter + digits
            rows = self._sql(f"SELECT id FROM {table} WHERE id >= ? AND id < ? LIMIT 5", start, start + "g")
        if len(rows) > 1:
            raise BadInput(f"{prefix} is ambiguous: {', '.join(row[0] for row in rows)}. Give more of it.")
        if not rows:
            raise BadInput(
                f"There is no {noun} {prefix} in this ledger, {self.name}. A {noun}'s id starts with {letter}. "
                "If its runbook has a policy of its own, add --config with that nbgate.toml.",
                NextCommand("pending") if noun == "request" else NextCommand("status"),
            )
        return str(rows[0][0])

    def add_run(self, run: str, root: str) -> None:
        self._sql("INSERT INTO runs (id, root) VALUES (?, ?)", run, root)

    def chain(self, root: str) -> list[str]:
        return [run for (run,) in self._sql("SELECT id FROM runs WHERE root = ? ORDER BY n", root)]

    def recent_runs(self, most: int) -> list[str]:
        return [run for (run,) in self._sql("SELECT id FROM runs ORDER BY n DESC LIMIT ?", most)]

    def set_head(self, root: str, run: str) -> None:
        self._sql("UPDATE runs SET head = ? WHERE id = ?", run, root)

    def head(self, root: str) -> str:
        """Return the last run of the chain that started a step, or ""."""
        return str(self._one("SELECT head FROM runs WHERE id = ?", root) or "")

    def add_request(self, request: str, key: str, runbook: str, expires: datetime) -> None:
        self._sql(
            "INSERT INTO requests (id, key, runbook, open_until) VALUES (?, ?, ?, ?)",
            *(request, key, runbook, expires.timestamp()),
        )

    def recent_requests(self, runbook: str, most: int) -> list[str]:
        rows = self._sql("SELECT id FROM requests WHERE runbook = ? ORDER BY n DESC LIMIT ?", runbook, most)
        return [request for (request,) in rows]

    def close_request(self, request: str) -> None:
        self._sql("UPDATE requests SET open_until = -1 WHERE id = ?", request)

    def unsettled_requests(self, runbook: str) -> list[str]:
        """Return those that the first release took off the open list, as it also did when it approved one.

        It marked them with 0. `close_request` marks with -1, which says that a request grants nothing any more.
        """
        rows = self._sql("SELECT id FROM requests WHERE runbook = ? AND open_until = 0 ORDER BY n", runbook)
        return [request for (request,) in rows]

    def keep_request_until(self, request: str, lapses: datetime) -> None:
        self._sql("UPDATE requests SET open_until = ? WHERE id = ?", lapses.timestamp(), request)

    def latest_request(self, key: str) -> str:
        return next(iter(self.requests_with_key(key, 1)), "")

    def requests_with_key(self, key: str, most: int) -> list[str]:
        """Return the last requests for the same thing, newest first."""
        rows = self._sql("SELECT id FROM requests WHERE key = ? ORDER BY n DESC LIMIT ?", key, most)
        return [request for (request,) in rows]

    def open_requests(self) -> list[str]:
        """Return the requests that may still be approved or spent, oldest first."""
        rows = self._sql("SELECT id, n FROM requests WHERE open_until >= ?", self.now().timestamp())
        return [request for request, _ in sorted(rows, key=lambda row: row[1])]

    def set_lease(self, lease: Lease) -> None:
        self._sql(
            "INSERT INTO leases (run, host, pid, born, beat) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (run) DO UPDATE SET beat = excluded.beat",
            *(lease.run, lease.host, lease.pid, lease.born, lease.beat),
        )

    def renew_lease(self, run: str) -> None:
        self._sql("UPDATE leases SET beat = ? WHERE run = ?", self.now().timestamp(), run)

    def hold_lease(self, run: str) -> None:
        """Keep the lease from being renewed until the open transaction ends."""
        self._sql("UPDATE leases SET beat = beat WHERE run = ?", run)

    def drop_lease(self, run: str) -> None:
        self._sql("DELETE FROM leases WHERE run = ?", run)

    def lease(self, run: str) -> Lease | None:
        rows = self._sql("SELECT run, host, pid, born, beat FROM leases WHERE run = ?", run)
        return Lease(*rows[0]) if rows else None

    def leased_runs(self) -> list[str]:
        return [run for (run,) in self._sql("SELECT run FROM leases")]

    def lock_holder(self, name: str) -> str:
        """Return the first run of the chain that holds the lock, or ""."""
        return str(self._one("SELECT root FROM locks WHERE name = ?", name) or "")

    def lock_holders(self) -> list[str]:
        return [root for (root,) in self._sql("SELECT DISTINCT root FROM locks")]

    def take_locks(self, names: Sequence[str], root: str) -> None:
        for name in names:
            self._sql("INSERT INTO locks (name, root) VALUES (?, ?) ON CONFLICT DO NOTHING", name, root)

    def drop_locks(self, root: str) -> None:
        self._sql("DELETE FROM locks WHERE root = ?", root)

    def set_mark(self, name: str, value: str) -> None:
        """Store a value under a name, for a later look-up. No grant depends on a mark."""
        self._sql(
            "INSERT INTO marks (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            *(name, value),
        )

    def mark(self, name: str) -> str:
        return str(self._one("SELECT value FROM marks WHERE name = ?", name) or "")

    def last_seal(self) -> tuple[int, str]:
        """Return the last seal's number and digest; (0, "") in a new ledger."""
        rows = self._sql("SELECT number, digest FROM seals ORDER BY number DESC LIMIT 1")
        return (rows[0][0], rows[0][1]) if rows else (0, "")

    def add_seal(self, number: int, run: str, events: int, seal: str) -> None:
        self._sql(
            "INSERT INTO seals (number, run, events, digest, seal) VALUES (?, ?, ?, ?, ?)",
            *(number, run, events, digest(seal), seal),
        )
        self._witness = "SELECT 1 FROM seals WHERE number = ? AND digest = ?", (number, digest(seal))

    def seal_of(self, run: str, events: int) -> str:
        """Return the seal over the run's first `events` events, or ""."""
        return str(self._one("SELECT seal FROM seals WHERE run = ? AND events = ?", run, events) or "")

    def _paged(self, table: str, key: str, column: str) -> Iterator[tuple[int, str]]:
        query = f"SELECT {key}, {column} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_PAGE_ROWS}"
        last = 0
        while rows := self._sql(query, last):
            yield from rows
            last = rows[-1][0]

    def all_runs(self) -> Iterator[str]:
        """Return every run's id, oldest first."""
        return (run for _, run in self._paged("runs", "n", "id"))

    def all_seals(self) -> Iterator[tuple[int, str]]:
        """Yield each seal after its number, in order."""
        return self._paged("seals", "number", "seal")

    def first_seal_of(self, run: str) -> str:
        """Return the run's earliest seal, or ""."""
        return str(self._one("SELECT seal FROM seals WHERE run = ? ORDER BY events LIMIT 1", run) or "")

    def last_seal_of(self, run: str) -> str:
        """Return the seal that covers most of the run, or ""."""
        return str(self._one("SELECT seal FROM seals WHERE run = ? ORDER BY events DESC LIMIT 1", run) or "")
