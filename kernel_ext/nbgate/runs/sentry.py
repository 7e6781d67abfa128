"""The process that renews a run's lease, and ends a step whose run was given up for dead.

A thread could do neither while a step holds the interpreter's lock. It beats only while the kernel lives and is not
stopped. Most runs end before the first beat, so it imports nothing until then.

`heartbeat` writes to its standard input when a step begins or ends, and when the kernel wakes. It answers the last.
"""

import contextlib
import json
import os
import select
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbgate.ledger.base import Ledger

_BEATS_PER_LEASE = 12
_TICK_SECONDS = 0.1  # How soon it notices that the whole machine has slept during a step.
_RETRY_SECONDS = 0.5


class Sentry:
    """Watches over one run of one kernel."""

    def __init__(self, run: str, kernel: int, lease_seconds: float) -> None:
        self._run, self._kernel, self._lease_seconds = run, kernel, lease_seconds
        self._beat_seconds = lease_seconds / _BEATS_PER_LEASE
        self._address = os.environ["NBGATE_LEDGER"]
        self._ledger: Ledger | None = None
        self._step, self._began = "", 0.0
        self._unread, self._questions = b"", 0
        self._awake_at = time.time()  # When the kernel was last known not to sleep. This clock goes on in a suspend.

    def serve(self) -> None:
        """Beat until the kernel is gone."""
        due, ticked_at = time.monotonic() + self._beat_seconds, time.time()
        while self._listen(_TICK_SECONDS if self._step else max(due - time.monotonic(), 0)):
            if self._questions or time.monotonic() >= due or time.time() - ticked_at > self._beat_seconds:
                questions, self._questions = self._questions, 0
                self._round()
                os.write(1, b"." * questions)
                due = time.monotonic() + self._beat_seconds
            ticked_at = time.time()

    def _listen(self, seconds: float) -> bool:
        """Take in what the kernel has said. Returns False if it is gone; a fork of it may keep the pipe open."""
        while select.select([0], [], [], seconds)[0]:
            if not (data := os.read(0, 65536)):
                return False
            *lines, self._unread = (self._unread + data).split(b"\n")
            for message in map(json.loads, lines):
                if "woke" in message:
                    self._questions += 1
                else:
                    self._step, self._began = message["step"], message.get("began", 0)
            seconds = 0
        return os.getppid() == self._kernel

    def _round(self) -> None:
        """Beat once, and end the step if the run was given up. After a sleep the step is held until that is known."""
        from nbgate.runs import suspension
        from nbgate.runs.fencing import StepProcesses

        is_stopped = suspension.is_stopped(self._kernel)
        processes = StepProcesses(self._kernel, self._began)
        has_slept = time.time() - self._awake_at > self._lease_seconds / 2
        must_know = bool(self._step) and has_slept and not is_stopped
        with contextlib.closing(processes):
            if must_know:
                processes.hold()
            given_up = self._is_given_up(beat=not is_stopped)
            deadline = time.monotonic() + self._lease_seconds / 2
            while must_know and given_up is None and time.monotonic() < deadline:
                time.sleep(_RETRY_SECONDS)
                given_up = self._is_given_up(beat=True)
            if self._step and (given_up or (must_know and given_up is None)):
                processes.hold()
                if self._listen(0) and self._step:  # It may have ended meanwhile, and then the kernel says how.
                    try:
                        self._record_the_end(given_up=bool(given_up))
                    finally:
                        processes.kill()
        if not is_stopped:
            self._awake_at = time.time()

    def _is_given_up(self, *, beat: bool) -> bool | None:
        """Renew the lease if `beat`, and tell whether the run was given up in a step. None if the ledger is down."""
        from nbgate.core.errors import LedgerError
        from nbgate.ledger.moving import open_ledger
        from nbgate.runs import leases

        try:
            if "://" not in self._address and not os.path.exists(self._address):  # noqa: PTH110 - it never raises.
                return None  # Opening it would make a new one.
            ledger = self._ledger = self._ledger or open_ledger(self._address)
            with ledger.waiting_at_most(self._beat_seconds if ledger.is_local else 0):
                if beat:
                    with contextlib.suppress(LedgerError):
                        ledger.renew_lease(self._run)
                return bool(self._step and leases.silent_executor(ledger, self._run))
        except LedgerError:
            return None
        finally:
            if self._ledger and self._ledger.is_local:  # The last process to close the file tidies it up.
                self._ledger.close()
                self._ledger = None

    def _record_the_end(self, *, given_up: bool) -> None:
        from nbgate.core.model.events import Noted
        from nbgate.runs.home import Home
        from nbgate.runs.journals import RunJournal

        home = Home()
        home.address = self._address
        journal = RunJournal(home, self._run)
        ended = f"so it was killed in step {self._step}, with that step's programs."
        if given_up:
            text = f"The executor was still alive after this run was given up for dead, {ended}"
            journal.note_late_end(f"{text} Until then the step may have gone on making changes.")
        else:
            journal.put_in_spool(Noted("nbgate", f"The executor slept and then could not reach the ledger, {ended}"))
        home.close()


if __name__ == "__main__":
    Sentry(sys.argv[1], int(sys.argv[2]), float(sys.argv[3])).serve()
