"""What nbgate patches in ipykernel, and which of its undocumented names it uses."""

import asyncio
import contextlib
import inspect
import io
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, TextIO

from nbgate.compat import require, unsupported

NEEDS = {
    # IPython's own hooks cannot refuse a cell: an error in one is printed, and the cell runs.
    "do_execute": "to stand in front of every cell",
    "shell_handlers": "to take typed text from a widget while a cell waits, and to cancel the rest of a Run All",
    "_send_abort_reply": "to give a cancelled cell its outputs back",
    "get_parent": "to tell which page or subshell sent a message",
    "set_parent": "to have the end of a cell reported for that cell",
    # A session's `send` carries all output, from every thread.
    "session.send": "to record and mask all output",
    "session.pack": "to record a display as the frontend will get it",
    "session.deserialize": "to see the rest of a Run All arrive while its first cell has its turn",
    "iopub_socket": "to send the gate's own cards",
    "_topic": "to send the gate's own cards",
    "_progressively_terminate_all_children": "to end the kernel in time, whatever a step has left running",
    "_process_children": "to end the kernel in time, whatever a step has left running",
}
OLDEST = (7, 4)  # Earlier kernels do not deliver a widget's click while a cell waits.
# Given the first, a kernel names another notebook. Given the second, it stops capturing file descriptors.
NOT_INHERITED = ("JPY_SESSION_NAME", "PYTEST_CURRENT_TEST")
_EXECUTE_ARGUMENTS = ("code", "silent", "store_history", "user_expressions", "allow_stdin", "cell_id")
_CHILDREN_SECONDS = 1  # jupyter_client gives a kernel 2.5 seconds to exit.
_COMM_LOGGERS = ("Comm", "ipykernel.comm")
_FOR_PEOPLE = ("debugpy", "jedi")  # The debugger and the completer, which ipykernel does without.


def check(kernel: Any) -> None:
    """Check that this kernel has all that the gate relies on. Raises Refused."""
    if tuple(import_module("ipykernel").version_info[:2]) < OLDEST:
        raise unsupported("ipykernel", "it needs 7.4 or later, where a click is delivered while a cell waits")
    require("ipykernel", kernel, NEEDS)
    if "comm_msg" not in kernel.shell_handlers:
        raise unsupported("ipykernel", "it has no handler for `comm_msg`, by which a widget's click arrives")
    if "execute_request" not in kernel.shell_handlers:
        raise unsupported("ipykernel", "it has no handler for `execute_request`, by which a cell arrives")
    # The kernel passes only the arguments that its own method takes.
    if missing := set(_EXECUTE_ARGUMENTS) - set(inspect.signature(kernel.do_execute).parameters):
        raise unsupported("ipykernel", f"its `do_execute` takes no `{min(missing)}`")


def executor_of(kernel: Any) -> object:
    """Return the object whose method runs this kernel's cells: the kernel itself, or a gate."""
    return getattr(getattr(kernel, "do_execute", None), "__self__", None)


def replace_execute(kernel: Any, execute: Callable[..., Any]) -> Callable[..., Any]:
    """Send every execute request to `execute`, and return the stock method."""
    stock: Callable[..., Any] = kernel.do_execute
    kernel.do_execute = execute
    return stock


def after_comm_message(kernel: Any, afterwards: Callable[[dict[str, Any]], None]) -> None:
    """Call `afterwards` with each widget message, once the kernel has handled it."""
    stock = kernel.shell_handlers["comm_msg"]

    def handle(stream: Any, ident: Any, message: dict[str, Any]) -> None:
        stock(stream, ident, message)
        afterwards(message)

    kernel.shell_handlers["comm_msg"] = handle


def on_arrival(kernel: Any, note: Callable[[dict[str, Any], str], None]) -> None:
    """Call `note` with the header and the code of each execute request as it joins the queue, on any thread.

    The kernel reads a message's header at once, to find its subshell, and its content only when its turn has come.
    """
    stock = kernel.session.deserialize

    def deserialize(frames: Any, content: bool = True, copy: bool = True) -> dict[str, Any]:
        message: dict[str, Any] = stock(frames, content=content, copy=copy)
        if not content and message["msg_type"] == "execute_request":
            with contextlib.suppress(ValueError, KeyError, TypeError):  # The kernel reports that in its turn.
                note(message["header"], kernel.session.unpack(message["content"])["code"])
        return message

    kernel.session.deserialize = deserialize


def ignore_missing_comms() -> None:
    """Keep quiet about a message for a widget that is gone, as after a double click or a reload.

    The warning would go to standard error, and so into the outputs of whatever cell is running.
    """
    for name in _COMM_LOGGERS:
        logging.getLogger(name).addFilter(lambda record: not str(record.msg).startswith("No such comm"))


def before_abort(kernel: Any, first: Callable[[dict[str, Any]], None]) -> None:
    """Call `first` with each execute request that is cancelled after an error, while the frontend still listens."""
    stock = kernel._send_abort_reply

    def reply(stream: Any, message: dict[str, Any], idents: Any) -> None:
        try:
            first(message)
        finally:
            stock(stream, message, idents)

    kernel._send_abort_reply = reply


