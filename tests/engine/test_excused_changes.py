"""Someone else's write outside a running step's footprint fails the step. On a person's word it may stay."""

import shlex
from unittest import mock

import pytest

from nbgate.engine.approval import proposals
from support.books import APP, TWO_STEPS

SAID = "conf.port changed while step first ran, outside its footprint. root says: the app's own write"


def text(done):
    return " ".join(done.out.split())


@pytest.fixture
def failed(world):
    world.save(TWO_STEPS)
    world.env["LOGNAME"] = "root"
    world.meanwhile.append(lambda: world.configure(port=443))
    stopped = world.apply().json
    assert stopped["reason"].startswith("Something outside the footprint of step first changed while it ran")
    return stopped


def excuse(world, failed):
    attest = shlex.split(next(way for way in failed["next"] if " attest " in way), comments=True)
    return world.cli(*attest[1:4], "--reason", "the app's own write")


def test_the_resume_goes_on_and_the_word_stays_an_open_item(world, failed):
    assert excuse(world, failed).code == 0
    assert SAID in text(world.cli("resume", failed["run"]))
    done = world.approved("resume", failed["run"]).json
    assert (done["status"], world.effects, world.app["port"]) == ("DONE", ["first", "second"], 443)
    assert SAID in text(world.cli("status", done["run"])).partition("Open items")[2]
    assert [world.verify(world.record(one["run"])).verdict for one in (failed, done)] == ["authentic"] * 2


def test_a_rollback_may_leave_it_too(world, failed):
    excuse(world, failed)
    assert (world.approved("rollback", failed["run"]).code, world.app) == (0, APP | {"port": 443})


def test_without_a_reason_it_still_stops_the_resume_whose_card_names_the_way(world, failed):
    assert world.cli("attest", failed["run"], "first").code != 0
    assert f"nbgate attest {failed['run']} first" in text(world.cli("resume", failed["run"]))
    again = world.approved("resume", failed["run"]).json
    assert (again["code"], "second" in world.effects) == ("outside_footprint", False)
    excuse(world, again)
    assert world.approved("resume", failed["run"]).json["status"] == "DONE"


def test_it_does_not_cover_a_later_change_to_the_same_place(world, failed):
    excuse(world, failed)
    world.meanwhile.append(lambda: world.configure(port=1))
    again = world.approved("resume", failed["run"], "--redo", "first").json
    assert (again["code"], "second" in world.effects) == ("outside_footprint", False)
    excuse(world, again)
    assert (world.approved("resume", failed["run"]).code, world.app["port"]) == (0, 1)


def test_a_resume_that_was_waiting_does_not_run_on_its_old_findings(world, failed):
    waited = world.answering(lambda _: excuse(world, failed), "resume", failed["run"]).json
    assert (waited["code"], world.effects, world.pending()) == ("taken_over", ["first"], [])


def test_the_warning_keeps_its_first_title_in_the_key_of_a_request(world, failed):
    with mock.patch.object(proposals, "request_key", wraps=proposals.request_key) as keyed:
        world.cli("resume", failed["run"])
    assert "Step first changed something outside its footprint" in keyed.call_args.args[1]
