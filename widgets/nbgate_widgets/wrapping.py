"""Breaking lines to a terminal's width. A line that the terminal broke itself would go on in its first column."""

import re
import unicodedata

RESET = "\x1b[0m"
_STYLE = re.compile(r"\x1b\[[0-9;]*m")
_STYLE_OR_CHARACTER = re.compile(rf"{_STYLE.pattern}|.")
_MOST_STYLES = 8


def columns_of(text: str) -> int:
    """Return how many columns a text without tabs or colours takes, at most."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def styles_after(text: str) -> str:
    """Return the colour codes that are still in force at the end of a text."""
    styles: list[str] = []
    for style in _STYLE.findall(text):
        styles = [] if style in (RESET, "\x1b[m") else [*styles, style][-_MOST_STYLES:]
    return "".join(styles)


def wrapped(line: str, room: int) -> list[str]:
    """Break a line, whose only sequences are colours, into rows of at most `room` columns."""
    if line.isascii() and len(line) <= room and "\t" not in line:
        return [line]
    rows, row, used = [], "", 0
    for piece in _STYLE_OR_CHARACTER.findall(line):
        if piece == "\t":
            piece = " " * min(8 - used % 8, max(room, 1))
        width = 0 if piece.startswith("\x1b") else columns_of(piece)
        if used and used + width > room:
            styles = styles_after(row)
            rows.append(row + RESET if styles else row)
            row, used = styles, 0
        row, used = row + piece, used + width
    return [*rows, row]
