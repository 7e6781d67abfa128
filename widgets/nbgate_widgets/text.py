"""A card as text: plain for pipes and for viewers that show no HTML, or in colour for a terminal."""

from collections.abc import Iterable
from dataclasses import dataclass

from nbgate_widgets.card import (
    DIFF_TONES,
    Bar,
    Block,
    Card,
    Code,
    Diff,
    Facts,
    Grid,
    Section,
    Table,
    Text,
    Tone,
    visible,
)

RESET, BOLD, FAINT = "\x1b[0m", "1", "2"
TONE_CODES = {Tone.PLAIN: "", Tone.ASK: "34", Tone.GOOD: "32", Tone.WARN: "33", Tone.BAD: "31"}
_GRID_WIDTH = 96
_BAR_WIDTH = 30
_STARTS_OF_SOURCE = ("%%", "def ", "async def ", "class ", "@")
_LONGEST_HIGHLIGHTED = 20_000


def to_text(card: Card, *, colour: bool = False) -> str:
    """Render a card as text, with control characters made visible. `colour` adds colours, and changes nothing else."""
    drawing = _Drawing(colour)
    head = drawing.text(f"[{card.badge}] {_one_line(card.title)}", _in_bold(card.tone))
    return "\n".join(line.rstrip(" ") for line in (head, *_indented(drawing.blocks(card.blocks))))


def paint(text: str, code: str) -> str:
    """Return a line of text in the colour or weight that has this code, or as it is for ""."""
    words = text.rstrip(" ")
    return f"\x1b[{code}m{words}{RESET}{text[len(words) :]}" if code and words else text


def grid_lines(grid: Grid) -> list[str]:
    """Lay a grid's cells out in columns of equal width, and return the lines."""
    return _Drawing(colour=False).grid(grid)


def _in_bold(tone: Tone) -> str:
    return f"{BOLD};{TONE_CODES[tone]}".rstrip(";")


def _one_line(text: str) -> str:
    return text.replace("\n", " ")


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


@dataclass(frozen=True)
class _Drawing:
    """Turns blocks into lines. All of a card's own text passes through `text`."""

    colour: bool

    def text(self, text: str, code: str = "") -> str:
        text = visible(text)
        return "\n".join(paint(line, code) for line in text.split("\n")) if self.colour else text

    def blocks(self, blocks: Iterable[Block]) -> list[str]:
        return [line for block in blocks for line in self.block(block)]

    def block(self, block: Block) -> list[str]:
        match block:
            case Text():
                return self.text(block.text, TONE_CODES[block.tone]).split("\n")
            case Code():
                return self.code(block.text).split("\n")
            case Diff():
                lines = (self.text(line, TONE_CODES[DIFF_TONES.get(line[:1], Tone.PLAIN)]) for line in block.lines)
                return "\n".join(lines).split("\n")
            case Facts():
                width = max((len(label) for label, _ in block.rows), default=0) + 1
                return [
                    f"{self.text((label + ':' if position == 0 else '').ljust(width), FAINT)} {line}"
                    for label, blocks in block.rows
                    for position, line in enumerate(self.blocks(blocks))
                ]
            case Table():
                return self.table(block)
            case Grid():
                return self.grid(block)
            case Bar():
                return [f"[{'#' * (_BAR_WIDTH * block.done // block.total):-<{_BAR_WIDTH}}] {block.caption}"]
            case Section():
                title = self.text(_one_line(block.title), _in_bold(block.tone))
                return ["", title, *_indented(self.blocks(block.blocks))]

    def code(self, text: str) -> str:
        """Highlight a cell or a function. Other code, such as a value or a command, stays plain."""
        if not (self.colour and text.startswith(_STARTS_OF_SOURCE) and len(text) <= _LONGEST_HIGHLIGHTED):
            return self.text(text)
        from nbgate_widgets.highlight import pieces

        return "".join(self.text(piece, code) for piece, code in pieces(text))

    def table(self, table: Table) -> list[str]:
        rows = [[(title, FAINT) for title in table.header]]
        rows += [[(_one_line(cell.text), TONE_CODES[cell.tone]) for cell in row] for row in table.rows]
        widths = [max(len(text) for text, _ in column) for column in zip(*rows, strict=True)]
        return [
            "  ".join(self.text(text.ljust(width), code) for (text, code), width in zip(row, widths, strict=True))
            for row in rows
        ]

    def grid(self, grid: Grid) -> list[str]:
        width = max(len(cell.text) for cell in grid.cells) + 2
        texts = [self.text(_one_line(cell.text).ljust(width), TONE_CODES[cell.tone]) for cell in grid.cells]
        across = max(_GRID_WIDTH // width, 1)
        return ["".join(texts[at : at + across]) for at in range(0, len(texts), across)]
