"""A runner is suspended, and no step starts. A process that is suspended in a write keeps nobody from saying stop."""

import contextlib
import fcntl
import os
import pty
import select
import signal
import sqlite3
import sys
import termios
import time

import psutil
import pytest

from nbgate.core.model.records import StepStatus
from nbgate.ledger.moving import open_ledger
from nbgate.ledger.sqlite import SqliteLedger
from nbgate.runs import control, postponed, suspension
from nbgate.runs.journals import RunJournal
from support import books, newest
from support.engine import Sitting
from support.team import shorten_leases, use_ledger
from support.world import runs, until

WAITS = "import time\nwrite({0}, read())\nwhile not Path('go-' + {0}).exists():\n    time.sleep(0.02)"


def let_it_try():
    """A step that was going to start has started by now."""
    time.sleep(0.5)


def shell_in_a_terminal(world):
    """Return the keyboard of an interactive bash, which has job control."""
    keyboard, terminal = pty.openpty()
    world.cleanups.append(lambda: os.close(keyboard))
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    take_it = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    shell = world.start("bash", "--norc", "+o", "history", "-i", **ends, **take_it)
    world.cleanups.append(lambda: shell.send_signal(signal.SIGHUP))
    os.close(terminal)
    return keyboard, psutil.Process(shell.pid)


@pytest.mark.own_process
def test_after_ctrl_z_no_item_starts_and_after_fg_the_world_and_the_grant_are_read_again(world):
    items = books.step(WAITS.format("name"), "--each name in names")
    world.save([*books.head(), "names = ['a', 'b', 'c']", *items])
    keyboard, shell = shell_in_a_terminal(world)
    os.write(keyboard, b"nbgate run tune.ipynb --wait 2m </dev/null >said 2>&1\n")
    first = world.approve()
    until(lambda: world.effects)
    [runner] = shell.children()

    def finish_while_stopped(item):
        until(lambda: runner.status() == psutil.STATUS_STOPPED)
        (world.folder / f"go-{item}").touch()
        until(lambda: world.state().started[-1].status is StepStatus.VERIFIED)
        let_it_try()
        assert (world.effects[-1], item in world.state().started[-1].id) == (item, True)

    os.write(keyboard, b"\x1a")
    finish_while_stopped("a")
    world.configure(port=81)
    os.write(keyboard, b"fg\n")
    second = world.request(but=[first]).id
    assert (world.effects, len(world.state().drifts)) == (["a"], 1)

    world.approve(second)
    until(lambda: "b" in world.effects)
    runner.send_signal(signal.SIGTTOU)
    finish_while_stopped("b")
    world.decide("revoked", second, "enough")
    os.write(keyboard, b"fg\n")
    until(lambda: not runner.is_running())
    assert (world.effects, world.state().failure.code, world.verify().verdict) == (["a", "b"], "revoked", "authentic")


@pytest.mark.own_process
def test_a_run_that_waits_in_the_background_does_not_stop_to_ask(world):
    world.save([*books.head(), *books.FIRST, *books.SECOND])
    keyboard, shell = shell_in_a_terminal(world)
    screen = bytearray()

    def shows(words):
        while select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 65536))
        return words in screen

    os.write(keyboard, b"nbgate run tune.ipynb --wait 2m &\n")
    request = world.request().id
    [runner] = shell.children()
    until(lambda: shows(request[:6].encode()) or suspension.is_stopped(runner.pid))
    os.write(keyboard, b"sleep 0.5; touch slept\n: typed ahead for the shell\n")
    until((world.folder / "slept").exists)
    assert (suspension.is_stopped(runner.pid), shows(b"Approve?")) == (False, False)

    os.write(keyboard, b"fg\n")
    until(lambda: shows(b"Approve?"))
    os.write(keyboard, b"\x1a")
    until(lambda: shows(b"Stopped"))
    os.write(keyboard, b"bg\n")
    world.approve(request)
    until(lambda: shows(b"") and not runs(runner))
    assert world.effects == ["first", "second"]


@pytest.mark.own_process
def test_an_automatic_rollback_waits_for_a_papermill_that_is_stopped(world):
    fails = books.step(WAITS.format("'only'") + "\nraise ValueError('no')")
    world.save([*books.head("on_failure: rollback\n"), *fails])
    world.approve(world.run().json["request"])
    papermill = world.start("papermill", "tune.ipynb", "out.ipynb", "--engine", "nbgate")
    until(lambda: world.effects)
    papermill.send_signal(signal.SIGSTOP)
    world.cleanups.append(lambda: papermill.send_signal(signal.SIGCONT))
    (world.folder / "go-only").touch()
    until(lambda: world.state().undoes and world.state().grant)
    let_it_try()
    assert (world.effects, world.state().started) == (["only"], [])
    papermill.send_signal(signal.SIGCONT)
    assert (world.finish(papermill).code, world.effects) == (13, ["only", "undo only"])


def test_a_step_whose_look_was_followed_by_a_suspension_is_looked_at_again(world, monkeypatch):
    world.save([*newest.HEAD, *books.FIRST])
    world.approve(world.run().json["request"])
    record = RunJournal.record

    def stopped_in_the_reservation(journal, *events):
        record(journal, *events)
        if journal.state.started:
            world.configure(port=81)
            suspension.note_waking()

    monkeypatch.setattr(RunJournal, "record", stopped_in_the_reservation)
    assert (world.run().code, world.effects, world.events("reserved"), len(world.state().drifts)) == (12, [], [], 1)


