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
import threading
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbgate.ledger.base import Ledger

_BEATS_PER_LEASE = 12
_TICK_SECONDS = 0.1  # How soon it notices that the whole machine has slept during a step.
_RETRY_SECONDS = 0.5


class _SleepWatch:
    """Measures how long the machine, or the kernel alone, has stood still. A slow ledger does not count as that."""

    def __init__(self, tick_seconds: float) -> None:
        self._ticked_at = time.time()  # This clock goes on while the machine sleeps.
        self._longest = 0.0
        self._stopped_at: float | None = None
        threading.Thread(target=self._tick, args=(tick_seconds,), daemon=True).start()

    def _tick(self, seconds: float) -> None:
        while True:
            time.sleep(seconds)
            self._longest, self._ticked_at = max(self._longest, time.time() - self._ticked_at), time.time()

    @property
    def longest(self) -> float:
        """The longest stretch since `forget`, in seconds."""
        now = time.time()
        return max(now - self._ticked_at, self._longest, now - (self._stopped_at or now))

    def note_stopped(self) -> None:
        self._stopped_at = self._stopped_at or time.time()

    def forget(self) -> None:
        self._longest, self._ticked_at, self._stopped_at = 0.0, time.time(), None


class Sentry:
    """Watches over one run of one kernel."""

    def __init__(self, run: str, kernel: int, lease_seconds: float) -> None:
        self._run, self._kernel, self._lease_seconds = run, kernel, lease_seconds
        self._beat_seconds = lease_seconds / _BEATS_PER_LEASE
        self._address = os.environ["NBGATE_LEDGER"]
        self._ledger: Ledger | None = None
        self._step, self._began = "", 0.0
        self._unread, self._questions = b"", 0
        self._sleep = _SleepWatch(self._beat_seconds)

    def serve(self) -> None:
        """Beat until the kernel is gone."""
        due, turned_at = time.monotonic() + self._beat_seconds, time.time()
        while self._listen(_TICK_SECONDS if self._step else max(due - time.monotonic(), 0)):
            if self._questions or time.monotonic() >= due or time.time() - turned_at > self._beat_seconds:
                questions, self._questions = self._questions, 0
                self._round()
                os.write(1, b"." * questions)
                due = time.monotonic() + self._beat_seconds
            turned_at = time.time()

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
        if is_stopped:
            self._sleep.note_stopped()
        processes = StepProcesses(self._kernel, self._began)
        with contextlib.closing(processes):
            given_up = None if self._must_know(is_stopped=is_stopped) else self._is_given_up(beat=not is_stopped)
            is_doubtful = given_up is None and self._must_know(is_stopped=is_stopped)  # It may have slept just now.
            if is_doubtful:
                processes.hold()
                given_up = self._keep_asking()
            if self._step and (given_up or (is_doubtful and given_up is None)):
                processes.hold()
                if self._listen(0) and self._step:  # It may have ended meanwhile, and then the kernel says how.
                    try:
                        self._record_the_end(given_up=bool(given_up))
                    finally:
                        processes.kill()
        if not is_stopped and (given_up is not None or not self._must_know(is_stopped=False)):
            self._sleep.forget()

    def _must_know(self, *, is_stopped: bool) -> bool:
        """Tell whether a step is going on after so long a sleep that its run may have been given up."""
        return bool(self._step) and not is_stopped and self._sleep.longest > self._lease_seconds / 2

    def _keep_asking(self) -> bool | None:
        """Wait for the ledger, since a machine's network comes back a little after the machine does."""
        deadline = time.monotonic() + self._lease_seconds / 2
        while (given_up := self._is_given_up(beat=True)) is None and time.monotonic() < deadline:
            time.sleep(_RETRY_SECONDS)
        return given_up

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
