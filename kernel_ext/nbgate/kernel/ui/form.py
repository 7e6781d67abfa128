"""Asking for the parameters in a form, while Run All waits at the contract."""

import asyncio
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from nbgate.core.errors import BadInput
from nbgate.core.runbook import parameters
from nbgate.core.runbook.plan import Plan
from nbgate.engine.ports import POLL_SECONDS
from nbgate.engine.session import CellFailed
from nbgate.execution.interrupts import Interrupts
from nbgate.kernel.screen import Screen
from nbgate.views.outputs import card_output, error_output
from nbgate_widgets.card import Card, Text, Tone
from nbgate_widgets.form import Field, Form

_VALUE_SECONDS = 0.25  # A browser tells of Enter just before it sends the value that was typed.


class Entry(NamedTuple):
    """What a field held last, and the parameters cell's value that it was typed over."""

    text: str
    over: str


def _text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _field(parameter: parameters.Parameter, text: str) -> Field:
    rule, kind = parameter.rule, parameter.kind
    choices = () if kind.base in (list, dict) else tuple(map(_text, parameter.choices))
    if kind.base is bool:
        choices = choices or ("true", "false")
    if choices and kind.optional and not rule.required:
        choices = tuple(dict.fromkeys(("", *choices)))
    limits = [f"{word} {limit}" for word, limit in (("min", rule.min), ("max", rule.max)) if limit is not None]
    required, type_name = "required" if rule.required else "", kind.base.__name__ if kind.base else ""
    hints = [parameter.help, required, type_name, *limits, rule.pattern]
    return Field(parameter.name, text, "; ".join(filter(None, hints)), choices)


def _value(parameter: parameters.Parameter, text: str) -> Any:
    """Return a field's value. Raises BadInput, with no advice that is for a command line."""
    kind = parameter.kind
    is_empty = not (text if kind.base is str else text.strip())
    value = None if is_empty and (kind.optional or kind.base is not str) else parameters.from_text(parameter, text)
    if parameter.lacks(value) or (value is None and not kind.optional):
        raise BadInput(f"Fill in {parameter.name}. It needs a value.")
    return value


async def ask(
    screen: Screen, interrupts: Interrupts, plan: Plan, present: Mapping[str, Any], entered: dict[str, Entry]
) -> dict[str, Any]:
    """Show the form, and return its values once they pass the same rules as on the command line.

    `entered` keeps what was typed for the next try. A value that has been changed in the cell since counts instead.
    """
    answers: list[dict[str, Any]] = []
    loop = asyncio.get_running_loop()

    def submit(texts: dict[str, str]) -> None:
        """Take the form's values. What this raises is shown in the form."""
        given = {name: _value(plan.parameters[name], text) for name, text in texts.items()}
        answers.append(parameters.bind(plan.parameters, given))
        interrupts.wake()

    def on_enter() -> None:
        loop.call_soon_threadsafe(loop.call_later, _VALUE_SECONDS, form.submit)

    in_the_cell = {name: _text(present.get(name, one.default)) for name, one in plan.parameters.items()}
    kept = {name: one.text for name, one in entered.items() if one.over == in_the_cell.get(name) != one.text}
    note = (Text(f"As you entered them last time: {', '.join(kept)}."),) if kept else ()
    card = Card("PARAMETERS", f"{plan.contract.title}: fill these in to start", Tone.ASK, note)
    fields = [_field(plan.parameters[name], text) for name, text in (in_the_cell | kept).items()]
    form = Form(card, fields, submit, on_enter)
    output = card_output(card)
    output["data"] |= form.view
    display_id = screen.show(output)
    while not (answers or interrupts.pending):
        await interrupts.sleep(POLL_SECONDS)
    for name, text in form.texts.items():
        is_own_answer = name in entered and entered[name].text == in_the_cell[name]  # The cell has not run again.
        entered[name] = Entry(text, entered[name].over if is_own_answer else in_the_cell[name])
    told = "Given in a form, over the values in the parameters cell." if answers else "The form was left open."
    form.end(last := Card("PARAMETERS", told, Tone.PLAIN))
    screen.update(display_id, last)
    if not answers:
        raise CellFailed(error_output("KeyboardInterrupt", "Interrupted. No run was opened."))
    return answers[0]
