"""After a rollback has failed, the panel leads with the one that can work."""

import pytest

from support import books
from support.places import labels, panel

RIGHT = 'write("undo", baseline["conf"])'
CORRECTED = "Roll back as corrected"


def runbook(rollback):
    step = "write('only', {**read(), 'port': 81})"
    return [*books.head(), *books.step(step, "--changes conf.port", rollback=rollback)]


@pytest.mark.parametrize("wrong", ["write('miss', read())", "1 / 0"])
def test_it_leads_with_the_correction_once_that_is_saved(world, wrong):
    world.save(runbook(wrong))
    run = world.apply().json["run"]
    assert world.approved("rollback", run).code
    view = panel(world)
    assert labels(view)[:2] == ["Roll back", "Save and roll back"]
    assert "edit the cell `%%rollback only`" in str(view["notices"])
    world.save(runbook(RIGHT))
    view = panel(world)
    assert (labels(view)[:2], view["first"]["amend"]) == ([CORRECTED, "Roll back"], True)
    assert view["notices"] == []
    assert (world.approved("rollback", run, "--amend").code, world.app["port"]) == (0, 80)


@pytest.mark.parametrize("amend", [(), ("--amend",)])
def test_a_rollback_in_doubt_can_be_repeated_as_it_is_or_corrected(world, amend):
    step = [f"{books.FIRST[0]}\nPath('mark').touch()", "%%verify first --before fails\nassert Path('mark').exists()"]
    cells = [*books.head(version=2), *step, books.FIRST[2]]
    world.save(cells)
    run = world.apply().json["run"]
    world.approved("rollback", run)
    world.approved("rollback", run, "--step", "first", *amend)
    assert world.effects == ["first", "undo first", "undo first"]
    view = panel(world)
    assert labels(view) == ["Attest to proof:first", "Roll back first", "Save and roll back first", "Note"]
    assert "edit the cell `%%rollback first`" in str(view["notices"])
    world.save([*cells[:-1], f"{cells[-1]}\nPath('mark').unlink()"])
    assert labels(panel(world))[:2] == ["Roll back first as corrected", "Roll back first"]


def test_also_after_a_plain_rollback_was_asked_for_again_and_rejected(world):
    world.save(runbook("pass"))
    run = world.apply().json["run"]
    world.approved("rollback", run)
    world.answering(lambda request: world.decide("rejected", request), "rollback", run)
    world.save(runbook(RIGHT))
    assert panel(world)["first"]["label"] == CORRECTED


def test_a_correction_of_the_set_up_counts_too(world):
    world.save([*books.head(), "back = 79", *runbook("write('undo', {**read(), 'port': back})")[-3:]])
    world.approved("rollback", world.apply().json["run"])
    world.save(["back = 80" if cell == "back = 79" else cell for cell in world.cells])
    assert panel(world)["first"]["label"] == CORRECTED


@pytest.mark.parametrize("saved", [runbook("def ("), [*runbook(RIGHT), "%%health up\nassert read()"], None])
def test_it_does_not_lead_with_a_correction_that_would_be_refused(world, saved):
    world.save(runbook("pass"))
    run = world.apply().json["run"]
    world.approved("rollback", run)
    if saved:
        world.save(saved)
    else:
        world.runbook.write_text("{")
    assert panel(world)["first"]["label"] == "Roll back"
    assert (world.cli("rollback", run, "--amend").code in (2, 12), world.pending()) == (True, [])
