"""The seal: an in-toto statement about a journal and a notebook, signed in a DSSE envelope."""

from datetime import datetime

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from nbgate.core.canonical import canonical, digest
from nbgate.core.errors import Altered
from nbgate.core.evidence import dsse
from nbgate.core.evidence.content import CellDigest
from nbgate.core.model.records import Disposition, Route

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:nbgate:run:v1"


class Predicate(msgspec.Struct, frozen=True, omit_defaults=True):
    """The facts about a run that a seal vouches for."""

    run: str
    ledger: str
    number: int  # Seals count from 1 in each ledger.
    previous: str  # The digest of the seal before this one.
    sealed: datetime
    status: Route
    disposition: Disposition
    events: int
    head: str
    cells: tuple[CellDigest, ...]
    signer: str  # An OpenSSH public key.
    prompts: tuple[int, ...] = ()  # Only of a run on a page: each cell's execution count, or 0.


class _Subject(msgspec.Struct, frozen=True):
    name: str
    digest: dict[str, str]


class _Statement(msgspec.Struct, frozen=True, rename={"type": "_type", "predicate_type": "predicateType"}):
    type: str
    subject: tuple[_Subject, ...]
    predicate_type: str
    predicate: Predicate


class Evidence(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The journal and the seal, as the closing output carries them.

    It holds only strings, because JupyterLab rewrites numbers when it saves.
    """

    version: str  # That of the journal's newest line, so that a release which cannot read it says so.
    journal: tuple[str, ...]
    seal: str


def _subjects(predicate: Predicate) -> tuple[_Subject, ...]:
    return (
        _Subject("journal", {"sha256": predicate.head}),
        _Subject("notebook", {"sha256": digest(canonical(predicate.cells))}),
    )


def sign(predicate: Predicate, key: Ed25519PrivateKey) -> str:
    """Return the seal: the predicate in a signed envelope, as JSON text."""
    statement = _Statement(
        type=STATEMENT_TYPE, subject=_subjects(predicate), predicate_type=PREDICATE_TYPE, predicate=predicate
    )
    return dsse.wrap(PAYLOAD_TYPE, canonical(statement), key).decode()


def unseal(seal: str) -> Predicate:
    """Check that the seal was signed by the key that it names, and return its predicate.

    Raises Altered. Whether to trust that key is the caller's question.
    """
    try:
        envelope = msgspec.json.decode(seal, type=dsse.Envelope)
        statement = msgspec.json.decode(envelope.payload, type=_Statement)
        if not envelope.is_signed_by(statement.predicate.signer):
            raise Altered("The seal's signature does not match its content.")
        claimed = (envelope.payload_type, statement.type, statement.predicate_type)
        if claimed != (PAYLOAD_TYPE, STATEMENT_TYPE, PREDICATE_TYPE):
            raise Altered("The seal's type was changed.")
        # One spelling only: with a repeated key, another verifier might read another payload.
        if canonical(envelope).decode() != seal:
            raise Altered("The seal's envelope was rewritten.")
        if statement.subject != _subjects(statement.predicate):
            raise Altered("The seal's subjects are not its journal and its notebook.")
        if statement.predicate.sealed.tzinfo is None:
            raise Altered("The seal has a time with no zone.")
    except (ValueError, IndexError, RecursionError, msgspec.DecodeError) as error:
        raise Altered(f"The seal cannot be read: {error}.") from None
    return statement.predicate
