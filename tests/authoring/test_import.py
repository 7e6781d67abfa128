import json
from pathlib import Path

import nbformat
import pytest

from nbgate.core.runbook.lint import lint
from nbgate.files import read_notebook, to_python
from nbgate.rules import builtin_rules
from support import books
from support.books import Parameters, Prose

SAMPLES = Path(__file__).parents[3] / "shared" / "inputs" / "notebooks"


@pytest.fixture
def imported(nbgate, tmp_path):
    """Import cells or a document. Returns the draft's plan and what was printed."""

    def call(given, output="draft.ipynb"):
        source = tmp_path / "Old Notes.ipynb"
        source.write_text(text := json.dumps(books.document(given) if isinstance(given, list) else given))
        done = nbgate("import", source.name, "-o", output)
        assert (done.code, source.read_text()) == (0, text), done.text
        if output.endswith(".ipynb"):
            assert not list(nbformat.validator.iter_validate(json.loads((tmp_path / output).read_text())))
        return lint(read_notebook(tmp_path / output), to_python, builtin_rules())[0], done.out

    return call


def sources(plan):
    return [cell.source for cell in plan.notebook.cells]


def test_changing_cells_become_steps_and_the_proof_is_left_to_the_author(imported, tmp_path):
    cells = [Prose("# Web: *restart*"), "!ls", Prose("## 2. Make a mark"), "!touch mark", "!touch b", "!touch b"]
    plan, said = imported(cells)
    assert (plan.contract.id, plan.contract.title) == ("old-notes", "Web: restart")
    assert list(plan.steps) == ["make-a-mark", "touch-b", "touch-b-2"]
    assert "!ls" in sources(plan)
    assert not any(step.verifies or step.rollback or step.cell.header.irreversible for step in plan.steps.values())
    assert "cell 6: error: Nothing proves step make-a-mark" in said
    assert not (tmp_path / "mark").exists()


def test_a_call_to_a_helper_is_the_step_and_its_definition_is_not(imported):
    helper = "import subprocess\ndef run(line):\n    subprocess.run(line, shell=True)"
    plan, _ = imported([helper, "run('rm -r old')"])
    assert [step.cell.body for step in plan.steps.values()] == ["run('rm -r old')"]


def test_an_unknown_program_is_a_step_that_may_be_downgraded(imported):
    plan, said = imported(["%%bash\nfrobnicate now"])
    assert [step.cell.body for step in plan.steps.values()] == ["%%bash\nfrobnicate now"]
    assert "%%observe" in said


def test_python_2_stays_and_is_listed(imported):
    plan, said = imported(books.document(['print "hi"'], kernelspec={"name": "python2", "display_name": "2"}))
    assert sources(plan)[-1] == 'print "hi"'
    assert "not valid Python 3" in said
    assert "The kernel was python2" in said
    assert plan.notebook.setting("kernelspec", "name") == "python3"


def test_parameters_move_up_and_the_rest_stays_in_place(imported):
    cell = "# é\nhosts: List[str] = ['é']  # where\nhome = os.getcwd()\n!ls\nearly = 2\nn = 1\nn = 3"
    plan, said = imported(["import os\nearly = 1", Parameters(cell), Parameters("z = 0")])
    assert sources(plan)[1] == "# é\nhosts = ['é']  # where\nn = 1\nz = 0"
    assert sources(plan)[3:] == ["import os\nearly = 1", "home = os.getcwd()\n!ls\nearly = 2\nn = 3"]
    assert "Dropped the annotation `List[str]` of hosts" in said
    assert "0 errors" in said


def test_format_faults_are_repaired_and_listed_and_no_output_survives(imported, tmp_path):
    document = books.document([Prose("a"), "1", "2", "3", "token = 'hunter2'", "!rm x"], papermill={"p": "hunter2"})
    a, b, c, d, injected, skipped = document["cells"]
    a["outputs"] = []
    del a["id"]
    b["outputs"] = [{"output_type": "stream", "name": "stdout", "text": {"hunter2": 1}}]
    c["id"], d["id"] = b["id"], "not valid!"
    d["metadata"]["tags"] = ["raises-exception", "mine"]
    injected["metadata"]["tags"] = ["injected-parameters"]
    skipped["metadata"]["tags"] = ["skip-execution"]
    plan, said = imported(document)
    for listed in (
        "missing in cell 1",
        "repeated in cell 3",
        "invalid in cell 4",
        "'outputs' was unexpected",
        "It set token",
    ):
        assert listed in said
    assert "hunter2" not in said + (tmp_path / "draft.ipynb").read_text()
    assert [(cell.type, cell.tags) for cell in plan.notebook.cells[-2:]] == [("code", ("mine",)), ("raw", ())]


def test_a_cell_of_no_known_type_keeps_its_text(imported):
    plan, said = imported({"nbformat": 4, "cells": [{"cell_type": None, "source": "keep me"}]})
    assert (plan.notebook.cells[-1].type, sources(plan)[-1]) == ("raw", "keep me")
    assert "is unknown" in said


def test_format_3(imported):
    cells = [{"cell_type": "heading", "level": 1, "source": ["Old"]}, {"cell_type": "code", "input": ["a = 1\n", "a"]}]
    plan, said = imported({"nbformat": 3, "nbformat_minor": 0, "metadata": {}, "worksheets": [{"cells": cells}]})
    assert (plan.contract.title, sources(plan)[-1]) == ("Old", "a = 1\na")
    assert "from notebook format 3" in said


def test_both_formats_give_the_same_draft(imported):
    cells = [Prose("# T\n"), Prose("```python\nx\n```"), Parameters("a = 1\n"), "", "\n%%bash\ntouch x\n"]
    assert imported(cells)[0].fingerprint == imported(cells, "draft.md")[0].fingerprint


@pytest.mark.parametrize(
    ("document", "output", "cause"),
    [
        (books.document(["1"], kernelspec={"name": "powershell"}), "b.ipynb", "a powershell notebook"),
        (books.document(["1"], kernelspec={"name": "SQL", "language": "sql"}), "b.md", "a sql notebook"),
        (books.document(books.ONE_STEP), "b.ipynb", "a runbook already"),
        (books.document(["1"]), "a.ipynb", "exists already"),
        (books.document(["1"]), "b.txt", "neither .ipynb nor .md"),
        (books.document(["1"]), "nowhere/b.md", "No such file"),
        ({"nbformat": 9}, "b.md", "format 9"),
        ({"nbformat": 3, "worksheets": 1}, "b.md", "too malformed"),
        ({"nbformat": 4, "cells": [{"cell_type": "code", "source": 5}]}, "b.md", "cell 1 is malformed"),
        ([], "b.md", "not a notebook"),
    ],
)
def test_refusals(refused, tmp_path, document, output, cause):
    (tmp_path / "a.ipynb").write_text(json.dumps(document))
    assert cause in refused("import", "a.ipynb", "-o", output)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the sample notebooks are not beside the project")
@pytest.mark.parametrize("sample", sorted(SAMPLES.rglob("*.ipynb")), ids=lambda path: path.stem)
def test_a_real_notebook_imports_or_is_refused_with_its_cause(nbgate, tmp_path, sample):
    done = nbgate("import", sample, "-o", "draft.ipynb", "--json")
    if done.code:
        assert (done.code, list(tmp_path.iterdir())) == (2, [])
        assert "cannot be imported: " in done.json["reason"]
    else:
        assert not list(nbformat.validator.iter_validate(json.loads((tmp_path / "draft.ipynb").read_text())))
        assert nbgate("import", sample, "-o", "draft.md").code == 0
