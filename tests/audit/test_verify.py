import json

import msgspec
import nbformat
import pytest

from nbgate.audit import trust
from nbgate.audit.verify import verify
from nbgate.core import seal
from nbgate.core.content import EVIDENCE_MIME
from nbgate.core.journal import Chain
from nbgate.core.notebook import parse_notebook
from nbgate.runs.home import Home


def evidence(record):
    return record["cells"][-2]["outputs"][-1]["data"][EVIDENCE_MIME]


def checked(done, record):
    result = verify(parse_notebook(record), trust.own_signer(done.home))
    return result.exit(), [(difference.kind, difference.cell) for difference in result.differences]


def swap(items, a, b):
    items[a], items[b] = items[b], items[a]


@pytest.mark.parametrize(
    ("alter", "code", "kind", "cell"),
    [
        (lambda cells: cells[0].update(source="# Other"), 20, "prose", 1),
        (lambda cells: cells[3].update(source="# Parameters\nworkers = 4\n"), 20, "source", 4),
        (lambda cells: cells[7]["outputs"][0].update(text="lying\n"), 20, "output", 8),
        (lambda cells: cells[8]["outputs"][0]["data"].update({"text/html": "<b>fine</b>"}), 20, "card", 9),
        (lambda cells: cells[7]["outputs"].pop(), 20, "dropped output", 8),
        (lambda cells: cells[10]["outputs"].append(cells[7]["outputs"][0]), 20, "added output", 11),
        (lambda cells: cells.pop(10), 20, "dropped cell", None),
        (lambda cells: swap(cells, 5, 6), 20, "order", 6),
        (
            lambda cells: cells.append({"cell_type": "markdown", "source": "Approved by the board"}),
            21,
            "unsealed cell",
            15,
        ),
        (lambda cells: [cell.update(outputs=[]) for cell in cells], 20, "no evidence", None),
    ],
)
def test_an_alteration_is_named(done, record, alter, code, kind, cell):
    alter(record["cells"])
    assert checked(done, record) == (code, [(kind, cell)])


def test_a_changed_or_dropped_event_shows(done, record):
    journal = evidence(record)["journal"]
    for position in range(len(journal)):
        for lines in ([journal[position].replace('"at":"2', '"at":"3')], []):
            evidence(record)["journal"] = [*journal[:position], *lines, *journal[position + 1 :]]
            assert checked(done, record) == (20, [("event", None)])


def test_a_well_signed_record_of_a_step_without_a_grant_fails(done, record):
    predicate = seal.unseal(evidence(record)["seal"])
    old, new, lines = Chain(predicate.run), Chain(predicate.run), []
    for entry in [old.follow(line.encode()) for line in evidence(record)["journal"]]:
        if type(entry.event).__name__ not in ("Decided", "Claimed"):
            lines.append(new.line_for(entry.event, entry.at))
            new.follow(lines[-1])
    forged = msgspec.structs.replace(predicate, head=new.head, events=new.length)
    evidence(record).update(journal=[line.decode() for line in lines], seal=seal.sign(forged, done.home.key))
    assert checked(done, record) == (20, [("rule", None)])


def test_another_home_needs_to_be_told_whom_to_trust(done, tmp_path):
    elsewhere = done.env | {"NBGATE_HOME": str(tmp_path / "auditor")}
    assert done.cli("verify", "out.ipynb", env=elsewhere).code == 21
    line = done.cli("key").out
    signers = tmp_path / "signers"
    signers.write_text(f"# runners\n{line}")
    assert done.cli("verify", "out.ipynb", "--trust", signers, env=elsewhere).code == 0
    assert not (tmp_path / "auditor").exists()
    for options in ('namespaces="git"', 'valid-before="20200101"'):
        signers.write_text(line.replace(" ", f" {options} ", 1))
        assert done.cli("verify", "out.ipynb", "--trust", signers).code == 21


def test_a_record_signed_again_with_another_key_is_not_trusted(done, record, tmp_path):
    key = Home(tmp_path).key
    predicate = msgspec.structs.replace(seal.unseal(evidence(record)["seal"]), signer=seal.public_key(key))
    evidence(record)["seal"] = seal.sign(predicate, key)
    assert checked(done, record) == (21, [("signer", None)])


def test_saving_again_changes_nothing(done, record):
    node = nbformat.reads(json.dumps(record), 4)
    node.cells.append(nbformat.v4.new_code_cell(""))
    assert checked(done, json.loads(nbformat.writes(node).replace("\n", "\r\n"))) == (0, [])
