"""No cell of the runbook becomes a look-around by accident, and no correction is dropped as one."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import pytest

from nbgate.core.runbook.look_arounds import mark_for
from nbgate.engine import sweep
from nbgate.engine.outside import Incoming
from nbgate.preflight import read_plan
from nbgate.views.unplanned import look_around_output
from support import books
from support.books import FIRST, ONE_STEP, TWO_STEPS
from support.notebook_page import NotebookPage

LOAD, GUARD = "%load_ext nbgate", "assert read()['port'] == 80, 'wrong host'"
LOOK, NOTE = "print(read())", "%nbgate note disk was full"
FAILS, SECRET = books.step("write('only', read())\nassert Path('ok').exists()"), "Zq8-k2Lw-99xT"


def with_a_twin(world, twin=GUARD):
    """Return a page after a good run, at whose end a person has run a copy of its guard."""
    page = NotebookPage(world, [*books.head(), GUARD, *FIRST])
    assert page.run_all() == ""
    page.add(twin)
    assert page._send(page.cells[-1:]) == ""
    return page


def stops_on_the_wrong_host(world, page):
    effects = world.effects
    world.configure(**books.APP | {"port": 443})
    assert ("wrong host" in page.run_all(), world.effects) == (True, effects)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("ids", ["the file's", "others"])
def test_a_planned_cell_stays_when_its_text_is_run_in_a_new_one(world, ids, restart):
    page = with_a_twin(world)
    page.save()
    for cell in page.cells if ids == "others" else ():
        cell["id"] += "-in-the-browser"
    if restart:
        page.restart()
        assert (page.run(books.SETUP), page.run(GUARD), page.shows(GUARD)) == ("", "", "")
    fingerprint = world.state().brief.fingerprint
    world.configure(**books.APP)
    assert (page.run_all(), world.state().brief.fingerprint) == ("", fingerprint)
    stops_on_the_wrong_host(world, page)


@pytest.mark.parametrize("twin", [GUARD, GUARD.replace("== 80", "in (80, 81)")], ids=["as it was", "changed"])
def test_a_copy_takes_the_place_of_a_planned_cell_that_is_deleted(world, twin):
    page = with_a_twin(world, twin)
    page.cells[page.cells.index(page.cell(GUARD))] = page.cells[-1]
    page.cells.pop()
    page.save()
    stops_on_the_wrong_host(world, page)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("saved", [False, True], ids=["unsaved", "saved"])
def test_a_look_around_that_is_edited_into_set_up_runs(world, saved, restart):
    page = NotebookPage(world, ONE_STEP)
    page.run_all()
    page.type(LOOK, below=books.SNAPSHOT)
    page.save()
    page.edit(LOOK, GUARD)
    if saved:
        assert read_plan(page.save()).left_out == []
    stops_on_the_wrong_host(world, page.restart() if restart else page)


def test_a_look_around_above_the_loading_cell_blocks_a_run_until_it_is_moved(world):
    page = NotebookPage(world, ONE_STEP)
    page.run_all()
    page.type("!echo x >> by-hand.txt", below="# Tune")
    linted = world.cli("lint", page.save())
    assert (linted.code, "cell 2: error: This look-around stands above" in linted.text) == (2, True)
    world.configure(**books.APP)
    assert ("Delete it, or move it" in page.run_all(), world.effects) == (True, ["first"])
    page.cells.append(page.cells.pop(1))
    page.save()
    assert (page.run_all(), world.effects) == ("", ["first", "first"])
    assert (world.folder / "by-hand.txt").read_text() == "x\n"


def test_one_that_papermill_has_run_above_the_contract_opens_no_run(world):
    page, look = NotebookPage(world, ONE_STEP), "workers = 90 + 9"
    page.add(look, below=books.PARAMETERS)
    page.cell(look)["outputs"] = [look_around_output(mark_for(look))]
    page.save()  # The kernel has not read this, as under papermill.
    page.host.operator.attended = False
    assert ("Cell 4 is a look-around above" in page.run_all(), world.effects, world.pending()) == (True, [], [])


@pytest.mark.parametrize("source", [NOTE, "!grep red app.json", "write('by hand', read())"])
def test_the_topmost_cell_is_repeated_only_when_it_is_run_once_more(world, source):
    page = NotebookPage(world, TWO_STEPS)
    for one in [*books.head()[1:], *FIRST[:2]]:
        page.run(one)
    page.add(source, below="# Tune")
    page.save()
    assert page.run(source) == ""
    assert (page.run_all(), "PASSED OVER" in page.shows(source), page.verdict()) == ("", True, ("authentic",))
    assert (len(world.state().notes), len(world.state().deviations)) == (source == NOTE, "write" in source)
    page.run(source)
    page.run(source)
    assert "PASSED OVER" not in page.shows(source)


def failed_with_port_81(world):
    """Return a page whose step has failed, and has been mended but not saved."""
    step = books.step("1 / 0\nwrite('only', settings())", "--changes conf.port", "assert read()['port'] == port")
    page = NotebookPage(
        world, [*books.head(), "port = 81", "def settings():\n    return read() | {'port': port}", *step]
    )
    assert "division" in page.run_all()
    page.edit(step[0], step[0].replace("1 / 0\n", ""))
    return page


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("choice", "port"), [("clear", 82), ("delete", 81)])
def test_a_resume_asks_whether_a_look_around_is_the_correction(world, choice, port, restart):
    page, fix = failed_with_port_81(world), "port = 82"
    resume = f"%nbgate resume {world.state().id} --amend"
    page.type(fix, below="port = 81")
    page.save()
    refusal = (page.restart() if restart else page).unseen(resume)
    assert ("Cell 8 is a look-around, and sets port" in refusal, world.state().brief.parent) == (True, "")
    if choice == "clear":
        page.cell(fix)["outputs"] = []
    else:
        page.cells.remove(page.cell(fix))
    page.save()
    assert (page.unseen(resume), page.run_all()) == ("", "")
    assert (world.state().route, world.app["port"]) == ("DONE", port)


def test_an_import_or_a_name_of_its_own_is_no_correction(world):
    page = failed_with_port_81(world)
    page.type("import json\nmark = effects = json.dumps(read())")
    page.save()
    assert (page.unseen("%nbgate resume --amend"), page.run_all(), world.app["port"]) == ("", "", 81)
    assert "json" not in "".join(world.state().opened.amendment)


@pytest.mark.parametrize("below", ["# Tune", LOAD, FIRST[0], None])
def test_a_second_loading_cell_is_no_amendment(world, below):
    page = NotebookPage(world, [*ONE_STEP, *books.step("open('ready').close()")])
    page.run_all()
    run = world.state().id
    (world.folder / "ready").touch()
    page.add(LOAD, below)
    page.save()
    assert (page.restart().unseen(f"%nbgate resume {run} --redo only"), page.run_all()) == ("", "")
    assert (world.state().route, world.state().opened.amendment) == ("DONE", ())


def test_a_cancelled_command_is_no_look_around(world):
    page = failed_with_port_81(world)
    page.add("%nbgate new")
    page.save()
    page.unseen("%nbgate resume --amend")
    page.on_request = lambda request: world.decide("rejected", request)
    assert (bool(page.run_all()), page.shows("%nbgate new")) == (True, "")


@pytest.mark.parametrize(("began", "sent_after", "swept"), [(1.1, 3.1, True), (1.1, 4, False), (2, 3.1, False)])
def test_a_frontend_s_own_request_between_two_cells_is_no_pause(began, sent_after, swept):
    click, cells = datetime(2030, 1, 1, tzinfo=UTC), sweep.Sweep()
    first, second = Incoming("%%runbook", sent=click), Incoming(NOTE, sent=click + timedelta(seconds=sent_after))
    with mock.patch.object(sweep, "time", **{"monotonic.side_effect": [0, 1, began, 3, 4]}):
        cells.note_start(first, attended=True)
        cells.note_end(first)
        with cells.in_the_background():
            pass
        cells.note_start(second, attended=True)
    assert second.swept is swept


def test_a_look_after_a_restart_is_no_part_of_the_change_that_it_is_beside(world):
    page = NotebookPage(world, [*books.head(), *FAILS])
    assert page.run_all()
    fingerprint = world.state().brief.fingerprint
    page.save()
    page.restart()
    assert (page.run(books.SETUP), page.shows(books.SETUP)) == ("", "")
    assert ("NameError" in str(page.type("nothing")) + str(page.cell("nothing")), page.type(LOOK)) == (True, "")
    assert "LOOK-AROUND" in page.shows(LOOK)
    page.save()
    assert (page.unseen(f"%nbgate resume {world.state().id}"), world.state().brief.fingerprint) == ("", fingerprint)


def test_a_resume_s_card_shows_what_was_changed_by_hand(world):
    page = NotebookPage(world, [*books.head(), *FAILS])
    assert page.run_all()
    assert page.type("!touch ok") == ""
    page.save()
    assert (page.unseen(f"%nbgate resume {world.state().id} --redo only"), page.run_all()) == ("", "")
    assert ("+ !touch ok",) in [notice.diff for notice in world.state().grant.request.notices]


@pytest.mark.parametrize("ids", [True, False])
def test_a_trial_copy_does_not_take_the_place_of_the_cell_that_is_then_corrected(world, ids):
    own = "settings = read() | {'port': 8100}"
    body, verify = "assert settings['port'] < 100\nwrite('only', settings)", "assert read() == settings"
    page = NotebookPage(world, [*books.head(), own, *books.step(body, "--changes conf.port", verify)])
    assert page.run_all()
    page.type(trial := own.replace("8100", "99"), below=own)
    page.cell(trial)["outputs"] = [look_around_output(mark_for(trial, {own: page.cell(own)["id"] if ids else None}))]
    page.edit(own, own.replace("8100", "82"))
    page.save()
    resume = f"%nbgate resume {world.state().id} --amend"
    assert ("Cell 8 is a look-around, and sets settings" in page.unseen(resume), world.effects) == (True, [])
    page.cells.remove(page.cell(trial))
    page.save()
    assert (page.unseen(resume), page.run_all(), world.app["port"]) == ("", "", 82)


def test_a_step_s_body_that_was_run_by_hand_stays_out_when_the_step_is_mended(world):
    body = "write('only', read() | {'port': 81})\nprint(open('app.jsn').read(), 'is what the application has now')"
    step = books.step(body)
    page = NotebookPage(world, [*books.head(), *step])
    assert page.run_all()
    run = world.state().id
    assert page.type(body.replace("jsn", "json")) == ""
    page.edit(step[0], step[0].replace("jsn", "json"))
    page.save()
    assert (page.unseen(f"%nbgate resume {run} --amend --redo only"), page.run_all()) == ("", "")
    assert (world.state().route, world.effects) == ("DONE", ["only"] * 3)


def test_a_look_around_that_no_rollback_reads_does_not_hold_one_up(world):
    page = NotebookPage(world, [*books.head(), *FIRST, *books.step("open('ready').close()")])
    assert page.run_all()
    run = world.state().id
    page.type("workers = read()['workers']")
    page.save()
    assert (world.approved("rollback", run, "--amend").code, world.app) == (0, books.APP)


@pytest.mark.parametrize("cleared", [False, True])
def test_a_correction_that_a_rollback_reads_through_a_function_is_not_dropped(world, cleared):
    own = "old = 8\ndef port():\n    return old"
    undo = "def undo():\n    write(f'undo to {port()}', read() | {'port': port()})"
    step = books.step("write('only', read() | {'port': 81})\n1 / 0", "--changes conf.port", rollback="undo()")
    page = NotebookPage(world, [*books.head(), own, undo, *step])
    assert page.run_all()
    run = world.state().id
    page.type("old = 80", below=own)
    if cleared:
        page.cell("old = 80")["outputs"] = []
    page.save()
    if cleared:
        assert (world.approved("rollback", run, "--amend").code, world.effects) == (0, ["only", "undo to 80"])
    else:
        refusal = world.cli("rollback", run, "--amend").text
        assert ("is a look-around, and sets old" in refusal, world.effects) == (True, ["only"])


def save_as(page, change):
    """Have the page save each cell as `change` makes it."""

    def save():
        page.path.write_text(json.dumps(books.document([]) | {"cells": [change(cell) for cell in page.cells]}))
        return page.path

    page.save = save


@pytest.mark.parametrize("restart", [False, True])
def test_a_planned_cell_that_is_edited_and_tried_stays_though_the_frontend_has_other_ids(world, restart):
    page = NotebookPage(world, [*books.head(), GUARD, *FAILS])
    for cell in page.cells:
        cell["id"] += "-in-the-browser"
    save_as(page, lambda cell: cell | {"id": cell["id"].removesuffix("-in-the-browser")})
    assert page.run_all()
    run = world.state().id
    page.save()
    if restart:
        page.restart().run(books.SETUP)
    page.edit(GUARD, stricter := f"{GUARD}\nassert read()['label'] == 'red', 'wrong cluster'")
    page.run(stricter)
    page.save()
    (world.folder / "ok").touch()
    assert page.unseen(f"%nbgate resume {run} --amend --redo only") == ""
    stops_on_the_wrong_host(world, page)


def test_a_copy_takes_its_original_s_place_in_a_file_with_no_ids_and_a_like_cell(world):
    page = NotebookPage(world, [*books.head(), GUARD, GUARD.replace("'port'] == 80", "'workers'] < 80"), *FIRST])
    save_as(page, lambda cell: {key: value for key, value in cell.items() if key != "id"})
    page.save()
    assert page.restart().run_all() == ""
    assert page.type(GUARD.replace("== 80", "<= 81"), below=GUARD) == ""
    page.cells.remove(page.cell(GUARD))
    page.save()
    stops_on_the_wrong_host(world, page)


def test_a_look_that_was_saved_before_the_restart_is_left_out_as_its_card_says(world):
    page = NotebookPage(world, [*books.head(), *FAILS])
    assert page.run_all()
    page.add(look := "print(1 + 1)")
    page.save()
    assert (page.restart().run(look), "LOOK-AROUND" in page.shows(look)) == ("", True)
    page.save()
    assert page.unseen(f"%nbgate resume {world.state().id} --redo only") == ""


@pytest.mark.parametrize("source", ["file: token", "command: cat token"])
@pytest.mark.parametrize("look", ["print({})", "raise ValueError({})"])
def test_a_look_after_a_restart_puts_no_secret_on_the_record(world, source, look):
    (world.folder / "token").write_text(SECRET)
    page = NotebookPage(world, [*books.head(f"secrets: {{pw: {{{source}}}}}"), *FAILS])
    assert page.run_all()
    run = world.state().id
    page.save()
    page.restart().type(look := look.format("__import__('pathlib').Path('token').read_text()"))
    assert (SECRET in page.shows(look)) == ("command" in source)  # No command is run for a look.
    page.save()
    (world.folder / "ok").touch()
    assert page.type(f"%nbgate resume {run} --redo only") == ""
    assert (page.run(FAILS[0]), page.run(FAILS[1]), world.state().route) == ("", "", "DONE")
    assert page.verdict()[0] == ("unsealed cells" if "command" in source else "authentic")
    page.run_all()
    assert (page.verdict(), SECRET in page.shows(look)) == (("authentic",), False)
    files = (path for path in world.root.rglob("*") if path.is_file() and path.name != "token")
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("a_run_is_open", [False, True])
def test_a_person_can_leave_a_working_folder_that_was_removed(world, a_run_is_open):
    page = NotebookPage(world, [*books.head(), *FAILS])
    if a_run_is_open:
        assert page.run_all()
    (gone := world.folder / "build").mkdir()
    os.chdir(gone)
    gone.rmdir()
    if not a_run_is_open:
        assert "working folder has been removed" in page.type("%nbgate status")
    assert (page.type(f"import os; os.chdir({str(world.folder)!r})"), Path.cwd()) == ("", world.folder)


@pytest.mark.parametrize("restart", [False, True])
def test_a_secret_that_is_declared_after_a_look_has_shown_it_stays_out_of_the_resume(world, restart):
    (world.folder / "token").write_text(SECRET)
    page = NotebookPage(world, [*books.head(), *FAILS])
    assert page.run_all()
    run = world.state().id
    page.type("print(Path('token').read_text())")
    page.edit(books.CONTRACT, books.CONTRACT + "secrets: {pw: {file: token}}")
    page.save()
    if restart:
        page.restart()
    (world.folder / "ok").touch()
    assert (page.unseen(f"%nbgate resume {run} --amend --redo only"), page.run_all()) == ("", "")
    assert (page.verdict(), SECRET in page.path.read_text() + world.record().read_text()) == (("authentic",), False)


@pytest.mark.parametrize("cell", [LOOK, NOTE])
def test_a_report_lists_a_cell_as_entered_only_for_the_run_in_which_it_ran(world, cell):
    def report():
        assert (page.verdict(), world.cli("report", page.path, "-o", "report.md").code) == (("authentic",), 0)
        own, _, others = (world.folder / "report.md").read_text().partition("Cells that did not run in this run")
        return cell in own, cell in others

    page = NotebookPage(world, TWO_STEPS)
    page.on_request = lambda request: page.interrupt() if world.effects else world.approve(request)
    page.run_all()
    page.type(cell, below=books.CONTRACT)
    page.on_request = world.approve
    assert (page.run_all(), report()) == ("", (True, False))
    world.configure(**books.APP)
    assert (page.restart().run_all(), report()) == ("", (False, True))
