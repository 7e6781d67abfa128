"""The parts of a snapshot or a preview that no comparison looks at, and the options that would name a change so."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nbgate.core.values import trees
from nbgate.core.values.change import ABSENT, Change
from nbgate.core.values.diff import diff, entries
from nbgate.core.values.keypaths import KeyPath, parse_pattern, show_path
from nbgate.core.values.tags import tag_of
from nbgate.core.values.trees import Tree

_MOST_OPTIONS = 4  # Past that, the cell itself is what needs mending.
_PART_OF_A_DATE = re.compile(
    r"\W*\d[\dTZ\W]*|(Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec),?"
)
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")


@dataclass(frozen=True)
class Ignored:
    """The key paths of `--ignore`, and the regular expressions of `--ignore-lines`."""

    paths: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()

    @classmethod
    def together(cls, several: Iterable["Ignored"]) -> "Ignored":
        each = list(several)
        paths, lines = (path for one in each for path in one.paths), (line for one in each for line in one.lines)
        return cls(tuple(dict.fromkeys(paths)), tuple(dict.fromkeys(lines)))

    def apply(self, tree: Tree) -> Tree:
        """Return the tree without those parts."""
        tree = trees.without(tree, [parse_pattern(path) for path in self.paths])
        return self._without_lines(tree) if self.lines else tree

    def text(self, text: str) -> str:
        """Return a text without the lines that match."""
        return (
            "".join(line for line in text.splitlines(keepends=True) if not self._matches(line)) if self.lines else text
        )

    def options(self) -> str:
        """Return the same as options of a cell's header."""
        lines = (line.replace("'", r"\x27") for line in self.lines)
        return " ".join([*(f"--ignore {path}" for path in self.paths), *(f"--ignore-lines '{line}'" for line in lines)])

    def _matches(self, line: str) -> bool:
        return any(re.search(pattern, line.rstrip("\r\n")) for pattern in self.lines)

    def _without_lines(self, tree: Tree) -> Tree:
        """Take the lines out of every text. A list of lines, which `out = !cmd` gives, loses the whole item."""
        if isinstance(tree, str):
            return self.text(tree)
        if isinstance(tree, list):
            kept = (item for item in tree if not (isinstance(item, str) and "\n" not in item and self._matches(item)))
            return [self._without_lines(item) for item in kept]
        if isinstance(tree, dict) and tag_of(tree) is None:
            return {key: self._without_lines(item) for key, item in tree.items()}
        return tree


def suggest(before: Tree, after: Tree, *, by_path: bool = True, by_line: bool = True) -> Ignored | None:
    """Return a few options under which the two are equal, and that hide no steady line. None if there are none."""
    found = Ignored.together(_for_change(after, change, by_line=by_line) for change in diff(before, after, ()))
    fits = 0 < len(found.paths) + len(found.lines) <= _MOST_OPTIONS and (by_path or not found.paths)
    if not (fits and found.apply(after)) or diff(found.apply(before), found.apply(after), ()):
        return None
    steady = set(_all_lines(before)).intersection(_all_lines(after))
    return None if any(not found.text(line) for line in steady if line) else found


def _all_lines(tree: Tree) -> Iterator[str]:
    if isinstance(tree, str):
        yield from tree.splitlines()
    elif isinstance(tree, list | dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _all_lines(item)


def only_the_order_differs(before: Tree, after: Tree) -> bool:
    """Tell whether two trees would be equal if their lists and lines were sorted."""
    return _sorted(before) == _sorted(after)


def _sorted(tree: Tree) -> str:
    if isinstance(tree, str):
        return repr(sorted(tree.splitlines()))
    if isinstance(tree, list):
        return repr(sorted(map(_sorted, tree)))
    return repr(sorted((key, _sorted(item)) for key, item in tree.items()) if isinstance(tree, dict) else tree)


def _for_change(whole: Tree, change: Change, *, by_line: bool) -> Ignored:
    keys = _keys_to(whole, change.path)
    old, new = change.before, change.after
    if by_line and isinstance(old, str) and isinstance(new, str) and (keys[-1:] in ([], ["*"]) or "\n" in new.strip()):
        pairs = zip(old.splitlines(), new.splitlines(), strict=False)
        if patterns := [_line_pattern(one, other) for one, other in pairs if one != other]:
            return Ignored(lines=tuple(filter(None, patterns)))
    if ABSENT in (old, new) or keys[-1:] == ["*"]:
        keys = keys[:-1]
    return Ignored(paths=(".".join(keys),)) if keys else Ignored()


def _keys_to(tree: Tree, path: KeyPath) -> list[str]:
    """Return a change's path as `--ignore` takes it: with `*` for a list's position, and ending at a frame's column."""
    keys = []
    for key in path:
        tree = tree["value"] if tag_of(tree) == "tuple" else tree
        if isinstance(tree, list):
            keys.append("*")
            tree = tree[int(key)] if int(key) < len(tree) else None
            continue
        keys.append(json.dumps(key, ensure_ascii=False) if re.search(r"'|^[#-]", key) else show_path((key,)))
        if (inside := entries(tree)) is None:
            break
        tree = next((item for (name, _), item in inside.items() if name == key), None)
    return keys


def _line_pattern(old: str, new: str) -> str:
    """Return an expression for the words with which both lines start, or else end. A date's words are left out."""
    if start := _shared_words(old.split(), new.split()):
        return (r"^\s*" if new[:1].isspace() else "^") + _gap(new).join(start)
    end = _shared_words(old.split()[::-1], new.split()[::-1])[::-1]
    return _gap(new).join(end) + r"\s*$" if end else ""


def _gap(line: str) -> str:
    return " " if line.strip() == " ".join(line.split()) else r"\s+"


def _shared_words(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Return the words with which both start, escaped. Punctuation alone, such as `--`, would match too much."""
    pairs = zip(old, new, strict=False)
    words = [word for word, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)]
    while len(words) > 1 and _PART_OF_A_DATE.fullmatch(words[-1]):
        words.pop()
    if not re.search(r"[^\W\d]{2}", " ".join(words)) or _PART_OF_A_DATE.fullmatch(words[0]):
        return []
    return [_SPECIAL.sub(r"\\\g<0>", word) for word in words]
