"""A cell that ran outside a plan and was then saved, so that a later Run All takes it for part of the runbook."""

import json

import pytest

from nbgate.runs.seals import stored_plan
from support import books
from support.frontend import Frontend

pytestmark = pytest.mark.kernel

LOOK, STEP = "print(6 * 7)", books.step("pass")
UNDER_THE_CONTRACT, ABOVE_THE_STEP, LAST = 4, len(books.head()), len(books.head()) + len(STEP)


def run_all(world, kernel, ids=True):
    """Send the saved page with its cells' ids, as JupyterLab does, or without."""
    code = ((number, source) for number, source in enumerate(world.cells, 1) if not isinstance(source, books.Prose))
    return [kernel.send(source, cell_id=f"c{number}" if ids else None) for number, source in code]


def after_a_refused_run_all(world, opened, place):
    """Fail a run, look around, fix the step, have the resume rejected, and press Run All. Returns kernel and run."""
    broken = [*books.head(), *books.step("1 / 0")]
    kernel = opened(broken)
    kernel.approve_step(broken[ABOVE_THE_STEP])
    run, page = world.state().id, [*books.head(), *STEP]
    page.insert(place, LOOK)
    ids = place == LAST  # These ids go by position, so elsewhere the new cell would have that of a planned one.
    kernel.run(LOOK, cell_id=f"c{LAST + 1}" if ids else None)
    world.save(page)
    kernel.run_each([f"%nbgate resume {run} --amend"])
    queue = run_all(world, kernel, ids)
    kernel.until(world.pending)
    world.decide("rejected")
    kernel.wait(queue[-1])
    assert "unresolved" in "".join(kernel.wait(sent).text for sent in run_all(world, kernel, ids))
    return kernel, run


@pytest.mark.parametrize("place", [UNDER_THE_CONTRACT, ABOVE_THE_STEP, LAST])
def test_it_is_no_amendment_and_is_sealed_by_the_resume(world, opened, place):
    kernel, run = after_a_refused_run_all(world, opened, place)
    kernel.run_each([f"%nbgate resume {run} --amend"])
    amendment = "\n".join(world.state().opened.amendment)
    assert ("pass" in amendment, LOOK in amendment) == (True, False)
    kernel.approve_step(STEP[0])
    kernel.run_each(STEP[1:])
    result = world.verify(kernel.save_as(world.root / "saved.ipynb"))
    assert (world.state().route, result.verdict, list(result.differences)) == ("DONE", "authentic", [])


def test_it_is_no_amendment_after_an_edit_that_was_tried_and_never_saved(world, opened):
    kernel, run = after_a_refused_run_all(world, opened, LAST)
    assert "48" in kernel.run("print(6 * 8)", cell_id=f"c{LAST + 1}").text.split()
    kernel.run_each([f"%nbgate resume {run} --amend"])
    amendment = "\n".join(world.state().opened.amendment)
    assert ("pass" in amendment, "print" in amendment) == (True, False)


def test_a_new_run_does_not_seal_what_the_cell_said_before_an_edit(world):
    kernel = Frontend(world)
    kernel.run("%load_ext nbgate", cell_id="c2")
    kernel.run(LOOK, cell_id=f"c{ABOVE_THE_STEP + 1}")
    for source in (LOOK, "print(6 * 8)"):
        world.save([*books.head(), source, *STEP])
        queue = run_all(world, kernel)
        kernel.until(world.pending)
        world.approve()
        kernel.wait(queue[-1])
        assert (world.state().route, LOOK in [one.source for one in world.state().shown.values()]) == ("DONE", False)


def test_one_that_loops_over_the_item_s_variable_is_no_amendment(world, opened):
    step, look = books.step("1 / len(name)", "--each name in names"), "for name in names:\n    print(name)"
    page = [*books.head(), "names = ['a', '']", *step]
    kernel = opened(page)
    kernel.run(page[ABOVE_THE_STEP])
    kernel.approve_step(step[0])
    run = world.state().id
    kernel.run(look)
    world.save([*page, look])
    kernel.run_each([f"%nbgate resume {run}"])
    assert (world.state().brief.parent, world.state().opened.amendment) == (run, ())


def test_a_resume_after_a_restart_needs_no_amendment_and_repeats_no_deviation(world, opened):
    step, by_hand = (
        books.step("open('ready').close()", "", "assert Path('ready').exists()"),
        "!echo once >> by-hand.txt",
    )
    step[0] += "\nwrite('only', read())"
    step[1] += " and Path('effects.txt').exists()"
    kernel = opened([*books.head(), *step])
    kernel.run(LOOK)
    kernel.approve_step(by_hand)
    kernel.approve_step(step[0])
    run = world.state().id
    world.save([*books.head(), LOOK, by_hand, *step])
    (world.folder / "ready").touch()
    restarted = Frontend(world)
    restarted.run_each(["%load_ext nbgate", f"%nbgate resume {run}"])
    queue = run_all(world, restarted)
    restarted.until(lambda: queue[-1].reply or world.approve_all())
    assert (world.state().route, world.state().opened.amendment, world.effects) == ("DONE", (), ["only"])
    assert (world.folder / "by-hand.txt").read_text() == "once\n"
    assert world.verify(restarted.save_as(world.root / "saved.ipynb")).verdict == "authentic"


