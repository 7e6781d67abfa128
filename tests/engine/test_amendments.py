"""What an amendment's diff shows is what runs, and it may add a step before the one that failed."""

import json

import pytest

from support import books
from support.books import APP, FIRST, THIRD

UNDO = "write(f'undo {mark}', {**read(), 'port': old})"


def with_set_up(set_up, step="write('only', {**read(), 'port': 81})", undo=UNDO):
    return [*books.head(), set_up, *books.step(step, "--changes conf.port", rollback=undo)]


@pytest.mark.parametrize(
    "set_up",
    [
        "old = read()['port']\nmark = 'WORD'",
        "old, mark = read()['port'], 'WORD'",
        "old = read()['port']\ndef name():\n    global mark\n    mark = 'WORD'\nname()",
        "import os\nold = read()['port']\nword = 'WORD'\nmark = os.environ.get('NO_SUCH_VARIABLE', word)",
        "old = read()['port']\nword = 'WORD'\nmark = str(Path('/') / word).strip('/')",
        "def name():\n    return 'WORD'\nold = read()['port']\nmark = name()",
        "with open('app.json') as file:\n    old = json.load(file)['port']\n    mark = 'WORD'",
        "old = read()['port']\nmark = 'first'\nif old:\n    mark = 'WORD'",
    ],
)
def test_a_corrected_value_is_the_one_that_runs_and_what_was_read_before_the_change_stays(world, set_up):
    world.save(with_set_up(set_up.replace("WORD", "typo")))
    run = world.apply().json["run"]
    world.save(with_set_up(set_up.replace("WORD", "right")))
    assert "~ variable:mark: 'typo' → 'right'" in world.cli("rollback", run, "--amend").out
    world.approve()
    assert (world.cli("rollback", run, "--amend").code, world.effects, world.app) == (0, ["only", "undo right"], APP)


def test_a_line_that_is_taken_out_counts_too(world):
    world.save(with_set_up("old = 80\nmark = 'right'\nmark = 'typo'"))
    run = world.apply().json["run"]
    world.save(with_set_up("old = 80\nmark = 'right'"))
    assert (world.approved("rollback", run, "--amend").code, world.effects[-1]) == (0, "undo right")


def test_the_correction_holds_for_a_second_attempt(world):
    undo = f"assert Path('ready').exists()\n{UNDO}"
    world.save(with_set_up("old = 80\nmark = 'typo'", undo=undo))
    run = world.apply().json["run"]
    world.save(with_set_up("old = 80\nmark = 'right'", undo=undo))
    assert world.approved("rollback", run, "--amend").code == 13
    (world.folder / "ready").touch()
    assert (world.approved("rollback", run).code, world.effects[-1]) == (0, "undo right")


def test_a_value_that_a_resume_corrected_reaches_the_rollback(world):
    step = "assert mark == 'right'\nwrite('only', {**read(), 'port': 81})"
    world.save(with_set_up("old = 80\nmark = 'typo'", step))
    run = world.apply().json["run"]
    world.save(with_set_up("old = 80\nmark = 'right'", step))
    assert world.approved("resume", run, "--amend", "--redo", "only").code == 0
    assert (world.approved("rollback", run).code, world.effects) == (0, ["only", "undo right"])


@pytest.mark.parametrize(
    ("before", "after", "step", "name", "undone"),
    [
        (
            "key = 'port'\nold = read()[key]\nmark = ''",
            "key = 'PORT'.lower()\nold = read()[key]\nmark = ''",
            "",
            "old",
            "undo ",
        ),
        (
            "old = 80\nmark = {}\nsame = mark\nsame[1] = 1",
            "old = 80\nmark = {}\nsame = mark\nsame[1] = 2",
            "",
            "mark",
            "undo {1: 1}",
        ),
        ("old = 80\nmark = None", "old = 80\nmark = 'unset'", "mark = 'made'", "mark", "undo made"),
        ("old = 80\nmark = []", "old = 80\nmark = list()", "mark.append(1)", "mark", "undo [1]"),
    ],
)
def test_the_card_says_so_where_the_run_s_value_stays(world, before, after, step, name, undone):
    step += "\nwrite('only', {**read(), 'port': 81})"
    world.save(with_set_up(before, step))
    run = world.apply().json["run"]
    world.save(with_set_up(after, step))
    assert f"The amendment does not change {name}" in world.cli("rollback", run, "--amend").out
    assert (world.approved("rollback", run, "--amend").code, world.effects[-1], world.app) == (0, undone, APP)


def test_a_rollback_that_lacks_a_variable_says_how_to_correct_it(world):
    world.save(with_set_up("old = 80", "1 / 0\nmark = 'made'"))
    run = world.apply().json["run"]
    card = " ".join(world.cli("rollback", run).out.split())
    assert "It reads mark, which nothing has set" in card
    assert f"correct it, and use: nbgate rollback {run} --amend" in card


