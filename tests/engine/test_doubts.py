"""A doubt about a verified step stays on the record, and a step that nothing proves is not DONE in version 2."""

import shlex

import pytest

from support import books
from support.books import FIRST, SECOND
from support.engine import Sitting

IDLE = books.step("write('only', read())", "--changes conf.port")
UNMOVED = "nothing in its declared footprint changed"
NEVER_FAILED = "never seen to fail"


def records(world, run=None):
    """Return the closing report, the status file and the auditor's report."""
    record = world.record(run)
    assert world.verify(record).verdict == "authentic"
    assert world.cli("report", record, "-o", "report.md").code == 0
    (status_file,) = record.parent.glob(f"{record.stem}.*.md")
    closing = world.cli("status", world.state(run).id).out
    return [
        " ".join(text.split()) for text in (closing, status_file.read_text(), (world.folder / "report.md").read_text())
    ]


def follow(world, way):
    return world.cli(*shlex.split(way)[1:], "--json")


def test_in_version_1_a_footprint_that_did_not_move_is_an_open_item(world):
    world.save([*books.head(), *IDLE])
    assert (world.apply().code, world.app) == (0, books.APP)
    assert all(UNMOVED in text and NEVER_FAILED in text for text in records(world))


def test_in_version_2_it_needs_a_review_and_the_doubt_outlives_that(world):
    world.save([*books.head(version=2), *IDLE, *FIRST])
    answer = world.apply()
    assert (answer.code, answer.json["status"], world.effects) == (14, "NEEDS_REVIEW", ["only", "first"])
    assert world.cli("verify", world.record(), "--require-done").code == 20
    assert ("only: verified, but not proved" in answer.err, "NOT PROVED" in world.record().read_text()) == (True, True)
    assert world.cli("attest", answer.json["run"], "proof:only").code == 11
    assert world.state().route == "NEEDS_REVIEW"
    assert follow(world, answer.json["next"][0]).json["status"] == "DONE"
    assert all(UNMOVED in text for text in records(world))


def test_a_resume_does_not_get_round_the_review(world):
    failing = books.setting("second", "label", "Path('label').read_text()")
    failing[1] = "%%verify second --before fails\nassert read()['label'] == 'green'"
    world.save([*books.head(version=2), *IDLE, *failing])
    run = world.apply().json["run"]
    (world.folder / "label").write_text("green")
    assert world.approved("resume", run).code == 14
    again = world.approved("resume", run)
    assert (again.code, world.effects) == (14, ["only", "second"])
    assert follow(world, again.json["next"][0]).json["status"] == "DONE"
    assert all(UNMOVED in text for text in records(world))


def test_rolling_the_step_back_settles_the_doubt(world):
    world.save([*books.head(version=2), *IDLE])
    undone = world.approved(*shlex.split(world.apply().json["next"][1])[1:])
    assert (undone.code, undone.json["disposition"]) == (0, "rolled back")
    assert not any(UNMOVED in text for text in records(world))


def test_the_items_of_a_step_need_one_word(world):
    each = books.step("write(name, read())", "--each name in names --canary 1 --changes conf.port")
    world.save([*books.head(version=2), "names = ['a', 'b', 'c']", *each])
    answer = world.apply().json
    assert (world.effects, "only[a], only[b], only[c]" in answer["reason"]) == (["a", "b", "c"], True)
    assert follow(world, answer["next"][0]).json["status"] == "DONE"


@pytest.mark.parametrize(
    "verify",
    [
        "--before fails\nassert Path('effects.txt').exists()",
        "--within 5s --every 1ms\nwith open(scratch / 'polls', 'a') as f:\n    f.write('x')\n"
        "assert (scratch / 'polls').read_text() == 'xx'",
    ],
)
def test_a_verification_that_was_seen_to_fail_proves_it_and_the_footprint_stays_an_open_item(world, verify):
    world.save([*books.head(version=2), IDLE[0], f"%%verify only {verify}", IDLE[2]])
    assert world.apply().code == 0
    assert all(UNMOVED in text and NEVER_FAILED not in text for text in records(world))


def test_a_step_that_moves_its_footprint_leaves_no_doubt(world):
    moves = books.step("write('only', {**read(), 'port': 81})", "--changes conf.port --changes conf.label")
    world.save([*books.head(version=2), *moves])
    assert world.apply().code == 0
    assert not any(UNMOVED in text for text in records(world))


def test_a_step_taken_as_in_effect_by_a_verification_that_never_failed(world):
    world.save([*books.head(), *books.step("1 / 0\nwrite('only', read())"), *SECOND])
    resumed = world.approved("resume", world.apply().json["run"])
    assert (resumed.code, world.effects) == (0, ["second"])
    assert all("taken as already in effect" in text for text in records(world))


def test_one_whose_verification_had_failed_is_no_doubt(world):
    world.save([*books.head(), FIRST[0] + "\n1 / 0", *FIRST[1:]])
    assert world.approved("resume", world.apply().json["run"]).code == 0
    assert not any("taken as already in effect" in text for text in records(world))


