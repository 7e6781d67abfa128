import csv
import hashlib
import json
import os
from dataclasses import fields, replace
from datetime import UTC, date, datetime, timedelta
from html.parser import HTMLParser
from pathlib import Path

import openpyxl
import pytest
from msgspec import structs

from nbgate import audit
from nbgate.audit import charts, overview, rows, spreadsheets
from nbgate.audit.completeness import Completeness, Gap, GapKind
from nbgate.audit.register import Register
from nbgate.audit.selection import Selection, draw
from nbgate.core.evidence import dsse, seal
from nbgate.core.evidence.content import EVIDENCE_MIME, cell_digest
from nbgate.core.model import events as ev
from nbgate.core.model.journal import Chain
from nbgate.core.runbook.notebook import Cell, Notebook, to_bytes
from nbgate.ledger.sqlite import SqliteLedger
from support import books, simulator
from support.history import TICKET, history  # noqa: F401

# ruff: noqa: F811

ALL = ["rejected", "planned", "drifted", "done", "failed"]


def test_every_attempt_is_listed_with_who_when_and_its_exceptions(history):
    listed = history.rows()
    assert list(listed) == ALL
    done = listed["done"]
    assert (done["ticket"], done["requester"], done["approvers"]) == ("CHG-1", "operator", ["approver"])
    assert (done["status"], done["disposition"], done["kind"], done["parent"]) == ("DONE", "applied", "run", None)
    assert done["approved_at"][0] < done["opened"] < done["started"] < done["stopped"]
    assert listed["drifted"]["spent_by"] == done["run"]
    assert listed["planned"]["decision"] == "void after drift"
    assert {name: row["exceptions"] for name, row in listed.items() if row["exceptions"]} == {
        "done": ["accepted drift"],
        "failed": ["self-approved", "unresolved", "failed verification"],
    }


def test_a_rejection_after_the_run_stopped_is_in_the_ledger_and_in_the_folder(history):
    row = history.rows()["rejected"]
    assert (row["status"], row["decision"], row["denied_by"]) == ("AWAITING_APPROVAL", "rejected", "approver")
    assert history.rows(history.folder)["rejected"]["decision"] == "rejected"


def test_so_do_an_expiry_and_a_revocation(world, monkeypatch):
    world.save(books.ONE_STEP)
    request = world.run().json["request"]
    with monkeypatch.context() as later:
        later.setattr(SqliteLedger, "now", lambda _: datetime.now(UTC) + timedelta(days=2))
        assert list(audit.runs(home=world.home.path).decision) == ["expired"]
    world.decide("revoked", world.approve(request))
    assert list(audit.runs(home=world.home.path).decision) == ["revoked"]


def test_an_abandoned_run_is_no_longer_unresolved(history):
    assert history.cli("close", history.ids["failed"], "--reason", "Mended by hand").code == 0
    (row,) = history.rows("--status", "abandoned").values()
    assert "unresolved" not in row["exceptions"]
    assert row["reason"] == f"Closed by {row['closed_by']}: Mended by hand"


def test_a_rollback_names_its_parent_and_makes_the_earlier_file_stale(records, tmp_path):
    head = ("--head", tmp_path / "head.json")
    first, undo = records.cli("register", "--json", "--head-out", head[1]).json["runs"][:2]
    assert [(row["kind"], row["parent"], row["disposition"]) for row in (first, undo)] == [
        ("run", None, "rolled back"),
        ("rollback", first["run"], "rolled back"),
    ]
    assert records.cli("register", records.home.path / "runs", *head).code == 0
    kept = records.cli("register", records.paths["blocked"], *head).out
    assert f"STALE {first['run']}" in kept
    assert f"MISSING {undo['run']}" in kept


def test_a_record_with_an_impossible_time_does_not_stop_the_folder(history):
    chain, key = Chain(simulator.RUN), history.home.key
    lines, at = [], datetime.fromisoformat("0001-01-01T00:00+05:00")
    for event in (simulator.opened(), ev.Stopped(ev.Route.AWAITING_APPROVAL)):
        lines.append(chain.line_for(event, at).decode())
        chain.follow(lines[-1].encode())
    output = {"output_type": "display_data", "metadata": {}, "data": {EVIDENCE_MIME: {}}}
    cell = Cell("code", "pass", outputs=(output,))
    state = (ev.Route.AWAITING_APPROVAL, ev.Disposition.NOT_STARTED, 2, chain.head, (cell_digest(cell),))
    predicate = seal.Predicate(simulator.RUN, "L-1", 1, "", simulator.START, *state, dsse.public_key(key))
    output["data"][EVIDENCE_MIME] = {"version": "1", "journal": lines, "seal": seal.sign(predicate, key)}
    (history.folder / "ancient.ipynb").write_bytes(to_bytes(Notebook((cell,))))
    assert history.register(history.folder, "-o", "out.html").code == 20
    listed = history.rows(history.folder)
    assert (list(listed), listed[simulator.RUN]["status"]) == ([*ALL, simulator.RUN], None)


