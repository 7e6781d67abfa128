"""Locks that tell other processes that this one has a SQLite file open, and that no cell can drop by accident.

SQLite's own are POSIX locks, which a process loses on closing any descriptor of the file, as `shutil.copytree` does.
The next process then takes itself for the only one: it resets the log's index, and deletes the log when it leaves.
So on Linux the same bytes are held once more, with locks that belong to a descriptor.
"""

import contextlib
import fcntl
import os
import struct
import sys
import threading
from collections.abc import Callable
from pathlib import Path

# Start and length of what each connection holds, by the ending of the file's name. See sqlite.org/walformat.html.
_LOCKED_RANGES = {"": (0x4000_0002, 510), "-shm": (128, 1)}
_ENDINGS = ("", "-wal", "-shm")

_mutex = threading.RLock()
_by_files: dict[tuple[tuple[int, int], ...], "Presence"] = {}


def _reset_after_fork() -> None:
    global _mutex
    _mutex = threading.RLock()
    _by_files.clear()


os.register_at_fork(after_in_child=_reset_after_fork)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _paths_of(database: str) -> list[Path]:
    return [Path(database + ending) for ending in _ENDINGS]


class Presence:
    """The locks that this process holds on one SQLite file, shared by all its connections to that file.

    They share it because closing a descriptor would drop the locks of the other connections.
    """

    def __init__(self, path: str, files: tuple[tuple[int, int], ...]) -> None:
        self._paths, self._files, self._users = _paths_of(path), files, 0
        self._descriptors: dict[str, int] = {}
        if sys.platform == "linux":
            self._descriptors = {ending: os.open(path + ending, os.O_RDONLY) for ending in _LOCKED_RANGES}
        self._lock(fcntl.F_RDLCK)

    @classmethod
    def enter(cls, path: str) -> "Presence":
        """Take or share the locks for a connection. Call it once that has read the file. Raises OSError."""
        path = os.path.realpath(path)
        files = tuple(map(_identity, _paths_of(path)))
        with _mutex:
            presence = _by_files[files] = _by_files.get(files) or cls(path, files)
            presence._users += 1
            return presence

    def leave(self, close: Callable[[], None]) -> None:
        """End a connection by calling `close`, and release the locks if it was the last.

        Closing folds the log into the file only if these locks are out of its way. They stay in its way if a file is
        lost: folding a log that others no longer see would undo their commits.
        """
        with _mutex:
            self._users -= 1
            if self._users:
                close()
                return
            del _by_files[self._files]
            with contextlib.suppress(OSError):
                if not self.lost():
                    self._lock(fcntl.F_UNLCK)
            close()
            for descriptor in self._descriptors.values():
                os.close(descriptor)

    def lost(self) -> str:
        """Return the name of a file that was removed or replaced since it was opened, or "". Raises OSError."""
        for path, opened in zip(self._paths, self._files, strict=True):
            try:
                same = _identity(path) == opened
            except FileNotFoundError:
                same = False
            if not same:
                return path.name
        return ""

    def _lock(self, kind: int) -> None:
        for ending, descriptor in self._descriptors.items():
            with contextlib.suppress(OSError):  # Some sandboxes have no such locks. `lost` still tells.
                flock = struct.pack("hhqqi4x", kind, os.SEEK_SET, *_LOCKED_RANGES[ending], 0)
                fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, flock)
