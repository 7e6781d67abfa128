"""What the panel says and offers around a rollback."""

from unittest import mock

import pytest

from nbgate.core.errors import Altered
from nbgate.server import chains
from nbgate.views.report import steps_table
from support import books
from support.notebook_page import NotebookPage
from support.places import ask, labels, panel, press

FROM_A_PAGE = ("--ask-again", "--tied")


def correct(world):
    world.runbook.write_text(world.runbook.read_text().replace("undo first", "undo it"))


def notices(view):
    return " ".join(one["text"] for one in view["notices"])


def test_a_correction_that_is_saved_in_its_wait_is_named_and_then_offered(world):
    world.save(books.ONE_STEP)
    run, said = world.apply().json["run"], []
    assert "Roll back as corrected" not in labels(panel(world))

    def correct_and_pause(_request):
        said.append(notices(panel(world)))
        correct(world)
        said.append(notices(panel(world)))
        assert panel(world, run)["first"] is None
        press(world, panel(world, run), "Pause")

    world.answering(correct_and_pause, "rollback", run, *FROM_A_PAGE)
    assert (said[0], "`%%rollback first` is not the one" in said[1], world.effects) == ("", True, ["first"])
    assert [one for one in labels(panel(world)) if "Roll" in one] == ["Roll back as corrected", "Roll back"]


def test_one_that_is_held_back_shows_the_lines_that_differ(world):
    world.save([*books.head(), *books.FIRST[:2], books.FIRST[2].replace("\n", "\n1\n2\n", 1) + "\n3\n4"])
    run = world.apply().json["run"]
    world.answering(lambda one: (correct(world), world.approve(one)), "rollback", run, *FROM_A_PAGE)
    assert [line[0] for line in panel(world)["detail"].split("\n")[1:3]] == ["-", "+"]


def test_a_correction_that_cannot_be_used_is_said(world):
    world.save(books.ONE_STEP)
    world.apply()
    world.runbook.write_text(world.runbook.read_text().replace("undo first", "undo\\n first"))
    view = panel(world)
    assert ("the saved file cannot be used" in notices(view), "Roll back as corrected" in labels(view)) == (True, False)


@pytest.mark.parametrize("case", ["asked", "taken up", "refused", "by a script", "approved"])
def test_asking_for_it_on_a_page_ends_an_open_request_for_the_next_step(world, case):
    page = NotebookPage(world, books.TWO_STEPS)
    page.on_request = lambda request: page.interrupt() if world.effects else world.approve(request)
    page.run_all()
    page.type("%nbgate pause")
    forward = world.request().id
    if case == "approved":
        world.approve(forward)
    if case == "taken up":
        world.cli("rollback", world.state().root)
    options = {"refused": [*FROM_A_PAGE, "--step", "frist"], "by a script": ["--ask-again"]}.get(case, [*FROM_A_PAGE])
    world.cli("rollback", world.state().root, *options)
    assert (forward in world.home.ledger.open_requests(), world.effects) == (
        case not in ("asked", "taken up"),
        ["first"],
    )


def test_a_damaged_run_of_the_notebook_does_not_hide_the_inbox(world):
    page = NotebookPage(world, books.ONE_STEP)
    page.on_request = page.interrupt
    page.run_all()
    panel(world)
    with mock.patch.object(chains.Reader, "run", side_effect=Altered("Event 3 is missing.")):
        assert len(ask(world, "inbox")["content"]["open"]) == 1


def test_a_change_outside_the_footprint_is_to_be_dealt_with_first(world):
    world.save(books.ONE_STEP)
    world.meanwhile.append(lambda: world.configure(port=81))
    world.apply()
    assert "choose Accept first" in notices(panel(world))
    press(world, panel(world), "Accept first")
    assert "Accept" not in notices(panel(world))


@pytest.mark.parametrize("each", ["", "--each name in names"])
def test_a_step_that_is_undone_again_has_not_failed(world, each):
    step = [f"%%step first {each} --changes conf.workers\n{books.FIRST[0].split(chr(10), 1)[1]}\nPath('mark').touch()"]
    step += ["%%verify first --before fails\nassert Path('mark').exists()", books.FIRST[2]]
    world.save([*books.head(version=2), "names = ['a']", *step])
    run = world.apply().json["run"]
    world.approved("rollback", run)
    assert "still passes after its rollback" in panel(world)["detail"]
    world.runbook.write_text(
        world.runbook.read_text().replace('write(\\"undo', 'Path(\\"mark\\").unlink(); write(\\"undo')
    )
    assert panel(world)["first"]["label"] == "Roll back first as corrected"
    again = ("rollback", run, "--step", "first", "--amend", *FROM_A_PAGE)
    states = []

    def look_and_reject(request):
        states.extend([panel(world, run)["steps"][0]["state"], steps_table(world.state())[0].rows[0][1].text])
        world.decide("rejected", request, "not now")

    world.answering(look_and_reject, *again)
    assert {state.removeprefix("1 ") for state in states} == {"to be undone again"}
    assert "but not proved" in panel(world, run)["steps"][0]["state"]
    world.approved(*again)
    assert panel(world)["steps"][0]["state"].removeprefix("1 ") == "rolled back"


