import html
import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from typing import get_args

import pytest
from markdown_it import MarkdownIt

from nbgate.audit.report import TimelineSection
from nbgate.audit.report_page import to_page
from nbgate.audit.timeline import Moment
from nbgate.core.evidence.content import EVIDENCE_MIME
from nbgate_widgets.card import Bar, Block, Card, Code, Diff, Facts, Grid, Section, Table, Text, Tone
from support import books
from support.history import history  # noqa: F401

HOSTILE = "<script>alert(1)</script><img src=x> [a](http://example.invalid) \u202e"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.headings, self.text, self._open = set(), set(), [], "", ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}
        self._open = tag

    def handle_endtag(self, tag):
        self._open = ""

    def handle_data(self, data):
        if self._open == "h2":
            self.headings.append(data)
        if self._open not in ("style", "title") and data.strip():
            self.text += f"{data} "


@pytest.fixture
def reported(records, tmp_path):
    def report(notebook, name="report.html"):
        told = records.cli("report", notebook, "-o", tmp_path / name, "--trust", records.signers, "--json")
        assert told.json["report"] == str(tmp_path / name)
        text = (tmp_path / name).read_text()
        return told.code, Page(MarkdownIt().enable("table").render(text) if name.endswith(".md") else text)

    return report


@pytest.mark.parametrize("name", ["report.html", "report.md"])
def test_a_report_tells_the_change_in_order(records, reported, name):
    code, page = reported(records.paths["done"], name)
    assert code == 0
    assert page.headings == [
        *("Verdict", "Result", "The change", "Timeline", "Steps", "Deviations"),
        *("Linked rollbacks and resumes", "Closeout", "Open items", "Evidence"),
    ]
    assert re.search("AUTHENTIC:? +Tune the app: applied", page.text[:80])
    for words in ("workers = 3", "self-approved", "Step 2 of 2: second", "It failed before the step.", "%%rollback"):
        assert words in page.text
    assert ("svg" in page.tags) == name.endswith(".html")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (
            "blocked",
            ["BLOCKED", "partly applied", "Verification failed", "true tried  (exit 0)", "The change is unresolved"],
        ),
        ("undone", ["Tune the app: now rolled back", "Rollback stopped", "Open items None."]),
        ("rollback", ["This run undoes run", "Undo step 1 of 2: first"]),
        ("browser", ["Cells entered outside the plan", "sorted(read())"]),
        ("browser", ["Deviations A change outside the plan", "'by hand'", "~ conf.port: 80 → 8080"]),
        ("papermill", ["disk full", "papermill's notice"]),
    ],
)
def test_a_report_tells_what_else_happened(records, reported, name, words):
    code, page = reported(records.paths[name])
    assert (code, [one for one in words if one not in page.text]) == (0, [])


@pytest.mark.parametrize(("name", "words"), [("drifted", "Drift voided request"), ("done", "was filed after drift")])
def test_drift_is_told_by_the_run_that_met_it_and_by_the_one_that_accepted_it(history, name, words):  # noqa: F811
    assert history.cli("report", history.file(name), "-o", "report.html").code == 0
    told = Page((history.root / "report.html").read_text()).text.partition("Deviations")[2]
    assert (words in told, told.count("~ conf.port: 80 → 81")) == (True, 1)


def test_a_resume_stops_once_in_the_timeline_whatever_is_attested_later(world):
    world.save([*books.head(), *books.step("assert read()['port'] == 81"), "%%manual told\nTell support."])
    run = world.apply().json["run"]
    world.configure(port=81)
    assert world.approved("resume", run, "--redo", "only").json["status"] == "NEEDS_REVIEW"
    assert world.cli("attest", run, "told").code == 0
    assert world.cli("report", world.record(run), "-o", "report.html").code == 0
    text = Page((world.folder / "report.html").read_text()).text
    assert text.count("Resume stopped") == text.count("Resume updated") > 0


def test_an_altered_record_says_so_at_the_top(record, reported, tmp_path):
    path = tmp_path / "altered.ipynb"
    record["cells"][8]["source"] = "%%step first\nforged()"
    path.write_text(json.dumps(record))
    code, page = reported(path)
    assert (code, "forged()" in page.text) == (20, False)
    assert re.search("ALTERED.*was altered.*cell 9: its source was changed", page.text[:400])

    del record["cells"][-2]["outputs"][-1]["data"][EVIDENCE_MIME]["journal"][3]
    path.write_text(json.dumps(record))
    code, page = reported(path, "report.md")
    assert (code, page.headings, page.text[:7]) == (20, ["Verdict", "Evidence"], "ALTERED")