@pytest.mark.parametrize(("command", "code"), [("freeze", "frozen"), ("revoke", "revoked"), ("pause", "paused")])
def test_a_locked_sqlite_file_keeps_nobody_from_stopping_the_next_step(world, monkeypatch, command, code):
    monkeypatch.setattr(postponed, "_WAIT_SECONDS", 0)
    world.save([*newest.HEAD, *books.FIRST, *books.SECOND])
    request, said = world.approve(world.run().json["request"]), []

    def say_stop_while_it_is_locked():
        subject = {"freeze": [], "revoke": [request], "pause": [world.state().id]}[command]
        with contextlib.closing(sqlite3.connect(world.home.address)) as suspended:
            suspended.execute("BEGIN IMMEDIATE")
            said.append(world.cli(command, *subject, "--reason", "incident"))

    world.meanwhile.append(say_stop_while_it_is_locked)
    done = world.run()
    assert (said[0].code, "no step starts before that" in said[0].err) == (0, True)
    assert (done.json["code"], world.effects, postponed.files(world.home)) == (code, ["first"], [])


def say_stop_in_the_next_commit(world, monkeypatch, command, request):
    """Have the kernel suspended where a reservation can no longer be undone, and someone say stop meanwhile."""
    monkeypatch.setattr(postponed, "_WAIT_SECONDS", 0)
    commit = SqliteLedger._commit

    def suspended(ledger):
        is_reservation = bool(ledger._checks)
        commit(ledger)
        if is_reservation:
            monkeypatch.setattr(SqliteLedger, "_commit", commit)
            subject = {"freeze": [], "revoke": [request], "pause": [world.state().id]}[command]
            with contextlib.closing(sqlite3.connect(world.home.address)) as lock:
                lock.execute("BEGIN IMMEDIATE")
                assert world.cli(command, *subject, "--reason", "incident").code == 0

    monkeypatch.setattr(SqliteLedger, "_commit", suspended)


@pytest.mark.parametrize("command", ["freeze", "revoke", "pause"])
def test_a_step_that_was_suspended_in_its_commit_does_not_run_after_a_stop(world, monkeypatch, command):
    world.save([*books.head("on_failure: rollback\n"), *books.FIRST])
    say_stop_in_the_next_commit(world, monkeypatch, command, world.approve(world.run().json["request"]))
    held = world.run().json
    assert (world.effects, "none of its code ran" in held["reason"]) == ([], True)
    world.cli("unfreeze", "--reason", "over")
    assert (world.approved("resume", held["run"]).code, world.effects) == (0, ["first"])


def test_nor_does_a_cell_outside_the_plan(world, monkeypatch):
    sitting = Sitting(world, books.ONE_STEP).run_each(books.head())
    say_stop_in_the_next_commit(world, monkeypatch, "freeze", "")
    failed = sitting.run("write('extra', read())")
    assert (world.effects, "none of its code ran" in failed.error.reason, world.state().deviating) == ([], True, False)


def test_a_postponed_freeze_is_recorded_once_and_can_be_lifted(world, monkeypatch):
    monkeypatch.setattr(postponed, "_WAIT_SECONDS", 0)
    world.save(books.ONE_STEP)
    world.approve(world.run().json["request"])
    with contextlib.closing(sqlite3.connect(world.home.address)) as suspended:
        suspended.execute("BEGIN IMMEDIATE")
        world.cli("freeze", "--reason", "incident")
        assert "waits in" in world.cli("pending").err
    [file] = postponed.files(world.home)
    kept = file.read_bytes()
    assert world.cli("unfreeze", "--reason", "over").code == 0
    file.write_bytes(b"torn")
    assert (file.name in world.run().json["reason"], world.effects) == (True, [])
    file.write_bytes(kept)  # As if it had outlived its commit.
    assert (world.run().code, world.effects) == (0, ["first"])


@pytest.mark.own_process
def test_ctrl_z_in_a_write_to_sqlite_takes_effect_after_the_commit(world):
    writes = (
        "import os, signal; from nbgate.runs.home import Home; ledger = Home().ledger\n"
        "with ledger.transaction(): os.kill(os.getpid(), signal.SIGTSTP); ledger.set_mark('m', 'committed')"
    )
    process = world.start(sys.executable, "-c", writes, process_group=0)
    world.cleanups.append(process.kill)
    until(lambda: suspension.is_stopped(process.pid))
    assert world.home.ledger.mark("m") == "committed"


def test_a_writer_that_stalls_on_postgresql_does_not_hold_up_a_freeze(world, postgres):
    use_ledger(world, postgres.database())
    shorten_leases(world, 12)
    with contextlib.closing(open_ledger(world.home.address)) as stalled, stalled.transaction():
        stalled.set_mark("m", "late")
        assert world.cli("freeze", "--reason", "incident").code == 0
        assert (control.current(world.home).frozen.reason, world.home.ledger.mark("m")) == ("incident", "")
    assert world.home.ledger.mark("m") == "late"
