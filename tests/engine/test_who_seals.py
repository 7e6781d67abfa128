"""Only a runner's key seals. What others do from their own homes spoils no record."""

import shlex
import sqlite3
from contextlib import closing

import pytest

from support import books
from support.team import Team


@pytest.fixture
def team(world):
    world.env["NBGATE_LEDGER"] = world.home.address
    return Team(world, "[[rule]]\nindependent_verifier = true\n")


def elsewhere(world, name, *command):
    return world.cli(*command, "--json", env=world.env | {"NBGATE_HOME": str(world.root / name)})


def audit(world, team):
    head, trust = world.root / "head.json", world.root / "trust"
    assert world.cli("register", "--head-out", head).code == 0
    trust.write_text(world.cli("key").out + team.signers.read_text())
    return world.cli("register", world.home.path / "runs", "--head", head, "--trust", trust).code


@pytest.mark.parametrize("ledger", ["new", "of the first release"])
@pytest.mark.parametrize("sealed_by", ["status", "the head"])
def test_a_sign_off_from_another_home_is_sealed_in_by_the_runner(world, team, ledger, sealed_by):
    world.save(books.ONE_STEP)
    run = team.ask_and_get("first", "-o", "done.ipynb").json["run"]
    if ledger != "new":
        with closing(sqlite3.connect(world.home.address, isolation_level=None)) as db:
            assert db.execute("DELETE FROM marks WHERE name LIKE 'opener:%' OR name LIKE 'runner:%'").rowcount == 2
    signed = elsewhere(world, "second", "signoff", run, *team.key("second")).json
    assert (signed["status"], signed["notebook"]) == ("DONE", None)
    assert signed["next"][0].startswith(f"nbgate status {run}, with a runner's key")
    assert not (world.root / "second" / "runner_key").exists()
    refused = elsewhere(world, "second", "register", "--head-out", "own.json")
    assert (refused.json["code"], (world.folder / "own.json").exists()) == ("key_needed", False)
    assert world.cli("verify", "done.ipynb").code == 0
    if sealed_by == "status":
        world.cli("status", run)
    else:
        assert audit(world, team) == 0
    assert world.cli("verify", "done.ipynb", "--require-done").code == 0
    assert world.verify(elsewhere(world, "second", "status", run).json["notebook"]).verdict == "authentic"


@pytest.mark.parametrize("command", [("pause",), ("close", "--reason", "enough"), ("status",)])
def test_nor_does_any_other_act_leave_a_foreign_seal(world, team, command):
    world.save([*books.ONE_STEP, *books.setting("second", "label", "label", "--separately")])
    team.approve(team.ask().json["request"], "first")
    run = team.ask().json["run"]
    elsewhere(world, "second", "key")
    assert (elsewhere(world, "second", command[0], run, *command[1:]).code, audit(world, team)) == (0, 0)


def test_a_home_that_has_run_a_step_may_seal_another_runner_s_record(world, team):
    world.save(books.ONE_STEP)
    run = team.ask_and_get("first").json["run"]
    asked = elsewhere(world, "other", "run", "tune.ipynb", "-p", "workers", "3", *team.key("asker")).json
    team.approve(asked["request"], "first")
    elsewhere(world, "other", *shlex.split(asked["next"][1])[1:])
    assert elsewhere(world, "other", "signoff", run, *team.key("second")).json["notebook"]


def test_the_next_command_has_the_key_that_it_needs(world, team):
    world.save([*books.ONE_STEP, *books.setting("second", "label", "label", "--separately")])
    assert world.run().json["next"][0].endswith("--key FILE")
    team.approve(team.ask().json["request"], "first")
    assert team.ask().json["next"][1].endswith(shlex.join(map(str, team.key("asker"))))


def test_a_register_that_is_made_with_a_head_has_the_seals_of_that_head(world, team):
    world.save(books.ONE_STEP)
    elsewhere(world, "second", "signoff", team.ask_and_get("first").json["run"], *team.key("second"))
    with_a_head = world.cli("register", "--head-out", "head.json", "--json").json["runs"]
    assert [row["seal"] for row in with_a_head] == [world.home.ledger.last_seal()[0]]


def test_a_run_that_was_rolled_back_no_longer_awaits_its_sign_off(world, team):
    world.save(books.ONE_STEP)
    run = team.ask_and_get("first").json["run"]
    assert "Sign-off by another person" in world.cli("status", run).out
    world.answering(lambda request: team.approve(request, "first"), "rollback", run, *team.key("asker"))
    assert (world.app, "Sign-off by another person" in world.cli("status", run).out) == (books.APP, False)


def test_one_that_stays_partly_applied_says_that_it_was_never_signed_off(world, team):
    world.save(books.TWO_STEPS)
    run = team.ask_and_get("first").json["run"]
    undo = ("rollback", run, "--step", "second", *team.key("asker"))
    assert world.answering(lambda request: team.approve(request, "first"), *undo).code == 0
    assert "never signed off" in world.cli("status", run).out
