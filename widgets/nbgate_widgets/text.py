"""A card as plain text, for terminals and for viewers that show no HTML."""

from collections.abc import Iterable

from nbgate_widgets.card import Bar, Block, Card, Code, Diff, Facts, Grid, Section, Table, Text, visible

_GRID_WIDTH = 96
_BAR_WIDTH = 30


def to_text(card: Card) -> str:
    """Render a card as plain text, with control characters made visible."""
    lines = [f"[{card.badge}] {_one_line(card.title)}", *_indented(_blocks(card.blocks))]
    return visible("\n".join(line.rstrip(" ") for line in lines))


def grid_lines(grid: Grid) -> list[str]:
    """Lay a grid's cells out in columns of equal width, and return the lines."""
    texts = [_one_line(cell.text) for cell in grid.cells]
    width = max(map(len, texts)) + 2
    across = max(_GRID_WIDTH // width, 1)
    return ["".join(text.ljust(width) for text in texts[at : at + across]) for at in range(0, len(texts), across)]


def _one_line(text: str) -> str:
    return text.replace("\n", " ")


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _blocks(blocks: Iterable[Block]) -> list[str]:
    return [line for block in blocks for line in _block(block)]


def _block(block: Block) -> list[str]:
    match block:
        case Text() | Code():
            return block.text.split("\n")
        case Diff():
            return "\n".join(block.lines).split("\n")
        case Facts():
            width = max((len(label) for label, _ in block.rows), default=0) + 1
            return [
                f"{label + ':' if position == 0 else '':<{width}} {line}"
                for label, blocks in block.rows
                for position, line in enumerate(_blocks(blocks))
            ]
        case Table():
            rows = [block.header, *(tuple(_one_line(cell.text) for cell in row) for row in block.rows)]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            return ["  ".join(map(str.ljust, row, widths)) for row in rows]
        case Grid():
            return grid_lines(block)
        case Bar():
            return [f"[{'#' * (_BAR_WIDTH * block.done // block.total):-<{_BAR_WIDTH}}] {block.caption}"]
        case Section():
            return ["", _one_line(block.title), *_indented(_blocks(block.blocks))]