def test_markup_stays_text_and_the_close_is_reported(world):
    contract = f"independent_verifier: true\nconstraints: [{json.dumps(HOSTILE)}]"
    health, manual = "%%health up\nassert read()", "%%manual vendor --external\nThe vendor confirms."
    world.save([*books.head(contract), health, manual, *books.SECOND])
    run = world.apply("-p", "label", HOSTILE, "--ticket", "<img src=x>").json["run"]
    world.cli("attest", run, "vendor", "--reason", HOSTILE)
    notebook = shutil.copy(world.record(run), world.folder / "<img src=x>.ipynb")
    for name in ("report.html", "report.md"):
        assert world.cli("report", notebook, "-o", name).code == 0
        text = (world.folder / name).read_text()
        page = Page(MarkdownIt().enable("table").render(text) if name.endswith(".md") else text)
        assert not page.tags & {"script", "img", "a", "link", "iframe"}
        assert not page.attributes & {"src", "href"}
        assert not re.search(r"\u202e|url\(|@import", text)
        assert HOSTILE.replace("\u202e", "<U+202E>") in page.text
        for words in ("Ticket:? <img src=x>", "attested to vendor", "up passed passed", "Sign-off by another person"):
            assert re.search(words, page.text)


EVERY_BLOCK = [
    (Text(HOSTILE), "<p>X</p>"),
    (Text(HOSTILE, Tone.BAD), '<p><mark class="bad">X</mark></p>'),
    (Code(f"\n {HOSTILE}"), "<pre>\n\n X</pre>"),
    (Diff((f"+{HOSTILE}", " a")), '<pre><span class="good">+X</span><span class="plain"> a</span></pre>'),
    (Grid((Text(HOSTILE), Text("a"))), '<p><mark class="plain">X</mark> <mark class="plain">a</mark></p>'),
    (Bar(1, 2), "<p>1 of 2</p>"),
    (Facts(((HOSTILE, (Text("a"),)),)), '<th scope="row">X</th>'),
    (Table((HOSTILE,), ((Text(HOSTILE),),)), '<td class="long"><p>X</p></td>'),
    (Section("a", (Section(HOSTILE, ()),)), "<h3>X</h3>"),
]


def test_every_kind_of_block_is_drawn_with_its_text_escaped_and_no_space_added():
    assert {type(block) for block, _ in EVERY_BLOCK} == set(get_args(Block))
    escaped = html.escape(HOSTILE.replace("\u202e", "<U+202E>"))
    for block, expected in EVERY_BLOCK:
        page = to_page(Card(HOSTILE, HOSTILE, Tone.PLAIN, (block,)), [])
        assert expected in page.replace(escaped, "X")
        assert not re.search("<script|\u202e", page)


@pytest.mark.parametrize("command", ["report", "export"])
def test_nothing_that_matters_is_overwritten(done, tmp_path, command):
    notebook = tmp_path / "record.json"
    shutil.copy(done.folder / "out.ipynb", notebook)
    (tmp_path / "link.html").symlink_to(notebook)
    (tmp_path / "other.ipynb").write_text("{}")
    (tmp_path / "runbook.md").write_text(f"```python\n{books.CONTRACT}```\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for output in (*before, tmp_path, notebook / "below.html"):
        assert done.cli(command, notebook, "-o", output).code == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_long_wait_does_not_squeeze_the_steps_out_of_the_picture():
    asked = datetime(2025, 1, 1, tzinfo=UTC)
    began = asked + timedelta(hours=9)
    step = Moment(began, "Step <b>", end=began + timedelta(minutes=1), work=True)
    card = Card("", "", Tone.PLAIN, (TimelineSection("Any title", ()),))
    drawn = to_page(card, [Moment(asked, "Approval asked", end=began), step])
    wait, work = map(float, re.findall(r'width="([\d.]+)" height="11"', drawn))
    assert work > wait
    assert "drawn shorter" in drawn
    assert "b" not in Page(drawn).tags
