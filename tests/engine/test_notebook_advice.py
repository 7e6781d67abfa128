"""Advice in a notebook names what to click or type there. `test_no_dead_end` checks that in each state of its walks."""

import json
import re
from pathlib import Path

import pytest

import nbgate
from nbgate.core.wording import IN_A_TERMINAL, NextCommand, NotebookWording
from support import books
from support.cards import in_view, text_of
from support.engine import Sitting

WORDING = NotebookWording(config="/ops/nbgate.toml", own_chain="R-1")
TERMINAL = f"{IN_A_TERMINAL}: nbgate {{}} --config /ops/nbgate.toml".format


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("resume R-1 --amend", "%nbgate resume R-1 --amend"),
        ("resume R-1 --ask-again --wait 1h", "%nbgate resume R-1"),
        ("resume R-2", f"%nbgate resume R-2 in that run's own notebook; or {TERMINAL('resume R-2')}"),
        ("rollback R-2 --step 'a[x y]'", "%nbgate rollback R-2 --step 'a[x y]'"),
        ("rollback R-1 -k other", TERMINAL("rollback R-1 -k other")),
        ("status", TERMINAL("status")),
        ("status R-2, once that is put right", "%nbgate status R-2, once that is put right"),
        ("pause R-1", "%nbgate pause"),
        ("attest R-1 told --reason 'who, and why'", "%nbgate attest R-1 told --reason 'who, and why'"),
        ("close R-1 --reason why --config other.toml", "%nbgate close R-1 --reason why"),
        ("signoff R-1", "another person runs %nbgate signoff R-1"),
        ("revoke P-1", "%nbgate revoke P-1"),
        ("approve P-1", "approve request P-1 in %nbgate inbox, or on its card"),
        ("pending", "%nbgate inbox"),
        ("run a.ipynb -p workers -1 --ask-again", "Run All"),
        (
            "run a.ipynb -p label --key --emergency 'it is down'",
            "%nbgate new --emergency 'it is down' in a new cell, then Run All",
        ),
        ("plan a.ipynb", f"Run All, once changes are allowed; to be approved before then, {TERMINAL('plan a.ipynb')}"),
    ],
)
def test_a_notebook_gets_what_does_the_same_there(command, text):
    assert WORDING.text(f"nbgate {command}") == text


def test_other_advice_stays_as_it_is():
    advice = ["save the notebook, then Run All", "don't", ""]
    assert WORDING.texts(advice) == advice


def test_every_command_that_nbgate_names_has_a_form_for_a_notebook():
    sources = "".join(path.read_text() for path in Path(nbgate.__file__).parent.rglob("*.py"))
    verbs = set(re.findall(r'NextCommand\(\s*"(\w+)"', sources))
    texts = {verb: WORDING.text(NextCommand(verb, ("R-1",))) for verb in verbs}
    assert {verb for verb, text in texts.items() if text.startswith(IN_A_TERMINAL)} <= {
        *("doctor", "new", "policy", "register", "request", "freeze", "show")  # None of these takes a run further.
    }
    assert len(verbs) > 15


def sealed_report(world):
    cells = json.loads(world.record().read_text())["cells"]
    return ["".join(one["data"]["text/html"]) for cell in cells for one in cell.get("outputs", ()) if "data" in one][-1]


def test_after_a_freeze_the_report_says_how_to_go_on_and_the_status_forgets_it_once_it_is_lifted(world):
    world.cli("freeze", "--reason", "an incident")
    sitting = Sitting(world, books.ONE_STEP).run_each(books.head())
    assert (sitting.run(books.FIRST[0]) is None, world.effects) == (False, [])
    run, seen = world.state().id, in_view(sealed_report(world))
    assert ("nbgate unfreeze, if it has not been lifted since\nRun All" in seen, "nbgate run" in seen) == (True, False)
    assert "nbgate run" in text_of(sealed_report(world))
    assert "nbgate unfreeze" in world.cli("status", run, "--json").json["next"]
    world.cli("unfreeze")
    for command in (["status", run], ["status", run, "--json"], ["status", "--json"], ["show", run, "--json"]):
        told = world.cli(*command).out
        assert ("unfreeze" in told, "nbgate run" in told) == (False, True), command
