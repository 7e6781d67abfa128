"""What others change inside a step's footprint is shown, and is neither the step's work nor its rollback's fault."""

import json
import re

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
    assert "Changed since the last step" in world.cli("rollback", run).out
    undone = world.approved("rollback", run).json
    assert (undone["status"], undone["disposition"], files(world)) == ("DONE", "rolled back", ["a"])
    assert all(step.measured.left for step in world.state(undone["run"]).started)
    asked = [one["result"] for one in world.events("checked", undone["run"]) if one["phase"] == "investigation"]
    assert [(one["name"], one["passed"]) for one in asked] == [("add_c", False), ("add_b", False)]
    assert "Left as it was found" in world.cli("status", undone["run"]).out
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
    (world.folder / "d" / "c").unlink()
    assert world.approved("rollback", run).json["disposition"] == "rolled back"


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


def rolled_back_after(world, cells, **meanwhile):
    world.save([*books.head(), *cells])
    run = world.apply().json["run"]
    if meanwhile:
        world.configure(**meanwhile)
    return world.approved("rollback", run).json


def test_a_step_that_left_a_snapshot_unreadable_answers_for_all_of_it(world):
    breaking = books.step("Path('app.json').write_text('{')", rollback="write('undo', {'workers': 2})")
    assert "- conf.port: 80" in rolled_back_after(world, breaking)["reason"]


def test_a_verification_that_never_passed_proves_nothing_by_failing(world):
    scaling = books.step("pass", verify="assert read()['workers'] == 8", rollback="pass")
    assert rolled_back_after(world, scaling, workers=5)["code"] == "not_restored"


@pytest.mark.parametrize("verify", ["assert read()", "assert not read()"], ids=["always passes", "never passed"])
def test_what_no_verification_can_clear_the_step_of_is_an_open_item(world, verify):
    cells = books.step("write('only', {**read(), 'workers': 8})", "", verify, "write('undo', {**read(), 'workers': 2})")
    undone = rolled_back_after(world, cells, port=443)
    assert undone["disposition"] == "rolled back"
    for run in (undone["run"], world.state(undone["run"]).root):
        assert "step only is not proved" in world.cli("status", run).out.partition("Open items")[2]


@pytest.mark.parametrize("snapshot", ["read()['pods']", "__import__('pandas').DataFrame(read()['pods'])"])
@pytest.mark.parametrize("now", [[{"name": "a"}, {"name": "new", "restarts": 1}], [{"name": "new"}]])
def test_the_step_s_own_item_stays_its_own_when_it_changes_or_shifts(world, snapshot, now):
    world.configure(pods=[{"name": "a"}])
    body = "write('only', {**read(), 'workers': 8, 'pods': [{'name': 'a'}, {'name': 'new'}]})"
    cells = books.step(body, "", "assert read()['workers'] == 8", "write('undo', {**read(), 'workers': 2})")
    world.save([*books.head()[:-1], f"%%snapshot pods\n{snapshot}", "%%snapshot workers\nread()['workers']", *cells])
    run = world.apply().json["run"]
    world.configure(pods=now)
    assert world.approved("rollback", run).json["code"] == "not_restored"


def test_each_verification_that_failed_before_the_step_must_fail_again(world):
    verifies = [f"%%verify only --before fails\nassert read()[{key!r}] != {APP[key]!r}" for key in ("workers", "label")]
    world.save(
        [*books.head(), "%%step only\npass", *verifies, "%%rollback only\nwrite('undo', {**read(), 'workers': 2})"]
    )
    run = world.apply().json["run"]
    world.configure(workers=8, label="blue")
    assert world.approved("resume", run).json["status"] == "DONE"
    assert "still passes" in world.approved("rollback", run).json["reason"]


def test_a_rollback_waits_for_the_verification_that_it_needs_to_fail(world):
    lagging = "looks.append(1)\nassert read()['workers'] == 8 or (Path('effects.txt').exists() and len(looks) < 3)"
    verify = f"%%verify first --within 20s --every 0.01s\n{lagging}"
    undone = rolled_back_after(
        world,
        ["looks = []", "%%step first\nwrite('first', {**read(), 'workers': 8})", verify, books.FIRST[2]],
        port=443,
    )
    assert (undone["disposition"], world.state(undone["run"]).steps["first"].measured.caveat) == ("rolled back", "")


