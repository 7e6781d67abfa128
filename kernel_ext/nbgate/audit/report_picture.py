"""The layout of the report's timeline picture. `templates/report_timeline.html` draws it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from nbgate.audit.timeline import Moment
from nbgate.core.times import show_duration, show_moment

_WIDTH = 760
_AXIS_LEFT, _AXIS_RIGHT = 250, 700
_HEADER_HEIGHT, _ROW_HEIGHT = 20, 19
_NARROWEST_BAR = 3.0
_ROWS_ON_A_PAGE = 40
_SHORTEST_CUT = 2.0  # Seconds.


@dataclass(frozen=True)
class Span:
    """A stretch of the time axis, in SVG units."""

    x: float
    width: float


@dataclass(frozen=True)
class PictureRow:
    """One row of the timeline's picture."""

    moment: Moment
    top: int
    span: Span


@dataclass(frozen=True)
class Sheet:
    """One SVG image, with no more rows than fit on a printed page. A printer cannot split an image."""

    height: int
    rows: list[PictureRow]


@dataclass(frozen=True)
class Picture:
    """A timeline laid out as sheets that share one time axis."""

    sheets: list[Sheet]
    cuts: list[Span]  # The waits that are drawn shorter than they were.
    first: str
    last: str
    duration: str
    width: int = _WIDTH
    left: int = _AXIS_LEFT
    right: int = _AXIS_RIGHT
    top: int = _HEADER_HEIGHT


class _Axis:
    """A map from times to x coordinates. It is to scale, except that a wait which would dwarf the work is cut short."""

    def __init__(self, moments: Sequence[Moment]) -> None:
        self.times = sorted({time for one in moments for time in (one.start, one.end) if time})
        work = [(one.start, one.end) for one in moments if one.work and one.end]
        longest_wait = max(sum((end - start).total_seconds() for start, end in work) / 2, _SHORTEST_CUT)
        self.cuts: list[tuple[datetime, datetime]] = []
        self._offsets = {self.times[0]: 0.0}
        for start, end in itertools.pairwise(self.times):
            seconds = (end - start).total_seconds()
            if seconds > longest_wait and not any(first <= start and end <= last for first, last in work):
                self.cuts.append((start, end))
                seconds = longest_wait
            self._offsets[end] = self._offsets[start] + seconds

    def x(self, time: datetime) -> float:
        return _AXIS_LEFT + (_AXIS_RIGHT - _AXIS_LEFT) * self._offsets[time] / (self._offsets[self.times[-1]] or 1)

    def span(self, start: datetime, end: datetime, *, at_least: float = 0.0) -> Span:
        return Span(self.x(start), max(self.x(end) - self.x(start), at_least))


def picture(moments: Sequence[Moment]) -> Picture | None:
    """Lay out a timeline with one row for each moment. Return None if there are no moments."""
    if not moments:
        return None
    axis = _Axis(moments)
    first, last = axis.times[0], axis.times[-1]
    return Picture(
        sheets=[_sheet(moments[i : i + _ROWS_ON_A_PAGE], axis) for i in range(0, len(moments), _ROWS_ON_A_PAGE)],
        cuts=[axis.span(start, end) for start, end in axis.cuts],
        first=show_moment(first),
        last=show_moment(last),
        duration=show_duration((last - first).total_seconds()),
    )


def _sheet(moments: Sequence[Moment], axis: _Axis) -> Sheet:
    rows = []
    for index, moment in enumerate(moments):
        span = axis.span(moment.start, moment.end or moment.start, at_least=_NARROWEST_BAR)
        rows.append(PictureRow(moment, _HEADER_HEIGHT + _ROW_HEIGHT * index, span))
    return Sheet(_HEADER_HEIGHT + _ROW_HEIGHT * len(rows), rows)
