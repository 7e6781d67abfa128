"""Every stop names its next command, and these tests run the command that was named."""

import shlex

import pytest

from support import books
from support.books import APP, FIRST, SECOND, THIRD

FLAKY = books.setting("second", "label", "label")
FLAKY[0] += "\n!test ! -e flaky || { echo 'connection refused' >&2; exit 7; }"
EARLY = [FLAKY[0].split("\n")[0] + "\n!test ! -e flaky\n" + FLAKY[0].split("\n")[1], *FLAKY[1:]]


def named(answer, verb):
    return shlex.split(next(way for way in answer["next"] if way.startswith(f"nbgate {verb}")))[1:]


def blocked(world, cells, *arguments):
    world.save(cells)
    (world.folder / "flaky").touch()
    done = world.apply(*arguments)
    assert done.code == 13, done.text
    return done.json


def test_a_resume_never_repeats_a_finished_step_or_its_precondition(world):
    once = "%%check untouched\nassert read()['workers'] == 2"
    first = [FIRST[0] + "\nimport math\nold = baseline['conf']['workers']", *FIRST[1:]]
    third = books.setting("third", "port", "math.floor(old + 0.5)")
    stop = blocked(world, [*books.head(), once, *first, *EARLY, *third], "-o", "out.ipynb", "--ticket", "CHG-7")
    fresh = world.run()
    assert (fresh.code, [way.split()[1] for way in fresh.json["next"]]) == (11, ["resume", "rollback", "close"])
    assert world.cli("check", "resume", "out.ipynb").code == 0
    (world.folder / "flaky").unlink()
    asked = world.cli(*named(stop, "resume"))
    assert (asked.code, world.effects) == (10, ["first"])
    assert "Step second (failed in run" in asked.out
    assert "CHG-7" in asked.out
    world.approve()
    resumed = world.cli(*named(stop, "resume"), "-o", "out.ipynb")
    assert resumed.code == 0
    assert "[2/3] second: verified" in resumed.err
    assert (world.effects, world.app["port"]) == (["first", "second", "third"], 2)
    assert [path.name for path in world.folder.glob("out.*.md")] == ["out.DONE.md"]
    assert world.cli("check", "completion", "out.ipynb").code == 0
    assert world.verify(world.record(stop["run"])).predicate.disposition == "applied"


def test_a_half_applied_state_never_becomes_the_baseline(world):
    body = "write('only', {**read(), 'workers': read()['workers'] + 100})\n!test ! -e flaky"
    verify = "assert read()['workers'] > 200 and baseline['conf']['workers'] == 2"
    stop = blocked(world, [*books.head(), *books.step(body, "--changes conf.workers", verify)])
    (world.folder / "flaky").unlink()
    assert world.approved(*named(stop, "resume")).code == 0
    assert world.approved("rollback", stop["run"]).code == 0
    assert world.app == APP


@pytest.mark.parametrize(("redo", "effects"), [([], ["second"]), (["--redo", "second"], ["second", "second"])])
def test_a_step_that_is_already_in_effect_needs_approval_and_does_not_run(world, redo, effects):
    stop = blocked(world, [*books.head(), *FLAKY])
    assert stop["error_type"] == "Transient"
    (world.folder / "flaky").unlink()
    asked = world.cli(*named(stop, "resume"), *redo, "--json")
    assert (asked.code, "Already in effect" in asked.err) == (10, not redo)
    assert "Nothing shows" not in asked.err
    world.cli(*named(asked.json, "approve"), "--yes")
    resumed = world.cli(*named(asked.json, "resume"))
    assert (resumed.code, "second: started" in resumed.err, world.effects) == (0, bool(redo), effects)


def test_the_card_warns_when_the_verification_was_never_seen_to_fail(world):
    stop = blocked(
        world, [*books.head(), "%%check gone\nassert not Path('x').exists()", *books.step("!touch x; false")]
    )
    assert "Nothing shows that the verification of only ever failed" in world.cli(*named(stop, "resume")).out


def test_a_footprint_violation_does_not_become_done_until_it_is_put_back(world):
    body = "write('only', {**read(), 'workers': 5} | ({'port': 1} if Path('flaky').exists() else {}))"
    stop = blocked(world, [*books.head(), *books.step(body, "--changes conf.workers")])
    assert stop["error_type"] == "State conflict"
    (world.folder / "flaky").unlink()
    again = world.approved(*named(stop, "resume"))
    assert (again.code, "conf.port: 80 → 1" in again.json["reason"]) == (13, True)
    world.save([*books.head(), *books.step(body, "--changes conf")])
    assert "footprint" in world.cli("resume", stop["run"], "--amend").err
    world.save([*books.head(), *books.step(body, "--changes conf.workers")])
    world.configure(port=80, label="by someone else")
    assert world.approved(*named(stop, "resume")).code == 0


