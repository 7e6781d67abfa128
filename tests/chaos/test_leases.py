"""Seen from another machine, a busy executor lives and a frozen one is dead. One that wakes too late is ended."""

import os
import shutil
import signal
import time
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest

from nbgate.core.model import events as ev
from nbgate.ledger.sqlite import SqliteLedger
from nbgate.runs import fencing, leases, lifecycle, sentry, suspension
from nbgate.runs.heartbeat import Heartbeat
from nbgate.runs.journals import RunJournal
from support import books
from support.team import shorten_leases, use_ledger
from support.world import runs, until

LEASE = 3
# Only the first attempt waits. It holds the interpreter's lock until the pipe has a writer, and then sleeps in turns.
SLOW = """
import ctypes, os, subprocess, time
if not Path("kernel").exists():
    program = subprocess.Popen(["sh", "-c", "sleep 600; echo program >> effects.txt"], start_new_session=True)
    Path("kernel").write_text(f"{os.getpid()} {program.pid}")
    ctypes.PyDLL(None).open(b"pipe", os.O_RDONLY)
    Path("sleeping").touch()
    while not Path("go").exists():
        time.sleep(0.5)
    write("late", read())
write("first", {**read(), "workers": workers})
"""
CELLS = [*books.head(), f"%%step first --changes conf.workers{SLOW}", *books.FIRST[1:]]


@pytest.fixture
def elsewhere(monkeypatch):
    """Commands in this process take every executor for one on another machine."""
    monkeypatch.setattr(leases, "is_here", lambda _: False)


def in_the_step(world, address):
    """Return the runner, the kernel and the step's program, once the step holds the interpreter's lock."""
    use_ledger(world, address)
    shorten_leases(world, LEASE)
    world.save(CELLS)
    world.call("mkfifo", "pipe")
    runner = world.start("nbgate", "run", "tune.ipynb", "--json", "--wait", "2m", "-o", "old.ipynb")
    world.approve()
    pids = until(lambda: (world.folder / "kernel").exists() and (world.folder / "kernel").read_text())
    kernel, program = (psutil.Process(int(pid)) for pid in pids.split())
    family = [psutil.Process(runner.pid), *psutil.Process(runner.pid).children(recursive=True)]
    world.cleanups.append(lambda: [one.kill() for one in family if runs(one)])
    return runner, kernel, program


def freeze_the_machine(world, runner):
    (world.folder / "pipe").write_text("")
    until((world.folder / "sleeping").exists)
    family = [psutil.Process(runner.pid), *psutil.Process(runner.pid).children(recursive=True)]
    for process in family:
        process.suspend()
    return family


def wake(family):
    for process in family:
        if runs(process):
            process.resume()


@pytest.mark.kernel
@pytest.mark.usefixtures("elsewhere")
def test_a_busy_executor_lives_and_one_that_wakes_after_a_resume_is_ended(world, postgres):
    runner, kernel, program = in_the_step(world, postgres.database())
    ledger, run = world.home.ledger, world.state().id
    began = ledger.now().timestamp()
    until(lambda: ledger.lease(run).beat > began + LEASE, 30)
    assert (world.cli("status", run).code, world.state(run).stop) == (0, None)

    family = freeze_the_machine(world, runner)
    until(lambda: not leases.alive(ledger, run))
    archived = shutil.copy(world.cli("status", run, "--json").json["notebook"], world.root)
    resumed = world.approved("resume", run)
    assert (resumed.code, world.effects) == (0, ["first"])
    [grant] = world.state().grants.values()
    card = world.cli("show", grant.id).out
    assert ("may still be alive" in card, str(kernel.pid) in card) == (True, True)

    wake(family)
    assert (world.finish(runner).code, runs(kernel), runs(program), world.effects) == (13, False, False, ["first"])
    assert "it was killed in step first" in world.state(run).notes[-1].text
    assert "it was killed in step first" in (world.folder / "old.ipynb").read_text()
    for path in (archived, world.folder / "old.ipynb", world.record(run), resumed.json["notebook"]):
        assert world.verify(path).verdict == "authentic"
    assert (leases.silent_executor(ledger, run), world.cli("register", "--json").code) == (None, 0)


@pytest.mark.kernel
@pytest.mark.usefixtures("elsewhere")
def test_an_executor_that_slept_and_was_not_given_up_goes_on(world):
    runner, kernel, _ = in_the_step(world, world.home.address)
    ledger, run = world.home.ledger, world.state().id
    kernel.suspend()  # Its sentry is awake, and must not beat for it.
    until(lambda: not leases.alive(ledger, run))
    kernel.resume()
    until(lambda: leases.alive(ledger, run))
    assert not (world.folder / "sleeping").exists()  # Its system call was not broken off.
    (world.folder / "go").touch()
    (world.folder / "pipe").write_text("")
    world.finish(runner)
    assert (world.effects, world.state().failure) == (["late", "first"], None)


@pytest.mark.kernel
def test_an_executor_that_slept_and_cannot_reach_the_ledger_is_ended(world, restartable):
    runner, kernel, program = in_the_step(world, restartable.database())
    run, family = world.state().id, freeze_the_machine(world, runner)
    restartable.stop()
    time.sleep(LEASE / 2)
    wake(family)
    until(lambda: not (runs(kernel) or runs(program)), 20)
    world.finish(runner)
    restartable.start()
    assert (world.cli("status", run, "--json").json["status"], world.effects) == ("BLOCKED", [])
    assert "could not reach the ledger" in world.state(run).notes[-1].text


