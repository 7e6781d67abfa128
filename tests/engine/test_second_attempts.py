"""What an earlier attempt broke, or asked for, is not forgotten by the next."""

import shlex
from pathlib import Path
from unittest import mock

import pytest

from nbgate.engine.approval import proposals
from nbgate.runs import lifecycle
from nbgate.runs.journals import RunJournal
from support import books
from support.books import APP, CANARY, FIRST, SECOND, TWO_STEPS
from support.engine import Sitting

CARELESS = "%%rollback first\nwrite('undo', {**read(), 'workers': 2, 'port': 1})"


@pytest.fixture
def disturbed(world):
    """A run whose rollback has failed, because it also moved the port."""
    world.save([*books.head(), *FIRST[:2], CARELESS])
    run = world.apply().json["run"]
    assert world.approved("rollback", run).json["code"] == "not_restored"
    return run


def test_repeating_a_rollback_does_not_excuse_what_it_moved(world, disturbed):
    assert "An earlier attempt moved something outside the footprint of first" in world.cli("rollback", disturbed).out
    for _ in range(2):
        again = world.approved("rollback", disturbed).json
        assert (again["code"], again["disposition"]) == ("not_restored", "partly applied")
        assert "conf.port: 80 → 1" in again["reason"]
    assert world.run().json["code"] == "unresolved_run"
    assert world.cli(*again["next"][-1].split()[1:4], "the port stays").code == 0
    assert world.verify(world.record(again["run"])).verdict == "authentic"


@pytest.mark.parametrize("by_hand", [True, False])
def test_it_counts_once_that_is_put_back(world, disturbed, by_hand):
    if by_hand:
        world.configure(port=80)
    world.save([*books.head(), *FIRST[:2], FIRST[2] if by_hand else CARELESS.replace("'port': 1", "'port': 80")])
    done = world.approved("rollback", disturbed, "--amend").json
    assert (done["status"], done["disposition"], world.app) == ("DONE", "rolled back", APP)


def test_a_resume_does_not_excuse_it_either(world, disturbed):
    failed = world.approved("resume", disturbed).json
    assert (failed["code"], "conf.port: 80 → 1" in failed["reason"]) == ("outside_footprint", True)
    world.configure(port=80)
    assert world.approved("resume", disturbed).json["status"] == "DONE"


def test_what_others_set_before_the_rollback_is_what_must_come_back(world):
    world.save([*books.head(), *FIRST[:2], "%%rollback first\nwrite('undo', baseline['conf'])"])
    run = world.apply().json["run"]
    world.configure(port=443)
    assert [world.approved("rollback", run).code for _ in range(2)] == [13, 13]
    world.configure(port=443)
    world.save(books.ONE_STEP)
    assert (world.approved("rollback", run, "--amend").code, world.app["port"]) == (0, 443)


def test_a_rollback_that_also_undid_an_earlier_step_leaves_that_to_its_own_proof(world):
    world.save([*books.head(), *FIRST, *SECOND[:2], f"%%rollback second\nwrite('undo', {APP})"])
    run = world.apply().json["run"]
    assert world.approved("rollback", run).code == 13
    assert (world.approved("rollback", run).json["disposition"], world.app) == ("rolled back", APP)


FLAKY_SECOND = [SECOND[0] + "\nassert not Path('flaky').exists()", *SECOND[1:]]


@pytest.fixture
def stopped(world):
    """A run whose first step is done, and whose second has made its change and then failed."""
    world.save([*books.head(), *FIRST, *FLAKY_SECOND])
    (world.folder / "flaky").touch()
    run = world.apply().json["run"]
    (world.folder / "flaky").unlink()
    return run


@pytest.mark.parametrize("redo", [(), ("--redo", "second")], ids=["in effect", "run again"])
def test_a_change_by_someone_else_between_two_attempts_is_not_the_step_s(world, stopped, redo):
    world.configure(port=443)
    resumed = world.approved("resume", stopped, *redo).json
    assert world.state(resumed["run"]).steps["second"].measured.diff == ("~ conf.label: 'red' → 'blue'",)
    assert (world.approved("rollback", stopped).json["status"], world.app) == ("DONE", APP | {"port": 443})