def test_an_amendment_may_correct_only_what_has_not_finished(world):
    typo = [SECOND[0].replace("write", "wirte"), *SECOND[1:]]
    stop = blocked(world, [*books.head(), *FIRST, *typo, *THIRD])
    assert stop["error_type"] == "Validation"
    world.save([*books.head(), FIRST[0] + " ", *FIRST[1:], *SECOND, *THIRD])
    assert "step first is finished" in world.cli("resume", stop["run"], "--amend").err
    world.save([*books.head(), *FIRST, *SECOND, *THIRD])
    assert world.cli("resume", stop["run"], "--amend", "-p", "workers", "9").code == 11
    refused = world.cli(*named(stop, "resume"), "--json")
    assert (refused.code, world.effects) == (11, ["first"])
    assert '+ write("second"' in world.cli(*named(refused.json, "resume")).out
    assert world.approved(*named(refused.json, "resume")).code == 0
    assert world.effects == ["first", "second", "third"]


def test_a_variable_that_cannot_be_restored_is_named_before_anything_runs(world):
    first = [FIRST[0] + "\nhandle = open('app.json')", *FIRST[1:]]
    stop = blocked(world, [*books.head(), *first, *books.step("!test ! -e flaky\nhandle.close()")])
    refused = world.cli(*named(stop, "resume"), "--json")
    assert (refused.code, refused.json["run"]) == (11, None)
    assert "handle, which cell 7 (step first) set" in refused.json["reason"]


def test_two_failed_resumes_end_in_a_handoff(world):
    stop = blocked(world, [*books.head(), *books.step("write('try', read())\n!false", verify="assert not read()")])
    for _ in range(2):
        done = world.approved(*named(stop, "resume"), "-o", "out.ipynb")
    assert [way.split()[1] for way in done.json["next"]] == ["rollback", "close"]
    for part in ("Origin", "Blocking question", "Confirmed", "Inconclusive", "Needed next", "Stop condition"):
        assert part in (world.folder / "out.BLOCKED.md").read_text()
    assert (world.approved("resume", stop["run"]).code, world.effects) == (11, ["try"] * 3)
    assert world.cli("check", "resume", "out.ipynb").code == 20
    assert world.cli(*named(done.json, "close")).code == 0
    assert "disposition: abandoned" in (world.folder / "out.BLOCKED.md").read_text()


def test_a_pause_lets_the_step_finish_and_holds_the_next(world):
    world.save([*books.head(), *FIRST, *SECOND])

    def during_the_step():
        run = world.state().id
        assert "live kernel" in world.cli("resume", run).err
        assert "still running" in world.run("-p", "workers", "3").json["reason"]
        assert world.cli("pause", run, "--reason", "traffic").code == 0

    world.meanwhile.append(during_the_step)
    paused = world.apply("-o", "out.ipynb")
    run = paused.json["run"]
    assert (paused.code, world.effects, world.state(run).steps["first"].status) == (15, ["first"], "verified")
    assert "Final gate: skipped (Paused by" in (world.folder / "out.PARTIAL.md").read_text()
    assert world.approved(*named(paused.json, "resume")).code == 0
    assert world.effects == ["first", "second"]


def test_a_separate_step_asks_alone_and_its_request_serves_the_resume(world):
    world.save(
        [*books.head(), *FIRST, *books.setting("second", "label", "label", "--separately --after first"), *THIRD]
    )
    world.approve(world.run().json["request"])
    stop = world.run("-o", "out.ipynb")
    assert (stop.code, world.effects, list(world.folder.glob("out.*.md"))) == (10, ["first"], [])
    world.cli(*named(stop.json, "approve"), "--yes")
    assert (world.cli(*named(stop.json, "resume")).code, world.effects) == (10, ["first", "second"])
    refused = world.cli("rollback", stop.json["run"], "--step", "first", "--json")
    assert refused.code == 11
    assert world.approved(*named(refused.json, "rollback")).code == 0
    assert world.effects == ["first", "second", "undo second"]


def test_an_approvers_condition_must_hold_at_the_reservation(world):
    world.save([*books.head(), "%%health calm\nassert not Path('storm').exists()", *FIRST])
    request = world.run().json["request"]
    assert world.cli("approve", request, "--yes", "--if", "clam").code == 2
    world.cli("approve", request, "--yes", "--if", "calm")
    (world.folder / "storm").touch()
    stopped = world.run()
    assert (stopped.code, world.effects) == (12, [])
    assert "approver's condition" in stopped.json["reason"]


