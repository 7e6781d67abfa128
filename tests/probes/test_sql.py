import contextlib
import sqlite3
from functools import partial

import psycopg
import pytest
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row

from nbgate import probes
from nbgate.core.values import diff, trees

TABLE = "CREATE TABLE t (id int, n bigint); INSERT INTO t VALUES (2, 9007199254740993), (1, 5);"
PURGE = "CREATE FUNCTION purge() RETURNS int LANGUAGE sql AS 'DELETE FROM t; SELECT 1'"


@pytest.fixture
def postgresql(postgres):
    connect = partial(psycopg.connect, postgres.database())
    with connect() as db:
        db.execute(TABLE + PURGE)
    return connect


@pytest.fixture
def sqlite(tmp_path):
    connect = partial(sqlite3.connect, tmp_path / "db")
    with contextlib.closing(connect()) as db:
        db.executescript(TABLE)
    return connect


@pytest.mark.parametrize(
    ("engine", "mark"), [pytest.param("postgresql", "%s", marks=pytest.mark.service), ("sqlite", "?")]
)
def test_rows_are_matched_by_key_and_a_null_changes_no_other_value(request, engine, mark):
    connect = request.getfixturevalue(engine)
    before = probes.sql(connect, "/* all */ SELECT * FROM t WHERE 'a' LIKE '%';", key="id")
    assert list(before["n"].items()) == [(1, 5), (2, 9007199254740993)]
    with contextlib.closing(connect()) as db:
        db.execute("UPDATE t SET n = NULL WHERE id = 1")
        after = probes.sql(db, f"SELECT * FROM t WHERE id > {mark}", [0], key="id")
        db.execute("DELETE FROM t WHERE id = 2")  # The connection can still write, and its work is still there.
        db.commit()
    assert diff.describe(diff.diff(trees.encode(before), trees.encode(after), ("t",))) == ("~ t.n[1]: 5 → None",)
    assert probes.sql(connect, "SELECT * FROM t").to_dict("records") == [{"id": 1, "n": None}]
    assert trees.decode(trees.encode(after)).equals(after)
    assert list(probes.sql(connect, "SELECT * FROM t WHERE id = 0", key=["id"]).columns) == ["n"]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM t RETURNING id",
        "SELECT 1; COMMIT; SELECT purge()",
        "WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone",
        "EXPLAIN ANALYZE DELETE FROM t",
        "SELECT * INTO copy FROM t",
        "SELECT pg_reload_conf()",
        'SELECT "pg_reload_conf"()',
        "PRAGMA user_version = 2",
        "ATTACH 'other' AS other",
        "COMMIT",
        "",
    ],
)
def test_what_is_not_one_reading_query_is_never_sent(query):
    with pytest.raises(probes.ProbeError, match="It was not sent"):
        probes.sql(lambda: pytest.fail("it connected"), query)


@pytest.mark.parametrize("autocommit", [False, True])
def test_postgresql_refuses_a_function_that_writes(postgresql, autocommit):
    with postgresql(autocommit=autocommit, row_factory=dict_row) as db:
        for in_a_transaction in (False, True):
            with db.transaction() if in_a_transaction else contextlib.nullcontext():
                with pytest.raises(probes.ProbeError, match="read-only transaction"):
                    probes.sql(db, "SELECT purge()")
                assert probes.sql(db, "SELECT count(*) FROM t").iat[0, 0] == 2
            assert db.info.transaction_status == TransactionStatus.IDLE


def test_sqlite_refuses_a_function_that_writes(sqlite):
    with contextlib.closing(sqlite(isolation_level=None)) as db:
        db.create_function("purge", 0, lambda: db.execute("DELETE FROM t").rowcount)
        with pytest.raises(probes.ProbeError):
            probes.sql(db, "SELECT purge()")
        assert db.execute("SELECT purge()").fetchone() == (2,)


def test_an_unknown_driver_is_rolled_back(postgresql):
    class Wrapped:
        def __init__(self, db):
            self.cursor, self.rollback = db.cursor, db.rollback

    with postgresql() as db:
        probes.sql(Wrapped(db), "SELECT purge()")
    assert len(probes.sql(postgresql, "TABLE t")) == 2


@pytest.mark.parametrize(
    ("query", "key", "cause"),
    [
        ("SELECT * FROM missing", None, "no such table"),
        ("SELECT id, id FROM t", None, "repeat a name"),
        ("SELECT id FROM t", "di", "not among the columns"),
        ("SELECT 1 AS k FROM t", "k", "NULL or repeated"),
        ("SELECT NULL AS k", "k", "NULL or repeated"),
    ],
)
def test_what_gives_no_keyed_rows_raises(sqlite, query, key, cause):
    with pytest.raises(probes.ProbeError, match=cause):
        probes.sql(sqlite, query, key=key)
