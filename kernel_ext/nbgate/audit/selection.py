"""Which runs an auditor asks for: a period, a runbook, a person, a status, and a repeatable sample."""

import fnmatch
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from nbgate.audit.rows import OPEN, PENDING, Row
from nbgate.core.canonical import digest
from nbgate.core.errors import BadInput, did_you_mean
from nbgate.core.model.events import Ending
from nbgate.core.model.records import Disposition, Route
from nbgate.core.run.grants import DENIED, RequestStatus
from nbgate.core.times import show_moment

_UNSPENT_ENDINGS = (Ending.DRIFTED, Ending.REPLACED, Ending.FROZEN)
_STATUSES = (*Route, OPEN, *Disposition, PENDING, RequestStatus.APPROVED, *DENIED, *_UNSPENT_ENDINGS)


def parse_bound(text: str, *, end: bool) -> datetime:
    """Return the first instant of the day or second that `text` names, or with `end` the last.

    The time is UTC, unless the text gives an offset.
    """
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time.max if end else time.min, UTC)
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise BadInput(f"{text!r} is not a date. Write 2026-03-31, or 2026-03-31T18:00+02:00.") from None
    return moment.replace(microsecond=time.max.microsecond if end else 0)


def parse_status(text: str) -> str:
    """Return the status, disposition or decision that `text` names, in any case and with `-` or `_` for a space."""

    def normalize(word: str) -> str:
        return word.lower().replace("_", " ").replace("-", " ")

    known = {normalize(status): str(status) for status in _STATUSES}
    if normalize(text) not in known:
        raise BadInput(f"There is no status {text}.{did_you_mean(normalize(text), known)}")
    return known[normalize(text)]


@dataclass(frozen=True)
class Selection:
    """A filter on runs. A run must match every field that is given, and any one value of a field."""

    since: datetime | None = None
    until: datetime | None = None
    runbooks: tuple[str, ...] = ()
    people: tuple[str, ...] = ()
    statuses: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise BadInput("--since is later than --until, so the period is empty.")

    def in_scope(self, opened: datetime, runbook: str) -> bool:
        """Return whether a run matches the period and the runbooks.

        These never change for a run, and a chain head records them.
        """
        named = not self.runbooks or any(fnmatch.fnmatchcase(runbook, pattern) for pattern in self.runbooks)
        return named and (self.since or opened) <= opened <= (self.until or opened)

    def admits(self, row: Row) -> bool:
        """Return whether a row matches the whole filter.

        A record that cannot be read always does, since it might be one of those asked for.
        """
        if row.opened is None:
            return True
        involved = {name.casefold() for name in row.people}
        return (
            self.in_scope(row.opened, row.runbook)
            and (not self.people or any(name.casefold() in involved for name in self.people))
            and (not self.statuses or any(one in self.statuses for one in (row.status, row.disposition, row.decision)))
        )

    def __str__(self) -> str:
        parts = {
            "opened from": show_moment(self.since) if self.since else "",
            "opened through": show_moment(self.until) if self.until else "",
            "runbook": " or ".join(self.runbooks),
            "person": " or ".join(self.people),
            "status": " or ".join(self.statuses),
        }
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value) or "all runs"


def draw(runs: Iterable[str], size: int, seed: str) -> set[str]:
    """Return a sample: the `size` runs with the lowest SHA-256 of `SEED:RUN`. Anyone can redo it with sha256sum."""
    if size < 1:
        raise BadInput(f"A sample needs at least one run, not {size}.")
    return set(sorted(set(runs), key=lambda run: digest(f"{seed}:{run}"))[:size])
