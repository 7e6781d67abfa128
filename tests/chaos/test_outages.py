"""PostgreSQL restarts, or drops a connection, and the run goes on."""

import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import psycopg
import pytest

from nbgate.core.errors import LedgerError
from nbgate.core.model import events as ev
from nbgate.engine.approval.flow import Approvable
from nbgate.engine.approval.planned import PlannedSteps
from nbgate.ledger.moving import open_ledger
from nbgate.runs import lifecycle, polling
from nbgate.runs.journals import RunJournal
from nbgate.runs.sentry import Sentry
from support import books, simulator
from support.screens import Pty
from support.servers import free_ports, listening, serving
from support.team import shorten_leases, use_ledger
from support.world import until

SAID = "does not answer"
HELD = books.FIRST[0] + "\n!until test -e go; do sleep 0.05; done\nPath('ended').touch()"


@pytest.mark.own_process
def test_each_wait_and_a_step_ride_out_a_restart(world, restartable):
    use_ledger(world, restartable.database())
    shorten_leases(world, 24)
    world.save([*books.head(), HELD, *books.FIRST[1:], "%%manual told\nTell them.", *books.SECOND])
    said = world.root / "said"
    with said.open("w") as file:
        runner = world.start("nbgate", "run", "tune.ipynb", "--wait", "10m", stderr=file)

    def restart(number, meanwhile=lambda: True):
        restartable.stop()
        until(lambda: said.read_text().count(SAID) == number and meanwhile())
        restartable.start()

    request = world.request().id
    restart(1)
    world.approve(request)
    until(lambda: world.effects and "started" in said.read_text())
    run = world.state().id
    restart(2, lambda: (world.folder / "go").touch() or (world.folder / "ended").exists())
    until(lambda: "attest" in said.read_text())
    restart(3)
    restarted = world.home.ledger.now().timestamp()
    until(lambda: world.home.ledger.lease(run).beat > restarted)
    assert world.cli("attest", run, "told").code == 0
    until(lambda: world.approve_all() or runner.poll() is not None)
    assert (runner.returncode, world.effects, said.read_text().count(SAID)) == (0, ["first", "second"], 3)
    assert (len(world.events("shellran")), world.verify().verdict) == (1, "authentic")


@pytest.mark.own_process
def test_an_answer_that_is_lost_in_an_outage_is_asked_for_again(world, restartable):
    use_ledger(world, restartable.database())
    shorten_leases(world, 1)
    world.save(books.ONE_STEP)
    terminal = Pty(world)
    runner = terminal.start("run", "tune.ipynb")

    def times(words):
        return "".join(terminal.look()).count(words)

    until(lambda: times("Approve?"))
    restartable.stop()
    until(lambda: times(SAID))
    terminal.type("yes\n")
    until(lambda: times("refused"))
    restartable.start()
    until(lambda: times("Approve?") == 2, 20)
    assert world.effects == []
    terminal.type("yes\n")
    until(lambda: terminal.look() and runner.poll() is not None)
    assert (runner.returncode, world.effects) == (0, ["first"])


def test_a_wait_in_a_notebook_rides_out_a_restart(world, restartable, opened):
    use_ledger(world, restartable.database())
    kernel = opened(books.ONE_STEP)
    sent, request = kernel.send(books.FIRST[0]), world.request().id
    kernel.until(lambda: request[:6] in sent.text)
    restartable.stop()
    kernel.until(lambda: SAID in sent.text)
    restartable.start()
    world.approve(request)
    kernel.until(lambda: sent.reply and sent.idle)
    assert (sent.status, world.effects, sent.text.count(SAID)) == ("ok", ["first"], 1)

    kernel.run("%nbgate pause")
    sent, request = kernel.send("%nbgate rollback"), world.request().id
    kernel.until(lambda: kernel.button("Approve"))
    restartable.stop()
    kernel.until(lambda: kernel.shows(SAID))
    restartable.start()
    kernel.click("Approve")
    kernel.until(lambda: sent.reply and sent.idle)
    assert (sent.status, world.effects) == ("ok", ["first", "undo first"])


@pytest.mark.kernel
def test_runs_work_behind_a_pooler_that_shares_its_sessions(world, postgres):
    direct, (port,) = postgres.database(), free_ports(1)
    settings = f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
    settings += "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    settings += "user = nobody\n" if os.geteuid() == 0 else ""
    databases = f"* = host=127.0.0.1 port={postgres.port} user=nbgate\n"
    (world.root / "pooler.ini").write_text(f"[databases]\n{databases}[pgbouncer]\n{settings}")
    with serving(world.root, "pgbouncer", "pooler.ini", ready=lambda: listening(port)):
        use_ledger(world, direct.replace(f":{postgres.port}/", f":{port}/"))
        world.save(books.TWO_STEPS)
        assert (world.apply().code, world.effects) == (0, ["first", "second"])
        assert world.home.ledger._one("SHOW lock_timeout") == "0"  # Nothing is left for the session's next user.


