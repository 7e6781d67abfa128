"""What the saved file alone says of each cell, and so of the plan."""

import pytest

from nbgate.core.runbook import look_arounds
from nbgate.core.runbook.lint import lint
from nbgate.core.runbook.notebook import parse_notebook
from nbgate.core.runbook.plan import fingerprint
from nbgate.core.runbook.roles import cell_roles
from nbgate.files import to_python
from nbgate.rules import builtin_rules
from support import books
from support.books import ONE_STEP

CARD = {"output_type": "display_data", "data": {"text/plain": ""}, "metadata": look_arounds.MARK}


def saved(cells, marked=()):
    document = books.document(cells)
    for cell in document["cells"]:
        if cell["source"] in marked:
            cell["outputs"] = [CARD]
    return parse_notebook(document)


def test_every_cell_has_a_role_although_the_notebook_does_not_lint():
    cells = [*books.head(), "!grep x y", "%nbgate note a", "", books.FIRST[0], "%%verify --no-such"]
    roles = cell_roles(saved(cells, marked=["!grep x y"]))
    assert [one.role for one in roles] == [
        *("prose", "load", "parameters", "runbook", "set-up", "snapshot"),
        *("look-around", "command", "empty", "step", "verify"),
    ]
    assert (roles[9].name, roles[9].number) == ("first", 10)


@pytest.mark.parametrize("look", ["!grep x y", "%%observe\nread()", "!touch x", "%%step by-hand\npass", "1 +"])
@pytest.mark.parametrize("place", [2, 7, 9])
def test_a_look_around_is_in_no_plan_and_lint_says_so(look, place):
    notebook = saved([*ONE_STEP[:place], look, *ONE_STEP[place:]], marked=[look])
    plan, findings = lint(notebook, to_python, builtin_rules())
    assert plan.fingerprint == fingerprint(notebook) == fingerprint(saved(ONE_STEP))
    assert [(one.cell, one.blocking, "clear its output" in one.message) for one in findings] == [
        (place + 1, False, True)
    ]
    assert plan.left_out == [place + 1]


def test_a_mark_takes_no_cell_with_a_role_out_of_the_plan():
    with_a_role = [cell for cell in ONE_STEP if cell.startswith("%%") or cell == books.PARAMETERS]
    assert fingerprint(saved(ONE_STEP, marked=with_a_role)) == fingerprint(saved(ONE_STEP))


def test_a_runbook_that_needs_a_look_around_does_not_lint():
    findings = lint(saved(ONE_STEP, marked=[books.SETUP]), to_python, builtin_rules())[1]
    assert any(one.blocking and one.cell == 5 and "needs read from it" in one.message for one in findings)
