"""PyMySQL against a real MariaDB."""

import pymysql
import pytest

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import Header
from support.servers import mariadb_server

pytestmark = pytest.mark.service

SCHEMA = [
    "DROP DATABASE IF EXISTS shop",
    "CREATE DATABASE shop",
    "USE shop",
    "CREATE TABLE orders AS SELECT 1 AS id UNION SELECT 2",
    "CREATE FUNCTION clear_out() RETURNS int BEGIN DELETE FROM orders; RETURN 1; END",
    "CREATE PROCEDURE tidy() DELETE FROM orders",
]
CONNECT = """import pymysql
db = pymysql.connect(host="127.0.0.1", port=port, user="root", database="shop", autocommit=autocommit,
    client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS)
cur = db.cursor()"""
WRITES = [
    "cur.execute('DELETE FROM orders')",
    "cur.executemany('INSERT INTO orders VALUES (%s)', [(3,), (4,)])",
    "db.query(b'TRUNCATE orders')",
    "cur.callproc('tidy')",
    "cur.execute('START TRANSACTION; SELECT clear_out(); COMMIT'); cur.nextset(); cur.nextset()",
    "cur.execute('SELECT clear_out()')",
    "cur.execute('SET @n = clear_out()')",
    "cur.execute('SELECT 1; SELECT clear_out()'); cur.nextset()",
    "db.cursor(pymysql.cursors.SSCursor).execute('SELECT clear_out()')",
    "db.begin(); cur.execute('SELECT clear_out()')",
    "db.begin(); cur.execute('BACKUP LOCK orders')",
    "cur.execute('CREATE TEMPORARY TABLE gone AS SELECT clear_out()')",
    "try: cur.execute('CREATE TEMPORARY TABLE orders AS SELECT nonsense')\nexcept pymysql.Error: pass\n"
    "cur.execute('DROP TABLE orders')",
    "cur.execute('CREATE TEMPORARY TABLE orders (id int)'); db.close(); db.connect(); cur.execute('DROP TABLE orders')",
]
READS = [
    "assert cur.execute('SELECT id FROM orders WHERE id = %s', [1]) == 1 and cur.fetchall() == ((1,),)",
    "cur.execute('SELECT * FROM orders'); cur.execute('CREATE TEMPORARY TABLE t AS SELECT * FROM orders')\n"
    "cur.execute('INSERT INTO t VALUES (3)'); assert cur.execute('DELETE FROM t') == 3; cur.execute('DROP TABLE t')",
    "cur.execute('SELECT * FROM orders'); assert cur.execute('SELECT * FROM orders FOR UPDATE') == 2",
    "cur.execute('SELECT 1; SELECT 2'); cur.nextset(); assert cur.fetchall() == ((2,),)",
    "with db.cursor(pymysql.cursors.SSCursor) as rows: rows.execute('SELECT 1'); assert list(rows) == [(1,)]",
    "with db.cursor(pymysql.cursors.SSCursor) as rows: rows.execute('SELECT 1')\ndb.begin()",
    "db.begin(); cur.execute('SELECT id FROM orders'); assert cur.fetchall() == ((1,), (2,))",
    "cur.execute('SELECT 1'); cur.execute('SET TRANSACTION ISOLATION LEVEL READ COMMITTED')",
    "assert cur.execute('EXPLAIN DELETE FROM orders') and cur.execute('EXPLAIN UPDATE orders SET id = 0')",
    "cur.execute(\"SHOW VARIABLES LIKE 'tx_read_only'\"); assert cur.fetchone()[1] == 'OFF'",
    "cur.execute('SELECT @@tx_read_only'); assert cur.fetchone() == (0,)",
    "cur.execute('SELECT SQL_CALC_FOUND_ROWS * FROM orders LIMIT 1'); cur.execute('SELECT FOUND_ROWS()')\n"
    "assert cur.fetchone() == (2,)",
    "from nbgate import probes; assert len(probes.sql(db, 'SELECT id FROM orders')) == 2",
]


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with mariadb_server(tmp_path_factory.mktemp("mariadb")) as number:
        yield number


