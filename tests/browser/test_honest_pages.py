"""What the kernel's tests assume of JupyterLab: it takes output for a cell that has ended, and saves the prompts."""

import json

import pytest

from nbgate.runs import actions
from nbgate.runs.journals import RunJournal
from support.books import TWO_STEPS
from support.world import until

pytestmark = pytest.mark.own_process


def test_a_run_that_is_paused_between_cells_is_sealed_on_the_page(world, lab):
    def verdict():
        lab.save_when_idle()
        return world.verify(world.runbook).verdict

    world.save(TWO_STEPS)
    lab.visit(world)
    lab.run_all()
    first = world.request().id
    lab.button("Approve").dblclick()
    world.request(but=[first])
    lab.command("notebook:interrupt-kernel")
    lab.ready()
    lab.run_new_cell("!cat app.json")
    until(lambda: any(one.key for one in world.state().shown.values()))
    actions.pause(RunJournal(world.home, world.state().id), "enough for tonight")
    until(lambda: verdict() != "no evidence")
    lab.run_all()
    lab.page.wait_for_timeout(300)
    assert (verdict(), world.state().route, world.effects) == ("authentic", "PARTIAL", ["first"])
    assert "No such comm" not in world.runbook.read_text()

    document = json.loads(world.runbook.read_text())
    document["cells"][5]["outputs"].clear()
    world.runbook.write_text(json.dumps(document))
    assert world.verify(world.runbook).verdict == "altered"
