"""The pytest plugin: collecting runbooks, and rehearsals."""

import shutil

import pytest

from support import books
from support.books import APP, FIRST
from support.team import Team

pytestmark = pytest.mark.kernel


def test_pytest_lints_each_runbook_and_leaves_other_files_alone(world, rehearse):
    record = rehearse(world.save(books.ONE_STEP), folder=world.folder).notebook
    shutil.copy(record, world.folder / "record.ipynb")
    books.save(world.folder / "unproved.ipynb", books.ONE_STEP[:-2])
    books.save(world.folder / "analysis.ipynb", ["print('%%runbook')"])
    (world.folder / "broken.ipynb").write_text(world.runbook.read_text()[:-20])
    (world.folder / "notes.md").write_text(f"```yaml\n{books.CONTRACT}```\n")
    done = world.call("pytest", "-q", "-p", "no:cacheprovider")
    assert "2 failed, 1 passed" in done.out
    assert "Nothing proves step first" in done.out
    assert "broken.ipynb is not a usable notebook" in done.out


def test_a_rehearsal_fails_a_step_resumes_and_proves_the_rollback(world, rehearse):
    manual = "%%manual backup\nA backup exists."
    world.save([*books.head(), *FIRST, manual, *books.SECOND])
    run = rehearse(world.runbook, {"workers": 5}, folder=world.folder, fail="first")
    assert (run.status, run.exit_code, world.effects, world.app["workers"]) == ("BLOCKED", 13, ["first"], 5)
    assert run.resume().completed == ["first", "second"]
    assert run.roll_back().disposition == "rolled back"
    assert world.app == APP
    assert "Rehearsal: Tune the app" in run.notebook.read_text()


def test_a_rollback_that_does_not_restore_fails_the_test(world, rehearse):
    run = rehearse(world.save([*books.head(), *FIRST[:2], "%%rollback first\npass"]), folder=world.folder)
    with pytest.raises(AssertionError, match=r"conf\.workers"):
        run.roll_back()


def test_drift_is_left_unapproved(world, rehearse):
    run = rehearse(world.save(books.ONE_STEP), folder=world.folder, after_approval=lambda: world.configure(port=1))
    assert (run.status, run.exit_code, world.effects) == ("AWAITING_APPROVAL", 12, [])
    assert "conf.port" in run.drift


def test_a_team_s_policy_must_allow_it_and_its_ledger_is_never_touched(world, rehearse, monkeypatch):
    team = Team(world, "[[rule]]\napprovals = 2\nticket = true\n")
    monkeypatch.setenv("NBGATE_LEDGER", str(world.root / "real.sqlite"))
    with pytest.raises(pytest.fail.Exception, match="policy does not allow"):
        rehearse(world.save(books.ONE_STEP), folder=world.folder)
    assert world.effects == []
    team.write("rehearsal = true\n[[rule]]\napprovals = 2\nticket = true\n")
    assert rehearse(world.runbook, folder=world.folder).status == "DONE"
    assert not (world.root / "real.sqlite").exists()


def test_a_misspelt_step_or_parameter_fails_the_test(world, rehearse):
    world.save(books.ONE_STEP)
    with pytest.raises(pytest.fail.Exception, match="Did you mean first"):
        rehearse(world.runbook, folder=world.folder, fail="frist")
    with pytest.raises(pytest.fail.Exception, match="workers"):
        rehearse(world.runbook, {"wrokers": 1}, folder=world.folder)
    assert world.effects == []


def test_an_automatic_rollback_is_proved_too(world, rehearse):
    world.save([*books.head("on_failure: rollback\n"), *FIRST])
    run = rehearse(world.runbook, folder=world.folder, env={"PLACE": world.root}, fail="first")
    assert (run.roll_back().disposition, world.effects) == ("rolled back", ["first", "undo first"])