@pytest.mark.parametrize("was_asked_before", [False, True])
def test_a_change_by_hand_after_it_is_shown_as_it_waits_and_is_no_look_around(world, was_asked_before):
    page, cell, seen = NotebookPage(world, books.ONE_STEP), "!echo by hand >> effects.txt", []
    page.run_all()
    run, page.on_request = world.state().id, page.interrupt
    page.type(cell) if was_asked_before else page.add(cell)
    others = [one.id for one in world.pending()]
    world.answering(lambda one: one in others or world.approve(one), "rollback", run)

    def reject(_request):
        seen.append(panel(world, run, busy=True, awaited=page.host.conductor.session.awaited))
        press(world, seen[0], "Reject")

    page.on_request = reject
    page.run(cell)
    assert (seen[0]["headline"], world.effects) == ("Waiting for approval", ["first", "undo first"])
    assert page.shows(cell).startswith("[ONE-OFF]")


@pytest.mark.parametrize("still_waits", [False, True])
def test_an_older_request_by_hand_does_not_take_its_place(world, still_waits):
    page, seen = NotebookPage(world, books.ONE_STEP), []
    page.run_all()
    run, page.on_request = world.state().id, page.interrupt
    page.type("!echo by hand >> effects.txt")
    stale = world.request().id

    def look(request):
        if request != stale:
            view = panel(world, run, busy=True, awaited=stale if still_waits else "")
            seen.append((view["first"]["target"], request))
            world.approve(request)

    world.answering(look, "rollback", run, *FROM_A_PAGE)
    assert (seen[0][0], world.effects) == (seen[0][1], ["first", "undo first"])


@pytest.mark.parametrize(("rolled_back", "headline"), [(False, "Done"), (True, "Rolled back")])
def test_a_request_by_hand_at_which_no_cell_waits_is_not_shown_while_another_cell_runs(world, rolled_back, headline):
    page = NotebookPage(world, books.ONE_STEP)
    page.run_all()
    run, page.on_request = world.state().id, page.interrupt
    page.type("!echo by hand >> effects.txt")
    stale = world.request().id
    if rolled_back:
        world.answering(lambda one: one == stale or world.approve(one), "rollback", run)
    view = panel(world, run, busy=True, awaited=page.host.conductor.session.awaited)
    assert (view["headline"], "Approve" in labels(view)) == (headline, False)


def test_a_cell_that_begins_to_wait_while_the_rollback_does_is_shown_first(world):
    page, seen = NotebookPage(world, books.ONE_STEP), []
    page.run_all()
    run = world.state().id

    def look(request):
        if awaited := page.host.conductor.session.awaited:
            seen.append((panel(world, run, busy=True, awaited=awaited)["first"]["target"], awaited != request))
        page.interrupt()

    world.cli("rollback", run)
    rollback, page.on_request = world.request().id, lambda _: look(rollback)
    page.type("!echo by hand >> effects.txt")
    assert (seen[0][0] not in ("", rollback), seen[0][1], world.effects) == (True, True, ["first"])


def test_a_correction_does_not_lead_while_an_applied_change_awaits_a_word(world):
    world.save([*books.ONE_STEP, "%%manual looked\nThe graphs look fine."])
    world.apply()
    correct(world)
    assert panel(world)["first"]["label"] == "Attest to looked"


@pytest.mark.parametrize(("saved", "advice"), [("undo first", "To use it, choose Pause"), ("undo\\n", "Mend the file")])
def test_in_its_wait_only_a_file_that_would_be_refused_is_called_unusable(world, saved, advice):
    world.save(books.ONE_STEP)
    run, said = world.apply().json["run"], []
    correct(world)

    def save_again(_request):
        world.runbook.write_text(world.runbook.read_text().replace("undo it", saved))
        said.append(notices(panel(world, run)))
        press(world, panel(world, run), "Pause")

    world.answering(save_again, "rollback", run, "--amend", *FROM_A_PAGE)
    assert (advice in said[0], "STEP" in notices(panel(world, run)), world.effects) == (True, False, ["first"])


def test_after_one_in_doubt_an_unusable_correction_is_said_while_it_can_be_repeated(world):
    step = [f"{books.FIRST[0]}\nPath('mark').touch()", "%%verify first --before fails\nassert Path('mark').exists()"]
    world.save([*books.head(version=2), *step, books.FIRST[2]])
    world.approved("rollback", world.apply().json["run"])
    world.runbook.write_text(world.runbook.read_text().replace("undo first", "undo\\n first"))
    assert "cannot be used" in notices(panel(world))
    press(world, panel(world), "Attest to proof:first")
    assert "cannot be used" not in notices(panel(world))
