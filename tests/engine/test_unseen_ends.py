"""After a step that nobody saw end, a change outside its footprint is a doubt, and not the step's fault."""

import contextlib
import shlex
from unittest import mock

import pytest

from nbgate.views import parts
from nbgate_widgets.card import Tone
from support import books
from support.books import APP, FIRST
from support.host import ScriptedOperator

CUT_SHORT = "\nif Path('flaky').exists():\n    raise KeyboardInterrupt"
KILLED = [FIRST[0] + CUT_SHORT, *FIRST[1:]]
WARNING = "Changed outside the footprint of first"
DOUBT = "Nobody saw step first end. Outside its footprint, it or someone else changed conf.port."


@contextlib.contextmanager
def kernel_dying(world):
    """Have a cell cut short while its kernel is shutting down, so that no snapshot follows."""
    (world.folder / "flaky").touch()
    shutting_down = property(lambda _: True, lambda _, __: None)
    with mock.patch.object(ScriptedOperator, "terminated", shutting_down, create=True):
        yield
    (world.folder / "flaky").unlink()


def killed(world, cells):
    world.save([*books.head(), *cells])
    with kernel_dying(world):
        stopped = world.apply().json
    assert (stopped["code"], world.state().current.measured) == ("outcome_unknown", None)
    return stopped["run"]


def report(world, done):
    return " ".join(world.cli("status", done["run"]).out.split())


@pytest.mark.parametrize("redo", [(), ("--redo", "first")], ids=["in effect", "run again"])
def test_it_is_shown_and_kept_and_blocks_neither_way(world, redo):
    run = killed(world, KILLED)
    world.configure(port=443)
    assert WARNING in world.cli("resume", run, *redo).out
    resumed = world.approved("resume", run, *redo).json
    assert (resumed["status"], DOUBT in report(world, resumed)) == ("DONE", True)
    undone = world.approved("rollback", run).json
    assert (undone["disposition"], world.app) == ("rolled back", APP | {"port": 443})
    assert {world.verify(world.record(one["run"])).verdict for one in (resumed, undone)} == {"authentic"}


def test_a_rollback_neither_promises_to_put_it_back_nor_forgets_it(world):
    run = killed(world, KILLED)
    world.configure(port=443)
    world.cli("rollback", run)
    notices = {one.title: one.diff for one in world.pending()[0].request.notices}
    assert notices[WARNING] == ("~ conf.port: 80 → 443",)
    assert notices["From now to the baseline"] == ("~ conf.workers: 8 → 2",)
    undone = world.approved("rollback", run).json
    assert (undone["status"], DOUBT in report(world, undone)) == ("DONE", True)


def test_there_is_no_doubt_once_it_is_put_back(world):
    run = killed(world, KILLED)
    world.configure(port=443)
    world.cli("resume", run)
    world.configure(port=80)
    assert "Nobody saw" not in report(world, world.approved("resume", run).json)


@pytest.mark.parametrize(("port", "code"), [(80, None), (1, "not_restored")], ids=["back", "elsewhere"])
def test_a_rollback_may_move_it_only_to_the_baseline(world, port, code):
    run = killed(world, [*KILLED[:2], f"%%rollback first\nwrite('undo', {APP | {'port': port}})"])
    world.configure(port=443)
    assert world.approved("rollback", run).json["code"] == code


def test_a_retry_that_is_seen_to_move_it_again_fails(world):
    body = "write('first', {**read(), 'workers': 8, 'port': read()['port'] + 1})"
    run = killed(world, [f"%%step first --changes conf.workers\n{body}{CUT_SHORT}", *FIRST[1:]])
    failed = world.approved("resume", run, "--redo", "first").json
    assert (failed["code"], "conf.port: 81 → 82" in failed["reason"]) == ("outside_footprint", True)


def test_the_doubt_outlasts_the_run_that_found_it(world):
    run = killed(world, [*KILLED, *books.setting("second", "label", "label", "--separately")])
    world.configure(port=443)
    world.approve(world.cli("resume", run, "--json").json["request"])
    assert world.cli("resume", run).code == 10
    assert DOUBT in report(world, world.approved("resume", run).json)


