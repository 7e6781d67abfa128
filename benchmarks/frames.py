"""One process's work in the DataFrame case: `python -m benchmarks.frames nbgate|pandas`."""

import sys
import timeit
from collections.abc import Callable

MAKE = """import numpy as np, pandas as pd

def table(changed):
    random, rows = np.random.default_rng(1), 1_000_000
    frame = pd.DataFrame({
        "stock": random.integers(0, 1000, rows),
        "price": random.random(rows),
        "name": np.array([f"item-{number}" for number in range(1000)], dtype=object)[random.integers(0, 1000, rows)],
    })
    if changed:
        frame.loc[::1000, ["stock", "name"]] = [-1, "gone"]
    return frame"""


def _both() -> tuple:
    names: dict = {}
    exec(MAKE, names)
    return names["table"](False), names["table"](True)


def in_this_process() -> list[Callable]:
    from benchmarks.measuring import Cost
    from nbgate.core.values import diff, trees

    old, new = _both()
    sides = (lambda: diff.diff(trees.encode(old), trees.encode(new), ("table",)), lambda: old.compare(new))
    return [lambda side=side: Cost(timeit.timeit(side, number=1)) for side in sides]


def main(side: str) -> None:
    old, new = _both()
    if side == "pandas":
        found = int(old.compare(new).count().sum()) // 2
    else:
        from nbgate.core.values import diff, trees

        changes = diff.diff(trees.encode(old), trees.encode(new), ("table",))
        found = len(changes) if diff.describe(changes) else 0
    if found != 2000:
        raise SystemExit(f"{side} found {found} changed cells.")


if __name__ == "__main__":
    main(sys.argv[1])
