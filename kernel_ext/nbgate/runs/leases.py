"""Telling a live executor from a dead one."""

import contextlib
import os
import socket
import threading
from pathlib import Path

from nbgate.core.errors import LedgerError
from nbgate.ledger.base import Lease, Ledger

BEAT_SECONDS = 5
SILENT_SECONDS = 60


def _machine() -> str:
    """Return a name that is equal only where process ids mean the same. Containers may share a host name."""
    try:
        return f"{socket.gethostname()} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return socket.gethostname()


def _born(pid: int) -> float | None:
    """Return when a process started, by a clock that setting the time does not move. None if it is gone."""
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
    except psutil.Error:
        return None


def alive(ledger: Ledger, run: str) -> bool:
    """Tell whether a run's executor lives. On this machine its process shows that, and elsewhere its heartbeat."""
    lease = ledger.lease(run)
    if lease is None:
        return False
    if lease.host == _machine():
        born = _born(lease.pid)
        return born is not None and abs(born - lease.born) < 2
    return ledger.now().timestamp() - lease.beat < SILENT_SECONDS


def take(ledger: Ledger, run: str) -> None:
    """Record that this process is the run's executor."""
    ledger.set_lease(Lease(run, _machine(), os.getpid(), _born(os.getpid()) or 0, ledger.now().timestamp()))


def keep_beating(ledger: Ledger, run: str) -> threading.Event:
    """Renew the lease in the background until the returned event is set."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with contextlib.suppress(LedgerError), ledger.transaction():
                ledger.renew_lease(run)

    threading.Thread(target=beat, name="nbgate-heartbeat", daemon=True).start()
    return done
