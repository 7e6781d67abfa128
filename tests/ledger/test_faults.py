"""A ledger that is full, locked or damaged, and a process that dies between two writes."""

import contextlib
import json
import random
import sqlite3
from datetime import timedelta

import psycopg
import pytest

from chaos import effort
from nbgate.cli.main import run as command
from nbgate.core.errors import LedgerError, LedgerLost, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import StepStatus
from nbgate.ledger import postgres as shared
from nbgate.ledger.moving import open_ledger
from nbgate.preflight import read_plan
from nbgate.runs import leases, lifecycle, openings, seals
from nbgate.runs.journals import RunJournal
from support import books, simulator
from support.team import use_ledger

SETTLED, SHELL = ev.Settled("a", StepStatus.RAN), ev.ShellRan(1, "true", 0)


def journal_up_to(world, last, monkeypatch):
    monkeypatch.setattr(world.home.ledger, "now", lambda: simulator.START)
    journal, events = RunJournal(world.home, simulator.RUN), simulator.events()
    journal.record(*list(events.values())[: list(events).index(last) + 1])
    return journal


def kinds(world):
    return [json.loads(line)["event"]["type"] for line in world.home.ledger.lines(simulator.RUN)]


@contextlib.contextmanager
def unwritable(ledger):
    ledger._sql("PRAGMA query_only = ON")
    yield
    ledger._sql("PRAGMA query_only = OFF")


def open_run(world):
    opened = openings.fresh(
        world.home, read_plan(world.save(books.ONE_STEP)), world.runbook, {"workers": 8}, folder=world.folder
    )
    return lifecycle.open_run(world.home, lifecycle.new_run_id(), opened)


def stopped_run(world):
    journal = open_run(world)
    journal.record(ev.Failed(ev.Cause.CELL, "boom"))
    lifecycle.stop(journal)
    return journal


def test_a_full_database_takes_no_part_of_a_reservation(world, monkeypatch):
    journal, ledger = journal_up_to(world, "claim", monkeypatch), world.home.ledger
    reserved = simulator.events()["reserve a"]
    ledger._sql("PRAGMA max_page_count = 1")  # No more than it has.
    with pytest.raises(LedgerError, match="disk is full"):
        journal.record(reserved, ev.Noted("op", "x" * 10_000))
    assert (journal.state.started, kinds(world)[-1]) == ([], "claimed")
    ledger._sql("PRAGMA max_page_count = 1000")
    journal.record(reserved)
    assert kinds(world)[-1] == "reserved"


def test_a_locked_postgresql_refuses_and_then_recovers(world, postgres, monkeypatch):
    monkeypatch.setattr(shared, "_SETTINGS", (*shared._SETTINGS, "SET LOCAL lock_timeout = '50ms'"))
    use_ledger(world, postgres.database())
    journal, reserved = journal_up_to(world, "claim", monkeypatch), simulator.events()["reserve a"]
    with psycopg.connect(world.home.address) as other:
        other.execute("SELECT pg_advisory_xact_lock(%s)", [shared._WRITERS])
        with pytest.raises(LedgerError, match="lock timeout"):
            journal.record(reserved)
    assert journal.state.started == []
    journal.record(reserved)
    assert kinds(world)[-1] == "reserved"


@pytest.mark.parametrize(("last", "refused"), [("claim", "reserve a"), ("check b", "reserve b")])
def test_no_step_is_reserved_under_a_clock_that_was_set_back(world, monkeypatch, last, refused):
    journal = journal_up_to(world, last, monkeypatch)
    monkeypatch.setattr(world.home.ledger, "now", lambda: simulator.START - timedelta(minutes=1))
    journal.record(ev.Noted("op", "what has happened is still recorded"))
    with pytest.raises(Refused, match="clock was set back"):
        journal.record(simulator.events()[refused])
    assert kinds(world)[-1] == "noted"


def test_what_neither_the_ledger_nor_the_disk_takes_is_written_later(world, monkeypatch):
    journal = journal_up_to(world, "reserve a", monkeypatch)
    world.home.spool_path.touch()  # No folder can be made there.
    with unwritable(world.home.ledger):
        assert not journal.keep(SHELL)
        with pytest.raises(LedgerLost, match=r"Step a has ended .* neither"):
            journal.keep(SETTLED)
    with pytest.raises(Refused):
        journal.record(ev.Passed(5))
    journal.record()
    journal.record()
    assert kinds(world)[-3:] == ["reserved", "shellran", "settled"]