def test_a_deviation_is_flagged_and_a_dead_kernel_s_run_is_sealed(world, opened):
    kernel = opened(books.ONE_STEP)
    kernel.approve_step("write('by hand', read())")
    (live,) = world.cli("register", "--json", "--head-out", "head.json").json["runs"]
    assert (live["status"], live["seal"], live["exceptions"]) == ("open", None, ["self-approved", "deviation"])
    kernel.manager.shutdown_kernel(now=True)
    world.cleanups[-1] = kernel.client.stop_channels
    answer = world.cli("register", "--json", "--head", "head.json").json
    assert (answer["exit"], answer["runs"][0]["status"]) == (0, "BLOCKED")
    assert "cannot vouch for 1 run" in answer["completeness"]["notes"][0]
    assert world.verify().verdict == "authentic"


def test_an_emergency_is_flagged():
    opened = structs.replace(simulator.opened(), brief=structs.replace(simulator.BRIEF, emergency="Outage"))
    assert rows.exceptions(simulator.replay({"open": opened})) == ["emergency"]


def test_a_later_run_that_resolves_the_chain_clears_the_flag():
    events = dict(list(simulator.events().items())[:5])
    events |= {"fail": ev.Failed(ev.Cause.STEP, "no"), "end": ev.Ended(simulator.REQUEST, ev.Ending.FROZEN)}
    events["stop"] = ev.Stopped(ev.Route.BLOCKED)
    assert "unresolved" in rows.exceptions(simulator.replay(events))
    events["link"] = ev.Linked("R-2", ev.RunKind.ROLLBACK, ev.Route.DONE, ev.Disposition.ROLLED_BACK, False)
    assert "unresolved" not in rows.exceptions(simulator.replay(events))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--runbook br*", ["failed"]),
        ("--runbook br* --runbook tune", ALL),
        ("--person APPROVER", ALL[:4]),
        ("--person approver --status applied", ["done"]),
        ("--status rejected --status blocked", ["rejected", "failed"]),
        ("--status awaiting-approval", ALL[:3]),
        ("--until 2001-01-01", []),
        ("--since 0001-01-01 --until 9999-12-31", ALL),
    ],
)
def test_filters(history, options, expected):
    assert list(history.rows(*options.split())) == expected


def test_a_period_includes_both_ends_in_any_zone(history):
    opened = datetime.fromisoformat(history.rows()["done"]["opened"])
    east = f"{opened + timedelta(hours=2):%Y-%m-%dT%H:%M:%S}+02:00"
    for bound in (opened.date(), f"{opened:%Y-%m-%dT%H:%M:%S}", east):
        assert "done" in history.rows("--since", bound, "--until", bound)
    assert "done" not in history.rows("--since", opened + timedelta(seconds=1))
    assert "done" not in history.rows("--until", opened - timedelta(seconds=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--since yesterday", "is not a date"),
        ("--until 0001-01-01T00:00+05:00", "is not a date"),
        ("--since 2026-02-01 --until 2026-01-01", "period is empty"),
        ("--status rejcted", "Did you mean rejected?"),
        ("--sample 2", "go together"),
        ("--sample 0 --seed 1", "not in the range"),
        ("-o out.pdf", "picks the format"),
        ("-o nowhere/out.csv", "Cannot write"),
        ("nowhere", "no file or folder"),
        ("evidence --head-out head.json", "made from the ledger"),
        ("-o head.json --head-out head.json", "would overwrite"),
        ("--head-out home/runner_key", "is not a chain head"),
        ("--head home/ledger.sqlite", "is not a chain head"),
    ],
)
def test_bad_input_is_explained(history, options, message):
    done = history.register(*options.split())
    assert (done.code, message in done.err) == (2, True), done.text


def test_bad_files_are_listed_whatever_the_filter_and_stop_nothing(history):
    whole = history.file("done").read_text()
    (history.folder / ".ipynb_checkpoints").mkdir()
    (history.folder / ".ipynb_checkpoints" / "tune.ipynb").write_text(whole)
    (history.folder / "cut.ipynb").write_text(whole[:900])
    (history.folder / "deep.ipynb").write_text("[" * 100_000)
    (history.folder / "edited.ipynb").write_text(whole.replace("# Tune", "# Tuned"))
    os.mkfifo(history.folder / "pipe.ipynb")
    books.save(history.folder / "runbook.ipynb", books.ONE_STEP)
    answer = history.register(history.folder, "--status", "DONE", "--json").json
    assert answer["exit"] == 20
    assert {Path(row["file"]).stem: (row["evidence"], row["status"]) for row in answer["runs"]} == {
        "tune": ("authentic", "DONE"),
        "cut": ("unreadable", None),
        "deep": ("unreadable", None),
        "edited": ("altered", None),
        "pipe": ("unreadable", None),
        "runbook": ("no evidence", None),
    }
    assert "edited.ipynb: ALTERED: cell 1: its prose was changed" in history.register(history.folder).out


