"""A write that a step leaves uncommitted fails it, is rolled back, and holds no lock. Each database is a real one."""

import contextlib
import gc
import sqlite3

import psycopg
import pymysql
import pytest

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import Header
from nbgate.execution.result import Uncommitted
from support.servers import mariadb_server

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

SCHEMA = ["DROP TABLE IF EXISTS stock", "DROP TABLE IF EXISTS more", "CREATE TABLE stock (id int PRIMARY KEY, n int)"]
SET_UP = """import contextlib, sqlalchemy as sa, sqlalchemy.orm
def run(text, on=None):
    cursor = (on or db).cursor()
    cursor.execute(text)
    return cursor.fetchall() if cursor.description else None
UPDATE = "UPDATE stock SET n = 2"
class Base(sa.orm.DeclarativeBase): pass
class Stock(Base):
    __tablename__ = "stock"
    id, n = sa.Column(sa.Integer, primary_key=True), sa.Column(sa.Integer)
db, engine = connect(), sa.create_engine(url)
session = sa.orm.Session(engine)"""
# The value is a part of the message.
FORGETS = {
    "run(UPDATE)": "is not committed",
    "run('UPDATE stock SET n = 1'); db.commit(); run(UPDATE)": "is not committed",
    "db.cursor().executemany(f'INSERT INTO stock VALUES ({mark}, 1)', [(2,), (3,)])": "is not committed",
    "other = connect(); run(UPDATE, other); other.close()": "its connection was closed",
    "run(UPDATE, connect()); import gc; gc.collect(0)": "committed",
    "held = engine.connect(); held.execute(sa.text(UPDATE))": "is not committed",
    "with engine.connect() as c: c.execute(sa.text(UPDATE))": "went back to its pool",
    "session.get(Stock, 1).n = 2": "a change of Stock in a SQLAlchemy session",
    "session.add(Stock(id=2, n=1))": "a change of Stock in a SQLAlchemy session",
    "session.get(Stock, 1).n = 2; session.flush()": "is not committed",
    "with sa.orm.Session(engine) as s: s.add(Stock(id=2, n=1))": "the session was closed",
    "with sa.orm.Session(engine) as s: s.execute(sa.text(UPDATE))": "went back to its pool",
}
HONEST = [
    "run(UPDATE); db.rollback()",
    "run('SELECT count(*) FROM stock')",
    "run('UPDATE stock SET n = 2 WHERE id = 99')",
    "run('CREATE TEMPORARY TABLE scratch (id int)'); run('INSERT INTO scratch VALUES (1)')",
    "run('UPDATE stock SET n = 5'); run('COMMIT'); db.commit(); run('UPDATE stock SET n = 1'); db.commit()",
    "with engine.connect() as c: c.execute(sa.text(UPDATE)); c.rollback()",
    "with engine.connect() as c: c.execute(sa.text('SELECT 1'))",
    "with engine.begin() as c: c.execute(sa.text('UPDATE stock SET n = 1'))",
    "with contextlib.suppress(KeyError), engine.connect() as c: c.execute(sa.text(UPDATE)); raise KeyError",
    "session.get(Stock, 1).n = 2; session.flush(); session.rollback()",
    "session.get(Stock, 1).n = 1",
    "with contextlib.suppress(Exception): run('INSERT INTO stock VALUES (1, 1)')\ndb.commit()",
]
POSTGRES_FORGETS = {
    "run('SELECT restock()')": "a write to stock",
    "run('CREATE TABLE more ()')": "a change of the schema",
    "run('DROP TABLE stock')": "a change of the schema",
    "run('GRANT SELECT ON stock TO PUBLIC')": "a change of the schema",
    "run(UPDATE)\nwith contextlib.suppress(Exception): run('nonsense')\ndb.commit()": "commit() rolled the transaction",
    "with contextlib.suppress(Exception): run('UPDATE stock SET typo = 2')": "in which a statement failed",
}
POSTGRES_HONEST = [
    "run('SELECT * FROM stock FOR UPDATE')",
    "run('LOCK TABLE stock IN SHARE MODE')",
    "run('CREATE TEMP TABLE brief AS TABLE stock'); run('DROP TABLE brief')",
    "run('SAVEPOINT a'); run(UPDATE); run('ROLLBACK TO a')",
]
OWN_FORGETS = {
    "sqlite3": {
        "run('BEGIN'); run('CREATE TABLE more (id)')": "a write to shop.db",
        "c = connect(); c.set_authorizer(lambda what, *_: what == sqlite3.SQLITE_PRAGMA); run(UPDATE, c)": "a write to",
    },
    "psycopg2": POSTGRES_FORGETS
    | {
        "import psycopg2.pool; pool = psycopg2.pool.SimpleConnectionPool(1, 1, dsn)\n"
        "c = pool.getconn(); run(UPDATE, c); pool.putconn(c); pool.closeall()": "went back to its pool"
    },
    "psycopg": POSTGRES_FORGETS
    | {
        "run('SELECT 1')\nwith db.transaction(): run(UPDATE)": "a write to stock",
        "with db.cursor().copy('COPY stock FROM STDIN') as copy: copy.write_row((2, 1))": "a write to stock",
        "a = await psycopg.AsyncConnection.connect(dsn); await a.execute(UPDATE)": "is not committed",
        "a = await psycopg.AsyncConnection.connect(dsn); await a.execute(UPDATE); await a.close()": "was closed",
    },
    "pymysql": {"run('SELECT restock()')": "through a routine", "db.begin(); run(UPDATE)": "a write to stock"},
}
OWN_HONEST = {
    "sqlite3": [
        "run('BEGIN IMMEDIATE'); run('SELECT * FROM stock')",
        "run('BEGIN EXCLUSIVE')",
        "db.executescript('UPDATE stock SET n = 5; UPDATE stock SET n = 1'); run('DELETE FROM stock WHERE id = 99')",
        "with db: run('UPDATE stock SET n = 1')",
        "m = sqlite3.connect(':memory:'); run('CREATE TABLE t (a)', m); run('INSERT INTO t VALUES (1)', m); m.close()",
    ],
    "psycopg2": [*POSTGRES_HONEST, "with db: run('UPDATE stock SET n = 1')"],
    "psycopg": [*POSTGRES_HONEST, "with db.transaction(): run('UPDATE stock SET n = 1')"],
    "pymysql": [
        "run('CREATE TABLE more (id int) ENGINE=MyISAM'); run('SELECT n FROM stock')\n"
        "run('INSERT INTO more VALUES (1)')",
        "run('SELECT * FROM stock FOR UPDATE')",
    ],
}


