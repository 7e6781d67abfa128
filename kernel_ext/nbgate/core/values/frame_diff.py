"""What differs between two frames. Rows are matched by index label and columns by name."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nbgate.core.values.change import ABSENT, ROW_ORDER, Change
from nbgate.core.values.columns import Cells, Texts
from nbgate.core.values.keypaths import KeyPath
from nbgate.core.values.trees import Tree, comparable, encode, key_name

Diff = Callable[[Tree, Tree, KeyPath], list[Change]]


class _Frame:
    """A stored frame, opened for comparison. It shares the decoded index of `like` if the two are equal."""

    def __init__(self, stored: Tree, like: "_Frame | None" = None) -> None:
        self.stored_index = stored["index"]
        names = _made_unique(key_name(column["name"]) for column in stored["columns"])
        self.columns = dict(zip(names, stored["columns"], strict=True))
        same = like is not None and like.stored_index == self.stored_index
        self.index: list[Cells] = like.index if like and same else [Cells(level["values"]) for level in stored["index"]]
        self.all_rows = np.arange(len(self.index[0]))

    @cached_property
    def unique_index(self) -> Any:
        """The index as a pandas Index, if it is packed and tells the rows apart. Otherwise None."""
        key = pd.Index(self.index[0].array) if len(self.index) == 1 and self.index[0].kind else None
        return key if key is not None and key.is_unique else None

    @cached_property
    def labels(self) -> list[str]:
        levels = (level.trees(self.all_rows, encode) for level in self.index)
        return list(_made_unique(",".join(map(key_name, label)) for label in zip(*levels, strict=True)))

    def labels_of(self, rows: Any) -> list[str]:
        if self.unique_index is None:
            return [self.labels[row] for row in rows]
        return list(map(key_name, self.index[0].trees(rows, encode)))

    def positions_of(self, other: "_Frame") -> Any:
        """Return the position here of each of the other frame's rows, or -1 for one that is missing."""
        if self.index is other.index:
            return self.all_rows
        if (
            self.unique_index is not None
            and other.unique_index is not None
            and self.unique_index.dtype == other.unique_index.dtype
        ):
            return self.unique_index.get_indexer(other.unique_index)
        places = {label: place for place, label in enumerate(self.labels)}
        return np.array([places.get(label, -1) for label in other.labels], dtype=int)

    def whole_rows(self, rows: Any) -> Iterator[tuple[str, Tree]]:
        """Yield each of these rows as its key in a path and its cells by column."""
        if len(rows):
            cells = {name: Cells(column["values"]).trees(rows, encode) for name, column in self.columns.items()}
            for at, label in enumerate(self.labels_of(rows)):
                yield f"[{label}]", {name: column[at] for name, column in cells.items()}


def changes(before: Tree, after: Tree, path: KeyPath, diff_cell: Diff) -> Iterator[Change]:
    """Yield the changes between two stored frames. A cell's path is SNAPSHOT.COLUMN.[ROW]."""
    old = _Frame(before)
    new = _Frame(after, old)
    places = new.positions_of(old)
    kept, new_positions = old.all_rows[places >= 0], places[places >= 0]
    if (np.diff(new_positions) < 0).any():
        yield Change((*path, ROW_ORDER), old.labels_of(old.all_rows), new.labels_of(new.all_rows))
    for name in old.columns | new.columns:
        was, now = old.columns.get(name), new.columns.get(name)
        if was is None or now is None:
            yield Change((*path, name), was["values"] if was else ABSENT, now["values"] if now else ABSENT)
            continue
        if was["dtype"] != now["dtype"]:
            yield Change((*path, name, "dtype"), was["dtype"], now["dtype"])
        rows, *cells = _candidate_cells(
            was["values"], now["values"], None if places is new.all_rows else (kept, new_positions)
        )
        for row, a, b in zip(old.labels_of(rows), *cells, strict=True):
            yield from diff_cell(a, b, (*path, name, f"[{row}]"))
    yield from (Change((*path, label), row, ABSENT) for label, row in old.whole_rows(old.all_rows[places < 0]))
    added = np.ones(len(new.all_rows), dtype=bool)
    added[new_positions] = False
    yield from (Change((*path, label), ABSENT, row) for label, row in new.whole_rows(new.all_rows[added]))


def known_by_content(versions: Iterable[Tree]) -> set[str]:
    """Return the rows that need no label in these versions of a frame, since their cells tell them apart in each.

    There are none if the labels of some version do more than count its rows.
    """
    rows, repeated = set[str](), set[str]()
    for frame in map(_Frame, versions):
        if frame.labels != list(map(str, frame.all_rows)):
            return set()
        times = Counter(row for _, row in _labelled_rows(frame))
        rows.update(times)
        repeated.update(row for row in times if times[row] > 1)
    return rows - repeated


def as_rows(stored: Tree, unlabelled: set[str]) -> list[str]:
    """Return a stored frame as a list to compare: its columns, then its rows, with labels unless `unlabelled`."""
    frame = _Frame(stored)
    heading: Tree = [[name, column["dtype"]] for name, column in frame.columns.items()]
    return [comparable(heading), *(row if row in unlabelled else label + row for label, row in _labelled_rows(frame))]


def _labelled_rows(frame: _Frame) -> Iterator[tuple[str, str]]:
    return ((label, comparable(list(cells.values()))) for label, cells in frame.whole_rows(frame.all_rows))


def _candidate_cells(was: Tree, now: Tree, pairs: tuple[Any, Any] | None) -> tuple[Any, list[Tree], list[Tree]]:
    """Return the old rows in which a column may differ, and both sides' cells in those rows.

    `pairs` holds the old and the new positions of the rows that remain, or is None if no row has moved.
    """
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


def _made_unique(names: Iterable[str]) -> Iterator[str]:
    """Yield the names, with `#2`, `#3` and so on after a repeated one."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}#{seen[name]}"