def test_the_rollback_of_another_item_is_no_doubt(world):
    world.configure(a=0, b=0)
    each = books.step(
        "write(name, {**read(), name: 1})\nif name == 'b' and Path('flaky').exists():\n    raise KeyboardInterrupt",
        "--each name in names --changes conf.{name}",
        verify="assert read()[name] == 1",
        rollback="write('undo', {**read(), name: 0})",
    )
    run = killed(world, ["names = ['a', 'b']", *each])
    assert world.approved("rollback", run, "--step", "only[a]").code == 0
    undone = world.approved("rollback", run).json
    assert (undone["disposition"], "Nobody saw" in report(world, undone)) == ("rolled back", False)


def test_the_doubt_outlasts_a_rollback_and_a_new_attempt(world):
    world.configure(a=0, b=0)
    each = books.step(
        "write(name, {**read(), name: 1})\nif name == 'b' and Path('flaky').exists():\n    raise KeyboardInterrupt",
        "--each name in names --changes conf.{name}",
        verify="assert read()[name] == 1",
        rollback="write('undo', {**read(), name: 0})",
    )
    run = killed(world, ["names = ['a', 'b']", *each])
    world.configure(port=443)
    assert world.approved("rollback", run, "--step", "only[b]").code == 0
    assert "someone else changed conf.port" in report(world, world.approved("resume", run).json)


def test_the_record_shows_a_retry_that_moves_it_back(world):
    body = "write('first', {**baseline['conf'], 'workers': 8})"
    run = killed(world, [f"%%step first --changes conf.workers{CUT_SHORT}\n{body}", *FIRST[1:]])
    world.configure(port=443)
    done = world.approved("resume", run).json
    assert "~ conf.port: 443 → 80" in world.state(done["run"]).steps["first"].measured.diff


def test_a_rollback_that_nobody_saw_end_leaves_the_same_doubt(world):
    straying = "%%rollback first\nif Path('flaky').exists():\n    write('x', {**read(), 'port': 1})" + CUT_SHORT
    world.save([*books.head(), *FIRST[:2], straying + "\nwrite('undo', {**read(), 'workers': 2})"])
    run = world.apply().json["run"]
    with kernel_dying(world):
        assert world.approved("rollback", run).json["code"] == "outcome_unknown"
    assert WARNING in world.cli("rollback", run).out
    assert DOUBT in report(world, world.approved("rollback", run).json)


def test_the_doubt_does_not_take_in_what_a_later_step_has_made_of_it(world):
    run = killed(world, [*KILLED, *books.THIRD])
    world.configure(port=443)
    assert world.approved("resume", run).json["status"] == "DONE"
    world.cli("rollback", run)
    assert {one.title: one.diff for one in world.pending()[0].request.notices}[WARNING] == ("~ conf.port: 80 → 443",)


def test_a_resume_that_stops_before_the_step_still_says_that_its_outcome_is_unknown(world):
    run = killed(world, KILLED)
    refused = world.answering(lambda request: world.cli("reject", request, "--reason", "no"), "resume", run).json
    told = report(world, refused)
    assert f"first outcome unknown in run {run}" in told
    assert "Uncertain: Step first may have done all, some or none of its work." in told


def test_a_rollback_that_was_cut_off_after_its_work_need_not_run_twice(world):
    subtracting = "%%rollback second\nwrite('undo second', {**read(), 'port': read()['port'] - 1})" + CUT_SHORT
    world.save([*books.head(), *FIRST, *books.setting("second", "port", "81")[:2], subtracting])
    run = world.apply().json["run"]
    with kernel_dying(world):
        stopped = world.approved("rollback", run).json
    world.cli("rollback", run)
    warnings = {one.title: one.text for one in world.pending()[0].request.notices if one.warning}
    accept = next(way for way in stopped["next"] if " attest " in way)
    assert "equals the baseline now" in warnings["The rollback of step second has run before"]
    assert accept in warnings["The rollback of step second has run before"]
    assert world.cli(*shlex.split(accept)[1:]).code == 0
    done = world.approved("rollback", run).json
    assert (done["disposition"], world.app, world.effects.count("undo second")) == ("rolled back", APP, 1)
    assert "step second is not proved" in report(world, done)
    assert world.verify(world.record(stopped["run"])).verdict == "authentic"


