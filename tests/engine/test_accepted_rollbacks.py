"""A person may accept a rollback whose proof fails. It stays on the record, and the earlier steps can be undone."""

import shlex

import pytest

from support import books
from support.books import APP
from support.team import Team


@pytest.fixture
def stuck(world):
    """A rollback that has failed its proof at the second step, which stands on the first."""
    second = books.setting("b", "label", "'blue'")
    second[0] = second[0].replace("--changes", "--after a --changes")
    second[2] = "%%rollback b\nwrite('undo b', {**read(), 'label': 'RED'})"
    world.save([*books.head(), *books.setting("a", "workers", "8"), *second])
    return world.approved("rollback", world.apply().json["run"]).json


def follow(world, answer, verb):
    way = next(way for way in answer["next"] if way.startswith(f"nbgate {verb} "))
    return world.cli(*shlex.split(way)[1:], "--json").json


def test_the_rollback_goes_on_with_the_earlier_steps(world, stuck):
    accepted = follow(world, stuck, "attest")
    assert (accepted["status"], accepted["disposition"]) == ("BLOCKED", "partly applied")
    asked = follow(world, accepted, "rollback")
    request = world.pending()[0].request
    assert [one.id for one in request.steps] == ["a"]
    assert "accepts it as undone: why it may count" in request.notices[0].text
    world.approve(asked["request"])
    done = follow(world, asked, "rollback")
    assert (done["status"], done["disposition"], world.app) == ("DONE", "rolled back", APP | {"label": "RED"})
    assert world.effects.count("undo b") == 1
    for run in (world.state(done["run"]).root, stuck["run"], done["run"]):
        assert "step b is not proved" in world.cli("status", run).out.partition("Open items")[2]
        assert world.verify(world.record(run)).verdict == "authentic"


def test_an_approval_from_before_does_not_run_the_accepted_step_s_rollback_again(world, stuck):
    world.approve(follow(world, stuck, "rollback")["request"])
    accepted = follow(world, stuck, "attest")
    assert (follow(world, accepted, "rollback")["exit"], world.effects) == (10, ["a", "b", "undo b"])


def test_it_needs_a_reason_and_the_step_that_failed(world, stuck):
    refused = [world.cli("attest", stuck["run"], *more).code for more in (["b"], ["a", "--reason", "fine"])]
    assert (refused, world.events("attested", stuck["run"])) == ([11, 2], [])


def test_accepting_the_last_step_releases_the_locks(world):
    world.save([*books.head(), *books.FIRST[:2], "%%rollback first\npass"])
    failed = world.approved("rollback", world.apply().json["run"]).json
    assert world.home.ledger.lock_holders()
    accepted = follow(world, failed, "attest")
    assert (accepted["disposition"], accepted["next"], list(world.home.ledger.lock_holders())) == (
        "rolled back",
        [],
        [],
    )


def test_a_step_that_was_undone_by_hand_can_be_accepted_when_its_rollback_cell_fails_on_that(world):
    world.save([*books.head(), *books.FIRST, *books.SECOND[:2], "%%rollback second\nassert read()['label'] == 'blue'"])
    run = world.apply().json["run"]
    world.configure(label="red")
    failed = world.approved("rollback", run).json
    accepted = world.cli("attest", failed["run"], "second", "--reason", "undone by hand", "--json").json
    assert accepted["next"][0] == f"nbgate rollback {run}"
    assert (world.approved("rollback", run).code, world.app) == (0, books.APP)
    assert "undone by hand" in world.cli("status", world.state().id).out


def test_under_a_policy_it_must_be_signed(world):
    team = Team(world)
    world.save([*books.head(), *books.FIRST[:2], "%%rollback first\npass"])
    run = team.ask_and_get("first").json["run"]
    failed = world.answering(lambda request: team.approve(request, "first"), "rollback", run, *team.key("asker")).json
    accepting = ("attest", run, "first", "--reason", "fine")
    assert [world.cli(*accepting, *key).code for key in ((), team.key("stranger"), team.key("second"))] == [11, 11, 0]
    assert [one["by"] for one in world.events("attested", failed["run"])] == ["second"]