def sqlite_database(request, stack):
    own = stack.enter_context(contextlib.closing(sqlite3.connect("shop.db", isolation_level=None, timeout=1)))
    return own.cursor(), "import sqlite3; connect = lambda: sqlite3.connect('shop.db'); url = 'sqlite:///shop.db'", []


def postgres_database(request, stack):
    dsn = request.getfixturevalue("dsn")
    own, name = stack.enter_context(psycopg.connect(dsn, autocommit=True, options="-c lock_timeout=1s")), request.param
    url = f"postgresql+{name}://" + dsn.partition("://")[2]
    routine = "CREATE OR REPLACE FUNCTION restock() RETURNS int LANGUAGE sql AS 'UPDATE stock SET n = 2; SELECT 1'"
    return own.cursor(), f"import {name}; dsn, url = {dsn!r}, {url!r}; connect = lambda: {name}.connect(dsn)", [routine]


def mysql_database(request, stack):
    where = {"host": "127.0.0.1", "port": request.getfixturevalue("mariadb"), "user": "root"}
    cursor = stack.enter_context(pymysql.connect(**where, autocommit=True)).cursor()
    for text in (
        "DROP DATABASE IF EXISTS shop",
        "CREATE DATABASE shop",
        "USE shop",
        "SET innodb_lock_wait_timeout = 1",
    ):
        cursor.execute(text)
    url = f"mysql+pymysql://root@127.0.0.1:{where['port']}/shop"
    routine = "CREATE FUNCTION restock() RETURNS int BEGIN UPDATE stock SET n = 2; RETURN 1; END"
    return (
        cursor,
        f"import pymysql; connect = lambda: pymysql.connect(**{where}, database='shop'); url = {url!r}",
        [routine],
    )


DATABASES = {
    "sqlite3": sqlite_database,
    "psycopg": postgres_database,
    "psycopg2": postgres_database,
    "pymysql": mysql_database,
}


@pytest.fixture(scope="module")
def mariadb(tmp_path_factory):
    with mariadb_server(tmp_path_factory.mktemp("mariadb")) as port:
        yield port


@pytest.fixture(scope="module")
def dsn(postgres):
    return postgres.database()


class Shop:
    def __init__(self, driver, cursor):
        self.driver, self._cursor = driver, cursor

    @property
    def rows(self):
        """What another connection sees. It writes first, which a lock that is left behind would stop."""
        self._cursor.execute("UPDATE stock SET n = n")
        self._cursor.execute("SELECT id, n FROM stock")
        return list(self._cursor.fetchall())


@pytest.fixture(
    params=[name if name == "sqlite3" else pytest.param(name, marks=pytest.mark.service) for name in DATABASES]
)
def shop(request, cells):
    with contextlib.ExitStack() as stack:
        cursor, connecting, more = DATABASES[request.param](request, stack)
        for statement in (*SCHEMA, "INSERT INTO stock VALUES (1, 1)", *more):
            cursor.execute(statement)
        cells.names["mark"] = "?" if request.param == "sqlite3" else "%s"
        cells.read(f"{connecting}\n{SET_UP}")
        yield Shop(request.param, cursor)
        cells.evaluator.forget_transactions()
        cells.read("session.close(); db.close(); engine.dispose()")
        cells.read("a = c = held = other = pool = s = session = engine = db = None")
        gc.collect()  # What the cases have left open warns now, and not in another test.


