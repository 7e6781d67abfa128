"""Signals. They stop a cell's own code at once, and never the gate's, so no record is left half-written."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from types import FrameType
from typing import Any

from nbgate.execution.forks import exit_child
from nbgate.execution.watchdog import tied_to_kernel

_REPEAT_SECONDS = 5  # Code that swallows the timeout gets it again.
_SOON_SECONDS = 0.01


class CellTimeout(BaseException):
    """A cell ran out of time. This is no Exception, so that a retry loop in the cell does not catch it."""


class Interrupts:
    """Takes SIGINT, SIGTERM and the timeout's alarm while a cell is handled."""

    def __init__(self) -> None:
        self.pending = False  # An interrupt has arrived during this cell.
        self.terminated = False
        self._pid = os.getpid()
        self._loop = asyncio.get_running_loop()
        self._wake = asyncio.Event()
        self._task: asyncio.Task[Any] | None = None
        self._stopped_by: BaseException | None = None
        self._time_left: float | None = None  # Of the timeout, while its alarm is lent to repeat an interrupt.

    @contextlib.contextmanager
    def handled(self) -> Iterator[None]:
        """Take the signals in the block. SIGTERM still ends the process, once the block is over."""
        self.pending = False
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)
        earlier = [signal.signal(number, self._on_signal) for number in numbers]
        try:
            yield
        finally:
            for number, handler in zip(numbers, earlier, strict=True):
                signal.signal(number, handler)
            if self.terminated:  # The run is sealed by now. The delay lets the reply out.
                self.terminated = False
                self._loop.call_later(0.5, signal.raise_signal, signal.SIGTERM)

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        if os.getpid() != self._pid:  # A forked worker has inherited this handler, and must end as any process would.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        timed_out = number == signal.SIGALRM
        if timed_out and self._time_left is not None:
            signal.setitimer(signal.ITIMER_REAL, self._time_left, _REPEAT_SECONDS)
            timed_out, self._time_left = False, None
        if not timed_out:
            self.pending = True
        if number == signal.SIGTERM:
            self.terminated = True
        self.wake()
        if self._task is not None:
            stop = CellTimeout() if timed_out else KeyboardInterrupt()
            self._stopped_by = self._stopped_by or stop
            if asyncio.current_task(self._loop) is self._task:
                raise stop
            self._loop.call_soon_threadsafe(self._task.cancel)

    @contextlib.contextmanager
    def _repeating_what_is_dropped(self) -> Iterator[None]:
        """Raise an interrupt again if it has landed in a `__del__` or a weakref's callback, where Python drops it."""
        earlier = sys.unraisablehook

        def hook(dropped: "sys.UnraisableHookArgs") -> None:
            if not (self._task and self.pending and isinstance(dropped.exc_value, KeyboardInterrupt)):
                earlier(dropped)
            elif self._time_left is None:  # Raised from here, it would be dropped too.
                self._time_left, _ = signal.setitimer(signal.ITIMER_REAL, _SOON_SECONDS, _REPEAT_SECONDS)

        sys.unraisablehook = hook
        try:
            yield
        finally:
            self._time_left = None
            if sys.unraisablehook is hook:  # Else the cell has set its own.
                sys.unraisablehook = earlier

    def wake(self) -> None:
        """End a `sleep` early. Any thread may call this."""
        self._loop.call_soon_threadsafe(self._wake.set)

    async def sleep(self, seconds: float) -> None:
        """Wait this long, or until a signal or `wake`."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._wake.wait(), seconds)
        self._wake.clear()

    async def run(self, body: Callable[[], Awaitable[None]], timeout: float) -> BaseException | None:
        """Run a cell's own code. Returns what ended it; an interrupt counts even if the code swallowed it."""

        async def in_this_process() -> None:
            try:
                await body()
            except BaseException as error:
                if os.getpid() != self._pid:
                    exit_child(error)
                raise
            if os.getpid() != self._pid:
                exit_child(None)

        async def guarded() -> BaseException | None:
            try:
                try:
                    self._task = asyncio.current_task()
                    if self.pending:
                        raise KeyboardInterrupt
                    signal.setitimer(signal.ITIMER_REAL, timeout, _REPEAT_SECONDS)
                    await in_this_process()
                finally:
                    self._task = None
            except BaseException as error:
                return error
            finally:
                self._task = None
                signal.setitimer(signal.ITIMER_REAL, 0)
            return None

        self._stopped_by = None
        with tied_to_kernel(), self._repeating_what_is_dropped():
            error = await asyncio.ensure_future(guarded())
        return self._stopped_by or error
