"""The hash chain. A line is one entry in canonical JSON, and names the SHA-256 of the line before it."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from nbgate.core.canonical import canonical, digest
from nbgate.core.errors import Altered, BadInput
from nbgate.core.model.events import Attested, Event, Measured, Overwritten, Requested, Reverified, Tolerated
from nbgate.core.model.records import Request

VERSION = 2  # The newest that this release reads.


def version_for(event: Event) -> int:
    """Return the oldest format whose rules cover this event, so that an earlier release reads all that it can."""
    match event:
        case Overwritten() | Reverified() | Tolerated() | Attested(accepts=True) | Measured(reinstated=[_, *_]):
            return 2
        case Requested(request=Request(surroundings=[_, *_])):
            return 2
        case _:
            return 1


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
