"""A command that is printed as Next works from the folder where it was printed."""

import re
import shlex

import pytest

from nbgate.authoring.run_copies import run_copy
from nbgate.preflight import read_plan
from support import books
from support.beside import RUNBOOK, put_policy_beside
from support.books import FIRST
from support.engine import interrupted_in_its_wait

FLAKY = [*books.head(), *FIRST, *books.step("assert not Path('flaky').exists()\nwrite('only', read())")]


def follow(world, answer, verb, *more):
    (way,) = [way for way in answer["next"] if way.startswith(f"nbgate {verb} ")]
    return world.cli(*shlex.split(way)[1:], *more, "--json")


def test_with_a_policy_and_a_ledger_beside_the_runbook(world):
    put_policy_beside(world, FLAKY)
    (world.folder / "flaky").touch()
    asked = world.cli("run", RUNBOOK, "--json").json
    assert follow(world, asked, "approve", "--yes").code == 0
    stop = follow(world, asked, "run")
    assert (stop.code, world.effects) == (13, ["first"])
    printed = re.findall(r"nbgate (?:resume|rollback|close) R-.*", stop.err)
    assert printed == stop.json["next"]
    (world.folder / "flaky").unlink()
    asked = follow(world, stop.json, "resume", "--redo", "only").json
    assert follow(world, asked, "approve", "--yes").code == 0
    assert (follow(world, asked, "resume").code, world.effects) == (0, ["first", "only"])
    assert not (world.home.path / "ledger.sqlite").exists()


def test_a_stored_refusal_and_an_error_name_the_policy_too(world):
    policy = put_policy_beside(world, books.ONE_STEP)
    world.cli("freeze", "--config", policy)
    frozen = world.cli("run", RUNBOOK, "--json").json
    assert (frozen["code"], follow(world, frozen, "unfreeze").code) == ("frozen", 0)
    assert world.cli("run", RUNBOOK).code == 10
    unknown = world.cli("--config", policy, "approve", "P-none", "--json").json
    assert len(follow(world, unknown, "pending").json["requests"]) == 1


def test_check_names_the_policy_of_the_record(world):
    put_policy_beside(world, [*books.head(), *books.step("1 / 0")])
    world.approved("run", RUNBOOK, "-o", "out.ipynb")
    checked = world.cli("check", "completion", "out.ipynb", "--json")
    assert f"Next: {checked.json['next'][0]}" in checked.err
    assert follow(world, checked.json, "close").code == 0


def test_where_the_policy_is_found_anyway_nothing_is_added(world):
    policy = put_policy_beside(world, books.ONE_STEP)
    by_variable = world.cli("run", RUNBOOK, "--json", env=world.env | {"NBGATE_CONFIG": str(policy)})
    from_its_folder = world.cli("pending", cwd=policy.parent)
    assert "nbgate approve" in from_its_folder.out
    assert "--config" not in by_variable.text + from_its_folder.text


def test_an_id_of_another_ledger_says_how_to_reach_that(world):
    put_policy_beside(world, books.ONE_STEP)
    lost = world.cli("approve", world.cli("run", RUNBOOK, "--json").json["request"], "--yes")
    assert (lost.code, "--config" in lost.err, str(world.home.path) in lost.err) == (2, True, True)


def test_the_folder_of_the_cells_and_the_options_of_a_linked_run_are_repeated(world):
    world.save(books.ONE_STEP)
    outside = {"cwd": world.root}
    asked = world.cli("run", world.runbook, "--cwd", "work", "-k", "python", "--json", **outside).json
    assert shlex.split(asked["next"][-1])[-4:] == ["-k", "python", "--cwd", str(world.folder)]
    world.approve()
    done = world.cli(*shlex.split(asked["next"][-1])[1:], "--json", **outside)
    assert (done.code, world.effects) == (0, ["first"])
    asked = world.cli("rollback", done.json["run"], "--ticket", "CHG-2", "--json").json
    world.approve()
    assert (follow(world, asked, "rollback").code, world.app) == (0, books.APP)


