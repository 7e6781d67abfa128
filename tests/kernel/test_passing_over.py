"""What only a real kernel shows of the cells that Run All passes over."""

import json

import pytest

from nbgate.core.runbook.look_arounds import mark_for
from nbgate.views.unplanned import look_around_output
from support import books
from support.books import FIRST, ONE_STEP
from support.frontend import Frontend

pytestmark = pytest.mark.kernel


def test_a_note_is_not_repeated_on_top_of_the_page_or_after_a_frontend_s_own_request(world):
    world.save(ONE_STEP)
    kernel, note = Frontend(world), "%nbgate note disk was full"
    page = [(source, f"c{number}") for number, source in enumerate(ONE_STEP, 1)][1:]
    for source, cell_id in page[:5]:
        kernel.run(source, cell_id=cell_id)
    kernel.approve_step(FIRST[0])
    kernel.run(note, cell_id="top")
    kernel.run(note, cell_id="top")
    assert len(world.state().notes) == 2
    queue = [kernel.send(source, cell_id=cell_id) for source, cell_id in [(note, "top"), *page[:5]]]
    kernel.until(lambda: queue[-1].reply)
    own = kernel.send("import time; time.sleep(0.5)", store_history=False, stop_on_error=False)
    kernel.until(lambda: own.reply)
    assert ("PASSED OVER" in kernel.run(note, cell_id="below").text, len(world.state().notes)) == (True, 2)


def test_plain_papermill_applies_nothing_that_a_look_around_has_set(world):
    look, place = "workers = 90 + 9", len(books.head())
    world.save(ONE_STEP)
    world.approve(world.run().json["request"])
    page = books.document([*books.head(), look, *FIRST])
    page["cells"][place]["outputs"] = [look_around_output(mark_for(look))]
    world.runbook.write_text(json.dumps(page))
    assert (world.call("papermill", "tune.ipynb", "out.ipynb").code, world.app["workers"]) == (0, 8)
    assert world.verify(world.folder / "out.ipynb").verdict == "authentic"
