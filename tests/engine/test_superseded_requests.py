"""A request ends when its notebook or its chain asks for something else, and other people's requests stay."""

import pytest

from nbgate.runs import outputs, requests
from support import books
from support.books import CANARY, ONE_STEP, PARAMETERS, TWO_STEPS
from support.engine import Sitting
from support.notebook_page import NotebookPage
from support.team import Team


def asked(page):
    """Choose Run All, and leave its request open."""
    page.on_request = page.interrupt
    assert "its request is still open" in page.run_all()
    return page.host.operator.offered[-1]


def ending(world, request):
    return requests.find(world.home, request).ending


def pending(world):
    return [grant.id for grant in world.pending()]


@pytest.mark.parametrize("is_approved", [False, True])
@pytest.mark.parametrize("change", ["ticket", "parameter", "code"])
def test_a_notebooks_next_request_replaces_its_last(world, change, is_approved):
    page = NotebookPage(world, ONE_STEP)
    first = asked(page)
    if is_approved:
        world.approve(first)
    assert world.cli("pause", world.state().id).code == 0
    if change == "ticket":
        assert page.type("%nbgate new --ticket CHG-2") == ""
    elif change == "parameter":
        page.edit(PARAMETERS, PARAMETERS.replace("8", "9"))
    else:
        page.edit(books.FIRST[0], f"{books.FIRST[0]}\npass")
    page.save()
    second = asked(page)
    assert (pending(world), ending(world, first)) == ([second], "replaced")
    card = " ".join(world.cli("show", second).out.split())
    assert f"This replaces request {first}" in card
    assert {"ticket": "ticket: none → CHG-2", "parameter": "workers: 8 → 9", "code": "was edited"}[change] in card
    assert world.cli("approve", first, "--yes").code != 0
    world.save(ONE_STEP)
    assert (world.run().code, world.effects) == (10, [])


def test_also_after_a_restart_a_rename_and_a_run_that_asked_nothing(world):
    page = NotebookPage(world, [*books.head(), "%%check up\nassert not Path('down').exists()", *books.FIRST])
    first = asked(page)
    (world.folder / "down").touch()
    page.type("%nbgate new --ticket CHG-2")
    assert page.run_all()
    (world.folder / "down").unlink()
    page.path = page.path.rename(world.folder / "renamed.ipynb")
    outputs.follow_rename(world.home, world.runbook, page.path)
    page.restart().type("%nbgate new --ticket CHG-3")
    assert ([asked(page)], ending(world, first)) == (pending(world), "replaced")


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_resume_under_a_new_ticket_replaces_the_paused_runs_request(world, is_approved):
    page = NotebookPage(world, TWO_STEPS)
    page.on_request = lambda request: page.interrupt() if world.effects else world.approve(request)
    page.run_all()
    first, run = world.request().id, world.state().id
    if is_approved:
        world.approve(first)
    page.type("%nbgate pause")
    assert page.unseen("%nbgate resume --ticket CHG-2") == ""
    assert ([asked(page)], ending(world, first), world.effects) == (pending(world), "replaced", ["first"])
    page.on_request = world.approve
    assert (page.run_all(), world.effects, page.verdict()) == ("", ["first", "second"], ("authentic",))
    assert world.verify(world.record(run)).verdict == "authentic"


@pytest.mark.parametrize("verb", ["resume", "rollback"])
def test_a_command_leaves_its_chains_open_requests_to_the_script_that_made_them(world, verb):
    world.save(CANARY)
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    other_way = world.cli("rollback" if verb == "resume" else "resume", run, "--json").json["request"]
    first, second = (world.cli(verb, run, "--json", "--ticket", ticket).json["request"] for ticket in "AB")
    assert {other_way, first, second} <= set(pending(world))


def test_a_notebook_that_takes_up_a_planned_request_gives_up_its_own(world):
    page = NotebookPage(world, ONE_STEP)
    first = asked(page)
    planned = world.cli("plan", "tune.ipynb", "--ticket", "CHG-2", "--json").json["request"]
    assert pending(world) == [first, planned]
    page.type("%nbgate new --ticket CHG-2")
    assert (asked(page), pending(world)) == (planned, [planned])


def test_asking_for_the_same_again_keeps_the_grant(world):
    page = NotebookPage(world, ONE_STEP)
    world.approve(asked(page))
    page.type("%nbgate new")
    assert (page.run_all(), world.effects) == ("", ["first"])


@pytest.mark.parametrize("planned_first", [True, False])
def test_a_request_that_a_pipeline_has_planned_with_stays(world, planned_first):
    page = NotebookPage(world, ONE_STEP)
    if not planned_first:
        asked(page)
    planned = world.cli("plan", "tune.ipynb", "--json").json["request"]
    assert asked(page) == planned
    world.approve(planned)
    page.type("%nbgate new --ticket CHG-2")
    asked(page)
    assert (world.run().code, world.effects) == (0, ["first"])


@pytest.mark.parametrize("whose", ["a colleague's", "a copy's"])
def test_another_persons_or_notebooks_request_stays(world, whose):
    page = NotebookPage(world, ONE_STEP)
    first = asked(page)
    page.type("%nbgate new")
    page.edit(PARAMETERS, PARAMETERS.replace("8", "9"))
    if whose == "a copy's":
        page.path = world.folder / "copy.ipynb"
    else:
        world.env["JUPYTERHUB_USER"] = "colleague"
    page.save()
    second = asked(page.restart())
    assert pending(world) == [first, second]


def test_a_request_on_which_a_live_run_waits_stays(world):
    """That run would ask again, and the two would replace each other's requests for ever."""
    sitting = Sitting(world, ONE_STEP).run_each(books.head())
    sitting.on_request = lambda _: setattr(sitting.host.operator, "interrupted", True)
    sitting.run(books.FIRST[0])
    first, page = world.request().id, NotebookPage(world, ONE_STEP)
    page.type("%nbgate new --ticket CHG-2")
    second = asked(page)
    assert pending(world) == [first, second]


@pytest.mark.parametrize("amended_first", [True, False])
def test_a_command_ends_neither_a_corrected_request_nor_one_that_someone_has_signed(world, amended_first):
    team, step = Team(world, "[[rule]]\napprovals = 2\n"), books.step("write('only', read())\n1 / 0")
    world.save([*books.head(), *step])
    request = team.ask().json["request"]
    team.approve(request, "first")
    team.approve(request, "second")
    run = team.ask().json["run"]
    world.save([*books.head(), *step[:2], step[2] + "\npass"])

    def ask(amend):
        return world.cli("rollback", run, "--json", *team.key("asker"), *["--amend"][:amend]).json["request"]

    signed = ask(amended_first)
    if not amended_first:
        team.approve(signed, "first")
    assert {ask(not amended_first), signed} == set(pending(world))
