"""The panel's headline, colour and steps agree with each other, and with the page beside them."""

import os
from datetime import datetime, timedelta

import pytest

from nbgate.runs import control, leases
from nbgate.runs.kernel_link import FromKernel, LastCell
from nbgate.views.report import steps_table
from support import books
from support.documents import executed, from_a_colleague
from support.engine import Sitting
from support.notebook_page import NotebookPage
from support.places import ask, labels, link_of, panel, press

FORM = "Waiting for the parameters"
NAMES = "names = ['a', 'b']"


def at_the_contract(world, *outputs, run=""):
    pid, cell = os.getpid(), LastCell("c3", books.CONTRACT, "page", "request", outputs)
    link_of(world).write(FromKernel(pid=pid, born=leases.born(pid), run=run, cell=cell, cards=("form-1",)))
    return ask(world, "panel")["content"]


def test_a_form_that_waits_is_said_also_beside_an_earlier_run(world):
    form = {"output_type": "display_data", "data": {"application/vnd.jupyter.widget-view+json": {"model_id": "form-1"}}}
    world.save(books.ONE_STEP)
    assert at_the_contract(world)["headline"] == "Starting"
    view = at_the_contract(world, form)
    assert (view["headline"], labels(view)) == (FORM, [])
    view = at_the_contract(world, form, run=world.apply().json["run"])
    assert (view["headline"], view["first"]) == (FORM, None)
    world.save([*books.head(), *books.step("1 / 0")])
    view = at_the_contract(world, form, run=world.apply().json["run"])
    assert (view["headline"], view["notices"][0]["text"].startswith(FORM)) == ("Step only failed", True)


def test_no_clock_ticks_for_a_step_whose_verification_nobody_runs(world):
    Sitting(world, books.TWO_STEPS).run_each([*books.head(), books.FIRST[0]])
    idle, busy = (panel(world, busy=busy)["steps"][0] for busy in (False, True))
    assert (idle["state"], idle["tone"], idle["since"]) == ("not verified yet", "warn", None)
    assert (busy["state"], busy["tone"], bool(busy["since"])) == ("verifying", "ask", True)


@pytest.mark.parametrize("is_own", [False, True])
def test_beside_a_record_from_elsewhere_it_does_not_lead_with_run_all(world, is_own):
    run = executed(world)
    if not is_own:
        from_a_colleague(world)
    view = ask(world, "panel")["content"]
    assert (view["headline"], view["first"], labels(view)) == ("This file has been run", None, ["Run again"])
    assert (run in view["detail"], "this ledger does not have" in view["detail"]) == (True, not is_own)


@pytest.mark.parametrize("each", ["", "--each name in names"])
def test_a_step_in_doubt_is_not_green_under_done(world, each):
    world.save([*books.head(version=2), NAMES, *books.step("write('only', read())", f"{each} --changes conf.port")])
    world.apply()
    press(world, panel(world), "Attest to proof:only")
    view = panel(world)
    [step] = view["steps"]
    assert (view["headline"], view["tone"], "not proved" in step["state"]) == ("Done", "warn", True)
    assert {one["tone"] for one in (step, *step["items"])} == {"warn"}
    [table, *board] = steps_table(world.state())
    assert [item.text for grid in board[1:] for item in grid.cells] == (["! a", "! b"] if each else [])
    assert ("not proved" in table.rows[0][1].text, table.rows[0][1].tone) == (True, "warn")


def test_nor_is_one_whose_rollback_is_not_proved(world):
    step = [f"{books.FIRST[0]}\nPath('mark').touch()", "%%verify first --before fails\nassert Path('mark').exists()"]
    world.save([*books.head(version=2), *step, books.FIRST[2]])
    world.approved("rollback", world.apply().json["run"])
    press(world, panel(world), "Attest to proof:first")
    view = panel(world)
    assert (view["headline"], view["steps"][0]["tone"]) == ("Rolled back, but not proved", "warn")


def test_a_request_has_the_colour_of_its_card(world):
    page, tones = NotebookPage(world, books.TWO_STEPS), []

    def look(request):
        grant = world.request()
        tones.append((panel(world, busy=True, awaited=request)["tone"], control.card(world.home, grant).tone))
        page.interrupt() if world.effects else world.approve(request)

    page.on_request = look
    page.run_all()
    page.type("!echo by hand >> effects.txt")
    assert (tones[0], tones[-1]) == (("ask", "ask"), ("warn", "warn"))


def test_a_rollback_that_failed_shows_what_it_printed(world):
    world.save([*books.head(), *books.FIRST[:2], "%%rollback first\n!echo no such $((6 * 7)) >&2; false"])
    world.approved("rollback", world.apply().json["run"])
    assert panel(world)["detail"].count("no such 42") == 1


def test_a_roll_s_clock_leaves_out_the_waits_between_its_items(world):
    world.save([*books.head(), NAMES, *books.step("write(name, read())", "--each name in names --canary 1")])
    seen = []
    world.meanwhile += [lambda: None, lambda: seen.append((panel(world, busy=True)["steps"][0], world.state().started))]
    world.approved("run", world.runbook.name)
    [(step, (first, second))] = seen
    assert second.started - datetime.fromisoformat(step["since"]) == timedelta(milliseconds=first.ms)


def test_a_rollback_s_clock_leaves_out_the_roll_s_own_time(world):
    world.save([*books.head(), NAMES, *books.step("__import__('time').sleep(0.01)", "--each name in names")])
    run, seen = world.apply().json["run"], []
    world.meanwhile.append(lambda: seen.append((panel(world, busy=True)["steps"][0], world.state().current.started)))
    world.approved("rollback", run)
    [(step, started)] = seen
    assert datetime.fromisoformat(step["since"]) == started


def test_a_long_board_names_its_failure_first_and_not_every_unproved_item(world):
    step = books.step("assert name != 69\nwrite('only', read())", "--each name in names --changes conf.port")
    world.save([*books.head(), "names = list(range(70))", *step])
    world.apply()
    *_, marks, named = steps_table(world.state())
    assert (len(marks.cells), named.cells[0].text, named.cells[-1].text) == (70, "✗ 69", "and 10 more")