def test_it_withdraws_the_request_for_a_second_try(world, stuck):
    follow(world, stuck, "rollback")
    assert world.pending()
    follow(world, stuck, "attest")
    assert world.pending() == []


def test_a_second_try_that_waits_does_not_run_the_accepted_step(world, stuck):
    def accept_then_approve(request):
        world.cli("attest", stuck["run"], "b", "--reason", "fine")
        world.cli("approve", request, "--yes")

    assert world.answering(accept_then_approve, "rollback", stuck["run"]).code != 0
    assert world.effects == ["a", "b", "undo b"]


def test_a_resume_may_follow_it(world, stuck):
    way = next(way for way in follow(world, stuck, "attest")["next"] if " resume " in way)
    assert (world.approved(*shlex.split(way)[1:]).json["status"], world.app["label"]) == ("DONE", "blue")


def test_the_step_may_share_its_name_with_a_health_check(world):
    world.save([*books.head(), "%%health first\nassert read()", *books.FIRST[:2], "%%rollback first\npass"])
    failed = world.approved("rollback", world.apply().json["run"]).json
    assert follow(world, failed, "attest")["disposition"] == "rolled back"


def test_the_record_says_that_it_needs_the_second_format(world, stuck):
    assert '"version": "1"' in world.record(stuck["run"]).read_text()
    follow(world, stuck, "attest")
    assert '"version": "2"' in world.record(stuck["run"]).read_text()


def test_so_does_that_of_a_rollback_that_brings_a_step_back(world):
    world.save([*books.head(), *books.setting("a", "workers", "8"), *books.setting("b", "workers", "16")])
    root = world.apply().json["run"]
    world.approved("rollback", root, "--step", "a")
    record = world.record(world.approved("rollback", root).json["run"])
    assert ('"version": "2"' in record.read_text(), world.verify(record).verdict) == (True, "authentic")


def test_the_card_of_a_rollback_says_beforehand_that_a_stray_change_will_fail_it(world):
    world.save(books.ONE_STEP)
    world.meanwhile.append(lambda: world.configure(port=443))
    run = world.apply().json["run"]
    assert "Changed outside its footprint while step first ran" in world.cli("rollback", run).out
    assert follow(world, world.approved("rollback", run).json, "attest")["disposition"] == "rolled back"
    assert world.app == APP | {"port": 443}


def test_the_offer_to_correct_one_step_s_rollback_leaves_the_others_applied(world):
    world.save([*books.head(), *books.FIRST[:2], "%%rollback first\n1 / 0", *books.SECOND])
    failed = world.approved("rollback", world.apply().json["run"], "--step", "first").json
    world.save(books.TWO_STEPS)
    world.approved(*shlex.split(next(way for way in failed["next"] if "--amend" in way))[1:])
    assert world.effects == ["first", "second", "undo first"]


def test_an_amendment_is_credited_to_the_rollback_that_made_it(world):
    wrong, still_wrong = "%%rollback second\npass", "%%rollback second\nprint('not enough')"
    cells = [*books.head(), *books.FIRST, *books.SECOND[:2]]
    world.save([*cells, wrong])
    run = world.apply().json["run"]
    world.save([*cells, still_wrong])
    amending = world.approved("rollback", run, "--amend").json
    follow(world, amending, "attest")
    assert world.approved("rollback", run).code == 0
    page = world.folder / "page.ipynb"
    page.write_text(world.record(run).read_text().replace('"pass"', "\"print('not enough')\""))
    assert f"as run {amending['run']} amended it" in world.cli("verify", page).text


def test_once_another_rollback_has_run_the_refusal_names_a_way_that_does_not_repeat_the_cell(world):
    cells = [*books.head(), *books.FIRST, *books.SECOND[:2]]
    world.save([*cells, "%%rollback second\nwrite('undo', {**read(), 'label': 'RED'})"])
    run = world.apply().json["run"]
    stuck = world.approved("rollback", run).json
    assert world.approved("rollback", run, "--step", "first").code == 0
    (way,) = follow(world, stuck, "attest")["next"]
    world.save([*cells, "%%rollback second\npass"])
    accepted = follow(world, world.approved(*shlex.split(way)[1:]).json, "attest")
    assert (accepted["disposition"], world.effects.count("undo")) == ("rolled back", 1)


