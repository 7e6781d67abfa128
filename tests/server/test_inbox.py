"""The inbox, under a team's policy with real SSH keys."""

import pytest

from nbgate.core.errors import Refused
from support import books
from support.places import ask, labels, press
from support.team import TWO_OTHERS, Team


def inbox(world, person="", folder=None):
    return ask(world, "inbox", folder or world.folder, kernel=False, person=person)["content"]


def seat(world, team):
    for name in ("asker", "first", "second"):
        ask(world, "panel/set", world.folder, kernel=False, person=name, name="key", value=str(team.folder / name))


def test_two_others_approve_and_anyone_revokes(world):
    team = Team(world, TWO_OTHERS)
    world.save(books.ONE_STEP)
    seat(world, team)
    team.ask("--ticket", "CHG-3")
    [entry] = inbox(world, "first")["open"]
    assert (entry["who"], entry["risk"]["text"], entry["ticket"], entry["emergency"]) == ("asker", "low", "CHG-3", "")
    assert entry["awaited"] == ["0 of 2 approvals. Any of first or second may approve."]
    assert (entry["own_part"]["text"], labels(entry)) == ("You have not signed", ["Approve", "Reject"])
    for person in ("asker", "keyless"):
        assert labels(inbox(world, person)["open"][0]) == ["Reject"]
        with pytest.raises(Refused):
            press(world, entry, "Approve", person=person)
    assert world.request().decisions == []

    press(world, entry, "Approve", person="first")
    [signed] = inbox(world, "first")["open"]
    assert signed["awaited"] == ["1 of 2 approvals, by first. Only second may approve."]
    assert (signed["own_part"]["text"], labels(signed)) == ("You have signed", ["Reject"])
    press(world, entry, "Approve", person="second")
    assert inbox(world)["open"] == []
    press(world, inbox(world, "keyless")["approved"][0], "Revoke", person="keyless")
    assert (team.ask("--ticket", "CHG-3").json["code"], world.effects) == ("revoked", [])
    assert inbox(world)["approved"] == []


def test_a_key_that_cannot_sign_does_not_hold_up_a_rejection(world):
    team = Team(world, TWO_OTHERS)
    world.save(books.ONE_STEP)
    seat(world, team)
    team.ask()
    (team.folder / "first").write_text(team.public["first"])
    press(world, inbox(world, "first")["open"][0], "Reject", person="first")
    assert world.pending() == []


def test_an_emergency_is_marked_and_then_waits_for_another_persons_sign_off(world):
    team = Team(world, f"{TWO_OTHERS}[emergency]\nself_approval = true\n")
    world.save(books.ONE_STEP)
    seat(world, team)
    team.ask()
    team.ask("--emergency", "the site is down")
    urgent, _ = inbox(world, "asker")["open"]
    assert (urgent["emergency"], labels(urgent)) == ("the site is down", ["Approve", "Reject"])
    press(world, urgent, "Approve", person="asker")
    run = team.ask("--emergency", "the site is down").json["run"]
    [entry] = inbox(world, "first")["runs"]
    assert (entry["id"], entry["awaited"]) == (run, ["A sign-off. Any of first or second may give it."])
    assert labels(inbox(world, "asker")["runs"][0]) == []
    report = ask(world, "panel/report", run=run)
    assert ("the site is down" in report, ">Next<" in report) == (True, False)
    assert report.index("Open items") < report.index("Contract")
    assert "neither ran it nor asked for it" in entry["offers"][0]["question"]["text"]
    press(world, entry, "Sign off", person="first")
    assert (world.state(run).route, world.state(run).closeout.signoff.by, inbox(world)["runs"]) == ("DONE", "first", [])
    assert world.verify(world.record(run)).verdict == "authentic"


def test_of_several_attempts_that_wait_for_one_attestation_the_last_is_listed(world):
    world.save([*books.head(), "%%manual told\nThe team knows.", *books.FIRST])
    world.run()
    last = world.run().json["run"]
    [entry] = inbox(world)["runs"]
    assert (entry["id"], labels(entry)) == (last, ["Attest to told"])
    press(world, entry, "Attest to told")
    assert inbox(world)["runs"] == []
    assert (world.apply().code, world.effects) == (0, ["first"])


def test_above_a_policy_it_points_there_and_makes_no_ledger(world):
    below = world.folder / "ops"
    below.mkdir()
    (below / "nbgate.toml").write_text('ledger = "team.sqlite"\n')
    world.runbook = below / "tune.ipynb"
    world.save(books.ONE_STEP)
    (below / "app.json").write_text((world.folder / "app.json").read_text())
    world.cli("run", "tune.ipynb", cwd=below)
    above = inbox(world)
    assert (above["has_ledger"], above["below"], above["open"]) == (False, ["ops"], [])
    assert not (world.home.path / "ledger.sqlite").exists()
    there = inbox(world, folder=below)
    assert (len(there["open"]), there["surroundings"]["ledger"]) == (1, str(below / "team.sqlite"))


def test_a_shared_ledgers_password_is_never_shown(world, postgres):
    world.env["NBGATE_LEDGER"] = postgres.database()
    world.save(books.ONE_STEP)
    answers = [inbox(world), ask(world, "panel")["content"]]
    assert all(f"127.0.0.1:{postgres.port}" in one["surroundings"]["ledger"] for one in answers)
    assert "hush-hush" not in str(answers)


def test_an_attestation_names_its_statement_beside_a_report_with_no_next_row(world):
    world.save([*books.head(), "%%manual told\nThe customer is told.", *books.FIRST])
    run = world.run().json["run"]
    question = inbox(world)["runs"][0]["offers"][0]["question"]
    assert (question["heading"], question["text"]) == ("You attest to this", "The customer is told.")
    assert ">Next<" not in ask(world, "panel/report", run=run)
