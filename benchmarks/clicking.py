"""From a click on Approve to the step's first line, in JupyterLab in Chromium."""

import shutil
import time

from playwright.sync_api import sync_playwright

from benchmarks.measuring import Cost, median
from support import newest
from support.lab import CHROMIUM_FLAGS, Lab
from support.world import World, until

_QUIET_SECONDS = 0.5
_CLICK = "button => { const now = performance.timeOrigin + performance.now(); button.click(); return now / 1000; }"
_EMPTY_CELL = """async () => {
    const notebook = window.jupyterapp.shell.currentWidget, start = performance.now();
    await notebook.sessionContext.session.kernel.requestExecute({code: "pass"}).done;
    return (performance.now() - start) / 1000;
}"""


def click_and_empty_cell(world: World, clicks: int) -> tuple[Cost, Cost]:
    """The empty cell is timed before the gate is loaded. The runbook has no check or snapshot to subtract."""
    cells = ["%load_ext nbgate", newest.CONTRACT, "import time\nfrom pathlib import Path"]
    for number in range(clicks):
        cells += [f"%%step s{number} --irreversible 'a mark'\nnow = time.time()\nPath('{number}').write_text(str(now))"]
        cells += [f"%%verify s{number}\nassert Path('{number}').exists()"]
    world.save(cells)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        lab = Lab(world, browser).open(world.runbook.name)
        empty, clicked = [], []
        for _ in range(clicks):
            time.sleep(_QUIET_SECONDS)
            empty.append(Cost(lab.page.evaluate(_EMPTY_CELL)))
        lab.run_all()
        for number in range(clicks):
            lab.card("APPROVAL NEEDED").filter(has_text=f"step {number + 1} of").wait_for()
            lab.button("Approve").wait_for()
            time.sleep(_QUIET_SECONDS)
            start, mark = lab.button("Approve").evaluate(_CLICK), world.folder / str(number)
            time.sleep(_QUIET_SECONDS)
            clicked.append(Cost(float(until(lambda mark=mark: mark.exists() and mark.read_text())) - start))
        world.close()
        world.cleanups.clear()
    return median(clicked), median(empty)
