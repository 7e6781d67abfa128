"""Stacked bar charts as inline SVG. `Markup.format` escapes every label."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

from markupsafe import Markup

from nbgate.core.values.text import count
from nbgate_widgets.card import visible

Stack = Mapping[str, int]  # How many of each series.
Colours = Mapping[str, str]  # Each series' colour, in the order of stacking.

_MOST_COLUMNS = 36
_LABEL_CHARS = 24


def _svg(width: int, height: int, name: str, shapes: list[Markup]) -> Markup:
    frame = Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>')
    return frame.format(width, height, name, Markup().join(shapes))


def _text(x: float, y: float, text: object, anchor: str) -> Markup:
    return Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>').format(x, y, anchor, visible(str(text)))


def _rect(x: float, y: float, width: float, height: float, colour: str, hint: str) -> Markup:
    shape = Markup('<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"><title>{}</title></rect>')
    return shape.format(x, y, width, height, colour, visible(hint))


def bars(name: str, stacks: Mapping[str, Stack], colours: Colours) -> Markup:
    """One horizontal bar for each label, with its total at the end."""
    left, room, pitch, shapes = 140, 130, 22, []
    most = max((sum(stack.values()) for stack in stacks.values()), default=0) or 1
    for place, (label, stack) in enumerate(stacks.items()):
        x, y = float(left), place * pitch + 4
        shapes.append(
            _text(left - 8, y + 11, label[: _LABEL_CHARS - 1] + "…" if label[_LABEL_CHARS:] else label, "end")
        )
        for series, colour in colours.items():
            if number := stack.get(series, 0):
                shapes.append(_rect(x, y, room * number / most, 14, colour, f"{label}: {number} {series}"))
                x += room * number / most
        shapes.append(_text(x + 4, y + 11, f"{sum(stack.values()):,}", "start"))
    return _svg(310, 160, name, shapes)


def over_time(marks: Sequence[tuple[date, str]], colours: Colours) -> tuple[str, Markup]:
    """A caption, and one column for each stretch of days from the first mark to the last."""
    first, last = min(day for day, _ in marks), max(day for day, _ in marks)
    span = (last - first).days + 1
    days = 1 if span <= _MOST_COLUMNS else 7 * math.ceil(span / 7 / _MOST_COLUMNS)
    stacks = [Counter[str]() for _ in range(math.ceil(span / days))]
    for day, series in marks:
        stacks[(day - first).days // days][series] += 1
    left, floor, room, shapes = 34, 140, 130, []
    tick, pitch = math.ceil(max(stack.total() for stack in stacks) / 4), 396 / len(stacks)
    for line in range(5):
        y = floor - room * line / 4
        shapes.append(Markup('<path d="M{} {:.1f}H430" stroke="#d8dee4"/>').format(left, y))
        shapes.append(_text(left - 6, y + 4, f"{tick * line:,}", "end"))
    for place, stack in enumerate(stacks):
        middle, y, width = left + pitch * (place + 0.5), float(floor), min(pitch * 0.75, 44)
        start = first + timedelta(days=place * days)
        for series, colour in colours.items():
            if height := room * stack[series] / (4 * tick):
                y -= height
                shapes.append(_rect(middle - width / 2, y, width, height, colour, f"{start}: {stack[series]} {series}"))
        if place % math.ceil(len(stacks) / 4) == 0:
            shapes.append(_text(middle, floor + 16, start, "middle"))
    caption = f"Runs per {'day' if days == 1 else 'week' if days == 7 else count(days // 7, 'week')}"
    return caption, _svg(450, 160, caption, shapes)
