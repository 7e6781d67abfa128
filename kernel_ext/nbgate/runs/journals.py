"""Journals in a ledger, each with the state that its events add up to.

An event is written only after the core has admitted it, in a transaction that first reads what other
processes have added.
"""

import contextlib
import logging
import os
from abc import ABC, abstractmethod
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from nbgate.core.canonical import canonical, digest
from nbgate.core.errors import LedgerError, LedgerLost, Reason, Refused, RuleBroken
from nbgate.core.model.events import (
    Claimed,
    Decided,
    Deviated,
    Ended,
    Event,
    Noted,
    Requested,
    RequestEvent,
    Reserved,
    Settled,
    ShellRan,
)
from nbgate.core.model.journal import Chain, Entry
from nbgate.core.run.control import Control
from nbgate.core.run.grants import CLOCK_SLACK, Grant
from nbgate.core.run.machine import Run
from nbgate.core.times import show_moment
from nbgate.core.wording import NextCommand
from nbgate.files import write_atomically
from nbgate.runs import leases
from nbgate.runs.home import Home

State = TypeVar("State")
_SPOOL_VERSION = 1
_log = logging.getLogger(__name__)


class _Kept(msgspec.Struct):
    version: int
    event: Event


def _late_result(settled: Settled) -> str:
    return (
        f"The executor was still alive when this run was given up for dead. Its step {settled.step} went on to its end "
        f"({settled.status}), perhaps beside a later run's steps."
    )


class _Journal(ABC, Generic[State]):
    def __init__(self, home: Home, journal_id: str) -> None:
        self.home = home
        self.id = journal_id
        self._forget()

    def _forget(self) -> None:
        self.chain = Chain(self.id)
        self._state: State | None = None
        self._last_at: datetime | None = None
        self._last_line = b""

    @abstractmethod
    def _fold(self, state: State | None, entry: Entry) -> State: ...

    def _masked(self, event: Event) -> Event:
        return self.home.masker.mask_record(event)

    def _take(self, line: bytes) -> None:
        try:
            entry = self.chain.follow(line)
            self._state, self._last_at, self._last_line = self._fold(self._state, entry), entry.at, line
        except BaseException:
            self._forget()
            raise

    def sync(self) -> None:
        ledger = self.home.ledger
        with ledger.mutex:
            known = self.chain.length
            lines = ledger.lines(self.id, max(known - 1, 0))
            if known and not (lines and lines.pop(0) == self._last_line):
                raise self.rewound()
            if lines:
                ledger.on_rollback(self._forget)
            for line in lines:
                self._take(line)

    def rewound(self) -> LedgerError:
        why = f"it has lost events of {self.id}, as if an older copy had been put in its place"
        return self.home.ledger.unusable(why)

    @property
    def exists(self) -> bool:
        self.sync()
        return self._state is not None

    @property
    def state(self) -> State:
        """The state as of the last `sync` or `record`. Do not keep it: a failed write replaces it."""
        with self.home.ledger.mutex:
            if self._state is None:
                self.sync()
            if self._state is None:
                raise LedgerError(f"The ledger has no journal for {self.id}.", NextCommand("doctor"))
            return self._state

    def record(self, *events: Event) -> None:
        """Append events that the core admits. Raises Refused, and then none of them is recorded."""
        ledger = self.home.ledger
        with ledger.transaction():
            self.sync()
            ledger.on_rollback(self._forget)
            for event in events:
                now = ledger.now()
                at = max(now, self._last_at or now)
                # A journal's time never goes back, so it would stand still, and the grant would never lapse.
                if at - now > CLOCK_SLACK and isinstance(event, Reserved | Deviated):
                    raise Refused(
                        f"The clock was set back: it says {show_moment(now)}, and this run has an event of "
                        f"{show_moment(at)}. The grant's age is unknown, so nothing starts under it. "
                        "Correct the clock.",
                        code=Reason.CLOCK_SET_BACK,
                    )
                line = self.chain.line_for(self._masked(event), at)
                self._take(line)
                ledger.append(self.id, self.chain.length - 1, line)
                _log.debug("%s event %d: %s", self.id, self.chain.length - 1, type(event).__name__)


class RequestJournal(_Journal[Grant]):
    """One request's journal: its filing, the decisions on it, its claim and its end."""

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
    """The ledger's own journal: pinned policies and freezes."""

    def _fold(self, state: Control | None, entry: Entry) -> Control:
        state = state or Control()
        state.apply(entry)
        return state


