"""Writing to a reader who may be slow, stopped or gone, without any effect on the run."""

import contextlib
import errno
import io
import os
import queue
import select
import sys
import threading
from typing import Any, TextIO

_GONE = (errno.EPIPE, errno.EIO, errno.ECONNRESET, errno.ENXIO)  # A closed pipe or socket; a terminal that hung up.
_MOST_WAITING = 4 * 1024 * 1024


def can_redraw(stream: TextIO) -> bool:
    """Tell whether a stream is a terminal that takes control sequences."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def takes_colour(stream: TextIO) -> bool:
    """Tell whether to write colours to a stream."""
    return can_redraw(stream) and not os.environ.get("NO_COLOR")


def width(stream: TextIO) -> int:
    """Return the number of a terminal's columns, or 0 if the stream is no terminal or does not say."""
    with contextlib.suppress(OSError, ValueError):
        return os.get_terminal_size(stream.fileno()).columns
    return 0


def _write_all(descriptor: int, data: bytes) -> None:
    """Write all of the data. If the reader has gone, this and all that follows is thrown away."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except OSError as error:
            if error.errno not in _GONE:
                raise
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, descriptor)
            os.close(nowhere)


class _Unbreakable(io.FileIO):
    def write(self, data: Any, /) -> int:
        whole = bytes(data)
        _write_all(self.fileno(), whole)
        return len(whole)


def outlive_the_reader() -> None:
    """Make this process's standard output and error such that a closed pipe or terminal raises nothing."""
    for number, name in ((1, "stdout"), (2, "stderr")):
        stock = getattr(sys, name)
        if stock is None:  # It was closed before the start.
            number = os.open(os.devnull, os.O_WRONLY)
        elif _descriptor(stock) != number:
            continue
        raw, encoding = _Unbreakable(number, "w", closefd=False), stock.encoding if stock else "utf-8"
        setattr(sys, name, io.TextIOWrapper(raw, encoding, "backslashreplace", write_through=True))


def _descriptor(stream: TextIO) -> int | None:
    """Return the descriptor that a stream writes to. A notebook's stream names one that it does not write to."""
    with contextlib.suppress(OSError, ValueError):
        return stream.fileno() if isinstance(stream, io.TextIOWrapper) else None
    return None


class Outlet:
    """Writes texts in order, from a thread of its own, so that `write` never waits and never raises."""

    def __init__(self) -> None:
        self._waiting: queue.Queue[tuple[int, bytes] | None] = queue.Queue()
        self._thread: threading.Thread | None = None
        self._given = self._written = 0

    @property
    def is_full(self) -> bool:
        """Whether the reader is so far behind that only what matters should be written."""
        return self._given - self._written > _MOST_WAITING

    def write(self, stream: TextIO, text: str) -> None:
        descriptor = _descriptor(stream)
        if descriptor is None:
            with contextlib.suppress(OSError, ValueError):
                stream.write(text)
            return
        if self._thread is None:
            self._thread = threading.Thread(target=self._pump, name="nbgate-terminal", daemon=True)
            self._thread.start()
        data = text.encode(stream.encoding, "backslashreplace")
        self._given += len(data)
        self._waiting.put((descriptor, data))

    def _pump(self) -> None:
        while piece := self._waiting.get():
            with contextlib.suppress(OSError):
                _write_all(*piece)
            self._written += len(piece[1])

    def drain(self) -> None:
        """Wait until all is written."""
        if thread := self._thread:
            self._thread = None
            self._waiting.put(None)
            thread.join()
