"""Durations and moments, as people write and read them."""

import re
from datetime import UTC, datetime

from nbgate.core.errors import BadInput

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = 36500 * _SECONDS["d"]  # Far longer ones overflow timers and dates.
_PART = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?)(ms|s|m|h|d)")


def parse_duration(text: str) -> float:
    """Return the seconds in `90s`, `30m` or `1h30m`.

    A bare number raises BadInput, because its unit would be a guess.
    """
    if not text or _PART.sub("", text):
        raise BadInput(f"{text!r} is not a duration. Give a number and a unit, such as 30s, 5m or 2h.")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if seconds > _LONGEST:
        raise BadInput(f"{text!r} is over 100 years. Give a shorter duration.")
    return seconds


def parse_moment(text: str) -> datetime:
    """Return the ISO 8601 time in UTC.

    A time without a zone raises BadInput, because the approver and the runner may be in different zones.
    """
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or not 2000 < moment.year < 3000:
        raise BadInput(f"{text!r} is not a time with a zone. Write it like 2030-01-31T22:00+01:00.")
    return moment.astimezone(UTC)


def show_duration(seconds: float) -> str:
    """Return the duration as short text, such as `250ms`, `2.5s` or `1h 30m`."""
    if seconds < 1:
        return f"{round(seconds * 1000)}ms"
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return " ".join(f"{count}{unit}" for count, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if count)


def show_moment(moment: datetime) -> str:
    """Return a time for people, in UTC."""
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
