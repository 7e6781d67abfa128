"""A card as plain data, so that the terminal and the notebook show the same thing."""

import re
import unicodedata
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal


class Tone(StrEnum):
    """The meaning of a colour, which each renderer shows in its own way."""

    PLAIN = "plain"
    ASK = "ask"
    GOOD = "good"
    WARN = "warn"
    BAD = "bad"


DIFF_TONES = {"+": Tone.GOOD, "-": Tone.BAD, "~": Tone.WARN}


@dataclass(frozen=True, slots=True)
class Text:
    """A piece of prose."""

    text: str
    tone: Tone = Tone.PLAIN


@dataclass(frozen=True)
class Code:
    """Text in a fixed-width font, with its lines kept."""

    text: str
    language: Literal["", "cell", "shell"] = ""  # How to highlight it. A cell is Python, with magics and shell lines.
    is_list: bool = False  # Each line stands alone, so HTML may put several side by side.


@dataclass(frozen=True)
class Diff:
    """The lines of a diff. Each starts with `+`, `-`, `~` or a space."""

    lines: tuple[str, ...]


@dataclass(frozen=True)
class Facts:
    """Rows of a label and its blocks. Build them with `facts`, which leaves out the empty ones.

    HTML saves room by their labels: it tucks `folded` rows away below the others, and `short` neighbours share a line.
    """

    rows: "tuple[tuple[str, tuple[Block, ...]], ...]"
    folded: tuple[str, ...] = ()
    short: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    """Rows of text under a header."""

    header: tuple[str, ...]
    rows: tuple[tuple[Text, ...], ...]


@dataclass(frozen=True)
class Grid:
    """Many short texts, side by side."""

    cells: tuple[Text, ...]


@dataclass(frozen=True)
class Bar:
    """A progress bar."""

    done: int
    total: int

    @property
    def caption(self) -> str:
        return f"{self.done} of {self.total}"


@dataclass(frozen=True)
class Section:
    """Blocks under a title. If it is `folded`, HTML shows only the title until that is clicked.

    A card's section that `leads` is to be read first. A page is read from the top, so HTML leaves it in its place. A
    terminal shows the end of a long card, so text puts it there, and leaves a pointer to it if it warns.
    """

    title: str
    blocks: "tuple[Block, ...]"
    tone: Tone = Tone.PLAIN
    folded: bool = False
    leads: bool = False


Block = Text | Code | Diff | Facts | Table | Grid | Bar | Section


@dataclass(frozen=True)
class Card:
    """One message to a person: a short status `badge`, a title, and the blocks below them.

    A card that asks for a click has `without_buttons`: what to say on a copy of it that nobody can click.
    """

    badge: str
    title: str
    tone: Tone
    blocks: tuple[Block, ...] = ()
    without_buttons: str = ""


def refusal_card(badge: str, message: str, *blocks: Block) -> Card:
    """Build the card for something that was refused. Only the message's first line is its title."""
    title, _, rest = message.partition("\n")
    return Card(badge, title, Tone.BAD, (Text(rest), *blocks) if rest else blocks)


def at_rest(card: Card) -> Card:
    """Return a card as it is drawn without its buttons, where it must not look as if it waited for a click."""
    if not card.without_buttons:
        return card
    return Card("NOT LIVE", card.title, Tone.PLAIN, (Text(card.without_buttons), *card.blocks))


def unhighlighted(block: Block) -> Block:
    """Return a block with all its code plain, which is much quicker to draw."""
    match block:
        case Code() if block.language:
            return Code(block.text)
        case Section():
            return replace(block, blocks=tuple(map(unhighlighted, block.blocks)))
        case Facts():
            return replace(block, rows=tuple((label, tuple(map(unhighlighted, one))) for label, one in block.rows))
    return block


def section(title: str, *blocks: Block) -> Section:
    """Build a section, which says "None." if it has no blocks."""
    return Section(title, blocks or (Text("None."),))


def facts(
    *rows: tuple[str, "str | Block | list[Block] | None"], folded: tuple[str, ...] = (), short: tuple[str, ...] = ()
) -> Facts:
    """Build `Facts` from rows of a label and a text, a block or a list of blocks. Empty rows are dropped."""
    kept: list[tuple[str, tuple[Block, ...]]] = []
    for label, value in rows:
        if isinstance(value, list):
            blocks = tuple(value)
        elif not value:
            continue
        elif isinstance(value, str):
            blocks = (Text(value),)
        else:
            blocks = (value,)
        if blocks:
            kept.append((label, blocks))
    return Facts(tuple(kept), folded, short)


_SUSPECT = re.compile(r"[^\t\n -~]")
# Letters and marks by Unicode's categories, yet they draw nothing.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def visible(text: str) -> str:
    """Spell out terminal escapes and bidirectional or invisible characters, which could hide a command."""

    def spell(found: re.Match[str]) -> str:
        hidden = unicodedata.category(found[0])[0] in "CZ" or _BLANK.match(found[0])
        return f"<U+{ord(found[0]):04X}>" if hidden else found[0]

    return _SUSPECT.sub(spell, text)
