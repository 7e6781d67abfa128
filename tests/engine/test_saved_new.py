"""A saved `%nbgate new` above the contract gives only what no person has given for this change."""

import pytest

from nbgate.kernel import link
from nbgate.runs.kernel_link import FromServer
from support import books
from support.books import ONE_STEP
from support.notebook_page import NotebookPage

LOAD = "%load_ext nbgate"


@pytest.mark.parametrize(
    ("saved", "how"),
    [("%nbgate new --ticket CHG-7", "typed"), ("%nbgate new --ticket CHG-7", "in the panel"), ("%nbgate new", "typed")],
)
def test_today_s_ticket_counts_before_a_saved_one(world, saved, how):
    page = NotebookPage(world, ONE_STEP)
    page.add(saved, below=LOAD)
    page.save()
    page.run_all()
    if how == "typed":
        page.type("%nbgate new --ticket CHG-8")
    else:
        link.own_link().write(FromServer(ticket="CHG-8"))
    world.configure(**books.APP)
    assert (page.run_all(), world.state().brief.ticket) == ("", "CHG-8")
    link.own_link().write(FromServer())
    page.edit(saved, "%nbgate new --ticket CHG-9")
    world.configure(**books.APP)
    assert (page.run_all(), world.state().brief.ticket) == ("", "CHG-9")


def test_a_saved_bare_new_leaves_today_s_emergency(world):
    page = NotebookPage(world, ONE_STEP)
    page.add("%nbgate new", below=LOAD)
    page.save()
    page.type("%nbgate new --emergency outage")
    page.run_all()
    assert (world.effects, world.state().brief.emergency) == (["first"], "outage")
