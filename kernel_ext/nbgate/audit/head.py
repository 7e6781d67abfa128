"""The chain head: a signed list of every run that a ledger held at one moment."""

from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec

from nbgate.audit.sources import has_head
from nbgate.audit.trust import Trust
from nbgate.core.canonical import canonical, digest
from nbgate.core.errors import Altered, BadInput, Exit, NbgateError
from nbgate.core.evidence import dsse, seal
from nbgate.core.model.journal import Chain
from nbgate.core.run.machine import Run
from nbgate.core.wording import NextCommand
from nbgate.files import read_bytes
from nbgate.ledger.base import Ledger
from nbgate.runs.home import Home

VERSION = 1
PAYLOAD_TYPE = "application/vnd.nbgate.head+json"
_ZonedTime = Annotated[datetime, msgspec.Meta(tz=True)]


class Untrusted(NbgateError):
    """A chain head that is intact, but signed by a key that is not trusted."""

    exit = Exit.UNTRUSTED


class ListedSeal(msgspec.Struct, frozen=True):
    """One seal, as a chain head lists it."""

    number: int
    events: int
    head: str


class ListedRun(msgspec.Struct, frozen=True):
    """One run with its seals, as a chain head lists it."""

    run: str
    runbook: str
    opened: _ZonedTime
    seals: tuple[ListedSeal, ...]  # Oldest first. Empty for a run that was still open.


class Head(msgspec.Struct, frozen=True):
    """The signed content of a chain head."""

    version: int
    ledger: str
    signed: _ZonedTime
    seals: int  # The number of the last one.
    digest: str  # Of the last one, which names the one before it.
    runs: tuple[ListedRun, ...]
    signer: str


class _Versioned(msgspec.Struct):
    """A head's version alone. It is read first, since a newer format may not decode as `Head`."""

    version: int


def build(home: Home) -> Head:
    """Return an unsigned chain head that lists every run in the home's ledger.

    Raises Altered unless the ledger's seals form one chain, and each matches its journal.
    """
    ledger = home.ledger
    with ledger.transaction():  # Every run that opened before this moment is then in the ledger.
        now = ledger.now()
    seals_by_run: dict[str, list[ListedSeal]] = defaultdict(list)
    last, previous = 0, ""
    for number, envelope in ledger.all_seals():
        sealed = seal.unseal(envelope)
        if (number, sealed.number, sealed.previous, sealed.ledger) != (last + 1, last + 1, previous, ledger.id):
            raise Altered(f"The ledger's chain of seals breaks at number {last + 1}, so no head was signed.")
        seals_by_run[sealed.run].append(ListedSeal(number, sealed.events, sealed.head))
        last, previous = number, digest(envelope)
    runs = [_list_run(ledger, run, seals_by_run.pop(run, [])) for run in ledger.all_runs()]
    if seals_by_run:
        lost = next(iter(seals_by_run))
        raise Altered(f"The ledger has a seal of {lost} and has lost the run, so no head was signed.")
    return Head(
        version=VERSION,
        ledger=ledger.id,
        signed=now,
        seals=last,
        digest=previous,
        runs=tuple(runs),
        signer=dsse.public_key(home.key),
    )


def _list_run(ledger: Ledger, run: str, seals: list[ListedSeal]) -> ListedRun:
    """Return the head's entry for a run. Raises Altered unless its journal matches each of its seals."""
    lines = ledger.lines(run)
    if not (lines and all(has_head(lines, one.events, one.head) for one in seals)):
        raise Altered(f"The journal of {run} is not the one that was sealed, so no head was signed.")
    first, *_ = map(Chain(run).follow, lines)  # Following every line checks the whole chain.
    return ListedRun(run=run, runbook=Run(first).brief.runbook, opened=first.at, seals=tuple(seals))


def sign(head: Head, home: Home) -> bytes:
    """Return the content of a head's file: a DSSE envelope, signed with the home's key."""
    return dsse.wrap(PAYLOAD_TYPE, canonical(head), home.key) + b"\n"


def read_envelope(path: Path) -> dsse.Envelope:
    """Return a chain head's envelope without checking its signature. Raises BadInput if the file is no chain head."""
    try:
        envelope = msgspec.json.decode(read_bytes(path), type=dsse.Envelope)
        if envelope.payload_type == PAYLOAD_TYPE:
            return envelope
    except (ValueError, RecursionError, msgspec.DecodeError):
        pass
    raise BadInput(f"{path} is not a chain head, or is cut short.", NextCommand("register", ("--head-out", "FILE")))


def read(path: Path, trust: Trust) -> Head:
    """Return the chain head in a file, after checking its signature and its signer.

    Raises BadInput, Altered or Untrusted.
    """
    envelope = read_envelope(path)
    try:
        if (version := msgspec.json.decode(envelope.payload, type=_Versioned).version) > VERSION:
            raise BadInput(f"{path} has format {version}, which needs a newer nbgate. Upgrade it.")
        head = msgspec.json.decode(envelope.payload, type=Head)
        intact = envelope.is_signed_by(head.signer)
    except (ValueError, RecursionError, msgspec.DecodeError):
        intact = False
    if not intact:
        raise Altered(f"The chain head {path} was changed: its signature does not match its content.")
    if not trust.runner(head.signer, head.signed):
        raise Untrusted(
            f"The chain head {path} is signed by {dsse.key_id(head.signer)}, which is not trusted.",
            "add --trust FILE, where FILE holds the line that `nbgate key` prints on the runner",
        )
    return head
