"""SQLite's log and its index, while a cell reads or removes the ledger's files."""

import contextlib
import shutil
import sys
from contextlib import closing

import psutil
import pytest

from nbgate.core.errors import LedgerError
from nbgate.ledger.moving import open_ledger
from nbgate.ledger.sqlite import SqliteLedger

pytestmark = pytest.mark.own_process
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a lock does not outlast a copy")

OTHER_PROCESS = """
import sys
from nbgate.ledger.moving import open_ledger
with (ledger := open_ledger(sys.argv[1])).transaction():
    print(ledger.mark("mine"), end="")
    ledger.set_mark("theirs", "revoked")
"""
IS_ALONE = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 128)"


def mark(ledger, value):
    with ledger.transaction():
        ledger.set_mark("mine", value)


def seen_by_another(world):
    done = world.call(sys.executable, "-c", OTHER_PROCESS, world.home.address)
    assert done.code == 0, done.err
    return done.out


@on_linux
def test_a_process_that_copies_its_ledger_still_shares_it_with_the_others(world):
    mark(ledger := world.home.ledger, "before")
    open_ledger(world.home.address).close()
    shutil.copytree(world.home.path, world.root / "backup")
    assert "BlockingIOError" in world.call(sys.executable, "-c", IS_ALONE, f"{world.home.address}-shm").err
    assert (seen_by_another(world), ledger.mark("theirs")) == ("before", "revoked")
    mark(ledger, "after")
    assert seen_by_another(world) == "after"


def test_the_last_to_close_leaves_one_file_and_no_descriptor(world):
    for ledger in [open_ledger(world.home.address) for _ in range(2)]:
        mark(ledger, "written")
        ledger.close()
    assert [path.name for path in world.home.path.iterdir()] == ["ledger.sqlite"]
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(world.home.address)]


@pytest.mark.parametrize("name", ["ledger.sqlite", "ledger.sqlite-wal", "ledger.sqlite-shm"])
@pytest.mark.parametrize("replaced", [False, True], ids=["removed", "replaced"])
def test_nothing_is_written_to_a_file_that_others_cannot_see(world, name, replaced):
    mark(ledger := world.home.ledger, "before")
    (world.home.path / name).unlink()
    if replaced:
        (world.home.path / name).touch()
    with pytest.raises(LedgerError, match=f"{name} was removed or replaced"):
        mark(ledger, "after")
    assert ledger.mark("mine") == "before"


@on_linux
def test_a_log_that_was_removed_is_never_folded_over_what_others_wrote_since(world):
    mark(ledger := world.home.ledger, "before")
    ledger.checkpoint()
    mark(ledger, "in the removed log")
    for path in world.home.path.glob("ledger.sqlite-*"):
        path.unlink()
    world.call(sys.executable, "-c", OTHER_PROCESS + "ledger.checkpoint()", world.home.address)
    ledger.checkpoint()
    ledger.close()
    with contextlib.closing(open_ledger(world.home.address)) as again:
        assert (again.mark("mine"), again.mark("theirs")) == ("before", "revoked")


def test_each_commit_is_synced(tmp_path):
    with closing(SqliteLedger(tmp_path / "ledger.sqlite")) as ledger:
        assert ledger._one("PRAGMA synchronous") == 2  # FULL
