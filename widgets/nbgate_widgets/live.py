"""Cards with buttons. A callback may be called on any thread."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ipywidgets

from nbgate_widgets.card import Card, Tone, refusal_card
from nbgate_widgets.html import to_html

_STYLES = {Tone.GOOD: "success", Tone.BAD: "danger", Tone.WARN: "warning"}
# Once its kernel has gone, nothing can redraw a widget. The page gives it this class, and would leave its buttons up.
_WITHOUT_A_KERNEL = """<style>
.nbgate-panel.jupyter-widgets-disconnected::before,
.nbgate-panel .jupyter-widgets-disconnected::before,
.nbgate-panel.jupyter-widgets-disconnected > .widget-box { display: none !important }
.nbgate-panel.jupyter-widgets-disconnected > .widget-html { opacity: 0.5; filter: grayscale(1) }
.nbgate-panel.jupyter-widgets-disconnected::after {
  content: "The kernel of this card has ended. To go on, run the %load_ext nbgate cell, and then %nbgate status.";
  color: var(--jp-content-font-color1);
}
</style>"""


@dataclass(frozen=True)
class Action:
    """A button: its label, and what a click on it calls. Once that has succeeded it is spent, unless it `repeats`."""

    label: str
    on_click: Callable[[str], object]  # Given the text of the reason box.
    tone: Tone = Tone.PLAIN
    repeats: bool = False


class Panel:
    """A card, its buttons, and a place for a message. What it shows can be replaced while it is on screen."""

    def __init__(self, *inputs: Any, explain: Callable[[Exception], str] = str) -> None:
        self._explain = explain  # Words what a click has raised.
        self._card, self._message = ipywidgets.HTML(), ipywidgets.HTML()
        self._controls = ipywidgets.HBox(layout={"flex_flow": "row wrap"})
        self._answers = ipywidgets.HBox()  # The buttons that belong to the message.
        style = ipywidgets.HTML(_WITHOUT_A_KERNEL, layout={"display": "none"})
        self._box = ipywidgets.VBox([self._card, *inputs, self._controls, self._message, self._answers, style])
        self._one_click = threading.RLock()
        self._box.add_class("nbgate-panel")

    @property
    def view(self) -> dict[str, Any]:
        """The entry of an output's data that shows this panel."""
        return {mime: entry for mime, entry in self._box._repr_mimebundle_().items() if mime != "text/plain"}

    def show(self, card: Card | None, actions: Sequence[Action] = (), *, ask_reason: bool | str = False) -> None:
        """Replace the card and its buttons, and clear the message.

        The buttons are always new ones, so a click on an old card cannot decide a new request.
        """
        self.offer(())
        self._card.value = to_html(card) if card else ""
        self.say(None)
        self.offer(actions, ask_reason=ask_reason)

    def redraw(self, card: Card) -> None:
        """Replace the card and keep the buttons, as when the same request has a new tally."""
        self._card.value = to_html(card)

    def offer(self, actions: Sequence[Action], *, ask_reason: bool | str = False) -> None:
        """Replace the buttons. With `ask_reason`, a text box follows the first two. It may give that box's hint."""
        reason = None
        if ask_reason:
            hint = "Reason (optional)" if ask_reason is True else ask_reason
            reason = ipywidgets.Text(placeholder=hint, continuous_update=False, layout={"width": "20em"})
        controls = [self._button(action, reason) for action in actions]
        if reason:
            controls.insert(2, reason)
        _replace(self._controls, controls)

    def choose(self, label: str, options: Sequence[str]) -> Callable[[], str]:
        """Add a drop-down list beside the buttons, and return a function that gives the choice, or ""."""
        choices = [("(no condition)", ""), *((option, option) for option in options)]
        dropdown = ipywidgets.Dropdown(description=label, options=choices, layout={"width": "auto"})
        self._controls.children = [*self._controls.children, dropdown]
        return lambda: str(dropdown.value)

    def _button(self, action: Action, reason: Any) -> Any:
        layout = {"width": "auto", "min_width": "8em"}
        button = ipywidgets.Button(description=action.label, button_style=_STYLES.get(action.tone, ""), layout=layout)

        def clicked(_: object) -> None:
            with self._one_click:
                if button.disabled:  # The second half of a double click, or a click on a card that has gone.
                    return
                # Jupyter sends a click handler's error to a log that nobody watches.
                try:
                    action.on_click(reason.value if reason else "")
                    if not action.repeats:
                        button.disabled = True
                except Exception as error:
                    self.say(refusal_card("NOT ACCEPTED", self._explain(error)))

        button.on_click(clicked)
        return button

    def say(self, message: Card | None, actions: Sequence[Action] = ()) -> None:
        """Show a message below the buttons, in place of the last one. It may have buttons of its own."""
        self._message.value = to_html(message) if message else ""
        _replace(self._answers, [self._button(action, None) for action in actions])


def _replace(box: Any, children: Sequence[Any]) -> None:
    """Give a box new children. The old ones are not closed, since a click may be on its way to one."""
    old, box.children = box.children, children
    for widget in old:
        with widget.hold_sync():
            widget.disabled, widget.description = True, ""
