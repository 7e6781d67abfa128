"""An earlier step is undone and applied again, while a later one that is irreversible stays."""

import shlex

import pytest

from support import books

FLAKY = books.step(
    "assert not Path('flaky').exists()\nwrite('only', {**read(), 'port': 1})",
    "--changes conf.port",
    rollback="write('undo', {**read(), 'port': 80})",
)
PURGE = ["%%step purge --irreversible 'gone'\nwrite('purge', read())", "%%verify purge\nassert read()"]


def attested_and_applied(world, last):
    world.save([*books.head(), *FLAKY, "%%manual told\nThe team agrees.", *last])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.cli("attest", run, "told")
    assert world.approved("resume", run).json["status"] == "DONE"
    return run


@pytest.fixture
def undone(world):
    run = attested_and_applied(world, PURGE)
    assert world.approved("rollback", run, "--step", "only").code == 0
    return run


def test_the_attestation_for_the_step_that_stays_is_not_asked_for_again(world, undone):
    done = world.approved("resume", undone).json
    assert (done["status"], world.effects.count("purge")) == ("DONE", 1)
    assert world.verify(done["notebook"]).verdict == "authentic"


def test_one_for_a_step_that_was_undone_is(world):
    run = attested_and_applied(world, books.FIRST)
    world.approved("rollback", run, "--step", "first")
    assert world.state(world.cli("resume", run, "--json").json["run"]).closeout.attested == {}


def test_the_step_that_fails_then_is_not_called_irreversible(world, undone):
    (world.folder / "flaky").touch()
    failed = world.approved("resume", undone).json
    assert "Not as a whole, since step purge is irreversible." in world.cli("status", failed["run"]).out
    undo = shlex.split(next(way for way in failed["next"] if " rollback " in way))
    assert (undo[-2:], world.approved(*undo[1:]).code) == (["--step", "only"], 0)


def test_nor_is_one_for_an_earlier_step_when_a_resume_s_step_is_undone(world):
    last = books.setting("last", "port", "81", "--separately")
    world.save([*books.head(), *FLAKY, "%%manual told\nThe team agrees.", *books.FIRST, *last])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.cli("attest", run, "told")
    world.approve(world.cli("resume", run, "--json").json["request"])
    assert (world.cli("resume", run).code, world.effects) == (10, ["only", "first"])
    assert world.approved("resume", run).code == 0
    assert world.approved("rollback", run, "--step", "last").code == 0
    assert list(world.state(world.cli("resume", run, "--json").json["run"]).closeout.attested) == ["told"]
