import contextlib
import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from nbgate.authoring.run_copies import run_copy
from nbgate.demo import service
from nbgate.files import library
from nbgate.preflight import read_plan
from support import books
from support.books import ONE_STEP, TWO_STEPS
from support.lab import Lab, serve
from support.world import until

pytestmark = pytest.mark.own_process


def assert_saved_notebook_verifies(lab, path=None):
    lab.save_when_idle()
    verified = lab.world.cli("verify", path or lab.world.runbook)
    assert verified.code == 0, verified.text


def test_run_all_waits_then_approval_and_drift_lead_to_a_record_that_verifies(world, lab):
    noisy = r"""%%observe
import ipywidgets, pandas as pd
from IPython.display import JSON, display
print("1%\r99% 🚀\r\ndone"); display(JSON({"n": 1.0, "big": 2**70}))
box = ipywidgets.Output(); display(box)
with box: print("inside a widget")
for line in range(5000): print(line, flush=True)
pd.DataFrame({"a": [1.5]})"""
    world.save([*books.head(), noisy, *TWO_STEPS[6:]])
    lab.visit(world)
    lab.run_all()
    expect(lab.card("APPROVAL NEEDED")).to_contain_text(world.request().id)
    assert world.effects == []
    world.configure(port=8080)
    lab.button("Approve").click()
    lab.sees("conf.port: 80 → 8080")
    assert world.effects == []
    lab.page.get_by_placeholder("Reason (optional)").press_sequentially("port change is known")
    lab.button("Approve").click()
    expect(lab.card("APPROVAL NEEDED")).to_contain_text("step 2 of 2")
    assert world.effects == ["first"]
    world.cli("approve", world.request().id, "--yes")
    expect(lab.card("DONE")).to_contain_text("port change is known")
    assert world.effects == ["first", "second"]
    expect(lab.page.locator(".nbgate-panel")).to_have_count(0)
    assert_saved_notebook_verifies(lab)


def test_interrupt_then_reject(world, lab):
    world.save(ONE_STEP)
    lab.visit(world)
    lab.run_all()
    expect(lab.button("Approve")).to_be_visible()
    request = world.request().id
    lab.command("notebook:interrupt-kernel")
    lab.sees("its request is still open")
    lab.ready()
    lab.run_new_cell("%nbgate status")
    lab.sees("AWAITING_APPROVAL")
    lab.run_all()
    lab.button("Reject").click()
    expect(lab.card("BLOCKED")).to_contain_text(f"Request {request} was rejected")
    lab.ready()
    assert world.effects == []
    assert world.verify().verdict == "authentic"


def test_the_failure_card_rolls_back(world, lab):
    world.save([*books.head(), *books.step("write('only', {**read(), 'port': 1})\n!false")])
    lab.visit(world)
    lab.run_all()
    lab.button("Approve").click()
    lab.button("Roll back").click()
    expect(lab.card("APPROVAL NEEDED")).to_contain_text(re.compile("conf.port: 1 → 80.*Undo step", re.DOTALL))
    assert world.effects == ["only"]
    lab.button("Approve").click()
    lab.sees("Since then")
    assert (world.app, world.effects) == (books.APP, ["only", "undo only"])
    assert_saved_notebook_verifies(lab)


def test_approving_after_a_reload_runs_nothing_until_run_all(world, lab):
    world.save(ONE_STEP)
    lab.visit(world)
    lab.run_all()
    expect(lab.button("Approve")).to_be_visible()
    lab.save()
    lab.page.reload()
    lab.button("Approve").click()
    lab.sees("This page was reloaded")
    assert world.effects == []
    lab.ready()
    lab.run_all()
    lab.button("Approve").click()
    lab.shows("DONE")
    assert world.effects == ["first"]
    assert_saved_notebook_verifies(lab)


def test_a_page_that_was_saved_in_a_wait_does_not_show_a_void_grant_as_approved(world, lab):
    world.save(ONE_STEP)
    lab.visit(world)
    lab.run_all()
    expect(lab.button("Approve")).to_be_visible()
    lab.save()
    world.configure(label="meddled")
    void = world.approve()
    world.request(but=[void])
    lab.page.reload()
    expect(lab.page.locator(".nbgate-panel", has_text=void)).to_contain_text("VOID AFTER DRIFT")
    assert world.effects == []


def test_notebook_7(world, browser):
    world.save(TWO_STEPS)
    lab = Lab(world, browser, (sys.executable, "-m", "notebook")).open("tune.ipynb", app="notebooks")
    lab.run_all()
    lab.button("Review all 2 steps").click()
    expect(lab.card("APPROVAL NEEDED")).to_contain_text("not atomic")
    assert world.effects == []
    lab.button("Approve").click()
    lab.shows("DONE")
    assert world.effects == ["first", "second"]
    assert_saved_notebook_verifies(lab)


