"""Trees as text for people."""

from nbgate.core.canonical import digest, well_formed
from nbgate.core.limits import LIMITS
from nbgate.core.values.trees import Tree, decode, encode, key_name, tag_of

_WIDTH = 88
_FRAME_ROWS = 10
_BRACKETS = {"tuple": "()", "set": "{}", "frozenset": "{}", "map": "{}"}


def clip(text: str, limit: int = LIMITS.shown_chars) -> str:
    """Return the text, or only its head and tail if it is long, with a note of how much is left out."""
    text = well_formed(text)
    if len(text) <= limit:
        return text
    tail = limit // 4
    return f"{text[: limit - tail]} … [{len(text) - limit:,} characters left out] … {text[-tail:]}"


def excerpt(text: str, lines: int, chars: int) -> str:
    """Return a text's first and last lines, with a note of how many are left out, in about `chars` characters."""
    kept = text.split("\n")
    if len(kept) > lines + 1:  # The note takes a line too.
        head = lines // 2
        kept = [*kept[:head], f"… [{len(kept) - lines:,} lines left out] …", *kept[head - lines :]]
    if sum(map(len, kept)) > chars:  # One long line must not crowd out the others.
        kept = [clip(line, chars // len(kept)) for line in kept]
    return "\n".join(kept)


def count(number: int, noun: str) -> str:
    """Return the number with its noun, such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def show(tree: Tree) -> str:
    """Return the value as Python would write it, on several lines if it does not fit on one."""
    return clip(_show(tree, ""))


def show_state(tree: Tree) -> str:
    """Return the same as `show`, except that a text is neither quoted nor escaped."""
    return clip(tree) if isinstance(tree, str) else show(tree)


def _show(tree: Tree, indent: str) -> str:
    tag = tag_of(tree)
    deeper = indent + "  "
    if tag == "frame":
        return _show_frame(tree["value"]).replace("\n", "\n" + indent)
    if tag in ("numbers", "texts"):
        head, length = _first_cells(tree)
        return f"{_show(head, indent)} and {length - len(head):,} more"
    if tag == "series":
        return _show(tree["value"][1], indent)
    if tag == "bytes" and len(data := decode(tree)) > 60:
        return f"{len(data):,} bytes, SHA-256 {digest(data)[:16]}"
    if tag == "path":
        return f"Path({tree['value']!r})"
    if tag == "map" or (tag is None and isinstance(tree, dict)):
        pairs = tree["value"] if tag else tree.items()
        parts = [f"{_show(key, deeper)}: {_show(item, deeper)}" for key, item in pairs]
    elif tag in _BRACKETS or isinstance(tree, list):
        items = tree["value"] if tag else tree
        parts = [_show(item, deeper) for item in items]
    elif tag:
        return repr(decode(tree)) if tag == "bytes" else str(decode(tree))
    else:
        return repr(tree)
    opening, closing = tuple("[]" if isinstance(tree, list) else _BRACKETS.get(tag or "", "{}"))
    line = ", ".join(parts)
    if len(indent) + len(line) <= _WIDTH and "\n" not in line:
        return f"{opening}{line}{closing}"
    return "\n".join([opening, *(f"{deeper}{part}," for part in parts), indent + closing])


def _first_cells(stored: Tree) -> tuple[list[Tree], int]:
    """Return a column's first cells, and its length."""
    if isinstance(stored, list):
        return stored[:_FRAME_ROWS], len(stored)
    from nbgate.core.values.columns import Cells

    cells = Cells(stored)
    return cells.trees(slice(_FRAME_ROWS), encode), len(cells)


def _show_frame(frame: Tree) -> str:
    rows = _first_cells(frame["index"][0]["values"])[1]
    columns = [
        [
            "" if column["name"] is None else key_name(column["name"]),
            *(clip(key_name(value), 60).replace("\n", "\\n") for value in _first_cells(column["values"])[0]),
        ]
        for column in frame["index"] + frame["columns"]
    ]
    widths = [max(map(len, column)) for column in columns]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in zip(*columns, strict=True)
    ]
    return "\n".join([*lines, f"({count(rows, 'row')}, {count(len(frame['columns']), 'column')})"])
