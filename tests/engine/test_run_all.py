"""A command or a look-around runs when a person runs that cell, and never joins a plan or repeats unnoticed."""

from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from nbgate.engine import sweep
from nbgate.engine.outside import Incoming
from support import books
from support.books import FIRST, ONE_STEP, SECOND, TWO_STEPS
from support.notebook_page import NotebookPage

AUTHENTIC = ("authentic",)
BROKEN = SECOND[0].replace("\n", "\n1 / 0\n", 1)
AMEND, LOAD, NOTE = "%nbgate resume --amend", "%load_ext nbgate", "%nbgate note disk was full"
GREP = "!grep red app.json"  # It fails once the second step has run.


def failed_at_the_second_step(world):
    page = NotebookPage(world, [*ONE_STEP, BROKEN, *SECOND[1:]])
    assert "division" in page.run_all()
    return page


def ends_done(world, page):
    assert page.run_all() == ""
    assert (world.state().route, world.effects, page.verdict()) == ("DONE", ["first", "second"], AUTHENTIC)


@pytest.mark.parametrize("saved", [False, True], ids=["unsaved", "saved"])
@pytest.mark.parametrize("below", [LOAD, books.SETUP, BROKEN, SECOND[1], "# Tune"])
def test_run_all_passes_over_the_resume_wherever_it_stands(world, below, saved):
    page = failed_at_the_second_step(world)
    page.edit(BROKEN, SECOND[0])
    page.save()
    page.add(AMEND, below.replace(BROKEN, SECOND[0]))
    if saved:
        page.save()
    assert page.run(AMEND) == ""
    ends_done(world, page)
    assert len(world.home.ledger.chain(world.state().root)) == 2


def test_stepping_onto_the_resume_does_not_cost_the_step_its_verification(world):
    page = failed_at_the_second_step(world)
    page.edit(BROKEN, SECOND[0])
    page.save()
    assert page.type(AMEND, below=SECOND[0]) == ""
    resumed = world.state().id
    assert [page.run(source) for source in (SECOND[0], AMEND, SECOND[1])] == ["", "", ""]
    assert (world.state().id, world.state().route, page.verdict()) == (resumed, "DONE", AUTHENTIC)


@pytest.mark.parametrize("restart", [False, True])
def test_a_saved_new_above_the_contract_gives_its_ticket_and_blocks_no_resume(world, restart):
    page = NotebookPage(world, [*ONE_STEP, BROKEN, *SECOND[1:]])
    page.add("%nbgate new --ticket CHG-7", below=LOAD)
    page.save()
    page.run_all()
    page.edit(BROKEN, SECOND[0])
    page.save()
    if restart:
        page.restart()
    assert page.type(f"%nbgate resume {world.state().id} --amend") == ""
    ends_done(world, page)
    assert world.state().brief.ticket == "CHG-7"


def test_a_saved_emergency_is_not_declared_again(world):
    page = NotebookPage(world, ONE_STEP)
    page.add("%nbgate new --emergency outage", below=LOAD)
    assert (page.run_all(), world.state().brief.emergency) == ("", "")
    assert "PASSED OVER" in page.shows("%nbgate new --emergency outage")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("saved", [False, True], ids=["unsaved", "saved"])
def test_a_look_around_that_raised_does_not_stop_run_all(world, saved, restart):
    page, look = failed_at_the_second_step(world), "print('looked')\nread()['no such key']"
    page.edit(BROKEN, SECOND[0])
    page.save()
    assert "no such key" in page.type(look, below=SECOND[0])
    if saved:
        page.save()
    if restart:
        page.restart()
    assert page.unseen(f"%nbgate resume {world.state().id} --amend") == ""
    ends_done(world, page)
    assert ("PASSED OVER" in page.shows(look), "look" in "".join(world.state().opened.amendment)) == (True, False)


