"""The one way to turn a record into bytes, and bytes into a digest."""

import hashlib

import msgspec

_ENCODER = msgspec.json.Encoder(order="sorted")


def canonical(record: object) -> bytes:
    """Return the record as RFC 8785 JSON.

    That holds for what records contain: ASCII keys, strings, booleans, null and small integers.
    """
    try:
        return _ENCODER.encode(record)
    except UnicodeEncodeError:
        return _ENCODER.encode(_well_formed_tree(msgspec.to_builtins(record)))


def digest(data: bytes | str) -> str:
    """Return the SHA-256 digest in hex."""
    return hashlib.sha256(well_formed(data).encode() if isinstance(data, str) else data).hexdigest()


def well_formed(text: str) -> str:
    """Return the text with lone surrogates written as escapes.

    Undecodable file names leave them behind, and UTF-8 cannot hold them.
    """
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def _well_formed_tree(tree: object) -> object:
    if isinstance(tree, str):
        return well_formed(tree)
    if isinstance(tree, dict):
        return {_well_formed_tree(key): _well_formed_tree(item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return [_well_formed_tree(item) for item in tree]
    return tree