UNPROVED = [*books.SECOND[:2], "%%rollback second\nwrite('undo', {**read(), 'label': 'RED'})"]


@pytest.fixture
def root(world):
    """A run whose second step's rollback has failed its proof."""
    world.save([*books.head(), *books.FIRST, *UNPROVED])
    run = world.apply().json["run"]
    world.approved("rollback", run)
    return run


def test_another_rollback_that_has_only_asked_is_no_obstacle(world, root):
    asked = world.cli("rollback", root, "--step", "first", "--json").json
    accepted = world.cli("attest", asked["run"], "second", "--reason", "fine", "--json").json
    assert (accepted["exit"], accepted["disposition"], world.pending()) == (0, "partly applied", [])


def test_nor_is_one_that_waits_and_it_runs_nothing_under_the_old_card(world, root):
    codes = []

    def accept_then_approve(request):
        codes.append(world.cli("attest", root, "second", "--reason", "fine").code)
        world.cli("approve", request, "--yes")

    world.answering(accept_then_approve, "rollback", root, "--step", "first")
    assert (codes, world.effects) == ([0], ["first", "second", "undo"])


def test_once_a_resume_has_run_the_refusal_names_a_way_too(world, root):
    world.approved("rollback", root, "--step", "first")
    world.save([*books.head(), books.FIRST[0] + "\n1 / 0", *books.FIRST[1:], *UNPROVED])
    world.approved("resume", root, "--amend")
    (way,) = world.cli("attest", root, "second", "--reason", "fine", "--json").json["next"]
    world.save([*world.cells[:-1], "%%rollback second\npass"])
    accepted = follow(world, world.approved(*shlex.split(way)[1:]).json, "attest")
    assert (accepted["exit"], world.effects.count("undo")) == (0, 1)


def test_a_step_that_was_never_rolled_back_is_not_sent_to_do_it_again(world):
    world.save(
        [*books.head(), *books.FIRST, "%%step mail --irreversible 'it is sent'\n1 / 0", "%%verify mail\nassert 0"]
    )
    run = world.apply().json["run"]
    undone = world.approved("rollback", run, "--step", "first").json["run"]
    refused = world.cli("attest", run, "mail", "--reason", "fine", "--json").json
    assert (refused["next"], world.events("attested", undone)) == ([f"nbgate status {undone}"], [])


def test_a_health_check_of_the_same_name_in_a_run_that_only_asked_is_not_taken_for_the_step(world):
    world.save([*books.head(), "%%health second\nassert read()", *books.FIRST, *UNPROVED])
    run = world.apply().json["run"]
    failed = world.approved("rollback", run).json["run"]
    asked = world.cli("rollback", run, "--step", "first", "--json").json["run"]
    assert world.cli("attest", asked, "second", "--reason", "fine").code == 0
    assert [one["accepts"] for one in world.events("attested", failed)] == [True]


def test_an_obligation_of_the_same_name_is_not_taken_for_the_step(world):
    world.save([*books.head(), *books.FIRST, "%%manual second\nTell the DBA.", *UNPROVED])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.cli("attest", run, "second")
    failed = world.approved("rollback", world.approved("resume", run).json["run"]).json["run"]
    held = world.cli("resume", failed, "--json").json
    attest = [*shlex.split(held["next"][0])[1:], "--reason", "told the DBA"]
    assert [world.cli(*attest).code for _ in range(2)] == [0, 11]
    assert (len(world.events("attested", held["run"])), world.events("attested", failed)) == (1, [])
    assert world.cli("resume", failed, "--json").json["code"] == "awaiting_approval"
    assert world.cli("attest", failed, "second", "--reason", "fine").code == 0
    assert [one["accepts"] for one in world.events("attested", failed)] == [True]


def test_a_failed_rollback_lists_what_it_has_undone_as_undone(world):
    world.save([*books.head(), *books.FIRST[:2], "%%rollback first\npass", *books.SECOND])
    failed = world.approved("rollback", world.apply().json["run"]).json["run"]
    report = " ".join(world.cli("status", failed).out.replace(":", "").split())
    assert ("Undone second" in report, "Completed" in report) == (True, False)