def test_a_linked_run_never_takes_the_runbook_s_policy_with_another_ledger(world):
    (world.folder / "runbooks").mkdir()
    books.save(world.folder / RUNBOOK, books.ONE_STEP)
    run = world.approved("run", RUNBOOK).json["run"]
    (world.folder / "runbooks/nbgate.toml").write_text('ledger = "team.sqlite"')
    refused = world.approved("rollback", run)
    assert (refused.code, refused.json["code"], world.effects) == (11, "other_ledger", ["first"])
    world.env["NBGATE_LEDGER"] = shlex.split(refused.json["next"][0].partition("NBGATE_LEDGER=")[2])[0]
    assert (world.approved("rollback", run).code, world.app) == (0, books.APP)


def test_a_policy_beside_the_runbook_with_no_ledger_of_its_own_still_governs_its_rollback(world):
    put_policy_beside(world, books.ONE_STEP, "[[rule]]\nself_approval = true\nticket = true")
    run = world.approved("run", RUNBOOK, "--ticket", "CHG-1").json["run"]
    undone = world.approved("rollback", run)
    assert (undone.code, world.state().brief.policy) == (0, world.state(run).brief.policy)


def test_a_ledger_named_by_a_relative_path_is_the_same_one_in_the_cells_folder(world):
    world.save(books.ONE_STEP)
    relative = {"cwd": world.root, "env": world.env | {"NBGATE_LEDGER": "mine.sqlite"}}
    assert world.cli("run", world.runbook, "--cwd", "work", **relative).code == 10
    assert not (world.folder / "mine.sqlite").exists()


def test_a_stored_command_keeps_the_folder_of_the_cells(world):
    (world.root / "nbgate.toml").write_text("[[freeze]]\nfrom = 2020-01-01T00:00:00Z\nuntil = 2999-01-01T00:00:00Z")
    world.save(books.ONE_STEP)
    refused = world.cli("run", world.runbook, "--cwd", "work", "--json", cwd=world.root).json
    assert (refused["code"], refused["next"]) == (
        "outside_window",
        [f"nbgate plan {world.runbook} --cwd {world.folder}"],
    )


def test_the_summary_names_the_policy_too(world):
    policy = put_policy_beside(world, [*books.head(), *books.step("1 / 0")])
    stop = world.approved("run", RUNBOOK, "--summary", "summary.md").json
    assert f"nbgate resume {stop['run']} --config {policy}" in (world.folder / "summary.md").read_text()


def test_a_freeze_from_the_parent_folder_says_that_it_missed_the_runbook_s_ledger(world):
    put_policy_beside(world, books.ONE_STEP)
    world.cli("run", RUNBOOK)
    pending = world.cli("pending", "--json")
    assert (pending.json["requests"], len(follow(world, pending.json, "pending").json["requests"])) == ([], 1)
    missed = world.cli("freeze", "--reason", "an incident", "--json")
    assert "use another" in missed.err
    again = world.cli("freeze", "--reason", "an incident", "--json")
    assert (again.code, "use another" in again.err, again.json["next"]) == (11, True, missed.json["next"])
    assert follow(world, missed.json, "freeze").json["next"] == []
    assert (world.approved("run", RUNBOOK).json["code"], world.effects) == ("frozen", [])


def test_the_status_of_a_run_leads_to_the_resume_that_is_at_work(world):
    world.save([*books.head(), *books.step("assert not Path('flaky').exists()")])
    (world.folder / "flaky").touch()
    run, told = world.apply().json["run"], []
    world.meanwhile.append(lambda: told.extend([world.cli("status", run, "--json").json, world.cli("status", run).out]))
    resume = world.approved("resume", run, "--redo", "only").json["run"]
    assert (told[0]["code"], told[0]["next"]) == ("run_is_live", [f"nbgate status {resume}"])
    assert told[1].endswith(f"Next: nbgate status {resume}\n")


@pytest.mark.parametrize("verb", ["status", "show"])
def test_the_card_of_a_finished_run_says_first_that_its_rollback_is_at_work(world, verb):
    world.save(books.ONE_STEP)
    run, told = world.apply().json["run"], []
    world.meanwhile.append(lambda: told.append(world.cli(verb, run).out))
    rollback = world.approved("rollback", run).json["run"]
    assert f"Run {rollback} is at work on this change now" in told[0].partition("Next")[0]
    assert "is at work on this change" not in world.cli(verb, run).out


