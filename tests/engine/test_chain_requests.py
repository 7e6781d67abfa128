"""What becomes of the request for which a run stopped, when a later run of its chain goes on."""

import contextlib
import sqlite3
from datetime import UTC, datetime

import pytest

from support import books
from support.books import CANARY, TWO_STEPS
from support.engine import Sitting, interrupted_in_its_wait


def past_the_canary(world):
    world.save(CANARY)
    world.approve(world.run().json["request"])
    waiting = world.run().json
    assert (waiting["exit"], world.effects) == (10, ["a"])
    return waiting["run"], waiting["request"]


def status_of(world, request):
    return world.cli("show", request, "--json").json["status"]


def test_a_change_between_an_approval_and_the_resume_is_drift(world):
    run, request = past_the_canary(world)
    world.approve(request)
    world.configure(label="green")
    drifted = world.cli("resume", run, "--json")
    assert (drifted.code, drifted.json["code"], status_of(world, request)) == (12, "drift", "ended")
    assert world.effects == ["a"]
    world.approve(drifted.json["request"])
    assert (world.cli("resume", run).code, world.effects) == (0, ["a", "b"])
    assert world.verify(world.record(drifted.json["run"])).verdict == "authentic"


def test_a_change_before_the_approval_replaces_the_request(world):
    run, _ = past_the_canary(world)
    world.configure(label="green")
    asked = world.cli("resume", run, "--json").json
    assert (asked["exit"], [grant.id for grant in world.pending()]) == (10, [asked["request"]])


def test_a_resume_that_asks_for_something_else_leaves_the_grant_alone(world):
    run, request = past_the_canary(world)
    world.approve(request)
    assert world.cli("resume", run, "--ticket", "another").code == 10
    assert (world.cli("resume", run).code, world.effects, world.pending()) == (0, ["a", "b"], [])


@pytest.mark.parametrize(("unused", "taken"), [("rollback", "resume"), ("resume", "rollback")])
def test_the_way_that_was_not_taken_leaves_no_request_behind(world, unused, taken):
    run, _ = past_the_canary(world)
    obsolete = world.cli(unused, run, "--json").json["request"]
    world.approve(world.cli(taken, run, "--json").json["request"])
    assert (world.cli(taken, run).code, world.pending(), status_of(world, obsolete)) == (0, [], "ended")


def test_other_chains_keep_their_requests(world):
    world.save(TWO_STEPS)
    other = world.cli("plan", "tune.ipynb", "-p", "workers", "3", "--json").json["request"]
    world.approve(world.run().json["request"])
    assert (world.run().code, [grant.id for grant in world.pending()]) == (0, [other])


def test_the_plan_says_in_which_run_earlier_items_were_approved(world):
    run, request = past_the_canary(world)
    world.approve(request)
    resumed = world.cli("resume", run, "--json").json["run"]
    assert f"in run {run}" in world.cli("status", resumed).out.rpartition("Approved by")[2]


def test_a_notebook_whose_request_another_run_has_spent_names_that_run(world):
    sitting = interrupted_in_its_wait(world)
    left = world.state().id
    world.approve()
    other = world.run().json["run"]
    told = world.cli("status", left, "--json").json
    assert (told["code"], told["next"]) == ("taken_over", [f"nbgate status {other}"])
    assert f"run {other} has spent it" in told["reason"]
    sitting.run(books.FIRST[0])
    assert f"Run {other} has started this change already" in world.cli("show", world.request().id).out
    assert world.effects == ["first"]


@pytest.mark.parametrize("command", ["reject", "revoke"])
def test_an_earlier_approval_does_not_outlive_a_denial_of_the_same_steps(world, command):
    first = [books.FIRST[0], "%%verify first\nassert read() and not Path('down').exists()", books.FIRST[2]]
    world.save([*books.head(), *first, *books.setting("second", "port", "81", "--separately")])
    world.approve(world.run().json["request"])
    stopped = world.run().json
    run = stopped["run"]
    world.approve(stopped["request"])
    (world.folder / "down").touch()
    twin = world.cli("resume", run, "--json").json["request"]
    assert twin != stopped["request"]
    if command == "revoke":
        world.approve(twin)
    assert world.cli(command, twin, "--reason", "leave the port").code == 0
    assert ("leave the port" in world.cli("status", run).out, world.verify(world.record(run)).verdict) == (
        True,
        "authentic",
    )
    (world.folder / "down").unlink()
    again = world.cli("resume", run)
    assert (again.code, world.effects, "leave the port" in again.out) == (11, ["first"], True)


def unlist_as_the_first_release_does(world, request):
    with world.home.ledger.transaction():
        world.home.ledger.keep_request_until(request, datetime.fromtimestamp(0, UTC))


@pytest.mark.parametrize("by_the_first_release", [False, True])
def test_nor_does_the_approval_of_another_run_that_asks_for_the_same(world, by_the_first_release):
    sitting = Sitting(world, TWO_STEPS).run_each(books.head())
    sitting.on_request = lambda _: setattr(sitting.host.operator, "interrupted", True)
    sitting.run(books.FIRST[0])
    in_the_notebook = world.request().id
    whole = world.run().json["request"]
    world.approve(whole)
    if by_the_first_release:
        unlist_as_the_first_release_does(world, whole)
    world.cli("plan", "tune.ipynb", "-p", "workers", "100")
    world.decide("rejected", in_the_notebook)
    assert (world.run().code, world.effects, len(world.pending())) == (11, [], 1)


