"""A read-only cell fails once the change is applied, so its health checks have not run again."""

import pytest

from nbgate.core.errors import LedgerError
from nbgate.core.model.events import ShellRan
from nbgate.runs.journals import RunJournal
from support import books
from support.team import Team

HEALTH = "%%health serving\nassert read()['port'] == port"
APPLIED = [*books.head(), "port = 80", HEALTH, *books.FIRST]
TYPO, CORRECTED = "%%observe\nread().gte('port')", "%%observe\nread().get('port')"


def blocked(world, cells):
    world.save(cells)
    done = world.apply()
    assert (done.code, world.effects) == (13, ["first"])
    return done.json["run"]


def amended(world, run, cells):
    world.save(cells)
    return world.cli("resume", run, "--amend", "--json")


def owed(world):
    return [one.id for one in world.state().closeout.open_obligations]


@pytest.mark.parametrize(
    ("failing", "after"),
    [([TYPO], [CORRECTED]), ([TYPO], []), (["found = read()['prot']", "print(found)"], [])],
    ids=["corrected", "deleted", "deleted with a cell that needs it"],
)
def test_the_amended_run_is_done_once_someone_attests_to_it(world, failing, after):
    run = blocked(world, [*APPLIED, *failing])
    resumed = amended(world, run, [*APPLIED, *after]).json
    assert resumed["status"] == "NEEDS_REVIEW"
    assert world.cli("verify", world.record(), "--require-done").code != 0
    [name] = owed(world)
    assert f"nbgate attest {world.state().id} {name}" in str(resumed["next"])
    assert world.cli("attest", run, name).code == 0
    assert (world.cli("verify", world.record(), "--require-done").code, world.effects) == (0, ["first"])


def test_a_goal_that_the_amendment_has_moved_does_not_end_as_done(world):
    before_only = "port = 81\nassert read()['workers'] == 2"
    lenient = [*books.head(), "port = 80", "%%health serving\nassert read()['workers'] == 2 or port == 80"]
    run = blocked(world, [*lenient[:-1], before_only, lenient[-1], *books.FIRST])
    assert "Cell 8 (set-up) failed" in world.cli("resume", run).out
    assert amended(world, run, [*lenient, *books.FIRST]).json["status"] == "NEEDS_REVIEW"


def test_the_health_checks_still_judge_it_and_a_later_resume_still_owes_the_attestation(world):
    run = blocked(world, [*APPLIED, TYPO])
    world.configure(port=81)
    assert "Health check serving" in amended(world, run, APPLIED).json["reason"]
    names = owed(world)
    world.configure(port=80)
    assert (world.cli("resume", run, "--json").json["status"], owed(world)) == ("NEEDS_REVIEW", names)


@pytest.mark.parametrize(
    ("below", "after"),
    [("port = 81", APPLIED), (TYPO, [*APPLIED[:-1], "%%rollback first\nwrite('other', read())"])],
    ids=["only the health check failed", "another kind of cell is edited"],
)
def test_any_other_amendment_is_refused(world, below, after):
    run = blocked(world, [*APPLIED, below])
    refused = amended(world, run, after)
    assert (refused.code, "no step remains" in refused.text, world.state().id) == (11, True, run)


def with_goal(port, *below):
    return [*books.head(), f"port = {port}", HEALTH, *books.FIRST, *below]


def test_a_partial_rollback_and_a_resume_still_owe_the_attestation_and_show_what_it_is_for(world):
    world.save(with_goal(80, *books.SECOND, TYPO))
    run = world.apply().json["run"]
    world.configure(port=81)
    amended(world, run, with_goal(81, *books.SECOND))
    names = owed(world)
    assert world.approved("rollback", run, "--step", "second").code == 0
    resumed = world.approved("resume", run).json
    assert (resumed["status"], owed(world)) == ("NEEDS_REVIEW", names)
    assert "+ port = 81" in world.cli("status", resumed["run"]).out
    assert world.cli("attest", run, *names, "--json").json["status"] == "DONE"


def test_a_second_amendment_does_not_excuse_the_first(world):
    run = blocked(world, with_goal(80, TYPO))
    amended(world, run, with_goal(81, "%%observe\nassert not Path('down').exists()"))
    (world.folder / "down").touch()
    world.cli("resume", run)
    world.configure(port=81)
    amended(world, run, with_goal(81))
    statuses = [world.cli("attest", run, name, "--json").json["status"] for name in owed(world)]
    assert statuses == ["NEEDS_REVIEW", "DONE"]


def test_who_may_not_approve_their_own_change_may_not_attest_to_their_own_amendment(world):
    team = Team(world)
    world.save([*APPLIED, TYPO])
    run = team.ask_and_get("first").json["run"]
    world.save(APPLIED)
    world.cli("resume", run, "--amend", *team.key("asker"))
    names = owed(world)
    refused = world.cli("attest", run, *names, *team.key("asker"))
    assert (refused.code, "Another person" in refused.text, owed(world)) == (11, True, names)
    assert world.home.ledger.lock_holders() == []
    assert world.cli("attest", run, *names, *team.key("first"), "--json").json["status"] == "DONE"
    assert world.verify().verdict == "authentic"


def test_coming_back_to_an_amended_plan_does_not_hide_the_first_amendment(world):
    down, flag = "%%observe\nassert not Path('down').exists()", world.folder / "down"
    run = blocked(world, with_goal(80, TYPO))
    world.configure(port=81)
    for cell in (down, f"{down}  # A comment.", down):
        flag.unlink(missing_ok=True)
        resumed = amended(world, run, with_goal(81, cell)).json
        flag.touch()
        world.cli("resume", run)
    assert "+ port = 81" in world.cli("status", resumed["run"]).out


def test_the_refusal_of_an_own_attestation_does_not_deny_a_lock_that_is_held(world):
    team = Team(world)
    world.save([*APPLIED, TYPO])
    run = team.ask_and_get("first").json["run"]
    world.configure(port=81)
    world.save(APPLIED)
    assert world.cli("resume", run, "--amend", "--json", *team.key("asker")).json["status"] == "BLOCKED"
    refused = world.cli("attest", run, *owed(world), *team.key("asker"))
    assert (refused.code, world.home.ledger.lock_holders(), "no lock" in refused.text) == (11, [run], False)


def test_a_read_only_cell_is_not_blamed_for_the_spool_that_its_shell_line_goes_to(world, monkeypatch):
    record = RunJournal.record

    def down_for_shell_lines(journal, *events):
        if any(isinstance(event, ShellRan) for event in events):
            raise LedgerError("The ledger is down.")
        record(journal, *events)

    monkeypatch.setattr(RunJournal, "record", down_for_shell_lines)
    world.save([*books.head(), "%%observe\n!true", *books.FIRST])
    assert (world.apply().code, world.effects, len(world.events("shellran"))) == (0, ["first"], 1)
