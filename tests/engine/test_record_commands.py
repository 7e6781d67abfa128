"""`%nbgate attest`, `signoff`, `close` and `revoke`, and the keys that commands are given."""

import pytest

from nbgate.core.model.records import Route
from support import books
from support.books import FIRST, ONE_STEP, SECOND, TWO_STEPS
from support.team import Team, make_key
from support.widgets import Person

MANUAL = "%%manual looked\nThe graphs look fine."


def test_an_attestation_ends_the_review_of_this_notebook_s_run(world):
    person = Person(world, [*ONE_STEP, MANUAL])
    person.approve_each([*books.head(), *FIRST])
    person.run(MANUAL)
    assert "Did you mean looked" in person.refusal("%nbgate attest lookd")
    assert world.state().route is Route.NEEDS_REVIEW
    assert "DONE" in person.answer("%nbgate attest --reason 'flat line' looked")
    assert (world.state().route, world.state().closeout.attested["looked"].reason) == (Route.DONE, "flat line")
    assert world.verify().predicate.status is Route.DONE


def test_another_person_signs_off_a_run_by_its_name(world):
    team = Team(world)
    world.save([*books.head("independent_verifier: true"), *FIRST])
    run = team.ask_and_get("first").json["run"]
    person = Person(world, ONE_STEP)
    assert "another person must" in person.refusal(f"%nbgate signoff {run} --key {team.folder}/asker")
    assert world.state(run).closeout.signoff is None
    person.answer(f"%nbgate signoff {run[:8]} --key {team.folder}/second --reason seen")
    assert (world.state(run).closeout.signoff.by, world.verify().predicate.status) == ("second", Route.DONE)


def test_a_run_that_is_open_here_is_closed_only_with_a_reason(world):
    person = Person(world, TWO_STEPS)
    person.approve_each(books.head())
    assert "needs no closing" in person.refusal("%nbgate close --reason early")
    person.approve_each(FIRST)
    assert "needs a --reason" in person.refusal("%nbgate close")
    assert world.state().stop is None
    person.answer("%nbgate close --reason 'half will do'")
    assert (world.state().abandoned.reason, world.home.ledger.lock_holders()) == ("half will do", [])
    assert person.run(SECOND[0])
    assert (world.effects, world.verify().verdict) == (["first"], "authentic")


def test_a_revoked_grant_runs_nothing(world):
    world.save(ONE_STEP)
    request = world.approve(world.run().json["request"])
    assert "revoked by" in Person(world, ONE_STEP).answer(f"%nbgate revoke {request[:9]} --reason 'not today'")
    assert (world.run().json["code"], world.effects) == ("revoked", [])


@pytest.mark.parametrize("command", ["status R-1", "attest R-1 x", "signoff R-1", "revoke P-1", "rollback R-1"])
def test_a_command_makes_no_ledger(world, command):
    assert "There is no ledger at" in Person(world, ONE_STEP).refusal(f"%nbgate {command}")
    assert not list(world.root.rglob("*.sqlite"))


def test_a_key_that_cannot_sign_is_refused_when_it_is_named(world, monkeypatch):
    team, person = Team(world), Person(world, ONE_STEP)
    for name in ("SSH_AUTH_SOCK", "DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    make_key(team.folder / "shared")
    (team.folder / "shared").chmod(0o644)
    person.answer(f"%nbgate new --ticket CHG-1 --key {team.folder}/asker")
    for key, why in {
        team.folder / "askr": "There is no key file",
        team.folder: "There is no key file",
        world.runbook: "is not an SSH key",
        team.folder / "shared": "could not sign",
        team.folder / "stranger": "is not among the approvers",
    }.items():
        assert why in person.refusal(f"%nbgate new --ticket CHG-2 --key {key}")
    context = person.host.conductor.context
    assert (context.ticket, context.key) == ("CHG-1", f"{team.folder}/asker")


def test_a_close_that_names_no_run_leaves_a_colleague_s_alone(world):
    world.save([*books.head(), *books.step("write('only', read())\n1 / 0")])
    theirs = world.apply().json["run"]
    person = Person(world, ONE_STEP)
    person.approve_each(books.head())
    assert f"%nbgate close {theirs} --reason mine" in person.refusal("%nbgate close --reason mine")
    assert (world.state(theirs).abandoned, world.home.ledger.lock_holders()) == (None, [theirs])


def test_run_all_is_not_advised_for_a_run_that_began_elsewhere(world):
    world.save(ONE_STEP)
    elsewhere = world.run("-p", "workers", "16").json["run"]
    person = Person(world, ONE_STEP)
    person.approve_each(books.head())
    said = " ".join(person.answer(f"%nbgate status {elsewhere}").split())
    assert ("Run All" in said, "-p workers 16" in said) == (False, True)


def test_a_kernel_that_never_ran_the_runbook_masks_its_secret_in_a_reason(world):
    (world.folder / "token").write_text("Zq8-k2Lw-99xT")
    world.save([*books.head("secrets: {pw: {file: token}}"), *books.step("write('only', read())\n1 / 0")])
    run = world.apply().json["run"]
    Person(world, ONE_STEP).answer(f"%nbgate close {run} --reason 'tried Zq8-k2Lw-99xT'")
    assert world.state(run).abandoned.reason == "tried <secret pw>"
