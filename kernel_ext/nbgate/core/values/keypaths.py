"""Paths into a snapshot: `a.b`, `a.*.c`, `a."x.y"`."""

import json
import re

from nbgate.core.errors import BadInput

KeyPath = tuple[str, ...]
Pattern = tuple[str | None, ...]  # None stands for `*`

_SEGMENT = re.compile(r'"(?:\\.|[^"\\])*"|[^."\s]+')
_BARE = re.compile(r'[^."\s*]+')


def parse_pattern(text: str) -> Pattern:
    """Split a dotted path into its keys, with None for each `*`. Raises BadInput."""
    segments = _SEGMENT.findall(text)
    try:
        if segments and ".".join(segments) == text:
            return tuple(map(_key, segments))
    except ValueError:
        pass
    raise BadInput(f'{text!r} is not a path. Write it like a.b, a.*.c or a."x.y".')


def _key(segment: str) -> str | None:
    if segment == "*":
        return None
    return str(json.loads(segment)) if segment.startswith('"') else segment


def show_path(path: KeyPath) -> str:
    """Join the keys with dots, quoting those that `parse_pattern` would otherwise misread."""
    return ".".join(key if _BARE.fullmatch(key) else json.dumps(key, ensure_ascii=False) for key in path)


def show_place(path: KeyPath) -> str:
    """Show a path where a change was found. A frame's row label, such as `[7]`, follows its column without a dot."""
    shown = [show_path((key,)) for key in path]
    return "".join(key if key.startswith("[") else f".{key}" for key in shown).removeprefix(".")


def agrees(pattern: Pattern, path: KeyPath) -> bool:
    """Return whether the pattern and the path match as far as the shorter one goes."""
    return all(wanted is None or wanted == key for wanted, key in zip(pattern, path, strict=False))


def covers(pattern: Pattern, path: KeyPath) -> bool:
    """Return whether the path is at or below the place that the pattern names."""
    return len(pattern) <= len(path) and agrees(pattern, path)
