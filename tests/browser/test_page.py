"""The page cannot get lost: it shows what waits, and gets its outputs back."""

import psutil
import pytest
from playwright.sync_api import expect

from nbgate.core.evidence.content import EVIDENCE_MIME
from nbgate.runs import actions
from support import books, page
from support.frontend import Frontend
from support.sidebar import Sidebar
from support.world import until

pytestmark = pytest.mark.own_process
EXTENSION = True
NOTES = [books.Prose("\n\n".join(["Some words."] * 12))] * 4
SLOW = """import time
print("half way", flush=True)
while not Path("go").exists(): time.sleep(0.05)
write("only", read())
print("all done")"""


def assert_authentic(lab):
    found = page.saved_verdict(lab)
    assert found.verdict == "authentic", found.differences
    return found


def test_a_run_is_followed_through_reloads_in_a_wait_and_in_a_long_step(world, lab):
    world.save([*books.head(), *NOTES, *books.step(SLOW), *NOTES, *books.SECOND, *NOTES, "%%observe\nprint('end')"])
    lab.visit(world)
    page.shows_label(lab, "c11", "step · not run")
    code = lab.page.locator(".jp-Cell[data-nbgate-role] .cm-line", has_text="%%runbook")
    assert code.screenshot() == code.screenshot(style=".jp-CellHeader { visibility: hidden }"), "The label covers it."
    lab.run_all()
    page.shows_card(lab, "APPROVAL NEEDED", "Approve")
    page.says(lab, "Waiting")
    expect(lab.page.locator(".lm-TabBar-tab[data-nbgate-notice=Waiting]")).to_be_visible()
    assert page.label(lab, "c11") == "step · waiting"

    page.reload_and_miss_the_widgets(lab)
    page.shows_card(lab, "APPROVAL NEEDED", "Approve")
    assert world.state().id in page.outputs(lab)["c4"]
    lab.button("Approve").click()
    lab.prints("half way")
    page.says(lab, "")

    page.reload(lab)
    page.in_view(page.badge(lab, "RUNNING"))
    assert "half way\\n'" in page.outputs(lab)["c11"]
    page.shows_label(lab, "c11", "step · running")
    assert world.effects == []
    (world.folder / "go").touch()
    page.shows_label(lab, "c18", "step · waiting")
    page.shows_card(lab, "APPROVAL NEEDED", "Approve")
    lab.button("Approve").click()
    page.in_view(page.badge(lab, "DONE"))
    assert world.effects == ["only", "second"]
    assert [page.label(lab, one) for one in ("c11", "c12", "c13")] == [
        "step · verified",
        "verify · passed",
        "rollback · not run",
    ]
    assert_authentic(lab)
    assert "nbgate-role" not in world.runbook.read_text()


def test_run_all_during_a_wait_keeps_each_card_on_the_page(world, lab):
    world.save([*books.TWO_STEPS, *NOTES, "%%observe\nprint(1)"])
    lab.visit(world).run_all()
    page.shows_card(lab, "APPROVAL NEEDED", "Approve")
    lab.run_all()
    page.shows_card(lab, "APPROVAL NEEDED", "Approve")
    lab.button("Approve").click()
    page.holds(lab, "step 2 of 2")
    page.shows_card(lab, "APPROVAL NEEDED", "Approve")
    lab.button("Reject").last.click()
    until(lambda: world.state().stop)
    assert world.effects == ["first"]
    page.says(lab, "Stopped")
    lab.save_when_idle()
    assert_authentic(lab)


def test_a_form_a_failure_and_a_restart_leave_a_record_that_follows_later_seals(world, lab):
    cells = [*books.head("parameters: {label: {required: true}}"), *NOTES, *books.step("write('only', read())\n1 / 0")]
    cells[2] = books.Parameters(books.PARAMETERS.replace("blue", ""))
    world.save([*cells, *NOTES, *books.SECOND])
    lab.visit(world)
    lab.run_all()
    page.shows_card(lab, "PARAMETERS", "Start")
    page.says(lab, "Waiting")
    lab.page.get_by_label("label", exact=True).fill("gold")
    lab.button("Start").click()
    page.shows_card(lab, "APPROVAL NEEDED", "Approve")
    lab.button("Approve").click()
    page.in_view(lab.button("Roll back"))
    page.says(lab, "Failed")
    assert page.label(lab, "c11") == "step · failed"

    lab.run_new_cell("print('never saved')")
    lab.prints("never saved")
    page.reload(lab)
    page.in_view(lab.button("Roll back"))
    assert len(page.outputs(lab)) == len(world.cells)
    assert_authentic(lab)

    page.restart_kernel(lab)
    expect(lab.page.locator(".nbgate-dead")).to_be_visible()
    expect(lab.page.locator(".jp-Notebook .nbgate-panel button:visible")).to_have_count(0)
    actions.close(world.home, world.state().id, "mended by hand")
    page.holds(lab, "mended by hand")
    page.says(lab, "")
    assert assert_authentic(lab).run.abandoned


