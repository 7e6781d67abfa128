import json
import os
import shutil
from datetime import timedelta
from pathlib import Path

import msgspec
import nbformat
import pytest
from msgspec import structs
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from nbgate.audit import trust
from nbgate.audit.comparison import compare
from nbgate.audit.verify import verify
from nbgate.core.errors import BadInput
from nbgate.core.evidence import dsse, seal
from nbgate.core.evidence.content import EVIDENCE_MIME, cell_digest
from nbgate.core.limits import LIMITS
from nbgate.core.model import events as ev
from nbgate.core.model.journal import Chain
from nbgate.core.model.records import Requirement, Window
from nbgate.core.policy.windows import DAYS
from nbgate.core.runbook.notebook import parse_notebook
from nbgate.runs.home import Home
from support import books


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
        (lambda cells: cells.pop(10), 20, "dropped cell", 11),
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


@pytest.mark.parametrize("version", ["3", "10"])
def test_evidence_of_a_later_format_is_refused_by_name(done, record, version):
    evidence(record)["version"] = version
    with pytest.raises(BadInput, match=f"format {version}, which needs a newer nbgate"):
        checked(done, record)


def signed_after(change, done, record):
    """The record with each event changed, or dropped for None, and sealed again by the runner."""
    predicate = seal.unseal(evidence(record)["seal"])
    old, new, lines = Chain(predicate.run), Chain(predicate.run), []
    for entry in [old.follow(line.encode()) for line in evidence(record)["journal"]]:
        if event := change(entry.event):
            lines.append(new.line_for(event, entry.at))
            new.follow(lines[-1])
    forged = msgspec.structs.replace(predicate, head=new.head, events=new.length)
    evidence(record).update(journal=[line.decode() for line in lines], seal=seal.sign(forged, done.home.key))
    return record


def test_a_well_signed_record_of_a_step_without_a_grant_fails(done, record):
    signed_after(lambda event: None if isinstance(event, ev.Decided | ev.Claimed) else event, done, record)
    assert checked(done, record) == (20, [("rule", None)])


def test_another_home_needs_to_be_told_whom_to_trust(done, tmp_path):
    elsewhere = done.env | {"NBGATE_HOME": str(tmp_path / "auditor")}
    assert done.cli("verify", "out.ipynb", env=elsewhere).code == 21
    line = done.cli("key").out
    signers = tmp_path / "signers"
    signers.write_text(f"# runners\n{line}")
    assert done.cli("verify", "out.ipynb", "--trust", signers, env=elsewhere).code == 0
    assert not (tmp_path / "auditor").exists()
    for options in ('namespaces="git"', 'namespaces="nbgate-seal",valid-before="20200101"'):
        signers.write_text(line.replace('namespaces="nbgate-seal"', options))
        assert done.cli("verify", "out.ipynb", "--trust", signers).code == 21


@pytest.mark.parametrize("line", ["", "approver {}", 'approver namespaces="nbgate" {}', 'approver namespaces="*" {}'])
def test_a_record_signed_again_is_not_trusted_even_by_an_approver(done, record, tmp_path, line):
    key, forged, signers = Home(tmp_path).key, tmp_path / "forged.ipynb", tmp_path / "signers"
    predicate = msgspec.structs.replace(seal.unseal(evidence(record)["seal"]), signer=dsse.public_key(key))
    evidence(record)["seal"] = seal.sign(predicate, key)
    forged.write_text(json.dumps(record))
    shutil.copy(done.folder / "out.DONE.md", tmp_path / "forged.DONE.md")
    signers.write_text(done.cli("key").out + line.format(dsse.public_key(key)))
    assert checked(done, record) == (21, [("signer", None)])
    for command in (["verify"], ["check", "completion"]):
        assert [done.cli(*command, path, "--trust", signers).code for path in ("out.ipynb", forged)] == [0, 21]


def test_a_date_in_the_trusted_file_is_utc_wherever_the_auditor_is(done, record, tmp_path):
    after = seal.unseal(evidence(record)["seal"]).sealed + timedelta(hours=1)
    line = done.cli("key").out.replace("namespaces", f'valid-before="{after:%Y%m%d%H%M}",namespaces')
    (tmp_path / "signers").write_text(line)
    east = done.env | {"TZ": "XXX-9"}
    assert done.call("nbgate", "verify", "out.ipynb", "--trust", tmp_path / "signers", env=east).code == 0


def test_saving_again_changes_nothing(done, record):
    node = nbformat.reads(json.dumps(record), 4)
    node.cells.append(nbformat.v4.new_code_cell(""))
    assert checked(done, json.loads(nbformat.writes(node).replace("\n", "\r\n"))) == (0, [])


def test_a_dropped_cell_and_an_added_one_elsewhere_are_not_taken_for_an_edit(done, record):
    record["cells"].pop(4)
    record["cells"].append({"cell_type": "code", "source": "print(1)"})
    assert checked(done, record) == (20, [("dropped cell", 5), ("unsealed cell", 14)])


def test_papermills_notice_is_no_part_of_a_run_that_is_done(done, record, records):
    record["cells"].insert(0, json.loads(records.paths["papermill"].read_text())["cells"][0])
    assert checked(done, record) == (21, [("unsealed cell", 1)])


def test_a_well_signed_time_with_no_zone_is_no_fault(done, record):
    def change(event):
        naive = isinstance(event, ev.Decided)
        return msgspec.structs.replace(event, at=event.at.replace(tzinfo=None)) if naive else event

    assert checked(done, signed_after(change, done, record)) == (20, [("rule", None)])


