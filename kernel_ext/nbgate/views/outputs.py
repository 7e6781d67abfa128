"""Cards and errors as notebook outputs."""

from nbgate.core.errors import NbgateError
from nbgate.core.evidence.content import CARD_METADATA
from nbgate.core.runbook.notebook import Output
from nbgate.core.wording import PLAIN, Wording
from nbgate_widgets.card import Card, at_rest, visible
from nbgate_widgets.html import to_html
from nbgate_widgets.text import to_text


def card_output(card: Card) -> Output:
    """Return a card as a notebook output, in HTML and as text.

    The HTML is what a saved file shows, or a page that has no widget in its place, so it never asks for a click.
    """
    data = {"text/html": to_html(at_rest(card)), "text/plain": to_text(card)}
    return {"output_type": "display_data", "data": data, "metadata": dict(CARD_METADATA)}


def error_output(name: str, message: str, traceback: list[str] | None = None) -> Output:
    """Return an error as a notebook output."""
    lines = traceback or [f"{name}: {visible(message)}"]
    return {"output_type": "error", "ename": name, "evalue": message, "traceback": lines}


def refusal_output(error: NbgateError, wording: Wording = PLAIN) -> Output:
    """Return one of nbgate's own errors as a notebook output, with its ways on and no traceback."""
    return error_output(type(error).__name__, error.text(wording))