@pytest.mark.parametrize(
    ("failing", "undone"),
    [
        (books.step("write('only', {**read(), 'port': 1})\n!false"), ["undo only", "undo first"]),
        (books.step("write('only', read())\n!sleep 60", "--timeout 300ms"), []),
    ],
    ids=["failed", "outcome unknown"],
)
def test_on_failure_rollback_needs_no_second_approval_unless_the_outcome_is_unknown(world, failing, undone):
    world.save([*books.head("on_failure: rollback"), *FIRST, *failing])
    assert "conditional grant" in world.run().err
    world.approve()
    done = world.run("-o", "out.ipynb")
    assert (done.code, world.effects[2:]) == (13, undone)
    assert (done.json["disposition"] == "rolled back") == bool(undone)
    assert world.verify(world.folder / "out.ipynb").verdict == world.verify().verdict == "authentic"


def test_a_change_by_someone_else_voids_the_automatic_rollback(world):
    # Set-up runs again in the rollback's kernel, so it can play someone who acts just after the failure.
    meddler = "if Path('effects.txt').exists():\n    (scratch / 'meddled').touch()"
    moving = "%%snapshot others\n(scratch / 'meddled').exists()"
    failing = books.step("write('only', {**read(), 'port': 1})\n!false", "--changes conf")
    world.save([*books.head("on_failure: rollback"), meddler, moving, *failing])
    world.approve(world.run().json["request"])
    assert (world.run().code, world.effects) == (13, ["only"])
    assert world.pending()[0].request.notices[0].title == "The automatic rollback is void"


def test_a_wrong_rollback_cell_can_be_amended(world):
    world.save([*books.head(), *FIRST[:2], "%%rollback first\n1 / 0"])
    run = world.apply().json["run"]
    assert world.approved("rollback", run).code == 13
    world.save(books.ONE_STEP)
    assert world.approved("rollback", run, "--amend").code == 0
    assert world.app == APP


def test_an_amendment_cannot_drop_an_obligation(world):
    manual = "%%manual told --external\nSupport has been told."
    stop = blocked(world, [*books.head(), *EARLY, manual])
    world.save([*books.head(), *SECOND])
    refused = world.cli("resume", stop["run"], "--amend")
    assert (refused.code, world.pending()) == (11, [])
    assert "required obligation told" in refused.err


def test_a_finished_step_that_no_longer_verifies_is_an_open_item(world):
    stop = blocked(world, [*books.head(), *FIRST, *EARLY])
    world.configure(workers=3)
    (world.folder / "flaky").unlink()
    assert "Finished step first failed a later verification" in world.approved("resume", stop["run"]).err


def test_a_step_is_not_in_effect_if_only_it_can_make_what_comes_later(world):
    flaky = [FLAKY[0] + "\nport = 99", *FLAKY[1:]]
    stop = blocked(world, [*books.head(), *flaky, *books.setting("third", "port", "port")])
    (world.folder / "flaky").unlink()
    assert world.approved("resume", stop["run"]).code == 0
    assert (world.effects, world.app["port"]) == (["second", "second", "third"], 99)


def test_a_retry_keeps_what_the_rollback_first_found(world):
    undo = "%%rollback second\nwrite('undo', {**read(), 'label': was})"
    stop = blocked(world, [*books.head(), "was = read()['label']", *FLAKY[:2], undo])
    (world.folder / "flaky").unlink()
    assert world.approved("resume", stop["run"], "--redo", "second").code == 0
    assert (world.approved("rollback", stop["run"]).code, world.app) == (0, APP)


def test_a_regression_that_only_a_resume_finds_is_unresolved(world):
    health = "%%health up\nif read()['workers'] == 8:\n    !./probe"
    world.save([*books.head(), health + "\nassert read()", *FIRST])
    review = world.apply()
    assert review.code == 14
    (world.folder / "probe").write_text("#!/bin/sh\nexit 1\n")
    (world.folder / "probe").chmod(0o755)
    stop = world.cli("resume", review.json["run"], "--json")
    assert (stop.code, named(stop.json, "rollback")) == (13, ["rollback", review.json["run"]])
    assert (world.run("-p", "workers", "9").code, world.pending()) == (11, [])


def test_closing_a_run_withdraws_its_requests(world):
    stop = blocked(world, [*books.head(), *EARLY])
    request = world.cli("resume", stop["run"], "--json").json["request"]
    assert world.cli("close", stop["run"], "--reason", "left").code == 0
    assert (world.pending(), world.cli("approve", request, "--yes").code) == ([], 11)


@pytest.mark.parametrize(("label", "warned"), [("gold", True), ("blue", False)])
def test_the_card_warns_that_an_edited_parameter_is_not_used(world, label, warned):
    cells = [*books.head(), *books.step("1 / 0", verify="assert not read()")]
    world.save(cells)
    run = world.apply().json["run"]
    cells[2] = books.Parameters(books.PARAMETERS.replace("blue", label))
    world.save(cells)
    card = world.cli("resume", run, "--amend").out
    assert ("The edit to parameter label is not used" in card, "label = 'blue'" in card) == (warned, True)
