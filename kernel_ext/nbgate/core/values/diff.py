"""What differs between two trees, and whether a footprint allows it."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence

from nbgate.core.limits import LIMITS
from nbgate.core.values.change import ABSENT, Change
from nbgate.core.values.keypaths import KeyPath, Pattern, agrees, covers, show_place
from nbgate.core.values.text import clip, show
from nbgate.core.values.trees import Tree, comparable, decode, key_name, tag_of

__all__ = ["ABSENT", "Change", "as_text", "describe", "diff", "entries", "outside", "text_diff", "touching"]

_SECRET = re.compile(r"<secret [0-9a-f]{16}>")  # A secret list or frame, inside which no path can be told apart.
_MAX_ALIGNED_ITEMS = 5_000  # Aligning two sequences is quadratic at worst.


def diff(before: Tree, after: Tree, path: KeyPath) -> list[Change]:
    """Return the changes between two trees, with paths that start with `path`.

    The list is empty exactly when the two have the same digest.
    """
    if before is ABSENT or after is ABSENT:
        return [Change(path, before, after)]
    if tag_of(before) == tag_of(after) == "frame":
        from nbgate.core.values import frame_diff

        if cells := list(frame_diff.changes(before["value"], after["value"], path, diff)):
            return cells
    if comparable(before) == comparable(after):
        return []
    return list(_nested_changes(before, after, path)) or [Change(path, before, after)]


def _nested_changes(before: Tree, after: Tree, path: KeyPath) -> Iterator[Change]:
    """Yield the changes inside two containers of the same kind, and nothing for other values."""
    old, new = entries(before), entries(after)
    tag = tag_of(before) if tag_of(before) == tag_of(after) else None
    if old is not None and new is not None:
        for key in old | new:
            yield from diff(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key[0]))
    elif isinstance(before, list) and isinstance(after, list):
        yield from _item_changes(before, after, path)
    elif tag == "tuple":
        yield from _item_changes(before["value"], after["value"], path)
    elif tag in ("set", "frozenset"):
        had, has = ({comparable(member): member for member in side["value"]} for side in (before, after))
        yield from (Change((*path, key_name(had[m])), had[m], ABSENT) for m in had if m not in has)
        yield from (Change((*path, key_name(has[m])), ABSENT, has[m]) for m in has if m not in had)
    elif tag == "series":
        yield from diff(before["value"][1], after["value"][1], path)


def entries(tree: Tree) -> dict[tuple[str, str], Tree] | None:
    """Return a mapping's items, or None for any other tree.

    Each is keyed by its name and its exact key, since 1 and "1" share a name.
    """
    if tag_of(tree) == "map":
        return {(key_name(k), "" if isinstance(k, str) else comparable(k)): v for k, v in tree["value"]}
    if isinstance(tree, dict) and tag_of(tree) is None:
        return {(key, ""): item for key, item in tree.items()}
    return None


def _item_changes(old: list[Tree], new: list[Tree], path: KeyPath) -> Iterator[Change]:
    """Yield the changes between two sequences.

    Those of different lengths are aligned first, so that one insertion is one change.
    """
    blocks: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(old), 0, len(new))]
    if len(old) != len(new) and max(len(old), len(new)) <= _MAX_ALIGNED_ITEMS:
        old_keys, new_keys = [comparable(item) for item in old], [comparable(item) for item in new]
        blocks = difflib.SequenceMatcher(None, old_keys, new_keys).get_opcodes()
    for _, i, i_end, j, j_end in blocks:
        for offset in range(max(i_end - i, j_end - j)):
            had, has = i + offset < i_end, j + offset < j_end
            yield from diff(
                old[i + offset] if had else ABSENT,
                new[j + offset] if has else ABSENT,
                (*path, str((j if has else i) + offset)),
            )


def outside(changes: Iterable[Change], footprint: Sequence[Pattern]) -> list[Change]:
    """Return the changes that the footprint does not allow."""

    def allowed(change: Change) -> bool:
        opaque = all(isinstance(side, str) and _SECRET.fullmatch(side) for side in (change.before, change.after))
        return any((agrees if opaque else covers)(pattern, change.path) for pattern in footprint)

    return [part for part in _split_mappings(changes, footprint) if not allowed(part)]


def touching(changes: Iterable[Change], footprint: Sequence[Pattern]) -> list[Change]:
    """Return the changes at, below or above a path of the footprint."""
    return [part for part in _split_mappings(changes, footprint) if any(agrees(p, part.path) for p in footprint)]


def _split_mappings(changes: Iterable[Change], footprint: Sequence[Pattern]) -> Iterator[Change]:
    """Yield the changes, taking apart each added or removed mapping that the footprint reaches into.

    For a footprint of `a.b`, adding `a = {"b": 1}` counts as adding `a.b`.
    """
    for change in changes:
        added = change.before is ABSENT
        inside = entries(change.after if added else change.before)
        reached = any(len(p) > len(change.path) and agrees(p, change.path) for p in footprint)
        if not (inside and reached and (added or change.after is ABSENT)):
            yield change
            continue
        for (key, _), item in inside.items():
            sides = (ABSENT, item) if added else (item, ABSENT)
            yield from _split_mappings([Change((*change.path, key), *sides)], footprint)


def describe(changes: Sequence[Change]) -> tuple[str, ...]:
    """Return the changes as lines for people. Each starts with `+`, `-`, `~` or a space."""
    lines = [line for change in changes[: LIMITS.shown_changes] for line in _describe_change(change)]
    if len(changes) > LIMITS.shown_changes:
        lines.append(f"  … and {len(changes) - LIMITS.shown_changes:,} more changes")
    return tuple(lines)


def _describe_change(change: Change) -> list[str]:
    where = show_place(change.path)
    if change.before is ABSENT:
        return _prefixed_lines("+", f"{where}: {show(change.after)}")
    if change.after is ABSENT:
        return _prefixed_lines("-", f"{where}: {show(change.before)}")
    old, new = as_text(change.before), as_text(change.after)
    if old is not None and new is not None and old != new and "\n" in old + new:
        return [f"~ {where}:", *text_diff(old, new)]
    old, new = show(change.before), show(change.after)
    if "\n" in old + new or len(old + new) > 120:
        return [f"~ {where}:", *_prefixed_lines("-", old), *_prefixed_lines("+", new)]
    return [f"~ {where}: {old} → {new}"]


def _prefixed_lines(mark: str, text: str) -> list[str]:
    return [f"{mark} {line}" for line in text.split("\n")]


def as_text(tree: Tree) -> str | None:
    """Return a text, or bytes that are one, or None for any other tree."""
    if tag_of(tree) == "bytes":
        try:
            return str(decode(tree).decode())
        except UnicodeDecodeError:
            return None
    return tree if isinstance(tree, str) else None


def text_diff(old: str, new: str) -> list[str]:
    """Return the lines of a unified diff, without its file names, and cut short if it is long."""
    hunks = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=2, lineterm=""))[2:]
    lines = [f"  {line}" if line[0] == "@" else f"{line[0]} {clip(line[1:], 400)}" for line in hunks]
    most = 4 * LIMITS.shown_changes
    return lines if len(lines) <= most else [*lines[:most], f"  … and {len(lines) - most:,} more lines"]
