"""An emergency, a ticket or a key that is set in the panel while a run is open without it."""

import time
from unittest import mock

import pytest

from nbgate.core.errors import Refused
from nbgate.runs import settings
from nbgate.runs.kernel_link import FromServer, KernelLink
from nbgate.runs.openings import Context
from support import books, places
from support.engine import Sitting
from support.notebook_page import NotebookPage
from support.places import ask, labels, panel, press
from support.team import Team

POLICY = "[[rule]]\napprovals = 1\nself_approval = false\n[emergency]\napprovals = 1\nself_approval = true\n"
AGAIN = "Ask again as an emergency"


@pytest.fixture(autouse=True)
def _one_link(world, monkeypatch):
    monkeypatch.setattr(places, "link_of", lambda world: KernelLink(world.root / "kernel.json"))
    (world.folder / "nbgate.toml").write_text(POLICY)


def declare(world):
    ask(world, "panel/set", name="emergency", value="site down")


def approve(world, person=""):
    who = {"person": person, "kernel": not person}  # A colleague has a server of their own.
    press(world, panel(world, busy=True, **who), "Approve", **who)


def notices(view):
    return " ".join(one["text"] for one in view["notices"])


def test_an_emergency_that_a_run_did_not_take_excuses_no_later_change(world):
    page = NotebookPage(world, books.ONE_STEP)

    def wait(_request):
        declare(world)
        assert "opened without the emergency" in notices(panel(world, busy=True))
        approve(world, "colleague")

    page.on_request = wait
    assert (page.run_all(), world.effects) == ("", ["first"])
    world.configure(**books.APP)
    page.on_request = page.interrupt
    page.restart().run_all()  # No page has looked meanwhile, so the kernel must know it.
    assert (world.state().brief.emergency, world.effects) == ("", ["first"])
    view = panel(world)
    assert (view["surroundings"]["emergency"], "Approve" in labels(view)) == ("", False)


def test_an_emergency_lapses_after_an_hour(world):
    page = NotebookPage(world, books.ONE_STEP)
    with (
        mock.patch("nbgate.server.settings.now", return_value=time.time() - 3601),
        mock.patch("nbgate.server.settings.is_over", return_value=False),
    ):
        declare(world)
    assert places.link_of(world).read(FromServer).emergency == "site down"
    page.on_request = page.interrupt
    page.run_all()
    assert (world.state().brief.emergency, panel(world)["surroundings"]["emergency"]) == ("", "")


@pytest.mark.parametrize("stalled", [False, True])
@pytest.mark.parametrize("done", [[], ["first"]])
def test_asking_again_makes_the_rest_an_emergency(world, done, stalled):
    page, pressed = NotebookPage(world, books.TWO_STEPS), []

    def ask_again():
        declare(world)
        view = panel(world, busy=not stalled)
        pressed.append(view["first"])
        press(world, view, AGAIN)

    def wait(_request):
        if world.effects != done:
            approve(world, "colleague")
        elif stalled:
            page.interrupt()
        else:
            ask_again()

    page.on_request = wait
    page.run_all()
    if stalled:
        ask_again()
    assert (world.effects, world.pending(), pressed[0]["then"]) == (done, [], "resume" if done else "run-all")
    if done:
        assert page.unseen(f"%nbgate resume {pressed[0]['target']}") == ""
    page.on_request = lambda _: approve(world)
    page.run_all()
    assert (world.effects, world.state().brief.emergency) == (["first", "second"], "site down")
    assert (panel(world)["surroundings"]["emergency"], page.verdict()) == ("", ("authentic",))


def test_asking_again_does_not_touch_a_step_that_has_started_meanwhile(world):
    (world.folder / "nbgate.toml").unlink()
    sitting = Sitting(world, books.TWO_STEPS)
    for source in books.TWO_STEPS[1:7]:
        sitting.run(source)
    with pytest.raises(Refused, match="Step first has started meanwhile"):
        ask(world, "panel/act", action="ask-again", target=world.state().id)
    assert world.events("Paused") == []


def test_a_ticket_is_asked_again_with_and_a_rollback_keeps_it(world):
    page = NotebookPage(world, books.ONE_STEP)

    def without(_request):
        assert notices(panel(world, busy=True)) == ""
        ask(world, "panel/set", name="ticket", value="CHG-1")
        press(world, panel(world, busy=True), "Ask again with the ticket")

    def with_it(_request):
        ask(world, "panel/set", name="ticket", value="CHG-2")
        assert "has the ticket CHG-1, and not CHG-2" in notices(panel(world, busy=True))
        approve(world, "colleague")

    for page.on_request in (without, with_it):
        page.run_all()
    run, seat, home = world.state(), page.host.operator.seat, page.host.conductor.home
    assert (world.effects, run.brief.ticket) == (["first"], "CHG-1")
    tickets = [seat.for_rollback(Context(said), home, run.id).over(run.brief).ticket for said in ("", "CHG-3")]
    assert tickets == ["CHG-1", "CHG-3"]
    with mock.patch("nbgate.server.panel.rollbacks.start") as start:
        press(world, panel(world), "Roll back")
    assert start.call_args.args[0].context.over(run.brief).ticket == "CHG-1"


