"""The cards' own buttons in JupyterLab, with no extension."""

import pytest
from playwright.sync_api import expect

from support import books
from support.world import until

pytestmark = pytest.mark.own_process
LONG = "the_number_of_seconds_to_wait_for_each_replica"


def test_a_run_is_started_paused_corrected_resumed_and_reviewed_by_clicks_alone(world, lab):
    each = "import time\nwrite(name, read())\nwhile not Path('go').exists():\n    time.sleep(0.02)"
    typo = books.SECOND[0].replace("write", "wirte")
    cells = [*books.head(), "names = ['a', 'b']", *books.step(each, "--each name in names"), typo, *books.SECOND[1:]]
    cells[2] = books.Parameters(f"{books.PARAMETERS}\n{LONG}: int = 1")
    cells[3] = cells[3].replace("%%runbook", "%%runbook --form")
    world.save([*cells, "%%manual looked\nThe graphs look fine."])
    lab.visit(world).run_all()
    name = lab.page.locator("label", has_text=LONG)
    assert name.evaluate("label => label.scrollWidth <= label.clientWidth")
    lab.page.get_by_label("label", exact=True).fill("")
    lab.page.keyboard.type("gold\n")
    lab.button("Approve").dblclick()
    until(lambda: world.effects)
    lab.button("Pause").click()
    lab.page.wait_for_timeout(500)  # The kernel is blocked, so nothing shows that the click has reached it.
    (world.folder / "go").touch()
    lab.button("Resume").wait_for()
    assert world.effects == ["a"]

    lab.edit("wirte", "write")
    lab.save()
    lab.button("Resume").dblclick()
    lab.sees("Now choose Run All")
    lab.run_all()
    lab.button("Review all").click()
    lab.sees("not atomic")
    lab.button("Approve").click()
    lab.button("Attest").click()
    expect(lab.page.locator(".nbgate-panel button")).to_have_count(0)
    assert (world.effects, world.app["label"], world.state().route) == (["a", "b", "second"], "gold", "DONE")
    assert len(world.home.ledger.chain(world.state().root)) == 2
    lab.save_when_idle()
    assert "NOT ACCEPTED" not in lab.page.inner_text("body")
    assert world.verify(world.runbook).verdict == "authentic"

    lab.run_new_cell("%nbgate inbox")
    expect(lab.button("Refresh")).to_be_visible()
    lab.page.evaluate("() => window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(lab.button("Refresh")).to_be_hidden()
    lab.ready()
