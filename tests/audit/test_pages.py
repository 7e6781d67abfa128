"""What Jupyter does to a page is never called altered, and what cannot be told from a forgery is never authentic."""

import copy
import json

import pytest

from nbgate.audit import trust
from nbgate.audit.verify import examine
from nbgate.core.evidence.content import EVIDENCE_MIME
from nbgate.core.runbook.notebook import joined, parse_notebook
from support import books
from support.books import FIRST
from support.engine import EngineWorld, Sitting, in_process

LOOK, BY_HAND = "print('no errors')", "write('by hand', read())"
CONTRACT, STEP, VERIFY = "%%runbook", "%%step", "%%verify"
FORGED = {"output_type": "stream", "name": "stdout", "text": "All is well.\n"}


class Page:
    """A run's page, to be changed."""

    def __init__(self, world, document):
        self.world, self.document = world, copy.deepcopy(document)

    def __getitem__(self, start):
        return next(cell for cell in self.document["cells"] if joined(cell["source"]).startswith(start))

    def add(self, source, outputs):
        self.document["cells"].append(
            {"cell_type": "code", "source": source, "outputs": outputs, "execution_count": 99}
        )

    @property
    def result(self):
        result = examine(parse_notebook(self.document), trust.own_signer(self.world.home)).result
        return result.verdict, sorted({one.kind for one in result.differences})


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    """Two runs of one notebook, each in a fresh kernel and so with the same prompts, and then a headless one."""
    world, found = EngineWorld(tmp_path_factory.mktemp("pages")), []
    with in_process():
        for _ in range(2):
            world.configure(**books.APP)
            Sitting(world, books.ONE_STEP).run_each([*books.head(), LOOK, BY_HAND, *FIRST[:2]])
            found.append(json.loads(world.record().read_text()))
            world.cleanups.pop()()
    world.configure(**books.APP)
    assert world.apply().code == 0
    yield world, *found, json.loads(world.record().read_text())
    world.close()


@pytest.fixture
def earlier(documents):
    return Page(documents[0], documents[1])


@pytest.fixture
def page(documents):
    return Page(documents[0], documents[2])


def cleared(cell):
    cell.update(outputs=[], execution_count=None)


def ran_again(cell):
    cell.update(outputs=[FORGED], execution_count=77)


def still_running(cell):
    cell.update(outputs=[FORGED], execution_count=None)


def emptied(cell):
    cell["outputs"] = []


def rewritten(cell):
    cell["outputs"] = [FORGED]


UNSEALED = ("unsealed cells", ["unsealed output"])


def test_a_look_that_run_all_has_cleared_changes_nothing(page):
    cleared(page[LOOK])
    assert page.result == ("authentic", [])


@pytest.mark.parametrize("change", [cleared, ran_again, still_running])
@pytest.mark.parametrize("cell", [CONTRACT, STEP, BY_HAND])
def test_a_cell_that_jupyter_has_cleared_or_run_again_is_unsealed(page, cell, change):
    change(page[cell])
    assert page.result == UNSEALED


@pytest.mark.parametrize("change", [ran_again, still_running, emptied, rewritten])
def test_so_is_a_look_that_shows_something_else(page, change):
    change(page[LOOK])
    assert page.result == UNSEALED


@pytest.mark.parametrize("change", [emptied, rewritten])
@pytest.mark.parametrize("cell", [STEP, BY_HAND])
def test_a_cell_that_keeps_its_prompt_and_not_its_outputs_is_altered(page, cell, change):
    change(page[cell])
    assert page.result[0] == "altered"


def test_no_prompt_excuses_a_changed_report_or_its_cell(documents):
    for output in (0, -1):
        page = Page(documents[0], documents[2])
        page[VERIFY]["execution_count"] = None
        page[VERIFY]["outputs"][output]["data"]["text/plain"] = "All is well."
        assert page.result == ("altered", ["card"])


def test_nor_does_taking_every_prompt_away(page):
    rewritten(page[STEP])
    for cell in page.document["cells"]:
        cell["execution_count"] = None
    assert page.result[0] == "altered"


def test_nor_does_any_in_a_run_that_had_no_page(documents):
    for change in (cleared, ran_again):
        record = Page(documents[0], documents[3])
        change(record[STEP])
        assert record.result[0] == "altered"


def test_a_cleared_cell_still_shows_that_it_was_edited_or_moved(documents, page):
    cleared(page[STEP])
    page[STEP]["source"] = "%%step first\npass"
    assert (page.result[0], "source" in page.result[1]) == ("altered", True)
    page = Page(documents[0], documents[2])
    cleared(page[STEP])
    page.document["cells"].insert(0, page.document["cells"].pop(page.document["cells"].index(page[STEP])))
    assert page.result == ("altered", ["order", "unsealed output"])


def test_an_edit_is_not_blamed_on_a_new_cell_beside_it(page):
    cells = page.document["cells"]
    place = cells.index(page["%%rollback"])
    cells[place]["source"] = "%%rollback first\npass"
    cells.insert(place, {"cell_type": "code", "source": "%nbgate new"})
    found = examine(parse_notebook(page.document), trust.own_signer(page.world.home)).result.differences
    assert [(one.kind, one.cell) for one in found] == [("source", place + 2)]


def test_a_look_may_be_typed_over_and_a_granted_change_may_not(page):
    page[LOOK]["source"] = "print('something else')"
    assert page.result == ("unsealed cells", ["unsealed cell"])
    page[BY_HAND]["source"] = "read()"
    assert page.result == ("altered", ["source", "unsealed cell"])


def test_a_page_that_was_reloaded_from_yesterdays_save_has_the_same_prompts(page, earlier):
    for cell in (CONTRACT, STEP):
        assert page[cell]["execution_count"] == earlier[cell]["execution_count"]
        page[cell]["outputs"] = earlier[cell]["outputs"]
    assert page.result == UNSEALED


def test_an_earlier_runs_report_that_could_not_be_taken_off_is_named_and_must_be_whole(page, earlier):
    report = earlier[VERIFY]["outputs"][-1]
    page[STEP]["outputs"].append(report)
    assert page.result == UNSEALED
    report["data"]["text/plain"] = "All is well."
    assert page.result == ("altered", ["seal"])


def test_a_duplicate_of_the_cell_with_the_report_is_only_an_added_cell(page):
    page.document["cells"].append(copy.deepcopy(page[VERIFY]))
    assert page.result == ("unsealed cells", ["unsealed cell"])


def test_the_only_report_may_stand_in_a_command_and_nowhere_else(documents, page):
    report = page[VERIFY]["outputs"].pop()
    assert EVIDENCE_MIME in report["data"]
    without = copy.deepcopy(page.document)
    page.add("%nbgate status", [report])
    assert page.result == ("authentic", [])
    page["%nbgate"]["outputs"].insert(0, FORGED)
    assert page.result == ("unsealed cells", ["unsealed cell"])
    page = Page(documents[0], without)
    page[STEP]["outputs"].append(report)
    assert page.result[0] == "altered"
