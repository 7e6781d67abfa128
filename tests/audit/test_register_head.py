import base64
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from msgspec import structs

from nbgate.core.evidence import dsse, seal
from nbgate.core.evidence.content import EVIDENCE_MIME
from support.history import history  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def signed(history):
    assert history.register("--head-out", "head.json").code == 0
    return history


def gaps(history, *arguments):
    answer = history.register(*arguments, "--head", "head.json", "--json").json
    found = [(gap["kind"], history.name(gap["run"])) for gap in answer["completeness"]["gaps"]]
    assert answer["exit"] == (20 if found else 0)
    return found


def edit_ledger(history, *statements):
    with closing(sqlite3.connect(history.home.path / "ledger.sqlite")) as database, database:
        for statement in statements:
            database.execute(statement.format(**history.ids))


def test_a_whole_folder_is_complete_for_someone_who_has_only_the_key(signed, monkeypatch):
    Path("signers").write_text(signed.cli("key").out)
    monkeypatch.setenv("NBGATE_HOME", "elsewhere")
    assert gaps(signed, "evidence", "--trust", "signers") == []
    assert signed.register("evidence", "--head", "head.json").code == 21
    assert signed.register("evidence").code == 21
    assert not Path("elsewhere").exists()


@pytest.mark.parametrize("name", ["rejected", "done", "failed"])
def test_a_missing_run_shows_the_first_and_the_last_included(signed, name):
    signed.file(name).unlink()
    assert gaps(signed, "evidence") == [("missing", name)]
    signed.register("evidence", "--head", "head.json", "-o", "out.html")
    assert "1 gap against the head" in Path("out.html").read_text()


def test_an_altered_file_does_not_stand_for_its_run(signed):
    signed.file("done").write_text(signed.file("done").read_text().replace("# Tune", "# Tuned"))
    assert gaps(signed, "evidence") == [("missing", "done")]


def test_a_repeated_run_shows(signed):
    shutil.copy(signed.file("done"), "evidence/again.ipynb")
    assert gaps(signed, "evidence") == [("repeated", "done")]


def test_an_earlier_seal_is_stale_and_a_later_one_is_not(signed):
    signed.cli("close", signed.ids["failed"], "--reason", "Mended by hand")
    assert gaps(signed, "home/runs") == []
    signed.register("--head-out", "head.json")
    assert gaps(signed, "evidence") == [("stale", "failed")]


def test_another_ledger_s_run_is_foreign_even_under_the_same_key(signed, record):
    evidence, key = record["cells"][-2]["outputs"][-1]["data"][EVIDENCE_MIME], signed.home.key
    predicate = structs.replace(seal.unseal(evidence["seal"]), signer=dsse.public_key(key))
    evidence["seal"] = seal.sign(predicate, key)
    Path("evidence/other.ipynb").write_text(json.dumps(record))
    assert signed.cli("verify", "evidence").code == 0
    assert gaps(signed, "evidence") == [("foreign", predicate.run)]


def test_signing_a_head_brings_this_home_s_copies_up_to_the_ledger(history):
    history.cli("close", history.ids["failed"], "--reason", "Mended by hand")
    shutil.copy(history.file("failed"), history.home.copy_path(history.ids["failed"], "break"))
    shutil.rmtree(history.home.path / "runs" / history.ids["done"])
    assert history.register("--head-out", "head.json").code == 0
    assert gaps(history, "home/runs") == []


def test_period_and_runbook_narrow_the_check_and_nothing_else_does(signed):
    signed.file("failed").unlink()
    assert gaps(signed, "evidence", "--runbook", "tune") == []
    assert gaps(signed, "evidence", "--until", signed.rows()["drifted"]["opened"]) == []
    assert gaps(signed, "evidence", "--status", "DONE", "--sample", 1, "--seed", 1) == [("missing", "failed")]
    assert "ends after the head" in signed.register("evidence", "--head", "head.json", "--until", "9999-01-01").out


def test_a_ledger_that_lost_its_last_run_fails_against_an_earlier_head(signed):
    assert gaps(signed) == []
    edit_ledger(signed, "DELETE FROM runs WHERE id = '{failed}'", "DELETE FROM seals WHERE run = '{failed}'")
    assert gaps(signed) == [("missing", "failed")]


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM seals WHERE number = 2",
        "DELETE FROM runs WHERE id = '{done}'",
        "DELETE FROM events WHERE journal = '{done}' AND seq > 3",
        "UPDATE events SET line = x'7b' WHERE journal = '{done}' AND seq = 3",
    ],
)
def test_no_head_is_signed_over_a_damaged_ledger(history, damage):
    edit_ledger(history, damage)
    done = history.register("--head-out", "head.json")
    assert (done.code, Path("head.json").exists()) == (20, False)
    assert history.ids["failed"] in done.out


def test_the_head_is_a_dsse_envelope_that_cannot_be_edited(signed):
    envelope = json.loads(Path("head.json").read_text())
    payload, kind = base64.b64decode(envelope["payload"]), envelope["payloadType"].encode()
    head = json.loads(payload)
    message = b" ".join([b"DSSEv1", b"%d" % len(kind), kind, b"%d" % len(payload), payload])
    load_ssh_public_key(head["signer"].encode()).verify(base64.b64decode(envelope["signatures"][0]["sig"]), message)
    edits = [({"runs": head["runs"][:-1]}, 20, "was changed"), ({"signer": "x"}, 20, "was changed")]
    for edit, code, text in [*edits, ({"version": 2}, 2, "newer nbgate")]:
        envelope["payload"] = base64.b64encode(json.dumps(head | edit).encode()).decode()
        Path("head.json").write_text(json.dumps(envelope))
        done = signed.register("evidence", "--head", "head.json")
        assert (done.code, text in done.err) == (code, True)
