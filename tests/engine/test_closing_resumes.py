"""A resume with no step left looks at the finished steps before it closes the change."""

import shlex

import pytest

from nbgate.core.errors import RuleBroken
from nbgate.core.model.events import Tolerated
from nbgate.runs.journals import RunJournal
from support import books
from support.notebook_page import NotebookPage

TARGET = "%%snapshot where --target\nPath('site').read_text()"
HEALTH = "%%health up\n!test ! -e down"


def blocked(world, steps, above=None):
    """Return a run whose steps are verified, and which a health check has blocked."""
    (world.folder / "site").write_text("prod")
    world.save([*(above or [*books.head(), TARGET]), HEALTH, *steps])
    world.meanwhile.append((world.folder / "down").touch)
    stopped = world.apply().json
    assert stopped["code"] == "health_regression"
    return stopped["run"]


@pytest.fixture
def run(world):
    return blocked(world, books.FIRST)


def resume(world, run, *, healthy=True):
    if healthy:
        (world.folder / "down").unlink(missing_ok=True)
    return world.cli("resume", run, "--json").json


def test_a_change_that_someone_has_reverted_needs_review(world, run):
    world.configure(workers=2)
    closed = resume(world, run)
    assert (closed["status"], closed["reason"]) == ("NEEDS_REVIEW", "Finished step first no longer verifies.")
    assert (world.verify(closed["notebook"]).verdict, world.effects) == ("authentic", ["first"])
    assert world.cli("verify", closed["notebook"], "--require-done").code != 0
    assert world.approved("rollback", run).json["disposition"] == "rolled back"


@pytest.mark.parametrize(("healthy", "status"), [(False, "BLOCKED"), (True, "NEEDS_REVIEW")])
def test_it_stays_so_until_that_is_put_right(world, run, healthy, status):
    world.configure(workers=2)
    for _ in range(2):
        assert (resume(world, run, healthy=healthy)["status"], world.state().closeout.doubted_steps) == (
            status,
            ["first"],
        )
    world.configure(workers=8)
    assert (resume(world, run)["status"], world.effects) == ("DONE", ["first"])


def test_it_does_not_close_the_change_from_another_target(world, run):
    (world.folder / "site").write_text("staging")
    refused = resume(world, run)
    assert (refused["status"], "This is another target" in refused["reason"]) == ("BLOCKED", True)
    assert world.home.ledger.lock_holders() == [run]
    (world.folder / "site").write_text("prod")
    assert resume(world, run)["status"] == "DONE"


def test_its_report_names_the_target_and_says_why_nobody_approved_it(world, run):
    world.cli("report", resume(world, run)["notebook"], "-o", "report.md")
    report = (world.folder / "report.md").read_text()
    assert ("prod" in report.partition("- Target:")[2][:40], "since no step was left" in report) == (True, True)


def test_a_verification_finds_its_step_s_variables(world):
    step = books.step("new = 8\nwrite('only', {**read(), 'workers': new})", verify="assert read()['workers'] == new")
    assert (resume(world, blocked(world, step))["status"], world.state().closeout.lapsed) == ("DONE", {})


@pytest.mark.parametrize(("edit", "status"), [({}, "DONE"), ({"port": 1}, "DONE"), ({"workers": 2}, "NEEDS_REVIEW")])
def test_an_item_that_a_later_one_has_superseded_is_not_doubted(world, edit, status):
    body, verify = "write('only', {**read(), 'workers': n})", "assert read()['workers'] == n"
    run = blocked(world, ["ramp = [10, 50]", *books.step(body, "--each n in ramp", verify)])
    world.configure(**edit)
    assert resume(world, run)["status"] == status


