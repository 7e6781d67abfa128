"""The files in which a secret's keeper says how the revocation went, for when the kernel is not there to hear it."""

import contextlib
import time
from pathlib import Path

from nbgate.core.model.events import Revoked
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal

_WAIT_SECONDS = 10


def path_of(home: Home, run: str, credential: str) -> Path:
    """Return a receipt's path. The file is empty from the secret's issue until the keeper has ended."""
    return home.path / "runs" / run / f"{credential}.receipt"


def revoked(credential: str, status: int) -> Revoked:
    """Return the event for a revoke command that has ended with this status."""
    return Revoked(credential, f"exited with status {status}" if status else "")


def read(home: Home, run: str, credential: str, *, seconds: float = 0) -> Revoked | None:
    """Return what a receipt says, or None if this machine has none, or its keeper does not end within `seconds`."""
    deadline = time.monotonic() + seconds
    with contextlib.suppress(OSError, ValueError):
        while not (text := path_of(home, run, credential).read_text()) and time.monotonic() < deadline:
            time.sleep(0.05)
        return Revoked(credential, skipped=True) if text.strip() == "none" else revoked(credential, int(text))
    return None


def collect(journal: RunJournal) -> list[Revoked]:
    """Return what the keepers of a run that has died have to say. They are given a little time."""
    unheard = [name for name, one in journal.state.closeout.credentials.items() if one.revoked is None]
    return [event for name in unheard if (event := read(journal.home, journal.id, name, seconds=_WAIT_SECONDS))]
