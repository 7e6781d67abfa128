"""With no extension, the kernel keeps the record that Run All is about to overwrite."""

import shutil
from pathlib import Path

import pytest

from nbgate.core.evidence.content import evidence_in
from nbgate.files import read_notebook
from support.documents import kept_files
from support.frontend import Frontend

RECORDS = sorted(Path(__file__).parents[1].glob("fixtures/v1/**/*.ipynb"))


@pytest.mark.kernel
def test_a_colleagues_record_is_kept_once_even_if_no_run_opens(world):
    record = next(path for path in RECORDS if evidence_in(read_notebook(path)))
    shutil.copy(record, world.runbook)
    code = [cell.source for cell in read_notebook(record).cells if cell.type == "code"]
    *above, contract = code[: 1 + next(i for i, source in enumerate(code) if source.startswith("%%runbook"))]
    kernel = Frontend(world)
    kernel.run_each(above)
    unsaved = kernel.run(contract.replace("title: ", "title: Unsaved "))
    (kept,) = kept_files(world)
    assert (kept.read_bytes(), str(kept) in unsaved.text) == (record.read_bytes(), True)
    assert world.home.ledger.recent_runs(1) == []
    opened = kernel.run(contract)
    assert (opened.status, kept_files(world), str(kept) in opened.text) == ("ok", [kept], True), opened.text
