"""What differs between two frames. Rows are matched by index label and columns by name."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nbgate.core.values.change import ABSENT, Change
from nbgate.core.values.columns import Cells, Texts
from nbgate.core.values.keypaths import KeyPath
from nbgate.core.values.trees import Tree, encode, key_name

Diff = Callable[[Tree, Tree, KeyPath], list[Change]]


class _Frame:
    def __init__(self, stored: Tree, like: "_Frame | None" = None) -> None:
        self.stored_index = stored["index"]
        names = _unique(key_name(column["name"]) for column in stored["columns"])
        self.columns = dict(zip(names, stored["columns"], strict=True))
        same = like is not None and like.stored_index == self.stored_index
        self.index: list[Cells] = like.index if like and same else [Cells(level["values"]) for level in stored["index"]]
        self.all = np.arange(len(self.index[0]))

    @cached_property
    def key(self) -> Any:
        """The index, where it is packed and tells the rows apart."""
        key = pd.Index(self.index[0].array) if len(self.index) == 1 and self.index[0].kind else None
        return key if key is not None and key.is_unique else None

    @cached_property
    def labels(self) -> list[str]:
        levels = (level.trees(self.all, encode) for level in self.index)
        return list(_unique(",".join(map(key_name, label)) for label in zip(*levels, strict=True)))

    def names(self, rows: Any) -> list[str]:
        if self.key is None:
            return [self.labels[row] for row in rows]
        return list(map(key_name, self.index[0].trees(rows, encode)))

    def places_of(self, other: "_Frame") -> Any:
        """For each of the other's rows, its position here, or -1."""
        if self.index is other.index:
            return self.all
        if self.key is not None and other.key is not None and self.key.dtype == other.key.dtype:
            return self.key.get_indexer(other.key)
        places = {label: place for place, label in enumerate(self.labels)}
        return np.array([places.get(label, -1) for label in other.labels], dtype=int)

    def whole(self, rows: Any) -> Iterator[tuple[str, Tree]]:
        if len(rows):
            cells = {name: Cells(column["values"]).trees(rows, encode) for name, column in self.columns.items()}
            for at, label in enumerate(self.names(rows)):
                yield f"[{label}]", {name: column[at] for name, column in cells.items()}


def changes(before: Tree, after: Tree, path: KeyPath, diff_cell: Diff) -> Iterator[Change]:
    """A cell's path is SNAPSHOT.COLUMN.[ROW]."""
    old = _Frame(before)
    new = _Frame(after, old)
    places = new.places_of(old)
    kept, went_to = old.all[places >= 0], places[places >= 0]
    if (np.diff(went_to) < 0).any():
        yield Change((*path, "row order"), old.names(old.all), new.names(new.all))
    for name in old.columns | new.columns:
        was, now = old.columns.get(name), new.columns.get(name)
        if was is None or now is None:
            yield Change((*path, name), was["values"] if was else ABSENT, now["values"] if now else ABSENT)
            continue
        if was["dtype"] != now["dtype"]:
            yield Change((*path, name, "dtype"), was["dtype"], now["dtype"])
        rows, *cells = _suspects(was["values"], now["values"], None if places is new.all else (kept, went_to))
        for row, a, b in zip(old.names(rows), *cells, strict=True):
            yield from diff_cell(a, b, (*path, name, f"[{row}]"))
    yield from (Change((*path, label), row, ABSENT) for label, row in old.whole(old.all[places < 0]))
    added = np.ones(len(new.all), dtype=bool)
    added[went_to] = False
    yield from (Change((*path, label), ABSENT, row) for label, row in new.whole(new.all[added]))


def _suspects(was: Tree, now: Tree, pairs: tuple[Any, Any] | None) -> tuple[Any, list[Tree], list[Tree]]:
    """The old rows in which a column may differ, and both sides' cells. With no `pairs`, no row has moved."""
    if pairs is None and isinstance(was, dict) and was == now:
        return np.arange(0), [], []
    if pairs is None and Texts.packed_alike(was, now):
        before, after = Texts(was), Texts(now)
        rows = before.differing_rows(after)
        return rows, before.trees(rows), after.trees(rows)
    ours, theirs = Cells(was), Cells(now)
    if pairs is None:
        rows = places = np.flatnonzero(ours.may_differ(slice(None), theirs, slice(None)))
    else:
        suspect = ours.may_differ(pairs[0], theirs, pairs[1])
        rows, places = pairs[0][suspect], pairs[1][suspect]
    return rows, ours.trees(rows, encode), theirs.trees(places, encode)


def _unique(names: Iterable[str]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}#{seen[name]}"
