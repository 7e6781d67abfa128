"""A card's words and colour fit the state that it shows."""

import contextlib
import threading
import time

import pytest

from nbgate.core.errors import NbgateError
from nbgate.engine import items
from nbgate.kernel import seat
from nbgate.runs import control
from nbgate.views.report import closing_card, failure_card
from nbgate_widgets.card import Card, Section, Tone
from nbgate_widgets.html import to_html
from support import books
from support.books import FIRST, ONE_STEP, SECOND, THIRD, TWO_STEPS
from support.cards import in_view
from support.widgets import Person

FAILING = books.step("write('only', read())\n1 / 0")
MAIL = ["%%step mail --irreversible 'it mails'\nwrite('mail', read())", "%%verify mail\nassert read()"]
RED = to_html(Card("", "", Tone.BAD)).partition(";")[0]


@pytest.fixture(autouse=True)
def _watch_closely(monkeypatch):
    monkeypatch.setattr(seat, "_WATCH_SECONDS", 0.005)


def test_the_stopped_card_promises_only_what_a_rollback_then_undoes(world):
    world.save([*books.head(), *FIRST, *MAIL, *SECOND, *FAILING])
    run = world.apply().json["run"]
    said = in_view(failure_card(world.state(run)))
    assert "That undoes steps only, second, once" in said
    assert "It stops at step mail, which is irreversible. Left in place: first, mail." in said
    world.approved("rollback", run)
    assert [one for one in world.effects if one.startswith("undo")] == ["undo only", "undo second"]


def test_the_stopped_card_leaves_out_a_step_that_is_rolled_back_already(world):
    flaky = [f"{SECOND[0]}\nassert not Path('flaky').exists()", *SECOND[1:]]
    world.save([*books.head(), *FIRST, *flaky, *THIRD])
    run = world.apply().json["run"]
    world.approved("rollback", run, "--step", "third")
    world.approved("rollback", run, "--step", "second")
    (world.folder / "flaky").touch()
    resumed = world.approved("resume", run).json["run"]
    assert "That undoes steps second, first, once" in in_view(failure_card(world.state(resumed)))


@pytest.mark.parametrize("before", [[], FIRST])
def test_the_stopped_card_names_another_step_only_if_one_can_be_undone(world, before):
    world.save([*books.head(), *before, f"{MAIL[0]}\n1 / 0", MAIL[1]])
    said = in_view(failure_card(world.state(world.apply().json["run"])))
    assert ("Step mail is irreversible" in said, "rollback --step first" in said) == (True, bool(before))
    assert "--step ID" not in said


def at_the_items(world, body, names, options=""):
    """Return a person who has approved the first request of a `--each` step."""
    cells = [
        *books.head(),
        f"import asyncio, time\nnames = {names}",
        *books.step(body, f"--each name in names{options}"),
    ]
    person = Person(world, cells)
    person.approve_each(cells[:-3])
    person.start(cells[-3])
    person.click("Approve")
    return person


def slow(name, sleep="await asyncio.sleep"):
    return f"write(name, read())\nwhile name == {name!r} and not Path('go').exists():\n    {sleep}(0.002)"


def test_a_new_request_gets_its_board_however_quickly_it_is_approved(world, monkeypatch):
    monkeypatch.setattr(items, "_REDRAW_SECONDS", 600)
    person = at_the_items(world, slow("b"), list("abc"), " --canary 1")
    person.click("Approve")
    person.until(lambda: "b" in world.effects)
    seen = ("▶ b" in person.text, person.buttons)
    (world.folder / "go").touch()
    assert (person.finish(), seen) == (None, (True, ["Pause after this item"]))


def test_the_board_catches_up_while_the_cell_awaits_something(world):
    person, deadline = at_the_items(world, slow("b"), list("abc")), time.monotonic() + 10
    person.until(lambda: "▶ b" in person.text or time.monotonic() > deadline)
    seen = person.text
    (world.folder / "go").touch()
    assert (person.finish(), "▶ b" in seen) == (None, True)


def test_the_board_catches_up_while_an_item_blocks_the_kernel(world):
    person, seen = at_the_items(world, slow("b", "time.sleep"), list("abc")), []
    display = person.host.display

    def tick():
        deadline = time.monotonic() + 10
        while "▶ b" not in person.text and time.monotonic() < deadline:
            display.on_tick()
            time.sleep(0.01)
        seen.append(person.text)
        (world.folder / "go").touch()

    @contextlib.contextmanager
    def elapsed(title, detail=str):
        if title == "Step only[b]":
            threading.Thread(target=tick).start()
        yield

    display.elapsed = elapsed
    assert (person.finish(), "▶ b" in seen[0]) == (None, True)


