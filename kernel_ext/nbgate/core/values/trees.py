"""Plain data as a JSON tree that restores exactly, with no pickle.

What JSON cannot hold is wrapped as `{"$type": NAME, "value": ...}`. A dict keeps its order when it is
stored, and its order does not count when it is compared.
"""

import base64
import datetime as dt
import json
import math
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from nbgate.core.canonical import digest
from nbgate.core.errors import BadInput
from nbgate.core.limits import LIMITS, MB
from nbgate.core.values.keypaths import Pattern
from nbgate.core.values.tags import TAG, NotPlainData, Tree, tag_of, tagged

__all__ = [
    "FORMAT",
    "TAG",
    "NotPlainData",
    "Tree",
    "comparable",
    "decode",
    "dump",
    "encode",
    "key_name",
    "load",
    "tag_of",
    "tagged",
    "tree_digest",
    "without",
]

FORMAT = 1

# Name, type, to JSON, from JSON. A datetime is also a date, so it stands first.
_SCALARS: list[tuple[str, type, Callable[[Any], Any], Callable[[Any], Any]]] = [
    ("float", float, lambda number: repr(float(number)), float),
    ("bytes", bytes, lambda data: base64.b64encode(data).decode(), base64.b64decode),
    ("path", PurePath, str, Path),
    ("datetime", dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    ("date", dt.date, dt.date.isoformat, dt.date.fromisoformat),
    ("time", dt.time, dt.time.isoformat, dt.time.fromisoformat),
    ("timedelta", dt.timedelta, lambda d: [d.days, d.seconds, d.microseconds], lambda d: dt.timedelta(*d)),
    ("decimal", Decimal, str, Decimal),
    ("uuid", UUID, str, UUID),
]
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def encode(value: object, depth: int = 0) -> Tree:
    """Return the value as a tree. Raises NotPlainData."""
    if value is None or type(value) in (str, int, bool):
        return value
    if depth > LIMITS.nesting:
        raise NotPlainData(f"it is nested more than {LIMITS.nesting} levels deep, or contains itself")
    if type(value).__module__.partition(".")[0] in ("pandas", "numpy"):
        from nbgate.core.values import frames

        return frames.encode(value, lambda item: encode(item, depth + 1))
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, list):
        return [encode(item, depth + 1) for item in value]
    if isinstance(value, dict):
        if TAG not in value and all(type(key) is str for key in value):
            return {key: encode(item, depth + 1) for key, item in value.items()}
        return tagged("map", [[encode(k, depth + 1), encode(v, depth + 1)] for k, v in value.items()])
    if isinstance(value, tuple):
        return tagged("tuple", [encode(item, depth + 1) for item in value])
    if isinstance(value, set | frozenset):
        members = sorted((encode(item, depth + 1) for item in value), key=comparable)
        return tagged("set" if isinstance(value, set) else "frozenset", members)
    for name, kind, to_json, _ in _SCALARS:
        if isinstance(value, kind):
            return tagged(name, to_json(value))
    raise NotPlainData(f"it holds a {type(value).__name__}, which is not plain data")


def decode(tree: Tree) -> Any:
    """Return the Python value that the tree stands for."""
    if isinstance(tree, list):
        return [decode(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    tag = tag_of(tree)
    if tag is None:
        return {key: decode(item) for key, item in tree.items()}
    if tag == "map":
        return {decode(key): decode(item) for key, item in tree["value"]}
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](decode(tree["value"]))
    for name, _, _, from_json in _SCALARS:
        if name == tag:
            return from_json(tree["value"])
    from nbgate.core.values import frames

    return frames.decode(tree, decode)


def comparable(tree: Tree) -> str:
    """Return a text that is equal for equal data. Unlike `==`, it tells 1, 1.0 and True apart."""
    text = json.dumps(tree, sort_keys=True, separators=(",", ":"))
    if f'{{"{TAG}":"map"' in text:
        return json.dumps(_sorted_maps(tree), sort_keys=True, separators=(",", ":"))
    return text


def _sorted_maps(tree: Tree) -> Tree:
    """Return the tree with the pairs of each "map" sorted by key, so that their order does not count."""
    if isinstance(tree, list):
        return [_sorted_maps(item) for item in tree]
    if tag_of(tree) == "map":
        return tagged("map", sorted(_sorted_maps(tree["value"]), key=lambda pair: comparable(pair[0])))
    if isinstance(tree, dict):
        return {key: _sorted_maps(item) for key, item in tree.items()}
    return tree


def tree_digest(tree: Tree) -> str:
    """Return a digest that is equal for equal data, whatever the order of its dicts."""
    return digest(comparable(tree))


def dump(tree: Tree) -> bytes:
    """Return the tree in its stored form. Raises NotPlainData past the size limit."""
    data = json.dumps({"version": FORMAT, "tree": tree}, separators=(",", ":")).encode()
    if len(data) > LIMITS.value_bytes:
        raise NotPlainData(f"it takes {len(data) // MB} MB, and the limit is {LIMITS.value_bytes // MB} MB")
    return data


def load(data: bytes) -> Tree:
    """Return the tree that `dump` stored. Raises BadInput for a format that this version does not know."""
    stored = json.loads(data)
    if stored["version"] != FORMAT:
        raise BadInput(f"A stored value has format {stored['version']}, which needs a newer nbgate.")
    return stored["tree"]


def key_name(key: Tree) -> str:
    """Return a dict key, column name or row label as it is written in a path."""
    return key if isinstance(key, str) else str(decode(key))


def without(tree: Tree, patterns: list[Pattern]) -> Tree:
    """Return the tree without the keys, items and columns that the patterns name."""
    if not patterns or not isinstance(tree, list | dict):
        return tree

    def patterns_below(name: str) -> list[Pattern]:
        return [pattern[1:] for pattern in patterns if pattern[0] in (None, name)]

    def keep(name: str) -> bool:
        return () not in patterns_below(name)

    if isinstance(tree, list):
        return [without(item, patterns_below(str(i))) for i, item in enumerate(tree) if keep(str(i))]
    match tag_of(tree):
        case None:
            return {key: without(item, patterns_below(key)) for key, item in tree.items() if keep(key)}
        case "tuple":
            return tagged("tuple", without(tree["value"], patterns))
        case "map":
            pairs = [[k, without(v, patterns_below(key_name(k)))] for k, v in tree["value"] if keep(key_name(k))]
            return tagged("map", pairs)
        case "frame":
            columns = [column for column in tree["value"]["columns"] if keep(key_name(column["name"]))]
            return tagged("frame", {**tree["value"], "columns": columns})
    return tree
