"""The form that asks for the parameters."""

import pytest

from nbgate.kernel.ui import form
from nbgate.preflight import read_plan
from support import books
from support.widgets import Person

CELL = 'workers: int = 8\nlabel: str = ""\nzone: str | None = "east"\ndry: bool | None = True'
RULES = "parameters: {label: {required: true}, zone: {choices: [east, west]}}"


@pytest.fixture
def person(world, monkeypatch):
    monkeypatch.setattr(form, "_VALUE_SECONDS", 0)
    cells = [*books.head(RULES), *books.FIRST]
    cells[2] = books.Parameters(CELL)
    return Person(world, cells)


def opened(person, **present):
    """Open the form, and return its fields by name."""
    person.views.clear()
    person.begin(person.host.operator.ask_for_parameters(read_plan(person.world.runbook), present))
    person.until(lambda: person.buttons)
    return {one.description: one for one in (*person.widgets("Text"), *person.widgets("Dropdown"))}


def test_a_missing_value_is_asked_for_in_the_form_s_own_words(person):
    fields = opened(person)
    person.click("Start")
    assert ("Fill in label." in person.text, "-p" in person.text) == (True, False)
    fields["label"].value, fields["workers"].value = "x", " "
    person.click("Start")
    assert "Fill in workers." in person.text


def test_an_optional_choice_can_be_emptied_and_enter_submits(person):
    fields = opened(person)
    fields["label"].value, fields["zone"].label, fields["dry"].label = "gold", "(none)", "(none)"
    fields["label"]._handle_custom_msg({"event": "submit"}, [])
    assert person.finish() == {"workers": 8, "label": "gold", "zone": None, "dry": None}


def test_the_next_try_has_what_was_typed_unless_the_cell_says_something_new(person):
    fields = opened(person)
    fields["label"].value, fields["workers"].value, fields["zone"].value = "gold", "12", "west"
    person.click("Start")
    person.finish()
    opened(person, workers=3)
    assert "last time: label, zone." in person.text
    person.click("Start")
    assert person.finish() == {"workers": 3, "label": "gold", "zone": "west", "dry": True}
