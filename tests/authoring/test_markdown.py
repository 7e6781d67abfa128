import json

import jupytext
import nbformat
import pytest

from nbgate.authoring.run_copies import run_copy
from nbgate.authoring.saving import to_markdown
from nbgate.core.errors import BadInput
from nbgate.core.runbook.notebook import Cell, Notebook
from nbgate.kernel.locate import FOLDERS_VARIABLE, locate
from nbgate.markdown import parse_markdown
from nbgate.preflight import read_plan
from support import books

CELLS = [*books.head(), "%%bash\nls", "!ls", books.Prose("One"), books.Prose("Two"), *books.step("%%bash\ntouch x")]


def written_by_jupytext(**options):
    notebook = nbformat.reads(json.dumps(books.document(CELLS, jupytext=options)), 4)
    return jupytext.writes(notebook, "md")


@pytest.fixture
def twin(tmp_path_factory):
    return read_plan(books.save(tmp_path_factory.mktemp("twin") / "tune.ipynb", CELLS)).fingerprint


@pytest.mark.parametrize(
    "text",
    [
        written_by_jupytext(),
        written_by_jupytext(comment_magics=True),
        written_by_jupytext(notebook_metadata_filter="-all"),
        written_by_jupytext().replace("```python\n%%runbook", "```yaml\n%%runbook"),
    ],
    ids=["plain", "commented magics", "no front matter", "yaml fence"],
)
def test_markdown_has_the_fingerprint_of_its_twin(tmp_path, twin, text):
    (tmp_path / "tune.md").write_text(text)
    assert read_plan(tmp_path / "tune.md").fingerprint == twin


def test_a_run_copy_is_a_notebook_that_jupytext_does_not_pair(tmp_path, twin):
    (tmp_path / "tune.md").write_text(written_by_jupytext(formats="ipynb,md"))
    runbook = tmp_path / "tune.md"
    copy, *others = (run_copy(runbook, read_plan(runbook), {"workers": 3}, tmp_path) for _ in range(3))
    assert sorted(tmp_path.glob("*.run.ipynb")) == sorted({copy, *others})
    assert len({copy, *others}) == 3
    nbformat.validate(nbformat.read(copy, 4))
    assert read_plan(copy).fingerprint == twin
    assert "jupytext" not in copy.read_text()


def test_many_shell_fences_do_not_make_it_a_bash_notebook():
    cells = parse_markdown("```bash\nls\n```\n\n```bash\npwd\n```\n\n```python\nx = 'a\u2028b'\n```").cells
    assert [cell.source for cell in cells] == ["%%bash\nls", "%%bash\npwd", "x = 'a\u2028b'"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```\n%%step a\nx\n```", "line 1 looks like a cell"),
        ("```py\nx = 1\n```", "looks like a cell"),
        ("```{code-cell}\nx = 1\n```", "looks like a cell"),
        ("~~~python\nx = 1\n~~~", "looks like a cell"),
        ("1. Do:\n   ```python\n   x = 1\n   ```", "line 2 looks like a cell"),
        ("> ```python\n> x = 1\n> ```", "looks like a cell"),
        ("```shell\n!rm x\n```", "looks like a cell"),
        ("```text\n%%bash\nrm x\n```", "looks like a cell"),
        ("```bash\n%%step a\nrm x\n```", "looks like a cell"),
        ("Prose\n\n    %%step a\n    x", "on line 3 stands in prose"),
        ("!rm -r x", "stands in prose"),
        ("```python\n# %%step a\nx\n```", "%%step is commented out"),
        ("```python tags=[parameters]\nx = 1\n```", "tag on line 1"),
        ("```python\nx = 1", "fence on line 1 is not closed"),
        ("<!-- #region -->\n```python\nx\n```", "block on line 1 is not closed"),
        ("```python\nx = '''\n```\n\n```python\n%%step a\nx\n```", "unclosed triple quote"),
        ("---\njupyter:\n  a: b\n\n# Title", "front matter that opens on line 1 is not closed"),
        ("\n---\njupyter:\n  a: b: c\n---", "front matter, the YAML is malformed on line 4"),
        ("---\njupyter: 3\n---", "jupyter must be lines of"),
        ("---\njupytext:\n  text_representation:\n    format_name: myst\n---", "the format is myst"),
        ("---\njupyter:\n  kernelspec:\n    language: sql\n---\n# Title", "a sql notebook"),
        ("\n", "it is empty"),
    ],
)
def test_what_would_silently_not_run_is_refused(refused, tmp_path, text, cause):
    (tmp_path / "a.md").write_text(text)
    assert cause in refused("lint", "a.md")


def test_examples_stay_prose():
    text = "![a](b.png)\n\n```python .noeval\n%%step a\n```\n\n<!-- #region -->\n```py\nx\n```\n<!-- #endregion -->"
    assert {cell.type for cell in parse_markdown(text).cells} == {"markdown"}


def test_awkward_cells_are_written_so_that_they_read_back():
    prose = ["a", "---\nb", "```python\nx\n```", "c\n\n\nd", "!rm x y", "<!-- #endregion -->", "    e", "f"]
    cells = [*(Cell("markdown", text) for text in prose), Cell("raw", "r"), Cell("code", "x = '''\n```\n'''", ("t",))]
    assert parse_markdown(to_markdown(Notebook(tuple(cells)))).cells == tuple(cells)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDERS_VARIABLE, str(tmp_path))
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    return tmp_path


def test_the_folder_search_finds_markdown_and_passes_over_a_readme(folder):
    (folder / "tune.md").write_text(written_by_jupytext(), encoding="utf-16")
    (folder / "README.md").write_text(written_by_jupytext().replace("touch x", "touch y"))
    (folder / "notes.md").write_bytes(b"\xe9")
    assert locate(books.CONTRACT)[0].name == "tune.md"


def test_the_folder_search_names_the_fault_of_the_runbook_it_found(folder):
    (folder / "tune.md").write_text(written_by_jupytext() + "\n```python\n")
    with pytest.raises(BadInput, match="is not closed"):
        locate(books.CONTRACT)


def test_a_contract_that_jupytext_has_made_prose_is_pointed_out(tmp_path):
    text = written_by_jupytext().replace("```python\n%%runbook", "```yaml\n%%runbook")
    nbformat.write(jupytext.reads(text, "md"), tmp_path / "tune.ipynb")
    with pytest.raises(BadInput, match="in a yaml fence of this prose cell"):
        read_plan(tmp_path / "tune.ipynb")
