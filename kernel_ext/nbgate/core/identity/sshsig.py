"""Checking an SSH signature (OpenSSH's SSHSIG format), as `ssh-keygen -Y verify` does."""

import base64
import hashlib
from functools import lru_cache

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils

NAMESPACE = "nbgate"
_MAGIC = b"SSHSIG"
_ARMOUR = ("-----BEGIN SSH SIGNATURE-----", "-----END SSH SIGNATURE-----")
_RSA_HASHES = {b"rsa-sha2-256": hashes.SHA256, b"rsa-sha2-512": hashes.SHA512}
_CURVE_HASHES = {256: hashes.SHA256(), 384: hashes.SHA384(), 521: hashes.SHA512()}


def _length_prefixed(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def _read_strings(data: bytes, count: int) -> tuple[list[bytes], bytes]:
    """Return the first `count` length-prefixed strings, and what follows them."""
    found = []
    for _ in range(count):
        end = 4 + int.from_bytes(data[:4])
        if len(data) < end:
            raise ValueError("truncated")
        found.append(data[4:end])
        data = data[end:]
    return found, data


def _unarmoured(armoured: str) -> bytes:
    text = armoured.strip().removeprefix(_ARMOUR[0]).removesuffix(_ARMOUR[1])
    return base64.b64decode("".join(text.split()), validate=True)


def _key_text(key: bytes) -> str:
    """Return a key in SSH's wire format as `TYPE BASE64`."""
    return f"{_read_strings(key, 1)[0][0].decode()} {base64.b64encode(key).decode()}"


def is_whole_key(public: str) -> bool:
    """Return whether `TYPE BASE64` is a key of that type, with nothing cut off."""
    try:
        blob = rest = base64.b64decode(public.split()[1], validate=True)
        parts = 0
        while rest:
            rest, parts = _read_strings(rest, 1)[1], parts + 1
        return parts > 1 and _key_text(blob) == public
    except ValueError:
        return False


def claimed_key(armoured: str) -> str:
    """Return the key that a signature names, without checking the signature. Return "" if it cannot be read."""
    try:
        return _key_text(_read_strings(_unarmoured(armoured)[10:], 1)[0][0])
    except ValueError:
        return ""


@lru_cache(maxsize=64)  # The rules ask about each approval again before every step.
def signing_key(armoured: str, message: bytes) -> str | None:
    """Return the public key, as `TYPE BASE64`, that signed this message in nbgate's namespace, or None."""
    try:
        blob = _unarmoured(armoured)
        (key, namespace, _, algorithm, signature), rest = _read_strings(blob[10:], 5)
        if blob[:10] != _MAGIC + (1).to_bytes(4) or namespace != NAMESPACE.encode() or rest:
            return None
        if algorithm not in (b"sha256", b"sha512"):
            return None
        hashed = hashlib.new(algorithm.decode(), message).digest()
        signed = _MAGIC + b"".join(map(_length_prefixed, (namespace, b"", algorithm, hashed)))
        public = _key_text(key)
        _verify(public, key, signature, signed)
    except (ValueError, KeyError, InvalidSignature, UnsupportedAlgorithm):
        return None
    return public


@lru_cache(maxsize=256)
def _load_key(public: str) -> object:
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    return load_ssh_public_key(public.encode())


def _verify(public: str, key_blob: bytes, signature: bytes, signed: bytes) -> None:
    key = _load_key(public)
    (scheme, raw), extra = _read_strings(signature, 2)
    if public.startswith("sk-"):  # A hardware key signs its application, flags and counter too.
        application = _read_strings(key_blob, 3 if "ed25519" in public.split()[0] else 4)[0][-1]
        signed = hashlib.sha256(application).digest() + extra + hashlib.sha256(signed).digest()
    if isinstance(key, ed25519.Ed25519PublicKey):
        key.verify(raw, signed)
    elif isinstance(key, rsa.RSAPublicKey):
        key.verify(raw, signed, padding.PKCS1v15(), _RSA_HASHES[scheme]())
    elif isinstance(key, ec.EllipticCurvePublicKey):
        pair = utils.encode_dss_signature(*map(int.from_bytes, _read_strings(raw, 2)[0]))
        key.verify(pair, signed, ec.ECDSA(_CURVE_HASHES[key.curve.key_size]))
    else:
        raise ValueError("this kind of key is not accepted")
