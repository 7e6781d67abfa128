"""A read-only cell fails once the change is applied, so its health checks have not run again."""

import pytest

from support import books

HEALTH = "%%health serving\nassert read()['port'] == port"
APPLIED = [*books.head(), "port = 80", HEALTH, *books.FIRST]
TYPO = "%%observe\nread().gte('port')"


def blocked_at(world, cell):
    world.save([*APPLIED, cell])
    blocked = world.apply()
    assert (blocked.code, world.effects) == (13, ["first"])
    return blocked.json["run"]


@pytest.mark.parametrize("cell", [TYPO, "found = read()\nfound['missing']"])
def test_deleting_it_lets_the_run_close(world, cell):
    run = blocked_at(world, cell)
    world.save([*APPLIED, "%%observe\nread().get('port')"])
    refused = world.cli("resume", run, "--amend")
    assert (refused.code, "delete what failed (cell 12)" in refused.err, world.state().id) == (11, True, run)
    world.save(APPLIED)
    assert (world.cli("resume", run, "--amend").code, world.effects) == (0, ["first"])
    assert world.cli("verify", world.record(), "--require-done").code == 0


def test_the_health_checks_still_judge_it(world):
    run = blocked_at(world, TYPO)
    world.configure(port=81)
    world.save(APPLIED)
    done = world.cli("resume", run, "--amend", "--json")
    assert (done.code, "Health check serving" in done.json["reason"]) == (13, True)


def test_a_cell_above_the_step_that_then_fails_in_the_resume_can_be_deleted_too(world):
    look = "%%observe\n1 / (read()['workers'] - 8)"
    above = [*books.head(), "port = 80", HEALTH, look, *books.FIRST]
    world.save([*above, TYPO])
    run = world.apply().json["run"]
    world.save(above)
    assert "Cell 9 (observe) failed" in world.cli("resume", run, "--amend").out
    world.save(APPLIED)
    assert (world.cli("resume", run, "--amend").code, world.effects) == (0, ["first"])


def test_nothing_else_may_be_edited_with_it(world):
    run = blocked_at(world, TYPO)
    world.save([*books.head(), "port = 81", HEALTH, *books.FIRST])
    refused = world.cli("resume", run, "--amend")
    assert (refused.code, "no step remains" in refused.err, world.state().id) == (11, True, run)


GREPS = '%%health serving\n!grep -q "port.: ${}" app.json'
HELPERS = "goal = {'port': 80}\ndef put(port):\n    goal['port'] = port\ndef expect(port):\n    put(port)"


@pytest.mark.parametrize("fails", ["", "\n1 / 0"], ids=["the health check failed", "the cell failed"])
@pytest.mark.parametrize(
    ("above", "cell", "below"),
    [
        (["port = 80", HEALTH], "port = 81", []),
        (["port = 80", GREPS.format("port")], "port = 81", []),
        (["wanted = 80\nport = 80", HEALTH], "wanted = 81", ["port = wanted"]),
        ([HELPERS, "%%health serving\nassert read()['port'] == goal['port']"], "expect(81)", []),
        (["import os\nos.environ['WANT'] = '80'", GREPS.format("WANT")], "os.environ['WANT'] = '81'", []),
    ],
    ids=["a variable", "in a shell line", "through a later cell", "through helpers", "the environment"],
)
def test_a_cell_that_moves_a_health_check_s_goal_stays(world, above, cell, below, fails):
    world.save([*books.head(), *above, *books.FIRST, cell + fails, *below])
    run = world.apply().json["run"]
    world.save([*books.head(), *above, *books.FIRST, *below])
    refused = world.cli("resume", run, "--amend")
    assert (refused.code, "no step remains" in refused.err, world.state().id) == (11, True, run)
    assert ("Nor can cell 12 be deleted" in refused.err, "Next: delete" in refused.err) == (bool(fails), False)
