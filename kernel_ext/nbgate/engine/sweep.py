"""Tells a cell that Run All has merely reached from one that a person has run by itself.

Their requests look alike, and differ only in when they are sent. A cell is *swept* if it follows one of the runbook's
own with no pause. JupyterLab sends the whole page at once, and VS Code each cell as soon as the last has ended.
"""

import contextlib
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import magic_of
from nbgate.engine.outside import Incoming

_PAUSE_SECONDS = 0.3  # A person who has waited for a cell takes longer to run the next.
_STALL_SECONDS = 2.0  # A busy browser may take this long between two cells, and nobody types a command in less.
_LOADING_SECONDS = 5.0
_BACKGROUND_SECONDS = 10.0  # A frontend that polls without end must not make every cell a swept one.


class Sweep:
    """The cells that have last come one after another with no pause.

    The frontend's clock need not agree with this one, so each measures its own span from the first of them.
    """

    def __init__(self) -> None:
        self._first_sent: datetime | None = None
        self._began = self._ended = 0.0
        self._background = 0.0  # How long the frontend's own requests have followed the last cell with no pause.
        self._ids: set[str] = set()
        self._is_of_the_runbook = False
        self.last = Incoming("")
        self.is_past_the_contract = False

    def note_loading(self, sent: datetime | None) -> None:
        """Note the cell that is loading nbgate. It began before anything here could look at the clock."""
        so_far = (datetime.now(UTC) - sent).total_seconds() if sent else 0
        self._first_sent, self._ended, self.last = sent, time.monotonic(), Incoming("", sent=sent)
        self._began = self._ended - (so_far if 0 < so_far < _LOADING_SECONDS else 0)
        self._is_of_the_runbook = True

    def note_start(self, cell: Incoming, *, attended: bool) -> None:
        """Note a cell that has come to its turn, and set its `swept`. With nobody there, no cell follows a pause."""
        if cell.silent:
            return
        if attended and not self._goes_on_with(cell):
            self._first_sent, self._began, self._ids = cell.sent, time.monotonic(), set()
            self._is_of_the_runbook = self.is_past_the_contract = False
        cell.swept = self._is_of_the_runbook

    def note_end(self, cell: Incoming) -> None:
        if cell.silent:
            return
        self.last, self._ended, self._background = cell, time.monotonic(), 0
        self._ids.add(cell.cell_id or "")
        self.is_past_the_contract |= bool(cell.planned) or magic_of(cell.source) == Role.RUNBOOK
        self._is_of_the_runbook |= self.is_past_the_contract or cell.planned == 0

    @contextlib.contextmanager
    def in_the_background(self) -> Iterator[None]:
        """Run a frontend's own request. One that stands between two cells of a Run All is no person's pause."""
        follows = time.monotonic() - self._ended - self._background < _PAUSE_SECONDS
        try:
            yield
        finally:
            if follows:
                self._background = min(time.monotonic() - self._ended, _BACKGROUND_SECONDS)

    def _goes_on_with(self, cell: Incoming) -> bool:
        comes_again = cell.key == self.last.key or (cell.cell_id and cell.cell_id in self._ids)
        if comes_again or not (cell.sent and self._first_sent and self.last.sent):
            return False
        gap = (cell.sent - self.last.sent).total_seconds()
        pause = (cell.sent - self._first_sent).total_seconds() - (self._ended - self._began)
        if pause < 0:  # It has waited in the queue, as does one that a person types while a step waits.
            return 0 <= gap < _STALL_SECONDS
        return min(pause - self._background, abs(gap)) < _PAUSE_SECONDS
