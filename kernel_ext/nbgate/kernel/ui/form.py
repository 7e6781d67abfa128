"""Asking for the parameters in a form, while Run All waits at the contract."""

import json
from collections.abc import Mapping
from typing import Any

from nbgate.core.runbook import parameters
from nbgate.core.runbook.plan import Plan
from nbgate.engine.ports import POLL_SECONDS
from nbgate.engine.session import CellFailed
from nbgate.execution.interrupts import Interrupts
from nbgate.kernel.screen import Screen
from nbgate.views.outputs import card_output, error_output
from nbgate_widgets.card import Card, Tone
from nbgate_widgets.form import Field, Form


def _text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _field(parameter: parameters.Parameter, value: object) -> Field:
    rule, kind = parameter.rule, parameter.kind
    choices = () if kind.base in (list, dict) else tuple(map(_text, parameter.choices))
    limits = [f"{word} {limit}" for word, limit in (("min", rule.min), ("max", rule.max)) if limit is not None]
    required, type_name = "required" if rule.required else "", kind.base.__name__ if kind.base else ""
    hints = [parameter.help, required, type_name, *limits, rule.pattern]
    flag = kind.base is bool and not kind.optional
    return Field(parameter.name, _text(value), "; ".join(filter(None, hints)), ("true", "false") if flag else choices)


async def ask(screen: Screen, interrupts: Interrupts, plan: Plan, present: Mapping[str, Any]) -> dict[str, Any]:
    """Show the form, and return its values once they pass the same rules as on the command line."""
    answers: list[dict[str, Any]] = []

    def submit(texts: dict[str, str]) -> None:
        """Take the form's values. What this raises is shown in the form."""
        given = {
            name: None if not text and one.kind.optional else parameters.from_text(one, text)
            for name, text in texts.items()
            if (one := plan.parameters[name])
        }
        answers.append(parameters.bind(plan.parameters, given))
        interrupts.wake()

    card = Card("PARAMETERS", f"{plan.contract.title}: fill these in to start", Tone.ASK)
    form = Form(card, [_field(one, present.get(name, one.default)) for name, one in plan.parameters.items()], submit)
    output = card_output(card)
    output["data"] |= form.view
    display_id = screen.show(output)
    while not (answers or interrupts.pending):
        await interrupts.sleep(POLL_SECONDS)
    form.close()
    told = "Given in a form, over the values in the parameters cell." if answers else "The form was left open."
    screen.update(display_id, Card("PARAMETERS", told, Tone.PLAIN))
    if not answers:
        raise CellFailed(error_output("KeyboardInterrupt", "Interrupted. No run was opened."))
    return answers[0]
