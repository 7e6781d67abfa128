import pytest
from playwright.sync_api import expect

from support import books
from support.lab import Lab
from support.team import TWO_OTHERS, Team

pytestmark = pytest.mark.own_process


def test_the_operator_waits_while_two_others_approve_from_outside(world, browser):
    team = Team(world, TWO_OTHERS)
    world.env["NBGATE_KEY"] = str(team.folder / "asker")
    world.save(books.ONE_STEP)
    lab = Lab(world, browser).open("tune.ipynb")
    lab.run_all()
    lab.sees("2 approvals, signed, not by the requester")
    lab.sees("Someone other than asker must approve")
    expect(lab.page.get_by_text("Tally")).to_have_count(0)
    expect(lab.button("Approve")).to_have_count(0)
    request = world.request().id
    team.approve(request, "first")
    lab.sees("1 of 2 approvals")
    assert world.effects == []

    books.save(world.folder / "inbox.ipynb", ["%load_ext nbgate", f"%nbgate inbox --key {team.folder}/second"])
    operator, lab.page = lab.page, lab.page.context.new_page()
    lab.open("inbox.ipynb", app="lab/workspaces/approver/tree").run_all()
    lab.button(request[:10]).click()
    lab.sees("1 of 2 approvals")
    lab.button("Approve").click()
    lab.sees("approved by first and second")

    lab.page = operator
    lab.sees("Final gate: PASS")
    assert world.effects == ["first"]
    lab.save_when_idle()
    assert world.verify(world.runbook).verdict == "authentic"