def test_a_step_whose_change_a_later_rollback_brings_back_is_not_rolled_back(world):
    world.save([*books.head(), *books.setting("a", "workers", "8"), *books.setting("b", "workers", "16")])
    run = world.apply().json["run"]
    assert world.approved("rollback", run, "--step", "a").code == 0
    back = world.approved("rollback", run).json
    assert (back["status"], back["code"], world.app["workers"]) == ("PARTIAL", "not_restored", 8)
    assert back["next"][0] == f"nbgate rollback {run}"
    assert re.search(r"^ *a +failed", world.cli("status", back["run"]).out, re.MULTILINE)
    assert "brought back what step a had changed" in world.cli("status", back["run"]).out
    assert (world.approved("rollback", run).json["disposition"], world.app) == ("rolled back", APP)
    assert world.verify(world.record(back["run"])).verdict == "authentic"


@pytest.mark.parametrize("by_hand", [True, False], ids=["by hand", "in an attempt that failed"])
def test_it_may_have_come_back_before_the_attempt_that_succeeds(world, by_hand):
    *later, undo = books.setting("b", "workers", "16")
    header, body = undo.split("\n", 1)
    lines = ["assert Path('ready').exists()", body]
    undo = "\n".join([header, *(lines if by_hand else reversed(lines))])
    world.save([*books.head(), *books.setting("a", "workers", "8"), *later, undo])
    run = world.apply().json["run"]
    assert [world.approved("rollback", run, *more).json["status"] for more in (["--step", "a"], [])] == [
        "DONE",
        "BLOCKED",
    ]
    if by_hand:
        world.configure(workers=8)
    (world.folder / "ready").touch()
    # An attempt that is measured notices at once, and the next one then undoes both steps.
    expected = ("partly applied", 8) if by_hand else ("rolled back", 2)
    assert (world.approved("rollback", run).json["disposition"], world.app["workers"]) == expected


def test_a_step_that_was_brought_back_is_proved_undone_by_the_verification_that_it_once_passed(world):
    first = ["%%step a --changes conf\nwrite('a', {**read(), 'workers': 8})", *books.setting("a", "workers", "8")[1:]]
    world.save([*books.head(), *first, *books.setting("b", "workers", "16")])
    run = world.apply().json["run"]
    world.configure(port=443)
    last = [world.approved("rollback", run, *more).json for more in (["--step", "a"], [], [])][-1]
    assert (last["disposition"], world.state(last["run"]).steps["a"].measured.caveat) == ("rolled back", "")


def replacing(name, old, new):
    """A step that replaces some of a file's text."""
    return [
        f"%%step {name} --changes text\nfile.write_text(file.read_text().replace({old!r}, {new!r}))",
        f"%%verify {name} --before fails\nassert {new!r} in file.read_text()",
        f"%%rollback {name}\nfile.write_text(file.read_text().replace({new!r}, {old!r}))",
    ]


def applied_to_a_file(world, text, cells):
    (file := world.folder / "site.ini").write_text(text)
    world.save([*books.head(), "file = Path('site.ini')", "%%snapshot text\nfile.read_text()", *cells])
    return file, world.apply().json["run"]


def test_a_line_like_the_step_s_that_another_rollback_writes_does_not_bring_the_step_back(world):
    text = "[old]\non=1\n[main]\n"
    cells = [*replacing("a", "[main]", "[new]\non=1\n[main]"), *replacing("b", "[old]\non=1", "[old]\non=0")]
    file, run = applied_to_a_file(world, text, cells)
    assert world.approved("rollback", run, "--step", "a").code == 0
    assert (world.approved("rollback", run).json["disposition"], file.read_text()) == ("rolled back", text)