@pytest.mark.parametrize("by_the_first_release", [False, True])
def test_nor_does_one_on_someones_behalf_whichever_release_recorded_it(world, by_the_first_release):
    world.save(TWO_STEPS)
    mine, theirs = world.run().json["request"], world.run("--on-behalf-of", "team").json["request"]
    world.approve(theirs)
    if by_the_first_release:
        unlist_as_the_first_release_does(world, theirs)
    for workers in range(21):
        world.cli("plan", "tune.ipynb", "-p", "workers", str(100 + workers))
    world.decide("rejected", mine)
    assert (world.run("--on-behalf-of", "team").code, world.effects) == (11, [])


def test_a_denial_closes_only_those_of_the_first_releases_requests_that_grant_nothing(world):
    world.save(TWO_STEPS)
    dead, live = (world.run("-p", "workers", workers).json["request"] for workers in "56")
    world.decide("rejected", dead)
    world.approve(live)
    for request in (dead, live):
        unlist_as_the_first_release_does(world, request)
    assert world.home.ledger.unsettled_requests("tune") == [dead, live]
    world.decide("rejected", world.run().json["request"])
    assert world.home.ledger.unsettled_requests("tune") == [live]
    assert (world.run("-p", "workers", "6").code, world.effects) == (0, ["first", "second"])


@pytest.mark.parametrize(("denied_on", "code", "effects"), [("staging", 0, ["first"]), ("prod", 11, [])])
def test_a_denial_for_another_target_leaves_an_approval_alone(world, denied_on, code, effects):
    world.save([*books.head(), "%%snapshot where --target\nPath('site').read_text()", *books.FIRST])

    def run_on(site, team):
        (world.folder / "site").write_text(site)
        return world.run("--on-behalf-of", team)

    world.approve(run_on("prod", "web").json["request"])
    world.decide("rejected", run_on(denied_on, "data").json["request"])
    assert (run_on("prod", "web").code, world.effects) == (code, effects)


def test_a_secret_target_is_not_another_one_under_another_runners_key(world):
    world.save([*books.head(), "%%snapshot where --target --secret\n'the address of prod'", *books.FIRST])
    mine = world.env
    world.approve(world.run("--on-behalf-of", "web").json["request"])
    world.env = mine | {"NBGATE_HOME": str(world.root / "theirs"), "NBGATE_LEDGER": world.home.address}
    theirs = world.run("--on-behalf-of", "data").json["request"]
    world.env = mine
    world.decide("rejected", theirs)
    assert (world.run("--on-behalf-of", "web").code, world.effects) == (11, [])


def test_a_twin_that_nobody_approved_is_not_called_a_grant(world):
    first = [books.FIRST[0], "%%verify first\nassert read() and not Path('down').exists()", books.FIRST[2]]
    world.save([*books.head(), *first, *books.setting("second", "port", "81", "--separately")])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    (world.folder / "down").touch()
    world.decide("rejected", world.cli("resume", run, "--json").json["request"])
    card = world.cli("resume", run, "--ask-again").out
    assert ("An earlier request was revoked" in card, "grant was revoked" in card) == (True, False)


def test_nor_does_another_runs_set_that_begins_with_an_earlier_step(world):
    sitting = Sitting(world, TWO_STEPS).run_each(books.head())
    sitting.on_request = lambda request: (world.approve(world.run().json["request"]), world.approve(request))
    sitting.run_each(books.FIRST[:2])
    whole = world.home.ledger.open_requests()[-1]
    assert world.cli("show", whole, "--json").json["status"] == "approved"
    assert world.effects == ["first"]
    sitting.on_request = lambda request: world.decide("rejected", request)
    sitting.run(books.SECOND[0])
    assert world.cli("show", whole, "--json").json["status"] == "revoked"


def test_a_notebook_that_waits_on_such_a_request_is_told_the_reason_and_does_not_ask_again(world):
    sitting, asked = Sitting(world, TWO_STEPS).run_each(books.head()), []

    def reject_a_terminals_request(request):
        asked.append(request)
        assert len(asked) == 1
        world.cli("reject", world.run().json["request"], "--reason", "not today")

    sitting.on_request = reject_a_terminals_request
    sitting.run(books.FIRST[0])
    assert "not today" in world.cli("show", asked[0]).out
    assert (world.run().code, world.effects, world.pending()) == (11, [], [])


def test_another_request_that_has_lost_its_journal_does_not_hold_up_a_revocation(world):
    world.save(books.ONE_STEP)
    other = world.cli("plan", "tune.ipynb", "-p", "workers", "3", "--json").json["request"]
    asked = world.run().json["request"]
    world.approve(asked)
    with contextlib.closing(sqlite3.connect(world.home.address)) as ledger, ledger:
        assert ledger.execute("DELETE FROM events WHERE journal = ?", (other,)).rowcount == 1
    assert world.cli("revoke", asked, "--reason", "no").code == 0
    assert (world.run().code, world.effects) == (11, [])


def test_a_damaged_run_does_not_hold_up_a_revocation(world):
    world.save(books.ONE_STEP)
    asked = world.run().json
    world.approve(asked["request"])
    with contextlib.closing(sqlite3.connect(world.home.address)) as ledger, ledger:
        assert ledger.execute("DELETE FROM events WHERE journal = ? AND seq = 2", (asked["run"],)).rowcount == 1
    assert world.cli("revoke", asked["request"], "--reason", "no").code == 0
    assert (world.run().code, world.effects) == (11, [])