@pytest.mark.parametrize(
    ("snapshot", "status"), [(["%%snapshot hosts\nPath('hosts').read_text()"], "NEEDS_REVIEW"), ([], "DONE")]
)
def test_an_item_that_someone_has_taken_out_is_an_open_item_and_doubted_if_that_was_seen(world, snapshot, status):
    (world.folder / "hosts").touch()
    step = books.step("!echo {name} >> hosts", "--each name in names", "assert name in Path('hosts').read_text()")
    run = blocked(world, ["names = ['a', 'b']", *snapshot, *step])
    (world.folder / "hosts").write_text("b\n")
    closed = resume(world, run)
    assert (closed["status"], world.verify(closed["notebook"]).verdict) == (status, "authentic")
    assert "only[a]" in world.cli("status", closed["run"]).out.partition("Open items")[2]


def test_so_is_one_that_a_later_item_had_shifted_in_a_list(world):
    (world.folder / "hosts").mkdir()
    listing = "%%snapshot hosts\nsorted(one.name for one in Path('hosts').iterdir())"
    step = books.step("Path('hosts', name).touch()", "--each name in names", "assert Path('hosts', name).exists()")
    run = blocked(world, ["names = ['b', 'a']", listing, *step])
    (world.folder / "hosts/b").unlink()
    assert resume(world, run)["reason"] == "Finished item only[b] no longer verifies."


def test_a_key_of_digits_is_no_position_in_a_list(world):
    body, verify = "write('only', {**read(), '8080': n})", "assert read()['8080'] == n"
    run = blocked(world, ["ramp = [10, 50]", *books.step(body, "--each n in ramp", verify)])
    world.configure(**{"9090": 1})
    assert resume(world, run)["status"] == "DONE"


def test_a_run_with_steps_may_not_tolerate_a_failing_item(world):
    world.save(books.ONE_STEP)
    with pytest.raises(RuleBroken, match="Only a run with no step"):
        RunJournal(world.home, world.run().json["run"]).record(Tolerated("first"))


def test_a_blocked_run_with_a_doubted_step_names_the_attestation_that_a_resume_needs(world):
    second = books.step("!test -e ready && touch made down", "--changes conf.port", "!test -e made")
    world.save([*books.head(), HEALTH, *books.FIRST, *second])
    run = world.apply().json["run"]
    world.configure(workers=2)
    (world.folder / "ready").touch()
    ways = [shlex.split(way)[1:] for way in world.approved("resume", run).json["next"]]
    assert (ways[0][0], "resume" in [way[0] for way in ways]) == ("attest", False)
    world.configure(workers=8)
    assert world.cli(*ways[0]).code == 0
    assert resume(world, run)["status"] == "DONE"


def test_a_step_may_have_changed_its_own_target(world):
    step = books.step("Path('site').write_text('new')", verify="assert Path('site').read_text() == 'new'")
    assert resume(world, blocked(world, step))["status"] == "DONE"


def test_a_runbook_with_no_set_up_cell_is_closed_too(world):
    step = books.step("!touch made", verify="!test -e made", rollback="!rm made")
    run = blocked(world, step, above=["%load_ext nbgate", books.CONTRACT])
    assert resume(world, run, healthy=False)["code"] == "health_regression"
    closed = resume(world, run)
    assert (closed["status"], world.verify(closed["notebook"]).verdict) == ("DONE", "authentic")


@pytest.mark.parametrize(("version", "status"), [(1, "DONE"), (2, "NEEDS_REVIEW")])
def test_dropping_the_step_that_was_rejected_is_not_passed_in_silence(world, version, status):
    page = NotebookPage(world, [*books.head(version=version), *books.FIRST, *books.SECOND])
    page.on_request = lambda request: world.cli("reject", request) if world.effects else world.approve(request)
    assert ("rejected" in page.run_all(), world.effects) == (True, ["first"])
    run = world.state().id
    world.save([*books.head(version=version), *books.FIRST])
    closed = world.cli("resume", run, "--amend", "--json").json
    assert (closed["status"], world.verify(closed["notebook"]).verdict) == (status, "authentic"), closed
    assert "whole without second" in world.cli("status", closed["run"]).text
