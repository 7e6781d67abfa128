"""`%nbgate inbox`: which ledger it reads, and what it offers to whom."""

import pytest

from support.books import ONE_STEP
from support.team import TWO_OTHERS, Team
from support.widgets import Person


def test_outside_the_policy_s_folder_it_makes_no_ledger_and_leads_to_the_right_one(world):
    policy = world.folder / "runbooks" / "nbgate.toml"
    policy.parent.mkdir()
    policy.write_text('ledger = "team.sqlite"\n')
    world.save(ONE_STEP)
    request = world.run("--config", policy).json["request"]
    person = Person(world, ONE_STEP)
    said = person.answer("%nbgate inbox")
    person.click("Refresh")
    assert ("There is no ledger at" in said, "0 requests" in said) == (True, False)
    assert f"%nbgate inbox --config {policy}" in person.text
    assert [path.name for path in world.root.rglob("*.sqlite")] == ["team.sqlite"]
    person.answer(f"%nbgate inbox --config {policy}")
    assert str(policy.parent / "team.sqlite") in person.text
    person.click(request[:10])
    person.click("Approve")
    assert (world.run("--config", policy).code, world.effects) == (0, ["first"])


def test_a_rejection_is_not_confirmed_in_green(world):
    world.save(ONE_STEP)
    request, person, said = world.run().json["request"], Person(world, ONE_STEP), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nbgate_widgets.live.to_html", lambda card: said.append(card) or "")
        person.answer("%nbgate inbox")
        person.click(request[:10])
        person.click("Reject", "wrong host", times=2)
    assert (said[-1].badge, said[-1].tone, world.run().json["code"]) == ("REJECTED", "bad", "rejected")


def test_approve_is_offered_only_to_someone_whose_approval_would_count(world):
    team = Team(world, TWO_OTHERS)
    world.save(ONE_STEP)
    team.approve(request := team.ask().json["request"], "first")
    person = Person(world, ONE_STEP)
    for key, why in {
        "": "counts only signatures",
        "asker": "allows no self-approval",
        "spare": "has approved this already",
        "stranger": "not among this request's approvers",
        "second": "",
    }.items():
        person.views.clear()
        person.answer(f"%nbgate inbox --key {team.folder / key}" if key else "%nbgate inbox")
        person.click(request[:10])
        assert (why in person.text, "Approve" in person.buttons) == (True, not why)
    person.click("Approve")
    assert (team.ask().code, world.effects) == (0, ["first"])


def test_nobody_outside_the_awaited_group_is_offered_approve(world):
    team = Team(world, '[groups]\ndba = ["first"]\n[[rule]]\ngroup = "dba"\n')
    world.save(ONE_STEP)
    request, person = team.ask().json["request"], Person(world, ONE_STEP)
    for name, may_approve in (("second", False), ("first", True)):
        person.answer(f"%nbgate inbox --key {team.folder / name}")
        person.click(request[:10])
        assert ("Approve" in person.buttons) == may_approve
    assert "second is not in dba" in person.text
