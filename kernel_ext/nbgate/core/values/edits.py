"""Changes that can be added up, to tell one actor's part in a value from everyone else's.

A position in a list or a text shifts whenever something is put before it. So here a list or a text is one place, and
its edit is the items or lines that came and went. A frame whose rows have only numbers is such a list. Any other value
goes, and a new one comes.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from nbgate.core.values.change import ABSENT, ROW_ORDER, Change
from nbgate.core.values.diff import as_text, diff, entries
from nbgate.core.values.keypaths import KeyPath
from nbgate.core.values.trees import Tree, comparable, tag_of

Edit = Counter[str]  # For each value, how many more there are than before. It is negative for one that went.
Edits = dict[KeyPath, Edit]

_ANOTHER_ORDER = "another order"  # No value is spelt like this.
_ITEMS = "\0items"  # Ends the path of a list's items, to keep them apart from the list as a whole.


class Versions:
    """All the trees of the snapshots whose edits will be added up. A row must be spelt alike in each, to cancel out."""

    def __init__(self, trees_of: Callable[[str], Iterable[Tree]]) -> None:
        self._trees_of = trees_of
        self._unlabelled: dict[KeyPath, set[str]] = {}

    def rows(self, frame: Tree, path: KeyPath) -> list[str]:
        """Return one version of the frame at this path as a list to compare."""
        from nbgate.core.values import frame_diff  # It imports pandas.

        if path not in self._unlabelled:
            frames = (_frame_of(_at(tree, path[1:])) for tree in self._trees_of(path[0]))
            self._unlabelled[path] = frame_diff.known_by_content(filter(None, frames))
        return frame_diff.as_rows(frame, self._unlabelled[path])


def edits(before: Tree, after: Tree, path: KeyPath, versions: Versions) -> Iterator[tuple[KeyPath, Edit]]:
    """Yield each place at which two trees differ, with what came and went there."""
    old_entries, new_entries = entries(before), entries(after)
    if old_entries is not None and new_entries is not None:
        for key in old_entries | new_entries:
            yield from edits(old_entries.get(key, ABSENT), new_entries.get(key, ABSENT), (*path, key[0]), versions)
        return
    if before is ABSENT or after is ABSENT:  # What is inside must add up with later edits of single keys.
        for key, item in (old_entries or new_entries or {}).items():
            sides = (ABSENT, item) if before is ABSENT else (item, ABSENT)
            yield from edits(*sides, (*path, key[0]), versions)
    old, new = _numbered_rows(before, after, path, versions) or (_items(before), _items(after))
    if old is not None and new is not None and (type(before), tag_of(before)) == (type(after), tag_of(after)):
        if old != new:
            yield (*path, _ITEMS), _item_edit(old, new)
        return
    found = diff(before, after, path)
    if any(change.path == (*path, ROW_ORDER) for change in found):  # Repeated labels may now be on other rows.
        found = [Change(path, before, after)]
    elif _frame_of(before) and _frame_of(after):
        found += [cell for change in found if len(change.path) == len(path) + 1 for cell in _cells_of_a_row(change)]
    for change in found:
        yield change.path, replacement(comparable(change.before), comparable(change.after))


def _frame_of(tree: Tree) -> Tree:
    """Return the stored content of a frame or a series, or None for any other value."""
    frame = tree["value"][1] if tag_of(tree) == "series" else tree
    return frame["value"] if tag_of(frame) == "frame" else None


def _numbered_rows(before: Tree, after: Tree, path: KeyPath, versions: Versions) -> tuple[list[str], list[str]] | None:
    """Return the rows of two frames in a form to compare, if they have only numbers for labels, or else None."""
    old, new = _frame_of(before), _frame_of(after)
    levels = (level for frame in (old, new) for level in frame["index"])
    if not (old and new and all(level["name"] is None and "int" in level["dtype"] for level in levels)):
        return None
    return versions.rows(old, path), versions.rows(new, path)


def _at(tree: Tree, keys: KeyPath) -> Tree:
    """Return what a tree holds under these keys, or ABSENT."""
    for wanted in keys:
        tree = next((value for key, value in (entries(tree) or {}).items() if key[0] == wanted), ABSENT)
    return tree


def up_to_a_list(tree: Tree, keys: KeyPath) -> KeyPath:
    """Return the keys as far as the first list or tuple that they lead into."""
    for length in range(len(keys)):
        node = _at(tree, keys[:length])
        if isinstance(node, list) or tag_of(node) == "tuple":
            return keys[:length]
    return keys


def _cells_of_a_row(change: Change) -> Iterator[Change]:
    """Yield a change for each cell of a row that came or went, so that it adds up with the edits of single cells."""
    *frame, label = change.path
    if label.startswith("[") and all(isinstance(row, dict) for row in (change.before, change.after)):
        before: Tree = {} if change.before == ABSENT else change.before
        after: Tree = {} if change.after == ABSENT else change.after
        for column in before | after:
            yield Change((*frame, column, label), before.get(column, ABSENT), after.get(column, ABSENT))


def replacement(old: str, new: str) -> Edit:
    """Return the edit that puts one whole value in the place of another."""
    return Counter({new: 1, old: -1})


def _items(tree: Tree) -> list[str] | None:
    """Return the items of a list or the lines of a text, in a form to compare, or None for any other value."""
    items = tree["value"] if tag_of(tree) == "tuple" else tree
    if (text := as_text(tree)) is not None:
        items = text.split("\n")
    return [comparable(item) for item in items] if isinstance(items, list) else None


def _item_edit(old: list[str], new: list[str]) -> Edit:
    edit = Counter(new)
    edit.subtract(old)
    if [item for item in old if not edit[item]] != [item for item in new if not edit[item]]:
        edit[_ANOTHER_ORDER] = 1
    return edit


def total(several: Iterable[tuple[KeyPath, Edit]]) -> Edits:
    """Add edits up. A place at which they cancel each other out stays, with counts of zero."""
    found: Edits = {}
    for path, edit in several:
        found.setdefault(path, Counter()).update(edit)
    return found


def taking_back(own: Edits, others: Edits) -> Edits:
    """Return the part of the `others` edits that takes back some of the `own` ones.

    Where they bring something new, nothing counts as taken back, since that may be an own item in another form.
    """
    found: Edits = {}
    for path in own.keys() & others.keys():
        back = {value: count for value, count in others[path].items() if count * own[path][value] < 0}
        if all(value in back for value in +others[path]):
            found[path] = Counter(back)
    return found


def settled(own: Edits, taken_back: Edits) -> Edits:
    """Return the `own` edits less those that were taken back, as far as they still stand."""
    found = total(own.items())
    for path, edit in shared(own, _reverse(taken_back)).items():
        found[path].subtract(edit)
    return found


def _reverse(several: Edits) -> Edits:
    return {path: Counter({value: -count for value, count in edit.items()}) for path, edit in several.items()}


def shown(path: KeyPath) -> KeyPath:
    """Return the key path that people know a place by."""
    return tuple(key for key in path if key != _ITEMS)


def overwritten(earlier: Edits, later: Edits) -> list[KeyPath]:
    """Return the places at which the `later` edits take back some of the `earlier` ones, or remove what holds them."""
    places = set(shared(later, _reverse(earlier)))
    places |= {path for path, edit in shared(later, earlier).items() if edit[_ANOTHER_ORDER]}
    places |= {path for path in earlier if any(path[:length] in later for length in range(len(path)))}
    came_or_went = {path for path in places if path in earlier and path in later}  # It stands for all that it holds.
    places = {path for path in places if not any(path[:length] in came_or_went for length in range(len(path)))}
    rows = {path for path in places if path[-1].startswith("[")}  # One that came or went stands for its cells.
    return sorted({path for path in places if len(path) < 3 or (*path[:-2], path[-1]) not in rows})


def not_caused_by(own: Edits, found: Edits) -> set[KeyPath]:
    """Return the places among those `found` where there are no `own` edits, or where those cancel each other out.

    In doubt a place counts as caused by them: where one lies above or below it, or has touched a list whose order
    differs now.
    """
    above = {path[:length] for path in own for length in range(len(path))}

    def caused(path: KeyPath, edit: Edit) -> bool:
        if path in above or any(path[:length] in own for length in range(len(path))):
            return True
        return path in own and (any(own[path].values()) or bool(edit[_ANOTHER_ORDER]))

    return {shown(path) for path, edit in found.items() if not caused(path, edit)}


def shared(first: Edits, second: Edits) -> Edits:
    """Return what both bring or both remove, at the places where there is any."""
    found: Edits = {}
    for path in first.keys() & second.keys():
        for value, count in first[path].items():
            if count * second[path][value] > 0:
                found.setdefault(path, Counter())[value] = min(count, second[path][value], key=abs)
    return found


def in_effect(made: Edits, found: Edits) -> Edits:
    """Return the part of the edits that were `made` which is among those `found`.

    Where one value took the place of another, the new one must be there: a third value also makes the old one go.
    """
    return shared({path: +edit or edit for path, edit in made.items()}, found)
