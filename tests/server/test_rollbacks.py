"""What the panel says and offers around a rollback."""

from unittest import mock

import pytest

from nbgate.runs import rollback_process
from nbgate.runs.openings import Context
from support import books
from support.notebook_page import NotebookPage
from support.places import labels, panel, press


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
        press(world, panel(world), "Pause")

    world.answering(correct_and_pause, "rollback", run, "--ask-again")
    assert (said[0], "`%%rollback first` is not the one" in said[1], world.effects) == ("", True, ["first"])
    assert [one for one in labels(panel(world)) if "Roll" in one] == ["Roll back as corrected", "Roll back"]


def test_one_that_is_held_back_shows_the_lines_that_differ(world):
    world.save([*books.head(), *books.FIRST[:2], books.FIRST[2].replace("\n", "\n1\n2\n", 1) + "\n3\n4"])
    run = world.apply().json["run"]
    world.answering(lambda one: (correct(world), world.approve(one)), "rollback", run, "--ask-again")
    assert [line[0] for line in panel(world)["detail"].split("\n")[1:3]] == ["-", "+"]


@pytest.mark.parametrize("is_approved", [False, True])
def test_asking_for_it_ends_the_request_for_the_next_step_unless_that_is_approved(world, is_approved):
    page = NotebookPage(world, books.TWO_STEPS)
    page.on_request = lambda request: page.interrupt() if world.effects else world.approve(request)
    page.run_all()
    page.type("%nbgate pause")
    forward = world.request().id
    if is_approved:
        world.approve(forward)
    with mock.patch.object(rollback_process.subprocess, "Popen"):
        rollback_process.RollbackProcess(rollback_process.Rollback(world.home, world.state().id, Context())).finish()
    assert (forward in world.home.ledger.open_requests(), world.effects) == (is_approved, ["first"])


def test_a_change_outside_the_footprint_is_to_be_dealt_with_first(world):
    world.save(books.ONE_STEP)
    world.meanwhile.append(lambda: world.configure(port=81))
    world.apply()
    assert "choose Accept first" in notices(panel(world))
    press(world, panel(world), "Accept first")
    assert "Accept" not in notices(panel(world))
