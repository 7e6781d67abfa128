"""The buttons on cards: which are offered, what a click records, and when they go away."""

import pytest

from nbgate.core.model.records import Route
from nbgate.engine.approval import waiting as wait
from nbgate.kernel import seat
from nbgate.runs import control, settings
from nbgate.runs.kernel_link import FromServer
from support import books
from support.books import FIRST, ONE_STEP, SECOND, TWO_STEPS
from support.team import TWO_OTHERS, Team
from support.widgets import VIEW, Person

FAILING = books.step("write('only', read())\n1 / 0")
MANUAL = "%%manual looked\nThe graphs look fine."


@pytest.fixture(autouse=True)
def _watch_closely(monkeypatch):
    monkeypatch.setattr(seat, "_WATCH_SECONDS", 0.005)
    monkeypatch.setattr(wait, "_SAVED_PAGE_SECONDS", 0)


def waiting(world, cells, at, **panel):
    """Return a person who has run the cells above this one, and whose card now waits."""
    person = Person(world, cells)
    person.panel = FromServer(**panel)
    assert person.approve_each(cells[: cells.index(at)]) is None
    person.start(at)
    person.until(lambda: "Reject" in person.buttons)
    return person


def failed(world):
    person = Person(world, [*books.head(), *FAILING])
    assert person.approve_each([*books.head(), FAILING[0]])
    return person


def test_a_double_click_decides_once_and_shows_no_error(world):
    person = waiting(world, ONE_STEP, FIRST[0])
    assert person.buttons == ["Approve", "Reject"]  # Before the first step there is nothing to pause.
    person.click("Approve", times=2)
    assert "NOT ACCEPTED" not in person.text
    assert (person.finish(), len(world.events("decided")), world.effects) == (None, 1, ["first"])


def test_a_waiting_card_in_mid_run_pauses_and_the_paused_run_offers_its_ways_on(world):
    person = waiting(world, TWO_STEPS, SECOND[0])
    person.click("Pause", "lunch")
    assert person.finish().output["ename"] == "Paused"
    assert (world.state().route, world.state().paused.reason, world.effects) == (Route.PARTIAL, "lunch", ["first"])
    assert (person.buttons, "PAUSED" in person.text) == (["Resume", "Roll back…"], True)


def test_the_pause_command_offers_them_too_and_a_later_card_takes_them_over(world):
    person = Person(world, TWO_STEPS)
    person.approve_each([*books.head(), *FIRST, "%nbgate pause"])
    assert person.buttons == ["Resume", "Roll back…"]
    person.answer("%nbgate status")
    assert (person.buttons, len(person.views[-1].children[1].children)) == (["Resume", "Roll back…"], 2)


def test_the_board_pauses_between_two_items_and_leaves_no_widget_on_the_record(world):
    body = "import asyncio\nwrite(name, read())\nwhile not Path('go').exists():\n    await asyncio.sleep(0.002)"
    cells = [*books.head(), "names = ['a', 'b', 'c']", *books.step(body, "--each name in names")]
    person = waiting(world, cells, cells[-3])
    person.click("Approve")
    person.until(lambda: world.effects)
    person.click("Pause")
    (world.folder / "go").touch()
    assert person.finish().output["ename"] == "Paused"
    assert (world.effects, person.buttons) == (["a"], ["Resume", "Roll back…"])
    assert sum(VIEW in one.get("data", {}) for one in person.host.display.cells[-1]) == 1  # That of the paused run.


def test_a_step_with_no_way_back_offers_no_rollback(world):
    cells = [*books.head(), "%%step only --irreversible 'it mails'\n1 / 0", FAILING[1]]
    person = Person(world, cells)
    person.approve_each(cells[:-1])
    assert person.buttons == ["Resume"]


