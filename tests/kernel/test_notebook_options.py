"""The key, the ticket and the emergency that `%nbgate` is given, and which runs they hold for."""

import pytest

from support import books
from support.books import FIRST, ONE_STEP
from support.frontend import Frontend
from support.team import Team

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("by", ["button", "magic"])
def test_a_rollback_from_the_notebook_signs_with_the_key_that_was_named(world, by):
    team = Team(world)
    cells = [*books.head(), *books.step("write('only', {'port': 1})\n1 / 0")]
    world.save(cells)
    kernel = Frontend(world)
    kernel.run_each([cells[1], "%nbgate new --key ../keys/asker --ticket CHG-9", *cells[2:-3]])
    step = kernel.send(cells[-3])
    first = kernel.until(world.pending)[0].id
    team.approve(first, "first")
    assert "ZeroDivisionError" in kernel.wait(step).text
    if by == "button":
        kernel.click("Roll back")
    else:
        kernel.send("%nbgate rollback")
    request = kernel.until(world.pending)[0].request
    assert (request.requester, request.brief.ticket, world.effects) == ("asker", "CHG-9", ["only"])
    kernel.shows("Someone other than asker must approve")
    assert "Approve" not in [state.get("description") for state in kernel.widgets.values()]
    team.approve(request.id, "first")
    kernel.shows("rolled back")
    assert world.app == books.APP


def test_the_rollback_of_another_run_keeps_that_run_s_ticket_and_is_no_emergency(world):
    world.save(ONE_STEP)
    run, kernel = world.apply("--ticket", "CHG-1").json["run"], Frontend(world)
    kernel.run_each(["%load_ext nbgate", "%nbgate new --ticket OTHER-9 --emergency 'db down'"])
    sent = kernel.send(f"%nbgate rollback {run}")
    brief = kernel.until(world.pending)[0].request.brief
    assert (brief.ticket, brief.emergency) == ("CHG-1", "")
    world.approve()
    assert (kernel.wait(sent).status, world.app) == ("ok", books.APP)


def test_under_a_team_policy_the_notebook_says_how_to_give_a_ticket_and_how_to_approve(world):
    Team(world, "[[rule]]\nticket = true\n")
    world.save(ONE_STEP)
    kernel = Frontend(world)
    kernel.run_each(ONE_STEP[:3])
    assert "%nbgate new --ticket ID" in kernel.run(books.CONTRACT).error
    kernel.run_each(["%nbgate new --ticket 1 --key ../keys/asker", *books.head()])
    kernel.send(FIRST[0])
    kernel.shows(f"nbgate approve {kernel.until(world.pending)[0].id}")


def test_a_notebook_can_ask_for_an_emergency_rollback(world):
    world.save(ONE_STEP)
    run = world.apply().json["run"]
    (world.folder / "nbgate.toml").write_text(
        "[[freeze]]\nfrom = 2020-01-01T00:00:00Z\nuntil = 2999-01-01T00:00:00Z\n[emergency]\nself_approval = true\n"
    )
    kernel = Frontend(world)
    kernel.run_each(["%load_ext nbgate"])
    assert f"rollback {run} --emergency" in kernel.run(f"%nbgate rollback {run}").text
    kernel.send(f"%nbgate rollback {run} --emergency 'db down'")
    asked = kernel.until(world.pending)[0]
    assert (asked.request.brief.emergency, world.effects) == ("db down", ["first"])
    world.approve(asked.id)
    kernel.shows("rolled back")
    assert world.app == books.APP


def test_an_emergency_that_is_said_about_a_resume_holds_for_no_other_run(world):
    world.save([*books.head(), *books.step("1 / Path('fixed').exists()", verify="assert Path('fixed').exists()")])
    (world.folder / "nbgate.toml").write_text("[emergency]\nself_approval = true\n")
    run, kernel = world.apply().json["run"], Frontend(world)
    (world.folder / "fixed").touch()
    kernel.run_each(["%load_ext nbgate", f"%nbgate resume {run} --ticket INC-9 --emergency 'db down'"])
    resumed = world.state()
    assert (resumed.brief.parent, resumed.brief.ticket, resumed.brief.emergency) == (run, "INC-9", "db down")
    kernel.approve_step(world.cells[-3])
    assert "NEEDS_REVIEW" in kernel.run(world.cells[-2]).text
    kernel.run_each(books.head())  # Not `%nbgate new`, which forgets the context by itself.
    fresh = world.state().brief
    assert (fresh.parent, fresh.ticket, fresh.emergency) == ("", "", "")


