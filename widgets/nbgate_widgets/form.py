"""A form of text fields and choices. What the texts mean is the caller's business."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ipywidgets

from nbgate_widgets.card import Card, Tone, visible
from nbgate_widgets.live import Action, Panel


@dataclass(frozen=True)
class Field:
    """One input of a form: a list if it has `choices`, and otherwise a text box."""

    name: str
    value: str
    hint: str = ""
    choices: tuple[str, ...] = ()


class Form(Panel):
    """A panel of fields whose Start button passes their texts, by name, to `on_submit`."""

    def __init__(self, card: Card, fields: Sequence[Field], on_submit: Callable[[dict[str, str]], None]) -> None:
        inputs = {field.name: _input_widget(field) for field in fields}
        super().__init__(*(ipywidgets.HBox([inputs[f.name], ipywidgets.Label(visible(f.hint))]) for f in fields))

        def submit(_: str) -> None:
            on_submit({name: widget.value or "" for name, widget in inputs.items()})

        self.show(card, [Action("Start", submit, Tone.GOOD)])


def _input_widget(field: Field) -> Any:
    common = {"description": field.name, "style": {"description_width": "11em"}, "layout": {"width": "32em"}}
    if field.choices:
        value = field.value if field.value in field.choices else None
        return ipywidgets.Dropdown(options=field.choices, value=value, **common)
    if "\n" in field.value:
        return ipywidgets.Textarea(value=field.value, **common)
    return ipywidgets.Text(value=field.value, **common)
