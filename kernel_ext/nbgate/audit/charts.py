"""The layout of the register's stacked bar charts. `templates/overview_chart.html` draws them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from nbgate.core.values.text import count

Stack = Mapping[str, int]  # How many of each series.
Colours = Mapping[str, str]  # Each series' colour, in the order of stacking.

_MOST_COLUMNS = 36
_LONGEST_BAR = 130


@dataclass(frozen=True)
class Box:
    """The part of a bar or a column that stands for one series."""

    x: float
    y: float
    width: float
    height: float
    colour: str
    tooltip: str


@dataclass(frozen=True)
class Label:
    """A piece of text on a chart."""

    x: float
    y: float
    text: str
    anchor: str  # SVG's `text-anchor`.


@dataclass(frozen=True)
class Gridline:
    """A horizontal line behind a chart's bars."""

    left: int
    right: int
    y: float


@dataclass(frozen=True)
class Chart:
    """The shapes of one chart, in SVG units."""

    caption: str
    description: str  # For screen readers.
    width: int
    boxes: list[Box] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    gridlines: list[Gridline] = field(default_factory=list)


def bars(stacks: Mapping[str, Stack], colours: Colours, *, caption: str, description: str) -> Chart:
    """Lay out one horizontal bar for each named stack, with its total at the end."""
    chart = Chart(caption, description, width=310)
    left, row_height = 140.0, 22.0
    largest = max((sum(stack.values()) for stack in stacks.values()), default=0) or 1
    for index, (name, stack) in enumerate(stacks.items()):
        x, y = left, index * row_height + 4
        chart.labels.append(Label(x=left - 8, y=y + 11, text=name, anchor="end"))
        for series, colour in colours.items():
            if number := stack.get(series, 0):
                width, tooltip = _LONGEST_BAR * number / largest, f"{name}: {number} {series}"
                chart.boxes.append(Box(x=x, y=y, width=width, height=14.0, colour=colour, tooltip=tooltip))
                x += width
        chart.labels.append(Label(x=x + 4, y=y + 11, text=f"{sum(stack.values()):,}", anchor="start"))
    return chart


def over_time(runs: Sequence[tuple[date, str]], colours: Colours) -> Chart:
    """Lay out one column for each period from the first run to the last. Each run is given as its day and series."""
    first, last = min(day for day, _ in runs), max(day for day, _ in runs)
    total_days = (last - first).days + 1
    period_days = 1 if total_days <= _MOST_COLUMNS else 7 * math.ceil(total_days / 7 / _MOST_COLUMNS)
    stacks = [Counter[str]() for _ in range(math.ceil(total_days / period_days))]
    for day, series in runs:
        stacks[(day - first).days // period_days][series] += 1

    caption = f"Runs per {_period_name(period_days)}"
    chart = Chart(caption, description=caption, width=450)
    left, right, bottom = 34, 430, 140.0
    runs_per_gridline = math.ceil(max(stack.total() for stack in stacks) / 4)
    for line in range(5):
        y = bottom - _LONGEST_BAR * line / 4
        chart.gridlines.append(Gridline(left, right, y))
        chart.labels.append(Label(x=left - 6.0, y=y + 4, text=f"{runs_per_gridline * line:,}", anchor="end"))

    spacing = (right - left) / len(stacks)
    width = min(spacing * 0.75, 44.0)
    for index, stack in enumerate(stacks):
        middle = left + spacing * (index + 0.5)
        x, y = middle - width / 2, bottom
        start = first + timedelta(days=index * period_days)
        for series, colour in colours.items():
            if number := stack[series]:
                height, tooltip = _LONGEST_BAR * number / (4 * runs_per_gridline), f"{start}: {number} {series}"
                y -= height
                chart.boxes.append(Box(x=x, y=y, width=width, height=height, colour=colour, tooltip=tooltip))
        if index % math.ceil(len(stacks) / 4) == 0:
            chart.labels.append(Label(x=middle, y=bottom + 16, text=str(start), anchor="middle"))
    return chart


def _period_name(days: int) -> str:
    if days == 1:
        return "day"
    return "week" if days == 7 else count(days // 7, "week")