def test_a_key_is_asked_again_with(world):
    team = Team(world)
    page = NotebookPage(world, books.ONE_STEP)
    for source in books.head()[1:]:
        page.run(source)
    ask(world, "panel/set", name="key", value=str(team.folder / "asker"))
    press(world, panel(world), "Ask again with your key")
    page.on_request = page.interrupt
    page.run_all()
    assert world.request().request.requester == "asker"


def test_a_step_of_a_headless_run_spends_the_emergency_too(world):
    (world.folder / "nbgate.toml").unlink()
    world.save(books.ONE_STEP)
    declared = settings.now(world.home)
    world.run()
    assert not settings.is_over(world.home, world.runbook, declared)
    world.apply()
    assert not settings.is_over(world.home, world.folder / "other.ipynb", declared)
    assert settings.is_over(world.home, world.runbook, declared)


def test_a_refusal_for_the_ticket_names_the_panel_and_pending_names_the_ticket(world):
    (world.folder / "nbgate.toml").write_text("[[rule]]\nticket = true\n")
    page = NotebookPage(world, books.ONE_STEP)
    page.on_request = page.interrupt
    panel(world)
    assert "foot of the run panel" in page.run_all()
    ask(world, "panel/set", name="ticket", value="CHG-3")
    page.run_all()
    assert ("ticket CHG-3" in world.cli("pending").out, world.effects) == (True, [])


def test_a_ticket_that_was_typed_gives_way_to_the_panel_s_only_when_a_person_says_so(world):
    page, asked = NotebookPage(world, books.ONE_STEP), []
    ask(world, "panel/set", name="ticket", value="CHG-1")
    page.type("%nbgate new --ticket CHG-2")

    def ask_again(_request):
        asked.append(world.state().brief.ticket)
        view = panel(world, busy=True)
        assert view["first"] is None
        press(world, view, "Ask again under CHG-1")

    for page.on_request in (ask_again, lambda _: approve(world, "colleague")):
        page.run_all()
    assert (asked, world.state().brief.ticket, world.effects, world.pending()) == (["CHG-2"], "CHG-1", ["first"], [])


def test_the_panel_warns_that_a_request_is_for_a_text_which_has_been_corrected(world):
    page, said = NotebookPage(world, books.ONE_STEP), []

    def correct(_request):
        world.runbook.write_text(world.runbook.read_text().replace("int = 8", "int = 9"))
        said.append(panel(world, busy=True))
        press(world, said[0], "Ask again as corrected")

    page.on_request = correct
    page.run_all()
    assert ("Step first will not run" in said[0]["detail"], said[0]["first"]["then"]) == (True, "run-all")
    assert ("Approve" in labels(said[0]), said[0]["awaited"], world.pending(), world.effects) == (False, [], [], [])
    page.edit(books.PARAMETERS, books.PARAMETERS.replace("8", "9"))
    page.on_request = lambda _: approve(world, "colleague")
    assert (page.run_all(), world.effects, world.app["workers"]) == ("", ["first"], 9)


ALONE = books.SECOND[0].replace("\n", " --separately\n", 1)
EDITS = {
    "a step": (ALONE, f"{ALONE}\nprint('corrected')"),
    "a value": (books.PARAMETERS, books.PARAMETERS.replace("8", "9")),
    "a header that cannot run": (ALONE, ALONE.replace("--changes", "--chages")),
}


@pytest.mark.parametrize("edit", EDITS)
def test_in_the_middle_of_a_change_a_held_back_step_has_no_approve(world, edit):
    page, said = NotebookPage(world, [*books.ONE_STEP, ALONE, *books.SECOND[1:]]), []

    def correct_the_second(_request):
        if not world.effects:
            return approve(world, "colleague")
        page.edit(*EDITS[edit])
        page.save()
        said.extend([panel(world, busy=True), *ask(world, "inbox")["content"]["open"]])
        return press(world, said[0], "Ask again as corrected" if edit == "a step" else "Pause")

    page.on_request = correct_the_second
    page.run_all()
    assert ("Step second will not run" in said[0]["detail"], "Approve" in labels(said[0])) == (True, False)
    assert ("Step second will not run" in said[1]["awaited"][0], labels(said[1])) == (True, ["Reject"])
    assert (bool(said[0]["first"]), world.effects) == (edit == "a step", ["first"])
    if edit == "a step":
        page.on_request = lambda _: approve(world, "colleague")
        assert (said[0]["first"]["then"], page.unseen("%nbgate resume --amend"), page.run_all()) == ("resume", "", "")
        assert ("corrected" in page.shows(EDITS[edit][1]), world.effects) == (True, ["first", "second"])


def test_a_first_step_that_is_saved_broken_is_not_asked_for_again(world):
    page, said = NotebookPage(world, books.ONE_STEP), []

    def spoil(_request):
        world.runbook.write_text(world.runbook.read_text().replace("--changes", "--chages"))
        said.append(panel(world, busy=True))
        page.interrupt()

    page.on_request = spoil
    page.run_all()
    assert (said[0]["first"], "Mend the file or undo the edit" in said[0]["detail"], world.effects) == (None, True, [])
