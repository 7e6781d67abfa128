"""The threads, futures and tasks that a cell's own code starts, and the errors in them that nobody reads."""

import asyncio
import contextlib
import functools
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from types import CodeType, FrameType
from typing import Any

from nbgate.execution import imports
from nbgate.execution.patching import patched

PATIENCE_SECONDS = 5.0  # How long a check waits for a test that it has left running.
_PLUMBING = ("threading", "concurrent.futures", "asyncio", __name__)
_MARKS_OF_A_TEST = {"holds", "ran", "system", "getoutput"}  # What `asserts.rewrite` and IPython make a test call.


class Work:
    """What one run of a cell has started beside itself."""

    def __init__(self) -> None:
        self._errors: list[tuple[str, BaseException, object]] = []  # Each with its place, and its traceback then.
        self._read: list[BaseException] = []
        self._tasks: list[asyncio.Future[Any]] = []
        self._threads: set[threading.Thread] = set()
        self._tests: list[Callable[[], bool]] = []  # For each piece of work that may test: whether it has ended.

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Note what the runbook's own code starts in the block. A library looks after its own."""
        start, init, exception = threading.Thread.start, Future.__init__, Future.exception
        loop, report = asyncio.get_running_loop(), threading.excepthook
        create_task, run_in_executor = type(loop).create_task, type(loop).run_in_executor

        def on_start(thread: threading.Thread) -> None:
            if _is_the_runbooks(sys._getframe(1)):
                self._threads.add(thread)
                target = getattr(thread, "_target", None) or getattr(thread, "function", thread.run)
                self._note_test(target, lambda: not thread.is_alive())
            start(thread)

        def on_thread_error(details: threading.ExceptHookArgs) -> None:
            if details.thread in self._threads and isinstance(details.exc_value, Exception):
                self._errors.append(("a thread", details.exc_value, details.exc_traceback))
            report(details)

        def on_future(future: "Future[Any]") -> None:
            init(future)
            if _is_the_runbooks(submit := sys._getframe(1)):
                self._note_test(submit.f_locals.get("fn"), future.done)
                future.add_done_callback(on_done)

        def on_done(future: "Future[Any]") -> None:
            if not future.cancelled() and (error := exception(future)):
                self._errors.append(("a future", error, error.__traceback__))

        def on_reading(future: "Future[Any]", timeout: float | None = None) -> BaseException | None:
            error = exception(future, timeout)
            if error and not _module(sys._getframe(1)).startswith("concurrent.futures"):
                self._read.append(error)
            return error

        def on_task(coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
            task = create_task(loop, coroutine, **options)
            if _is_the_runbooks(sys._getframe(1)):
                self._tasks.append(task)
                if frame := getattr(coroutine, "cr_frame", None):
                    self._note_code(frame.f_code, frame.f_globals, task.done)
            return task

        def on_executor(*arguments: Any) -> "asyncio.Future[Any]":
            future = run_in_executor(loop, *arguments)
            if _is_the_runbooks(sys._getframe(1)):
                self._tasks.append(future)
            return future

        with (
            patched(threading.Thread, start=on_start),
            patched(threading, excepthook=on_thread_error),
            patched(Future, __init__=on_future, exception=on_reading),
            patched(loop, create_task=on_task, run_in_executor=on_executor),
        ):
            yield

    def _note_test(self, function: Any, has_ended: Callable[[], bool]) -> None:
        while isinstance(function, functools.partial):
            function = function.func
        if isinstance(code := getattr(function, "__code__", None), CodeType):
            self._note_code(code, function.__globals__, has_ended)

    def _note_code(self, code: CodeType, names: dict[str, Any], has_ended: Callable[[], bool]) -> None:
        if _may_test(code, names, set()):
            self._tests.append(has_ended)

    async def wait_for_tests(self) -> bool:
        """Give the work that may test something time to end. Returns whether all of it has."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not all(has_ended() for has_ended in self._tests):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.01)
        return True

    @property
    def has_tasks(self) -> bool:
        return bool(self._tasks)

    def unread(self) -> list[tuple[str, BaseException]]:
        """Return each error that was neither raised again nor asked for, with where it happened."""
        found = [(where, error) for where, error, trace in self._errors if error.__traceback__ is trace]
        found = [(where, error) for where, error in found if error not in self._read]
        for task in self._tasks:
            if task.done() and getattr(task, "_log_traceback", False) and (error := task.exception()):
                found.append(("a task", error))
        return found


def was_to_test(error: BaseException) -> bool:
    """Tell whether the error ended a function of the runbook's that holds a test, which therefore did not pass."""
    return any(_may_test(frame.f_code, {}, set()) for frame, _ in traceback.walk_tb(error.__traceback__))


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _is_the_runbooks(caller: FrameType) -> bool:
    frame: FrameType | None = caller
    while frame and _module(frame).startswith(_PLUMBING):
        frame = frame.f_back
    return frame is not None and imports.is_local(frame.f_code.co_filename)


def _may_test(code: CodeType, names: dict[str, Any], seen: set[CodeType]) -> bool:
    """Tell whether the runbook's code holds a test, or names a function that does."""
    if code in seen or not imports.is_local(code.co_filename):
        return False
    seen.add(code)
    inner = [*code.co_consts, *(getattr(names.get(name), "__code__", None) for name in code.co_names)]
    return bool(_MARKS_OF_A_TEST & set(code.co_names)) or any(
        _may_test(one, names, seen) for one in inner if isinstance(one, CodeType)
    )
