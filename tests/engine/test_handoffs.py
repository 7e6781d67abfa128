"""What the next person is told once a step has used up its resumes."""

from nbgate.core.run import failures
from support import books
from support.books import FIRST


def test_a_handoff_says_what_has_become_of_each_step(world):
    world.save([*books.head(), *FIRST, *books.step("!false", verify="assert not read()"), *books.THIRD])
    run = world.apply().json["run"]
    world.approved("resume", run)
    world.configure(workers=3)
    stopped = failures.handoff(world.state(world.approved("resume", run).json["run"]))
    assert [line for line in stopped.confirmed if "Step" in line] == []
    assert stopped.inconclusive == [
        "Step only: failed.",
        "Finished step first no longer verifies.",
        "Step third never ran.",
    ]


def test_a_handoff_after_the_rollback_of_one_item_names_it_and_offers_no_resume(world):
    each = books.step(
        "assert name != 'c'", "--each name in names", "assert name != 'c'", rollback="write('undo', read())"
    )
    world.save([*books.head(), "names = ['a', 'b', 'c', 'd']", *each])
    run = world.apply().json["run"]
    assert [world.approved("resume", run).code for _ in range(2)] == [13, 13]
    undone = world.approved("rollback", run, "--step", "only[a]").json
    assert [way.split()[1] for way in undone["next"]] == ["rollback", "close"]
    handoff = failures.handoff(world.state(undone["run"]))
    assert handoff.confirmed[-2:] == [f"Step only[b] was verified in run {run}.", "Step only[a] is rolled back."]
    assert handoff.inconclusive == ["Step only[c]: failed.", "1 more step never ran."]
    assert "See run R-" in handoff.question
