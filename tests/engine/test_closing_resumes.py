"""A resume with no step left looks at the finished steps before it closes the change."""

import pytest

from support import books

TARGET = "%%snapshot where --target\nPath('site').read_text()"
HEALTH = "%%health up\nassert not Path('down').exists()"


@pytest.fixture
def run(world):
    """A run whose one step is verified, and which a health check has blocked."""
    (world.folder / "site").write_text("prod")
    world.save([*books.head(), TARGET, HEALTH, *books.FIRST])
    world.meanwhile.append((world.folder / "down").touch)
    blocked = world.apply().json
    assert blocked["code"] == "health_regression"
    return blocked["run"]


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


def test_it_is_done_once_that_is_put_right_while_the_health_check_still_blocks(world, run):
    world.configure(workers=2)
    assert resume(world, run, healthy=False)["status"] == "BLOCKED"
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
