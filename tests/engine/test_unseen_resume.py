"""A button resumes with a command that is on no page, and Run All follows it."""

import pytest

from support import books
from support.books import FIRST, ONE_STEP, SECOND, TWO_STEPS
from support.notebook_page import NotebookPage

BROKEN = SECOND[0].replace("\n", "\nopen('fixed').close()\n", 1)


def ends_done(world, page):
    assert page.run_all() == ""
    assert (world.state().route, world.effects, page.verdict()) == ("DONE", ["first", "second"], ("authentic",))
    runs = map(world.state, world.home.ledger.chain(world.state().root))
    assert [one.source for run in runs for one in run.shown.values() if "resume" in one.source] == []
    assert {world.verify(world.record(run)).verdict for run in world.home.ledger.chain(world.state().root)} <= {
        "authentic"
    }


def stepped_to(world, last, cells=TWO_STEPS):
    page = NotebookPage(world, cells)
    for source in cells[1 : cells.index(last) + 1]:
        assert page.run(source) == ""
    return page


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("amend", [False, True])
def test_after_a_failure(world, amend, restart):
    page = NotebookPage(world, [*ONE_STEP, BROKEN, *SECOND[1:]])
    assert page.run_all()
    if amend:
        page.edit(BROKEN, SECOND[0])
    else:
        (world.folder / "fixed").touch()
    page.save()
    if restart:
        page.restart()
    assert page.unseen(f"%nbgate resume {world.state().id}{' --amend' if amend else ''}") == ""
    ends_done(world, page)


@pytest.mark.parametrize("restart", [False, True])
def test_after_a_pause(world, restart):
    page = stepped_to(world, FIRST[1])
    page.type("%nbgate pause", below=FIRST[1])
    page.save()
    if restart:
        page.restart()
    assert page.unseen(f"%nbgate resume {world.state().id}") == ""
    ends_done(world, page)


@pytest.mark.parametrize("last", [books.SNAPSHOT, FIRST[0], FIRST[1]], ids=["before", "unverified", "between steps"])
@pytest.mark.parametrize("amend", [False, True])
def test_in_mid_run(world, last, amend):
    page = stepped_to(world, last)
    if amend:
        page.edit(SECOND[0], f"{SECOND[0]}  # mended")
        page.save()
    assert page.unseen(f"%nbgate resume {world.state().id} --amend") == ""
    ends_done(world, page)
    assert bool(world.state().brief.parent) == (amend and last != books.SNAPSHOT)


@pytest.mark.parametrize("options", ["", "--amend"])
def test_one_that_is_refused_leaves_the_run_open(world, options):
    page = stepped_to(world, FIRST[0])
    page.edit(books.SNAPSHOT, f"{books.SNAPSHOT}['port']")
    page.save()
    assert "Nothing ran" in page.unseen(f"%nbgate resume {options}")
    assert world.state().stop is None
    page.edit(f"{books.SNAPSHOT}['port']", books.SNAPSHOT)
    ends_done(world, page)


def test_with_no_step_left_run_all_closes_the_resume_and_starts_no_new_run(world):
    last = "%%observe\nopen('fixed').close()"
    page = NotebookPage(world, [*TWO_STEPS, last])
    assert page.run_all()
    root = world.state().id
    (world.folder / "fixed").touch()
    assert page.unseen("%nbgate resume") == ""
    ends_done(world, page)
    assert world.state().root == root
