"""The cards that say what a cell outside the plan is, and what a draft still lacks."""

from collections.abc import Sequence

from nbgate.core.runbook.look_arounds import HOW_TO_KEEP
from nbgate.core.runbook.notebook import Output
from nbgate.views.outputs import card_output
from nbgate_widgets.card import Card, Text, Tone, facts


def look_around_output(mark: dict[str, str], *, changes: bool = False) -> Output:
    """Draw the marked card that keeps a cell out of the runbook. `changes` says that the cell does more than look."""
    return _marked(
        mark, Card("ONE-OFF" if changes else "LOOK-AROUND", f"No run repeats this cell. {HOW_TO_KEEP}", Tone.PLAIN)
    )


def passed_over_output(mark: dict[str, str], *, shows_more: bool) -> Output:
    """Draw that card for a look-around that Run All has merely reached. `shows_more` says that old outputs follow."""
    below = " Below is what it showed when it last ran." if shows_more else ""
    title = "Run All does not repeat this cell. Run it once more to mean it."
    return _marked(mark, Card("PASSED OVER", title, Tone.PLAIN, (Text(f"{HOW_TO_KEEP}{below}"),)))


def _marked(mark: dict[str, str], card: Card) -> Output:
    return card_output(card) | {"metadata": mark}


def unsaved_card() -> Card:
    """Draw the card under a cell that Run All runs although the open run's plan lacks it."""
    return Card("NEW CELL", "This run was planned without it. Once saved, it is part of the runbook.", Tone.PLAIN)


def draft_card(title: str, missing: Sequence[str], way_on: str) -> Card:
    """Draw the card under a cell of a runbook that is still being written."""
    return Card("DRAFT", title, Tone.PLAIN, (facts(("Still missing", "\n".join(missing)), ("Next", way_on)),))
