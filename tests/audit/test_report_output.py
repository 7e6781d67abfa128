"""What cells printed, on the approver's card and in the auditor's report."""

import html
import re
from pathlib import Path

import pytest
from msgspec.structs import force_setattr

from nbgate.audit.report import report
from nbgate.audit.trust import trusted
from nbgate.audit.verify import examine_file
from nbgate.core.values.text import excerpt
from nbgate.views.closeout import open_items
from nbgate.views.items import progress_card
from nbgate.views.request import request_card
from nbgate_widgets.html import to_html
from nbgate_widgets.markdown import to_markdown
from nbgate_widgets.text import to_text
from support import books

FIXTURES = Path(__file__).parents[1] / "fixtures"
# The words are joined at run time, so a page that has them whole has the output, and not only the source.
SAY = "def say(*words):\n    print('\\x1b[32m' + '-'.join(map(str, words)) + '\\x1b[0m')"
POLL = """import itertools
turns = itertools.count(1)
def ready():
    say('turn', turn := next(turns))
    return turn % 3 == 0"""


def pages(world, notebook=None):
    texts = []
    for name in ("report.html", "report.md"):
        world.cli("report", notebook or world.record(), "-o", name)
        texts.append(html.unescape((world.folder / name).read_text()).replace("\\", ""))
    return texts


def cards(world):
    card = request_card(world.request(), world.home.ledger.now())
    return [to_text(card), html.unescape(to_html(card)), to_markdown(card)]


def test_the_report_has_the_output_of_checks_steps_verifications_and_rollbacks(world):
    step = books.step(
        "say('step', 1)\nfor n in range(500): say('row', n)\nwrite('only', {**read(), 'port': 81})\n6 * 7007",
        "--changes conf.port",
        verify="say('verify', 2)\nassert read()['port'] == 81",
        rollback="say('undo', 3)\nwrite('undo', baseline['conf'])",
    )
    world.save([*books.head(), SAY, "%%check fit --for only\nsay('check', 0)\nassert read()", *step])
    run = world.apply().json["run"]
    for page in pages(world):
        assert re.search("(?s)check-0.*step-1.*row-0\n.*462 lines left out.*row-499\n *42042.*verify-2", page)
        assert "row-250" not in page
        assert "U+001B" not in page
    assert world.approved("rollback", run).code == 0
    assert all("undo-3" in page and "step-1" not in page for page in pages(world))


def test_each_item_has_its_own_output_and_its_own_wait(world):
    step = books.step(
        "say('did', name)", "--each name in names", verify="assert ready()", rollback="say('undid', name)"
    )
    step[1] = step[1].replace("only", "only --within 60s --every 1ms")
    world.save([*books.head(), SAY, POLL, "names = ['a', 'b']", *step])
    run = world.apply().json["run"]
    waited = "It failed 2 times, and passed after"
    for page in pages(world):
        assert re.search(f"(?s)Step 1 of 2.*did-a.*{waited}.*turn-3.*Step 2 of 2.*did-b.*{waited}.*turn-6", page)
        assert (page.count("did-a"), page.count("did-b")) == (1, 1)
    assert "Waited for 2 items: 4 failed attempts in" in to_text(progress_card(world.state(), "only"))
    world.approved("rollback", run)
    assert all(re.search("(?s)Undo step 2.*undid-b.*Undo step 1.*undid-a", page) for page in pages(world))


def test_the_card_under_a_poll_counts_its_failures(world):
    step = books.step("write('only', read())", verify="assert ready()")
    step[1] = step[1].replace("only", "only --within 60s --every 1ms")
    world.save([*books.head(), SAY, POLL, *step])
    world.apply()
    assert "Verification of step only: it failed 2 times, and passed after" in world.record().read_text()


def test_the_report_lists_the_runs_open_items(world):
    world.save([*books.head(), *books.step("pass", "--changes conf.port")])
    world.apply()
    doubts = [one.text for one in open_items(world.state())]
    assert doubts
    for page in pages(world):
        assert [one for one in doubts if one not in page.partition("Open items")[2]] == []


def test_output_that_the_seal_does_not_cover_is_not_reported(world):
    world.save([*books.head(), SAY, *books.step("say('rows', 0)")])
    world.apply()
    (world.folder / "edited.ipynb").write_text(world.record().read_text().replace("rows-0", "rows-9"))
    assert all("rows-9" not in page and "as it was sealed" in page for page in pages(world, "edited.ipynb"))


