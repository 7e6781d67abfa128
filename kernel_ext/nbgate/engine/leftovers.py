"""Tells a cell that Run All has merely reached from one that a person means now, where the saved notebook lacks it.

Run All sends the whole page, also what was typed during an earlier incident and never saved. Its requests look like
any other, so there are two signs: the cell has run before, or it was sent in one burst with the run's own cells.
"""

import time
from collections.abc import Iterable

from nbgate.engine.outside import Incoming

_BURST_SECONDS = 2.0  # A frontend sends a whole page in less, and nobody types a command that soon after Run All.


class Leftovers:
    """The page as one Run All finds it. `first` is the cell at which it entered the run; `earlier` ran before that."""

    def __init__(self, first: Incoming, earlier: Iterable[Incoming]) -> None:
        self._earlier = {cell.key: cell.source for cell in (*earlier, first)}
        self._queued: set[str] = set()
        self._first_sent, self._began, self._busy_for = first.sent, time.monotonic(), 0.0

    def note_planned(self) -> None:
        """Note that a planned cell is starting."""
        self._busy_for = time.monotonic() - self._began

    def ran_before(self, cell: Incoming) -> bool:
        """Return True once for a cell that had run, as it is now, when this Run All began."""
        return self._earlier.pop(cell.key, None) == cell.source

    def was_queued(self, cell: Incoming) -> bool:
        """Return True once for a cell that was sent with the first, and before the last planned one started.

        The frontend's clock need not agree with this one, so each measures its own span from the first cell.
        """
        if cell.sent is None or self._first_sent is None or cell.key in self._queued:
            return False
        self._queued.add(cell.key)
        return 0 <= (cell.sent - self._first_sent).total_seconds() < min(self._busy_for, _BURST_SECONDS)