@pytest.mark.parametrize("fate", ["copied again", "moved", "moved, and the policy too"])
def test_a_run_copy_stays_under_its_original_s_policy(world, fate):
    policy = put_policy_beside(world, books.ONE_STEP)
    world.cli("freeze", "--config", policy)
    copy = run_copy(world.runbook, read_plan(world.runbook), {}, world.folder)
    if fate == "copied again":
        copy = run_copy(copy, read_plan(copy), {}, world.folder)
    else:
        (world.folder / "archive").mkdir()
        copy = copy.rename(world.folder / "archive" / copy.name)
    if "policy" in fate:
        policy.parent.rename(world.root / "elsewhere")
    refused = world.cli("run", copy, "--json").json
    assert (refused["code"], refused["request"], world.effects) == (
        "bad_input" if "policy" in fate else "frozen",
        None,
        [],
    )


def test_a_refused_resume_keeps_its_options_in_the_command_that_amends(world):
    world.save([*books.head(), *books.step("1 / 0")])
    run = world.apply().json["run"]
    world.save([*books.head(), *books.step("pass")])
    refused = world.cli("resume", run, "-o", "second.ipynb", "--ticket", "CHG-1", "--json").json
    assert refused["next"] == [f"nbgate resume {run} --amend --ticket CHG-1 -o second.ipynb"]


def test_a_refused_resume_keeps_its_redo(world):
    world.save([*books.head(), *books.step("1 / 0")])
    run = world.apply().json["run"]
    world.save([*books.head(), *books.step("pass")])
    assert world.cli("resume", run, "--redo", "only", "--json").json["next"] == [
        f"nbgate resume {run} --amend --redo only"
    ]


def test_after_a_freeze_in_the_middle_of_a_run_the_ways_on_finish_it(world):
    world.save(books.TWO_STEPS)
    world.meanwhile.append(lambda: world.cli("freeze", "--reason", "incident"))
    unfreeze, resume, *_ = world.apply().json["next"]
    assert (world.effects, world.cli(*shlex.split(unfreeze)[1:]).code) == (["first"], 0)
    assert (world.approved(*shlex.split(resume)[1:]).code, world.effects) == (0, ["first", "second"])


def test_a_run_whose_wait_was_interrupted_shows_the_approval_that_came_later(world):
    sitting = interrupted_in_its_wait(world)
    run = world.state().id
    world.approve()
    for verb in ("status", "show"):
        told = world.cli(verb, run, "--json").json
        assert ("was approved" in told["reason"], "approve P-" in str(told["next"])) == (True, False)
    sitting.host.conductor.leave("run again from the top")
    assert (bool(world.state(run).grant.approval), world.verify().verdict, world.effects) == (True, "authentic", [])


@pytest.mark.parametrize("closed_first", [False, True])
def test_only_a_run_that_opened_after_the_close_carries_a_closed_change_on(world, closed_first):
    world.save([*books.head(), *books.step("1 / 0")])
    run, told = world.apply().json["run"], []

    def close():
        assert world.cli("close", run, "--reason", "enough").code == 0

    def look(request):
        if not closed_first:
            close()
        told.append(world.cli("status", run).out)
        if closed_first:
            world.decide("rejected", request)

    if closed_first:
        close()
    world.answering(lambda request: told or look(request), "rollback", run)
    assert ("is at work on this change" in told[0]) is closed_first


def test_so_does_a_second_rollback_after_the_close(world):
    world.save([*books.head(), *books.step("1 / 0", rollback="1 / 0")])
    run, told = world.apply().json["run"], []
    world.cli("close", run, "--reason", "enough")
    world.approved("rollback", run)
    world.meanwhile.append(lambda: told.append(world.cli("status", run).out))
    assert f"Run {world.approved('rollback', run).json['run']} is at work on this change" in told[0]


def test_a_pipeline_s_files_are_written_again_by_the_next_command(world):
    world.save([*books.head(), *books.step("1 / 0")])
    asked = world.run("--junit", "result.xml").json
    world.approve()
    assert (follow(world, asked, "run").code, "<failure" in (world.folder / "result.xml").read_text()) == (13, True)
