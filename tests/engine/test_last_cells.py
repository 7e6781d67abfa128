"""A cell below the last step fails, so the change is applied and its health checks have not run again."""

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
    assert (refused.code, "delete it, edit nothing else" in refused.err, world.state().id) == (11, True, run)
    world.save(APPLIED)
    assert (world.cli("resume", run, "--amend").code, world.effects) == (0, ["first"])
    assert world.cli("verify", world.record(), "--require-done").code == 0


def test_the_health_checks_still_judge_it(world):
    run = blocked_at(world, TYPO)
    world.configure(port=81)
    world.save(APPLIED)
    done = world.cli("resume", run, "--amend", "--json")
    assert (done.code, "Health check serving" in done.json["reason"]) == (13, True)


@pytest.mark.parametrize(
    ("cell", "amended"),
    [("port = 81\n1 / 0", APPLIED), (TYPO, [*books.head(), "port = 81", HEALTH, *books.FIRST])],
    ids=["it sets what a health check reads", "another cell is edited too"],
)
def test_what_could_move_a_health_check_s_goal_is_refused(world, cell, amended):
    run = blocked_at(world, cell)
    world.save(amended)
    refused = world.cli("resume", run, "--amend")
    assert (refused.code, "no step remains" in refused.err, world.state().id) == (11, True, run)
