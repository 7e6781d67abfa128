"""The hooks for further client libraries that installed packages offer. docs/drivers.md says how to write one."""

from functools import cache

_GROUP = "nbgate.drivers"


@cache
def hooks() -> list[tuple[str, str]]:
    """Return each module to wait for, with the name of its hook."""
    from importlib.metadata import entry_points

    return [(entry.name, entry.value) for entry in entry_points(group=_GROUP)]


def libraries() -> tuple[str, ...]:
    """Return the top-level packages that those modules belong to."""
    return tuple(sorted({module.partition(".")[0] for module, _ in hooks()}))