NEEDS_A_LABEL = [
    "%%step third --changes conf.port\nassert read()['label'] == 'blue'\nwrite('third', {**read(), 'port': 81})",
    THIRD[1],
    "%%rollback third\nassert read()['label'] == 'blue'\nwrite('undo third', {**read(), 'port': 80})",
]


def test_a_step_may_be_added_before_the_failed_one_and_is_undone_after_it(world):
    world.save([*books.head(), *FIRST, *NEEDS_A_LABEL])
    run = world.apply().json["run"]
    world.save([*books.head(), *FIRST, *books.SECOND, *NEEDS_A_LABEL])
    resumed = world.approved("resume", run, "--amend")
    assert (resumed.code, resumed.json["disposition"], world.effects) == (0, "applied", ["first", "second", "third"])
    assert ("[2/3] second" in resumed.err, "[3/3] third" in resumed.err) == (True, True)
    assert world.verify().verdict == "authentic"
    assert (world.approved("rollback", run).code, world.app) == (0, APP)
    assert world.effects[3:] == ["undo third", "undo second", "undo first"]


def test_but_not_before_a_finished_one(world):
    world.save([*books.head(), *FIRST, *NEEDS_A_LABEL])
    run = world.apply().json["run"]
    world.save([*books.head(), *books.SECOND, *FIRST, *NEEDS_A_LABEL])
    assert (world.approved("resume", run, "--amend").json["code"], world.effects) == ("amendment_refused", ["first"])


def test_it_may_stand_before_a_roll_that_has_begun(world):
    body = "assert name == 'a' or read()['label'] == 'blue'\nwrite(name, {**read(), name: 1})"
    undo = "write(f'undo {name}', {k: v for k, v in read().items() if k != name})"
    roll = [
        "names = ['a', 'b']",
        *books.step(body, "--each name in names --changes conf.{name}", "assert name in read()", undo),
    ]
    world.save([*books.head(), *roll])
    run = world.apply().json["run"]
    world.save([*books.head(), *books.SECOND, *roll])
    assert (world.approved("resume", run, "--amend").code, world.effects) == (0, ["a", "second", "b"])
    assert (world.approved("rollback", run).code, world.app) == (0, APP)
    assert world.effects[3:] == ["undo b", "undo a", "undo second"]


def test_the_added_step_s_rollback_must_not_bring_back_what_the_failed_one_had_done(world):
    failing = [NEEDS_A_LABEL[0].replace("\n", "\nwrite('half', {**read(), 'port': 0})\n", 1), *THIRD[1:]]
    added = books.step("write('only', {**read(), 'label': 'blue'})")
    world.save([*books.head(), *failing])
    run = world.apply().json["run"]
    world.save([*books.head(), *added, *failing])
    assert world.approved("resume", run, "--amend").code == 0
    undone = world.approved("rollback", run)
    assert (world.app["port"], undone.json["status"], undone.json["disposition"]) == (0, "PARTIAL", "partly applied")
    assert (world.approved("rollback", run).code, world.app) == (0, APP)


def test_a_snapshot_that_the_step_has_made_unsteady_is_no_dead_end(world):
    snapshot = (
        "%%snapshot conf{}\nimport uuid\nread() | ({{'beat': uuid.uuid4().hex}} if read()['port'] == 81 else {{}})"
    )
    steps = books.step("write('only', {**read(), 'port': 81})", rollback="write('undo', {**read(), 'port': 80})")
    world.save([*books.head()[:-1], snapshot.format(""), *steps])
    run = world.apply().json["run"]
    assert "leave it out: %%snapshot conf --ignore beat" in " ".join(world.cli("rollback", run).out.split())
    world.save([*books.head()[:-1], snapshot.format(" --ignore beat"), *steps])
    undone = world.approved("rollback", run, "--amend")
    assert (undone.code, world.app) == (0, APP)
    assert "an amendment has left out of its proof: snapshot conf --ignore beat" in " ".join(
        world.cli("status", undone.json["run"]).out.split()
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [("--ignore label", ""), ("--target", "--target --ignore label"), ("", "--secret"), ("--volatile", "")],
)
def test_no_other_edit_to_a_snapshot_is_taken(world, before, after):
    world.save([*books.head(), f"%%snapshot more {before}\n{json.dumps(APP)}", *FIRST])
    run = world.apply().json["run"]
    world.save([*books.head(), f"%%snapshot more {after}\n{json.dumps(APP)}", *FIRST])
    assert (world.approved("rollback", run, "--amend").json["code"], world.effects) == ("amendment_refused", ["first"])