@pytest.mark.parametrize("elsewhere", [("rollback",), ("resume",), ("close", "--reason", "it stays")])
def test_the_buttons_go_away_when_the_run_is_dealt_with_elsewhere(world, elsewhere):
    person = failed(world)
    assert person.buttons == ["Resume", "Roll back…"]
    (world.cli if elsewhere[0] == "close" else world.approved)(elsewhere[0], world.state().id, *elsewhere[1:])
    person.until(lambda: not person.buttons)
    assert "Nothing more runs" not in person.text


def test_a_freeze_takes_them_away_until_it_is_lifted(world):
    person = failed(world)
    control.freeze(world.home, "storm")
    person.sees("storm")
    assert person.buttons == []
    control.unfreeze(world.home, "calm", "")
    assert person.until(lambda: person.buttons) == ["Resume", "Roll back…"]


def test_a_waiting_card_shows_a_freeze_while_it_lasts(world):
    person = waiting(world, ONE_STEP, FIRST[0])
    control.freeze(world.home, "storm")
    person.sees("storm")
    control.unfreeze(world.home, "calm", "")
    person.until(lambda: "storm" not in person.text)
    person.click("Approve")
    assert (person.finish(), world.effects) == (None, ["first"])


@pytest.mark.parametrize(
    ("at", "edit", "advice", "buttons"),
    [
        (FIRST[0], ("undo first", "undo it"), "interrupt the kernel, then Run All.", ["Reject"]),
        (SECOND[0], ("undo second", "undo it"), "then %nbgate resume --amend, then Run All.", ["Reject", "Pause"]),
        (SECOND[0], ("workers: int = 8", "workers: int = 9"), "A change keeps its values.", ["Reject", "Pause"]),
    ],
)
def test_a_waiting_card_has_no_approve_while_a_saved_edit_holds_its_step_back(world, at, edit, advice, buttons):
    person, saved = waiting(world, TWO_STEPS, at), world.runbook.read_text()
    offered, effects, request = person.buttons, world.effects, world.request().id
    world.runbook.write_text(saved.replace(*edit))
    person.sees("HELD BACK")
    assert (advice in person.text, person.buttons, world.effects) == (True, buttons, effects)
    world.runbook.write_text(saved)
    person.until(lambda: "HELD BACK" not in person.text)
    assert (person.buttons, world.request().id) == (offered, request)
    person.click("Approve")
    assert (person.finish(), len(world.effects)) == (None, len(effects) + 1)


def test_an_interrupt_at_such_a_card_does_not_advise_running_the_cell_again(world):
    person = waiting(world, ONE_STEP, FIRST[0])
    world.runbook.write_text(world.runbook.read_text().replace("undo first", "undo it"))
    person.sees("HELD BACK")
    person.host.operator.interrupted = True
    said = person.finish().output["evalue"]
    assert ("undo the edit" in said, "this cell again" in said, world.effects) == (True, False, [])


def test_a_step_that_is_held_back_does_not_run_on_an_approval_from_elsewhere(world):
    person = waiting(world, ONE_STEP, FIRST[0])
    world.runbook.write_text(world.runbook.read_text().replace("undo first", "undo it"))
    person.sees("HELD BACK")
    world.approve(world.request().id)
    assert ("an edit to" in person.finish().output["evalue"], person.buttons, world.effects) == (True, [], [])


def test_what_the_closing_card_asks_for_is_attested_with_a_button(world):
    cells = [*books.head(version=2), *books.step("write('only', read())", "--changes conf.port")]
    person = Person(world, cells)
    person.approve_each(cells[:-1])
    assert person.buttons == ["Attest to proof:only", "Roll back…"]
    person.click("Attest to proof:only")
    assert ("in the reason box what you saw" in person.text, world.state().route) == (True, Route.NEEDS_REVIEW)
    person.click("Attest to proof:only", "it was set already")
    person.until(lambda: not person.buttons)
    assert (world.state().route, world.verify().predicate.status) == (Route.DONE, Route.DONE)


def test_an_attest_button_goes_away_when_someone_else_attests(world):
    person = Person(world, [*ONE_STEP, MANUAL])
    person.approve_each([*ONE_STEP, MANUAL])
    assert person.buttons == ["Attest"]
    world.cli("attest", world.state().id, "looked", "--reason", "from afar")
    person.until(lambda: not person.buttons)
    assert "from afar" in person.text


