"""Someone else's write outside a running step's footprint fails the step. On a person's word it may stay."""

import shlex
from unittest import mock

import pytest

from nbgate.engine.approval import proposals
from support import books
from support.books import APP, TWO_STEPS

AT_RISK = "This may overwrite a change that was to stay"
SAID = "conf.port changed while step first ran, outside its footprint. root says: the app's own write"


def text(done):
    return " ".join(done.out.split())


@pytest.fixture
def failed(world):
    world.save(TWO_STEPS)
    world.env["LOGNAME"] = "root"
    world.meanwhile.append(lambda: world.configure(port=443))
    stopped = world.apply().json
    assert stopped["reason"].startswith("Something outside the footprint of step first changed while it ran")
    return stopped


def excuse(world, failed, *options):
    attest = shlex.split(next(way for way in failed["next"] if " attest " in way))
    return world.cli(*attest[1:-1], "the app's own write", *options)


def test_the_resume_goes_on_and_the_word_stays_an_open_item(world, failed):
    assert "What changed outside the footprint may stay." in text(excuse(world, failed))
    assert SAID in text(world.cli("resume", failed["run"]))
    done = world.approved("resume", failed["run"]).json
    assert (done["status"], world.effects, world.app["port"]) == ("DONE", ["first", "second"], 443)
    assert SAID in text(world.cli("status", done["run"])).partition("Open items")[2]
    assert [world.verify(world.record(one["run"])).verdict for one in (failed, done)] == ["authentic"] * 2


def test_a_rollback_may_leave_it_too(world, failed):
    excuse(world, failed)
    assert (world.approved("rollback", failed["run"]).code, world.app) == (0, APP | {"port": 443})


def warnings_of_the_rollback(world, run):
    world.cli("rollback", run)
    return {one.title: one.diff for one in world.pending()[-1].request.notices if one.warning}


def test_the_card_of_a_rollback_that_writes_elsewhere_says_that_it_stays(world, failed):
    excuse(world, failed)
    assert warnings_of_the_rollback(world, failed["run"]).keys() == {"A change outside a footprint is to stay"}


def making(undo="write('undo', {key: value for key, value in read().items() if key != name})"):
    """A step that makes a value for each of two names. Its rollback removes the whole value."""
    body, each = "write(name, {**read(), name: {'ours': 1}})", "--each name in names --changes conf.{name}"
    return [*books.head(), "names = ['a', 'b']", *books.step(body, each, "assert 'ours' in read()[name]", undo)]


def with_theirs(world, during, cells=()):
    """Run `making` and one more step. Someone adds to the first value while the step in this place runs."""
    world.save(cells or [*making(), *books.SECOND])
    world.meanwhile += [*[lambda: None] * during, lambda: world.configure(a={"ours": 1, "theirs": 2})]
    excuse(world, failed := world.apply().json)
    return failed["run"]


@pytest.mark.parametrize("during", [1, 2], ids=["a later item", "a later step"])
def test_the_card_of_a_rollback_that_would_take_it_away_does_not(world, during):
    assert warnings_of_the_rollback(world, with_theirs(world, during)) == {
        AT_RISK: (),
        "Changed in the footprint of a step to undo": ("+ conf.a.theirs: 2",),
    }


def test_it_warns_even_if_a_later_step_may_change_anything(world):
    anything = [cell.replace("--changes conf.port", "") for cell in books.THIRD]
    run = with_theirs(world, 2, [*making(), *books.SECOND, *anything])
    assert world.approved("resume", run).code == 0
    assert AT_RISK in warnings_of_the_rollback(world, run)


def test_it_warns_again_after_a_rollback_cell_has_failed(world):
    run = with_theirs(
        world, 2, [*making("assert name != 'a'\nwrite('undo', {'a': read()['a']} | " + f"{APP})"), *books.SECOND]
    )
    assert world.approved("rollback", run).code == 13
    assert (AT_RISK in warnings_of_the_rollback(world, run), world.app["a"]) == (True, {"ours": 1, "theirs": 2})


def test_it_does_not_once_the_change_has_been_moved_away(world):
    run = with_theirs(world, 2)
    world.configure(a={"ours": 1})
    assert AT_RISK not in warnings_of_the_rollback(world, run)


def test_its_advice_keeps_the_change(world):
    run = with_theirs(world, 2)
    only_ours = "left = {k: v for k, v in read()[name].items() if k != 'ours'}\n"
    only_ours += "write('undo', {k: v for k, v in (read() | {name: left}).items() if v})"
    world.save([*making(only_ours), *books.SECOND])
    unproved = world.approved("rollback", run, "--amend").json
    accepted = world.cli("attest", unproved["run"], "only[a]", "--reason", "theirs stays", "--json").json
    assert (accepted["disposition"], world.app) == ("rolled back", APP | {"a": {"theirs": 2}})


