"""Replacing attributes and environment variables for the length of a cell."""

import contextlib
import os
from collections.abc import Iterator, Mapping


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


@contextlib.contextmanager
def environment_with(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables, or remove those given as None, and put the earlier ones back after the block."""

    def put(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    earlier = {name: os.environ.get(name) for name in variables}
    try:
        put(variables)
        yield
    finally:
        put(earlier)