def test_a_finished_step_that_someone_else_has_undone_needs_review(world, stopped):
    world.configure(workers=3)
    assert "Its result was changed outside the plan" in world.cli("resume", stopped).out
    review = world.approved("resume", stopped).json
    assert (review["status"], review["reason"]) == ("NEEDS_REVIEW", "Finished step first no longer verifies.")
    assert world.cli("verify", review["notebook"], "--require-done").code != 0
    assert '"version": "2"' in Path(review["notebook"]).read_text()
    assert "no longer verifying" in world.cli("status", review["run"]).out
    assert world.cli(*shlex.split(review["next"][1])[1:], "--json").json["status"] == "DONE"
    assert world.cli("verify", review["notebook"], "--require-done").code == 0


def test_but_not_one_that_a_later_step_has_undone(world):
    world.save([*books.head(), *FIRST, *books.setting("back", "workers", "2"), *FLAKY_SECOND])
    (world.folder / "flaky").touch()
    run = world.apply().json["run"]
    world.configure(port=443)
    assert world.approved("resume", run).json["status"] == "DONE"


def test_the_card_tells_an_item_that_is_in_effect_from_those_that_will_run(world):
    body = "write(name, {**read(), name: 1})\nassert name != 'a'"
    world.save([*CANARY[:-3], *books.step(body, "--each name in names", verify="assert read().get(name)")])
    card = world.cli("resume", world.apply().json["run"]).out
    in_effect, will_run = card.split("Step 2 of 2: only[b]")
    assert ("Already in effect" in in_effect, "Already in effect" in will_run, "Runs:" in will_run) == (
        True,
        False,
        True,
    )


def test_an_amendment_withdraws_the_open_request_for_the_version_before(world, stopped):
    for typo in ("# tpyo", "# typo"):
        world.save([*books.head(), *FIRST, f"{SECOND[0]}\n{typo}", *SECOND[1:]])
        asked = world.cli("resume", stopped, "--amend", "--json").json["request"]
        assert [grant.id for grant in world.pending()] == [asked]


def test_a_run_that_only_asked_tells_what_became_of_its_request(world):
    world.save(books.ONE_STEP)
    rejected = world.run("-p", "workers", "3").json
    world.decide("rejected", rejected["request"])
    assert world.cli("status", rejected["run"], "--json").json["code"] == "rejected"
    asked = world.run().json
    world.approve(asked["request"])
    assert [way.split()[1] for way in world.cli("status", asked["run"], "--json").json["next"]] == ["run"]
    done = world.run().json["run"]
    now = world.cli("status", asked["run"], "--json").json
    assert (now["code"], now["next"]) == ("taken_over", [f"nbgate status {done}"])


def test_a_second_rollback_still_warns_of_what_others_changed_before_the_first(world):
    world.save([*books.head(), *FIRST, *SECOND[:2], "%%rollback second\npass"])
    run = world.apply().json["run"]
    world.configure(workers=11)
    failed = world.approved("rollback", run).json
    world.save(TWO_STEPS)
    card = world.cli("rollback", run, "--amend").out
    assert "~ conf.workers: 8 → 11" in card.rpartition("Changed between steps or attempts")[2]
    assert (f"run {failed['run']}" in card, "Undoes" in card) == (True, False)
    done = world.approved("rollback", run, "--amend").json
    world.cli("report", done["notebook"], "-o", "report.md")
    told = (world.folder / "report.md").read_text().replace("\\", "")
    assert f"This run undoes run {run}. It follows run {failed['run']}." in told


@pytest.mark.parametrize("put_back", [True, False])
def test_what_a_retry_overwrites_must_go_back_to_what_that_retry_found(world, put_back):
    body = "assert Path('ready').exists()\nwrite('only', {**baseline['conf'], 'workers': 8})"
    world.save([*books.head(), *books.step(body, "--changes conf.workers", verify="assert read()['workers'] == 8")])
    run = world.apply().json["run"]
    (world.folder / "ready").touch()
    world.configure(port=443)
    assert "conf.port: 443 → 80" in world.approved("resume", run).json["reason"]
    if put_back:
        world.configure(port=443)
    last = world.approved("resume", run).json
    assert (last["status"], world.app["port"]) == (("DONE", 443) if put_back else ("BLOCKED", 80))


