"""A full disk, a read-only folder, a corrupt or locked ledger, a clock set back: a clear error, and no step."""

import contextlib
import ctypes
import os
import resource
import shutil
import sqlite3
import sys
from datetime import timedelta

import psutil
import pytest

from nbgate.core.model import events as ev
from nbgate.ledger.sqlite import SqliteLedger
from nbgate.runs.journals import RunJournal
from support import books, newest
from support.team import use_ledger
from support.world import COVERAGE_VARIABLE, World, runs, until

pytestmark = pytest.mark.own_process

HELD = [*newest.HEAD, books.FIRST[0] + "\nwhile not Path('go').exists():\n    __import__('time').sleep(0.02)"]
HELD += [*books.FIRST[1:], *books.SECOND]
_LATE = "import runpy, nbgate.headless.kernel_driver as k; k._FOLLOW_SECONDS = 999; "
_LATE += "runpy.run_module('nbgate', {}, '__main__')"
UNWATCHING = (sys.executable, "-c", _LATE)
linux = pytest.mark.skipif(not psutil.LINUX, reason="only Linux sets the limits of another process")


@pytest.fixture(scope="module")
def granted(tmp_path_factory):
    with contextlib.closing(World(tmp_path_factory.mktemp("granted"))) as world:
        world.save(HELD)
        world.approve(world.run().json["request"])
    return world


@pytest.fixture
def world(world, granted):
    """With a live grant for two steps, so that only the fault holds them back. The first waits for the file `go`."""
    shutil.copytree(granted.home.path, world.home.path)
    world.save(HELD)
    (world.folder / "go").touch()
    world.env.pop(COVERAGE_VARIABLE, None)  # On a full disk, coverage could not save its data either.
    return world


def run(world, *arguments, **options):
    return world.cli("run", "tune.ipynb", "--json", *arguments, **options)


def in_the_first_step(world, command=("nbgate",)):
    (world.folder / "go").unlink()
    process = world.start(*command, "run", "tune.ipynb", "--json")
    until(lambda: world.effects or process.poll() is not None)
    return process


def go_on(world, process):
    (world.folder / "go").touch()
    return world.finish(process)


def assert_clear(done, code, words):
    assert "Traceback" not in done.text, done.text
    assert "fault in nbgate" not in done.text
    assert words in done.json["reason"]
    assert done.code == code


def no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def fill_the_disk(process):
    for one in (psutil.Process(process.pid), *psutil.Process(process.pid).children()):
        one.rlimit(psutil.RLIMIT_FSIZE, (0, 0))


def heed_modes():
    """For a child of root: give up the capability that lets it write in any folder."""
    drop_from_bounding_set, dac_override = 24, 1
    if os.geteuid() == 0 and ctypes.CDLL(None).prctl(drop_from_bounding_set, ctypes.c_ulong(dac_override)):
        raise OSError("This root cannot give up CAP_DAC_OVERRIDE.")


def test_on_a_full_disk_nothing_starts(world):
    assert_clear(run(world, preexec_fn=no_room), 11, "disk is full")
    assert world.effects == []


def test_on_a_full_disk_nothing_starts_with_the_ledger_elsewhere(world, postgres):
    use_ledger(world, postgres.database())
    assert_clear(run(world, preexec_fn=no_room), 11, "temporary")


@linux
def test_a_disk_that_fills_during_a_step_stops_the_next(world):
    process = in_the_first_step(world)
    fill_the_disk(process)
    done = go_on(world, process)
    assert "Traceback" not in done.text, done.text
    assert "is kept" not in done.text
    assert (done.code, "disk is full" in done.json["reason"], world.effects) == (13, True, ["first"])
    status = world.cli("status", world.state().id, "--json").json
    assert (status["status"], "outcome is unknown" in status["reason"]) == ("BLOCKED", True)
    assert world.verify(status["notebook"]).verdict == "authentic"


