"""The run panel and the inbox in JupyterLab, with real clicks."""

import json
import os

import pytest
from playwright.sync_api import expect

from support import books
from support.places import ask
from support.sidebar import Sidebar
from support.team import Team
from support.world import until

pytestmark = pytest.mark.own_process
EXTENSION = True
WRONG, RIGHT = '"label": "wrong"', '"label": label'
SLOW = 'import time\nwhile Path("hold").exists():\n    time.sleep(0.05)\n'


def saved_cells(world):
    return len(json.loads(world.runbook.read_text())["cells"])


def restart(lab):
    lab.menu("Kernel", "Restart Kernel…")
    lab.page.locator(".jp-Dialog button.jp-mod-accept").click()


def test_a_failure_is_mended_and_resumed_after_a_pause_and_a_restart(world, lab):
    first, second = [*books.FIRST], [books.SECOND[0].replace(RIGHT, WRONG), *books.SECOND[1:]]
    first[0] += f"\n{SLOW}"
    world.save([*books.head(), *first, *second])
    (world.folder / "hold").touch()
    ask(world, "panel/set", kernel=False, name="ticket", value="CHG-6")  # As under an earlier server.
    panel = Sidebar(lab.visit(world))
    lab.run_all()
    panel.says("Waiting for approval")
    lab.edit("0.05", "0.04")
    lab.save()
    panel.says("The runbook was corrected")
    expect(panel.button("Approve…")).to_have_count(0)
    expect(lab.page.get_by_text("HELD BACK", exact=True)).to_be_visible()
    panel.click("Ask again as corrected")
    panel.says("Waiting for approval")
    assert "0.04" in world.request().request.steps[0].code.source
    panel.approve(showing="CHG-6")
    panel.says("Running step first")
    panel.click("Pause")
    panel.says("Pausing")
    (world.folder / "hold").unlink()
    panel.says("Paused")
    assert world.effects == ["first"]

    panel.set("ticket", "CHG-7")
    panel.click("Resume")
    panel.approve(showing="CHG-7")
    panel.says("Step second failed")
    lab.edit(WRONG, RIGHT)
    panel.click("Resume")
    panel.says("Waiting for approval")
    panel.shows("carries your correction")
    restart(lab)
    panel.says("The kernel was restarted, or has died")
    lab.ready()
    lab.run_new_cell("!echo by hand >> effects.txt")
    lab.sees("Nothing ran")
    panel.click("Resume")
    panel.says("Waiting for approval")
    panel.approve()
    panel.says("Done")
    assert (world.effects, world.app["label"]) == (["first", "second", "second"], "blue")
    lab.save_when_idle()
    assert (saved_cells(world), world.verify(world.runbook).verdict) == (len(world.cells) + 1, "authentic")

    lab.run_new_cell("!echo once >> effects.txt")
    panel.shows("a change outside the plan")
    panel.approve(showing="echo once")
    until(lambda: world.effects[-1] == "once")


def test_a_team_rolls_back_with_the_kernel_gone(world, lab):
    team = Team(world, "[[rule]]\napprovals = 1\nticket = true\n")
    world.save([*books.head(), f"{books.FIRST[0]}\n{SLOW}", *books.FIRST[1:]])
    (world.folder / "hold").touch()
    panel = Sidebar(lab.visit(world)).open()
    panel.says("Not started")
    panel.click("Set signing key…")
    panel.answer("Set", str(team.folder / "stranger"))
    expect(panel.dialog).to_contain_text("is not among the approvers")
    panel.answer("Set", str(team.folder / "asker"))
    panel.shows("Signs as asker")
    panel.click("Run All")
    panel.click("Set ticket…")
    panel.answer("Set", "CHG-8")
    panel.shows("has been set since")
    panel.click("Run All")
    panel.shows("Any of first or second may approve")
    expect(panel.button("Approve…")).to_have_count(0)
    team.approve(world.request().id, "first")
    panel.says("Running step first")
    until(lambda: world.effects)
    os.kill(world.home.ledger.lease(world.state().id).pid, 9)
    lab.page.locator(".jp-Dialog button.jp-mod-accept").click()
    panel.says("The kernel was restarted, or has died")
    panel.shows("its outcome is unknown")
    panel.button("Roll back").dblclick()
    until(world.pending)
    lab.page.reload()
    panel.says("Waiting for approval")
    assert (len(world.pending()), world.effects) == (1, ["first"])
    panel.click("Show the request…")
    expect(panel.dialog).to_contain_text("undo first")
    panel.answer("Back")

    lab.page.route("**/nbgate/panel?*", lambda route: route.abort())
    panel.shows("What follows is out of date")
    expect(panel.button("Reject…")).to_be_disabled()
    lab.page.unroute("**/nbgate/panel?*")

    panel.open("Inbox").shows("You asked for this")
    panel.set("signing key", team.folder / "second")
    panel.shows("You have not signed")
    panel.approve(showing="Rollback of")
    panel.open("Run").says("Rolled back")
    panel.click("Show the report…")
    expect(panel.dialog).to_contain_text("Rollback cells that ran: first.")
    panel.answer("Back")
    assert (world.effects, world.app) == (["first", "undo first"], books.APP)
    assert [(one.by, one.via, bool(one.signature)) for one in world.state().grant.approvals] == [
        ("second", "panel", True)
    ]


def test_a_click_stays_with_its_notebook_and_so_does_the_ticket(world, lab):
    world.save(books.ONE_STEP)
    other = books.save(world.folder / "other.ipynb", [one.replace("id: tune", "id: other") for one in books.head()[1:]])
    lab.visit(world, other).visit(world)
    panel, held = Sidebar(lab).open(), []
    lab.run_all()
    first = world.request().id
    panel.set("ticket", "CHG-1")
    lab.page.route("**/nbgate/panel/act*", lambda route: held.append(route), times=1)
    panel.click("Ask again with the ticket")
    lab.page.get_by_role("tab", name="other.ipynb").click()
    panel.says("Not started")
    expect(panel.button("Run All")).to_be_enabled()
    until(lambda: lab.page.wait_for_timeout(20) or held)[0].continue_()
    panel.says("Waiting for approval")
    assert (world.request(but=[first]).request.brief.ticket, len(world.home.ledger.recent_runs(9))) == ("CHG-1", 2)

    lab.leave()
    lab.rename(world.runbook, renamed := world.folder / "renamed.ipynb")
    lab.visit(world, renamed)
    panel.shows("CHG-1")
