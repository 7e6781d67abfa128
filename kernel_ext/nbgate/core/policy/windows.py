"""When steps may start: inside every window that applies, and outside every freeze."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from nbgate.core.model.records import Requirement, Window
from nbgate.core.times import show_moment

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def _open_periods(window: Window, around: datetime) -> Iterator[tuple[datetime, datetime]]:
    """Yield the start and end, in UTC, of each opening from the day before `around` to eight days after it.

    Times go by the zone's wall clock. A window that ends before it starts runs past midnight.
    """
    zone, start, end = ZoneInfo(window.zone), time.fromisoformat(window.start), time.fromisoformat(window.end)
    today = around.astimezone(zone).date()
    for day in (today + timedelta(offset) for offset in range(-1, 9)):
        if DAYS[day.weekday()] in window.days:
            last = day + timedelta(days=1) if end <= start else day
            yield datetime.combine(day, start, zone).astimezone(UTC), datetime.combine(last, end, zone).astimezone(UTC)


def _obstacle(requirement: Requirement, at: datetime) -> tuple[str, datetime] | None:
    """Return what keeps steps from starting at this moment and when that ends, or None."""
    for freeze in requirement.freezes:
        if freeze.start <= at < freeze.end:
            return f"a freeze is in force ({freeze.reason})", freeze.end
    for window in requirement.windows:
        start = next(start for start, end in _open_periods(window, at) if at < end)
        if at < start:
            return f"the change window is closed ({describe(window)})", start
    return None


def next_opening(requirement: Requirement, at: datetime) -> datetime | None:
    """Return the first moment, from `at` on, at which steps may start. Return None if the windows never overlap."""
    for _ in range(1000):
        obstacle = _obstacle(requirement, at)
        if obstacle is None:
            return at
        at = obstacle[1]
    return None


def objection(requirement: Requirement, at: datetime) -> str:
    """Return why no step may start at this moment and when one may, or "" if one may now."""
    obstacle = _obstacle(requirement, at)
    if obstacle is None:
        return ""
    opening = next_opening(requirement, at)
    when = f"Steps may start at {show_moment(opening)}." if opening else "The windows that apply never overlap."
    return f"Against the policy: {obstacle[0]}. {when}"


def describe(window: Window) -> str:
    """Return a window's name, days, hours and time zone, in one line."""
    days = "daily" if len(window.days) == len(DAYS) else ", ".join(window.days)
    return f"{window.name}: {days}, {window.start} to {window.end}, {window.zone}"
