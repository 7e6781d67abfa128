import sqlite3

import pytest

from nbgate.core import events as ev
from nbgate.core.errors import BadInput, LedgerError, RuleBroken
from nbgate.ledger.sqlite import SqliteLedger
from nbgate.runs.journals import RunJournal
from support import simulator


def test_a_failed_transaction_leaves_neither_rows_nor_state(world):
    journal = RunJournal(world.home, "R-1")
    journal.record(simulator.opened())
    with pytest.raises(RuleBroken):
        journal.record(ev.Noted("op", "kept?"), ev.Passed(5))
    assert (journal.state.notes, len(world.home.ledger.lines("R-1"))) == ([], 1)


def test_two_writers_extend_one_chain(world):
    one, other = RunJournal(world.home, "R-1"), RunJournal(world.home, "R-1")
    one.record(simulator.opened())
    other.record(ev.Noted("op", "a"))
    one.record(ev.Noted("op", "b"))
    assert [note.text for note in RunJournal(world.home, "R-1").state.notes] == ["a", "b"]


def test_a_prefix_must_be_unique(world):
    ledger = world.home.ledger
    for run in ("R-ab12", "R-ab34"):
        ledger.add_run(run, run)
    assert ledger.resolve("r-AB1", "run") == "R-ab12"
    with pytest.raises(BadInput, match="ambiguous"):
        ledger.resolve("R-ab", "run")


def test_the_ledger_and_the_key_are_private_and_commits_are_synced(world):
    assert world.home.ledger._sql("PRAGMA synchronous") == [(2,)]
    assert world.home.key
    assert {(world.home.path / name).stat().st_mode & 0o777 for name in ("ledger.sqlite", "runner_key")} == {0o600}


def test_a_newer_format_is_refused(tmp_path):
    SqliteLedger(tmp_path / "ledger").close()
    database = sqlite3.connect(tmp_path / "ledger")
    database.executescript("UPDATE meta SET value = '99' WHERE key = 'version'")
    database.close()
    with pytest.raises(LedgerError, match="needs a newer nbgate"):
        SqliteLedger(tmp_path / "ledger")
