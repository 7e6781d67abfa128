"""Replacing attributes for the length of a cell."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def patched(owner: object, **values: object) -> Iterator[None]:
    """Set attributes of `owner`, and put the earlier ones back after the block."""
    earlier = {name: getattr(owner, name) for name in values}
    try:
        for name, value in values.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in earlier.items():
            setattr(owner, name, value)
