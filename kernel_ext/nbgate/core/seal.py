"""The seal: an in-toto statement about a journal and a notebook, signed in a DSSE envelope."""

import base64
import hashlib
from datetime import datetime

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from nbgate.core.canonical import canonical, digest
from nbgate.core.content import CellDigest
from nbgate.core.errors import Altered
from nbgate.core.records import Disposition, Route

EVIDENCE_VERSION = "1"
PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:nbgate:run:v1"
_SSH_PREFIX = b"\x00\x00\x00\x0bssh-ed25519\x00\x00\x00\x20"


class Predicate(msgspec.Struct, frozen=True):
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


class _Subject(msgspec.Struct, frozen=True):
    name: str
    digest: dict[str, str]


class _Statement(msgspec.Struct, frozen=True, rename={"type": "_type", "predicate_type": "predicateType"}):
    type: str
    subject: tuple[_Subject, ...]
    predicate_type: str
    predicate: Predicate


class _Signature(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    keyid: str
    sig: bytes


class _Envelope(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    payload_type: str
    payload: bytes
    signatures: tuple[_Signature]


class Evidence(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the closing output carries. Strings only: JupyterLab rewrites numbers when it saves."""

    version: str
    journal: tuple[str, ...]
    seal: str


def public_key(key: Ed25519PrivateKey) -> str:
    return "ssh-ed25519 " + base64.b64encode(_SSH_PREFIX + key.public_key().public_bytes_raw()).decode()


def key_id(public: str) -> str:
    """The fingerprint that `ssh-keygen -l` prints."""
    raw = hashlib.sha256(base64.b64decode(public.split()[1])).digest()
    return "SHA256:" + base64.b64encode(raw).decode().rstrip("=")


def _signed_bytes(payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def _subjects(predicate: Predicate) -> tuple[_Subject, ...]:
    return (
        _Subject("journal", {"sha256": predicate.head}),
        _Subject("notebook", {"sha256": digest(canonical(predicate.cells))}),
    )


def sign(predicate: Predicate, key: Ed25519PrivateKey) -> str:
    payload = canonical(_Statement(STATEMENT_TYPE, _subjects(predicate), PREDICATE_TYPE, predicate))
    signature = _Signature(key_id(predicate.signer), key.sign(_signed_bytes(payload)))
    return canonical(_Envelope(PAYLOAD_TYPE, payload, (signature,))).decode()


def unseal(seal: str) -> Predicate:
    """The statement, if its own signer signed it. Whether to trust that signer is the caller's question."""
    try:
        envelope = msgspec.json.decode(seal, type=_Envelope)
        statement = msgspec.json.decode(envelope.payload, type=_Statement)
        signer, (signature,) = statement.predicate.signer, envelope.signatures
        raw = base64.b64decode(signer.removeprefix("ssh-ed25519 "), validate=True).removeprefix(_SSH_PREFIX)
        Ed25519PublicKey.from_public_bytes(raw).verify(signature.sig, _signed_bytes(envelope.payload))
        claimed = (envelope.payload_type, statement.type, statement.predicate_type, signature.keyid)
        if claimed != (PAYLOAD_TYPE, STATEMENT_TYPE, PREDICATE_TYPE, key_id(signer)):
            raise Altered("The seal's type or key id was changed.")
        # One spelling only: with a repeated key, another verifier might read another payload.
        if canonical(envelope).decode() != seal:
            raise Altered("The seal's envelope was rewritten.")
        if statement.subject != _subjects(statement.predicate):
            raise Altered("The seal's subjects are not its journal and its notebook.")
        if statement.predicate.sealed.tzinfo is None:
            raise Altered("The seal has a time with no zone.")
    except InvalidSignature:
        raise Altered("The seal's signature does not match its content.") from None
    except (ValueError, IndexError, RecursionError, msgspec.DecodeError) as error:
        raise Altered(f"The seal cannot be read: {error}.") from None
    return statement.predicate
