"""What a kernel and its Jupyter server tell each other, in two small files beside the kernel's connection file.

Unlike a message, a file can be read while the kernel is busy, and after it has died. Neither file carries any
authority: grants, pauses and results go through the ledger.
"""

import contextlib
from pathlib import Path
from typing import TypeVar

import msgspec

from nbgate.files import write_atomically


class FromServer(msgspec.Struct, frozen=True):
    """What the extension knows of the notebook that this kernel runs."""

    version: int = 1
    path: str = ""  # Absolute. Unlike the one that the kernel was started with, it follows a rename.
    ticket: str = ""
    key: str = ""
    emergency: str = ""
    pages: tuple[str, ...] = ()  # The session ids of the pages that take their outputs from the ledger.


class FromKernel(msgspec.Struct, frozen=True):
    """Where this kernel keeps its records, and what it is at work on."""

    version: int = 1
    pid: int = 0
    folder: str = ""  # That of its `Home`.
    environment: dict[str, str] = {}  # With these variables, another process finds the same home.
    run: str = ""


_Note = TypeVar("_Note", FromServer, FromKernel)
_SUFFIXES = {FromServer: "nbgate-server", FromKernel: "nbgate-kernel"}


class KernelLink:
    """The two files of one kernel. They last through its restarts, as its connection file does."""

    def __init__(self, connection_file: Path) -> None:
        self._connection_file = connection_file

    def _path(self, kind: type[_Note]) -> Path:
        return self._connection_file.with_suffix(f".{_SUFFIXES[kind]}")

    def read(self, kind: type[_Note]) -> _Note:
        """Return what the other side wrote last. It is empty if there is nothing that this release can read."""
        with contextlib.suppress(OSError, msgspec.DecodeError):
            if (note := msgspec.json.decode(self._path(kind).read_bytes(), type=kind)).version == 1:
                return note
        return kind()

    def write(self, note: _Note) -> None:
        """Replace this side's file, which only its owner may read. Raises OSError."""
        write_atomically(self._path(type(note)), msgspec.json.encode(note), mode=0o600)