@pytest.mark.parametrize("damage", [b'{"event":{"cell":1,"comm', b"\xff\0\0\n", None], ids=["torn", "junk", "repeated"])
def test_a_damaged_spool_keeps_no_run_from_going_on(world, monkeypatch, damage):
    journal = journal_up_to(world, "reserve a", monkeypatch)
    with unwritable(world.home.ledger):
        journal.keep(SETTLED)
        journal.spool.write_bytes(journal.spool.read_bytes() + (damage or journal.spool.read_bytes()))
        journal.keep(SHELL)
    RunJournal(world.home, simulator.RUN).record()
    assert (kinds(world)[-3:], journal.spool.exists()) == (["settled", "noted", "shellran"], False)


@pytest.mark.parametrize(("has_the_spool", "why"), [(True, "The ledger went away."), (False, "or it lost the ledger.")])
def test_a_colleague_who_seals_a_run_after_an_outage_does_not_blame_the_kernel(world, monkeypatch, has_the_spool, why):
    journal = open_run(world)
    journal.spool.parent.mkdir(parents=True, exist_ok=True)
    if has_the_spool:
        journal.spool.touch()
    leases.take(world.home.ledger, journal.id)
    monkeypatch.setattr(leases, "alive", lambda *_: False)
    assert why in lifecycle.find(world.home, journal.id).state.failure.message


def test_a_spool_that_outlives_its_commit_is_not_taken_twice(world, monkeypatch):
    journal = journal_up_to(world, "reserve a", monkeypatch)
    with unwritable(world.home.ledger):
        journal.keep(SHELL)
    spooled = journal.spool.read_bytes()
    journal.record()
    journal.spool.write_bytes(spooled)
    journal.record()
    assert kinds(world)[-2:] == ["reserved", "shellran"]


def test_no_file_shows_a_seal_that_was_not_committed(world):
    journal = stopped_run(world)
    with contextlib.suppress(KeyboardInterrupt), world.home.ledger.transaction():
        path = seals.seal(journal).path
        raise KeyboardInterrupt
    assert (path.exists(), world.home.ledger.last_seal()[0]) == (False, 0)
    seals.seal(journal)
    assert world.verify(path).verdict == "authentic"


def test_a_copy_that_cannot_be_written_takes_nothing_out_of_the_ledger(world):
    journal = stopped_run(world)
    (world.home.path / "runs").touch()
    told = []

    def close():
        with world.home.ledger.transaction():
            journal.record(ev.Abandoned("op", "enough"))
            seals.seal(journal)
            world.home.ledger.on_commit(lambda: told.append("closed"))

    with pytest.raises(LedgerError, match="is in the ledger, but"):
        close()
    assert (world.state().abandoned.reason, world.home.ledger.last_seal()[0], told) == ("enough", 1, ["closed"])


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM meta WHERE key = 'version'",
        "UPDATE events SET line = 7",
        "UPDATE sqlite_master SET sql = 'CREATE ' || CAST(x'ff' AS TEXT) WHERE name = 'locks'",
    ],
)
def test_a_damaged_row_is_named_as_damage(world, edit):
    run = stopped_run(world).id
    world.home.ledger.close()
    with contextlib.closing(sqlite3.connect(world.home.address, isolation_level=None)) as database:
        database.executescript(f"PRAGMA writable_schema = ON; {edit}")
    with (
        pytest.raises(LedgerError, match="from a backup"),
        contextlib.closing(open_ledger(world.home.address)) as ledger,
    ):
        ledger.lines(run)


def test_flipped_bytes_never_give_a_traceback(world, monkeypatch, capsys):
    run = seals.seal(journal := stopped_run(world)) and journal.id
    world.home.ledger.close()
    whole, chance, codes = (world.home.path / "ledger.sqlite").read_bytes(), random.Random(1), set()
    used = [at for at, byte in enumerate(whole) if byte]
    monkeypatch.setenv("NBGATE_HOME", str(world.home.path))
    for number in range(effort.times(40)):
        damaged, path = bytearray(whole), world.root / f"{number}.sqlite"
        for at in chance.sample(used, 3):
            damaged[at] ^= 1 << chance.randrange(8)
        path.write_bytes(damaged)
        monkeypatch.setenv("NBGATE_LEDGER", str(path))
        codes |= {command(["status"]), command(["status", run])}
        assert "Traceback" not in (said := capsys.readouterr().err), said
    assert {0, 11, 20} <= codes