def test_nor_in_the_same_run_where_it_keeps_what_it_showed(world):
    page, look = NotebookPage(world, TWO_STEPS), "print(read()['label'])\n1 / 0"
    for source in [*books.head()[1:], FIRST[0]]:
        page.run(source)
    assert page.type(look, below=FIRST[0])
    ends_done(world, page)
    assert "red" in page.shows(look)
    assert ("division" in page.run(look), "blue" in page.shows(look)) == (True, True)


def yesterday(world, *typed):
    """Return a page that was saved with these cells above its steps, after a good run. The change is undone."""
    page = NotebookPage(world, TWO_STEPS)
    page.run_all()
    for source in typed:
        page.type(source, below=books.SNAPSHOT)
    page.save()
    world.configure(**books.APP | {"label": "green"})
    (world.folder / "effects.txt").unlink()
    return page


@pytest.mark.parametrize("restart", [False, True])
def test_yesterday_s_cells_stay_out_of_today_s_plan_and_record(world, restart):
    change = "write('by hand', read())"
    page = yesterday(world, GREP, NOTE, change, "%nbgate rollback --step nothing")
    before = world.state()
    if restart:
        page.restart()
    ends_done(world, page)
    today = world.state()
    assert (today.id != before.id, today.brief.fingerprint) == (True, before.brief.fingerprint)
    assert (len(before.notes), today.notes, today.deviations) == (1, [], {})
    assert all("PASSED OVER" in page.shows(source) for source in (GREP, NOTE, change))
    assert "clear its output" in page.shows(GREP)


def test_the_command_line_agrees_and_says_what_it_leaves_out(world):
    yesterday(world, GREP)
    before, linted = world.state(), world.cli("lint", "tune.ipynb")
    assert (linted.code, "cell 7: notice: This was run by hand" in linted.text) == (0, True)
    assert "Cell 7 is left out" in world.cli("plan", "tune.ipynb").out
    assert (world.apply().json["status"], world.state().brief.fingerprint) == ("DONE", before.brief.fingerprint)


@pytest.mark.parametrize("before", ["nothing", "a look", "it is saved", "an edit is saved", "a cell is saved"])
def test_after_a_change_and_a_restart_a_new_cell_only_looks_unless_an_author_is_at_work(world, before):
    page, look = yesterday(world).restart(), "print(1)"
    if before == "an edit is saved":
        page.edit(FIRST[2], f"{FIRST[2]}\nprint('undone')")
    elif before == "a look":
        page.type("print(2)")
    elif before == "a cell is saved":
        page.add("limit = 3", below=books.SNAPSHOT)
    page.save()
    is_a_look = before in ("nothing", "a look")
    page.add(look)
    if before == "it is saved":
        page.save()
    assert (page.run(look), "LOOK-AROUND" in page.shows(look)) == ("", is_a_look)
    page.save()
    ends_done(world, page)
    assert ("PASSED OVER" in page.shows(look)) == is_a_look


def test_several_look_arounds_get_one_notice(world):
    yesterday(world, GREP, "print(1)")
    world.cli("plan", "tune.ipynb")
    assert [one.title for one in world.request().request.notices if "left out" in one.title] == [
        "Cells 7, 8 are left out"
    ]


def test_stepping_round_yesterday_s_look_around_leaves_the_page_authentic(world):
    page = yesterday(world, "print(read())").restart()
    assert [page.run(source) for source in TWO_STEPS[1:-1] if "%%rollback" not in source] == [""] * 9
    assert page.verdict() == AUTHENTIC


@pytest.mark.parametrize("stop", ["above the contract", "at a step"])
def test_a_run_all_that_stops_early_does_not_cost_it_its_mark(world, stop):
    page = yesterday(world)
    page.type(GREP)
    page.save()
    before, page.on_request = world.state(), lambda request: world.decide("rejected", request)
    if stop == "above the contract":
        page.edit(books.PARAMETERS, "1 / 0")
    assert page.restart().run_all()
    if stop == "above the contract":
        page.edit("1 / 0", books.PARAMETERS)
    else:
        assert page.verdict() == AUTHENTIC
    page.save()
    page.on_request = world.approve
    ends_done(world, page.restart())
    assert world.state().brief.fingerprint == before.brief.fingerprint


