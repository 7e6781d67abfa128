"""One contract, on both ledgers."""

import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from nbgate.core.errors import BadInput, LedgerError, RuleBroken
from nbgate.core.model import events as ev
from nbgate.ledger.base import Lease
from nbgate.ledger.moving import open_ledger
from nbgate.ledger.schema import MIGRATIONS
from nbgate.runs import leases
from nbgate.runs.journals import RunJournal
from support import books, simulator
from support.team import use_ledger

# Each racer opens a run of its own and meets the approved request, as a kernel does, then all reserve at once.
# They are forks of one process, so that nbgate is imported once, and each has its own connection.
RACERS = """
import contextlib, os, sys
from nbgate.core.model import events as ev
from nbgate.core.errors import Refused
from nbgate.runs import lifecycle
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
with contextlib.closing(Home()) as warm:  # What is loaded on first use is loaded once, and not by each racer.
    RunJournal(warm, sys.argv[1]).state, warm.policy
if all(os.fork() for _ in range(32)):
    sys.exit(sum(os.wait()[1] == 0 for _ in range(32)))  # How many won.
home = Home()
model = RunJournal(home, sys.argv[1]).state
request = model.grant.request
journal = lifecycle.open_run(home, lifecycle.new_run_id(), model.opened)
journal.record(*(ev.Passed(slot.cell) for slot in model.opened.outline[: model.cursor]))
journal.copy_request(request.id)
os.write(1, b"ready\\n")
sys.stdin.read()
try:
    # A lock of its own, so that only the grant stands between the racers.
    lifecycle.reserve(journal, ev.Reserved("only", request.id, journal.state.reference(model.grant), (), (journal.id,)))
except Refused as error:
    os.write(2, error.reason.encode())
    os._exit(1)
with open("effects.txt", "a") as effects:
    effects.write("only\\n")
"""


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.service)])
def ledger(request, world):
    if request.param == "postgresql":
        use_ledger(world, request.getfixturevalue("postgres").database())
    return world.home.ledger


def test_a_failed_transaction_leaves_neither_rows_nor_state(world, ledger):
    journal = RunJournal(world.home, "R-1")
    journal.record(simulator.opened())
    with pytest.raises(RuleBroken):
        journal.record(ev.Noted("op", "kept?"), ev.Passed(5))
    assert (journal.state.notes, len(ledger.lines("R-1"))) == ([], 1)


def test_two_writers_extend_one_chain(world, ledger):
    one, other = RunJournal(world.home, "R-1"), RunJournal(world.home, "R-1")
    one.record(simulator.opened())
    other.record(ev.Noted("op", "a\0é"))
    one.record(ev.Noted("op", "b"))
    assert [note.text for note in RunJournal(world.home, "R-1").state.notes] == ["a\0é", "b"]
    with pytest.raises(LedgerError):
        ledger.append("R-1", 2, b"a second event 2")


def test_a_prefix_must_be_unique(ledger):
    for run in ("R-ab12", "R-ab34"):
        ledger.add_run(run, run)
    assert ledger.resolve("r-AB1", "run") == "R-ab12"
    with pytest.raises(BadInput, match="ambiguous"):
        ledger.resolve("R-ab", "run")


def test_indexes_locks_and_blobs(ledger):
    for number, hours in enumerate((1, -1, 2)):
        ledger.add_request(f"P-{number}", "key", "tune", ledger.now() + timedelta(hours=hours))
    ledger.close_request("P-0")
    assert (ledger.open_requests(), ledger.latest_request("key")) == (["P-2"], "P-2")
    assert ledger.requests_with_key("key", 2) == ["P-2", "P-1"]
    ledger.keep_request_until("P-1", datetime.fromtimestamp(0, UTC))
    assert (ledger.unsettled_requests("tune"), ledger.unsettled_requests("other")) == (["P-1"], [])
    ledger.take_locks(["db"], "R-1")
    ledger.take_locks(["db", "web"], "R-2")
    assert [ledger.lock_holder(name) for name in ("db", "web", "dns")] == ["R-1", "R-2", ""]
    ledger.put("all bytes", bytes(range(256)))
    assert ledger.get("all bytes") == bytes(range(256))
    assert abs(ledger.now() - datetime.now(UTC)) < timedelta(minutes=5)


def test_an_executor_elsewhere_lives_by_its_heartbeat(ledger, monkeypatch):
    ledger.set_lease(Lease("R-1", "elsewhere", 1, 0, ledger.now().timestamp() - ledger.lease_seconds - 1))
    assert ledger.up_since() < ledger.now().timestamp()
    monkeypatch.setattr(ledger, "up_since", lambda: ledger.now().timestamp())
    assert leases.alive(ledger, "R-1")  # It could not beat while the server was down.
    monkeypatch.setattr(ledger, "up_since", lambda: 0)
    assert not leases.alive(ledger, "R-1")
    ledger.renew_lease("R-1")
    assert leases.alive(ledger, "R-1")


def test_a_schema_migrates_and_an_older_nbgate_then_refuses_it(world, ledger, monkeypatch):
    ledger.add_run("R-1", "R-1")
    with monkeypatch.context() as newer:
        newer.setattr("nbgate.ledger.base.MIGRATIONS", [*MIGRATIONS, ("ALTER TABLE runs ADD COLUMN extra {text}",)])
        with closing(open_ledger(world.home.address)) as migrated:
            assert (migrated.id, migrated._sql("SELECT id, extra FROM runs")) == (ledger.id, [("R-1", None)])
    with pytest.raises(LedgerError, match="needs a newer nbgate"), ledger.transaction():
        pass


def test_32_processes_race_for_one_grant_and_one_wins(world, ledger):
    world.save([*books.head(), *books.step("pass")])
    asked = world.run().json
    world.approve(asked["request"])
    racers = world.start(sys.executable, "-c", RACERS, asked["run"], stdin=-1)
    assert [racers.stdout.readline() for _ in range(32)] == ["ready\n"] * 32
    done = world.finish(racers)  # This closes the input that they all wait on.
    assert (done.code, world.effects) == (1, ["only"])
    assert done.err.count("already spent") == 31


def test_the_sqlite_ledger_and_the_key_are_private_and_commits_are_synced(world):
    assert world.home.ledger._sql("PRAGMA synchronous") == [(2,)]
    assert world.home.key
    assert {(world.home.path / name).stat().st_mode & 0o777 for name in ("ledger.sqlite", "runner_key")} == {0o600}
