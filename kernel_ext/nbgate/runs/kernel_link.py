"""What a kernel and its Jupyter server tell each other, in two small files beside the kernel's connection file.

Unlike a message, a file can be read while the kernel is busy, and after it has died. Neither file carries any
authority: grants, pauses and results go through the ledger.
"""

import contextlib
import os
import re
from pathlib import Path
from typing import TypeVar

import msgspec

from nbgate.core.canonical import digest
from nbgate.core.runbook.notebook import Output
from nbgate.files import write_atomically
from nbgate.runs import leases

_PASSWORD = re.compile(r"(?<=://)([^:/@]*):.*(?=@)|password=[^&]*")


def ledger_name(address: str) -> str:
    """Return a name by which both sides can tell that they mean one ledger, or "" if its address has no password."""
    public = _PASSWORD.sub(r"\1", address)
    return digest(public) if "://" in address and public != address else ""


class FromServer(msgspec.Struct, frozen=True):
    """What the extension knows of the notebook that this kernel runs."""

    version: int = 1
    path: str = ""  # Absolute. Unlike the one that the kernel was started with, it follows a rename.
    ticket: str = ""
    ticket_set: float = 0  # When. It counts before a ticket that was typed in the notebook earlier.
    key: str = ""
    emergency: str = ""
    declared: float = 0  # When the emergency was set, as a timestamp of the ledger's clock.
    ledger: str = ""  # The `ledger_name` of the URL in the server's NBGATE_LEDGER, if that has a password.
    pages: tuple[str, ...] = ()  # The session ids of the pages that take their outputs from the ledger.


class LastCell(msgspec.Struct, frozen=True):
    """The cell that is running, or else the one that ran last. Its source and its outputs are masked."""

    id: str
    source: str
    page: str  # The session id of the page that sent it.
    request: str  # The id of that message.
    outputs: tuple[Output, ...] = ()
    ended: float = 0  # As a timestamp, or 0 while it runs.


class FromKernel(msgspec.Struct, frozen=True):
    """Where this kernel keeps its records, and what it is at work on."""

    version: int = 1
    pid: int = 0
    born: float = 0  # When that process started.
    python: str = ""  # Its interpreter.
    folder: str = ""  # That of its `Home`.
    environment: dict[str, str] = {}  # With these variables, another process finds the same home.
    run: str = ""  # The last one that was opened under this connection file, perhaps before a restart.
    is_open: bool = False  # Whether this process has that run open, and so records each cell in it.
    cell: LastCell | None = None
    awaited: str = ""  # The request at which that cell waits.
    cards: tuple[str, ...] = ()  # The model ids of the widgets with which this process has shown cards.

    def is_alive(self) -> bool:
        """Tell whether the process that wrote this is still there."""
        started = leases.born(self.pid) if self.pid else None
        return started is not None and abs(started - self.born) < 2


_Note = TypeVar("_Note", FromServer, FromKernel)
_SUFFIXES = {FromServer: "nbgate-server", FromKernel: "nbgate-kernel"}


class KernelLink:
    """The two files of one kernel. They last through its restarts, as its connection file does."""

    def __init__(self, connection_file: Path) -> None:
        self._connection_file = connection_file

    def _path(self, kind: type[_Note]) -> Path:
        return self._connection_file.with_suffix(f".{_SUFFIXES[kind]}")

    def has(self, kind: type[_Note]) -> bool:
        """Tell whether that side has written anything."""
        return os.path.exists(self._path(kind))  # noqa: PTH110 - Path.exists raises in a folder that is closed.

    def read(self, kind: type[_Note]) -> _Note:
        """Return what the other side wrote last. It is empty if there is nothing that this release can read."""
        with contextlib.suppress(OSError, msgspec.DecodeError):
            if (note := msgspec.json.decode(self._path(kind).read_bytes(), type=kind)).version == 1:
                return note
        return kind()

    def write(self, note: _Note) -> None:
        """Replace this side's file, which only its owner may read. Raises OSError."""
        write_atomically(self._path(type(note)), msgspec.json.encode(note), mode=0o600)

    def remove_those_of_ended_kernels(self) -> None:
        """Remove the files in this folder whose connection file has gone. Jupyter removes only its own."""
        for suffix in _SUFFIXES.values():
            for path in self._connection_file.parent.glob(f"kernel-*.{suffix}"):
                with contextlib.suppress(OSError):
                    if not path.with_suffix(".json").exists():
                        path.unlink()
