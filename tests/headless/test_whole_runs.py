"""One whole run of each kind in a real kernel, and what only a live process can show. tests/engine has the cases."""

import shlex

import pytest

from support import books
from support.books import APP, FIRST, SECOND, TWO_STEPS
from support.team import Team
from support.world import until

pytestmark = pytest.mark.kernel


def test_a_failed_run_is_resumed_and_then_rolled_back(world):
    first = [FIRST[0] + "\nlines = !echo one; echo two", *FIRST[1:]]
    second = [SECOND[0].replace("\n", "\n!test ! -e flaky\nassert lines.s == 'one two'\n"), *SECOND[1:]]
    world.save([*books.head(), "%%health up\n!test -e app.json", *first, *second])
    (world.folder / "flaky").touch()
    stop = world.apply()
    assert (stop.code, stop.json["code"], world.effects) == (13, "step_failed", ["first"])
    (world.folder / "flaky").unlink()
    assert (world.approved(*shlex.split(stop.json["next"][0])[1:]).code, world.effects) == (0, ["first", "second"])
    assert (world.approved("rollback", stop.json["run"]).code, world.app) == (0, APP)
    assert {world.verify(world.record(run)).verdict for run in world.home.ledger.all_runs()} == {"authentic"}


def test_an_error_before_the_run_opens_reaches_the_runner_with_its_code(world):
    world.save([*books.head("secrets: {token: {env: NO_SUCH_TOKEN}}"), *FIRST])
    refused = world.run()
    assert (refused.code, refused.json["code"], refused.json["run"], world.effects) == (2, "bad_input", None, [])


def test_an_automatic_rollback_starts_a_kernel_of_its_own_under_a_team_policy(world):
    team = Team(world)
    world.save([*books.head("on_failure: rollback"), *books.step("write('only', {'port': 1})\n!false")])
    process = team.ask_and_wait()
    team.approve(world.request().id, "first")
    assert (world.finish(process).json["disposition"], world.app) == ("rolled back", APP)
    assert world.verify().verdict == "authentic"


def test_a_killed_runner_leaves_a_run_that_the_next_command_seals(world):
    world.save([*books.head(), *books.step("write('only', read())\n!sleep 300")])
    process = world.start("nbgate", "run", "tune.ipynb", "--wait", "2m")
    world.approve()
    until(lambda: world.effects)
    run = world.state().id
    process.kill()
    status = until(lambda: (found := world.cli("status", run, "--json").json)["status"] == "BLOCKED" and found)
    assert "outcome is unknown" in status["reason"]
    assert world.verify(status["notebook"]).verdict == "authentic"


def test_the_first_run_s_status_notices_a_resume_that_was_killed(world):
    world.save([*books.head(), *FIRST, *books.step("write('only', read())\n!sleep 300", "--separately")])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.approve()
    process = world.start("nbgate", "resume", run)
    until(lambda: "only" in world.effects)
    process.kill()
    until(lambda: world.cli("status", run, "--json").json["code"] != "run_is_live")
    assert "BLOCKED, partly applied" in world.cli("status", run).out.partition("Since then")[2]


def test_it_is_refused_while_the_first_kernel_lives(world, opened):
    kernel = opened(TWO_STEPS)
    kernel.approve_step(FIRST[0])
    run = world.state().id
    assert "live kernel" in world.cli("rollback", run).err
    kernel.manager.shutdown_kernel(now=True)
    kernel.manager.shutdown_kernel = lambda now: None
    assert world.approved("rollback", run).code == 0
    assert world.effects == ["first", "undo first"]
    assert world.verify(world.record(run)).run.steps["first"].status == "outcome unknown"


def test_doctor(world):
    team = Team(world)
    assert "signs as first" in world.cli("doctor", *team.key("first")).out
    world.env["NBGATE_LEDGER"] = "/dev/null/ledger"
    checks = world.cli("doctor", "--json", "-k", "gone", *team.key("stranger")).json["checks"]
    assert [one["name"] for one in checks if not one["ok"]] == ["kernel", "ledger", "your key"]
