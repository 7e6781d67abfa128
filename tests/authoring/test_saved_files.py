"""Files as editors and Windows save them give the same result as clean ones."""

import json
import re

import pytest

from nbgate.authoring.saving import to_markdown
from nbgate.cli.parameters import Given
from nbgate.core.errors import BadInput
from nbgate.core.runbook.notebook import parse_notebook
from nbgate.preflight import read_plan
from support import books

CELLS = [books.Prose("# Réglage"), *(type(cell)(cell.strip()) for cell in books.ONE_STEP)]
WAYS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "blank lines around": lambda text: f"\n \t\n{text}\n\n\n".encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "trailing spaces": lambda text: re.sub(
        r"(?m)^(---|```.*|jupyter:| *\".*|label: é.*|workers: 12)$", "\\1 \t", text
    ).encode(),
}
ways = pytest.mark.parametrize("save", WAYS.values(), ids=WAYS)


@pytest.fixture
def plan(tmp_path):
    return read_plan(books.save(tmp_path / "clean.ipynb", CELLS))


@ways
@pytest.mark.parametrize("suffix", [".ipynb", ".md"])
def test_a_runbook_keeps_its_fingerprint(tmp_path, plan, save, suffix):
    document = books.document(CELLS)
    text = json.dumps(document, indent=1, sort_keys=True, ensure_ascii=False)
    path = tmp_path / f"mise à jour{suffix}"
    path.write_bytes(save(to_markdown(parse_notebook(document)) if suffix == ".md" else text))
    assert read_plan(path).fingerprint == plan.fingerprint


@ways
@pytest.mark.parametrize(
    "text", ["label: été 1.10\nworkers: 12\n", '{\n\t"workers":\t12,\n\t"label": "été 1.10"\n}\n'], ids=["YAML", "JSON"]
)
def test_a_parameter_file_keeps_its_values(tmp_path, plan, save, text):
    path = tmp_path / "mes paramètres"
    path.write_bytes(save(text))
    assert Given(files=(path,)).values(plan) == {"workers": 12, "label": "été 1.10"}


def test_a_block_of_text_keeps_its_tabs(plan):
    assert Given(texts=("label: |\t\n  a\t\n  \tb\nworkers:\t3\t# c",)).values(plan) == {
        "label": "a\t\n\tb\n",
        "workers": 3,
    }


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("workers: 1\nlabel: été".encode("cp1252"), r"not UTF-8 text \(line 2\)"),
        ("workers:\xa01\nlabel: a".encode(), r"no-break space \(line 1\)"),
        (b"```yaml\nworkers: 1\n```", "Remove the ``` lines"),
        (b"label:\n\t- a", "Indent with spaces"),
        (b"\r\n", "the file is empty"),
    ],
)
def test_an_unreadable_parameter_file_is_refused_with_its_cause(tmp_path, plan, data, cause):
    (tmp_path / "p.yaml").write_bytes(data)
    with pytest.raises(BadInput, match=cause):
        Given(files=(tmp_path / "p.yaml",)).values(plan)