def test_a_page_that_lost_its_connection_or_its_kernel_catches_up_and_does_not_fight_a_reader(world, lab):
    world.save([*books.head(), *NOTES, *books.FIRST, *NOTES, *books.step(SLOW), *NOTES])
    lab.visit(world)
    lab.run_all()
    page.shows_card(lab, "APPROVAL NEEDED", "Approve")
    with page.cut_off(lab):
        world.request(but=[world.approve()])
        lab.page.mouse.move(640, 400)
        lab.page.mouse.wheel(0, -50_000)
    until(lambda: lab.page.mouse.wheel(0, -5) or page.label(lab, "c18") == "step · waiting")
    for _ in range(5):
        lab.page.wait_for_timeout(200)
        expect(page.badge(lab, "APPROVAL NEEDED")).not_to_be_in_viewport(timeout=1)
        lab.page.mouse.wheel(0, -5)
    page.shows_card(lab, "APPROVAL NEEDED", "Approve")
    lab.button("Approve").click()
    lab.prints("half way")
    psutil.Process(world.home.ledger.lease(world.state().id).pid).kill()
    page.shows_label(lab, "c18", "step · outcome unknown")
    page.holds(lab, "its outcome is unknown")
    assert "half way" in page.outputs(lab)["c18"]
    assert "RUNNING" not in page.outputs(lab)["c18"]
    assert world.effects == ["first"]
    assert_authentic(lab)


def test_a_colleagues_outputs_are_shown_and_run_no_script(world, lab):
    chart = "<b>a chart</b><script>window.hasRun = true</script>"
    cells = [
        *books.head(),
        f"%%observe\nfrom IPython.display import HTML, display\ndisplay(HTML({chart!r}))",
        *books.FIRST,
    ]
    world.save(cells)
    colleague = Frontend(world)
    colleague.run_each(cells[:7])
    colleague.send(cells[7])
    colleague.until(world.pending)
    colleague.save_as(world.runbook)
    world.runbook.write_text(world.runbook.read_text().replace('"<b>a chart', '"<b>older'))
    lab.visit(world)
    lab.page.evaluate("() => window.jupyterapp.shell.currentWidget.content.scrollToItem(6)")
    expect(lab.page.locator(".jp-OutputArea b", has_text="a chart")).to_be_attached()
    assert lab.page.evaluate("() => window.hasRun") is None


def test_outputs_that_are_cleared_come_back_though_an_answer_is_late_or_the_kernel_is_shut_down(world, lab):
    world.save([*books.head(), *books.step(f"{SLOW}\n1 / 0")])
    lab.visit(world).run_all()
    page.says(lab, "Waiting")
    lab.menu("Edit", "Clear Outputs of All Cells")
    page.holds(lab, "APPROVAL NEEDED")
    lab.edit("all done", "all over")
    page.shows_label(lab, "c7", "step · edited: save, or its old text runs")
    lab.edit("all over", "all done")
    lab.menu("Kernel", "Shut Down Kernel")
    page.holds(lab, EVIDENCE_MIME)
    assert_authentic(lab)

    Sidebar(lab).open().click("Run All")
    world.approve(world.request().id)
    lab.prints("half way")
    held = []
    lab.page.route("**/nbgate/page/follow*", lambda route: held.append(route), times=1)
    lab.menu("Edit", "Clear Outputs of All Cells")
    until(lambda: lab.page.wait_for_timeout(20) or held)
    (world.folder / "go").touch()
    page.holds(lab, EVIDENCE_MIME)
    lab.ready()
    held[0].continue_()
    page.holds(lab, "APPROVED")
    assert_authentic(lab)
