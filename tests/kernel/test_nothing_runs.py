"""Each refusal is shown by a side effect that is missing."""

import sqlite3
import time

import pytest

from nbgate.core.model.records import Route
from support import books
from support.books import FIRST, ONE_STEP, SECOND, TWO_STEPS
from support.frontend import Frontend

pytestmark = pytest.mark.kernel


def test_without_a_grant(world, opened):
    kernel = opened(ONE_STEP, attended=False)
    refusal = kernel.run(FIRST[0]).error
    assert f"nbgate approve {world.pending()[0].id}" in refusal
    assert world.effects == []
    assert world.state().route is Route.AWAITING_APPROVAL


def test_without_the_extension_or_an_open_run(world):
    world.save(ONE_STEP)
    kernel, step = Frontend(world), "%%step first\nopen('effects.txt', 'w').write('ran')"
    assert kernel.run(step).status == "error"
    kernel.run("%load_ext nbgate")
    assert "No run is open" in kernel.run(step).error
    assert world.effects == []


def test_under_a_spent_grant_in_the_same_kernel_or_another(world, opened):
    kernel = opened(TWO_STEPS)
    kernel.approve_step(FIRST[0])
    assert "spent once" in kernel.run(FIRST[0]).error
    kernel.run_each(FIRST[1:])
    kernel.approve_step(SECOND[0])
    kernel.run_each(SECOND[1:])
    world.configure(**books.APP)
    assert opened(TWO_STEPS, attended=False).run(FIRST[0]).reply["ename"] == "AwaitingApproval"
    assert world.effects == ["first", "second"]


def test_when_a_cell_is_edited_after_the_approval(world, opened):
    kernel = opened(ONE_STEP)
    waiting = kernel.send(FIRST[0])
    request = world.request()
    kernel.manager.interrupt_kernel()
    kernel.wait(waiting)
    world.approve(request.id)
    refusal = kernel.run(FIRST[0].replace('"workers": workers', '"workers": 99')).error
    assert '+ write("first", {**read(), "workers": 99})' in refusal
    assert "save the notebook, then Run All" in refusal
    assert "not as it was saved" in kernel.run(books.SETUP + "\nworkers = 3", cell_id="c5").error
    assert world.effects == []
    assert kernel.run(FIRST[0]).status == "ok"
    assert world.app["workers"] == 8


def test_when_a_parameter_is_changed_in_the_kernel(world, opened):
    kernel = opened(ONE_STEP)
    kernel.run("workers = 64")
    assert "Parameter workers is now 64" in kernel.run(FIRST[0]).error
    assert (world.effects, world.pending()) == ([], [])


@pytest.mark.parametrize(
    ("tampering", "shown"),
    [("extra['port'] = 22", "extra.port: 80 → 22"), ("def read():\n    return {}", "+     return {}")],
)
def test_when_a_variable_or_function_changes_after_the_approval(world, opened, tampering, shown):
    cells = [*books.head()[:-1], "%%snapshot conf\nPath('app.json').read_text()", "extra = {'port': 80}"]
    cells += books.step('write("only", {**read(), **extra})')
    kernel = opened(cells)
    waiting = kernel.send(cells[-3])
    first = world.request()
    kernel.manager.interrupt_kernel()
    kernel.wait(waiting)
    world.approve(first.id)
    kernel.run(tampering)
    kernel.send(cells[-3])
    assert shown in "\n".join(world.request().request.notices[0].diff)
    assert world.effects == []


def test_when_a_step_a_check_or_a_verification_is_skipped(world, opened):
    check = "%%check up\nassert read()"
    world.save([*books.head(), check, *FIRST, *SECOND])
    kernel = Frontend(world)
    kernel.run_each(books.head())
    assert "run cell 7 (check up)" in kernel.run(FIRST[0]).error
    kernel.run(check)
    assert "run cell 8 (step first)" in kernel.run(SECOND[0]).error
    assert world.effects == []
    kernel.approve_step(FIRST[0])
    assert "run cell 9 (verify first)" in kernel.run(SECOND[0]).error
    assert world.effects == ["first"]


@pytest.mark.parametrize("damage", ["refuses writes", "deleted"])
def test_when_the_ledger_cannot_be_written(world, opened, damage):
    kernel = opened(ONE_STEP, attended=False)
    kernel.run(FIRST[0])
    world.approve()
    path = world.home.path / "ledger.sqlite"
    if damage == "deleted":
        path.unlink()
    else:
        database = sqlite3.connect(path)
        database.executescript(
            "CREATE TRIGGER full BEFORE INSERT ON events WHEN instr(CAST(NEW.line AS TEXT), '\"reserved\"') "
            "BEGIN SELECT RAISE(ABORT, 'database or disk is full'); END"
        )
        database.close()
    assert "The ledger" in kernel.run(FIRST[0]).error
    assert world.effects == []


