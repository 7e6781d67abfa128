"""A frame's column as a tree. A long one is packed into one string, which costs no Python object for each cell.

Loaded only when a frame turns up.
"""

import base64
import binascii
import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from nbgate.core.values.tags import Tree, tag_of, tagged

_MIN_PACKED_ROWS = 1_000
_SEPARATORS = "|\t\x1f"


def pack(values: Any, encode_item: Callable[[Any], Tree]) -> Tree:
    """Return a Series or an Index as a tree. A long one of numbers or of texts becomes one string."""
    is_numeric = isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM" and values.dtype.itemsize <= 8
    if is_numeric and len(values) >= _MIN_PACKED_ROWS:
        array = values.to_numpy().astype(values.dtype.newbyteorder("<"), order="C")
        if array.dtype.kind == "f":
            array[np.isnan(array)] = np.nan  # Equal data must give equal bytes.
        return tagged("numbers", [array.dtype.str, base64.b64encode(array.view("u1").data).decode()])
    cells = np.asarray(values, dtype=object).tolist() if values.dtype == "string" else values.tolist()
    if len(cells) >= _MIN_PACKED_ROWS:
        with contextlib.suppress(TypeError):  # Not all are text.
            for separator in _SEPARATORS:
                if (joined := separator.join(cells)).count(separator) == len(cells) - 1:
                    return tagged("texts", [separator, joined])
    return encode_item(cells)


def unpack(stored: Tree, decode_item: Callable[[Tree], Any]) -> Any:
    """Return a stored column's cells as a list or an array, from which a Series can be made."""
    return decode_item(stored) if isinstance(stored, list) else Cells(stored).array.copy()


class Cells:
    """A stored column, to be compared without making a tree of each cell."""

    def __init__(self, stored: Tree) -> None:
        self.kind = tag_of(stored)
        if self.kind == "numbers":
            self.array = np.frombuffer(binascii.a2b_base64(stored["value"][1]), stored["value"][0])
        else:
            cells = stored["value"][1].split(stored["value"][0]) if self.kind else stored
            self.array = np.fromiter(cells, dtype=object, count=len(cells))

    def __len__(self) -> int:
        return len(self.array)

    def trees(self, rows: Any, encode_item: Callable[[Any], Tree]) -> list[Tree]:
        """Return the cells in these rows, each as a tree."""
        if self.kind == "numbers":
            return encode_item(pd.Series(self.array[rows]).tolist())  # type: ignore[no-any-return]
        return self.array[rows].tolist()  # type: ignore[no-any-return]

    def may_differ(self, rows: Any, other: "Cells", other_rows: Any) -> Any:
        """Return a flag for each pair of rows, which is False only where the two cells are the same."""
        ours, theirs = self.array[rows], other.array[other_rows]
        if self.kind == other.kind == "numbers" and ours.dtype == theirs.dtype:
            return ours.view(f"u{ours.itemsize}") != theirs.view(f"u{ours.itemsize}")
        if self.kind == other.kind == "texts":
            return ours != theirs
        if "numbers" in (self.kind, other.kind):
            return np.ones(len(ours), dtype=bool)
        pairs = zip(ours, theirs, strict=True)
        return np.array([a != b or type(a) is not type(b) or isinstance(a, list | dict) for a, b in pairs], dtype=bool)


class Texts:
    """A packed column of texts. Two of one length are compared as bytes, with no Python object for each cell."""

    def __init__(self, stored: Tree) -> None:
        separator, joined = stored["value"]
        self._data = np.frombuffer((joined + separator).encode("utf-8", "surrogatepass"), "u1")
        self._ends = np.flatnonzero(self._data == ord(separator))
        self._sizes = np.diff(self._ends, prepend=-1)  # Each with its separator.

    @staticmethod
    def packed_alike(first: Tree, second: Tree) -> bool:
        """Return whether both columns are packed texts with the same separator."""
        return tag_of(first) == tag_of(second) == "texts" and first["value"][0] == second["value"][0]

    def differing_rows(self, other: "Texts") -> Any:
        """Return the positions of the rows whose texts differ. The columns must have the same length."""
        differs = self._sizes != other._sizes
        alike = np.flatnonzero(~differs)  # Only cells of equal size can be laid side by side.
        ours, theirs = (one._data[np.repeat(~differs, one._sizes)] for one in (self, other))
        differs[alike[np.searchsorted(np.cumsum(self._sizes[alike]), np.flatnonzero(ours != theirs), "right")]] = True
        return np.flatnonzero(differs)

    def trees(self, rows: Any) -> list[Tree]:
        """Return the texts in these rows."""
        spans = zip(self._ends[rows].tolist(), self._sizes[rows].tolist(), strict=True)
        return [str(self._data.data[end - size + 1 : end], "utf-8", "surrogatepass") for end, size in spans]