def test_a_line_like_the_step_s_that_a_colleague_removes_is_not_the_step_s(world):
    file, run = applied_to_a_file(world, "[old]\non=1\n[main]\n", replacing("a", "[main]", "[new]\non=1\n[main]"))
    file.write_text(file.read_text().replace("[old]\non=1\n", ""))
    assert (world.approved("rollback", run).json["disposition"], file.read_text()) == ("rolled back", "[main]\n")


@pytest.mark.parametrize(("now", "code"), [(["n", "x"], "not_restored"), ([], None)])
def test_a_step_that_was_undone_by_hand_must_not_be_undone_twice(world, now, code):
    world.configure(hosts=["n", "x"])
    adding = "write('only', {**read(), 'hosts': ['n', *read()['hosts']]})"
    undo = "write('undo', {**read(), 'hosts': read()['hosts'][1:]})"
    world.save([*books.head(), *books.step(adding, "", "assert read()['hosts'].count('n') == 2", undo)])
    run = world.apply().json["run"]
    world.configure(hosts=now)
    assert world.approved("rollback", run).json["code"] == code


TABLE = "import pandas\npandas.DataFrame(read()['rows'])"


def with_a_table(world, index, rollback, rows):
    """Raise one row's value, let a colleague leave these rows, and roll back."""
    world.configure(rows=[{"name": "a", "ttl": 1}, {"name": "b", "ttl": 1}])
    setting = (
        "def set_ttl(ttl):\n"
        "    write('set', {**read(), 'rows': [r | {'ttl': ttl} if r['name'] == 'a' else r for r in read()['rows']]})"
    )
    cells = books.step("set_ttl(9)", "", "assert {'name': 'a', 'ttl': 9} in read()['rows']", rollback)
    world.save([*books.head()[:-1], setting, f"%%snapshot table\n{TABLE}{index}", *cells])
    run = world.apply().json["run"]
    world.configure(rows=[{"name": name, "ttl": ttl} for name, ttl in rows.items()])
    return world.approved("rollback", run).json


@pytest.mark.parametrize(
    ("index", "rows"),
    [
        ("", {"a": 9, "b": 5}),
        ("", {"a": 9, "b": 1, "new": 1}),
        ("", {"new": 1, "a": 9, "b": 1}),
        (".sort_values('ttl')", {"a": 9, "b": 5}),
        (".sort_values('ttl')", {"a": 9, "b": 20}),
        (".set_index('name')", {"a": 9, "b": 5}),
        (".set_index('name')", {"new": 1, "a": 9}),
        (".set_index('name').ttl", {"a": 9, "b": 5}),
    ],
)
@pytest.mark.parametrize(("rollback", "code"), [("set_ttl(1)", None), ("set_ttl(2)", "not_restored")])
def test_a_colleague_s_change_to_another_row_of_a_table_may_stay(world, index, rows, rollback, code):
    assert with_a_table(world, index, rollback, rows)["code"] == code


@pytest.mark.parametrize(("view", "theirs"), [(".sort_values('ttl')", 5), (".query('ttl > 0')", 0)])
def test_a_colleague_s_change_may_leave_the_row_numbers_out_of_sequence(world, view, theirs):
    world.configure(rows={"ttl": [1, 20, 30]})
    put = "def put(ttl):\n    write('put', {'rows': {'ttl': [ttl, *read()['rows']['ttl'][1:]]}})"
    cells = books.step("put(9)", "", "assert read()['rows']['ttl'][0] == 9", "put(1)")
    world.save([*books.head()[:-1], put, f"%%snapshot table\n{TABLE}{view}", *cells])
    run = world.apply().json["run"]
    world.configure(rows={"ttl": [9, theirs, 30]})
    assert world.approved("rollback", run).json["status"] == "DONE"


