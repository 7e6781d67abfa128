"""A card as text: plain for pipes and for viewers that show no HTML, or in colour for a terminal."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace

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
from nbgate_widgets.highlight import Syntax, pieces
from nbgate_widgets.wrapping import RESET, wrapped

BOLD, FAINT = "1", "2"
TONE_CODES = {Tone.PLAIN: "", Tone.ASK: "34", Tone.GOOD: "32", Tone.WARN: "33", Tone.BAD: "31"}
_GRID_WIDTH = 96
_BAR_WIDTH = 30
_NARROWEST = 20
_COMMANDS = "Next"  # The label of the rows that are there to be copied, and so are never broken.
# Only the terminal's own hues, which are legible on its background.
_SYNTAX_CODES = {
    Syntax.MAGIC: BOLD,
    Syntax.COMMENT: "36",
    Syntax.KEYWORD: "35",
    Syntax.STRING: "32",
    Syntax.VALUE: "33",
    Syntax.FUNCTION: "34",
}


def to_text(card: Card, *, colour: bool = False, width: int = 0) -> str:
    """Render a card as text, with control characters made visible.

    `colour` and `width` are for a terminal. With a `width`, what is too long goes on below its own start.
    """
    drawing = _Drawing(colour, width).indented(2)
    head = drawing.text(f"[{card.badge}] {_one_line(card.title)}", _in_bold(card.tone))
    return "\n".join(line.rstrip(" ") for line in (head, *_indented(drawing.blocks(_for_a_terminal(card.blocks)))))


def _for_a_terminal(blocks: Iterable[Block]) -> list[Block]:
    """Move the sections that lead to the end, where the prompt is. Warnings come last, the first of them very last."""
    staying: list[Block] = []
    notes: list[Block] = []
    warnings: list[Block] = []
    for block in blocks:
        if not (isinstance(block, Section) and block.leads):
            staying.append(block)
        elif block.tone in (Tone.WARN, Tone.BAD):
            warnings.insert(0, block)
            if (pointer := Text(f"{block.title}. See below.", block.tone)) not in staying:
                staying.append(pointer)
        else:
            notes.append(block)
    return [*staying, *notes, *warnings]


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
    room: int = 0  # In columns, or 0 for no limit.

    def indented(self, by: int) -> "_Drawing":
        return replace(self, room=max(self.room - by, _NARROWEST)) if self.room else self

    def text(self, text: str, code: str = "") -> str:
        text = visible(text)
        return "\n".join(paint(line, code) for line in text.split("\n")) if self.colour else text

    def blocks(self, blocks: Iterable[Block]) -> list[str]:
        return [line for block in blocks for line in self.block(block)]

    def block(self, block: Block) -> list[str]:
        match block:
            case Text():
                return self.text(self.filled(block.text), TONE_CODES[block.tone]).split("\n")
            case Code():
                return [row for line in self.code(block).split("\n") for row in self.broken(line)]
            case Diff():
                lines = (self.text(line, TONE_CODES[DIFF_TONES.get(line[:1], Tone.PLAIN)]) for line in block.lines)
                return [row for line in "\n".join(lines).split("\n") for row in self.broken(line)]
            case Facts():
                return self.facts(block)
            case Table():
                return self.table(block)
            case Grid():
                return self.grid(block)
            case Bar():
                return [f"[{'#' * (_BAR_WIDTH * block.done // block.total):-<{_BAR_WIDTH}}] {block.caption}"]
            case Section():
                title = self.text(_one_line(block.title), _in_bold(block.tone))
                return ["", title, *_indented(self.indented(2).blocks(block.blocks))]

    def filled(self, text: str) -> str:
        """Break prose between its words."""
        if not self.room:
            return text
        lines = (textwrap.wrap(line, self.room, break_on_hyphens=False) for line in visible(text).split("\n"))
        return "\n".join("\n".join(part for row in rows for part in wrapped(row, self.room)) for rows in lines)

    def broken(self, line: str) -> list[str]:
        """Break a line of code, and mark each row that only carries it on."""
        if not self.room or len(wrapped(line, self.room)) == 1:
            return [line]
        first, *others = wrapped(line, self.room - 2)
        return [first, *(f"{self.text('↪', FAINT)} {row}" for row in others)]

    def facts(self, facts: Facts) -> list[str]:
        width = max((len(label) for label, _ in facts.rows), default=0) + 1
        lines = []
        for label, blocks in facts.rows:
            drawing = _Drawing(self.colour) if label == _COMMANDS else self.indented(width + 1)
            for position, line in enumerate(drawing.blocks(blocks)):
                lines.append(f"{self.text((label + ':' if position == 0 else '').ljust(width), FAINT)} {line}")
        return lines

    def code(self, code: Code) -> str:
        """Highlight a cell or a function. Other code, such as a value or a command, stays plain."""
        if not (self.colour and code.language == "cell"):
            return self.text(code.text)
        return "".join(self.text(piece, _SYNTAX_CODES.get(syntax, "")) for piece, syntax in pieces(code))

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
        across = max(min(self.room or _GRID_WIDTH, _GRID_WIDTH) // width, 1)
        return ["".join(texts[at : at + across]) for at in range(0, len(texts), across)]
