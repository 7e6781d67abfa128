"""Stops the whole of a Run All at its first error.

The kernel cancels only the cells that have reached it by then. A refusal is so quick that the browser is often still
sending the page, and a step further down would run below the error.
"""

import asyncio
import time
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from nbgate.core.runbook.headers import MAGICS, magic_of
from nbgate.core.runbook.plan import LOADS_NBGATE

_GAP = timedelta(milliseconds=300)  # Run All sends its cells closer together, and a person who reads an error does not.
_GAP_BEFORE_A_ROLE = timedelta(seconds=1)  # A busy browser may stall, and such a cell would be refused anyway.
_LONGEST = timedelta(seconds=5)  # For sending a page. It bounds the harm to a program that sends cell ids.
_POLL_SECONDS = 0.01

Request = dict[str, Any]


class _Origin(NamedTuple):
    page: str
    cell: str
    sent: datetime
    longest_gap: timedelta
    loads: bool


def sent_at(request: Request) -> datetime | None:
    """Return when a request was sent, by the frontend's clock."""
    date = request["header"].get("date")
    return date if isinstance(date, datetime) else None


class Burst:
    """The cells that a page has last sent in one go. A program that sends no cell ids is left alone."""

    def __init__(self) -> None:
        self._cells: dict[str, _Origin] = {}
        self._last: _Origin | None = None
        self._stopped: datetime | None = None  # When the first of them was sent that failed or was cancelled.
        self._loading: Request | None = None  # The last request to arrive that loads nbgate.

    def note_arrival(self, header: dict[str, Any], code: str) -> None:
        if LOADS_NBGATE.search(code):
            self._loading = {"header": header}

    async def is_on_top(self, request: Request) -> bool:
        """Tell whether the cell that loads nbgate was sent in one go with this one, and after it. It may wait."""
        origin, deadline = _origin(request), time.monotonic() + _GAP.total_seconds()
        if origin is None or any(one.loads for one in self._cells.values()):
            return False
        while not self._loads_after(origin) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        return self._loads_after(origin)

    def _loads_after(self, origin: _Origin) -> bool:
        loading = self._loading
        if not (loading and (sent := sent_at(loading)) and loading["header"]["session"] == origin.page):
            return False
        return timedelta() <= sent - origin.sent < _GAP_BEFORE_A_ROLE

    def is_behind_an_error(self, request: Request) -> bool:
        """Note a cell that has come to its turn, and tell whether it was sent in one go with one that has failed."""
        return self._add(request) and self._stopped is not None

    def note_stop(self, request: Request) -> None:
        """Note a cell that has failed or has been cancelled. A second Run All may be cancelled in part, too."""
        if request["content"].get("stop_on_error", True) and self._add(request) and self._last:
            self._stopped = self._stopped or self._last.sent

    def _add(self, request: Request) -> bool:
        """Add a cell to this burst, or begin the next with it. Returns False for a request that is no cell."""
        if (origin := _origin(request)) is None:
            return False
        if origin != self._last and not self._goes_on_with(origin):
            self._cells, self._stopped = {}, None
        self._cells[origin.cell] = self._last = origin
        return True

    def _goes_on_with(self, origin: _Origin) -> bool:
        """Tell whether this cell was sent straight after the last. Run All sends no cell twice."""
        last = self._last
        if last is None or origin.page != last.page or origin.cell in self._cells:
            return False
        too_long = self._stopped is not None and origin.sent - self._stopped >= _LONGEST
        return timedelta() <= origin.sent - last.sent < origin.longest_gap and not too_long


def _origin(request: Request) -> _Origin | None:
    """Return where a notebook's cell came from, or None for any other request."""
    header, sent, cell = request["header"], sent_at(request), (request.get("metadata") or {}).get("cellId")
    if not (cell and sent) or request["content"].get("silent") or header.get("subshell_id"):
        return None
    code = request["content"]["code"]
    gap = _GAP_BEFORE_A_ROLE if magic_of(code) in MAGICS else _GAP
    return _Origin(page=header["session"], cell=cell, sent=sent, longest_gap=gap, loads=bool(LOADS_NBGATE.search(code)))