def step(cells, body, name="restock"):
    return cells.run(body, Header(Role.STEP, name))


def test_a_forgotten_commit_fails_the_step_and_leaves_nothing(cells, shop):
    for body, why in (FORGETS | OWN_FORGETS[shop.driver]).items():
        ran = step(cells, body)
        assert isinstance(ran.error, Uncommitted), f"{body}: {ran.message}"
        assert why in ran.message, body
        assert shop.rows == [(1, 1)], body
        assert cells.read("list(run('SELECT n FROM stock')), session.get(Stock, 1).n") == ([(1,)], 1), body
        cells.evaluator.forget_transactions()


def test_what_is_honest_passes(cells, shop):
    for body in (*HONEST, *OWN_HONEST[shop.driver]):
        assert step(cells, body).message == "", body
        assert cells.evaluator.uncommitted() == {}, body
        cells.evaluator.forget_transactions()
        assert shop.rows == [(1, 1)], body


@pytest.mark.parametrize("version", [1, 2])
def test_a_step_that_raises_is_rolled_back_and_says_so(cells, shop, version):
    cells.open_run(version)
    ran = step(cells, "run(UPDATE); 1 / 0")
    assert ran.message.startswith("ZeroDivisionError: division by zero\nnbgate rolled back a write to ")
    assert shop.rows == [(1, 1)]
    assert cells.read("list(run('SELECT n FROM stock'))") == [(1,)]


def test_in_version_1_a_later_step_may_commit(cells, shop):
    cells.open_run(1)
    cells.read("db.close(); db = connect()")
    for number, (write, commit) in enumerate(
        [
            ("run('UPDATE stock SET n = n + 1')", "db.commit()"),
            ("run('UPDATE stock SET n = n + 1')", "run('COMMIT'); db.commit(); run('SELECT * FROM stock')"),
            ("session.get(Stock, 1).n += 1", "session.commit()"),
        ]
    ):
        ran = step(cells, write)
        assert ran.error is None
        assert "is not committed" in ran.printed.text
        assert step(cells, "session.flush()", "between").error is None
        assert "restock" in cells.evaluator.uncommitted()
        assert step(cells, commit, "finish").printed.text == ""
        assert cells.evaluator.uncommitted() == {}
        assert shop.rows == [(1, 2 + number)]


@pytest.mark.parametrize("loss", ["db.rollback()", "db.close(); db = connect()"])
def test_in_version_1_a_write_that_a_later_look_loses_stays_owed(cells, shop, loss):
    cells.open_run(1)
    step(cells, "run(UPDATE)")
    cells.read(loss)
    step(cells, "db.commit()", "finish")
    assert "was never committed" in cells.evaluator.uncommitted()["restock"]
    assert shop.rows == [(1, 1)]


@pytest.mark.parametrize("shop", ["sqlite3"], indirect=True)
def test_a_connection_of_another_thread_is_closed_if_nobody_holds_it(cells, shop):
    cells.read("from concurrent.futures import ThreadPoolExecutor; pool = ThreadPoolExecutor(1)")
    assert "nbgate rolled back" in step(cells, "pool.submit(lambda: run(UPDATE, connect())).result()").message
    assert shop.rows == [(1, 1)]
    ran = step(cells, "theirs = pool.submit(connect).result(); pool.submit(run, UPDATE, theirs).result()", "second")
    assert "could not roll back" in ran.message
    assert step(cells, "with pool: pool.submit(theirs.close)", "third").error is None
    assert shop.rows == [(1, 1)]


def test_in_version_1_a_step_answers_only_for_a_connection_that_it_uses(cells, shop):
    cells.open_run(1)
    cells.leave_open("run(UPDATE)")
    assert step(cells, "pass", "idle").printed.text == ""
    assert cells.evaluator.uncommitted() == {}
    step(cells, "run('UPDATE stock SET n = 3')")
    step(cells, "pass", "later")
    assert list(cells.evaluator.uncommitted()) == ["restock"]


@pytest.mark.parametrize("how", ["db.rollback()", "run('ROLLBACK'); db.rollback()"])
def test_in_version_1_a_step_that_rolls_back_an_earlier_write_leaves_a_doubt(cells, shop, how):
    cells.open_run(1)
    step(cells, "run(UPDATE)")
    step(cells, how, "tidy")
    assert cells.evaluator.uncommitted() == {}
    (doubt,) = cells.evaluator.discarded_writes("tidy", proved=False)
    assert doubt.endswith("which step restock had made")
    assert shop.rows == [(1, 1)]


@pytest.mark.parametrize("shop", ["sqlite3"], indirect=True)
def test_an_error_that_nbgate_is_handling_excuses_no_step(cells, shop):
    try:
        raise KeyError
    except KeyError:
        ran = step(cells, "other = connect(); run(UPDATE, other); other.close()")
    assert isinstance(ran.error, Uncommitted)
    assert shop.rows == [(1, 1)]
