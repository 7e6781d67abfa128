"""Lint's findings, as the page gets them."""

from support import books
from support.documents import rewrite
from support.places import ask

UNVERIFIED = [*books.head(), books.FIRST[0], books.FIRST[2]]


def test_they_are_those_of_the_command_and_looking_writes_nothing(world):
    before = world.save(UNVERIFIED).read_bytes()
    linted = ask(world, "file/lint")
    assert (world.runbook.read_bytes(), world.home.path.exists()) == (before, False)
    told = world.cli("lint", "tune.ipynb", "--json").json["findings"]
    assert [(one["index"] + 1, one["text"]) for one in linted["findings"]] == [(f["cell"], f["message"]) for f in told]
    assert (linted["summary"], linted["cells"][6]["source"]) == ("1 error", books.FIRST[0])


def test_a_cell_that_papermill_injected_does_not_move_them(world):
    injected = books.document(["# Parameters\nworkers = 3\n"])["cells"][0]
    injected |= {"id": "injected", "metadata": {"tags": ["injected-parameters"]}}
    rewrite(world.save(UNVERIFIED), lambda cells: cells.insert(3, injected))
    linted = ask(world, "file/lint")
    assert [linted["cells"][one["index"]]["source"] for one in linted["findings"]] == [books.FIRST[0]]


def test_the_policy_beside_the_notebook_counts_and_a_broken_one_is_said(world):
    folder = world.folder / "team"
    folder.mkdir()
    path = books.save(folder / "tune.ipynb", [*books.head(), "!ls", *books.FIRST])
    assert ask(world, "file/lint", path)["findings"] == []
    (folder / "nbgate.toml").write_text('[[command]]\nprogram = "ls"\ntier = "denied"\nname = "ls"\nwhy = "no"\n')
    assert [(one["index"], one["kind"]) for one in ask(world, "file/lint", path)["findings"]] == [(6, "error")]
    (folder / "nbgate.toml").write_text("[[")
    (finding,) = ask(world, "file/lint", path)["findings"]
    assert (finding["index"], "cannot be used" in finding["text"]) == (None, True)


def test_a_file_that_is_gone_is_a_finding_with_no_cell(world):
    (finding,) = ask(world, "file/lint")["findings"]
    assert (finding["index"], "Cannot read" in finding["text"]) == (None, True)
