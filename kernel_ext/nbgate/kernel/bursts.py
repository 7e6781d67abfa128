"""Stops the whole of a Run All at its first error.

The kernel cancels only the cells that have reached it by then. A refusal is so quick that the browser is often still
sending the page, and a step further down would run below the error.
"""

from datetime import datetime, timedelta
from typing import Any

_GAP = timedelta(milliseconds=300)  # Run All sends its cells closer together, and a person who reads an error does not.

Request = dict[str, Any]


def sent_at(request: Request) -> datetime | None:
    """Return when a request was sent, by the frontend's clock."""
    date = request["header"].get("date")
    return date if isinstance(date, datetime) else None


class FailedBurst:
    """The cells that a page sent in one go with one that has failed. A program sends no cell ids, and is left alone."""

    def __init__(self) -> None:
        self._last: tuple[str, datetime] | None = None  # The page, and when it sent the last of them.

    def add(self, request: Request) -> None:
        """Note a cell that has failed, or has been cancelled."""
        if request["content"].get("stop_on_error", True) and (origin := _origin(request)):
            self._last = origin

    def includes(self, request: Request) -> bool:
        """Tell whether this cell was sent straight after the last of them."""
        origin = _origin(request)
        if origin is None or self._last is None or origin[0] != self._last[0]:
            return False
        return timedelta() <= origin[1] - self._last[1] < _GAP


def _origin(request: Request) -> tuple[str, datetime] | None:
    """Return the page that sent a notebook's cell, and when. None for any other request."""
    header, sent = request["header"], sent_at(request)
    is_a_cell = (request.get("metadata") or {}).get("cellId") and not request["content"].get("silent")
    return (header["session"], sent) if is_a_cell and sent and not header.get("subshell_id") else None
