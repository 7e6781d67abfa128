"""The one way to turn a record into bytes, and bytes into a digest."""

import hashlib

import msgspec

_ENCODER = msgspec.json.Encoder(order="sorted")


def canonical(record: object) -> bytes:
    """RFC 8785 JSON, given what records hold: ASCII keys, strings, booleans, null and small integers."""
    try:
        return _ENCODER.encode(record)
    except UnicodeEncodeError:
        return _ENCODER.encode(_well_formed_tree(msgspec.to_builtins(record)))


def digest(data: bytes | str) -> str:
    return hashlib.sha256(well_formed(data).encode() if isinstance(data, str) else data).hexdigest()


def well_formed(text: str) -> str:
    """Spell out lone surrogates, which undecodable file names leave behind and UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def _well_formed_tree(tree: object) -> object:
    if isinstance(tree, str):
        return well_formed(tree)
    if isinstance(tree, dict):
        return {_well_formed_tree(key): _well_formed_tree(item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return [_well_formed_tree(item) for item in tree]
    return tree