@pytest.mark.parametrize(("body", "warned"), [("1 / 0", True), ("write('only', {**read(), 'port': 1})\n1 / 0", False)])
def test_the_rollback_s_card_warns_of_a_failed_step_that_shows_no_change(world, body, warned):
    world.save([*books.head(), *books.step(body)])
    assert ("Step only may have changed nothing" in world.cli("rollback", world.apply().json["run"]).out) is warned


def test_a_rollback_of_one_step_that_was_cut_off_can_be_repeated_for_that_step(world):
    world.save([*books.head(), *FIRST[:2], FIRST[2] + CUT_SHORT, *books.SECOND])
    run = world.apply().json["run"]
    with kernel_dying(world):
        stopped = world.approved("rollback", run, "--step", "first").json
    again = next(way for way in stopped["next"] if " rollback " in way)
    assert (world.approved(*shlex.split(again)[1:]).code, world.app) == (0, APP | {"label": "blue"})


def test_the_card_offers_to_accept_a_rollback_only_while_that_works(world):
    def warning():
        world.cli("rollback", run)
        return next(one.text for one in world.pending()[-1].request.notices if "has run before" in one.title)

    world.save([*books.head(), *FIRST, *books.SECOND[:2], books.SECOND[2] + CUT_SHORT])
    run = world.apply().json["run"]
    with kernel_dying(world):
        world.approved("rollback", run)
    assert "nbgate attest" in warning()
    assert world.approved("rollback", run, "--step", "first").code == 0
    assert "nbgate attest" not in warning()


@pytest.mark.parametrize("late", [{"port": 81}, {"port": 80, "label": "late"}], ids=["before the resume", "after it"])
def test_what_came_after_a_timeout_and_is_left_may_be_the_step_s(world, late):
    body = "write('only', {**read(), 'workers': 8})\nraise KeyboardInterrupt"
    verify, undo = "assert read()['workers'] == 8", "write('undo', {**read(), 'workers': 2})"
    world.save([*books.head(), *books.step(body, "--changes conf", verify, undo)])
    run = world.apply().json["run"]
    world.configure(port=late["port"])
    assert world.approved("resume", run).json["status"] == "DONE"
    world.configure(**late)
    undone = world.approved("rollback", run).json
    assert "may be its late effect" in world.cli("status", undone["run"]).out.partition("Open items")[2]


def killed_in_item_b(world, *above):
    """Return a run that was killed in item b, which had also moved the port."""
    make = "write(name, {**read(), 'made': {**read()['made'], name: os.urandom(4).hex()}})"
    cut = "if name == 'b' and Path('flaky').exists():\n    write('port', {**read(), 'port': 1})"
    undo = "write(f'undo {name}', {**read(), 'made': {k: v for k, v in read()['made'].items() if k != name}})"
    options = "--each name in names --changes conf.made"
    world.configure(made={})
    cells = books.step(f"{make}\n{cut}\n    raise KeyboardInterrupt", options, "assert name in read()['made']", undo)
    return killed(world, [*above, "import os\nnames = ['a', 'b']", *cells])


@pytest.fixture
def first_item_undone(world):
    run = killed_in_item_b(world)
    assert world.approved("rollback", run, "--step", "only[a]").json["status"] == "DONE"
    return run


def test_the_rollback_of_another_item_is_not_its_doing_and_the_doubt_stays(world, first_item_undone):
    assert "+ conf.made.a" not in world.cli("rollback", first_item_undone).out
    done = world.approved("rollback", first_item_undone).json
    assert (done["status"], done["disposition"], world.app["made"]) == ("DONE", "rolled back", {})
    assert "someone else changed conf.port" in report(world, done)
    assert "The rollback of step only[b] is not proved" in report(world, done)
    assert world.verify(done["notebook"]).verdict == "authentic"


def test_even_where_a_volatile_snapshot_could_not_be_read_meanwhile(world):
    (world.folder / "load").touch()
    run = killed_in_item_b(world, "%%snapshot load --volatile\nPath('load').read_text()")
    (world.folder / "load").unlink()
    assert world.approved("rollback", run, "--step", "only[a]").code == 0
    assert (world.approved("rollback", run).code, world.app["made"]) == (0, {})


