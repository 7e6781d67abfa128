"""The tag that wraps what JSON cannot hold, shared by `trees` and by the modules that encode frames."""

from typing import Any

from nbgate.core.errors import BadInput

Tree = Any
TAG = "$type"


class NotPlainData(BadInput):
    """A value that cannot be stored and restored."""


def tagged(name: str, value: Any) -> Tree:
    """Return the tree that holds `value` under the type name `name`."""
    return {TAG: name, "value": value}


def tag_of(tree: Tree) -> str | None:
    """Return the type name of a tagged tree, or None for plain JSON."""
    return tree.get(TAG) if isinstance(tree, dict) else None
