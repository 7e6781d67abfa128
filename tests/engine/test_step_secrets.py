"""A secret with `scope: step` exists only inside a granted step or rollback, and is revoked afterwards."""

import os
import signal

import pytest

from support import books
from support.engine import Sitting
from support.world import until

ISSUE = """#!/bin/sh
[ ! -e down ] || exit 3
key=key-$(od -An -N8 -tx1 /dev/urandom | tr -d ' ')
echo "$NBGATE_REQUEST $NBGATE_STEP" > "live/$key"
printf '{"lease": "%s", "data": {"user": "writer"}}' "$key"
"""
REVOKE = """#!/bin/sh
[ ! -e stuck ] || exit 4
mv "live/$(echo "$NBGATE_SECRET" | cut -d'"' -f4)" revoked/
"""
CONTRACT = """secrets:
  writer:
    command: sh issue.sh
    scope: step
    as_env: {APP_KEY: lease, APP_USER: data.user}
    revoke: sh revoke.sh
"""
USE = "!test -e live/$APP_KEY\n!echo $APP_USER >> effects.txt"
OUTSIDE = "import os\nassert 'APP_KEY' not in os.environ and not os.listdir('live')\nassert 'writer' not in globals()"


@pytest.fixture(autouse=True)
def _an_issuer(world):
    for name in ("live", "revoked"):
        (world.folder / name).mkdir()
    (world.folder / "issue.sh").write_text(ISSUE)
    (world.folder / "revoke.sh").write_text(REVOKE)


def save(world, body=USE, contract=CONTRACT):
    world.save([*books.head(contract, version=2), *books.step(body, verify=OUTSIDE, rollback=USE)])


def keys(world):
    return [len(list((world.folder / name).iterdir())) for name in ("live", "revoked")]


def test_it_is_issued_after_the_grant_for_each_step_and_rollback_and_then_revoked(world):
    save(world, USE + "\nprint(writer)")
    card = world.cli("plan", "tune.ipynb").out
    assert ("only inside a step, as APP_KEY and APP_USER; revoked by sh revoke.sh" in card, keys(world)) == (
        True,
        [0, 0],
    )
    request = world.approve()
    done = world.run()
    assert (done.code, world.effects, keys(world)) == (0, ["writer"], [0, 1])
    (key,) = (world.folder / "revoked").iterdir()
    assert key.read_text() == f"{request} only\n"
    assert world.verify().verdict == "authentic"
    assert (world.approved("rollback", done.json["run"]).code, keys(world)) == (0, [0, 2])
    assert not any(key.name.encode() in path.read_bytes() for path in world.home.path.rglob("*") if path.is_file())


def test_it_is_revoked_after_a_failure(world):
    save(world, USE + "\n!false")
    assert (world.apply().json["status"], keys(world)) == ("BLOCKED", [0, 1])
    assert world.state().closeout.open_obligations == []


def test_the_scripts_that_fetch_and_revoke_are_bound(world):
    save(world)
    world.cli("plan", "tune.ipynb")
    world.approve()
    (world.folder / "revoke.sh").write_text("true")
    assert (world.run().json["code"], keys(world)) == ("drift", [0, 0])


def test_a_step_whose_secret_cannot_be_had_does_not_run_and_can_be_resumed(world):
    world.save([*books.head(CONTRACT, version=2), *books.step(USE, verify="assert Path('effects.txt').exists()")])
    (world.folder / "down").touch()
    failed = world.apply()
    assert ("exited with status 3" in failed.json["reason"], world.effects) == (True, [])
    assert world.state().closeout.open_obligations == []
    assert [one.get("skipped") for one in world.events("revoked")] == [True]
    (world.folder / "down").unlink()
    assert (world.approved("resume", failed.json["run"]).code, world.effects) == (0, ["writer"])


def test_a_field_that_the_secret_lacks_is_named_and_the_secret_is_revoked(world):
    save(world, contract=CONTRACT.replace("data.user", "data.name"))
    assert "a field data.name" in world.apply().json["reason"]
    assert (world.effects, keys(world)) == ([], [0, 1])


