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

BEATS_PER_LEASE = 12
_TICK_SECONDS = 0.1  # How soon it notices that the whole machine has slept during a step.
_RETRY_SECONDS = 0.5


class _SleepWatch:
    """Measures how long the machine, or the kernel alone, has stood still. A slow ledger does not count as that."""

    def __init__(self, tick_seconds: float, since: float) -> None:
        self._ticked_at = since  # By `time.time`, which goes on while the machine sleeps.
        self._longest = 0.0
        self._stopped_at: float | None = None
        self._mutex = threading.RLock()
        threading.Thread(target=self._keep_ticking, args=(tick_seconds,), daemon=True).start()

    def _keep_ticking(self, seconds: float) -> None:
        while True:
            time.sleep(seconds)
            self._tick()

    def _tick(self) -> None:
        with self._mutex:
            now = time.time()
            self._longest = max(self._longest, now - (self._stopped_at or self._ticked_at))
            self._ticked_at = now

    def note_stopped(self) -> None:
        self._stopped_at = self._stopped_at or self._ticked_at

    def take_longest(self) -> float:
        """Return the longest stretch since the last call, in seconds."""
        with self._mutex:
            self._tick()
            longest, self._longest, self._stopped_at = self._longest, 0.0, None
            return longest


class Sentry:
    """Watches over one run of one kernel, from the moment `since`: the machine may sleep while this process starts."""

    def __init__(self, run: str, kernel: int, lease_seconds: float, since: float) -> None:
        self._run, self._kernel, self._lease_seconds = run, kernel, lease_seconds
        self._beat_seconds = lease_seconds / BEATS_PER_LEASE
        self._address = os.environ["NBGATE_LEDGER"]
        self._ledger: Ledger | None = None
        self._step, self._began = "", 0.0
        self._unread, self._questions = b"", 0
        self._sleep = _SleepWatch(self._beat_seconds, since)

    def serve(self) -> None:
        """Beat until the kernel is gone."""
        due, turned_at = time.monotonic() + self._beat_seconds, time.time()
        while self._listen(_TICK_SECONDS if self._step else max(due - time.monotonic(), 0)):
            earlier, turned_at = turned_at, time.time()
            if self._questions or time.monotonic() >= due or turned_at - earlier > self._beat_seconds:
                questions, self._questions = self._questions, 0
                self._round()
                os.write(1, b"." * questions)
                due = time.monotonic() + self._beat_seconds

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
        """Beat once, and end the step if the run was given up. After a sleep the step is held until that is known.

        A sleep in the middle of a round is left for the next, since this one's answer may be from before it.
        """
        from nbgate.runs import suspension
        from nbgate.runs.fencing import StepProcesses

        if is_stopped := suspension.is_stopped(self._kernel):
            self._sleep.note_stopped()
        has_slept = not is_stopped and self._sleep.take_longest() > self._lease_seconds / 2
        self._listen(0)  # A step may have begun since it last listened, and before that sleep.
        with contextlib.closing(StepProcesses(self._kernel, self._began)) as processes:
            if self._step and has_slept:
                processes.hold()
                given_up = self._keep_asking()
                must_end = given_up is not False
            else:
                given_up = self._is_given_up(beat=not is_stopped)
                must_end = given_up is True
            if must_end:
                processes.hold()
                if self._listen(0) and self._step:  # It may have ended meanwhile, and then the kernel says how.
                    try:
                        self._record_the_end(given_up=bool(given_up))
                    finally:
                        processes.kill()

    def _keep_asking(self) -> bool | None:
        """Wait for the ledger, since a machine's network comes back a little after the machine does."""
        if self._ledger:
            self._ledger.close()  # The connection from before the sleep may lead nowhere, and take long to say so.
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
    Sentry(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), float(sys.argv[4])).serve()