@pytest.mark.parametrize(
    ("set_up", "undo"),
    [
        ("old, mark = read()['port'], 'WORD'", UNDO),
        ("way = {'old': read()['port'], 'mark': 'WORD'}\nmark = way['mark']", UNDO.replace("old", "way['old']")),
    ],
)
def test_a_resume_s_correction_keeps_what_the_first_attempt_read_from_the_system(world, set_up, undo):
    step = "write('only', {**read(), 'port': 81})\nassert mark == 'right'"
    world.save(with_set_up(set_up.replace("WORD", "typo"), step, undo))
    run = world.apply().json["run"]
    world.save(with_set_up(set_up.replace("WORD", "right"), step, undo))
    assert world.approved("resume", run, "--amend", "--redo", "only").code == 0
    assert (world.approved("rollback", run).code, world.app) == (0, APP)


def test_an_added_step_may_bring_its_own_snapshot(world):
    world.save([*books.head(version=2), *FIRST, *NEEDS_A_LABEL])
    run = world.apply().json["run"]
    snapshot = "%%snapshot marks\n{'made': Path('made').exists()}"
    body = "Path('made').touch()\nwrite('only', {**read(), 'label': 'blue'})"
    undo = "Path('made').unlink()\nwrite('undo only', {**read(), 'label': 'red'})"
    added = books.step(body, "--changes marks --changes conf.label", rollback=undo)
    world.save([*books.head(version=2), snapshot, *FIRST, *added, *NEEDS_A_LABEL])
    resumed = world.approved("resume", run, "--amend")
    assert (resumed.code, "marks.made: False → True" in world.cli("status", resumed.json["run"]).out) == (0, True)
    assert "- marks" not in world.cli("rollback", run).out
    assert (world.approved("rollback", run).code, world.app, (world.folder / "made").exists()) == (0, APP, False)


def test_a_rollback_says_so_if_it_passes_over_an_edit(world):
    world.save(books.TWO_STEPS)
    run = world.apply().json["run"]
    assert "edited" not in world.cli("rollback", run, "--step", "first").out
    world.save([*books.TWO_STEPS[:-1], books.SECOND[2] + "  # corrected"])
    plain = " ".join(world.cli("rollback", run).out.split())
    assert f"(rollback second), use this instead: nbgate rollback {run} --amend" in plain
    assert "rollback of second will not run" in world.cli("rollback", run, "--step", "first", "--amend").out


def test_the_rollback_undoes_what_the_corrected_retry_applied(world):
    steps = books.step("assert 'right' in path\nPath(path).touch()", rollback="Path(path).unlink()")
    (world.folder / "2typo").touch()
    world.save([*books.head(), "base = str(read()['workers'])\npath = base + 'typo'", *steps])
    run = world.apply().json["run"]
    world.save([*books.head(), "base = str(read()['workers'])\npath = base + 'right'", *steps])
    assert (world.approved("resume", run, "--amend", "--redo", "only").code, world.approved("rollback", run).code) == (
        0,
        0,
    )
    assert [path.name for path in world.folder.glob("2*")] == ["2typo"]


def test_an_added_snapshot_blocks_no_earlier_rollback_and_says_what_it_has_missed(world):
    first = [FIRST[0] + "\nPath('a.mark').touch()", FIRST[1], FIRST[2] + "\nPath('a.mark').unlink()"]
    world.save([*books.head(), *first, *NEEDS_A_LABEL])
    run = world.apply().json["run"]
    snapshot = "%%snapshot marks\n{path.name: 1 for path in Path().glob('*.mark')}"
    world.save([*books.head(), snapshot, *first, *books.SECOND, *NEEDS_A_LABEL])
    assert world.approved("resume", run, "--amend").code == 0
    undone = world.approved("rollback", run)
    assert (undone.code, world.app, (world.folder / "a.mark").exists()) == (0, APP, False)
    assert 'first is not proved. It changed marks."a.mark"' in " ".join(undone.err.split())
    assert "Step third: snapshot marks was added after its first attempt" in " ".join(undone.err.split())


def test_a_value_that_was_read_before_a_half_applied_attempt_outlasts_an_edit_to_its_line(world):
    step = "print(old)\nwrite('only', {**read(), 'port': 81})\nPath('ready').read_text()"
    world.save(with_set_up("now = read()\nold = now['port']\nmark = ''", step))
    run = world.apply().json["run"]
    (world.folder / "ready").touch()
    world.save(with_set_up("now = read()\nold = int(now['port'])\nmark = ''", step))
    assert world.approved("resume", run, "--amend", "--redo", "only").code == 0
    assert (world.approved("rollback", run).code, world.app) == (0, APP)
