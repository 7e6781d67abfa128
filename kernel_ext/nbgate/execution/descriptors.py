"""What child processes and C code write to descriptors 1 and 2 while one cell runs.

Each cell gets pipes of its own. So nothing is copied to the kernel's log, a character split over two
reads stays whole, and a background process cannot write into a later cell.
"""

import codecs
import os
import select
import threading
from collections.abc import Callable

_NAMES = {1: "stdout", 2: "stderr"}
_TICK_MS = 50
_PIPE_BYTES = 64 * 1024


class Descriptors:
    """Captures what is written to the file descriptors 1 and 2, as by a child process."""

    def __init__(self, lock: threading.RLock, write: Callable[[str, str], None], tick: Callable[[], None]) -> None:
        self._lock, self._write, self._tick = lock, write, tick
        self._open = True
        self._saved: dict[int, int] = {}
        self._readers: dict[int, tuple[str, codecs.IncrementalDecoder]] = {}
        for number, name in _NAMES.items():
            reader, writer = os.pipe()
            os.set_blocking(reader, False)
            self._readers[reader] = (name, codecs.getincrementaldecoder("utf-8")("replace"))
            self._saved[number] = os.dup(number)
            os.dup2(writer, number)
            os.close(writer)
        threading.Thread(target=self._pump, name="nbgate-output", daemon=True).start()

    def drain(self) -> None:
        """Take in what has been written so far. One read empties a pipe."""
        with self._lock:
            for reader, (name, decoder) in list(self._readers.items()):
                try:
                    data = os.read(reader, _PIPE_BYTES)
                except BlockingIOError:
                    continue
                if not data:
                    del self._readers[reader]
                    os.close(reader)
                elif self._open:
                    self._write(name, decoder.decode(data))

    def _pump(self) -> None:
        """Read the pipes until they close.

        This outlives the cell while a background process holds one, which SIGPIPE would otherwise end.
        """
        while readers := list(self._readers):
            poll = select.poll()
            for reader in readers:
                poll.register(reader, select.POLLIN)
            poll.poll(_TICK_MS)
            with self._lock:
                self.drain()
                if self._open:
                    self._tick()

    def close(self) -> None:
        with self._lock:
            self.drain()
            self._open = False
            for number, saved in self._saved.items():
                os.dup2(saved, number)
                os.close(saved)
