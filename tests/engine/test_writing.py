"""Until a request is filed the notebook is a draft."""

import pytest

from support import books
from support.books import FIRST, ONE_STEP
from support.notebook_page import NotebookPage

CHECK, HEALTH = "%%check ready\nassert read()['port'] == 80", "%%health up\nassert read()"
CONTRACT = books.head(version=2)[3]


def write(page, sources, *, saving):
    """Type and run one cell after another. Returns their errors."""
    errors = []
    for source in sources:
        page.add(source)
        if saving:
            page.save()
        errors.append(page.run(source))
    return errors


@pytest.mark.parametrize("saving", [False, True], ids=["unsaved", "saved"])
def test_an_author_runs_each_cell_as_it_is_written(world, saving):
    page = NotebookPage(world, [], saved=False)
    head = [*books.head(version=2)[1:], CHECK, HEALTH, "%%observe\nprint(6 * 7)"]
    assert write(page, head, saving=saving) == [""] * len(head)
    assert ("'workers': 2" in page.shows(books.SNAPSHOT), page.shows(head[-1])) == (True, "42")
    assert all("DRAFT" in page.shows(one) and "%%step NAME" in page.shows(one) for one in (CONTRACT, CHECK, HEALTH))
    step, verify, rollback = write(page, FIRST, saving=saving)
    assert ("%%verify first" in step, "%%rollback first" in step, "Run All" in step) == (True, True, True)
    assert (verify, rollback, world.effects, world.home.ledger.recent_runs(1)) == ("", "", [], [])
    assert "Still missing" not in page.shows(FIRST[2])
    assert "save the notebook, then Run All" in page.shows(FIRST[2])
    page.save()
    assert page.run_all() == ""
    assert (world.state().route, world.effects, page.verdict()) == ("DONE", ["first"], ("authentic",))


@pytest.mark.parametrize("header", ["", "%%snapshot s\n", "%%check c\n", "%%verify v\n", "%%rollback r\n"])
def test_a_draft_changes_nothing(world, header):
    page = NotebookPage(world, books.head(version=2))
    for source in books.head(version=2)[1:]:
        page.run(source)
    for body in ("write('x', {})", "!rm app.json"):
        assert page.type(header + body) or "did not run" in page.shows(header + body)
    assert (world.effects, world.app) == ([], books.APP)


def test_a_draft_has_its_secrets_and_shows_none(world):
    world.env["TOKEN"] = "hush-hush-hush"
    page, contract = NotebookPage(world, [], saved=False), books.head("secrets: {token: {env: TOKEN}}")[3]
    cells = [contract, "%%observe\nprint(len(token), token)", "%%snapshot pass --secret\n'swordfish-' + 'too'"]
    assert write(page, cells, saving=False) == ["", "", ""]
    assert ("14" in page.shows(cells[1]), "hush" in page.shows(cells[1])) == (True, False)
    assert "swordfish" not in page.shows(cells[2])


def test_a_draft_fetches_no_secret_with_a_command_that_changes_something(world):
    page, contract = NotebookPage(world, [], saved=False), books.head("secrets: {t: {command: rm app.json}}")[3]
    assert ("before any approval" in page.type(contract), world.app) == (True, books.APP)


def test_run_all_gives_no_done_for_set_up_alone(world):
    page = NotebookPage(world, books.head())
    assert (page.run_all(), world.home.ledger.recent_runs(1), "DRAFT" in page.shows(books.SNAPSHOT)) == ("", [], True)


def test_a_runbook_that_only_checks_ends_done_and_can_be_written_further(world):
    page = NotebookPage(world, [*books.head(), HEALTH])
    assert (page.run_all(), world.state().route, page.verdict()) == ("", "DONE", ("authentic",))
    errors = write(page, ["port = 80", CHECK, *FIRST], saving=False)
    assert ([bool(one) for one in errors], world.pending()) == ([False, False, True, False, False], [])
    page.save()
    assert (page.run_all(), world.effects, page.verdict()) == ("", ["first"], ("authentic",))
    assert "port = 80" in [cell.cell.source for cell in page.host.conductor.session.plan.cells]


def test_a_read_only_cell_of_a_whole_runbook_may_be_mended_and_tried_before_it_asks(world):
    wrong = CHECK.replace("80", "81")
    page = NotebookPage(world, [*books.head(), wrong, *FIRST])
    assert page.run_all()
    page.edit(wrong, CHECK)
    assert (page.run(CHECK), "passes" in page.shows(CHECK)) == ("", True)
    assert ("save" in page.run(FIRST[0]), world.effects) == (True, [])
    page.save()
    assert (page.run_all(), world.effects, page.verdict()) == ("", ["first"], ("authentic",))


def test_a_draft_names_what_lint_finds_in_the_saved_file(world):
    page = NotebookPage(world, [*ONE_STEP, "%%snapshot late\nread()"])
    assert "Snapshots stand above" in page.run_all()
    assert [page.run(books.SETUP), page.run(books.SNAPSHOT)] == ["", ""]
    assert (page.run(ONE_STEP[3]), "Snapshots stand above" in page.shows(ONE_STEP[3])) == ("", True)


@pytest.mark.parametrize("restart", [False, True], ids=["in the same kernel", "in one that is told the old name"])
def test_a_notebook_that_was_named_at_its_first_save_is_found_again(world, restart):
    page = NotebookPage(world, ONE_STEP)
    named = page.path = world.runbook.rename(world.folder / "named.ipynb")
    assert page.run_all() == ""
    page.save()
    world.configure(**books.APP)
    if restart:
        page.path = world.runbook
        page.restart().path = named
    assert (page.run_all(), world.effects, world.state().opened.path) == ("", ["first", "first"], str(named))


def test_a_resume_follows_a_rename(world):
    page = NotebookPage(world, [*books.head(), *books.step("open('fixed').close()\nwrite('only', read())")])
    page.run_all()
    page.path = world.runbook.rename(world.folder / "named.ipynb")
    page.save()
    (world.folder / "fixed").touch()
    assert (page.type("%nbgate resume --redo only"), page.run_all(), world.effects) == ("", "", ["only"])


def test_a_contract_that_is_edited_and_not_saved_does_not_hide_the_saved_step(world):
    page = NotebookPage(world, [*books.head(version=2), *FIRST])
    page.edit(CONTRACT, edited := CONTRACT.replace("id: tune", "id: other"))
    assert page.run(edited) == ""
    assert ("Still missing" in page.shows(edited), "save the notebook" in page.shows(edited)) == (False, True)
