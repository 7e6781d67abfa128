"""A form of text fields and choices. What the texts mean is the caller's business."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ipywidgets

from nbgate_widgets.card import Card, Tone, visible
from nbgate_widgets.live import Action, Panel

_LABEL_CHARS = 16  # Names up to this long line up in one column. A longer one takes the room that it needs.


@dataclass(frozen=True)
class Field:
    """One input of a form: a list if it has `choices`, and otherwise a text box. A choice may be ""."""

    name: str
    value: str
    hint: str = ""
    choices: tuple[str, ...] = ()


class Form(Panel):
    """A panel of fields whose Start button passes their texts, by name, to `on_submit`.

    Enter in a text box calls `on_enter`, which should call `submit` once that box's value has arrived.
    """

    def __init__(
        self,
        card: Card,
        fields: Sequence[Field],
        on_submit: Callable[[dict[str, str]], None],
        on_enter: Callable[[], None],
    ) -> None:
        self._inputs = {field.name: _input_widget(field, on_enter) for field in fields}
        self._rows = ipywidgets.VBox([_row(self._inputs[field.name], field.hint) for field in fields])
        super().__init__(self._rows)
        self.show(card, [Action("Start", lambda _: on_submit(self.texts), Tone.GOOD)])
        (self._start,) = self._controls.children

    @property
    def texts(self) -> dict[str, str]:
        """What the fields hold now, by name."""
        return {name: widget.value or "" for name, widget in self._inputs.items()}

    def submit(self) -> None:
        """Do what a click on Start does."""
        self._start.click()

    def end(self, card: Card) -> None:
        """Put a card in the place of the fields and the button."""
        self._rows.children = ()
        self.show(card)


def _row(widget: Any, hint: str) -> Any:
    return ipywidgets.HBox([widget, ipywidgets.HTML(html.escape(visible(hint)))], layout={"flex_flow": "row wrap"})


def _input_widget(field: Field, on_enter: Callable[[], None]) -> Any:
    fits = len(field.name) <= _LABEL_CHARS
    common = {
        "description": field.name,
        "style": {"description_width": "12em" if fits else "initial"},
        "layout": {"width": "33em" if fits else f"{21 + len(field.name) * 0.6:.0f}em", "max_width": "99%"},
    }
    if field.choices:
        options = [(choice or "(none)", choice) for choice in field.choices]
        value = field.value if field.value in field.choices else None
        return ipywidgets.Dropdown(options=options, value=value, **common)
    # A value is sent whole, when the box is left. One that was sent letter by letter could be overtaken by Start.
    if "\n" in field.value:
        return ipywidgets.Textarea(value=field.value, continuous_update=False, **common)
    box = ipywidgets.Text(value=field.value, continuous_update=False, **common)
    box.on_msg(lambda _widget, content, _buffers: on_enter() if content.get("event") == "submit" else None)
    return box
