"""Telling a live executor from a dead one."""

import math
import os
import socket
import sys
import time
from pathlib import Path

import msgspec

from nbgate.ledger.base import Lease, Ledger


def _machine() -> str:
    """Return a name that is equal only where process ids mean the same. Containers may share a host name."""
    try:
        return f"{socket.gethostname()} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return socket.gethostname()


def born(pid: int) -> float | None:
    """Return when a process started, by a clock that setting the time does not move. None if it is gone."""
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
    except psutil.Error:
        return None


def process_clock() -> float:
    """Return the time by the clock of `born`, which counts hundredths of a second."""
    now = time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.time()
    return math.floor(now * 100) / 100 - 0.001


def is_here(lease: Lease) -> bool:
    """Tell whether a lease is that of a process on this machine, whose death can be seen."""
    return lease.host == _machine()


def _process_lives(lease: Lease) -> bool:
    started = born(lease.pid)
    return started is not None and abs(started - lease.born) < 2


def alive(ledger: Ledger, run: str) -> bool:
    """Tell whether a run's executor lives. On this machine its process shows that, and elsewhere its heartbeat.

    Nobody can beat while the ledger's server is down, so after a restart each executor gets time to be heard again.
    """
    lease = ledger.lease(run)
    if lease is None:
        return False
    if is_here(lease):
        return _process_lives(lease)
    now = ledger.now().timestamp()
    return now - lease.beat < ledger.lease_seconds or now - ledger.up_since() < ledger.lease_seconds / 2


def note_silent(ledger: Ledger, lease: Lease) -> None:
    """Note that a run was given up in the middle of a step, though nobody saw its executor end."""
    ledger.set_mark(f"silent:{lease.run}", msgspec.json.encode(lease).decode())


def note_ended(ledger: Ledger, run: str) -> None:
    """Note that the step of such a run is now known to have ended."""
    if ledger.mark(f"silent:{run}"):
        ledger.set_mark(f"silent:{run}", "")


def silent_executor(ledger: Ledger, run: str) -> Lease | None:
    """Return the last lease of such a run, if its step may still be running."""
    if not (noted := ledger.mark(f"silent:{run}")):
        return None
    lease = msgspec.json.decode(noted, type=Lease)
    return None if is_here(lease) and not _process_lives(lease) else lease


def take(ledger: Ledger, run: str) -> None:
    """Record that this process is the run's executor."""
    ledger.set_lease(Lease(run, _machine(), os.getpid(), born(os.getpid()) or 0, ledger.now().timestamp()))
