"""An ordinary step's card, with its buttons, fits the notebook area of a laptop's window."""

import contextlib
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from nbgate.authoring.run_copies import run_copy
from nbgate.demo import service
from nbgate.files import library
from nbgate.preflight import read_plan
from support import books

README = Path(__file__).parents[2] / "README.md"
MEASURE = """panel => {
    const area = panel.closest(".jp-WindowedPanel-outer");
    return {panel: panel.offsetHeight, room: area.clientHeight, wide: area.clientWidth,
            overflows: panel.scrollWidth > panel.clientWidth};
}"""


def from_the_readme(world):
    load, parameters, *others = re.findall(r"```python\n(.*?)\n```", README.read_text(), re.DOTALL)
    world.save([load, books.Parameters(parameters), *others])


def the_demo(world):
    running = contextlib.ExitStack()
    world.cleanups.append(running.close)
    runbook, url = library() / "orders-add-currency.ipynb", running.enter_context(service.running(world.folder))
    world.runbook = run_copy(runbook, read_plan(runbook), {"url": url}, world.folder)


@pytest.mark.parametrize("write", [from_the_readme, the_demo])
def test_the_card_and_its_buttons_fit(world, lab, write):
    write(world)
    lab.visit(world)
    lab.run_all()
    world.request()
    lab.page.evaluate(
        """() => {
            const notebook = window.jupyterapp.shell.currentWidget.content;
            notebook.node.style.maxWidth = "750px";  // As with a panel open on each side.
            const isStep = cell => cell.model.sharedModel.getSource().startsWith("%%step");
            return notebook.scrollToItem(notebook.widgets.findIndex(isStep));
        }"""
    )
    expect(lab.button("Approve")).to_be_attached()
    panel = lab.page.locator(".nbgate-panel")
    panel.evaluate("panel => panel.scrollIntoView({block: 'center'})")
    size = panel.evaluate(MEASURE)
    assert (size["panel"] <= min(size["room"], 560), size["overflows"]) == (True, False), size
    for part in (
        panel.get_by_text("APPROVAL NEEDED"),
        panel.locator("pre", has_text="%%rollback"),
        lab.button("Approve"),
    ):
        expect(part).to_be_in_viewport(ratio=1)