@pytest.mark.parametrize("verdict", ["approved", "rejected"])
def test_nor_does_an_autosave_while_run_all_has_it_cleared(world, verdict):
    page = yesterday(world)
    page.type(GREP)
    page.save()
    before = world.state()

    def autosave_and_decide(request):
        page.cell(GREP)["outputs"] = []
        page.save()
        world.decide(verdict, request)

    page.on_request = autosave_and_decide
    page.run_all()
    world.configure(**books.APP)
    page.on_request = world.approve
    assert (page.run_all(), world.state().brief.fingerprint) == ("", before.brief.fingerprint)


def test_clearing_its_output_makes_it_part_of_the_runbook(world):
    page = yesterday(world, GREP)
    page.cell(GREP)["outputs"] = []
    page.save()
    assert ("exit status 1" in page.run_all(), world.effects) == (True, [])


@pytest.mark.parametrize("how", ["cleared", "needed"])
def test_an_amendment_can_take_one_in(world, how):
    page, fix = failed_at_the_second_step(world), "one = 1"
    page.type(fix, below=FIRST[2])
    page.edit(BROKEN, BROKEN.replace("1 / 0", "1 / one" if how == "needed" else "1"))
    if how == "cleared":
        page.cell(fix)["outputs"] = []
    page.save()
    assert page.type(AMEND) == ""
    ends_done(world, page)
    assert (f"+ {fix}" in world.state().opened.amendment, page.shows(fix)) == (True, "")


def test_a_note_is_recorded_each_time_that_a_person_runs_it_and_at_no_other(world):
    page = NotebookPage(world, TWO_STEPS)
    for source in [*books.head()[1:], *FIRST[:2]]:
        page.run(source)
    page.type(NOTE, below=FIRST[1])
    ends_done(world, page)
    assert len(world.state().notes) == 1
    page.run(NOTE)
    assert len(world.state().notes) == 2


def test_a_status_with_nothing_to_show_does_not_stop_run_all(world):
    page = NotebookPage(world, TWO_STEPS)
    page.add("%nbgate status", below=LOAD)
    page.add("%nbgate")
    ends_done(world, page)
    assert "DONE" in page.shows("%nbgate")


def test_a_new_cell_that_only_run_all_has_run_is_an_edit(world):
    page, check = NotebookPage(world, ONE_STEP), "assert read()['port'] == 443"
    page.add(check, below=books.SNAPSHOT)
    assert (all([page.run_all(), page.run_all()]), world.effects, "NEW CELL" in page.shows(check)) == (True, [], True)
    page.save()
    assert (world.apply().json["status"], world.effects) == ("BLOCKED", [])


def test_an_edited_set_up_cell_is_no_look_around_although_the_file_has_no_ids(world):
    page, edited = NotebookPage(world, TWO_STEPS), f"{books.SETUP}\nprint('edited')"
    for cell in page.cells:
        cell["id"] += "-in-the-browser"
    page.run_all()
    page.edit(books.SETUP, edited)
    assert (bool(page.run(edited)), "LOOK-AROUND" in page.shows(edited)) == (True, False)


@pytest.mark.parametrize(
    ("sent_after", "took", "swept"),
    [(0.01, 0, True), (1.5, 60, True), (60.1, 60, True), (1.5, 0, False), (10, 60, False), (-1, 60, False)],
    ids=["at once", "by a busy browser", "one by one", "after a pause", "typed in a wait", "by a clock that is behind"],
)
def test_a_cell_is_swept_if_it_follows_the_runbook_s_with_no_pause(sent_after, took, swept):
    click, cells = datetime(2030, 1, 1, tzinfo=UTC), sweep.Sweep()
    first, second = Incoming("%%runbook", sent=click), Incoming(NOTE, sent=click + timedelta(seconds=sent_after))
    with mock.patch.object(sweep, "time", **{"monotonic.side_effect": [0, took, took]}):
        cells.note_start(first, attended=True)
        cells.note_end(first)
        cells.note_start(second, attended=True)
    assert (first.swept, second.swept) == (False, swept)