def test_a_run_that_only_asked_learns_what_became_of_the_change(world, stopped):
    for verb in ("resume", "rollback"):
        world.approve(world.cli(verb, stopped, "--json").json["request"])
        assert world.cli(verb, stopped).code == 0
    linked = [row for row in world.cli("register", "--json").json["runs"] if row["parent"]]
    assert [row["disposition"] for row in linked] == ["not started", "rolled back"] * 2
    assert [world.cli("status", row["run"], "--json").json["disposition"] for row in linked] == ["rolled back"] * 4


def test_drift_is_still_shown_and_counted_when_its_request_is_rejected_and_asked_again(world):
    world.save(books.ONE_STEP)
    world.approve(world.run().json["request"])
    world.configure(port=443)
    world.decide("rejected", world.run().json["request"])
    again = world.run("--ask-again")
    assert "conf.port: 80 → 443" in again.err.partition("Drift")[2]
    world.approve(again.json["request"])
    done = world.run().json["run"]
    rows = world.cli("register", "--json").json["runs"]
    assert [row["run"] for row in rows if "accepted drift" in row["exceptions"]] == [done]


def test_also_in_a_notebook_that_asks_for_the_first_step_alone(world):
    world.save(books.TWO_STEPS)
    world.approve(world.run().json["request"])
    world.configure(port=443)
    world.decide("rejected", world.run().json["request"])
    Sitting(world, books.TWO_STEPS).run_each([*books.head(), FIRST[0]])
    [drift] = [one for one in world.state().grant.request.notices if one.is_drift]
    assert (drift.diff, "What only those read may have moved" in drift.text) == (("~ conf.port: 80 → 443",), True)


@pytest.mark.parametrize("rejected", [False, True])
def test_and_when_the_state_moves_again_before_it_is_approved(world, rejected):
    world.save(books.ONE_STEP)
    world.approve(world.run().json["request"])
    world.configure(port=443)
    asked = world.run().json["request"]
    if rejected:
        world.decide("rejected", asked)
    for port in (444, 445):
        world.configure(port=port)
        card = world.cli("plan", "tune.ipynb").out
        assert (card.count("conf.port: 80 → 443"), card.count("has moved again since")) == (0, 1)
    world.approve()
    done = world.run().json["run"]
    rows = world.cli("register", "--json").json["runs"]
    assert [row["run"] for row in rows if "accepted drift" in row["exceptions"]] == [done]
    world.cli("report", world.record(done), "-o", "report.md")
    assert "has moved again since" in (world.folder / "report.md").read_text().partition("was filed after drift")[2]


def test_a_refused_amendment_names_the_rollback_that_makes_room_for_it(world):
    world.save([*books.head(), FIRST[0].replace("conf.workers", "conf.wrokers"), *FIRST[1:]])
    run = world.apply().json["run"]
    world.save(books.ONE_STEP)
    refused = world.cli("resume", run, "--amend", "--json").json
    assert (refused["code"], world.effects) == ("amendment_refused", ["first"])
    assert world.approved(*shlex.split(refused["next"][-1])[1:]).json["disposition"] == "rolled back"
    assert world.apply().json["status"] == "DONE"


def test_a_redo_says_how_it_differs_from_the_resume_that_is_approved(world, stopped):
    world.approve(world.cli("resume", stopped, "--json").json["request"])
    card = " ".join(world.cli("resume", stopped, "--redo", "second").out.split())
    assert ("This one runs it again." in card, world.effects) == (True, ["first", "second"])


@pytest.mark.parametrize("undo_it", [True, False])
def test_a_later_item_that_someone_has_made_by_hand_has_two_ways_on(world, undo_it):
    def runbook(option):
        step, _, rollback = books.step("write(name, {**read(), name: 1})", "--each name in names --canary 1")
        return [*books.head(), "names = ['a', 'b']", step, f"%%verify only {option}\nassert read().get(name)", rollback]

    world.save(runbook("--before fails"))
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.configure(b=1)
    assert "take `--before fails` off the verification" in world.cli("resume", run, "--json").json["reason"]
    world.configure(b=0) if undo_it else world.save(runbook(""))
    done = world.approved("resume", run, *([] if undo_it else ["--amend"])).json
    assert (done["status"], world.effects) == ("DONE", ["a", "b"])


