"""A run's heartbeat, as its kernel sees it. The beats come from a process of their own, `sentry`."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

from nbgate.core.errors import LedgerError
from nbgate.runs import leases, suspension
from nbgate.runs.home import Home
from nbgate.runs.sentry import BEATS_PER_LEASE

_beating: list["Heartbeat"] = []


class Heartbeat:
    """Keeps one run's lease alive until `end`, or until this process dies or is stopped."""

    def __init__(self, home: Home, run: str) -> None:
        self.run, self._home, self._owner = run, home, os.getpid()
        self._wakings = suspension.wakings()  # As of the sentry's last answer.
        self._process: subprocess.Popen[bytes] | None = None
        self._start()
        _beating.append(self)

    def _start(self) -> None:
        arguments = [self.run, str(self._owner), str(self._home.ledger.lease_seconds), str(time.time())]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "nbgate.runs.sentry", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env={**os.environ, **self._home.environment},
            start_new_session=True,
        )
        threading.Thread(target=self._stand_in, args=(self._process,), name="nbgate-heartbeat", daemon=True).start()

    def _stand_in(self, sentry: "subprocess.Popen[bytes]") -> None:
        """If the sentry dies, or cannot start, beat in its place until the next step starts another."""
        sentry.wait()
        while self._process is sentry:
            ledger = self._home.ledger
            with contextlib.suppress(LedgerError), ledger.waiting_at_most(0):
                ledger.renew_lease(self.run)
            time.sleep(ledger.lease_seconds / BEATS_PER_LEASE)

    def end(self) -> None:
        """Stop beating."""
        if self in _beating:
            _beating.remove(self)
            self._end_process()

    def _end_process(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()

    def _tell(self, **message: object) -> None:
        if self._process and self._process.stdin and os.getpid() == self._owner:
            with contextlib.suppress(OSError):
                self._process.stdin.write(json.dumps(message).encode() + b"\n")

    def _wait_for_leave(self) -> None:
        """Hold the main thread until the sentry has seen that the run is still this kernel's. If not, it kills."""
        self._wakings = suspension.wakings()
        if self._process and self._process.stdout and os.getpid() == self._owner:
            self._tell(woke=True)
            os.read(self._process.stdout.fileno(), 1)

    @contextlib.contextmanager
    def guarding(self, step: str) -> Iterator[None]:
        """Have the block, which runs a step's code, ended should the run be given up for dead meanwhile."""
        if self._process and self._process.poll() is not None:
            self._end_process()
            self._start()
        if self._process is None:
            yield
            return
        self._tell(step=self._home.masker.mask(step), began=leases.process_clock())
        suspension.on_waking(self._wait_for_leave)
        try:
            if self._wakings != suspension.wakings():
                self._wait_for_leave()
            yield
        finally:
            suspension.on_waking(lambda: None)
            self._tell(step="")


def guarding(run: str, step: str) -> contextlib.AbstractContextManager[None]:
    """Guard a step with the heartbeat that this process has for the run."""
    heartbeat = next((one for one in reversed(_beating) if one.run == run), None)
    return heartbeat.guarding(step) if heartbeat else contextlib.nullcontext()
