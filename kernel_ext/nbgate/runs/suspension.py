"""Noticing that a run's runner is suspended, as by Ctrl-Z, or that its own kernel has been.

A kernel has a session of its own, so the terminal does not stop it. SIGSTOP cannot be caught either, so the runner does
not tell the kernel: the kernel looks at the runner's process.
"""

import contextlib
import os
import signal
from collections.abc import Callable

RUNNERS_VARIABLE = "NBGATE_RUNNERS"
_runners: list[str] = []  # The ids of the processes that this kernel works for. An automatic rollback has two.
_wakings = 0


def watch() -> None:
    """In a kernel: learn who has started it, and count its own wakings from now on."""
    _runners[:] = (os.environ.pop(RUNNERS_VARIABLE, "") or os.environ.get("JPY_PARENT_PID", "")).split()
    on_waking(lambda: None)


def on_waking(action: Callable[[], None]) -> None:
    """From now on, count each waking and call `action`. Python does that before the main thread's next instruction."""

    def handle(*_: object) -> None:
        note_waking()
        action()

    signal.signal(signal.SIGCONT, handle)
    signal.siginterrupt(signal.SIGCONT, False)  # C code in a step may not expect its system call to be broken off.


def for_a_runner() -> dict[str, str]:
    """Return the variables with which a command that this kernel starts is suspended along with it."""
    return {RUNNERS_VARIABLE: " ".join(_runners)} if _runners else {}


def for_a_kernel() -> dict[str, str]:
    """Return the variables with which a kernel knows this process as its runner."""
    return {RUNNERS_VARIABLE: " ".join([*os.environ.get(RUNNERS_VARIABLE, "").split(), str(os.getpid())])}


def is_stopped(pid: int) -> bool:
    """Tell whether a signal has stopped this process."""
    import psutil

    with contextlib.suppress(psutil.Error):
        return bool(psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    return False


def runner_is_stopped() -> bool:
    """Tell whether a process that this kernel works for is suspended."""
    return any(is_stopped(int(pid)) for pid in _runners if pid.isdecimal())


def note_waking() -> None:
    """Count that this process goes on after it was stopped."""
    global _wakings
    _wakings += 1


def wakings() -> int:
    """Return how often this process has gone on after it was stopped."""
    return _wakings
