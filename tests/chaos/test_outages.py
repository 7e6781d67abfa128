"""PostgreSQL restarts, or drops a connection, and the run goes on."""

import contextlib
import os
from types import SimpleNamespace

import psycopg
import pytest

from nbgate.core.errors import LedgerError
from nbgate.core.model import events as ev
from nbgate.ledger.moving import open_ledger
from nbgate.runs import lifecycle, polling
from nbgate.runs.journals import RunJournal
from support import books, simulator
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
        if statement == "COMMIT" and ledger.connections == 1:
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
    assert (notes(world), ledger.connections) == (["one", "two"], 2)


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
            lifecycle._commit_only_if_fresh(world.home, lambda: ledger.connections == 1)
            journal.record(ev.Noted("op", "reserved"))
            cut_off(ledger)

    with pytest.raises(lifecycle.LookAgain):
        reserve()
    assert notes(world) == []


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
