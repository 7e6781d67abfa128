"""DSSE envelopes with one Ed25519 signature, whose key is written as OpenSSH writes it."""

import base64
import hashlib

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from nbgate.core.canonical import canonical

_SSH_PREFIX = b"\x00\x00\x00\x0bssh-ed25519\x00\x00\x00\x20"


class _Signature(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    keyid: str
    sig: bytes


class Envelope(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A signed payload, in the DSSE format."""

    payload_type: str
    payload: bytes
    signatures: tuple[_Signature]

    def is_signed_by(self, public: str) -> bool:
        """Return whether this OpenSSH public key made the signature, and is the key that the signature names."""
        (signature,) = self.signatures
        try:
            raw = base64.b64decode(public.removeprefix("ssh-ed25519 "), validate=True).removeprefix(_SSH_PREFIX)
            Ed25519PublicKey.from_public_bytes(raw).verify(
                signature.sig, _bytes_to_sign(self.payload_type, self.payload)
            )
            return signature.keyid == key_id(public)
        except (InvalidSignature, ValueError, IndexError):
            return False


def public_key(key: Ed25519PrivateKey) -> str:
    """Return the key's public half as OpenSSH writes it: `ssh-ed25519 BASE64`."""
    return "ssh-ed25519 " + base64.b64encode(_SSH_PREFIX + key.public_key().public_bytes_raw()).decode()


def key_id(public: str) -> str:
    """Return the fingerprint that `ssh-keygen -l` prints."""
    raw = hashlib.sha256(base64.b64decode(public.split()[1])).digest()
    return "SHA256:" + base64.b64encode(raw).decode().rstrip("=")


def _bytes_to_sign(payload_type: str, payload: bytes) -> bytes:
    """Return DSSE's pre-authentication encoding of the payload."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def wrap(payload_type: str, payload: bytes, key: Ed25519PrivateKey) -> bytes:
    """Sign the payload, and return its envelope as canonical JSON."""
    signature = _Signature(key_id(public_key(key)), key.sign(_bytes_to_sign(payload_type, payload)))
    return canonical(Envelope(payload_type, payload, (signature,)))
