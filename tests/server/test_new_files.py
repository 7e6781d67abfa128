"""New runbooks, run copies and kept records, asked for by the page."""

import shutil

import pytest

from nbgate.core.errors import BadInput
from nbgate.files import read_notebook
from nbgate.preflight import read_plan
from support import books
from support.documents import clear, executed, from_a_colleague, kept_files, rewrite
from support.places import ask


@pytest.mark.parametrize("options", [(), ("--from", "git-release")])
def test_a_new_runbook_is_the_one_that_the_command_writes(world, options):
    folder = world.folder / "sub"
    folder.mkdir()
    assert ask(world, "file/new", folder, name=" ship it ", shipped="".join(options[1:])) == "sub/ship it.ipynb"
    world.cli("new", "ship it", *options)
    assert (folder / "ship it.ipynb").read_bytes() == (world.folder / "ship it.ipynb").read_bytes()


def test_one_from_the_library_needs_no_name(world):
    name = min(ask(world, "file/library", world.folder))
    assert (world.folder / ask(world, "file/new", world.folder, name="", shipped=name)).stem == name


@pytest.mark.parametrize("name", ["tune", "tune.ipynb", "", " ", "../up", "a/b", ".hidden", "a\0b", "--", "x" * 300])
def test_a_name_that_is_taken_or_unusable_writes_nothing(world, name):
    before, files = world.save(books.ONE_STEP).read_bytes(), set(world.root.rglob("*"))
    with pytest.raises(BadInput):
        ask(world, "file/new", world.folder, name=name)
    assert (world.runbook.read_bytes(), set(world.root.rglob("*"))) == (before, files)


def test_a_run_copy_of_a_record_has_its_values_and_no_outputs(world):
    executed(world, books.ONE_STEP, "-p", "workers", "12")
    before = world.runbook.read_bytes()
    copy = world.folder / ask(world, "file/run-copy")
    cells = read_notebook(copy).cells
    assert not any(cell.outputs or cell.count for cell in cells)
    assert (cells[2].source.split()[:4], len(cells)) == (["workers:", "int", "=", "12"], len(books.ONE_STEP))
    assert (read_plan(copy).fingerprint, world.runbook.read_bytes()) == (world.state().brief.fingerprint, before)
    second = ask(world, "file/run-copy", copy)
    assert (second != copy.name, second.count(".run")) == (True, 1)


def test_a_record_of_this_home_is_not_copied_even_after_it_was_sealed_again(world):
    run = executed(world)
    assert str(world.record(run)) in ask(world, "file/keep")["text"]
    world.approved("rollback", run)
    assert world.record(run).read_bytes() != world.runbook.read_bytes()
    assert (str(world.record(run)) in ask(world, "file/keep")["text"], kept_files(world)) == (True, [])


def test_one_whose_own_copy_is_lost_is(world):
    executed(world)
    world.record().unlink()
    ask(world, "file/keep")
    assert world.verify(*kept_files(world)).verdict == "authentic"


def test_a_colleagues_record_is_kept_once_however_it_is_saved_edited_and_renamed(world):
    executed(world)
    from_a_colleague(world)
    original = world.runbook.read_bytes()
    answers = [ask(world, "file/keep")]
    for change in (lambda cells: None, lambda cells: cells[0].update(source="# Mine"), lambda cells: cells.pop(0)):
        rewrite(world.runbook, change)
        answers.append(ask(world, "file/keep", world.runbook))
    answers.append(ask(world, "file/keep", shutil.copy(world.runbook, world.folder / "renamed.ipynb")))
    (kept,) = kept_files(world)
    assert (kept.read_bytes(), all(str(kept) in answer["text"] for answer in answers)) == (original, True)
    assert [path.name for path in world.home.path.iterdir()] == ["kept"]


def test_a_damaged_copy_does_not_stand_in_for_the_whole_record(world):
    executed(world)
    from_a_colleague(world)
    original = world.runbook.read_bytes()
    rewrite(world.runbook, lambda cells: cells.pop(0))
    ask(world, "file/keep")
    world.runbook.write_bytes(original)
    answer = ask(world, "file/keep")
    (whole,) = (path for path in kept_files(world) if path.read_bytes() == original)
    assert (str(whole) in answer["text"], len(kept_files(world))) == (True, 2)


def test_a_record_that_this_release_cannot_read_is_kept_too(world):
    executed(world)
    world.runbook.write_text(world.runbook.read_text().replace('"seal":', '"newer_seal":'))
    assert ask(world, "file/keep") == ask(world, "file/keep")
    assert [path.read_bytes() for path in kept_files(world)] == [world.runbook.read_bytes()]


def test_a_file_with_no_record_makes_no_home_and_a_home_that_cannot_keep_one_says_so(world):
    executed(world)
    from_a_colleague(world)
    world.home.path.write_text("a file")
    with pytest.raises(BadInput, match=r"(?s)cannot be kept.*Duplicate"):
        ask(world, "file/keep")
    world.home.path.unlink()
    rewrite(world.runbook, clear)
    assert (ask(world, "file/keep")["text"], world.home.path.exists()) == ("", False)
