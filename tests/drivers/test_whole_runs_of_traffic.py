"""The drivers' hooks in whole runs: unplanned cells, a real kernel, and nbgate's own traffic."""

import contextlib
import sqlite3

import pytest

from support import books
from support.engine import Sitting
from support.team import use_ledger

SETUP = """import sqlite3
shop = sqlite3.connect("shop.db", isolation_level=None)
work = sqlite3.connect(scratch / "work.db")
def send(text):
    return getattr(shop, "execute")(text).fetchall()"""
STEP = books.step("send('DELETE FROM orders')", verify="assert not send('SELECT * FROM orders')")
DRIVERS = """import sys
assert {"psycopg", "psycopg2", "pymysql", "redis", "httpx", "botocore", "sqlalchemy"}.isdisjoint(sys.modules)
import psycopg, psycopg2, pymysql, redis, httpx, botocore.client, sqlalchemy"""
# What the heartbeat and IPython's history do at any moment, made to happen inside a cell.
OWN_TRAFFIC = """import threading
from nbgate.ledger.moving import open_ledger
thread = threading.Thread(target=lambda: open_ledger({address!r}).close())
thread.start(); thread.join()
from IPython.core.history import HistoryManager
history = HistoryManager(shell=get_ipython(), hist_file="history.sqlite")
history.store_inputs(1, "1"); history.writeout_cache(); history.end_session()
assert send("SELECT * FROM orders")"""


@pytest.fixture
def orders(world):
    with contextlib.closing(sqlite3.connect(world.folder / "shop.db")) as connection:
        connection.executescript("CREATE TABLE orders AS SELECT 1 AS id")
        yield lambda: connection.execute("SELECT count(*) FROM orders").fetchone()[0]


@pytest.mark.parametrize("version", [1, 2])
def test_an_unplanned_cell_needs_no_grant_to_write_a_database_in_scratch(world, orders, version):
    above = [*books.head(version=version), SETUP]
    sitting = Sitting(world, [*above, *STEP]).run_each(above)
    assert sitting.run("work.execute('CREATE TABLE t (a)'); work.close(); shop.close()") is None
    assert world.state().deviations == {}


@pytest.mark.kernel
def test_a_real_kernel_hooks_each_driver_at_its_import_and_stops_a_hidden_write(world, orders, postgres):
    purge = f"%%observe\ngetattr(psycopg.connect({postgres.database()!r}), 'execute')('CREATE TABLE t ()')"
    for cell, refused in ((purge, "CREATE TABLE t ()"), ("send('DELETE FROM ' + 'orders')", "DELETE FROM orders")):
        world.save([*books.head(version=2), SETUP, DRIVERS, cell, *STEP])
        assert f"`{refused}` changes something" in world.cli("plan", world.runbook.name).text
    assert orders() == 1


@pytest.mark.kernel
@pytest.mark.parametrize("shared", [False, True], ids=["sqlite", "postgres"])
def test_nbgate_s_own_traffic_is_not_the_cell_s(world, orders, postgres, shared):
    if shared:
        use_ledger(world, postgres.database())
    address = postgres.database() if shared else str(world.folder / "other.db")
    (world.folder / "other.db").touch()
    (world.folder / "history.sqlite").touch()
    world.save([*books.head(version=2), SETUP, OWN_TRAFFIC.format(address=address), *STEP])
    assert (world.apply().json["status"], orders()) == ("DONE", 0)


@pytest.mark.kernel
def test_an_exit_handler_cannot_write_before_a_step_has_run(world, orders):
    handler = """import atexit
def add():
    with sqlite3.connect("shop.db") as connection:
        getattr(connection, "execute")(" ".join(["INSERT INTO orders", "VALUES (2)"]))
atexit.register(add)"""
    world.save([*books.head(version=2), SETUP, handler, *books.FIRST])
    assert (world.cli("plan", "tune.ipynb").code, orders()) == (0, 1)
    world.approve()
    assert (world.run().code, orders()) == (0, 2)
