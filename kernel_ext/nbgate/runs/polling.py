"""Waiting for news in the ledger, without loading a shared server, and through its outages."""

import contextlib
import time
from collections.abc import Callable, Iterator

from nbgate.core.errors import LedgerError
from nbgate.ledger.base import Ledger

_QUICKEST_SECONDS = 0.1
_SLOWEST_SECONDS = 1
_QUIET_SHARE = 0.1  # The pause between two looks, as a share of the time since the last news.
_STALE_SECONDS = 10  # A request also changes by expiring, which adds no event.


def backed_off(quiet_seconds: float) -> float:
    """Return how long to pause before the next look, after this long without news."""
    return min(max(quiet_seconds * _QUIET_SHARE, _QUICKEST_SECONDS), _SLOWEST_SECONDS)


class Poller:
    """Tells a loop when to read its journals again, and how long to pause. `say` gets a line once for each outage.

    while True:
        with poller.riding_out():
            if poller.has_news(journal.id):
                ...
        await sleep(poller.pause)
    """

    def __init__(self, ledger: Ledger, say: Callable[[str], None] = lambda _: None) -> None:
        self._ledger, self._say = ledger, say
        self._events = -1
        self._news_at = self._read_at = time.monotonic()
        self._asked_at = 0.0
        self.outage: LedgerError | None = None  # The error of the last look, if the server was down.

    @property
    def pause(self) -> float:
        """How long to pause before the next look."""
        if self._ledger.is_local:
            return _QUICKEST_SECONDS
        return backed_off(time.monotonic() - self._news_at)

    @property
    def is_due(self) -> bool:
        """Whether the pause is over, for a loop that turns faster because it has other things to watch."""
        return self._ledger.is_local or time.monotonic() - self._asked_at >= self.pause

    def has_news(self, *journals: str) -> bool:
        """Tell whether these journals should be read again. That costs a server one statement. Raises LedgerError."""
        if self._ledger.is_local:
            return True
        self._asked_at = time.monotonic()
        with self._ledger.waiting_at_most(0):
            events = self._ledger.event_count(journals)
        now, self.outage = time.monotonic(), None
        if events != self._events:
            self._events, self._news_at = events, now
        elif now - self._read_at < _STALE_SECONDS:
            return False
        self._read_at = now
        return True

    @contextlib.contextmanager
    def riding_out(self) -> Iterator[None]:
        """Leave the block quietly if the ledger's server is down. Any other error of the ledger passes through."""
        try:
            yield
        except LedgerError as error:
            if not self._ledger.is_down:
                raise
            if self.outage is None:
                self._say(f"The ledger {self._ledger.name} does not answer. Waiting for it to come back.")
            self.outage, self._events = error, -1
