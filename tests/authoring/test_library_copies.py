import nbformat
import pytest

from nbgate.files import library
from nbgate.preflight import read_plan

SHIPPED = sorted(path.stem for path in library().glob("*.ipynb"))


@pytest.mark.parametrize("name", SHIPPED)
def test_a_copy_is_the_same_runbook_with_no_findings_and_no_outputs(nbgate, tmp_path, name):
    source = library() / f"{name}.ipynb"
    notebook = nbformat.read(source, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    for arguments, file in [((), f"{name}.ipynb"), ((f"{name}.md",), f"{name}.md")]:
        assert nbgate("new", *arguments, "--from", name, "--json").json["notebook"] == file
        assert read_plan(tmp_path / file).fingerprint == read_plan(source).fingerprint
    assert nbgate("lint", source, "--json").json["findings"] == []


@pytest.mark.parametrize(("name", "runbook_id"), [("Ship API", "ship-api"), ("2024", "2024")])
def test_a_named_copy_has_an_id_of_its_own(nbgate, tmp_path, name, runbook_id):
    nbgate("new", name, "--from", "git-release.ipynb")
    assert read_plan(tmp_path / f"{name}.ipynb").contract.id == runbook_id


def test_an_unknown_name_gets_the_list(refused):
    message = refused("new", "--from", "git-relase")
    assert "Did you mean git-release?" in message
    assert all(f"\n  {name} " in message for name in SHIPPED)
    assert "Promote a Redis replica" in message
    assert "has no runbook" in refused("new", "--from", "../runbooks/git-release")


def test_a_copy_overwrites_nothing_and_a_name_is_needed(refused, tmp_path):
    (tmp_path / "git-release.ipynb").write_text("mine")
    assert "exists already" in refused("new", "--from", "git-release")
    assert "Give a NAME" in refused("new")