SERVED = [
    "%%step edit --changes conf.port\nwrite('edit', {**read(), 'port': 81})\nPath('served').write_text('81')",
    "%%verify edit --before fails\nassert Path('served').read_text() == '81'",
    "%%rollback edit\nwrite('undo edit', {**read(), 'port': 80})",
]


@pytest.mark.parametrize(("version", "code"), [(1, 0), (2, 14)])
def test_a_rollback_that_restores_the_file_and_not_the_server(world, version, code):
    (world.folder / "served").write_text("80")
    world.save([*books.head(version=version), *FIRST, *SERVED])
    undone = world.approved("rollback", world.apply().json["run"])
    assert (undone.code, world.app, (world.folder / "served").read_text()) == (code, books.APP, "81")
    assert all("may still be in effect" in text for text in records(world))
    assert [follow(world, way).json["status"] for way in undone.json["next"][:1]] == ["DONE"] * (version - 1)


def test_one_that_restores_both_is_proved(world):
    (world.folder / "served").write_text("80")
    world.save([*books.head(version=2), *SERVED[:2], SERVED[2] + "\nPath('served').write_text('80')"])
    assert world.approved("rollback", world.apply().json["run"]).code == 0
    assert not any("may still be in effect" in text for text in records(world))


SERVER = "import subprocess\nserver = subprocess.Popen(['sleep', '987'])\nPath('pid').write_text(str(server.pid))"
STOP = ["%%step stop --irreversible 'it is gone'\nserver.kill()\nserver.wait()", "%%verify stop\nassert server.poll()"]


def test_a_process_that_ends_with_the_run(world):
    cells = [*books.head(), *books.step(SERVER, verify="assert server.poll() is None")]
    sitting = Sitting(world, cells).run_each(cells[:-1])
    server = sitting.host.conductor.ports.executor.namespace["server"]
    try:
        assert all("(sleep" in text.replace("\\", "") and "ends with the run" in text for text in records(world))
    finally:
        server.kill()
        server.wait()


def test_one_that_a_later_step_stops_is_no_doubt(world):
    world.save([*books.head(), *books.step(SERVER, verify="assert server.poll() is None"), *STOP])
    assert world.apply().code == 0
    assert not any("ends with the run" in text for text in records(world))


@pytest.mark.parametrize("version", [1, 2])
def test_a_doubted_rollback_can_be_corrected_and_run_again(world, version):
    (world.folder / "served").write_text("80")
    world.save([*books.head(version=version), SERVED[0], SERVED[1] + "  # 80 is the baseline", SERVED[2]])
    run = world.apply().json["run"]
    doubted = world.approved("rollback", run).json
    assert all(
        "may still be in effect" in text and "back (not proved)" in text.replace("\\", "")
        for text in records(world, run)
    )
    world.save([*world.cells[:-1], SERVED[2] + "\nPath('served').write_text('80')"])
    again = shlex.split(doubted["next"][-1])[1:] if version == 2 else ["rollback", run, "--amend"]
    assert (world.approved(*again).code, (world.folder / "served").read_text()) == (0, "80")
    assert not any("may still be in effect" in text for text in records(world, run))
    assert world.approved("rollback", run).json["code"] == "nothing_to_do"


@pytest.mark.parametrize(
    ("verify", "code"), [("read()['port'] != old", 0), ("Path('served').read_text() == str(old + 1)", 14)]
)
def test_the_verification_judges_the_rollback_with_the_values_from_before_the_step(world, verify, code):
    (world.folder / "served").write_text("80")
    steps = [SERVED[0], f"%%verify edit --before fails\nassert {verify}", SERVED[2]]
    world.save([*books.head(version=2), "old = read()['port']", *steps])
    assert (world.approved("rollback", world.apply().json["run"]).code, world.app) == (code, books.APP)


def test_what_someone_else_changes_between_two_attempts_proves_nothing(world):
    world.save([*books.head(version=2), *books.step("1 / 0", "--changes conf")])
    run = world.apply().json["run"]
    world.configure(port=443)
    assert world.approved("resume", run).code == 14
    assert all(NEVER_FAILED in text for text in records(world, run))


def test_a_rollback_that_fails_leaves_the_doubt(world):
    world.save([*books.head(version=2), *IDLE[:2], "%%rollback only\n1 / 0"])
    run = world.apply().json["run"]
    assert (world.approved("rollback", run).code, world.cli("close", run, "--reason", "it stays").code) == (13, 0)
    assert all(UNMOVED in text for text in records(world))


def test_a_review_is_asked_for_once(world):
    world.save([*books.head(version=2), *IDLE, *FIRST])
    answer = world.apply().json
    follow(world, answer["next"][0])
    assert world.approved("rollback", answer["run"], "--step", "first").code == 0
    assert world.approved("resume", answer["run"]).code == 0
    assert all(UNMOVED in text for text in records(world))