@pytest.fixture
def journal(world, postgres):
    use_ledger(world, postgres.database())
    made = RunJournal(world.home, simulator.RUN)
    made.record(simulator.opened())
    return made


def cut_off(ledger):
    with psycopg.connect(**ledger._settings) as other:
        other.execute("SELECT pg_terminate_backend(%s, 10000)", [ledger._db.info.backend_pid])


def notes(world):
    return [note.text for note in RunJournal(world.home, simulator.RUN).state.notes]


@pytest.mark.parametrize("when", ["in the middle", "before the commit", "after the commit"])
def test_a_write_whose_connection_is_lost_is_made_exactly_once(world, journal, monkeypatch, when):
    ledger, execute = world.home.ledger, world.home.ledger._execute

    def lose_the_answer(statement, *values):
        rows = execute(statement, *values)
        if statement == "COMMIT" and not ledger.outages:
            cut_off(ledger)
            execute("SELECT 1")
        return rows

    if when == "after the commit":
        monkeypatch.setattr(ledger, "_execute", lose_the_answer)
    with ledger.transaction():
        journal.record(ev.Noted("op", "one"))
        if when == "in the middle":
            cut_off(ledger)
        journal.record(ev.Noted("op", "two"))
        if when == "before the commit":
            cut_off(ledger)
    assert (notes(world), ledger.outages) == (["one", "two"], 1)


def test_a_lost_write_is_not_made_again_if_what_it_read_has_changed(world, journal):
    ledger = world.home.ledger

    def take_the_lock_if_free():
        with ledger.transaction():
            assert not ledger.lock_holder("db")
            journal.record(ev.Noted("op", "I have the lock"))
            cut_off(ledger)
            with contextlib.closing(open_ledger(world.home.address)) as other:
                other.take_locks(["db"], "R-2")
            ledger.take_locks(["db"], "R-1")

    with pytest.raises(LedgerError, match="others have written since"):
        take_the_lock_if_free()
    assert (notes(world), ledger.lock_holder("db")) == ([], "R-2")


def test_a_lost_reservation_is_not_made_on_the_look_from_before_the_outage(world, journal):
    ledger = world.home.ledger

    def reserve():
        with ledger.transaction():
            lifecycle._commit_only_if_fresh(world.home, lambda: not ledger.outages)
            journal.record(ev.Noted("op", "reserved"))
            cut_off(ledger)

    with pytest.raises(lifecycle.LookAgain):
        reserve()
    assert notes(world) == []


def test_a_look_that_outlasts_an_idle_connection_still_counts(world, journal):
    """A proxy, or the server's idle_session_timeout, may end the connection during every slow snapshot."""
    ledger = world.home.ledger
    subject = PlannedSteps.__new__(PlannedSteps)
    Approvable.__init__(subject, SimpleNamespace(home=world.home))
    cut_off(ledger)
    journal.record(ev.Noted("op", "looked"))
    assert (notes(world), subject.look_is_fresh()) == (["looked"], True)
    with ledger.transaction():
        cut_off(ledger)
    assert not subject.look_is_fresh()


def test_after_a_sleep_the_sentry_does_not_wait_on_its_old_connection(world, journal, monkeypatch):
    monkeypatch.setenv("NBGATE_LEDGER", world.home.address)
    sentry = Sentry(journal.id, os.getpid(), 60, time.time())
    assert sentry._is_given_up(beat=True) is False
    world.cleanups.append(sentry._ledger.close)
    backend = psutil.Process(sentry._ledger._db.info.backend_pid)
    backend.suspend()
    with ThreadPoolExecutor(1) as pool:
        try:
            assert pool.submit(sentry._keep_asking).result(20) is False
        finally:
            backend.resume()


def test_a_quiet_wait_costs_one_statement_a_second_and_still_sees_news(world, journal, monkeypatch):
    clock, ledger = SimpleNamespace(now=100.0), world.home.ledger
    monkeypatch.setattr(polling, "time", SimpleNamespace(monotonic=lambda: clock.now))
    poller, looks = polling.Poller(ledger), []
    while clock.now < 160:
        looks.append(poller.has_news(journal.id))
        clock.now += poller.pause
    assert (len(looks) < 90, looks.count(True) <= 7, poller.pause) == (True, True, 1)
    journal.record(ev.Noted("op", "news"))
    assert (poller.has_news(journal.id), poller.pause) == (True, 0.1)