@pytest.mark.parametrize(
    "window", [("w", (), "00:00", "01:00", "UTC"), ("w", DAYS, "soon", "01:00", "UTC"), ("w", DAYS, "", "", "../x")]
)
def test_a_well_signed_window_that_makes_no_sense_is_no_fault(done, record, window):
    def change(event):
        if isinstance(event, ev.Requested):
            return ev.Requested(change(event.request))
        holds_one = hasattr(event, "requirement")
        return (
            msgspec.structs.replace(event, requirement=Requirement(windows=(Window(*window),))) if holds_one else event
        )

    assert checked(done, signed_after(change, done, record)) == (20, [("rule", None)])


def test_a_look_around_cell_that_is_moved_or_deleted_gets_a_note(records, tmp_path):
    record = json.loads(records.paths["browser"].read_text())
    record["cells"].insert(0, record["cells"].pop(6))
    record["cells"].pop(7)
    (tmp_path / "tidied.ipynb").write_text(json.dumps(record))
    told = records.cli("verify", tmp_path / "tidied.ipynb", records.paths["browser"], "--json")
    assert told.code == 0
    assert [[note["cell"] for note in one["notes"]] for one in told.json["results"]] == [[1, None], []]
    assert "note: cell 1: the record has this cell outside the plan at another place" in told.err
    assert "is not in this copy" in told.err


def test_one_bad_file_does_not_stop_a_folder(done, record, tmp_path):
    good = done.folder / "out.ipynb"
    for name in ("z/deeper/good.ipynb", ".ipynb_checkpoints/old.ipynb"):
        (tmp_path / name).parent.mkdir(parents=True)
        shutil.copy(good, tmp_path / name)
    (tmp_path / "._good.ipynb").write_bytes(b"\0\5\26\7")
    (tmp_path / "z/loop").symlink_to(tmp_path)
    (tmp_path / "cut.ipynb").write_bytes(good.read_bytes()[:5000])
    (tmp_path / "deep.ipynb").write_text("[" * 200_000)
    with (tmp_path / "huge.ipynb").open("wb") as huge:
        huge.truncate(LIMITS.notebook_bytes + 1)
    os.mkfifo(tmp_path / "pipe.ipynb")
    record["cells"][7]["outputs"][1]["data"]["application/json"] = "HERE"
    (tmp_path / "nested.ipynb").write_text(json.dumps(record).replace('"HERE"', '{"a":' * 900 + "1" + "}" * 900))
    told = done.cli("verify", tmp_path, "--json")
    said = {one["notebook"].rpartition("/")[2]: f"{one['verdict']}: {one['reason']}" for one in told.json["results"]}
    expected = {
        "cut.ipynb": "not valid JSON",
        "deep.ipynb": "nested too deeply",
        "huge.ipynb": "larger than the limit",
        "nested.ipynb": "altered: cell 8",
        "pipe.ipynb": "not a regular file",
        "good.ipynb": "authentic",
    }
    assert (told.code, list(said), len(told.json["results"])) == (20, list(expected), 6)
    assert all(words in said[name] for name, words in expected.items()), said
    assert "6 checked: 4 unreadable, 1 altered, 1 authentic." in told.err


def test_an_empty_folder_is_no_pass(done, tmp_path):
    told = done.cli("verify", "out.ipynb", tmp_path)
    assert told.code == 2
    assert "holds no notebook" in told.out


def test_verifying_runs_nothing_and_loads_nothing_heavy(done, record, tmp_path):
    record["cells"][4]["source"] = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (tmp_path / "trap.ipynb").write_text(json.dumps(record))
    told = done.call("nbgate", "verify", tmp_path, env=done.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in told.err.splitlines()}
    assert (told.code, (tmp_path / "ran").exists()) == (20, False)
    assert "nbgate.audit.verify" in loaded
    assert not loaded & {"IPython", "jupyter_client", "nbformat", "pandas"}


@pytest.mark.parametrize(("outputs", "verdict"), [([], "authentic"), (["NOTED"], "unsealed cells")])
def test_a_command_that_run_all_never_reached_is_only_noted(world, outputs, verdict):
    world.save(books.ONE_STEP)
    path = Path(world.apply("-o", "done.ipynb").json["notebook"])
    notebook = json.loads(path.read_text())
    (cell,) = books.document(["%nbgate new --ticket 1"])["cells"]
    shown = [{"output_type": "stream", "name": "stdout", "text": text} for text in outputs]
    notebook["cells"].append(cell | {"id": "added", "outputs": shown})
    path.write_text(json.dumps(notebook))
    assert world.verify(path).verdict == verdict


@pytest.mark.parametrize(
    ("passed", "notes"),
    [
        (new_code_cell("%%rollback first\nundo()"), []),
        (new_markdown_cell("That is all."), []),
        (new_code_cell("limit = 3"), ["cell 2: the record has this cell outside the plan at another place"]),
    ],
)
def test_a_look_around_cell_may_stand_on_either_side_of_prose_or_an_unused_rollback(passed, notes):
    page = parse_notebook(json.loads(json.dumps(new_notebook(cells=[passed, new_code_cell("%nbgate status")]))))
    planned, command = map(cell_digest, page.cells)
    found, noted = compare(page, [structs.replace(command, extra=True), planned], [], failed=False)
    assert (found, list(map(str, noted))) == ([], notes)