@pytest.mark.parametrize(("number", "old", "new"), [(3, "= 8", "= 9"), (7, "6 * 7", "6 * 8")])
def test_a_planned_cell_that_was_edited_and_tried_after_a_restart_is_no_look_around(world, opened, number, old, new):
    page, broken = [*books.head(), LOOK], books.step("1 / 0")
    opened([*page, *broken]).approve_step(broken[0])
    run, cell = world.state().id, page[number - 1]
    page[number - 1] = type(cell)(cell.replace(old, new))
    world.save([*page, *STEP])
    restarted = Frontend(world)
    restarted.run("%load_ext nbgate")
    restarted.run(page[number - 1], cell_id=f"c{number}")
    restarted.run_each([f"%nbgate resume {run} --amend"])
    assert stored_plan(world.home, world.state()).numbered[number].cell.source == page[number - 1]


def test_a_deviation_may_be_made_into_a_step_in_its_own_kernel(world, opened):
    broken, by_hand = books.step("1 / 0"), "%%step by-hand\nPath('by-hand.txt').touch()"
    kernel = opened([*books.head(), *broken])
    kernel.approve_step(broken[0])
    kernel.approve_step(by_hand)
    assert kernel.run("%%verify by-hand\nassert read()").status == "error"
    world.save([*books.head(), *STEP, by_hand, "%%verify by-hand\nassert read()", "%%rollback by-hand\npass"])
    kernel.run_each(["%nbgate resume --amend"])
    assert list(world.state().steps) == ["only", "by-hand"]


def test_one_from_before_a_restart_is_sealed_although_it_does_not_run_again(world, opened):
    step = books.step("open('ready').close()\nwrite('only', read())", "", "assert Path('effects.txt').exists()")
    page = [*books.head(), *step, LOOK]
    kernel = opened(page[:-1])
    kernel.approve_step(step[0])
    looked = kernel.run(LOOK)
    run = world.state().id
    world.save(page)
    (world.folder / "ready").touch()
    restarted = Frontend(world)
    restarted.run_each(["%load_ext nbgate", f"%nbgate resume {run}", *books.head()])
    restarted.approve_step(step[0])
    restarted.run_each(step[1:])
    path = restarted.save_as(world.root / "saved.ipynb", page[:-1])
    notebook = json.loads(path.read_text())
    notebook["cells"].append(books.document([LOOK])["cells"][0] | {"id": "look", "outputs": looked.outputs})
    path.write_text(json.dumps(notebook))
    assert (world.state().route, list(map(str, world.verify(path).differences))) == ("DONE", [])
    notebook["cells"][-1]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "43\n"}]
    path.write_text(json.dumps(notebook))
    assert world.verify(path).verdict == "unsealed cells"  # A new kernel may have run it again.


def test_one_from_before_a_restart_gets_its_outputs_back_when_run_all_stops_above_it(world, opened):
    broken = books.step("1 / 0")
    page = [*books.head(), *broken, LOOK]
    kernel = opened(page[:-1])
    kernel.approve_step(broken[0])
    kernel.run(LOOK)
    run = world.state().id
    world.save(page)
    restarted = Frontend(world)
    restarted.run_each(["%load_ext nbgate", f"%nbgate resume {run}"])
    queue = run_all(world, restarted, ids=False)
    restarted.until(world.pending)
    world.decide("rejected")
    assert (restarted.wait(queue[-1]).status, queue[-1].text.split()[-1]) == ("aborted", "42")
    assert world.verify(restarted.save_as(world.root / "saved.ipynb", page)).verdict == "authentic"


def test_a_correction_from_before_a_restart_stays_in_every_later_amendment(world, opened):
    step = books.step("write('only', {**read(), 'port': 80 // divisor})", "", "assert read()['port'] == 40")
    head, fix = [*books.head(), "divisor = 0"], "divisor = 2\nprint(divisor)"
    kernel = opened([*head, *step])
    kernel.run(head[-1])
    kernel.approve_step(step[0])
    run = world.state().id
    kernel.run(fix)
    restarted = Frontend(world)
    restarted.run("%load_ext nbgate")
    kernel.save_as(world.runbook, [*head, fix, *step])
    assert "is a look-around, and sets divisor" in restarted.run(f"%nbgate resume {run} --amend").error
    world.save([*head, fix, *step])  # With its output cleared.
    for turn in range(4):
        restarted.run_each([f"%nbgate resume {run} --amend"])
        assert fix in [one.cell.source for one in stored_plan(world.home, world.state()).cells], turn
        queue = run_all(world, restarted)
        restarted.until(world.pending)
        world.decide("rejected")
        restarted.wait(queue[-1])
        if turn == 1:
            assert "unresolved" in "".join(restarted.wait(sent).text for sent in run_all(world, restarted))


def test_a_saved_deviation_that_stops_run_all_after_a_restart_leads_to_the_resume(world, opened):
    broken, by_hand = books.step("1 / 0"), "!echo once >> by-hand.txt"
    kernel = opened([*books.head(), *broken])
    kernel.approve_step(broken[0])
    kernel.approve_step(by_hand)
    run = world.state().id
    world.save([*books.head(), *broken, by_hand])
    restarted = Frontend(world)
    said = "".join(restarted.wait(sent).text for sent in run_all(world, restarted, ids=False))
    assert (f"run {run} is unresolved" in said, f"%nbgate resume {run}" in said) == (True, True)
    restarted.run_each([f"%nbgate resume {run}"])
    assert (world.state().brief.parent, (world.folder / "by-hand.txt").read_text()) == (run, "once\n")
