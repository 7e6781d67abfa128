"""pandas and NumPy values as trees. Loaded only when such a value turns up."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from nbgate.core.values import columns
from nbgate.core.values.tags import NotPlainData, Tree, tagged

Encode = Callable[[Any], Tree]
Decode = Callable[[Tree], Any]


def encode(value: object, inner: Encode) -> Tree:
    if isinstance(value, pd.DataFrame):
        index = [value.index.get_level_values(level) for level in range(value.index.nlevels)]
        return tagged(
            "frame",
            {
                "index": [_column(level.name, level, inner) for level in index],
                "columns": [_column(name, series, inner) for name, series in value.items()],
            },
        )
    if isinstance(value, pd.Series):
        return tagged("series", [inner(value.name), encode(value.to_frame("value"), inner)])
    if value is pd.NA or value is pd.NaT:
        return tagged("missing", str(value))
    if isinstance(value, pd.Timestamp):
        return tagged("timestamp", value.isoformat())
    if isinstance(value, pd.Timedelta):
        return tagged("interval", value.isoformat())
    if isinstance(value, np.longdouble | np.clongdouble) and value.itemsize > 8:
        raise NotPlainData("it holds a long double, which no Python number restores")
    if isinstance(value, np.generic | np.ndarray | pd.Index):
        return inner(value.tolist())
    raise NotPlainData(f"it holds a {type(value).__name__}, which is not plain data")


def _column(name: object, values: Any, inner: Encode) -> Tree:
    column = {"name": inner(name), "dtype": str(values.dtype), "values": columns.pack(values, inner)}
    if isinstance(values.dtype, pd.CategoricalDtype):
        column |= {"categories": inner(values.dtype.categories), "ordered": bool(values.dtype.ordered)}
    return column


def decode(tree: Tree, inner: Decode) -> Any:
    value = tree["value"]
    match tree["$type"]:
        case "missing":
            return pd.NaT if value == "NaT" else pd.NA
        case "timestamp":
            return pd.Timestamp(value)
        case "interval":
            return pd.Timedelta(value)
        case "series":
            return inner(value[1])["value"].rename(inner(value[0]))
    levels = [pd.Index(_series(level, inner), name=inner(level["name"])) for level in value["index"]]
    series = {position: _series(column, inner) for position, column in enumerate(value["columns"])}
    frame = pd.DataFrame(series, index=range(len(levels[0])))
    frame.columns = pd.Index([inner(column["name"]) for column in value["columns"]])
    frame.index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    return frame


def _series(column: Tree, inner: Decode) -> Any:
    dtype = column["dtype"]
    if "categories" in column:
        dtype = pd.CategoricalDtype(inner(column["categories"]), column["ordered"])
    return pd.Series(columns.unpack(column["values"], inner), dtype=dtype)