def test_if_none_of_its_items_has_started_the_step_can_be_taken_out(world):
    step, _, rollback = books.step("write(name, {**read(), name: 1})", "--each name in names --separately")
    before = [*books.head(), "names = ['a']", *FIRST]
    world.save([*before, step, "%%verify only --before fails\nassert read().get(name)", rollback])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    world.configure(a=1)
    assert "take the step out of the runbook" in world.cli("resume", run, "--json").json["reason"]
    world.save(before)
    assert (world.approved("resume", run, "--amend").json["status"], world.effects) == ("DONE", ["first"])


@pytest.mark.parametrize("undo_it", [True, False])
def test_a_later_step_that_someone_has_made_by_hand_has_two_ways_on(world, undo_it):
    world.save([*books.head(), *FIRST, *FLAKY_SECOND, *books.THIRD])
    (world.folder / "flaky").touch()
    run = world.apply().json["run"]
    world.configure(port=81)
    assert "take the step out of the runbook and resume with --amend" in world.approved("resume", run).json["reason"]
    if undo_it:
        world.configure(port=80)
    else:
        world.save([*books.head(), *FIRST, *FLAKY_SECOND])
    assert world.approved("resume", run, *([] if undo_it else ["--amend"])).json["status"] == "DONE"
    assert world.effects == ["first", "second", *(["third"] if undo_it else [])]


def test_a_record_that_stopped_to_wait_does_not_say_so_once_a_resume_has_gone_on(world):
    world.save([*books.head(), *FIRST, *books.setting("second", "label", "label", "--separately")])
    world.approve(world.run().json["request"])
    run = world.run().json["run"]
    resumed = world.approved("resume", run).json["run"]
    rows = world.cli("register", world.record(run).parent, "--json").json["runs"]
    assert f"run {resumed} has taken the change over" in rows[0]["reason"]
    assert "awaits approval" not in world.record(run).read_text()


def resumed_while(world, run, meanwhile):
    """Resume, and let something happen while the first request waits. Returns the answer and the last request."""
    asked = []

    def answer(request):
        if not asked:
            meanwhile()
        asked.append(world.request().request)
        world.approve(request)

    return world.answering(answer, "resume", run).json, asked[-1]


def test_a_finished_step_that_is_undone_while_the_resume_waits_needs_review(world, stopped):
    review, request = resumed_while(world, stopped, lambda: world.configure(workers=3))
    assert f"Step first (verified in run {stopped}): its verification fails now" in request.notices[0].text
    assert (review["status"], review["reason"]) == ("NEEDS_REVIEW", "Finished step first no longer verifies.")


def test_one_that_is_put_right_meanwhile_needs_none(world, stopped):
    world.configure(workers=3)
    done, request = resumed_while(world, stopped, lambda: world.configure(workers=8))
    assert [one.title for one in request.notices if "no longer verifies" in one.title] == []
    assert (done["status"], world.verify(done["notebook"]).verdict) == ("DONE", "authentic")


def test_a_step_that_stops_being_in_effect_meanwhile_runs_again(world, stopped):
    done, request = resumed_while(world, stopped, lambda: world.configure(label="red"))
    assert (request.steps[0].in_effect, done["status"]) == (False, "DONE")
    assert world.effects == ["first", "second", "second"]


def test_the_report_of_a_retry_shows_the_state_from_which_its_change_is_counted(world, stopped):
    assert world.cli("report", world.approved("resume", stopped).json["notebook"], "-o", "report.md").code == 0
    first, _, this = (
        (world.folder / "report.md")
        .read_text()
        .partition("Before its first attempt")[2]
        .partition("Before this attempt")
    )
    assert ("red" in first, "blue" in first, "blue" in this.partition("After")[0]) == (True, False, True)


def test_a_rollback_whose_cell_fails_offers_to_take_a_corrected_one(world):
    world.save([*books.head(), *FIRST[:2], "%%rollback first\n1 / 0"])
    failed = world.approved("rollback", world.apply().json["run"]).json
    world.save(books.ONE_STEP)
    assert (world.approved(*shlex.split(failed["next"][1])[1:]).code, world.app) == (0, APP)


