"""`{name}` in the paths of `--changes`."""

import re
from collections.abc import Iterable, Mapping

from nbgate.core.values.keypaths import parse_pattern, show_path

_HOLE = re.compile(r"\{([^\W\d]\w*)\}")


def holes(paths: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name for path in paths for name in _HOLE.findall(path)))


def filled(paths: Iterable[str], texts: Mapping[str, str]) -> tuple[str, ...]:
    """A value stays within its key, whatever it holds."""

    def key(spelt: str | None) -> str:
        return "*" if spelt is None else show_path((_HOLE.sub(lambda hole: texts[hole[1]], spelt),))

    return tuple(".".join(map(key, parse_pattern(path))) if _HOLE.search(path) else path for path in paths)