def test_a_corrected_cell_runs_again_with_the_rest_of_the_rollback(world):
    (world.folder / "served").write_text("80")
    world.save([*books.head(version=2), *FIRST[:2], "%%rollback first\n1 / 0", *SERVED])
    run = world.apply().json["run"]
    assert "edit: rolled back, but not proved" in world.approved("rollback", run).err
    world.save([*books.head(version=2), *FIRST, *SERVED[:2], SERVED[2] + "\nPath('served').write_text('80')"])
    undone = world.approved("rollback", run, "--amend")
    assert (undone.code, world.app, (world.folder / "served").read_text()) == (0, books.APP, "80")
    assert "not proved" not in undone.err


def test_a_card_does_not_take_unseeing_snapshots_for_a_sign_that_a_step_is_undone(world):
    world.save([*books.head(), *books.step("Path('granted').touch()", rollback="1 / 0")])
    run = world.apply().json["run"]
    world.approved("rollback", run)
    assert "cannot tell whether it is undone" in " ".join(world.cli("rollback", run).out.split())


@pytest.mark.parametrize(
    ("set_up", "step", "verify"),
    [
        ("made = ''", "\nmade = 'served'", "Path(made).is_file() and Path(made).read_text() == '81'"),
        ("key = Path('key').read_text()", "", "key == Path('key').read_text() and Path('served').read_text() == '81'"),
    ],
    ids=["made by the step", "gone stale"],
)
def test_a_first_value_that_no_longer_serves_proves_no_rollback(world, set_up, step, verify):
    (world.folder / "served").write_text("80")
    (world.folder / "key").write_text("Qw9z7Xp2 first")
    steps = [SERVED[0] + step, f"%%verify edit --before fails\nassert {verify}", SERVED[2]]
    world.save([*books.head(version=2), set_up, *steps])
    run = world.apply().json["run"]
    assert "Qw9z7Xp2" not in str(world.events("reserved"))
    (world.folder / "key").write_text("second")
    assert (world.approved("rollback", run).code, (world.folder / "served").read_text()) == (14, "81")


def test_an_unproved_rollback_runs_again_only_when_it_is_named(world):
    world.save([*books.head(), *books.step("pass", rollback="write('undo', read())")])
    run = world.apply().json["run"]
    assert "only (not proved)" in world.approved("rollback", run).err
    assert world.cli("register").out.count("not proved") >= 2
    assert "DONE, rolled back (not proved)" in records(world, run)[2].replace("\\", "")
    assert (world.approved("rollback", run).json["code"], world.effects) == ("nothing_to_do", ["undo"])
    assert (world.approved("rollback", run, "--step", "only").code, world.effects) == (0, ["undo", "undo"])


def test_so_does_one_that_a_person_has_accepted(world):
    world.save([*books.head(), *FIRST[:2], "%%rollback first\npass"])
    run = world.apply().json["run"]
    world.cli("attest", world.approved("rollback", run).json["run"], "first", "--reason", "it may stay")
    world.save(books.ONE_STEP)
    assert (world.approved("rollback", run, "--step", "first", "--amend").code, world.app) == (0, books.APP)


def test_a_second_rollback_still_knows_what_a_colleague_did_between_the_step_s_attempts(world):
    site, served = world.folder / "site", world.folder / "served"
    site.write_text("v1\n")
    served.write_text("v1")
    edit = "Path('site').write_text(Path('site').read_text().replace({!r}, {!r}))"
    reload = "Path('ready').read_text()\nPath('served').write_text('v2')"
    step = f"%%step edit --changes site\n{edit.format('v1', 'v2')}\n{reload}"
    cells = [*books.head(version=2), "%%snapshot site\nPath('site').read_text()", step]
    cells.append("%%verify edit --before fails\nassert Path('served').read_text() == 'v2'")
    world.save([*cells, "%%rollback edit\nPath('site').write_text(baseline['site'])"])
    run = world.apply().json["run"]
    site.write_text("v2\nhealth\n")
    (world.folder / "ready").touch()
    assert (world.approved("resume", run).code, world.approved("rollback", run).code) == (0, 14)
    site.write_text("v1\nhealth\n")
    world.save([*cells, f"%%rollback edit\n{edit.format('v2', 'v1')}\nPath('served').write_text('v1')"])
    undone = world.approved("rollback", run, "--step", "edit", "--amend")
    assert (undone.code, site.read_text(), served.read_text()) == (0, "v1\nhealth\n", "v1")
    assert "still passes" not in undone.err


def test_another_verification_that_fails_by_now_does_not_cost_the_first_values(world):
    (world.folder / "served").write_text("80")
    served = "%%verify edit --before fails\nassert Path('served').read_text() == str(old + 1)"
    other = "%%verify edit --before fails\nassert Path('up').exists()"
    world.save(
        [*books.head(version=2), "old = read()['port']", SERVED[0] + "\nPath('up').touch()", served, other, SERVED[2]]
    )
    run = world.apply().json["run"]
    (world.folder / "up").unlink()
    assert (world.approved("rollback", run).code, (world.folder / "served").read_text()) == (14, "81")
