"""A freeze, a denial or a pause that could not be recorded, because a suspended process holds a SQLite ledger's lock.

Nobody can take that lock away. So the event waits in a file beside the ledger, no step starts while there is one, and
the next run or command that can write records it: see `actions.record_postponed`.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from nbgate.core.canonical import canonical
from nbgate.core.errors import LedgerError, NbgateError
from nbgate.core.model.events import Decided, Frozen, Paused
from nbgate.files import write_atomically
from nbgate.ledger.sqlite import is_busy, postponed_folder
from nbgate.runs.home import Home

_VERSION = 1
_WAIT_SECONDS = 2


class Postponed(msgspec.Struct, frozen=True):
    """An event that only takes authority away, and the journal that it is for."""

    version: int
    journal: str
    event: Frozen | Decided | Paused


@contextlib.contextmanager
def if_locked(home: Home, journal: str, event: Frozen | Decided | Paused) -> Iterator[None]:
    """Postpone the event if the block, which records it, finds the ledger's file locked."""
    ledger = home.ledger
    try:
        with ledger.waiting_at_most(_WAIT_SECONDS) if ledger.is_local else contextlib.nullcontext():
            yield
    except LedgerError as error:
        if not is_busy(error):
            raise
        path = postponed_folder(ledger.name) / f"{time.time_ns()}-{os.getpid()}.json"
        try:
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, canonical(Postponed(_VERSION, journal, home.masker.mask_record(event))))
        except OSError:
            raise error from None


def files(home: Home) -> list[Path]:
    """Return the files of the events that wait, oldest first."""
    if "://" in home.address:
        return []
    folder = home.postponed_path
    return sorted(folder.glob("*.json")) if os.path.isdir(folder) else []  # noqa: PTH112 - it never raises.


def warning(home: Home) -> str:
    """Return a line that says that events still wait, or ""."""
    with contextlib.suppress(NbgateError):
        if files(home):
            return (
                "Another process holds the ledger's lock, and may be suspended. So a freeze, a denial or a pause waits "
                f"in {home.postponed_path}. It is recorded once the lock is free, and no step starts before that."
            )
    return ""


def read(home: Home, path: Path) -> Postponed | None:
    """Return what a file holds, or None if it is gone. Raises LedgerError."""
    try:
        found = msgspec.json.decode(path.read_bytes(), type=Postponed)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        found = None
    if found is None or found.version != _VERSION:
        raise home.ledger.unusable(f"{path} may hold a freeze, a denial or a pause, and cannot be read. Remove it")
    return found
