"""The Pause button, of a card that waits and of the board of a `--each` step."""

from nbgate.engine.ports import Controls
from nbgate.kernel.seat import Seat
from nbgate.runs import actions
from nbgate.runs.journals import RunJournal
from nbgate_widgets.card import Card, Tone
from nbgate_widgets.live import Action, Panel


def button(seat: Seat, journal: RunJournal, panel: Panel, label: str = "Pause") -> Action:
    """Return the button that does what `nbgate pause` does."""

    def pause(reason: str) -> None:
        with seat.own_work():  # The engine's own journal learns of it between steps, as it does of anyone's pause.
            actions.pause(RunJournal(journal.home, journal.id), reason, seat.key)
        panel.say(Card("PAUSING", "A step that has started is finished and verified. No other starts.", Tone.WARN))
        seat.interrupts.wake()

    return Action(label, pause)


def controls(seat: Seat, journal: RunJournal) -> Controls:
    """Return a place for the progress card, with Pause below it."""
    panel = Panel(explain=seat.explain)
    panel.offer([button(seat, journal, panel, "Pause after this item")])  # A busy kernel cannot confirm the click.
    return Controls(panel.view, redraw=panel.redraw, close=panel.show)