def test_the_demo_in_jupyterlab(world, browser):
    world.env["TMPDIR"] = str(world.root)
    lab = Lab(world, browser, ("nbgate", "demo", "--lab"))
    (copy,) = Path(lab.root).glob("*.run.ipynb")
    printed = until(lambda: re.search(r"(http://127\S+)\?token=", (world.root / "server.log").read_text()))
    lab.page.goto(f"{lab.url}{urlsplit(printed[1]).path}?token={lab.token}")
    lab.ready()
    lab.run_all()
    lab.button("Approve").click()
    expect(lab.card("APPROVAL NEEDED")).to_contain_text("step 2 of 2")
    lab.button("Approve").click()
    lab.shows("DONE")
    lab.run_new_cell("%nbgate rollback")
    lab.button("Approve").click()
    lab.sees("Since then")
    assert_saved_notebook_verifies(lab, copy)


def test_open_makes_a_run_copy_with_the_given_values(world, lab):
    before = world.save(ONE_STEP).read_bytes()
    _, url, token = serve(world, ("nbgate", "open", "tune.ipynb", "-p", "workers", "21", "--"))
    (copy,) = world.folder.glob("tune.*.run.ipynb")
    assert lab.page.request.get(f"{url}/api/contents/{copy.name}?token={token}").ok
    lab.visit(world, copy).run_all()
    lab.button("Approve").click()
    lab.shows("DONE")
    assert (world.app["workers"], world.runbook.read_bytes()) == (21, before)


def test_a_form_fills_in_the_parameters(world, lab):
    contract = "parameters: {label: {required: true, choices: [green, gold]}, workers: {max: 16}}"
    cells = [*books.head(contract), *TWO_STEPS[6:]]
    cells[2] = books.Parameters(books.PARAMETERS.replace("blue", ""))
    world.save(cells)
    lab.visit(world)
    lab.run_all()
    lab.page.get_by_label("label", exact=True).select_option("gold")
    lab.page.get_by_label("workers", exact=True).fill("99")
    lab.button("Start").click()
    lab.sees("Its maximum is 16")
    assert world.home.ledger.recent_runs(1) == []
    lab.page.get_by_label("workers", exact=True).fill("12")
    lab.button("Start").click()
    lab.button("Approve").click()
    until(lambda: world.effects and world.pending())
    lab.command("notebook:interrupt-kernel")
    lab.sees("its request is still open")
    lab.ready()
    lab.run_all()  # It runs the parameters cell again, whose own values the form has overridden.
    lab.button("Approve").click()
    lab.shows("DONE")
    assert world.app == {"workers": 12, "label": "gold", "port": 80}
    assert_saved_notebook_verifies(lab)


def test_a_typo_is_investigated_corrected_and_resumed_without_leaving_the_notebook(world, lab):
    typo = [books.SECOND[0].replace("write", "wirte"), *books.SECOND[1:]]
    world.save([*books.head(), *books.FIRST, *typo, "%%manual looked\nThe graphs look fine.", *books.THIRD])
    lab.visit(world)
    lab.run_all()
    lab.button("Review all").click()
    lab.sees("not atomic")
    lab.button("Approve").click()
    lab.shows("BLOCKED")
    failed = world.state().id
    lab.run_new_cell("print('now', read())")
    lab.prints("now {'workers': 8")
    lab.edit("wirte", "write")
    lab.save()
    lab.run_new_cell("%nbgate resume --amend")
    lab.shows("RESUMING")
    lab.run_all()
    expect(lab.card("APPROVAL NEEDED")).to_contain_text('+ write("second"')
    lab.button("Approve").click()
    lab.button("Attest").click()
    expect(lab.card("APPROVAL NEEDED")).to_contain_text("step 3 of 3")
    lab.button("Approve").click()
    lab.sees("Final gate: PASS")
    assert world.effects == ["first", "second", "third"]
    assert_saved_notebook_verifies(lab)
    assert world.verify(world.record(failed)).verdict == world.verify().verdict == "authentic"
    assert [path.name for path in world.folder.glob("tune.*.md")] == ["tune.DONE.md"]


def test_a_rollback_after_a_reload_is_sealed_on_the_page(world, lab):
    world.save(ONE_STEP)
    lab.visit(world)
    lab.run_all()
    lab.button("Approve").click()
    lab.sees("Final gate: PASS")
    lab.save_when_idle()
    lab.page.reload()
    lab.ready()
    lab.run_new_cell("%nbgate rollback")
    lab.button("Approve").click()
    lab.sees("Since then")
    assert_saved_notebook_verifies(lab)
    assert (world.app, world.verify(world.runbook).predicate.disposition) == (books.APP, "rolled back")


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
def test_an_ordinary_step_s_card_and_its_buttons_fit_a_laptop_s_window(world, lab, write):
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