def test_its_rollback_is_not_blamed_when_someone_applies_that_item_again(world):
    body = "write(name, {**read(), name: 1})\nif name == 'b':\n    raise KeyboardInterrupt"
    options, undo = "--each name in names --changes conf.{name}", "write('undo', {**read(), name: 0})"
    world.configure(a=0, b=0)
    run = killed(world, ["names = ['a', 'b']", *books.step(body, options, "assert read()[name] == 1", undo)])
    assert world.approved("rollback", run, "--step", "only[a]").code == 0
    world.configure(a=1)
    assert (world.approved("rollback", run).code, world.app) == (0, APP | {"a": 1, "b": 0})


def test_nor_is_that_item_s_second_run(world, first_item_undone):
    assert world.approved("resume", first_item_undone).json["status"] == "DONE"
    done = world.approved("rollback", first_item_undone).json
    assert (done["status"], done["disposition"], world.app["made"]) == ("DONE", "rolled back", {})


def test_nor_what_that_second_run_has_made_differently(world):
    body = "write(name, {**read(), name: read()['port']})" + CUT_SHORT.replace("if ", "if name == 'b' and ")
    options, undo = "--each name in names --canary 1 --changes conf.{name}", "write('undo', {**read(), name: 0})"
    world.configure(a=0, b=0)
    run = killed(world, ["names = ['a', 'b']", *books.step(body, options, "assert read()[name]", undo)])
    assert world.approved("rollback", run, "--step", "only[a]").code == 0
    world.configure(port=81)
    world.approve(world.cli("resume", run, "--json").json["request"])
    world.cli("resume", run)
    done = world.approved("resume", run).json
    assert (done["status"], world.app["a"]) == ("DONE", 81)
    assert "it or someone else changed conf.port." in report(world, done)


def test_a_late_effect_is_still_its_doing(world, first_item_undone):
    world.configure(made={**world.app["made"], "late": 1})
    assert world.approved("rollback", first_item_undone).json["code"] == "not_restored"


def test_closing_the_rest_is_an_open_item_of_the_rollback_and_no_takeover(world, first_item_undone):
    waiting = world.cli("resume", first_item_undone, "--json").json
    closed = world.cli("close", first_item_undone, "--reason", "enough", "--json").json
    assert "The change was closed as it stood. Outcome unknown: only[b]." in report(world, closed)
    assert "whose report says what is left" in report(world, {"run": first_item_undone})
    assert parts.tone(world.state(closed["run"])) is Tone.WARN
    told = report(world, waiting)
    assert ("has been closed since" in told, "taken the change over" in told, "Since then" in told) == (
        True,
        False,
        False,
    )


def test_a_second_kill_does_not_erase_the_doubt_about_the_first(world):
    run = killed(world, KILLED)
    world.configure(port=443)
    with kernel_dying(world):
        assert world.approved("resume", run, "--redo", "first").json["code"] == "outcome_unknown"
    assert DOUBT in report(world, world.approved("rollback", run).json)


def test_it_stays_one_when_the_close_comes_first(world):
    run = killed_in_item_b(world)
    world.cli("close", run, "--reason", "enough")
    undone = world.approved("rollback", run, "--step", "only[a]").json
    assert "The change was closed before this run. Outcome unknown: only[b]." in report(world, undone)
    assert f"still partly applied. Run {undone['run']} says what is left." in report(world, {"run": run})
    last = world.approved("rollback", run).json
    assert "The change was closed" not in report(world, last) + report(world, {"run": run})


@pytest.mark.parametrize("before", [{"made": {}}, {}], ids=["filled by the step", "made by the step"])
def test_the_rollback_s_card_warns_of_what_came_into_an_earlier_step_s_footprint_meanwhile(world, before):
    world.configure(**before)
    first = books.step("write('only', {**read(), 'made': {'ours': 1}})", "--changes conf.made")
    run = killed(world, [*first, *KILLED])
    world.configure(made={"ours": 1, "theirs": 2})
    for _ in ("at once", "after a resume"):
        world.cli("rollback", run)
        warnings = {one.title: one.diff for one in world.pending()[-1].request.notices if one.warning}
        assert warnings["Changed in the footprint of a step to undo"] == ("+ conf.made.theirs: 2",)
        world.approved("resume", run)
