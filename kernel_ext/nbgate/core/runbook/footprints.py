"""`{name}` in the paths of `--changes`."""

import re
from collections.abc import Iterable, Mapping, Sequence

from nbgate.core.values.keypaths import KeyPath, agrees, parse_pattern, show_path

_HOLE = re.compile(r"\{([^\W\d]\w*)\}")


def holes(paths: Iterable[str]) -> list[str]:
    """Return the names that the paths hold in braces, each once."""
    return list(dict.fromkeys(name for path in paths for name in _HOLE.findall(path)))


def filled(paths: Iterable[str], texts: Mapping[str, str]) -> tuple[str, ...]:
    """Return the paths with each `{name}` replaced by its text.

    A text stays within its key, even if it holds a dot or a `*`.
    """

    def key(written: str | None) -> str:
        return "*" if written is None else show_path((_HOLE.sub(lambda hole: texts[hole[1]], written),))

    return tuple(".".join(map(key, parse_pattern(path))) if _HOLE.search(path) else path for path in paths)


def may_reach(paths: Sequence[str], place: KeyPath) -> bool:
    """Tell whether a footprint could take in a place, whatever fills its braces. An empty one takes in all."""
    patterns = (tuple(None if _HOLE.search(key or "") else key for key in parse_pattern(path)) for path in paths)
    return not paths or any(agrees(pattern, place) for pattern in patterns)
