"""Cells that people type, in JupyterLab with no extension: a runbook's own, look-arounds and commands."""

import pytest

from support import books
from support.books import FIRST
from support.world import until

pytestmark = pytest.mark.browser


def test_a_runbook_is_written_mended_and_run_again_the_next_day(world, lab):
    step = [one.replace("== workers", "== 8").replace(": workers", ": 8") for one in FIRST]
    world.save([books.Prose("# Tune")])
    lab.visit(world)
    for source in ["%load_ext nbgate", books.CONTRACT, books.SETUP, books.SNAPSHOT]:
        lab.run_new_cell(source)
        lab.page.wait_for_function("() => !document.querySelector('.jp-Notebook').innerText.includes('[*]')")
    lab.sees("Snapshot conf ran")
    lab.run_new_cell(step[0].replace("write", "wirte"))
    lab.sees("step first did not run")
    for source in step[1:]:
        lab.page.wait_for_timeout(1000)  # A cell with a role that comes sooner after an error is cancelled with it.
        lab.run_new_cell(source)
    lab.sees("Rollback first did not run")
    lab.save_when_idle()
    assert world.home.ledger.recent_runs(1) == []

    lab.run_all()
    world.approve()
    until(lambda: world.state().stop)
    lab.ready()
    lab.run_new_cell("!grep -c absent app.json")
    lab.sees("exit status 1")
    lab.run_new_cell("%nbgate note a typo")
    lab.shows("NOTED")
    lab.edit("wirte", "write")
    lab.save_when_idle()
    lab.run_new_cell("%nbgate resume --amend")
    lab.shows("RESUMING")

    def runs_to_the_end():
        before = world.effects
        lab.run_all()
        world.approve()
        until(lambda: world.effects != before and world.state().stop)
        lab.save_when_idle()
        assert (world.state().route, world.state().notes, world.verify(world.runbook).verdict) == (
            "DONE",
            [],
            "authentic",
        )
        return world.state().brief.fingerprint

    mended = runs_to_the_end()
    world.configure(**books.APP)
    assert (runs_to_the_end(), world.effects) == (mended, ["first", "first"])
