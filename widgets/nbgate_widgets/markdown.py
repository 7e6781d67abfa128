"""A card as Markdown, in which no value can become markup."""

import re
from collections.abc import Iterable

from nbgate_widgets.card import Bar, Block, Card, Code, Diff, Facts, Grid, Section, Table, Text, visible
from nbgate_widgets.text import grid_lines

# An underscore inside a word is no emphasis. A colon or a dot is escaped only where it would make a link.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$@#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//)|(?<=www)\.")


def escape(text: str) -> str:
    """Return the text on one line, with all that Markdown would take for markup escaped."""
    line = _MARKUP.sub(lambda found: "\\" + found[0], visible(text).replace("\n", " ").strip())
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", line)


def to_markdown(card: Card) -> str:
    """Render a card as Markdown, with all its text escaped."""
    return "\n".join([f"# {escape(card.badge)}: {escape(card.title)}", "", *_blocks(card.blocks, 2)]).rstrip() + "\n"


def _blocks(blocks: Iterable[Block], level: int) -> list[str]:
    return [line for block in blocks for line in (*_block(block, level), "")]


def _block(block: Block, level: int) -> list[str]:
    match block:
        case Text() if "\n" not in block.text:
            return [escape(block.text)]
        case Text() | Code():
            return _fenced(block.text, "text")
        case Diff():
            return _fenced("\n".join(block.lines), "diff")
        case Facts():
            return [line for label, blocks in block.rows for line in _fact(label, blocks, level)]
        case Table():
            rows = [map(escape, block.header), ["---"] * len(block.header)]
            return [f"| {' | '.join(row)} |" for row in (*rows, *([escape(c.text) for c in row] for row in block.rows))]
        case Grid():
            return _fenced("\n".join(grid_lines(block)), "text")
        case Bar():
            return [block.caption]
        case Section():
            return [f"{'#' * min(level, 6)} {escape(block.title)}", "", *_blocks(block.blocks, level + 1)[:-1]]


def _fact(label: str, blocks: tuple[Block, ...], level: int) -> list[str]:
    """Render a row of `Facts` as a list item, on one line if its value fits on one."""
    lines = _blocks(blocks, level)
    if len(lines) == 2:
        return [f"- {escape(label)}: {lines[0]}"]
    return [f"- {escape(label)}:", "", *(f"  {line}".rstrip(" ") for line in lines)]


def _fenced(text: str, language: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [fence + language, *visible(text).split("\n"), fence]
