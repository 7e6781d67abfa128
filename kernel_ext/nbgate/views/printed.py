"""What a cell printed, as cards and reports show it: without terminal sequences, and cut to a length that is read.

The journal holds output without them. Only the first release left them in, and it missed a secret that one had split.
So a line with a sequence inside its text is never put together again here.
"""

from nbgate.core.limits import LIMITS
from nbgate.core.values.text import excerpt
from nbgate_widgets.card import Code
from nbgate_widgets.escapes import strip_escapes

_LEFT_OUT = "[a line is left out, since its colour codes may hide a secret from the masking]"


def unjoined(output: str, instead: str = "") -> str:
    """Return output without the sequences around its lines. A line with one inside stays, or becomes `instead`."""

    def shown(line: str) -> str:
        plain = strip_escapes(line)
        return plain if plain.strip() in line else instead or line

    return "\n".join(map(shown, output.replace("\r\n", "\n").split("\n")))


def output_block(output: str, *, lines: int = 40, chars: int = LIMITS.shown_chars) -> Code | None:
    """Draw the start and the end of some output, or return None if it is blank."""
    text = unjoined(output, _LEFT_OUT).strip("\n").rstrip()
    return Code(excerpt(text, lines, chars)) if text else None


def preview_block(output: str) -> Code:
    """Draw a preview's output. It is what the approver decides on, so no line is left out."""
    return Code(unjoined(output).rstrip() or "(no output)")