@pytest.mark.parametrize(
    ("name", "printed"), [("contract-2/done", ["64"]), ("v1/blocked", []), ("v1/rollback", []), ("v1-items/items", [])]
)
def test_an_older_record_is_reported_with_what_its_steps_printed(name, printed):
    path = FIXTURES / f"{name}.ipynb"
    examined = examine_file(path, trusted(FIXTURES / "v1/trusted_signers"))
    page = to_text(report(examined, [], path.name))
    assert "does not hold this cell" not in page
    assert re.findall(r"(?m)^ +Output: +(.*)", page.partition("\n  Failure")[0]) == printed


def test_the_items_of_an_older_record_share_their_cells_output(world):
    world.save([*books.head(), SAY, "names = ['a', 'b']", *books.step("say('did', name)", "--each name in names")])
    world.apply()
    examined = examine_file(world.record(), trusted(FIXTURES / "v1/trusted_signers"))
    for entry in examined.entries:
        if type(entry.event).__name__ == "Settled":
            force_setattr(entry.event, "output", "")
    assert re.search(r"for all items: did-a\n +did-b", to_text(report(examined, [], "old")))


def test_a_line_that_colour_codes_split_is_put_together_only_if_it_was_masked_that_way(world):
    world.save([*books.head(), SAY, *books.step("say('whole', 1)\nsay('split\\x1b[1m', 2)")])
    world.apply()
    examined = examine_file(world.record(), trusted(FIXTURES / "v1/trusted_signers"))
    assert re.search(r"whole-1\n +split-2", to_text(report(examined, [], "new")))
    force_setattr(examined.entries[0].event, "masks_past_colour", False)
    assert re.search(r"whole-1\n +\[a line is left out", to_text(report(examined, [], "old")))


def test_the_card_shows_what_was_observed(world):
    observe = "%%observe\nsay('lag', 3)\nfor n in range(100): say('row', n)"
    world.save([*books.head(), SAY, observe, "%%observe\nunseen = 1", *books.FIRST])
    world.run()
    for card in cards(world):
        assert re.search("(?s)Observed.*As of the filing.*does not bind.*lag-3.*89 lines left out.*row-99", card)
        assert "unseen" not in card


def test_colour_is_stripped_from_output_and_spelled_out_in_source_and_values(world):
    preview = "%%preview only\nsay('create', 'bucket')\nprint('keep \\x1b[8m' + 'destroy\\x1b[1A\\x1b]8;;x\\x07!')"
    world.save([*books.head(), SAY, "mark = '\\x1b[8m'", preview, *books.step("print(mark)  # \x1b[2K")])
    world.run()
    for card in cards(world):
        assert re.search("create-bucket\n *keep destroy!", card)
        assert "# <U+001B>[2K" in card
        assert "mark = '\\x1b[8m'" in card
        assert "\x1b" not in card


def test_a_preview_whose_colours_change_is_still_drift(world):
    preview = "%%preview only\nprint(f\"\\x1b[{Path('colour').read_text()}mplan\")"
    world.save([*books.head(), preview, *books.step("write('only', read())")])
    (world.folder / "colour").write_text("32")
    world.approve(world.run().json["request"])
    (world.folder / "colour").write_text("31")
    assert world.run().json["status"] == "AWAITING_APPROVAL"
    assert world.effects == []


def test_a_failure_has_no_colour_codes_on_any_page(world):
    verify = "say('seen', 0)\nassert not read(), '\\x1b[31m' + 'not' + '\\x1b[0m-ready'"
    world.save([*books.head(), SAY, *books.step("write('only', read())", verify=verify)])
    done = world.apply("-o", "out.ipynb", "--junit", "junit.xml")
    files = [(world.folder / name).read_text() for name in ("out.BLOCKED.md", "junit.xml")]
    for text in (*pages(world), *files, world.cli("status", done.json["run"]).out, done.json["reason"]):
        assert "not-ready" in text
        assert not re.search(r"U\+001B|\x1b", text)
    assert "seen-0" in files[0]


def test_one_long_line_does_not_crowd_out_the_others():
    cut = excerpt("\n".join(["first", "x" * 9000, "last"]), lines=10, chars=900)
    assert re.fullmatch(r"first\nx+ … \[8,700 characters left out\] … x+\nlast", cut)