@pytest.mark.parametrize("broken", ["nbgate.runs.lifecycle.reserve", "nbgate.core.run.compare.unapproved"])
def test_when_the_gate_itself_raises(world, opened, broken):
    kernel = opened(ONE_STEP)
    kernel.run(f"import nbgate\n{broken} = lambda *_: 1 / 0")
    step, behind = kernel.send(FIRST[0]), kernel.send("print('queued')")
    world.approve()
    assert "A fault in nbgate" in kernel.wait(step).error
    assert kernel.wait(behind).status == "aborted"
    assert world.effects == []


def test_by_a_side_door(world, opened):
    kernel = opened(ONE_STEP)
    body = 'write("smuggled", read())'
    assert kernel.run(f"get_ipython().run_cell_magic('step', 'first', {body!r})").status == "error"
    assert kernel.run(f"%%step first\n{body}", silent=True).status == "error"
    assert kernel.run(FIRST[2]).status == "error"
    assert kernel.run("", user_expressions={"x": body}).reply["user_expressions"]["x"]["status"] == "error"
    assert world.effects == []


def test_in_a_subshell_while_the_gate_waits(world, opened):
    kernel = opened(ONE_STEP)
    kernel.send(FIRST[0])
    world.request()
    kernel.client.control_channel.send(kernel.client.session.msg("create_subshell_request", {}))
    subshell = kernel.client.get_control_msg(timeout=30)["content"]["subshell_id"]
    assert "subshell" in kernel.run('write("beside", read())', header={"subshell_id": subshell}).error
    assert world.effects == []


def approve_as_a_set(world, kernel):
    sent = kernel.send(FIRST[0])
    single = world.request()
    kernel.click("Review all 2 steps")
    request = world.approve(world.request(but=[single.id]).id)
    kernel.wait(sent)
    return request


def test_after_a_revocation_between_two_steps(world, opened):
    kernel = opened(TWO_STEPS)
    request = approve_as_a_set(world, kernel)
    kernel.run_each(FIRST[1:])
    world.decide("revoked", request, "wrong night")
    assert "wrong night" in kernel.run(SECOND[0]).error
    assert world.effects == ["first"]
    assert world.verify().verdict == "authentic"


def test_after_the_grant_lapses_between_two_steps(world, opened):
    kernel = opened([*books.head("grant_ttl: 3s"), *FIRST, *SECOND])
    approve_as_a_set(world, kernel)
    kernel.run_each(FIRST[1:])
    time.sleep(3.1)
    kernel.send(SECOND[0])
    assert "lapsed" in world.request().request.notices[0].title
    assert world.effects == ["first"]


def test_after_a_failure_has_frozen_the_grant(world, opened):
    failing = "%%verify first\nassert read()['workers'] == 9"
    kernel = opened([*books.head(), FIRST[0], failing, FIRST[2], *SECOND])
    request = approve_as_a_set(world, kernel)
    assert "assert 8 == 9" in kernel.run(failing).error
    assert "is closed (BLOCKED)" in kernel.run(SECOND[0]).error
    assert "is closed (BLOCKED)" in kernel.run(FIRST[0]).error
    assert "unresolved" in kernel.run("%nbgate new").error
    assert world.state().grants[request].ending == "frozen"
    assert world.effects == ["first"]


def test_when_a_check_stops_holding_during_the_wait(world, opened):
    kernel = opened([*books.head(), "%%check calm\nassert not Path('storm').exists()", *FIRST])
    sent = kernel.send(FIRST[0])
    request = world.request()
    (world.folder / "storm").touch()
    world.approve(request.id)
    assert "Check calm failed" in kernel.wait(sent).error
    assert world.state().grants[request.id].ending
    assert world.effects == []


def test_when_a_run_time_variable_is_changed_in_the_middle_of_a_set(world, opened):
    cells = [*books.head(), *FIRST, "colour = label.upper()", *books.setting("second", "label", "colour")]
    kernel = opened(cells)
    request = approve_as_a_set(world, kernel)
    assert "colour: known only at run time, set by cell 10" in world.cli("show", request).out
    kernel.run_each(cells[7:10])
    kernel.run("colour = 'sneaky'")
    kernel.send(cells[10])
    assert "'BLUE' → 'sneaky'" in world.request().request.notices[0].diff[0]
    assert world.effects == ["first"]
