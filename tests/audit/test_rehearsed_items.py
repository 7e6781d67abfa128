"""One rehearsal of a `--each` step, as an auditor sees it."""

import re
from types import SimpleNamespace

import pytest

from nbgate import audit
from nbgate.core.evidence.dsse import public_key
from nbgate.testing.rehearsal import Stage
from support import books
from support.direct import DirectWorld

STEP = [
    "%%step roll --each node in nodes --changes conf.{node}\nwrite(node, {**read(), node: 1})\n!true {node}",
    "%%verify roll --before fails\nassert node in read()\n!true checked",
    "%%rollback roll\nwrite('undo', baseline['conf'])",
]
ITEMS = ["roll[web-1]", "roll[web-2]"]


@pytest.fixture(scope="module")
def rehearsed(tmp_path_factory):
    world = DirectWorld(tmp_path_factory.mktemp("rehearsed"))
    world.save([*books.head(), "nodes = ['web-1', 'web-2']", *STEP])
    stage = Stage(world.root / "stage", world.runbook, world.folder, {})
    record, signers = stage.run({}, "", None).notebook, world.root / "signers"
    signers.write_text(f"runner {public_key(stage.client.home.key)}\n")

    def cli(*arguments):
        return world.cli(*arguments, record, "--trust", signers)

    yield SimpleNamespace(cli=cli, record=record, signers=signers, folder=world.folder)
    stage.close()


def test_a_rehearsal_never_passes_even_with_its_key_trusted(rehearsed):
    told = rehearsed.cli("verify", "--json").json
    assert (told["exit"], told["status"], [one["kind"] for one in told["findings"]]) == (21, "DONE", ["rehearsal"])
    assert "a test gave the approvals" in told["reason"]
    assert rehearsed.cli("verify", "--require-done").code == 20
    completion = rehearsed.cli("check", "completion")
    assert (completion.code, "was a rehearsal" in completion.out) == (20, True)
    assert (rehearsed.cli("export", "-o", "seal").code, (rehearsed.folder / "seal").exists()) == (21, False)


def test_the_register_flags_it(rehearsed):
    answer = rehearsed.cli("register", "--json").json
    (row,) = answer["runs"]
    assert (answer["exit"], row["disposition"], "rehearsal" in row["exceptions"]) == (21, "applied", True)


def test_the_report_says_so_at_the_top_and_gives_each_item_its_own_commands(rehearsed):
    assert rehearsed.cli("report", "-o", "report.html").code == 21
    page = (rehearsed.folder / "report.html").read_text()
    assert re.search(r"<h1><span[^>]*>REHEARSAL<", page)
    steps = re.findall(r"<h3>Step \d of 2: (.*?)</h3>.*?Shell lines.*?<pre>\n(.*?)</pre>", page, re.DOTALL)
    assert steps == [(ITEMS[0], "true web-1  (exit 0)"), (ITEMS[1], "true web-2  (exit 0)")]


def test_the_tables_have_a_row_for_each_item(rehearsed):
    _, steps, approvals, checks = audit.load(rehearsed.record, trust=rehearsed.signers)
    assert (list(steps.step), set(steps.status), set(steps.evidence)) == (ITEMS, {"verified"}, {"rehearsal"})
    assert list(approvals.steps) == [tuple(ITEMS)]
    assert list(checks[checks.phase == "in place"].name) == ITEMS
