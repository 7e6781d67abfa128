"""Journals in a ledger, each with the state that its events add up to.

An event is written only after the core has admitted it, in a transaction that first reads what other
processes have added.
"""

import os
from abc import ABC, abstractmethod
from datetime import datetime
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from nbgate.core.canonical import canonical
from nbgate.core.control import Control
from nbgate.core.errors import LedgerError, RuleBroken
from nbgate.core.events import Claimed, Decided, Ended, Event, Noted, Requested, RequestEvent
from nbgate.core.grants import Grant
from nbgate.core.journal import VERSION, Chain, Entry
from nbgate.core.machine import Run
from nbgate.runs.home import Home

State = TypeVar("State")


class _Kept(msgspec.Struct):
    version: int
    event: Event


class _Journal(ABC, Generic[State]):
    def __init__(self, home: Home, journal_id: str) -> None:
        self.home = home
        self.id = journal_id
        self._forget()

    def _forget(self) -> None:
        self.chain = Chain(self.id)
        self._state: State | None = None
        self._last_at: datetime | None = None

    @abstractmethod
    def _fold(self, state: State | None, entry: Entry) -> State: ...

    def _take(self, line: bytes) -> None:
        try:
            entry = self.chain.follow(line)
            self._state, self._last_at = self._fold(self._state, entry), entry.at
        except BaseException:
            self._forget()
            raise

    def sync(self) -> None:
        with self.home.ledger.mutex:
            for line in self.home.ledger.lines(self.id, self.chain.length):
                self._take(line)

    @property
    def exists(self) -> bool:
        self.sync()
        return self._state is not None

    @property
    def state(self) -> State:
        """As of the last `sync` or `record`. Do not keep it: a failed write replaces the object."""
        with self.home.ledger.mutex:
            if self._state is None:
                self.sync()
            if self._state is None:
                raise LedgerError(f"The ledger has no journal for {self.id}.")
            return self._state

    def record(self, *events: Event) -> None:
        """Raises RuleBroken or LedgerError, and then none of the events is recorded."""
        ledger = self.home.ledger
        with ledger.transaction():
            self.sync()
            ledger.on_rollback(self._forget)
            for event in events:
                now = ledger.now()
                line = self.chain.line_for(self.home.masker.mask_record(event), max(now, self._last_at or now))
                self._take(line)
                ledger.append(self.id, self.chain.length - 1, line)


class RequestJournal(_Journal[Grant]):
    def _forget(self) -> None:
        super()._forget()
        self.events: list[RequestEvent] = []

    def _fold(self, state: Grant | None, entry: Entry) -> Grant:
        event = entry.event
        if state is None and isinstance(event, Requested):
            state = Grant(event.request)
        elif state is not None and isinstance(event, Decided | Claimed | Ended):
            state.apply(event, entry.at)
        else:
            raise RuleBroken(f"The journal of {self.id} holds an event that is not a request's.")
        self.events.append(event)
        return state


class ControlJournal(_Journal[Control]):
    def _fold(self, state: Control | None, entry: Entry) -> Control:
        state = state or Control()
        state.apply(entry)
        return state


class RunJournal(_Journal[Run]):
    def __init__(self, home: Home, journal_id: str) -> None:
        super().__init__(home, journal_id)
        self._request: RequestJournal | None = None

    def _fold(self, state: Run | None, entry: Entry) -> Run:
        if state is None:
            return Run(entry)
        state.apply(entry)
        return state

    @property
    def spool(self) -> Path:
        return self.home.spool_path / f"{self.id}.jsonl"

    def keep(self, event: Event) -> bool:
        """Record what has happened already. If the ledger is down it is kept on disk, and the answer is False."""
        try:
            self.record(event)
        except LedgerError:
            self.spool.parent.mkdir(parents=True, exist_ok=True)
            with self.spool.open("ab") as file:
                file.write(canonical({"version": VERSION, "event": self.home.masker.mask_record(event)}) + b"\n")
                file.flush()
                os.fsync(file.fileno())
            return False
        return True

    def record(self, *events: Event) -> None:
        with self.home.ledger.transaction():
            if self.spool.exists():
                self._catch_up()
            super().record(*events)

    def _catch_up(self) -> None:
        """What the run no longer admits, because it was given up for dead meanwhile, becomes a note."""
        spool = self.spool
        kept = [msgspec.json.decode(line, type=_Kept).event for line in spool.read_bytes().split(b"\n")[:-1]]
        mark = f"spooled:{self.id}:{spool.stat().st_mtime_ns}"  # In case the file outlives the commit.
        for event in [] if self.home.ledger.mark(mark) else kept:
            self.sync()
            late = Noted("nbgate", f"Reached the ledger late: {canonical(event).decode()}")
            super().record(late if self.state.failure or self.state.stop else event)
        self.home.ledger.set_mark(mark, "done")
        self.home.ledger.on_commit(lambda: spool.unlink(missing_ok=True))

    def request(self, request_id: str) -> RequestJournal:
        if self._request is None or self._request.id != request_id:
            self._request = RequestJournal(self.home, request_id)
        self._request.sync()
        return self._request

    def meet(self, request_id: str) -> Grant:
        """Copy what is new in the request's journal, and return the grant as this run knows it."""
        with self.home.ledger.mutex:
            if self._uncopied(request_id):
                with self.home.ledger.transaction():
                    self.sync()
                    self.record(*self._uncopied(request_id))
            return self.state.grants[request_id]

    def _uncopied(self, request_id: str) -> list[RequestEvent]:
        known = self.state.grants.get(request_id)
        copied = 1 + len(known.decisions + known.ignored) + bool(known.claimed_by) + bool(known.ending) if known else 0
        return self.request(request_id).events[copied:]