@pytest.mark.parametrize(
    ("folder", "code", "words"),
    [("home", 11, "be writable"), ("home/runs", 11, "Permission denied"), ("records", 2, "not a writable folder")],
)
def test_with_a_read_only_folder_nothing_starts(world, folder, code, words):
    (world.root / "records").mkdir()
    (world.root / folder).chmod(0o500)
    world.cleanups.append(lambda: (world.root / folder).chmod(0o700))
    assert_clear(run(world, "-o", "../records/out.ipynb", preexec_fn=heed_modes), code, words)
    assert world.effects == []


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"not a database" * 9 + data, lambda data: data[:8192], lambda data: data[:4096].ljust(len(data))],
    ids=["its header", "its end", "its pages"],
)
def test_with_a_corrupt_ledger_nothing_starts(world, damage):
    path = world.home.path / "ledger.sqlite"
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert_clear(run(world), 11, "from a backup")
    assert (world.effects, path.read_bytes() == damaged) == ([], True)


def test_with_a_corrupt_grant_nothing_starts(world):
    with contextlib.closing(sqlite3.connect(world.home.address)) as database, database:
        database.execute("UPDATE events SET line = replace(line, 'workers', 'w0rkers') WHERE journal LIKE 'P-%'")
    assert_clear(run(world), 11, "was changed")
    assert world.effects == []


def test_a_ledger_at_rest_is_one_file(world):
    assert run(world).code == 0
    assert [path.name for path in world.home.path.glob("ledger*")] == ["ledger.sqlite"]


def test_a_grant_stays_spent_when_a_crash_is_followed_by_the_loss_of_the_log(world):
    runner = psutil.Process(in_the_first_step(world).pid)
    family = [runner, *runner.children()]
    for action in (psutil.Process.suspend, psutil.Process.kill):  # So that none of them closes the ledger.
        for process in family:
            action(process)
    until(lambda: not any(map(runs, family)))
    (world.home.path / "ledger.sqlite-wal").unlink()
    (world.folder / "go").touch()
    assert_clear(run(world), 11, "is unresolved")
    assert world.effects == ["first"]


def test_doctor_finds_a_ledger_that_takes_no_write(world):
    (world.home.path / "ledger.sqlite").chmod(0o400)
    done = world.cli("doctor", preexec_fn=heed_modes)
    assert (done.code, "FAIL  ledger" in done.out) == (2, True)


def test_doctor_finds_damage_in_a_table_that_it_has_no_use_for(world):
    with contextlib.closing(sqlite3.connect(world.home.address)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'seals'").fetchone()
    with (world.home.path / "ledger.sqlite").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    done = world.cli("doctor")
    assert (done.code, "from a backup" in done.out, "Next: nbgate doctor" in done.out) == (2, True, False)


def test_a_ledger_that_was_emptied_is_pointed_out(world):
    assert "does not know" not in world.cli("doctor").out
    (world.home.path / "ledger.sqlite").write_bytes(b"")
    for command in ("status", "doctor"):
        assert "runs that this ledger does not know (1, such as R-" in world.cli(command).out
    assert (run(world).code, world.effects) == (10, [])


@pytest.mark.parametrize("command", [("nbgate",), UNWATCHING], ids=["watched", "before the runner has seen the run"])
def test_an_older_ledger_put_back_during_a_step_stops_the_next(world, command):
    older = shutil.copy(world.home.address, world.root)
    process = in_the_first_step(world, command)
    with (
        contextlib.closing(sqlite3.connect(older)) as old,
        contextlib.closing(sqlite3.connect(world.home.address)) as new,
    ):
        old.backup(new)
    assert_clear(go_on(world, process), 13, "older copy")
    assert world.effects == ["first"]


def test_with_a_locked_ledger_nothing_starts(world):
    with contextlib.closing(sqlite3.connect(world.home.address)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert_clear(run(world), 11, "database is locked")
    assert world.effects == []


def test_a_clock_set_back_between_two_steps_stops_the_second(world, monkeypatch):
    process = in_the_first_step(world)
    with monkeypatch.context() as earlier:  # An event from when the clock was two hours ahead of now.
        earlier.setattr(SqliteLedger, "now", lambda self, now=SqliteLedger.now: now(self) + timedelta(hours=2))
        RunJournal(world.home, world.state().id).record(ev.Noted("op", "before the clock was set back"))
    assert_clear(go_on(world, process), 11, "set back")
    assert (world.effects, world.verify().verdict) == (["first"], "authentic")
