"""A cell outside the plan goes through the same approval loop as a step, and respects the same locks."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import books
from support.engine import Sitting

BY_HAND = "write('by hand', {**read(), 'port': 8080})"
FAILING = [*books.head(), *books.step("write('only', read())\n1 / 0")]


@pytest.fixture
def sitting(world):
    return Sitting(world, FAILING).run_each(books.head())


def test_it_runs_once_under_its_own_grant(world, sitting):
    assert (sitting.run(BY_HAND), world.effects) == (None, ["by hand"])
    (deviation,) = world.state().deviations.values()
    assert (deviation.settled.diff, deviation.grant.ending) == (("~ conf.port: 80 → 8080",), "spent")


def test_drift_asks_again_and_shows_the_difference(world, sitting):
    asked = []

    def approve_and_meddle(request):
        asked.append((world.request().request.notices, world.effects))
        world.approve(request)
        world.configure(label="meddled")

    sitting.on_request = approve_and_meddle
    assert (sitting.run(BY_HAND), world.effects) == (None, ["by hand"])
    assert [(len(notices), effects) for notices, effects in asked] == [(1, []), (2, [])]
    assert "meddled" in asked[1][0][1].diff[0]


def test_a_rejection_ends_the_cell_and_not_the_run(world, sitting):
    sitting.on_request = lambda request: world.decide("rejected", request)
    assert (sitting.run(BY_HAND).error.code, world.effects, world.state().closed) == ("rejected", [], False)


def test_nobody_is_asked_while_another_unresolved_run_holds_the_lock(world, sitting):
    other = world.apply().json["run"]
    refused = sitting.run(BY_HAND)
    assert (refused.error.code, world.effects, world.pending()) == ("unresolved_run", ["only"], [])
    assert f"Next: %nbgate rollback {other}" in refused.output["evalue"]
    assert world.cli("close", other, "--reason", "left").code == 0
    assert (sitting.run(BY_HAND), world.effects) == (None, ["only", "by hand"])


def test_an_approved_one_does_not_run_if_the_lock_was_taken_during_the_wait(world, sitting):
    def approve_after_another_run_has_failed(request):
        world.answering(lambda other: other != request and world.approve(other), "run", "tune.ipynb")
        world.approve(request)

    sitting.on_request = approve_after_another_run_has_failed
    assert (sitting.run(BY_HAND).error.code, world.effects) == ("unresolved_run", ["only"])


def test_the_run_that_holds_the_lock_may_still_be_repaired_by_hand(world, sitting):
    assert sitting.run(FAILING[-3]).output["ename"] == "ZeroDivisionError"
    assert (sitting.run(BY_HAND), world.effects) == (None, ["only", "by hand"])


def test_but_not_while_a_later_run_of_its_chain_is_at_work(world, sitting):
    sitting.run(FAILING[-3])
    run, refused = world.state().id, []
    with ThreadPoolExecutor(1) as notebook:
        world.meanwhile.append(lambda: refused.append(notebook.submit(sitting.run, BY_HAND).result()))
        world.approved("resume", run, "--redo", "only")
    assert ([one.error.code for one in refused], world.effects) == (["run_is_live"], ["only", "only"])


def test_a_freeze_refuses_it_before_anyone_is_asked(world, sitting):
    world.cli("freeze")
    assert (sitting.run(BY_HAND).error.code, world.effects, world.pending()) == ("frozen", [], [])


def test_a_target_that_cannot_be_read_may_be_the_one_that_is_locked(world):
    cells = [*books.head(), "%%snapshot where --target\nread()['port']", *FAILING[-3:]]
    sitting = Sitting(world, cells).run_each(cells[:4])  # Set-up has not run, so there is no `read`.
    assert world.apply().code == 13
    assert (sitting.run("!echo by-hand >> effects.txt").error.code, world.effects) == ("unresolved_run", ["only"])


@pytest.mark.parametrize("closed", [False, True], ids=["open run", "closed run"])
def test_no_run_starts_while_it_is_at_work(world, closed):
    sitting = Sitting(world, books.ONE_STEP).run_each(books.ONE_STEP[:-1] if closed else books.head())
    world.save([*books.head(), *books.SECOND])
    world.approve(world.run().json["request"])
    answers, own = [], sitting.host.conductor.session.root
    with ThreadPoolExecutor(1) as terminal:
        commands = [world.run, lambda: world.cli("rollback", own, "--json")][: 2 if closed else 1]
        namespace = sitting.host.conductor.ports.executor.namespace
        namespace["meanwhile"] = lambda: answers.extend(terminal.submit(one).result().json["code"] for one in commands)
        assert sitting.run("%%step fix\nmeanwhile()") is None
    assert (answers, "second" in world.effects) == (["locked", "run_is_live"] if closed else ["locked"], False)
    assert (world.home.ledger.lock_holders(), world.run().code, world.effects[-1]) == ([], 0, "second")


def test_an_unresolved_run_keeps_its_lock_after_one(world, sitting):
    sitting.run(FAILING[-3])
    assert (sitting.run(BY_HAND), world.run().json["code"]) == (None, "unresolved_run")


def test_the_approver_is_told_if_it_has_run_before(world, sitting):
    warned = []
    sitting.on_request = lambda request: (warned.append(len(world.request().request.notices)), world.approve(request))
    sitting.run(BY_HAND), sitting.run(BY_HAND)
    assert (warned, list(world.state().grants.values())[-1].request.notices[-1].title) == (
        [1, 2],
        "This cell has run already",
    )
