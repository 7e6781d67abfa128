import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from nbgate import audit
from nbgate.core.errors import BadInput
from support.history import TICKET, history  # noqa: F401

# ruff: noqa: F811

REPOSITORY = Path(__file__).parents[2]


def test_the_tables_tell_what_ran_who_approved_and_what_was_checked(history):
    runs, steps, approvals, checks = audit.load()
    assert list(runs.run) == list(history.ids.values())
    assert runs.ticket[0] == TICKET
    assert runs.ticket.isna().sum() == 1
    taken = steps.dropna(subset="started")
    assert list(zip(taken.step, taken.status, strict=True)) == [("first", "verified"), ("only", "failed")]
    assert (taken.approved_at < taken.started).all()
    assert taken["diff"].iloc[0] == ("~ conf.workers: 2 → 8",)
    assert list(approvals[approvals.spent].by) == ["approver", "operator"]
    assert list(approvals[approvals.verdict == "rejected"].run) == [history.ids["rejected"]]
    assert list(checks[checks.phase == "in place"].passed) == [True, False]


def test_files_give_what_the_ledger_gives(history):
    for table in (audit.steps, audit.checks):
        given = [table(source) for source in (None, "evidence", [history.file(name) for name in history.ids])]
        first, *rest = [
            one.drop(columns=["file", "evidence"]).sort_values("run", kind="stable", ignore_index=True) for one in given
        ]
        for other in rest:
            pd.testing.assert_frame_equal(first, other)


def test_columns_and_dtypes_are_the_same_when_empty_and_are_documented(history):
    Path("empty").mkdir()
    page = (REPOSITORY / "docs" / "register.md").read_text()
    for empty, full in zip(audit.load("empty"), audit.load(), strict=True):
        assert empty.empty
        assert not full.empty
        pd.testing.assert_series_equal(empty.dtypes, full.dtypes)
        assert [name for name in full if f"`{name}`" not in page] == []


def test_an_altered_file_is_a_row_of_runs_and_of_nothing_else(history):
    path = history.file("done")
    path.write_text(path.read_text().replace("# Tune", "# Tuned"))
    assert list(audit.runs(path).evidence) == ["altered"]
    assert audit.approvals(path).empty


def test_the_sample_is_the_command_s(history):
    drawn = history.rows("--sample", 2, "--seed", 7).values()
    assert list(audit.sample(audit.runs(), 2, seed=7).run) == [row["run"] for row in drawn]


@pytest.mark.parametrize("arguments", [{"source": "nowhere"}, {"home": "nowhere"}, {"trust": "signers"}])
def test_bad_input_is_explained(history, arguments):
    with pytest.raises(BadInput, match=r"nowhere|trust"):
        audit.runs(**arguments)


def test_the_commands_do_not_load_pandas():
    code = "import sys, nbgate.cli.verify, nbgate.cli.register; print({'pandas', 'openpyxl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.kernel
def test_the_auditor_s_notebook_runs(history, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(history.root / "ipython"))
    notebook = nbformat.read(REPOSITORY / "examples" / "audit.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": str(history.root)}}).execute()
    shown = {cell.id: str(cell.outputs) for cell in notebook.cells if cell.cell_type == "code"}
    assert "accepted drift" in shown["exceptions"]
    assert history.ids["rejected"] in shown["denied"]
    assert history.ids["done"] in shown["sample"]