def test_a_sample_can_be_worked_out_by_hand_in_any_order(history):
    runs = [f"R-{number}" for number in range(100)]
    assert draw(runs, 3, "q1") == draw([*reversed(runs), *runs], 3, "q1") != draw(runs, 3, "q2")
    lowest = sorted(history.ids, key=lambda name: hashlib.sha256(f"7:{history.ids[name]}".encode()).hexdigest())
    for source in ((), (history.folder,)):
        assert set(history.rows(*source, "--sample", 2, "--seed", 7)) == set(lowest[:2])
    assert list(history.rows("--sample", 99, "--seed", 7)) == ALL


@pytest.mark.parametrize("value", ["=1+1", "+1", "-1", "@A1", "\t=1", "\r=1", " =1", "\n=1", "#N/A", "\x00\ud800"])
def test_no_value_becomes_a_formula(value, tmp_path):
    row = replace(rows.Row(), title=value, approvers=(value,), opened=simulator.START)
    register = Register(value, simulator.START, Selection(), [row], 1, None, None)
    (line,) = csv.DictReader(spreadsheets.to_csv(register).decode("utf-8-sig").splitlines(keepends=True))
    assert line["title"] == line["approvers"]
    assert line["title"][0] in "'<#"
    (tmp_path / "out.xlsx").write_bytes(spreadsheets.to_xlsx(register))
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert {cell.data_type for sheet in book for cells in sheet for cell in cells if cell.value} == {"s", "d"}


def test_the_ending_picks_the_format(history):
    for name in ("out.csv", "out.XLSX", "out.json"):
        assert history.register("-o", name).code == 0
    assert json.loads(Path("out.json").read_text())["runs"][0]["ticket"] == TICKET
    assert next(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))["ticket"] == f"'{TICKET}"
    header, first, *rest = openpyxl.load_workbook("out.XLSX")["Register"].values
    assert (first[header.index("ticket")], len(rest)) == (TICKET, 4)


def test_markup_and_escapes_stay_text(history):
    assert history.register("-o", "out.html", "--runbook", "*", "--runbook", "<script>").code == 0
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(Path("out.html").read_text())
    assert tags & {"svg", "script", "img", "link"} == {"svg"}
    assert TICKET in texts
    assert "<img src=x><U+001B>[2J<U+202E>" in "".join(texts)
    (history.folder / "\x1b[2J.ipynb").write_text("")
    assert "<U+001B>[2J.ipynb: UNREADABLE" in history.register(history.folder).out


def test_every_field_of_the_overview_stays_text():
    hostile, now = '"><img src=x>\u202e', simulator.START
    texts = {field.name: hostile for field in fields(rows.Row) if field.type is str}
    row = rows.Row(**texts, approvers=(hostile,), approved_at=(now,), exceptions=(hostile,), opened=now)
    gaps = [Gap(GapKind.MISSING, hostile, hostile)]
    register = Register(
        source=hostile,
        made=now,
        selection=Selection(),
        rows=[row, replace(row, run="R-2", decision="rejected")],
        population=2,
        sample=None,
        completeness=Completeness(ledger=hostile, seals=1, summary=hostile, gaps=gaps, notes=[hostile]),
    )
    page = overview.to_html(register).decode()
    assert "<img" not in page
    assert page.count("img src=x") == page.count("&#34;&gt;&lt;img src=x&gt;&lt;U+202E&gt;") > 0


@pytest.mark.parametrize(
    ("command", "writes_html"), [("verify", False), ("register", False), ("register -o {folder}/out.html", True)]
)
def test_jinja2_is_imported_only_to_write_html(done, tmp_path, command, writes_html):
    arguments = [word.format(folder=tmp_path) for word in command.split()]
    told = done.call("nbgate", *arguments, "out.ipynb", env=done.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in told.err.splitlines()}
    assert (told.code, "jinja2" in loaded) == (0, writes_html)


def test_the_overview_does_not_show_a_voided_approval_as_standing(history):
    history.register(history.file("drifted"), "-o", "out.html")
    assert "now pending" in Path("out.html").read_text()


def test_an_empty_register_has_every_format(history):
    for name in ("out.csv", "out.xlsx", "out.json", "out.html"):
        assert "0 runs" in history.register("--runbook", "none", "-o", name).out
    assert "No run matches" in Path("out.html").read_text()


def test_a_long_period_is_drawn_in_weeks():
    chart = charts.over_time([(date(2026, 1, 1), "a"), (date(2026, 3, 31), "a")], {"a": "red"})
    assert (chart.caption, len(chart.boxes)) == ("Runs per week", 2)