@pytest.mark.usefixtures("elsewhere")
def test_a_step_that_ends_after_its_run_was_given_up_is_on_the_record(world):
    world.save(books.TWO_STEPS)
    cards = []

    def give_it_up():
        run = world.state().id
        world.home.ledger._sql("UPDATE leases SET beat = 0")
        lifecycle.find(world.home, run)
        cards.append(world.cli("show", world.cli("rollback", run, "--json").json["request"]).out)
        cards.append(run)

    world.meanwhile.append(give_it_up)
    done = world.apply()
    card, run = cards
    assert (done.code, world.effects, "may still be alive" in card) == (13, ["first"], True)
    assert "step first went on to its end (ran, not verified)" in world.state(run).notes[-1].text
    assert (world.verify(world.record(run)).verdict, leases.silent_executor(world.home.ledger, run)) == (
        "authentic",
        None,
    )


@pytest.mark.usefixtures("elsewhere")
def test_a_step_that_was_given_up_just_after_its_reservation_does_not_run(world, monkeypatch):
    world.save(books.ONE_STEP)
    world.approve(world.run().json["request"])
    commit = SqliteLedger._commit

    def asleep(ledger):
        is_reservation = bool(ledger._checks)
        commit(ledger)
        if is_reservation:
            world.home.ledger._sql("UPDATE leases SET beat = 0")
            lifecycle.find(world.home, world.state().id)
            suspension.note_waking()

    with monkeypatch.context() as patched:
        patched.setattr(SqliteLedger, "_commit", asleep)
        world.run()
    run = world.state()
    assert (world.effects, leases.silent_executor(world.home.ledger, run.id)) == ([], None)
    assert ("none of its code ran" in run.notes[-1].text, world.verify().verdict) == (True, "authentic")
    assert (world.approved("resume", run.id).code, world.effects) == (0, ["first"])


@pytest.mark.parametrize("sleeps", ["as it starts", "just after an answer"])
def test_the_sentry_misses_no_sleep(world, monkeypatch, sleeps):
    monkeypatch.setenv("NBGATE_LEDGER", world.home.address)
    clock, processes = SimpleNamespace(now=100.0), mock.Mock()
    monkeypatch.setattr(sentry, "time", SimpleNamespace(time=lambda: clock.now, sleep=time.sleep))
    monkeypatch.setattr(sentry._SleepWatch, "_keep_ticking", lambda *_: None)
    monkeypatch.setattr(fencing, "StepProcesses", lambda *_: processes)

    def answered_and_then_asleep(**_):
        clock.now += 100
        return False

    watching = sentry.Sentry("R-1", os.getpid(), 60, since=0 if sleeps == "as it starts" else clock.now)
    watching._is_given_up = answered_and_then_asleep
    watching._listen = lambda _: setattr(watching, "_step", "first") or True  # It has not heard of the step yet.
    watching._keep_asking, watching._record_the_end = lambda: None, lambda **_: None
    if sleeps == "just after an answer":
        watching._round()
    assert not processes.kill.called
    watching._round()
    assert processes.kill.call_count == 1


def test_a_step_that_learns_that_it_was_stopped_waits_for_the_sentry(world):
    ledger, handler = world.home.ledger, signal.getsignal(signal.SIGCONT)
    world.cleanups.append(lambda: signal.signal(signal.SIGCONT, handler))
    shorten_leases(world, 3600)  # No beat is due in this test.
    leases.take(ledger, "R-1")
    first, heartbeat = ledger.lease("R-1").beat, Heartbeat(world.home, "R-1")
    world.cleanups.append(heartbeat.end)
    with heartbeat.guarding("first"):
        signal.raise_signal(signal.SIGCONT)
        assert ledger.lease("R-1").beat > first


def test_the_beats_go_on_if_the_sentry_cannot_start(world, monkeypatch):
    ledger = world.home.ledger
    shorten_leases(world, 1)
    leases.take(ledger, "R-1")
    first = ledger.lease("R-1").beat
    monkeypatch.setenv("PYTHONHOME", str(world.root))  # Python dies at once.
    heartbeat = Heartbeat(world.home, "R-1")
    world.cleanups.append(heartbeat.end)
    assert until(lambda: ledger.lease("R-1").beat > first, 10)


def test_the_card_has_no_warning_about_an_executor_that_was_seen_to_die(world, monkeypatch):
    world.save(books.TWO_STEPS)
    cards = []

    def find_it_dead():
        run = world.state().id
        with monkeypatch.context() as dead:
            dead.setattr(leases, "born", lambda _: None)
            lifecycle.find(world.home, run)
        assert RunJournal(world.home, run).state.failure.cause is ev.Cause.UNKNOWN
        cards.append(world.cli("show", world.cli("resume", run, "--json").json["request"]).out)

    world.meanwhile.append(find_it_dead)
    world.apply()
    assert ("Investigation" in cards[0], "alive" in cards[0]) == (True, False)
