"""What the panel says after a Run All that was refused."""

import time

import pytest

from nbgate.runs.kernel_link import FromKernel, LastCell
from support import books
from support.notebook_page import NotebookPage
from support.places import ask, labels, link_of, press

PATTERN = "[[rule]]\nticket = 'CHG-\\d+'\n"
REFUSED = "Run All was refused"
FAILING = [*books.head(), *books.step("1 / 0")]


def after_run_all(world, page):
    """Choose Run All, leave the note that a kernel leaves of the cell that failed, and return the panel."""
    assert page.run_all()
    cell = next(one for one in page.cells if any("evalue" in output for output in one.get("outputs", ())))
    last = LastCell(cell["id"], str(cell["source"]), "page", "request", tuple(cell["outputs"]), time.time())
    session = page.host.conductor.session
    link_of(world).write(FromKernel(run=session.run.id if session else "", cell=last))
    return shown(world)


def shown(world, **arguments):
    return ask(world, "panel", **arguments)["content"]


def said(view):
    return "\n".join([view["detail"], *(one["text"] for one in view["notices"])])


@pytest.mark.parametrize("has_run_before", [False, True])
@pytest.mark.parametrize("fault", ["ticket", "lint", "parameter"])
def test_it_says_why_no_run_opened_and_the_way_on(world, fault, has_run_before):
    page = NotebookPage(world, books.ONE_STEP)
    if has_run_before:
        assert page.run_all() == ""
    if fault == "ticket":
        (world.folder / "nbgate.toml").write_text(PATTERN)
    elif fault == "lint":
        page.edit(books.FIRST[1], "%%verify other\nassert read()")
    else:
        page.edit(books.PARAMETERS, books.PARAMETERS.replace("8", "'many'"))
    if fault != "parameter":
        page.save()
    view = after_run_all(world, page)
    assert view["needed_by"], "The panel opens by itself."
    why = {"ticket": "demands a --ticket", "lint": "cannot run", "parameter": "workers"}[fault]
    first = "Set ticket" if fault == "ticket" else "Run All"
    assert (view["headline"], view["tone"], view["first"]["label"]) == (REFUSED, "bad", first)
    assert (why in said(view), "Next: " in said(view), len(world.effects)) == (True, True, int(has_run_before))
    assert shown(world, busy=True)["headline"] != REFUSED


def test_beside_an_unresolved_change_it_still_leads_with_resume(world):
    page = NotebookPage(world, FAILING)
    page.run_all()
    (world.folder / "nbgate.toml").write_text(PATTERN)
    view = after_run_all(world, page.restart())
    assert (view["headline"], labels(view)[0], REFUSED in said(view)) == ("Step only failed", "Resume", True)
    press(world, view, "Close")
    assert (shown(world)["headline"], REFUSED in said(shown(world))) == ("Closed", False)


def test_a_failed_step_is_no_refusal(world):
    view = after_run_all(world, NotebookPage(world, FAILING))
    assert (view["headline"], REFUSED in said(view)) == ("Step only failed", False)


def test_a_lock_of_another_notebooks_change_is_said_with_the_way_on(world):
    books.save(world.folder / "other.ipynb", FAILING)
    holder = world.approved("run", "other.ipynb").json["run"]
    view = after_run_all(world, NotebookPage(world, books.ONE_STEP))
    assert (view["headline"], "holds the lock" in said(view), world.effects) == ("The run was refused", True, [])
    assert f"Next: %nbgate rollback {holder}" in said(view)


def test_it_stops_asking_for_a_ticket_once_that_is_set(world):
    (world.folder / "nbgate.toml").write_text(PATTERN)
    assert "Next: " in said(after_run_all(world, NotebookPage(world, books.ONE_STEP)))
    ask(world, "panel/set", name="ticket", value="CHG-1")
    view = shown(world)
    assert ("Next: " in said(view), "has been set since" in said(view), labels(view)) == (False, True, ["Run All"])


def test_a_ticket_does_not_replace_the_advice_for_another_fault(world):
    page = NotebookPage(world, books.ONE_STEP)
    page.edit(books.PARAMETERS, books.PARAMETERS.replace("8", "'many'"))
    before = said(after_run_all(world, page))
    ask(world, "panel/set", name="ticket", value="CHG-1")
    assert said(shown(world)) == before
