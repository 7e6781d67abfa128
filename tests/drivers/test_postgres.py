"""psycopg 2 and 3 against a real PostgreSQL."""

import psycopg
import pytest

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import Header

SCHEMA = """
CREATE TABLE orders (id int, note text); INSERT INTO orders VALUES (1, 'a'), (2, 'b');
CREATE FUNCTION purge() RETURNS int LANGUAGE sql AS 'DELETE FROM orders; SELECT 1';
SELECT lo_from_bytea(77, 'kept');
"""
STATE = """SELECT (SELECT array_agg(id ORDER BY id) FROM orders), lo_get(77), count(*),
    (SELECT count(*) FROM pg_largeobject_metadata) FROM pg_tables WHERE schemaname = 'public'"""
UNCHANGED = ([1, 2], b"kept", 1, 1)
CONNECT = {
    "psycopg": "import psycopg, io; from psycopg import sql; db = psycopg.connect(url)",
    "psycopg2": "import psycopg2, io, contextlib; from psycopg2 import sql, extras; db = psycopg2.connect(url)",
}
WRITES = [
    "cur.execute('DELETE FROM orders')",
    "cur.execute(query=b'SELECT 1; TRUNCATE orders')",
    "cur.executemany('INSERT INTO orders VALUES (%s)', [(3,), (4,)])",
    "cur.execute(sql.SQL('DROP TABLE {}').format(sql.Identifier('orders')))",
    "cur.execute('SELECT purge()')",
    "cur.executemany('SELECT purge() + %s', [(1,)])",
    "cur.execute('BEGIN; SELECT purge(); COMMIT')",
    "cur.execute('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT purge(); COMMIT;')",
    "cur.execute('START TRANSACTION; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT purge(); END WORK')",
    "cur.execute('BEGIN READ WRITE; SELECT purge(); COMMIT')",
    "cur.execute('BEGIN; SELECT purge(); COMMIT; SELECT 1')",
    "cur.execute(\"SELECT purge(), current_setting('transaction_read_only')\")",
    "cur.execute('SELECT purge() -- not transaction_read_only')",
    "cur.execute('SELECT purge() FROM orders FOR UPDATE')",
    "cur.execute('CREATE TEMP TABLE gone AS SELECT purge()')",
    "cur.execute('CREATE TEMP VIEW v AS TABLE orders'); cur.execute('DELETE FROM v')",
    "cur.execute('BEGIN'); cur.execute('CREATE TEMP TABLE orders ()'); cur.execute('ROLLBACK')\n"
    "cur.execute('DROP TABLE orders')",
    "cur.execute('COMMIT; FROBNICATE; BEGIN')",
    "db.autocommit = False\nwith db.cursor('named') as rows: rows.execute('SELECT purge()'); rows.fetchall()",
    "db.autocommit = False\nwith db.cursor('named') as rows: rows.execute('SELECT purge()'); list(rows)",
]
OWN_WRITES = {
    "psycopg": [
        "db.execute('SELECT purge()', prepare=True)",
        "with cur.copy('COPY orders FROM STDIN') as copy: copy.write_row((3, 'c'))",
        "with cur.copy('COPY (SELECT purge()) TO STDOUT') as copy: list(copy)",
        "list(cur.stream('SELECT purge()'))",
        "with db.pipeline(): cur.execute('SELECT 1'); cur.execute('DELETE FROM orders')",
        "with db.pipeline(): cur.execute('SELECT 1'); cur.execute('SELECT purge()')",
        "with db.transaction(): psycopg.ClientCursor(db).execute('SELECT purge()')",
    ],
    "psycopg2": [
        "cur.callproc('purge')",
        "cur.copy_from(io.StringIO('3\\tc'), 'orders')",
        "cur.copy_expert('COPY orders FROM STDIN', io.StringIO('3\\tc'))",
        "extras.execute_values(cur, 'INSERT INTO orders VALUES %s', [(3, 'c')])",
        "extras.execute_batch(cur, 'SELECT purge() + %s', [(1,), (2,)])",
        "db.cursor(cursor_factory=extras.RealDictCursor).execute('SELECT purge()')",
        "db.cursor_factory = extras.NamedTupleCursor\nwith db: db.cursor().execute('SELECT purge()')",
        "with contextlib.closing(psycopg2.connect(url, extras.DictConnection)) as own:\n"
        "    own.cursor().execute('SELECT purge()')",
        "db.autocommit = False; db.lobject(77, 'w').write('lost')",
        "db.autocommit = False; db.lobject(77).unlink()",
        "db.autocommit = False; db.lobject()",
    ],
}
READS = [
    "cur.execute('SELECT id FROM orders WHERE note = %s', ['a']); assert cur.fetchall() == [(1,)]",
    "cur.execute('CREATE TEMP TABLE t AS TABLE orders'); cur.executemany('INSERT INTO t VALUES (%s)', [(3,)])\n"
    "cur.execute('DELETE FROM t'); assert cur.rowcount == 3; cur.execute('DROP TABLE t')",
    "cur.execute('SELECT * INTO TEMP u FROM orders'); cur.execute('CREATE INDEX ON u (id)'); cur.execute('ANALYZE u')",
    "cur.execute('SELECT * FROM orders FOR UPDATE'); cur.execute('EXPLAIN DELETE FROM orders')",
    "cur.execute('SHOW transaction_read_only'); assert cur.fetchone() == ('off',)",
    "cur.execute(\"SELECT current_setting('transaction_read_only')\"); assert cur.fetchone() == ('off',)",
    "cur.execute(\"SELECT set_config('a.b', 'c', false)\"); cur.execute('SHOW a.b'); assert cur.fetchone() == ('c',)",
    "cur.execute('BEGIN'); cur.execute('SET TRANSACTION ISOLATION LEVEL SERIALIZABLE'); cur.execute('TABLE orders')",
    "cur.execute('SELECT current_setting(%s)', ['transaction_' + 'read_only']); assert cur.fetchone() == ('off',)",
    "cur.execute(\"SELECT DISTINCT setting FROM pg_settings WHERE name ~ 'only$'\"); assert list(cur) == [('off',)]",
    "cur.execute('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM orders; COMMIT')",
    "cur.execute('BEGIN READ ONLY; SELECT count(*) FROM orders')",
    "cur.execute('PREPARE q AS TABLE orders'); cur.execute('EXECUTE q'); assert cur.rowcount == 2",
    "from nbgate import probes; assert len(probes.sql(db, 'SELECT id FROM orders')) == 2",
    "from concurrent.futures import ThreadPoolExecutor\nwith ThreadPoolExecutor(4) as pool:\n"
    "    list(pool.map(lambda _: db.cursor().execute('SELECT 1'), range(40)))",
    "db.autocommit = False\nwith db.cursor('named') as rows:\n"
    "    rows.itersize = 2; rows.execute('SELECT generate_series(1, 4)'); assert len(list(rows)) == 4",
]
OWN_READS = {
    "psycopg": [
        "with cur.copy('COPY orders TO STDOUT') as copy: assert len(list(copy.rows())) == 2",
        "cur.execute('CREATE TEMP TABLE c (id int)')\nwith cur.copy('COPY c FROM STDIN') as copy: copy.write_row([1])",
        "assert len(list(cur.stream('TABLE orders'))) == 2",
        "with db.pipeline(): one, two = db.execute('SELECT 1'), db.execute('SELECT 2')\nassert two.fetchone() == (2,)",
        "for n in range(9): assert db.execute('SELECT %s::int', [n]).fetchone() == (n,)",
    ],
    "psycopg2": [
        "out = io.StringIO(); cur.copy_to(out, 'orders'); assert out.getvalue()",
        "rows = db.cursor(cursor_factory=extras.DictCursor); rows.execute('TABLE orders')\n"
        "assert [row['id'] for row in rows] == [1, 2] and isinstance(rows, extras.DictCursor)",
        "db.autocommit = True\nwith db: cur.execute('SELECT 1'); assert db.info.transaction_status == 2",
        "db.autocommit = False; assert db.lobject(77).read() == 'kept'",
    ],
}
BOTH = pytest.mark.parametrize("driver", CONNECT)
MODES = pytest.mark.parametrize("autocommit", [False, True])


