"""A progress bar on standard error, where that is a terminal."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_WIDTH = 30
_ERASE = "\r\x1b[K"


def with_bar(items: Iterable[Item], total: int) -> Iterator[Item]:
    """The bar stands while the next item is awaited, so the caller may print between two."""
    if total < 2 or not sys.stderr.isatty():
        yield from items
        return
    try:
        for done, item in enumerate(items, 1):
            _write(_ERASE)
            yield item
            _write(f"[{'#' * (_WIDTH * min(done, total) // total):-<{_WIDTH}}] {done:,} of {total:,}")
    finally:
        _write(_ERASE)


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