def cancel_if(kernel: Any, is_due: Callable[[dict[str, Any]], bool]) -> None:
    """Cancel each execute request for which `is_due` says so, as the kernel does with those queued behind an error."""
    stock = kernel.shell_handlers["execute_request"]

    async def handle(stream: Any, ident: Any, message: dict[str, Any]) -> None:
        if is_due(message):
            kernel._send_abort_reply(stream, message, ident)
        else:
            await stock(stream, ident, message)

    kernel.shell_handlers["execute_request"] = handle


def keep_parents(kernel: Any) -> None:
    """Have each cell's `idle` status name that cell.

    After a widget's message, the kernel puts back the parent that it had before. The next cell may have begun by then.
    Its `idle` would then name the earlier one, and the frontend would wait for it for ever.
    """
    stock = kernel.shell_handlers["execute_request"]

    async def handle(stream: Any, ident: Any, message: dict[str, Any]) -> None:
        try:
            await stock(stream, ident, message)
        finally:
            kernel.set_parent(ident, message, channel="shell")

    kernel.shell_handlers["execute_request"] = handle


def end_children_promptly(kernel: Any) -> None:
    """Have the kernel's shutdown give its children a second to end, and then kill them.

    ipykernel waits far longer, even for a child that is dead and not reaped. So the kernel itself would be killed, with
    its files unflushed. multiprocessing's resource tracker is left alone: it cleans up once the kernel has gone.
    """

    def living() -> Iterator[Any]:
        import psutil

        for child in kernel._process_children():
            with contextlib.suppress(psutil.Error):
                is_tracker = any("multiprocessing.resource_tracker" in word for word in child.cmdline())
                if child.status() != psutil.STATUS_ZOMBIE and not is_tracker:
                    yield child

    def send(number: int) -> None:
        for child in living():
            with contextlib.suppress(OSError):
                os.kill(child.pid, number)

    async def end_children() -> None:
        if not any(living()):
            return
        send(signal.SIGTERM)
        deadline = time.monotonic() + _CHILDREN_SECONDS
        while any(living()) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        send(signal.SIGKILL)

    kernel._progressively_terminate_all_children = end_children


def current_request(kernel: Any) -> dict[str, Any]:
    """Return the message that this thread is handling: a cell, or a widget's click."""
    return dict(kernel.get_parent("shell"))


class Channel:
    """The kernel's way to the frontend. `hold_back` sees each message first, and returns True to stop it."""

    def __init__(self, kernel: Any, hold_back: Callable[[str, dict[str, Any]], bool]) -> None:
        self._kernel, self._hold_back, self._stock_send = kernel, hold_back, kernel.session.send
        self._pid = os.getpid()
        kernel.session.send = self._intercept

    def _intercept(self, stream: Any, message: Any, content: Any = None, *rest: Any, **named: Any) -> Any:
        if os.getpid() != self._pid:  # A fork shares the kernel's sockets, and what it sent would go unmasked.
            return None
        if isinstance(message, str):
            kind, body = message, content
        else:
            kind, body = message["header"]["msg_type"], message["content"]
        if self._hold_back(kind, body):
            return None
        return self._stock_send(stream, message, content, *rest, **named)

    def send(self, kind: str, content: dict[str, Any], parent: dict[str, Any]) -> None:
        """Send a message past `hold_back`."""
        self._stock_send(self._kernel.iopub_socket, kind, content, parent, self._kernel._topic(kind))

    def pack(self, content: dict[str, Any]) -> bytes:
        """Return a message's content as the JSON that would be sent."""
        return bytes(self._kernel.session.pack(content))


def divert_stream(stream: Any, descriptor: int, take: Callable[[str], bool], is_diverted: Callable[[], bool]) -> None:
    """Offer all text that is written to one of the kernel's streams to `take`, which returns True to keep it.

    This patches the object and not `sys`, because logging handlers hold on to the object. The patch goes into a
    subclass, because IPython puts back the `write` that it found when `%load_ext` began.
    """
    stock_write, stock_flush = type(stream).write, type(stream).flush

    def write(text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        return len(text) if take(text) else int(stock_write(stream, text))

    def flush(this: Any) -> None:
        if not is_diverted():
            stock_flush(this)

    members = {"write": property(lambda _: write, lambda _, __: None), "fileno": lambda _: descriptor, "flush": flush}
    stream.__class__ = type(type(stream).__name__, (type(stream),), members)


def own_standard_error() -> TextIO:
    """Open the standard error that the kernel was started with, which is the server's log.

    ipykernel puts a pipe to the frontend in the place of descriptor 2, and its stream's `fileno` gives the
    original. So call this before `divert_stream`.
    """
    try:
        descriptor = sys.stderr.fileno()
    except io.UnsupportedOperation:  # It does not capture descriptors, so 2 is still the original.
        descriptor = 2
    return os.fdopen(os.dup(descriptor), "w", encoding="utf-8", errors="backslashreplace")


@contextlib.contextmanager
def lean_application() -> Iterator[Any]:
    """Yield the kernel's application, to be initialised in the block without the debugger and the completer.

    They are slow to import, and ipykernel treats a failed import as their being absent.
    """
    sys.modules.update(dict.fromkeys(_FOR_PEOPLE))  # type: ignore[arg-type]
    try:
        yield import_module("ipykernel.kernelapp").IPKernelApp.instance()
    finally:
        for name in _FOR_PEOPLE:
            del sys.modules[name]
