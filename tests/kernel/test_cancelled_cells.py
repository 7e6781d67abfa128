"""Run All clears each cell that it queues. When it stops early, the saved page must still verify."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from nbgate.core.evidence.content import merged
from support import books
from support.books import FIRST, ONE_STEP, SECOND, TWO_STEPS
from support.frontend import Frontend

pytestmark = pytest.mark.kernel

LOOK = "print('now', read())\nsorted(read())"
RESUME = "%nbgate resume"


def saved(world, kernel, cells):
    result = world.verify(kernel.save_as(world.root / "saved.ipynb", cells))
    return result.verdict, [str(difference) for difference in result.differences]


def test_a_resume_that_ends_short_of_done_keeps_the_cells_below_and_their_loss_still_shows(world, opened):
    step = books.step("1 / Path('fixed').exists()", verify="assert Path('fixed').exists()")
    cells = [*books.head("independent_verifier: true"), *step]
    by_hand = "Path('fixed').touch()\nwrite('by hand', read())"
    kernel = opened(cells)
    kernel.approve_step(step[0])
    looked = merged(kernel.run(LOOK).outputs)
    assert kernel.approve_step(by_hand).status == "ok"
    kernel.run_each([RESUME])
    page = [*cells, LOOK, by_hand, RESUME]
    queue = kernel.run_all(page)
    world.approve()
    kernel.wait(queue[-1])
    assert [sent.status for sent in queue[-3:]] == ["aborted"] * 3
    assert (world.state().route, world.effects) == ("NEEDS_VERIFICATION", ["by hand"])
    assert saved(world, kernel, page) == ("authentic", [])
    assert (kernel.latest[LOOK].outputs, kernel.latest[RESUME].outputs) == (looked, [])
    kernel.latest[by_hand].outputs.pop()
    unvouched = "cell 11: its outputs are not from the execution that was sealed, so nothing vouches for them"
    assert saved(world, kernel, page) == ("unsealed cells", [unvouched])


def test_a_first_run_that_is_interrupted_and_then_rejected_keeps_the_cell_below(world, opened):
    kernel = opened(ONE_STEP)
    kernel.run_each([LOOK])
    page = [*ONE_STEP, LOOK]
    queue = kernel.run_all(page)
    kernel.button("Approve")
    kernel.manager.interrupt_kernel()
    assert "now {" in kernel.wait(queue[-1]).text
    queue = kernel.run_all(page)
    kernel.click("Reject")
    assert kernel.wait(queue[-1]).status == "aborted"
    assert saved(world, kernel, page) == ("authentic", [])


def test_the_command_that_carries_the_evidence_gets_it_back_and_keeps_it_current(world, opened):
    kernel = opened(TWO_STEPS)
    kernel.approve_step(FIRST[0])
    kernel.run_each([FIRST[1], "%nbgate pause"])
    page = [*TWO_STEPS, "%nbgate pause"]
    assert kernel.wait(kernel.run_all(page)[-1]).status == "aborted"
    assert saved(world, kernel, page) == ("authentic", [])
    kernel.run_each(["%nbgate note later"])
    assert saved(world, kernel, [*page, "%nbgate note later"]) == ("authentic", [])


@pytest.mark.parametrize("ids", [True, False], ids=["with ids", "without"])
def test_planned_cells_below_an_error_get_their_own_outputs_back(world, ids):
    observe = "%%observe\nread()"
    cells = [*books.head(), observe, *FIRST, observe, *SECOND, observe]
    world.save(cells)
    kernel, document = Frontend(world), books.document(cells)
    code = [cell for cell in document["cells"] if cell["cell_type"] == "code"]

    def run_all(above=()):
        queue = [kernel.send(source) for source in above]
        return queue + [kernel.send(cell["source"], cell["id"] if ids else None) for cell in code]

    queue = run_all()
    world.approve(world.request(but=[world.approve()]).id)
    assert kernel.wait(queue[-1]).status == "ok"
    _, *queue = run_all(above=["import time; time.sleep(0.5); 1 / 0"])
    kernel.wait(queue[-1])
    assert {sent.status for sent in queue} == {"aborted"}
    for cell, sent in zip(code, queue, strict=True):
        cell["outputs"] = sent.outputs
    (world.root / "saved.ipynb").write_text(json.dumps(document))
    result = world.verify(world.root / "saved.ipynb")
    assert (result.verdict, result.differences, world.effects) == ("authentic", [], ["first", "second"])


def test_a_step_that_the_page_was_still_sending_does_not_run_below_an_error(world, opened):
    kernel, clicked = opened(books.ONE_STEP), datetime.now(UTC)
    world.approve(world.run().json["request"])

    def run(source, ms):
        return kernel.run(source, cell_id=source, header={"date": clicked + timedelta(milliseconds=ms)}).status

    late = [run("1 / 0", 0), run("print(1)", 200), run(books.FIRST[0], 400)]
    assert (late, world.effects) == (["error", "aborted", "aborted"], [])
    assert (run(books.FIRST[0], 1000), world.effects) == ("ok", ["first"])
    assert [run("1 / 0", 2000), run("2", 2010), run("2", 2020), run("3", 2030)] == ["error", "aborted", "ok", "ok"]
    assert [run("1 / 0", 3000), *(run(str(ms), ms) for ms in range(3250, 8250, 250))][-2:] == ["aborted", "ok"]
