"""The timeline as SVG. `Markup.format` escapes every value, and the page's style sheet gives the colours."""

import itertools
from collections.abc import Sequence
from datetime import UTC, datetime

from markupsafe import Markup

from nbgate.audit.timeline import Moment
from nbgate.core.times import show_duration, show_moment
from nbgate_widgets.card import visible

_WIDTH, _LEFT, _RIGHT, _ROW, _TOP = 760, 250, 700, 19, 20
_ROWS_ON_A_PAGE = 40
_LABEL_CHARS = 28
_SHORTEST_CUT = 2.0  # Seconds.


class _Axis:
    """Time to scale, except that a wait which would dwarf the work is cut short."""

    def __init__(self, moments: Sequence[Moment]) -> None:
        self.times = sorted({time for one in moments for time in (one.start, one.end) if time})
        work = [(one.start, one.end) for one in moments if one.work and one.end]
        longest = max(sum((end - start).total_seconds() for start, end in work) / 2, _SHORTEST_CUT)
        self.cuts: list[tuple[datetime, datetime]] = []
        self._offsets = {self.times[0]: 0.0}
        for start, end in itertools.pairwise(self.times):
            seconds = (end - start).total_seconds()
            if seconds > longest and not any(first <= start and end <= last for first, last in work):
                self.cuts.append((start, end))
                seconds = longest
            self._offsets[end] = self._offsets[start] + seconds

    def x(self, time: datetime) -> float:
        return _LEFT + (_RIGHT - _LEFT) * self._offsets[time] / (self._offsets[self.times[-1]] or 1)


def picture(moments: Sequence[Moment]) -> Markup:
    """A long timeline comes in several pictures on one axis, since a printer cannot break one."""
    if not moments:
        return Markup()
    axis = _Axis(moments)
    sheets = [_sheet(moments[i : i + _ROWS_ON_A_PAGE], axis) for i in range(0, len(moments), _ROWS_ON_A_PAGE)]
    span = show_duration((axis.times[-1] - axis.times[0]).total_seconds())
    caption = f"{span} from first to last.{' Shaded waits are drawn shorter than they were.' * bool(axis.cuts)}"
    return Markup("<figure>{}<figcaption>{}</figcaption></figure>").format(Markup().join(sheets), caption)


def _sheet(moments: Sequence[Moment], axis: _Axis) -> Markup:
    height = _TOP + _ROW * len(moments)
    band = Markup('<rect class="cut" x="{:.1f}" y="{}" width="{:.1f}" height="{}"/>')
    return Markup(
        '<svg viewBox="0 0 {width} {height}" role="img" aria-label="Timeline of the run">{cuts}'
        '<text class="faint" x="{left}" y="12">{first}</text>'
        '<text class="faint" x="{right}" y="12" text-anchor="end">{last}</text>'
        '<path class="rule" d="M{left} 15V{height}M{right} 15V{height}"/>{rows}</svg>'
    ).format(
        width=_WIDTH,
        height=height,
        left=_LEFT,
        right=_RIGHT,
        first=show_moment(axis.times[0]),
        last=show_moment(axis.times[-1]),
        cuts=Markup().join(band.format(axis.x(a), _TOP, axis.x(b) - axis.x(a), height - _TOP) for a, b in axis.cuts),
        rows=Markup().join(_row(one, _TOP + _ROW * row, axis) for row, one in enumerate(moments)),
    )


def _row(moment: Moment, top: int, axis: _Axis) -> Markup:
    label, x = visible(moment.what), axis.x(moment.start)
    if moment.end:
        width = max(axis.x(moment.end) - x, 3)
        mark = Markup('<rect x="{:.1f}" y="4" width="{:.1f}" height="11" rx="2"/>').format(x, width)
        mark += Markup('<text class="faint" x="{:.1f}" y="13">{}</text>').format(x + width + 5, moment.took)
    else:
        mark = Markup('<circle cx="{:.1f}" cy="9.5" r="4"/>').format(x)
    return Markup(
        '<g class="{tone}" transform="translate(0 {top})"><path class="rule" d="M0 0H{width}"/>'
        '<text class="faint" y="13">{time}</text><text x="58" y="13">{label}</text>{mark}</g>'
    ).format(
        tone=moment.tone,
        top=top,
        width=_WIDTH,
        time=moment.start.astimezone(UTC).strftime("%H:%M:%S"),
        label=label if len(label) <= _LABEL_CHARS else label[: _LABEL_CHARS - 1] + "…",
        mark=mark,
    )