@pytest.mark.parametrize(
    ("start", "theirs", "row", "code"),
    [
        ([1, 1], [9, 5], 0, None),
        ([1, 5], [9, 1], 0, None),
        ([1, 5], [9, 9], 0, None),
        ([1, 5], [9, 5, 9], 0, None),
        ([1, 5], [9, 9], 1, "not_restored"),
    ],
)
def test_of_two_rows_that_are_alike_the_rollback_must_take_the_step_s(world, start, theirs, row, code):
    world.configure(rows=start)
    put = "def put(row, value):\n    rows = read()['rows']\n    rows[row] = value\n    write('put', {'rows': rows})"
    cells = books.step("put(0, 9)", "", "assert read()['rows'][0] == 9", f"put({row}, 1)")
    world.save([*books.head()[:-1], put, f"%%snapshot table\n{TABLE}", *cells])
    run = world.apply().json["run"]
    world.configure(rows=theirs)
    assert world.approved("rollback", run).json["code"] == code


BY_POSITION = "write('undo', {'rows': [r | {'ttl': int(t)} for r, t in zip(read()['rows'], baseline['table'].ttl)]})"


@pytest.mark.parametrize("rows", [{"new": 7, "a": 9}, {"b": 5, "a": 9}])
def test_a_rollback_by_position_is_caught_once_numbered_rows_have_shifted(world, rows):
    assert with_a_table(world, "", BY_POSITION, rows)["code"] == "not_restored"


@pytest.mark.parametrize("index", ["", ".set_index('name')", ".set_index('name').ttl"])
@pytest.mark.parametrize(("ttl", "code"), [(3600, None), (0, "not_restored")])
def test_a_deleted_row_must_come_back_with_its_values(world, index, ttl, code):
    world.configure(rows=[{"name": "a", "ttl": 60}, {"name": "b", "ttl": 3600}])
    undo = f"write('undo', {{'rows': [*read()['rows'], {{'name': 'b', 'ttl': {ttl}}}]}})"
    cells = books.step("write('only', {'rows': read()['rows'][:1]})", "", "assert len(read()['rows']) == 1", undo)
    world.save([*books.head()[:-1], f"%%snapshot table\n{TABLE}{index}", *cells])
    run = world.apply().json["run"]
    world.configure(rows=[{"name": "a", "ttl": 61}])
    assert world.approved("rollback", run).json["code"] == code


def test_an_item_that_may_have_been_put_back_twice_is_not_proved(world):
    world.configure(hosts=["old", "a", "x"])
    step, undo = "write('only', {'hosts': read()['hosts'][:-1]})", "write('undo', {'hosts': [*read()['hosts'], 'x']})"
    world.save(
        [
            *books.head()[:-1],
            "%%snapshot hosts\nread()['hosts']",
            *books.step(step, "", "assert 'x' not in read()['hosts']", undo),
        ]
    )
    run = world.apply().json["run"]
    world.configure(hosts=["a", "x"])
    assert (
        "undone twice"
        in world.cli("status", world.approved("rollback", run).json["run"]).out.partition("Open items")[2]
    )


def test_a_colleague_s_new_value_is_not_an_undone_step_coming_back(world):
    *b, undo = books.setting("b", "label", "'blue'")
    world.save(
        [*books.head(), *books.setting("a", "workers", "8"), *b, undo.replace("\n", "\nopen('ready').close()\n", 1)]
    )
    run = world.apply().json["run"]
    assert world.approved("rollback", run, "--step", "a").code == 0
    assert world.approved("rollback", run).json["status"] == "BLOCKED"
    world.configure(workers=5)
    (world.folder / "ready").touch()
    assert (world.approved("rollback", run).json["disposition"], world.app["workers"]) == ("rolled back", 5)


@pytest.mark.parametrize(("undone", "code"), [("7", "not_restored"), ("78", None)])
def test_a_row_that_a_retry_adds_is_its_own_although_another_had_its_label(world, undone, code):
    world.configure(rows=[{"id": "8", "who": "other"}])
    rows = [{"id": number, "who": "we"} for number in "78"]
    add = f"assert read()['rows'][0]['id'] != '8'\nwrite('only', {{'rows': read()['rows'] + {rows}}})"
    undo = f"write('undo', {{'rows': [row for row in read()['rows'] if row['id'] not in '{undone}']}})"
    cells = books.step(add, "", "assert len(read()['rows']) == 3", undo)
    world.save([*books.head()[:-1], f"%%snapshot table\n{TABLE}.set_index('id')", *cells])
    run = world.apply().json["run"]
    world.configure(rows=[{"id": "9", "who": "other"}])
    assert world.approved("resume", run).json["status"] == "DONE"
    assert world.approved("rollback", run).json["code"] == code


