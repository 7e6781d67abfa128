"""Terminal sequences in what a cell or a program printed.

Use this for output only. Source and bound values go through `card.visible`, which spells every sequence out.
A sequence is removed and never obeyed, so output can neither hide text nor write over it.
"""

import re

from nbgate_widgets.card import visible

# The forms of ECMA-48. None may span lines, so one that is left open cannot swallow what follows.
_SEQUENCE = re.compile(
    r"\x1b\[(?P<style>[0-9;:]*)m"  # Colour and weight.
    r"|\x1b\[[0-?]*[ -/]*[@-~]"  # Cursor moves, erasing and modes.
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # Links, titles and other strings for the terminal itself.
    r"|\x1b[*+()][0-~]|\x1b[78=>DEMc]"  # Character sets, as in `tput sgr0`, and saving or resetting the cursor.
)
_RESET = "\x1b[0m"
# Bold, underline and the six hues, with the codes that end them. Black, white, backgrounds, exact colours and
# "conceal" are left out: each can make text look like the background.
_LEGIBLE = {"0", "1", "4", "22", "24", "39", *(str(first + hue) for first in (31, 91) for hue in range(6))}
_EXACT_COLOURS = {"38", "48", "58"}


def strip_escapes(output: str) -> str:
    """Return output without its terminal sequences. Other control characters are left for `visible`."""
    return _SEQUENCE.sub("", output).replace("\r\n", "\n")


def keep_colours(line: str) -> str:
    """Return a line of output that is safe to write to a terminal, with its legible colours and nothing else.

    Control characters are spelled out. The colours end with the line.
    """
    pieces, at, is_coloured = [], 0, False
    for found in _SEQUENCE.finditer(line):
        pieces.append(visible(line[at : found.start()]))
        at = found.end()
        if found["style"] is not None and (codes := _legible_codes(found["style"])):
            pieces.append(f"\x1b[{';'.join(codes)}m")
            is_coloured = codes[-1] != "0"
    return "".join([*pieces, visible(line[at:]), _RESET if is_coloured else ""])


def _legible_codes(style: str) -> list[str]:
    kept = []
    codes = (code.lstrip("0") or "0" for code in style.split(";"))
    for code in codes:
        if code in _EXACT_COLOURS:  # Followed by 5 and a number, or by 2 and three numbers.
            for _ in range(1 if next(codes, "") == "5" else 3):
                next(codes, "")
        elif code in _LEGIBLE:
            kept.append(code)
    return kept