def test_a_revocation_that_fails_needs_a_person(world):
    world.save([*books.head(CONTRACT, version=2), *books.step(USE)])
    (world.folder / "stuck").touch()
    done = world.apply()
    assert (done.json["status"], "exited with status 4" in done.err, keys(world)) == ("NEEDS_REVIEW", True, [1, 0])
    (owed,) = world.state().closeout.open_obligations
    assert done.json["reason"] == f"A step's secret may still work. Revoke it by hand, then attest to {owed.id}."
    assert world.cli("attest", done.json["run"], owed.id, "--reason", "by hand").code == 0
    assert (world.state().route, world.verify().verdict) == ("DONE", "authentic")


@pytest.mark.parametrize("verb", ["resume", "rollback"])
def test_the_next_run_of_the_change_tries_again(world, verb):
    save(world, USE + "\nassert not Path('stuck').exists()")
    (world.folder / "stuck").touch()
    run = world.apply().json["run"]
    (world.folder / "stuck").unlink()
    world.cli(verb, run)
    assert keys(world) == [0, 1]
    assert (world.approved(verb, run).code, keys(world)[0]) == (0, 0)
    assert "may still work" not in world.cli("status", run).out


def test_one_from_the_environment_is_hidden_from_read_only_cells_and_not_needed_to_plan(world):
    contract = "secrets:\n  token: {env: WRITE_KEY, scope: step}\n"
    look = "import os\nassert 'WRITE_KEY' not in os.environ"
    world.save([*books.head(contract, version=2), look, *books.step("write(token[:3], read())", verify=look)])
    assert world.cli("plan", "tune.ipynb").code == 0
    assert ("WRITE_KEY is not set" in world.apply().json["reason"], world.state().started) == (True, [])
    world.env["WRITE_KEY"] = "key-Zq81-x"
    assert (world.apply().code, world.effects) == (0, ["key"])


def test_a_cell_outside_the_plan_gets_it_under_its_own_grant(world):
    cells = [*books.head(CONTRACT, version=2), *books.step(USE)]
    sitting = Sitting(world, cells).run_each(cells[:-3])
    assert sitting.run("%%observe\n!test -n $APP_KEY") is not None
    assert sitting.run(f"%%step fix\n{USE}") is None
    assert (world.effects, keys(world)) == (["writer"], [0, 1])


@pytest.mark.parametrize(
    ("contract", "cell", "message"),
    [
        (CONTRACT, "%%observe\nprint(writer)", "Only a granted step or rollback gets the secret writer"),
        (CONTRACT, "writer = 1", "Give this variable another name"),
        (CONTRACT.replace("scope: step", "scope: run"), "1", "Add `scope: step`"),
        (CONTRACT.replace("scope: step", "scope: cell"), "1", "scope is run or step"),
        (CONTRACT.replace("APP_KEY", "APP-KEY"), "1", "the name of an environment variable"),
        (CONTRACT.replace("sh revoke.sh", "dropdb shop"), "1", "denied by the rule drop-database"),
    ],
)
def test_lint_names_each_mistake(world, contract, cell, message):
    world.save([*books.head(contract, version=2), cell, *books.step(USE)])
    linted = world.cli("lint", "tune.ipynb")
    assert (linted.code, message in linted.out) == (2, True)


@pytest.mark.own_process
@pytest.mark.parametrize("victim", ["kernel", "runner"])
def test_it_is_revoked_when_the_run_is_killed(world, victim):
    save(world, USE + "\nimport os, time\nPath('pid').write_text(f'{os.getpid()} ')\ntime.sleep(120)")
    world.cli("plan", "tune.ipynb")
    world.approve()
    process = world.start("nbgate", "run", "tune.ipynb")
    pid = int(until(lambda: (world.folder / "pid").exists() and (world.folder / "pid").read_text()))
    assert keys(world) == [1, 0]
    os.kill(pid if victim == "kernel" else process.pid, signal.SIGKILL)
    until(lambda: keys(world) == [0, 1])
    world.finish(process)
    until(lambda: "BLOCKED" in world.cli("status", world.state().id).out)
    assert (world.state().closeout.open_obligations, len(world.events("revoked"))) == ([], 1)
