"""pandas and NumPy values as trees. Loaded only when such a value turns up."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from nbgate.core.values import columns
from nbgate.core.values.tags import NotPlainData, Tree, tagged

Encode = Callable[[Any], Tree]
Decode = Callable[[Tree], Any]


def encode(value: object, encode_item: Encode) -> Tree:
    """Return a pandas or NumPy value as a tree, using `encode_item` for the values inside it. Raises NotPlainData."""
    if isinstance(value, pd.DataFrame):
        index = [value.index.get_level_values(level) for level in range(value.index.nlevels)]
        return tagged(
            "frame",
            {
                "index": [_encode_column(level.name, level, encode_item) for level in index],
                "columns": [_encode_column(name, series, encode_item) for name, series in value.items()],
            },
        )
    if isinstance(value, pd.Series):
        return tagged("series", [encode_item(value.name), encode(value.to_frame("value"), encode_item)])
    if value is pd.NA or value is pd.NaT:
        return tagged("missing", str(value))
    if isinstance(value, pd.Timestamp):
        return tagged("timestamp", value.isoformat())
    if isinstance(value, pd.Timedelta):
        return tagged("interval", value.isoformat())
    if isinstance(value, np.longdouble | np.clongdouble) and value.itemsize > 8:
        raise NotPlainData("it holds a long double, which no Python number restores")
    if isinstance(value, np.generic | np.ndarray | pd.Index):
        return encode_item(value.tolist())
    raise NotPlainData(f"it holds a {type(value).__name__}, which is not plain data")


def _encode_column(name: object, values: Any, encode_item: Encode) -> Tree:
    column = {"name": encode_item(name), "dtype": str(values.dtype), "values": columns.pack(values, encode_item)}
    if isinstance(values.dtype, pd.CategoricalDtype):
        column |= {"categories": encode_item(values.dtype.categories), "ordered": bool(values.dtype.ordered)}
    return column


def decode(tree: Tree, decode_item: Decode) -> Any:
    """Return the pandas value that the tree stands for, using `decode_item` for the values inside it."""
    value = tree["value"]
    match tree["$type"]:
        case "missing":
            return pd.NaT if value == "NaT" else pd.NA
        case "timestamp":
            return pd.Timestamp(value)
        case "interval":
            return pd.Timedelta(value)
        case "series":
            return decode_item(value[1])["value"].rename(decode_item(value[0]))
    levels = [pd.Index(_decode_column(level, decode_item), name=decode_item(level["name"])) for level in value["index"]]
    series = {position: _decode_column(column, decode_item) for position, column in enumerate(value["columns"])}
    frame = pd.DataFrame(series, index=range(len(levels[0])))
    frame.columns = pd.Index([decode_item(column["name"]) for column in value["columns"]])
    frame.index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    return frame


def _decode_column(column: Tree, decode_item: Decode) -> Any:
    dtype = column["dtype"]
    if "categories" in column:
        dtype = pd.CategoricalDtype(decode_item(column["categories"]), column["ordered"])
    return pd.Series(columns.unpack(column["values"], decode_item), dtype=dtype)