@pytest.mark.parametrize(("port", "code"), [(80, None), (88, "not_restored")])
def test_a_row_s_number_counts_where_it_is_more_than_its_position(world, port, code):
    world.configure(ports={"22": "ssh", "80": "web"})
    snapshot = "%%snapshot ports\nimport pandas\npandas.Series({int(n): name for n, name in read()['ports'].items()})"
    move = "write('move', {{'ports': {{'22': read()['ports']['22'], '{}': 'web'}}}})"
    cells = books.step(move.format(8080), "", "assert '8080' in read()['ports']", move.format(port))
    world.save([*books.head()[:-1], snapshot, *cells])
    run = world.apply().json["run"]
    world.configure(ports={"22": "sftp", "8080": "web"})
    assert world.approved("rollback", run).json["code"] == code


@pytest.mark.parametrize(
    ("undo", "told"), [("write('undo', baseline['conf'])", True), ("write('undo', {**read(), 'workers': 2})", False)]
)
def test_a_rollback_that_overwrites_a_colleague_s_change_leaves_an_open_item(world, undo, told):
    cells = books.step(
        "write('only', {**read(), 'workers': 8})", "--changes conf", "assert read()['workers'] == 8", undo
    )
    world.save([*books.head(), *cells])
    run = world.apply().json["run"]
    world.configure(extra=5)
    undone = world.approved("rollback", run).json
    items = " ".join(world.cli("status", undone["run"]).out.partition("Open items")[2].split())
    assert (undone["disposition"], "extra" in world.app) == ("rolled back", not told)
    assert ("A rollback changed conf.extra," in items, "may be lost" in world.cli("status", run).out) == (told, told)


@pytest.mark.parametrize("flaky", ["step", "rollback"])
@pytest.mark.parametrize("change", [{"extra": 5}, {"rules": ["deny", "allow"]}], ids=["a key", "an order"])
def test_that_open_item_outlasts_a_second_attempt(world, flaky, change):
    def failing_once(name):
        return "\nassert Path('again').exists()" if name == flaky else ""

    world.configure(rules=["allow", "deny"])
    step = "write('only', {**read(), 'workers': 8})" + failing_once("step")
    undo = "write('undo', baseline['conf'])" + failing_once("rollback")
    world.save([*books.head(), *books.step(step, "--changes conf", "assert read()['workers'] == 8", undo)])
    run = world.apply().json["run"]
    world.configure(**change)
    world.approved("resume" if flaky == "step" else "rollback", run)
    (world.folder / "again").touch()
    undone = world.approved("rollback", run).json
    assert undone["disposition"] == "rolled back"
    assert f"A rollback changed conf.{next(iter(change))}," in world.cli("status", undone["run"]).out


@pytest.mark.parametrize("moved_away", [True, False])
def test_a_colleague_s_row_is_named_once_and_only_if_the_rollback_touched_it(world, moved_away):
    kept, theirs = {"name": "b", "ttl": 1}, {"name": "c", "ttl": 7}
    world.configure(rows=[kept, {"name": "a", "ttl": 1}])
    undo = "assert Path('again').exists()\nwrite('undo', {'rows': baseline['table'].reset_index().to_dict('records')})"
    cells = books.step("write('only', {'rows': read()['rows'][:1]})", "", "assert len(read()['rows']) == 1", undo)
    world.save([*books.head()[:-1], f"%%snapshot table\n{TABLE}.set_index('name')", *cells])
    run = world.apply().json["run"]
    world.configure(rows=[kept, theirs])
    assert world.approved("rollback", run).json["status"] == "BLOCKED"
    world.configure(rows=[kept] if moved_away else world.app["rows"])
    (world.folder / "again").touch()
    items = world.cli("status", world.approved("rollback", run).json["run"]).out.partition("Open items")[2]
    assert items.split(",")[0].split("\n")[1].strip() == ("None." if moved_away else "A rollback changed table[c]")


