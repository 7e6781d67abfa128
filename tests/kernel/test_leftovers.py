"""Run All sends the whole page, also the cells of an earlier incident that nobody saved."""

import pytest

from support import books
from support.books import FIRST, ONE_STEP, TWO_STEPS
from support.frontend import Frontend

pytestmark = pytest.mark.kernel

ROLLBACK = "%nbgate rollback"


def approving(world, kernel, queue):
    """Approve whatever is asked for until the last of these cells has ended. Returns that cell."""
    kernel.until(lambda: queue[-1].reply or world.approve_all())
    return kernel.wait(queue[-1])


def test_a_rollback_that_has_run_does_not_undo_the_next_change(world, opened):
    kernel = opened(ONE_STEP)
    approving(world, kernel, kernel.run_all(FIRST))
    approving(world, kernel, [kernel.send(ROLLBACK)])
    assert "PASSED OVER" in approving(world, kernel, kernel.run_all([*ONE_STEP, ROLLBACK])).text
    assert (world.effects, world.pending()) == (["first", "undo first", "first"], [])
    approving(world, kernel, [kernel.send(ROLLBACK)])
    assert world.app == books.APP


def test_nor_does_one_that_this_kernel_has_never_seen(world):
    world.save(ONE_STEP)
    kernel = Frontend(world)
    assert "PASSED OVER" in approving(world, kernel, kernel.run_all([*ONE_STEP, ROLLBACK])).text
    assert (world.effects, world.pending()) == (["first"], [])
    assert world.verify(kernel.save_as(world.folder / "page.ipynb", [*ONE_STEP, ROLLBACK])).verdict == "authentic"


def test_one_between_the_steps_does_not_stop_a_resume(world, opened):
    third = books.setting("third", "port", "81")
    kernel = opened([*TWO_STEPS, *third])
    approving(world, kernel, kernel.run_all([*FIRST, *books.SECOND]))
    approving(world, kernel, [kernel.send(f"{ROLLBACK} --step second")])
    kernel.run_each(["%nbgate resume"])
    page = [*books.head(), *FIRST, f"{ROLLBACK} --step second", *books.SECOND, *third]
    approving(world, kernel, kernel.run_all(page))
    assert (world.state().route, world.state().paused) == ("DONE", None)


@pytest.mark.parametrize("restart", [False, True])
def test_what_was_typed_after_a_failure_does_not_keep_the_step_from_its_verification(world, opened, restart):
    step, verify, *rest = books.step("assert Path('fixed').exists()\nwrite('only', read())")
    look, fix = "print(1 / (not Path('fixed').exists()))", "!touch fixed"
    kernel = opened([*books.head(), step, verify, *rest])
    kernel.approve_step(step)
    kernel.run_each([look])
    kernel.approve_step(fix)
    resume = f"%nbgate resume {world.state().id} --redo only"
    if restart:
        kernel = Frontend(world)
        kernel.run("%load_ext nbgate")
    kernel.run_each([resume])
    page = [*books.head(), step, look, fix, verify, *rest, resume]
    approving(world, kernel, kernel.run_all(page))
    assert ("PASSED OVER" in kernel.latest[look].text, "PASSED OVER" in kernel.latest[fix].text) == (True, True)
    assert (world.state().route, world.state().deviations) == ("DONE", {})
    assert world.verify(kernel.save_as(world.folder / "page.ipynb", page)).verdict == "authentic"
    assert kernel.run(look).status == "error"


def test_a_pause_that_is_queued_between_two_steps_holds_the_second_back(world):
    world.save(TWO_STEPS)
    kernel = Frontend(world)
    approving(world, kernel, kernel.run_all([*books.head(), *FIRST, "%nbgate pause", *books.SECOND]))
    assert (world.state().route, world.effects) == ("PARTIAL", ["first"])


def test_a_person_s_own_check_stops_every_run_all(world):
    world.save(ONE_STEP)
    kernel, page = Frontend(world), [*books.head(), "assert read()['port'] == 443", *FIRST]
    assert [approving(world, kernel, kernel.run_all(page)).status for _ in range(2)] == ["aborted", "aborted"]
    assert world.effects == []


def test_so_does_one_between_a_step_and_its_verification(world):
    world.save(TWO_STEPS)
    kernel, page = Frontend(world), [*books.head(), FIRST[0], "assert read()['port'] == 443", *FIRST[1:], *books.SECOND]
    assert [approving(world, kernel, kernel.run_all(page)).status for _ in range(2)] == ["aborted", "aborted"]
    assert world.effects == ["first"]


def test_a_second_cell_that_loads_nbgate_does_not_make_a_command_below_it_run(world):
    world.save(ONE_STEP)
    kernel = Frontend(world)
    page = [*ONE_STEP[1:], "%load_ext nbgate", ROLLBACK]
    queue = [kernel.send(source, cell_id=f"c{number}") for number, source in enumerate(page, 2)]
    assert ("PASSED OVER" in approving(world, kernel, queue).text, world.effects) == (True, ["first"])


def test_a_frontend_with_cell_ids_of_its_own_has_a_command_above_the_contract_passed_over(world):
    page = [*TWO_STEPS[:2], ROLLBACK, *TWO_STEPS[2:]]
    world.save(page)
    kernel = Frontend(world)

    def run(*numbers):
        return approving(world, kernel, [kernel.send(page[one - 1], cell_id=f"editor:{one}") for one in numbers])

    run(2, *range(4, 10))
    assert ("PASSED OVER" in run(2, 3).text, world.effects) == (True, ["first"])