class RunJournal(_Journal[Run]):
    """One run's journal, with a spool on disk for what happens while the ledger is down."""

    def __init__(self, home: Home, journal_id: str) -> None:
        super().__init__(home, journal_id)
        self._request: RequestJournal | None = None
        self._others: dict[str, RunJournal] = {}
        self._unwritten: list[bytes] = []  # Lines for the spool that the disk did not take.

    def _fold(self, state: Run | None, entry: Entry) -> Run:
        if state is None:
            return Run(entry)
        state.apply(entry)
        return state

    def _masked(self, event: Event) -> Event:
        """Leave a request as it was filed and signed, whatever this process has learnt since."""
        return event if isinstance(event, Requested) else super()._masked(event)

    @cached_property
    def spool(self) -> Path:
        return self.home.spool_path / f"{self.id}.jsonl"

    def keep(self, event: Event) -> bool:
        """Record what has happened already. If the ledger is down it is kept on disk, and the answer is False.

        If the disk fails too, the event waits in memory for the next write. For a step's result that raises
        LedgerLost; a step is neither broken off nor held up for the sake of a shell line's entry.
        """
        ledger = self.home.ledger
        if ledger.is_inherited:
            return False
        is_hurried = isinstance(event, ShellRan) and not ledger.is_local
        try:
            with ledger.waiting_at_most(0) if is_hurried else contextlib.nullcontext():
                self._record_even_if_late(event)
        except LedgerError as error:
            try:
                self.put_in_spool(event)
            except OSError as second:
                if isinstance(event, Settled):
                    raise LedgerLost(
                        f"Step {event.step} has ended ({event.status}), and that can be written neither to the "
                        f"ledger nor to {self.spool} ({second.strerror}). No further step starts. {error.reason}",
                        NextCommand("status", (self.id,), note="once that is put right"),
                    ) from None
            return False
        return True

    def _record_even_if_late(self, event: Event) -> None:
        """Record an event. The result of a step whose run was given up meanwhile becomes a note, and raises Refused."""
        try:
            self.record(event)
        except RuleBroken as error:
            if error.code is not Reason.RUN_CLOSED or not isinstance(event, Settled):
                raise
            self.note_late_end(text := _late_result(event))
            raise Refused(text, NextCommand("status", (self.id,)), code=Reason.TAKEN_OVER) from None

    def note_late_end(self, text: str) -> None:
        """Record how a step ended after its run was given up for dead, also in the chain's runs that are at work."""
        ledger = self.home.ledger
        with ledger.transaction():
            self.record(Noted("nbgate", text))
            leases.note_ended(ledger, self.id)
            for run in self.chain_runs():
                if run.id != self.id and not run.stop:
                    self._others[run.id].record(Noted("nbgate", f"Of run {self.id}: {text}"))

    def put_in_spool(self, event: Event) -> None:
        """Keep an event on disk until the ledger is back. Raises OSError, and then it is kept in memory."""
        self._unwritten.append(canonical({"version": _SPOOL_VERSION, "event": self._masked(event)}))
        self.spool.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.spool, b"\n".join([*self._spooled(), *self._unwritten, b""]))
        self._unwritten = []

    def record(self, *events: Event) -> None:
        with self.home.ledger.transaction():
            if os.path.exists(self.spool):  # noqa: PTH110 - Path.exists raises in a folder that cannot be read.
                self._take_spool()
            if unwritten := self._unwritten:
                self._unwritten = []
                self.home.ledger.on_rollback(lambda: self._unwritten.extend(unwritten))
                self._catch_up(unwritten)
            super().record(*events)

    def _spooled(self) -> list[bytes]:
        return self.spool.read_bytes().splitlines() if self.spool.exists() else []

    def _take_spool(self) -> None:
        ledger, spool = self.home.ledger, self.spool
        try:
            lines = self._spooled()
        except OSError as error:
            raise LedgerError(f"{spool} holds events of run {self.id}, and cannot be read: {error.strerror}.") from None
        mark = f"spooled:{self.id}:{digest(b''.join(lines))}"  # In case the file outlives the commit.
        if not ledger.mark(mark):
            self._catch_up(lines)
            ledger.set_mark(mark, "done")

        def remove() -> None:
            with contextlib.suppress(OSError):
                spool.unlink()

        ledger.on_commit(remove)

    def _catch_up(self, lines: list[bytes]) -> None:
        """Record spooled events. One that is damaged, or comes after the run was given up for dead, becomes a note."""
        for line in lines:
            self.sync()
            with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, RuleBroken):
                event = msgspec.json.decode(line, type=_Kept).event
                if isinstance(event, Noted) or not (self.state.failure or self.state.stop):
                    super().record(event)
                    continue
                if isinstance(event, Settled) and self.state.stop:
                    super().record(Noted("nbgate", _late_result(event)))
                    leases.note_ended(self.home.ledger, self.id)
                    continue
            super().record(Noted("nbgate", f"Reached the ledger late: {line.decode(errors='replace')}"))

    def request(self, request_id: str) -> RequestJournal:
        if self._request is None or self._request.id != request_id:
            self._request = RequestJournal(self.home, request_id)
        self._request.sync()
        return self._request

    def chain_runs(self) -> list[Run]:
        """Return every run of this one's chain, oldest first."""
        return [self.state_of(one) for one in self.home.ledger.chain(self.state.root)]

    def state_of(self, run_id: str) -> Run:
        """Return this run, or another as it stands now. Of a journal that was read before, only the news is read."""
        if run_id == self.id:
            return self.state
        if run_id not in self._others:
            self._others[run_id] = RunJournal(self.home, run_id)
        self._others[run_id].sync()
        return self._others[run_id].state

    def copy_request(self, request_id: str) -> Grant:
        """Copy what is new in the request's journal, and return the grant as this run knows it."""
        with self.home.ledger.mutex:
            if self._uncopied(request_id):
                with self.home.ledger.transaction():
                    self.sync()
                    self.record(*self._uncopied(request_id))
            return self.state.grants[request_id]

    def copy_late_denial(self, request_id: str) -> bool:
        """Copy the denial of a request that this run asked with and left unspent when it stopped. Tells if it did."""
        known = self.state.grants.get(request_id)
        if not (self.state.stop and known) or known.denial or known.ending or known.claimed_by:
            return False
        grant = self.request(request_id).state
        if grant.claimed_by or not grant.denial:
            return False
        self.copy_request(request_id)
        return True

    def _uncopied(self, request_id: str) -> list[RequestEvent]:
        known = self.state.grants.get(request_id)
        copied = 0
        if known:
            copied = 1 + len(known.decisions) + len(known.ignored)  # The first event is the filing.
            if known.claimed_by:
                copied += 1
            if known.ending:
                copied += 1
        return self.request(request_id).events[copied:]