def rolled_back_items(world, run):
    undone = world.approved("rollback", run).json
    assert undone["disposition"] == "rolled back"
    return " ".join(world.cli("status", undone["run"]).out.partition("Open items")[2].partition("Notebook:")[0].split())


def test_a_row_may_be_taken_from_above_one_that_a_colleague_has_added(world):
    world.configure(rows=[{"name": "a"}])
    add = "write('only', {'rows': [*read()['rows'], {'name': 'mine'}]})"
    undo = "write('undo', {'rows': [row for row in read()['rows'] if row['name'] != 'mine']})"
    world.save(
        [*books.head()[:-1], f"%%snapshot table\n{TABLE}", *books.step(add, "", "assert 'mine' in str(read())", undo)]
    )
    run = world.apply().json["run"]
    world.configure(rows=[*world.app["rows"], {"name": "theirs"}])
    assert rolled_back_items(world, run) == "None."


def test_an_overwritten_key_is_named_although_one_above_it_has_the_same_name(world):
    world.configure(db={"port": 1})
    world.save([*books.head(), *books.step("write('only', {**read(), 'workers': 8})", "--changes conf")])
    run = world.apply().json["run"]
    world.configure(port=443, db={"port": 2})
    assert "changed conf.db.port, conf.port," in rolled_back_items(world, run)


def test_an_order_that_ends_as_a_person_left_it_is_not_lost(world):
    world.configure(rules=["allow", "deny"])
    step = "write('only', {**read(), 'rules': ['deny', 'allow']})\nassert Path('again').exists()"
    world.save([*books.head(), *books.step(step, "--changes conf", "assert read()['rules'][0] == 'deny'")])
    run = world.apply().json["run"]
    world.configure(rules=["allow", "deny"])
    (world.folder / "again").touch()
    assert world.approved("resume", run).code == 0
    assert rolled_back_items(world, run) == "None."


def test_a_retry_is_not_said_to_overwrite_what_a_colleague_had_moved_away(world):
    body = "assert 'slot' not in read()\nwrite('only', {**read(), 'slot': 'ours'})"
    world.configure(slot="theirs")
    world.save([*books.head(), *books.step(body, "--changes conf", "assert read()['slot'] == 'ours'")])
    run = world.apply().json["run"]
    (world.folder / "app.json").write_text(json.dumps(APP))
    assert world.state(world.approved("resume", run).json["run"]).steps["only"].measured.diff == (
        "  In attempt 2:",
        "+ conf.slot: 'ours'",
        "  Changed between its attempts, while it was not running:",
        "- conf.slot: 'theirs'",
    )


def rows_and_a_colleague_s(world, undo):
    world.configure(rows={"1": {"cents": None}})
    fill = "write('only', {**read(), 'rows': {'1': {'cents': 100}}})"
    verify = "assert read()['rows']['1']['cents']"
    world.save([*books.head(), *books.step(fill, "--changes conf.rows.*.cents", verify, undo)])
    run = world.apply().json["run"]
    world.configure(rows={"1": {"cents": 100}, "2": {"cents": 300}})
    return run


CLEARS = "write('undo', {**read(), 'rows': read()['rows'] | {key: {'cents': None} for key in KEYS}})"


def test_a_rollback_that_clears_a_key_of_a_colleague_s_new_row_says_so(world):
    undone = world.approved("rollback", rows_and_a_colleague_s(world, CLEARS.replace("KEYS", "'12'")))
    assert "A rollback changed conf.rows.2.cents" in " ".join(undone.err.split())


def test_once_that_is_put_back_the_corrected_rollback_is_not_blamed_for_it(world):
    run = rows_and_a_colleague_s(world, CLEARS.replace("KEYS", "'12'"))
    assert world.approved("rollback", run).code == 13
    world.configure(rows={"1": {"cents": 100}, "2": {"cents": 300}})
    world.save([*world.cells[:-1], world.cells[-1].replace("'12'", "'1'")])
    assert (world.approved("rollback", run, "--amend").code, world.app["rows"]["2"]) == (0, {"cents": 300})
