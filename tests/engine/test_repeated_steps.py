"""A resume never repeats a step that has taken effect, whole or in part, without saying so."""

import shlex

import pytest

from support import books

APPENDS = "with open(name, 'a') as file:\n    file.write('x')\nassert not Path(f'{name}.fails').exists()"
IS_THERE, REMOVES = "assert Path(name).exists()", "Path(name).unlink(missing_ok=True)"
WARNING = "Step only[b] cannot count as already in effect. See below."


def fail_at_b_and_undo_a(world, options=""):
    step = books.step(APPENDS, f"--each name in names {options}", IS_THERE, REMOVES)
    world.save([*books.head(), "names = ['a', 'b', 'c']", *step])
    (world.folder / "b.fails").touch()
    run = world.apply().json["run"]
    (world.folder / "b.fails").unlink()
    assert (world.approved("rollback", run, "--step", "only[a]").code, written(world)) == (0, [None, "x", None])
    return run


def written(world):
    return [path.read_text() if (path := world.folder / name).exists() else None for name in "abc"]


def test_the_card_warns_and_names_a_way_on_that_applies_it_once(world):
    run = fail_at_b_and_undo_a(world)
    card = world.cli("resume", run).out
    assert (WARNING in card, f"nbgate rollback {run} --step 'only[b]'" in card, written(world)) == (
        True,
        True,
        [None, "x", None],
    )
    world.decide("rejected")
    assert world.approved("rollback", run, "--step", "only[b]").code == 0
    assert "run the runbook again" in world.cli("resume", run).err
    assert (world.apply().code, written(world)) == (0, ["x", "x", "x"])


def test_a_card_that_comes_after_the_canary_warns_too(world):
    done = world.approved("resume", fail_at_b_and_undo_a(world, "--canary 1"))
    card = world.cli("show", done.json["request"]).out
    assert ("The canary is through" in card, "passed before step only[a] ran" in card) == (True, True)


def plain_step(name, options=""):
    cells = [f"%%step {name} {options}\nname = '{name}'\n{APPENDS}", f"%%verify {name}\nassert Path('{name}').exists()"]
    return cells if "--irreversible" in options else [*cells, f"%%rollback {name}\nPath('{name}').unlink()"]


def test_an_irreversible_step_has_a_way_on_that_applies_it_once(world):
    world.save([*books.head(), *plain_step("a"), *plain_step("b", "--irreversible sent")])
    (world.folder / "b.fails").touch()
    run = world.apply().json["run"]
    (world.folder / "b.fails").unlink()
    assert world.approved("rollback", run, "--step", "a").code == 0
    card = world.cli("resume", run).out
    assert (f"nbgate resume {run} --amend" in card, "--step b" in card) == (True, False)
    world.decide("rejected")
    world.save([*books.head(), *plain_step("a"), *plain_step("b", "--irreversible sent --separately")])
    world.cli("resume", run, "--amend")
    world.approve()
    assert f"A new resume looks at it again: nbgate resume {run}" in world.cli("resume", run, "--amend").out
    world.decide("rejected")
    assert (world.approved("resume", run).code, written(world)) == (0, ["x", "x", None])


def test_redo_with_a_step_s_name_takes_each_of_its_failed_items(world):
    world.save([*books.head(), "names = ['a', 'b']", *books.step(APPENDS, "--each name in names", IS_THERE, "1 / 0")])
    (world.folder / "b.fails").touch()
    run = world.apply().json["run"]
    (world.folder / "b.fails").unlink()
    assert world.approved("rollback", run, "--step", "only[a]").json["status"] == "BLOCKED"
    resumed = world.approved("resume", run, "--redo", "only").json["run"]
    assert (world.state(resumed).opened.redo, written(world)) == (("only[a]", "only[b]"), ["xx", "xx", None])


def test_whoever_asks_to_redo_it_is_not_warned(world):
    run = fail_at_b_and_undo_a(world)
    assert WARNING not in world.cli("resume", run, "--redo", "only[b]").out
    world.approve()
    assert (world.cli("resume", run, "--redo", "only[b]").code, written(world)) == (0, ["x", "xx", "x"])


def test_a_step_that_is_half_done_says_that_all_of_it_runs_again(world):
    half_done = books.step("write('half', read())\n1 / 0", verify="assert read()['port'] == 81")
    world.save([*books.head(), *half_done, *books.SECOND])
    run = world.apply().json["run"]
    again = "Step only runs again. See below."
    assert " ".join(world.cli("resume", run).out.split()).count(again) == 1
    assert again not in " ".join(world.cli("rollback", run).out.split())
    world.configure(port=81)
    assert again not in " ".join(world.cli("resume", run).out.split())


def save_with_last_line(world, line):
    world.save(
        [*books.head(), *books.step(f"write('made', read())\n{line}", verify="assert Path('effects.txt').exists()")]
    )


@pytest.mark.parametrize("redo", [False, True])
def test_an_edit_to_a_step_in_effect_is_never_shown_as_having_run(world, redo):
    save_with_last_line(world, "wrote('guarded', read())")
    run = world.apply().json["run"]
    save_with_last_line(world, "write('guarded', read())")
    card = " ".join(world.cli("resume", run, "--amend").out.split())
    way_on = f"resume {run} --amend --redo only"
    assert ("The edit to step only will not run. See below." in card, way_on in card) == (True, True)
    done = world.approved(*shlex.split(way_on)[: 5 if redo else 3]).json
    assert (done["status"], world.effects) == ("DONE", ["made", "made", "guarded"] if redo else ["made"])
    assert world.cli("report", done["notebook"], "-o", "report.md").code == 0
    assert ("Did not run here" in (world.folder / "report.md").read_text()) is not redo


def test_an_edit_elsewhere_brings_no_such_warning(world):
    save_with_last_line(world, "1 / 0")
    run = world.apply().json["run"]
    world.save([*books.head(), *books.step("write('made', read())\n1 / 0", verify="assert read()")])
    card = world.cli("resume", run, "--amend").out
    assert ("Already in effect" in card, "will not run" in card) == (True, False)


def test_an_edit_to_a_function_that_the_step_calls_does(world):
    def save(line):
        helper = f"def go():\n    write('made', read())\n    {line}"
        world.save([*books.head(), helper, *books.step("go()", verify="assert Path('effects.txt').exists()")])

    save("1 / 0")
    run = world.apply().json["run"]
    save("write('guarded', read())")
    assert "The edit to step only will not run" in world.cli("resume", run, "--amend").out
