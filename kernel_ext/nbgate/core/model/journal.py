"""The hash chain. A line is one entry in canonical JSON, and names the SHA-256 of the line before it."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from nbgate.core.canonical import canonical, digest
from nbgate.core.errors import Altered, BadInput
from nbgate.core.model import events as ev
from nbgate.core.model.events import Event
from nbgate.core.model.records import Kind, Reading

VERSION = 2  # The newest that this release reads.


def version_for(event: Event) -> int:
    """Return the oldest format whose rules cover this event, so that an earlier release reads all that it can."""
    match event:
        case ev.Overwritten() | ev.Reverified() | ev.Tolerated() | ev.Issued() | ev.Held() | ev.Revoked():
            is_newer = True
        case ev.Uncommitted():
            is_newer = True
        case ev.Attested(accepts=True) | ev.Measured(reinstated=[_, *_]) | ev.Measured(needs_review=True):
            is_newer = True
        case ev.Requested(request=request):
            has_newer_part = bool(request.surroundings or request.observed)
            is_newer = has_newer_part or any(_has_newer_reading(step.readings) for step in request.steps)
        case ev.Reserved():
            is_newer = bool(event.targets) or _has_newer_reading(event.readings)
        case ev.Deviated():
            is_newer = event.is_first_change or _has_newer_reading(event.readings)
        case ev.Opened():
            has_newer_step = any(
                one.targets or one.differences or one.needs_review or one.uncommitted for one in event.inherited
            )
            is_newer = bool(event.unconfined) or has_newer_step
        case _:
            is_newer = False
    return 2 if is_newer else 1


def _has_newer_reading(readings: tuple[Reading, ...]) -> bool:
    return any(one.kind in (Kind.CONTENTS, Kind.TARGET, Kind.TOOL) or one.ignore_lines for one in readings)


class Entry(msgspec.Struct, frozen=True):
    """One line of a journal: an event, with its time and its place in the chain."""

    version: int
    run: str  # In a request's own journal, the request's id.
    seq: int
    prev: str
    at: datetime
    event: Event


class _Versioned(msgspec.Struct):
    version: int


_DECODER = msgspec.json.Decoder(Entry)


@dataclass
class Chain:
    """The end of a journal: enough to write the next line, or to check it."""

    id: str
    length: int = 0
    head: str = ""
    version: int = 1  # The newest format among its lines.

    def line_for(self, event: Event, at: datetime) -> bytes:
        return canonical(Entry(version_for(event), self.id, self.length, self.head, at, event))

    def follow(self, line: bytes) -> Entry:
        """Read the next line and move on. Raises Altered."""
        try:
            entry = _DECODER.decode(line)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            _refuse_newer(line)
            raise Altered(f"Event {self.length} of {self.id} cannot be read: {error}.") from None
        if entry.version != version_for(entry.event):
            _refuse_newer(line)
            raise Altered(f"Event {self.length} of {self.id} has no known format.")
        if entry.run != self.id:
            raise Altered(f"Event {self.length} belongs to {entry.run}, not to {self.id}.")
        if entry.seq != self.length:
            raise Altered(f"Event {self.length} of {self.id} is missing or out of order.")
        if entry.prev != self.head:
            raise Altered(f"Event {max(self.length - 1, 0)} or {self.length} of {self.id} was changed.")
        if entry.at.tzinfo is None:
            raise Altered(f"Event {self.length} of {self.id} has a time with no zone.")
        self.length += 1
        self.version = max(self.version, entry.version)
        self.head = digest(line)
        return entry


def _refuse_newer(line: bytes) -> None:
    try:
        version = msgspec.json.decode(line, type=_Versioned).version
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        return
    if version > VERSION:
        raise BadInput(f"This journal has format {version}, which needs a newer nbgate. Upgrade it.")