def test_a_reworded_warning_keeps_its_first_title_in_the_key_of_a_request(world):
    world.save([*books.head(), *FIRST, *books.step("1 / 0", "--changes conf.label", "assert False")])
    run = world.apply().json["run"]
    world.configure(port=1)
    assert "Changed since the last step" in world.cli("resume", run).out
    with mock.patch.object(proposals, "request_key", wraps=proposals.request_key) as keyed:
        world.cli("resume", run)
    assert "Changed since the run stopped" in keyed.call_args.args[1]


def test_a_verification_that_the_resume_saw_fail_is_not_doubted_once_it_passes(world):
    cells = books.step("!false", "--changes conf.workers", verify="assert read()['workers'] == 9")
    world.save([*books.head(), "%%check there\nassert read()", *cells])
    done, request = resumed_while(world, world.apply().json["run"], lambda: world.configure(workers=9))
    assert (done["status"], request.steps[0].in_effect) == ("DONE", True)
    assert [one.title for one in request.notices if "ever failed" in one.title] == []


def failed_at_once(world, body, verify, rollback="pass"):
    """A run whose step failed before its verification could run."""
    cells = books.step(f"assert Path('go').exists()\n{body}", "--changes conf", verify, rollback)
    world.save([*books.head(), "%%check there\nassert read()", *cells])
    run = world.apply().json["run"]
    (world.folder / "go").touch()
    return run


def test_a_later_resume_knows_that_an_earlier_one_saw_the_verification_fail(world):
    run = failed_at_once(world, "write('only', {**read(), 'workers': 9})\n1 / 0", "assert read()['workers'] == 9")
    assert world.approved("resume", run).json["status"] == "BLOCKED"
    card = world.cli("resume", run).out
    assert ("Already in effect" in card, "ever failed" in card) == (True, False)


def test_and_so_does_a_rollback_after_which_it_still_passes(world):
    do, undo = (f"write('port', {{**read(), 'port': {port}}})" for port in (81, 80))
    run = failed_at_once(world, do, "assert read()['workers'] == 9 or read()['port'] == 81", undo)
    assert world.approved("resume", run).json["status"] == "DONE"
    world.configure(workers=9)
    assert world.approved("rollback", run).json["code"] == "not_restored"


def test_a_footprint_that_a_retry_violated_cannot_be_widened(world):
    def save(footprint):
        body = "assert Path('go').exists()\nwrite('only', {**read(), 'workers': 9, 'port': 1})"
        world.save([*books.head(), *books.step(body, f"--changes {footprint}", "assert read()['workers'] == 9")])

    save("conf.workers")
    run = world.apply().json["run"]
    (world.folder / "go").touch()
    assert world.approved("resume", run).json["code"] == "outside_footprint"
    save("conf")
    assert (world.approved("resume", run, "--amend").json["code"], world.effects) == ("amendment_refused", ["only"])
    save("conf.workers --changes conf.label")
    assert world.cli("resume", run, "--amend").code == 10


def test_a_resume_that_was_left_behind_does_not_say_that_the_change_was_closed(world, stopped):
    left = world.cli("resume", stopped, "--json").json["run"]
    lifecycle.abandon(RunJournal(world.home, left), "operator", "another run was resumed")  # As a notebook does.
    assert "closed as it stood" not in world.cli("status", left).out
    assert world.approved("resume", stopped).json["disposition"] == "applied"
    assert "closed as it stood" not in world.cli("status", left).out
    assert "closed as it stood" not in world.cli("status", stopped).out


def test_what_others_add_to_a_finished_step_s_footprint_is_an_open_item_and_is_on_every_card(world):
    do, verify = "write('only', {**read(), 'made': {'ours': 1}})", "assert len(read()['made']) == 1"
    last = [books.THIRD[0].replace("\n", " --separately\n", 1), *books.THIRD[1:]]
    world.configure(made={})
    world.save([*books.head(), *books.step(do, "--changes conf.made", verify), *FLAKY_SECOND, *last])
    (world.folder / "flaky").touch()
    run = world.apply().json["run"]
    world.configure(made={"ours": 1, "theirs": 2})
    done = world.approved("resume", run).json
    cards = [[one.title for one in grant.request.notices] for grant in world.state().grants.values()]
    assert (done["status"], "Finished step only no longer verifies" in cards[0]) == ("DONE", True)
    assert "Finished step only failed a verification earlier in this run" in cards[1]
    assert "Finished step only" in world.cli("status", done["run"]).out.partition("Open items")[2]
