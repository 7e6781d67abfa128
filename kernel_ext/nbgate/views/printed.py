"""What a cell printed, as cards and reports show it: without terminal sequences, and cut to a length that is read."""

from nbgate.core.limits import LIMITS
from nbgate.core.values.text import excerpt
from nbgate_widgets.card import Code
from nbgate_widgets.escapes import strip_escapes


def output_block(output: str, *, lines: int = 40, chars: int = LIMITS.shown_chars) -> Code | None:
    """Draw the start and the end of some output, or return None if it is blank."""
    text = strip_escapes(output).strip("\n").rstrip()
    return Code(excerpt(text, lines, chars)) if text else None


def preview_block(output: str) -> Code:
    """Draw a preview's output. It is what the approver decides on, so no line is left out."""
    return Code(strip_escapes(output).rstrip() or "(no output)")