def test_nor_is_it_at_risk_from_a_rollback_that_brings_it_back(world):
    world.save(TWO_STEPS)
    world.meanwhile.append(lambda: world.configure(label="theirs"))
    excuse(world, failed := world.apply().json)
    world.approved("resume", failed["run"])
    assert warnings_of_the_rollback(world, failed["run"]).keys() == {"A change outside a footprint is to stay"}
    assert (world.approved("rollback", failed["run"]).code, world.app["label"]) == (0, "theirs")


def test_without_a_reason_it_still_stops_the_resume_whose_card_names_the_way(world, failed):
    assert world.cli("attest", failed["run"], "first").code != 0
    assert f"nbgate attest {failed['run']} first" in text(world.cli("resume", failed["run"]))
    again = world.approved("resume", failed["run"]).json
    assert (again["code"], "second" in world.effects) == ("outside_footprint", False)
    excuse(world, again)
    assert world.approved("resume", failed["run"]).json["status"] == "DONE"


def test_it_does_not_cover_a_later_change_to_the_same_place(world, failed):
    excuse(world, failed)
    world.meanwhile.append(lambda: world.configure(port=1))
    again = world.approved("resume", failed["run"], "--redo", "first").json
    assert (again["code"], "second" in world.effects) == ("outside_footprint", False)
    excuse(world, again)
    assert (world.approved("resume", failed["run"]).code, world.app["port"]) == (0, 1)


def test_a_resume_that_was_waiting_does_not_run_on_its_old_findings(world, failed):
    waited = world.answering(lambda _: excuse(world, failed), "resume", failed["run"]).json
    assert (waited["code"], world.effects, world.pending()) == ("taken_over", ["first"], [])


def test_the_warning_keeps_its_first_title_in_the_key_of_a_request(world, failed):
    with mock.patch.object(proposals, "request_key", wraps=proposals.request_key) as keyed:
        world.cli("resume", failed["run"])
    assert "Step first changed something outside its footprint" in keyed.call_args.args[1]


def test_after_a_failed_rollback_the_old_command_does_not_accept_the_step_as_undone(world, failed):
    rollback = world.approved("rollback", failed["run"]).json
    refused = excuse(world, failed)
    assert (rollback["code"], refused.code) == ("not_restored", 2)
    assert f"nbgate attest {rollback['run']} first" in refused.text
    assert world.home.ledger.lock_holders() == [failed["run"]]


def test_once_no_resume_is_left_it_still_serves_the_rollback(world, failed):
    last = [world.approved("resume", failed["run"]).json for _ in range(2)][-1]
    assert [way.split()[1] for way in excuse(world, last, "--json").json["next"]] == ["rollback", "close"]
    assert world.approved("rollback", failed["run"]).code == 0


def test_the_footprint_cannot_be_widened_to_cover_it(world, failed):
    excuse(world, failed)
    world.save([*books.head(), books.FIRST[0].replace("conf.workers", "conf"), *books.FIRST[1:], *books.SECOND])
    assert world.cli("resume", failed["run"], "--amend", "--json").json["code"] == "amendment_refused"


def test_what_could_not_be_read_cannot_be_excused(world):
    (world.folder / "other").touch()
    step = books.step("Path('other').unlink()", "--changes conf")
    world.save([*books.head(), "%%snapshot other\nPath('other').read_text()", *step])
    stopped = world.apply().json
    assert (stopped["code"], " attest " in str(stopped["next"])) == ("outside_footprint", False)
    assert world.cli("attest", stopped["run"], "only", "--reason", "fine").code == 2


def test_the_timeline_does_not_say_that_its_verification_failed(world):
    world.save(books.ONE_STEP)
    world.meanwhile.append(lambda: world.configure(port=1))
    assert world.apply().json["code"] == "outside_footprint"
    world.cli("report", world.record(), "-o", "report.md")
    assert "| Verify first | passed, but the snapshots failed the step |" in (world.folder / "report.md").read_text()


def test_a_step_in_effect_is_not_said_to_have_its_check_run(world):
    world.save([*books.head(), "%%check untouched --for first\nassert read()['workers'] == 2", *books.FIRST])
    world.meanwhile.append(lambda: world.configure(port=1))
    run = world.apply().json["run"]
    world.configure(port=80)
    card = world.cli("resume", run).out
    assert ("Already in effect" in card, "untouched (cell 7): is not run" in card, "must pass" in card) == (
        True,
        True,
        False,
    )


def test_the_summary_of_a_step_that_crashed_names_the_change_that_would_fail_its_resume(world):
    world.save([*books.head(), *books.step("1 / 0", "--changes conf.workers")])
    world.meanwhile.append(lambda: world.configure(port=443))
    failed = world.apply()
    assert "outside the footprint while step only ran (conf.port)" in " ".join(failed.err.split())
    said = world.cli("attest", failed.json["run"], "only", "--reason", "a colleague's").out.splitlines()
    assert (said[0], said[-1].startswith("Next: nbgate ")) == ("Recorded: your attestation to only.", True)