def test_the_wider_set_warns_before_it_drops_an_approval(world):
    team = Team(world, TWO_OTHERS)
    person = waiting(world, TWO_STEPS, FIRST[0], key=str(team.folder / "asker"))
    assert "Approve" not in person.buttons
    team.approve(request := world.request().id, "first")
    person.click("Review all", times=2)
    person.sees("first approved this request")
    assert [grant.id for grant in world.pending()] == [request]
    assert any(label.startswith("Review all") for label in person.buttons)
    person.click("Drop 1 approval")
    person.until(lambda: [grant for grant in world.pending() if len(grant.request.steps) == 2])
    person.click("Reject")
    assert person.finish()
    assert world.effects == []


@pytest.mark.parametrize(("pages", "effects"), [((), []), (("reloaded",), ["first"])])
def test_a_click_from_a_reloaded_page_counts_only_if_that_follows_the_ledger(world, pages, effects):
    person = waiting(world, ONE_STEP, FIRST[0])
    person.page, person.panel = "reloaded", FromServer(pages=pages)
    person.click("Approve")
    person.finish()
    assert world.effects == effects


def test_the_panel_fills_in_what_no_option_has_said_and_approve_reads_its_key_afresh(world):
    team = Team(world, "[[rule]]\nself_approval = true\n")
    person = Person(world, ONE_STEP)
    person.panel = FromServer(ticket="CHG-1", key=str(team.folder / "asker"))
    assert "Ticket: CHG-2. Key:" in person.answer("%nbgate new --ticket CHG-2")
    person.approve_each(books.head())
    person.panel = FromServer(key=str(team.folder / "first"))
    person.approve_each(FIRST)
    run = world.state()
    assert (run.brief.ticket, run.opened.operator, run.grant.approval.by) == ("CHG-2", "asker", "first")


def test_the_panel_s_emergency_holds_for_one_change_until_it_is_entered_again(world):
    person = Person(world, ONE_STEP)
    person.panel = FromServer(ticket="INC-1", emergency="db down", declared=settings.now(world.home))

    def next_change(cells):
        world.configure(**books.APP)
        person.approve_each(cells)
        return world.state().brief.ticket, world.state().brief.emergency

    assert [next_change(books.head()), next_change(ONE_STEP[:-1])] == [("INC-1", "db down")] * 2
    assert [next_change(books.head()), next_change(books.head())] == [("INC-1", "")] * 2
    person.panel = FromServer(ticket="INC-1", emergency="db down", declared=settings.now(world.home))
    assert [next_change(ONE_STEP[:-1]), next_change(books.head())] == [("INC-1", "db down"), ("INC-1", "")]


def test_a_resume_without_the_key_that_it_needs_is_refused_at_once(world):
    team = Team(world)
    world.save([*books.head(), *FAILING])
    run = team.ask_and_get("first").json["run"]
    person = Person(world, world.cells)
    assert f"Next: %nbgate resume {run} --key FILE" in person.refusal(f"%nbgate resume {run}")
    assert world.home.ledger.chain(run) == [run]
    person.answer(f"%nbgate resume {run} --key {team.folder}/asker")
    assert (world.state().brief.parent, world.state().opened.operator) == (run, "asker")


def test_a_resume_that_starts_no_step_keeps_its_own_buttons(world):
    head = books.head(version=2)
    person = Person(world, [*head, *FIRST, *SECOND])
    person.approve_each([*head, *FIRST, "%nbgate pause"])
    world.save([*head, *FIRST])
    person.approve_each(["%nbgate resume --amend", *FIRST[1:]])
    control.freeze(world.home, "storm")  # So that the card is drawn again.
    person.sees("storm")
    assert (world.state().route, "has taken this change over" in person.text.split("Run R-")[-1]) == (
        "NEEDS_REVIEW",
        False,
    )
    assert any("Attest" in label for label in person.buttons)
