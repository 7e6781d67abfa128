"""Stops the whole of a Run All at its first error.

The kernel cancels only the cells that have reached it by then. A refusal is so quick that the browser is often still
sending the page, and a step further down would run below the error.
"""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

_GAP = timedelta(milliseconds=300)  # Run All sends its cells closer together, and a person who reads an error does not.
_LONGEST = timedelta(seconds=5)  # For sending a page. It bounds the harm to a program that sends cell ids.

Request = dict[str, Any]


class _Origin(NamedTuple):
    page: str
    cell: str
    sent: datetime


def sent_at(request: Request) -> datetime | None:
    """Return when a request was sent, by the frontend's clock."""
    date = request["header"].get("date")
    return date if isinstance(date, datetime) else None


class FailedBurst:
    """The cells that a page sent in one go with one that has failed. A program that sends no cell ids is left alone."""

    def __init__(self) -> None:
        self._cells: list[_Origin] = []

    def start(self, request: Request) -> None:
        """Note a cell that has failed."""
        origin = _origin(request)
        self._cells = [origin] if origin and request["content"].get("stop_on_error", True) else []

    def add(self, request: Request) -> None:
        """Note a cell that has been cancelled."""
        if self._cells and (origin := _origin(request)):
            self._cells.append(origin)

    def includes(self, request: Request) -> bool:
        """Tell whether this cell was sent straight after the last of them. Run All sends no cell twice."""
        if not self._cells or (origin := _origin(request)) is None:
            return False
        first, last = self._cells[0], self._cells[-1]
        in_time = timedelta() <= origin.sent - last.sent < _GAP and origin.sent - first.sent < _LONGEST
        if in_time and origin.page == first.page and origin.cell not in [one.cell for one in self._cells]:
            return True
        self._cells = []
        return False


def _origin(request: Request) -> _Origin | None:
    """Return where a notebook's cell came from, or None for any other request."""
    header, sent, cell = request["header"], sent_at(request), (request.get("metadata") or {}).get("cellId")
    if not (cell and sent) or request["content"].get("silent") or header.get("subshell_id"):
        return None
    return _Origin(header["session"], cell, sent)