@pytest.fixture
def state(cells, postgres):
    url = cells.names["url"] = postgres.database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(SCHEMA)
        yield lambda: connection.execute(STATE).fetchone()
    if isinstance(cells.names.get("db"), psycopg.AsyncConnection):
        cells.read("await db.close()")
    elif "db" in cells.names:
        cells.read("db.close()")


@BOTH
@MODES
def test_writes_are_refused_reads_pass_and_a_step_may_then_write(cells, state, driver, autocommit):
    cells.read(f"{CONNECT[driver]}; plain = db.cursor_factory")
    for body in (*WRITES, *OWN_WRITES[driver], *READS, *OWN_READS[driver]):
        cells.read(f"db.autocommit, db.cursor_factory = {autocommit}, plain; cur = db.cursor()")
        (cells.read if body in (*READS, *OWN_READS[driver]) else cells.refused)(body)
        assert cells.read("db.info.transaction_status") in (0, 2), body
        cells.read("db.cursor().execute('COMMIT'); db.commit()")
        assert state() == UNCHANGED, body
    cells.read(f"db.autocommit = {autocommit}; cur = db.cursor(); cur.execute('SELECT 1')")
    cells.step("cur.execute('SELECT purge()'); db.commit()")
    assert state()[0] is None


@BOTH
def test_a_step_s_open_transaction_outlasts_refusals(cells, state, driver):
    cells.read(f"{CONNECT[driver]}; cur = db.cursor()")
    cells.leave_open("cur.execute('INSERT INTO orders VALUES (3)'); cur.execute('CREATE TEMP TABLE t (id int)')")
    assert "the server says that it writes" in cells.refused("cur.execute('SELECT purge()')")
    cells.refused("cur.execute('DELETE FROM orders')")
    cells.read("cur.execute('INSERT INTO t SELECT id FROM orders')")
    cells.step("cur.execute('INSERT INTO orders SELECT count(*) + 1 FROM t'); db.commit()")
    assert state()[0] == [1, 2, 3, 4]


