"""Holding still, and killing, a kernel and the programs of the step that it is running."""

import contextlib
import os
from collections.abc import Iterator

import psutil

from nbgate.runs import leases

_SPARED = {"nbgate-keeper", "nbgate-watchdog"}  # They clean up after a kernel, and revoke its secrets.


class StepProcesses:
    """A kernel, and what it has started since `began`, a time by `leases.process_clock`.

    What an earlier step has started in a session of its own is meant to last, and is left alone.
    """

    def __init__(self, kernel: int, began: float) -> None:
        self._kernel, self._began = kernel, began
        self._found: list[psutil.Process] = []
        self._held: list[psutil.Process] = []  # Those that nobody else had stopped.

    def hold(self) -> None:
        """Stop them all. Each is stopped before its children are listed, so none is missed."""
        with contextlib.suppress(psutil.Error):
            kernel = psutil.Process(self._kernel)
            if os.getppid() == self._kernel:  # If not it has died, and its id may be another's by now.
                self._hold(kernel)

    def _hold(self, process: psutil.Process) -> None:
        with contextlib.suppress(psutil.Error):
            if process.status() != psutil.STATUS_STOPPED:
                process.suspend()
                self._held.append(process)
            self._found.append(process)
            for child in self._programs_of(process):
                self._hold(child)

    def _programs_of(self, parent: psutil.Process) -> Iterator[psutil.Process]:
        for child in parent.children():
            with contextlib.suppress(psutil.Error, OSError):
                is_new = (leases.born(child.pid) or 0) >= self._began
                is_spared = child.pid == os.getpid() or _SPARED.intersection(child.cmdline())
                if not is_spared and (is_new or os.getpgid(child.pid) == self._kernel):
                    yield child

    def kill(self) -> None:
        """Kill those that are held, the kernel last."""
        for process in reversed(self._found):
            with contextlib.suppress(psutil.Error):
                process.kill()

    def close(self) -> None:
        """Let those go on that `hold` has stopped."""
        for process in reversed(self._held):
            with contextlib.suppress(psutil.Error):
                process.resume()
