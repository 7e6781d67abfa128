"""Every patch and private name of another library, in one module for each library.

Each module lists in `NEEDS` what it relies on and why, and `require` refuses a version that lacks any of it.
A gate that is only half in place would let cells through.
"""

from collections.abc import Mapping
from importlib import metadata
from operator import attrgetter

from nbgate.core.errors import UnsupportedVersion


def require(library: str, root: object, needs: Mapping[str, str]) -> None:
    """Check that `root` has each dotted name in `needs`, whose values say what it is for. Raises Refused."""
    for name, purpose in needs.items():
        try:
            attrgetter(name)(root)
        except AttributeError:
            raise unsupported(library, f"it has no `{name}`, which nbgate needs {purpose}") from None


def unsupported(library: str, why: str) -> UnsupportedVersion:
    """Return the refusal for a version that nbgate cannot work with."""
    return UnsupportedVersion(
        f"nbgate cannot work with {library} {metadata.version(library)}: {why}. Nothing ran.",
        f"install a version of {library} that nbgate declares, or a newer nbgate",
    )