def test_options_of_new_add_up_until_a_step_starts(world):
    world.save(ONE_STEP)
    kernel = Frontend(world)
    kernel.run_each(["%load_ext nbgate", "%nbgate new --ticket CHG-1", *books.head()])
    assert "Ticket: CHG-1. Emergency: down." in " ".join(kernel.run("%nbgate new --emergency down").text.split())
    kernel.run_each(["%nbgate new", "%nbgate new --ticket CHG-2", *books.head()])
    kernel.approve_step(FIRST[0])
    kernel.run_each(FIRST[1:])
    assert (world.state().brief.ticket, world.state().brief.emergency, world.effects) == ("CHG-2", "", ["first"])
    assert "Ticket" not in kernel.run("%nbgate new --emergency again").text


def test_an_emergency_holds_for_one_change(world):
    world.save(ONE_STEP)
    kernel = Frontend(world)
    kernel.run_each(["%load_ext nbgate", "%nbgate new --ticket CHG-1 --emergency down", *books.head()])
    kernel.approve_step(FIRST[0])
    assert "It ran as an emergency" in kernel.run(FIRST[1]).error
    spent = world.state().brief.emergency
    kernel.run_each(books.head())
    assert (spent, world.state().brief.emergency) == ("down", "")
    assert "Emergency" not in kernel.run("%nbgate new --ticket CHG-2").text


def test_an_emergency_does_not_outlive_a_resume_that_only_asked(world):
    cells = [*books.head(), *books.step("write('only', read())\n1 / 0")]
    world.save(cells)
    kernel = Frontend(world)
    kernel.run_each(["%load_ext nbgate", "%nbgate new --ticket CHG-1 --emergency down", *books.head()])
    kernel.approve_step(cells[-3])
    first = world.state().id
    kernel.run_each(["%nbgate resume"])
    kernel.approve_step("%nbgate rollback")
    kernel.run_each(books.head())
    assert (world.state().root == first, world.state().brief.emergency) == (False, "")


def test_the_key_of_a_refused_resume_stays_for_the_command_that_it_names(world):
    team, cells = Team(world), [*books.head(), *books.step("1 / 0")]
    world.save(cells)
    team.approve(team.ask().json["request"], "first")
    run = team.ask().json["run"]
    world.save([*books.head(), *books.step("pass")])
    kernel = Frontend(world)
    kernel.run("%load_ext nbgate")
    assert "--amend" in kernel.run(f"%nbgate resume {run} --key {team.folder / 'asker'}").text
    kernel.run_each([f"%nbgate resume {run} --amend"])
    kernel.run_all()
    assert kernel.until(world.pending)[0].request.requester == "asker"


def test_a_refusal_for_the_ticket_names_the_key_and_the_run_that_an_earlier_kernel_left(world):
    team, cells = Team(world, "[[rule]]\nticket = true"), [*books.head(), *books.step("1 / 0")]
    world.save(cells)
    kernel = Frontend(world)
    kernel.wait(kernel.run_all()[-1])
    assert "%nbgate new --ticket ID --key FILE" in kernel.latest[cells[3]].error
    kernel.run("%nbgate new --key ../keys/asker --ticket CHG-9")
    queue = kernel.run_all()
    team.approve(kernel.until(world.pending)[0].id, "first")
    kernel.wait(queue[-1])
    run, restarted = world.state().id, Frontend(world)
    restarted.wait(restarted.run_all()[-1])
    assert f"Next: %nbgate resume {run} --key FILE" in restarted.latest[cells[3]].error
    assert "demands" in restarted.latest[cells[3]].error.partition("tried to start a new change")[2]
    assert world.home.ledger.recent_runs(9) == [run]