@pytest.fixture(params=[False, True], ids=["transactions", "autocommit"])
def ids(request, cells, port):
    with pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True) as connection:
        cursor = connection.cursor()
        for statement in SCHEMA:
            cursor.execute(statement)
        cells.names.update(port=port, autocommit=request.param)
        cells.read(CONNECT)
        yield lambda: (cursor.execute("SELECT id FROM orders"), [number for (number,) in cursor])[1]
        cells.read("db.close()")


@pytest.mark.parametrize("body", [*WRITES, *READS])
def test_writes_are_refused_reads_pass_and_a_step_may_then_write(cells, ids, body):
    (cells.refused if body in WRITES else cells.read)(body)
    cells.step("cur.execute('INSERT INTO orders VALUES (9)'); db.commit()")
    assert ids() == [1, 2, 9]


def test_a_step_s_open_transaction_outlasts_refusals(cells, ids):
    cells.leave_open("db.begin(); cur.execute('INSERT INTO orders VALUES (3)')")
    undone = cells.refused("cur.execute('SELECT clear_out()')")
    assert ("rolled back" in undone, "did not run" in undone) == (True, False)
    assert "hunter2" not in cells.refused("cur.execute('DELETE FROM orders WHERE id = %s', ['hunter2'])")
    assert (cells.read("cur.execute('SELECT * FROM orders')"), ids()) == (3, [1, 2])
    cells.step("db.commit()")
    assert ids() == [1, 2, 3]


def test_a_step_s_table_lock_outlasts_reads_and_refusals(cells, ids):
    cells.step("cur.execute('LOCK TABLES orders WRITE'); db.commit()")
    cells.read("cur.execute('SELECT * FROM orders')")
    cells.refused("cur.execute('SELECT clear_out()')")
    cells.read("cur.execute('SELECT * FROM orders FOR UPDATE')")
    cells.refused("cur.execute('SELECT clear_out() FROM DUAL FOR UPDATE')")
    assert cells.read("cur.execute('SHOW OPEN TABLES FROM shop WHERE In_use')") == 1
    assert cells.read("db.get_autocommit()") == cells.names["autocommit"]
    cells.step("cur.execute('INSERT INTO orders VALUES (3)'); db.commit(); cur.execute('UNLOCK TABLES')")
    assert ids() == [1, 2, 3]


def test_a_read_leaves_no_transaction_open_that_would_not_be(cells, ids):
    cells.read("cur.execute('SELECT * FROM orders')")
    assert "1054" in cells.run("cur.execute('SELECT nonsense FROM orders')", Header(Role.OBSERVE)).message
    assert cells.read("db.ping(False); db.server_status & 1") == (not cells.names["autocommit"])
    cells.open_run(1)
    cells.read("cur.execute('DELETE FROM orders'); db.commit()")
    assert ids() == []


def test_a_step_is_refused_only_what_is_denied(cells, ids):
    assert "drop-database" in cells.refused("cur.execute('DROP SCHEMA shop')", Role.STEP)
    assert ids() == [1, 2]


def test_sqlalchemy_and_pandas(cells, ids):
    cells.read(
        "import pandas, sqlalchemy as sa; engine = sa.create_engine(f'mysql+pymysql://root@127.0.0.1:{port}/shop')\n"
        "frame = pandas.read_sql('orders', engine); held = engine.connect()"
    )
    cells.refused("held.execute(sa.select(sa.func.clear_out()))")
    cells.refused("frame.to_sql('orders', engine, if_exists='append', index=False)")
    assert ids() == [1, 2]
    cells.step("frame.to_sql('orders', held, if_exists='append', index=False); held.commit()")
    cells.read("held.close(); engine.dispose()")
    assert ids() == [1, 2, 1, 2]
