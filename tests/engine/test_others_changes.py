"""What others change inside a step's footprint is shown, and is neither the step's work nor its rollback's fault."""

import pytest

from support import books
from support.books import APP

READINGS = {
    "list": "sorted(path.name for path in Path('d').iterdir())",
    "text": "''.join(sorted(path.name + '\\n' for path in Path('d').iterdir()))",
    "set": "{path.name for path in Path('d').iterdir()}",
    "mapping": "{path.name: path.read_text() for path in Path('d').iterdir()}",
}


def adding(name, rollback="Path('d/{name}').unlink()"):
    return [
        f"%%step add_{name} --changes files\nPath('d/{name}').touch()",
        f"%%verify add_{name} --before fails\nassert Path('d/{name}').exists()",
        f"%%rollback add_{name}\n{rollback.format(name=name)}",
    ]


def two_files_and_a_colleague_s(world, reading, second):
    (world.folder / "d").mkdir()
    world.save([*books.head(), f"%%snapshot files\n{READINGS[reading]}", *adding("b"), *second])
    run = world.apply().json["run"]
    (world.folder / "d" / "a").touch()
    return run


def files(world):
    return sorted(path.name for path in (world.folder / "d").iterdir())


@pytest.mark.parametrize("reading", READINGS)
def test_a_rollback_goes_on_past_a_file_that_someone_else_has_added(world, reading):
    run = two_files_and_a_colleague_s(world, reading, adding("c"))
    assert "Changed since the run" in world.cli("rollback", run).out
    undone = world.approved("rollback", run).json
    assert (undone["status"], undone["disposition"], files(world)) == ("DONE", "rolled back", ["a"])
    assert all(step.measured.left for step in world.state(undone["run"]).started)
    assert "Not the step's, and left" in world.cli("status", undone["run"]).out
    assert world.verify(world.record(undone["run"])).verdict == "authentic"


@pytest.mark.parametrize("reading", READINGS)
@pytest.mark.parametrize("wrong", ["pass", "Path('d/a').unlink()", "Path('d/c').rename('d/c.old')"])
def test_that_does_not_excuse_a_rollback_that_leaves_something_of_its_own(world, reading, wrong):
    run = two_files_and_a_colleague_s(world, reading, adding("c", wrong))
    assert (world.approved("rollback", run).json["code"], "b" in files(world)) == ("not_restored", True)


def test_nor_does_a_second_rollback_take_the_first_one_s_leavings_for_a_colleague_s(world):
    moving = "if Path('d/c').exists():\n    Path('d/c').rename('d/old')"
    run = two_files_and_a_colleague_s(world, "list", adding("c", moving))
    assert [world.approved("rollback", run).json["code"] for _ in range(2)] == ["not_restored"] * 2
    (world.folder / "d" / "old").unlink()
    assert (world.approved("rollback", run).json["disposition"], files(world)) == ("rolled back", ["a"])


def test_an_earlier_step_can_be_undone_while_a_later_one_s_rollback_fails(world):
    run = two_files_and_a_colleague_s(world, "list", adding("c", "pass"))
    failed = world.approved("rollback", run).json
    earlier = next(way for way in failed["next"] if "--step" in way)
    assert (world.approved(*earlier.split()[1:]).code, files(world)) == (0, ["a", "c"])


def test_that_is_not_offered_where_the_later_step_stands_on_it(world):
    second = adding("c", "pass")
    second[0] = second[0].replace("--changes", "--after add_b --changes")
    run = two_files_and_a_colleague_s(world, "list", second)
    assert [way for way in world.approved("rollback", run).json["next"] if "--step" in way] == []


def test_a_value_that_both_changed_must_go_back_to_the_baseline(world):
    world.save([*books.head(), *books.FIRST[:2], "%%rollback first\npass"])
    run = world.apply().json["run"]
    world.configure(workers=11)
    assert "conf.workers: 2 → 11" in world.approved("rollback", run).json["reason"]


@pytest.mark.parametrize("colleague", [[], ["c"]])
@pytest.mark.parametrize(("left", "undo"), [(["b", "a"], "[]"), (["b"], "['a']")], ids=["reordered", "put back last"])
def test_the_order_of_a_list_must_come_back_too(world, colleague, left, undo):
    world.configure(hosts=["a", "b"])
    rollback = f"write('undo', {{**read(), 'hosts': read()['hosts'] + {undo}}})"
    world.save([*books.head(), *books.step(f"write('only', {{**read(), 'hosts': {left}}})", rollback=rollback)])
    run = world.apply().json["run"]
    world.configure(hosts=left + colleague)
    assert "Not back at the baseline" in world.approved("rollback", run).json["reason"]


@pytest.mark.parametrize("before", ["--before fails", ""])
def test_a_late_effect_of_the_step_is_not_taken_for_someone_else_s_change(world, before):
    world.save(
        [
            *books.head(),
            "%%step only --changes conf\npass",
            f"%%verify only {before}\nassert read()['workers'] == 8",
            "%%rollback only\npass",
        ]
    )
    run = world.apply().json["run"]
    world.configure(workers=8)
    failed = world.approved("rollback", run).json
    assert (failed["code"], "conf.workers: 2 → 8" in failed["reason"]) == ("not_restored", True)


@pytest.fixture
def retried(world):
    """A step that has failed, and passed in a resume. In between, someone changed the port, which it might have too."""
    body = "write('only', {**read(), 'workers': 8})\nassert Path('ready').exists()\n"
    body += "write('only', {**read(), 'label': 'blue'})"
    careful = "write('undo', {**read(), 'workers': 2, 'label': 'red'})"
    world.save([*books.head(), *books.step(body, "--changes conf", "assert read()['label'] == 'blue'", careful)])
    run = world.apply().json["run"]
    (world.folder / "ready").touch()
    world.configure(port=443)
    return world.approved("resume", run).json["run"]


def test_a_retry_s_record_keeps_a_colleague_s_change_apart(world, retried):
    assert world.state(retried).steps["only"].measured.diff == (
        "~ conf.workers: 2 → 8",
        "~ conf.label: 'red' → 'blue'",
        "  Changed between its attempts, while it was not running:",
        "~ conf.port: 80 → 443",
    )


def test_its_rollback_warns_of_that_change_and_may_leave_it(world, retried):
    world.cli("rollback", retried)
    notices = {one.title: one.diff for one in world.pending()[0].request.notices}
    assert notices["Changed between steps or attempts"] == ("~ conf.port: 80 → 443",)
    assert (world.approved("rollback", retried).json["disposition"], world.app) == ("rolled back", APP | {"port": 443})
