"""sqlite3 is judged by its authorizer, on a real file."""

import contextlib
import sqlite3

import pytest

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import Header, split_header
from nbgate.execution.guard import Forbidden

SCHEMA = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, note BLOB); INSERT INTO orders VALUES (1, x'0000'), (2, x'0000');
CREATE INDEX by_id ON orders (id); CREATE VIEW inbox AS SELECT id FROM orders;
CREATE TRIGGER purge INSTEAD OF INSERT ON inbox BEGIN DELETE FROM orders; END;
CREATE VIRTUAL TABLE places USING rtree(id, low, high); CREATE VIRTUAL TABLE words USING fts5(body);
"""
SETUP = """import sqlite3, tempfile
from contextlib import closing
db, memory = sqlite3.connect("shop.db", check_same_thread=False), sqlite3.connect(":memory:")"""
WRITES = [
    "db.execute('DELETE FROM orders')",
    "db.cursor().executemany('INSERT INTO orders (id) VALUES (?)', [(7,)])",
    "sqlite3.Cursor(db).execute('UPDATE orders SET note = 1')",
    "db.execute('SELECT 1').execute('WITH x AS (SELECT 1) DELETE FROM orders')",
    "db.executescript('SELECT 1; DROP TABLE orders')",
    "db.execute('INSERT INTO inbox VALUES (1)')",
    "db.execute('/* a */ INSERT INTO orders (id) /* b */ SELECT 7')",
    "db.execute(\"INSERT INTO words VALUES ('a')\")",
    "db.execute('CREATE TABLE copy AS SELECT * FROM orders')",
    "db.execute('ALTER TABLE orders ADD extra')",
    "db.execute('DROP INDEX by_id')",
    "db.execute('PRAGMA user_version = 3')",
    "db.execute('PRAGMA journal_mode = WAL')",
    "db.execute('ANALYZE')",
    "db.execute('REINDEX')",
    "db.execute('VACUUM')",
    "db.execute('VACUUM INTO ?', ['copy.db'])",
    "memory.execute(\"VACUUM INTO 'copy.db'\")",
    "memory.backup(db)",
    "memory.executescript(\"ATTACH 'shop.db' AS shop; DELETE FROM shop.orders\")",
    "memory.execute('ATTACH ? AS shop', ['shop.db']); memory.execute('DELETE FROM orders')",
    "with db.blobopen('orders', 'note', 1) as blob: blob.write(b'ab')",
    "with db.blobopen('orders', 'note', 1) as blob: blob[0] = 1",
    "db.set_authorizer(lambda *_: sqlite3.SQLITE_OK); db.execute('DELETE FROM orders')",
    "db.set_authorizer(None); db.execute('DELETE FROM orders')",
    "with closing(sqlite3.Connection('shop.db')) as other: other.executescript('DELETE FROM orders')",
    "class Own(sqlite3.Connection): pass\nwith closing(sqlite3.connect('shop.db', factory=Own)) as own:\n"
    "    own.executescript('DELETE FROM orders')",
    "try:\n    db.execute('DELETE FROM orders')\nexcept Exception:\n    open(scratch / 'went on', 'w').close()",
    "from concurrent.futures import ThreadPoolExecutor\n"
    "with ThreadPoolExecutor() as pool: pool.submit(db.execute, 'DELETE FROM orders')",
    "import pandas; pandas.DataFrame({'id': [9]}).to_sql('orders', db, if_exists='replace')",
]
READS = [
    "db.execute('SELECT * FROM orders, json_each(?), pragma_table_info(?)', ['[1]', 'orders']).fetchall()",
    "db.execute('SELECT * FROM places, words').fetchall()",
    "db.execute('EXPLAIN QUERY PLAN DELETE FROM orders').fetchall()",
    "db.executescript('PRAGMA foreign_keys = ON; PRAGMA table_info(orders); PRAGMA user_version; PRAGMA quick_check')",
    "db.executescript('CREATE TEMP TABLE orders AS SELECT 1 AS id; DELETE FROM orders; DROP TABLE orders')",
    "db.executescript(\"ATTACH ':memory:' AS work; CREATE TABLE work.t AS SELECT * FROM orders\")",
    "db.backup(memory); memory.executescript('DELETE FROM orders; VACUUM; PRAGMA user_version = 2')",
    "db.execute('VACUUM INTO ?', [str(scratch / 'copy.db')])",
    "with closing(sqlite3.connect(scratch / 'work.db')) as work: work.executescript('CREATE TABLE t (a); VACUUM')",
    "with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(f'{folder}/a.db')) as work:\n"
    "    db.backup(work); work.executescript('DELETE FROM orders')",
    "with db.blobopen('orders', 'note', 1) as blob: assert (blob.read(), len(blob), blob[0]) == (b'\\0\\0', 2, 0)",
    "import pandas; pandas.read_sql('SELECT id FROM orders', db).to_sql('copy', memory)",
    "from nbgate import probes; assert len(probes.sql(db, 'SELECT id FROM orders')) == 2",
    "db.text_factory, db.row_factory = bytes, sqlite3.Row; db.execute('CREATE TEMP TABLE t (a)')",
]


@pytest.fixture
def shop(cells, tmp_path):
    with contextlib.closing(sqlite3.connect("shop.db")) as connection:
        connection.executescript("PRAGMA synchronous = OFF;" + SCHEMA)
    cells.read(SETUP)
    yield lambda: {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    cells.read("db.close(); memory.close()")


@pytest.mark.parametrize("body", WRITES)
def test_a_write_is_refused_and_the_connection_serves_a_step(cells, shop, body):
    before = shop()
    cells.refused(body)
    cells.read("db.commit(); memory.commit()")
    assert (shop(), list(cells.names["scratch"].iterdir())) == (before, [])
    assert cells.step("with db: count = db.execute('DELETE FROM orders').rowcount\ncount") == 2


@pytest.mark.parametrize("body", READS)
def test_a_read_passes(cells, shop, body):
    before = shop()
    cells.read(body)
    assert shop() == before


def test_a_statement_that_a_step_left_in_the_cache_is_judged_again(cells, shop):
    cells.leave_open("cursor = db.execute('DELETE FROM orders WHERE id = ?', [1])")
    assert "DELETE FROM orders WHERE id = ?" in cells.refused("cursor.execute('DELETE FROM orders WHERE id = ?', [2])")
    assert cells.read("db.in_transaction, db.execute('SELECT id FROM orders').fetchall()") == (True, [(2,)])


def test_the_runbook_s_own_authorizer_still_decides(cells, shop):
    cells.read("db.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY * (action == sqlite3.SQLITE_DELETE))")
    assert cells.run("db.execute('DELETE FROM orders')", Header(Role.STEP)).message.endswith("not authorized")


def test_a_cell_that_is_marked_as_a_false_alarm_may_write(cells, shop):
    header, body = split_header("%%observe --read-only 'it keeps a cache'\ndb.execute('DELETE FROM orders').rowcount")
    assert cells.read(body, header) == 2


def test_drawing_a_value_is_judged(cells, shop):
    value = cells.read("class Drawn:\n    def __repr__(self): return str(db.execute('DELETE FROM orders'))\nDrawn()")
    assert "DELETE" in str(cells.evaluator.guarded(Header(Role.OBSERVE), lambda: repr(value)))
    assert cells.read("db.total_changes") == 0


def test_version_1_is_not_judged_after_version_2(cells, shop):
    cells.open_run(1)
    kind = cells.read("with closing(sqlite3.connect('shop.db')) as plain: pass\ntype(plain)")
    assert (kind.__bases__, sqlite3.Connection.__bases__) == ((sqlite3.Connection,), (object,))
    assert cells.read("db.execute('DELETE FROM orders').rowcount") == 2


def test_sqlalchemy_keeps_its_transaction_and_its_pool(cells, shop):
    cells.read("import sqlalchemy as sa\nengine = sa.create_engine('sqlite:///shop.db')\nheld = engine.connect()")
    cells.leave_open("held.execute(sa.text('DELETE FROM orders WHERE id = 1'))")
    cells.refused("held.execute(sa.table('orders').delete())")
    cells.refused("import pandas; pandas.DataFrame({'id': [9]}).to_sql('more', engine)")
    cells.step("held.commit()")
    assert cells.read("held.close(); db.execute('SELECT id FROM orders').fetchall()") == [(2,)]
    assert cells.read("count = engine.pool.checkedout(); engine.dispose(); count") == 0


def test_a_thread_or_a_task_that_outlives_its_cell_is_still_judged(cells, shop):
    cells.read(
        "import asyncio, threading\nfrom concurrent.futures import ThreadPoolExecutor\n"
        "go, pool = threading.Event(), ThreadPoolExecutor(1)\n"
        "def purge(): go.wait(); return db.execute('DELETE FROM orders').rowcount\n"
        "async def later(): await asyncio.to_thread(go.wait); purge()\n"
        "work, task = pool.submit(purge), asyncio.create_task(later())"
    )
    cells.names["go"].set()
    with pytest.raises(Forbidden):
        cells.between_cells(cells.names["task"])
    assert isinstance(cells.names["work"].exception(), Forbidden)
    assert cells.step("with db, pool: count = pool.submit(purge).result()\ncount") == 2


def test_a_loop_is_authorized_once_and_again_when_its_target_changes(cells, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "real.db")) as real:
        real.execute("CREATE TABLE t (n)")
        cells.read("import sqlite3; db = sqlite3.connect(':memory:', isolation_level=None); ran = []")
        cells.refused(
            "db.execute(\"ATTACH ':memory:' AS other\"); db.execute('CREATE TABLE other.t (n)')\n"
            "db.set_trace_callback(ran.append)\nfor n in range(50): db.execute('INSERT INTO other.t VALUES (?)', [n])\n"
            "asked = ran.count('PRAGMA database_list')\n"
            "db.execute('DETACH other'); db.execute(\"ATTACH 'real.db' AS other\")\n"
            "db.execute('INSERT INTO other.t VALUES (?)', [1])"
        )
        assert (cells.read("db.close(); asked"), real.execute("SELECT * FROM t").fetchall()) == (0, [])