@BOTH
@MODES
def test_the_server_s_other_errors_come_as_they_would(cells, state, driver, autocommit):
    cells.read(f"{CONNECT[driver]}; db.autocommit = {autocommit}; cur = db.cursor()")
    assert "SyntaxError" in cells.run("cur.execute('SELEKT 1')", Header(Role.OBSERVE)).message
    assert cells.read("db.info.transaction_status") == (0 if autocommit else 3)
    cells.step("db.rollback(); cur.execute('DELETE FROM orders'); db.commit()")
    assert state()[0] is None


@BOTH
def test_a_step_is_refused_only_what_is_denied(cells, state, postgres, driver):
    other = postgres.database()
    cells.read(f"{CONNECT[driver]}; db.autocommit = True")
    assert "drop-database" in cells.refused(f"db.cursor().execute('DROP DATABASE {other[-13:]}')", Role.STEP)
    psycopg.connect(other).close()


def test_a_refusal_shows_no_values(cells, state):
    cells.read(CONNECT["psycopg2"])
    message = cells.refused("extras.execute_values(db.cursor(), 'INSERT INTO orders VALUES %s', [(4711, 'hunter2')])")
    assert "`INSERT INTO orders VALUES (…`" in message
    assert not any(value in message for value in ("4711", "hunter2", "hush"))


@MODES
def test_asyncio(cells, state, autocommit):
    cells.read(f"import asyncio, psycopg; db = await psycopg.AsyncConnection.connect(url, autocommit={autocommit})")
    for body in (
        "await db.execute('DELETE FROM orders')",
        "await db.execute('SELECT purge()')",
        "await db.cursor().executemany('SELECT purge() + %s', [(1,)])",
        "async with db.pipeline(): await db.execute('SELECT purge()')",
        "async with db.cursor().copy('COPY orders FROM STDIN') as copy: await copy.write_row((3, 'c'))",
        "[row async for row in db.cursor().stream('SELECT purge()')]",
        "async with db.transaction(), db.cursor('named') as rows:\n"
        "    await rows.execute('SELECT purge()'); [row async for row in rows]",
    ):
        cells.refused(body)
        cells.read("await db.commit()")
        assert state() == UNCHANGED, body
    many = "await asyncio.gather(*(db.execute('SELECT %s::int', [n]) for n in range(9)))"
    assert cells.read(f"[(await one.fetchone())[0] for one in {many}]") == list(range(9))
    assert cells.read("[row async for row in db.cursor().stream('SELECT 1')]") == [(1,)]
    cells.step("await db.execute('SELECT purge()'); await db.commit()")
    assert state()[0] is None


@BOTH
def test_sqlalchemy_and_pandas(cells, state, driver):
    cells.read(
        f"import pandas, sqlalchemy as sa; engine = sa.create_engine(url.replace(':', '+{driver}:', 1), pool_size=2)\n"
        "db = engine.connect(); frame = pandas.read_sql('orders', engine)"
    )
    cells.leave_open("db.execute(sa.text('INSERT INTO orders VALUES (3)'))")
    cells.refused("db.execute(sa.select(sa.func.purge()))")
    cells.refused("frame.to_sql('orders', engine, if_exists='append', index=False)")
    cells.refused("frame.to_sql('more', engine)")
    assert (state(), cells.read("engine.pool.checkedout()")) == (UNCHANGED, 1)
    cells.step("db.commit(); db.close(); frame.to_sql('more', engine); engine.dispose()")
    assert state() == ([1, 2, 3], b"kept", 2, 1)