def test_fast_items_are_drawn_a_few_times_a_second(world, monkeypatch):
    drawn, stock = [], items.progress_card
    monkeypatch.setattr(items, "progress_card", lambda *given: drawn.append(time.monotonic()) or stock(*given))
    assert at_the_items(world, "pass", list(range(100))).finish() is None
    assert len(drawn) <= 3 + 5 * (drawn[-1] - drawn[0])


def test_a_rejected_resume_says_who_closed_the_change_and_whose_the_finished_step_is(world):
    world.save([*books.head(), *FIRST, *FAILING])
    run = world.apply().json["run"]
    resume = world.answering(lambda request: world.decide("rejected", request), "resume", run).json["run"]
    world.cli("close", run, "--reason", "mended by hand")
    said = " ".join(in_view(closing_card(world.state(resume))).split())
    assert f"Closed by {world.state(run).abandoned.by}: mended by hand" in said
    assert ("this run started no step" in said, "Completed earlier first" in said) == (True, True)
    assert world.verify(world.record(resume)).predicate.disposition == "abandoned"


def test_a_finished_rollback_of_one_step_does_not_read_as_half_done(world):
    world.save([*TWO_STEPS, *THIRD])
    undone = world.approved("rollback", world.apply().json["run"], "--step", "second").json
    title = closing_card(world.state(undone["run"])).title
    assert title == "Rollback of “Tune the app”: step second is undone, as asked. Left in place: first, third"
    assert undone["disposition"] == "partly applied"


@pytest.mark.parametrize(
    ("check", "kind"),
    [
        ("!no-such-lock-test", "Validation"),
        ("import subprocess\nsubprocess.run(['no-such-test'], check=True)", "Validation"),
        ("assert read()['port'] == 1", "State conflict"),
    ],
)
def test_a_check_that_cannot_start_has_found_no_conflict(world, check, kind):
    world.save([*books.head(), f"%%check tool\n{check}", *FIRST])
    assert world.run().json["error_type"] == kind


def test_a_card_that_a_reloaded_page_has_clicked_no_longer_looks_live(world):
    person = Person(world, ONE_STEP)
    person.approve_each(books.head())
    person.start(FIRST[0])
    person.sees("APPROVAL NEEDED")
    person.page = "reloaded"
    person.click("Approve")
    person.finish()
    assert [word in person.text for word in ("APPROVAL NEEDED", "NOT LIVE", "NOTHING RAN")] == [False, True, True]


@pytest.mark.parametrize(
    ("step", "options", "tone"),
    [(FIRST, (), Tone.ASK), (MAIL, (), Tone.WARN), (FIRST, ("--emergency", "the shop is down"), Tone.WARN)],
)
def test_an_emergency_and_an_irreversible_step_ask_in_the_warning_tone(world, step, options, tone):
    world.save([*books.head(), *step])
    world.run(*options)
    assert control.card(world.home, world.pending()[-1]).tone is tone


def test_a_failed_rollback_is_red_on_its_stopped_card(world):
    cells = [*books.head(), *books.step("write('only', read())", rollback="1 / 0")]
    person = Person(world, cells)
    person.approve_each(cells[:-1])
    world.approved("rollback", world.state().id)
    person.answer("%nbgate status")
    card = person.views[-1].children[0].value
    assert ("STOPPED" in card, card.startswith(RED)) == (True, True)


def test_a_refusal_keeps_its_later_lines_out_of_the_title(world):
    person = Person(world, [*books.head(), *FAILING])
    person.approve_each([*books.head(), FAILING[0]])

    async def refuse(_):
        return NbgateError("It cannot run:\ncell 10: one\ncell 11: two")

    person.host.operator.seat.run_unseen = refuse
    person.click("Resume")
    person.sees("NOT RESUMED")
    message = person.views[-1].children[2].value
    assert ("<b>It cannot run:</b>" in message, "cell 10: one\ncell 11: two" in message) == (True, True)


def test_each_step_has_its_own_heading_in_the_study(world):
    world.save(TWO_STEPS)
    blocks = closing_card(world.state(world.apply().json["run"])).blocks
    study = next(one for one in blocks if isinstance(one, Section) and one.title == "Study")
    assert [getattr(one, "title", "") for one in study.blocks] == ["Step first", "Step second"]
