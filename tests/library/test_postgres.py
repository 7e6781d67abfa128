import contextlib
import os
import time

import psycopg
import pytest

from support.servers import repeating
from support.team import Postgres
from support.world import until

pytestmark = pytest.mark.service

PASSWORD = "hush-hush"


@pytest.fixture(scope="module")
def server():
    """Not the session's server, since its settings change."""
    with contextlib.closing(Postgres()) as started:
        yield started


@pytest.fixture
def database(server):
    return server.database().replace(f":{PASSWORD}", "")


@pytest.fixture
def sql(database):
    def execute(statement):
        with psycopg.connect(database, autocommit=True) as db:
            cursor = db.execute(statement)
            return [row[0] for row in cursor] if cursor.description else None

    return execute


def test_changing_a_setting(runbook, server, database, sql):
    parameters = {"database": database, "setting": "work_mem", "value": "16384kB"}
    run = runbook("postgres-change-setting", parameters, {"PGPASSWORD": PASSWORD})
    stored = server.folder / "data/postgresql.auto.conf"

    def someone_sets(name, value):
        sql(f"ALTER SYSTEM SET {name} = '{value}'")
        sql("SELECT pg_reload_conf()")
        until(lambda: sql(f"SHOW {name}") == [value])

    drifted = run(after_approval=lambda: someone_sets("temp_buffers", "9MB"))
    assert (drifted.status, sql("SHOW work_mem")) == ("AWAITING_APPROVAL", ["4MB"]), drifted
    assert "temp_buffers" in drifted.drift

    failed = run(fail="set")
    assert (failed.status, sql("SHOW work_mem")) == ("BLOCKED", ["16MB"]), failed
    failed.roll_back()
    assert (sql("SHOW work_mem"), "work_mem" in stored.read_text()) == (["4MB"], False)

    sql("ALTER SYSTEM SET temp_buffers = '10MB'")
    os.utime(stored, (time.time() + 60,) * 2)  # The server tells a file's age in whole seconds.
    assert "has not loaded" in run().reason
    assert sql("SHOW temp_buffers") == ["9MB"]

    someone_sets("work_mem", "5MB")
    done = run()
    assert (done.status, sql("SHOW work_mem")) == ("DONE", ["16MB"]), done
    assert PASSWORD not in done.notebook.read_text()
    done.roll_back()
    assert (sql("SHOW work_mem"), "work_mem = '5MB'" in stored.read_text()) == (["5MB"], True)


def test_adding_a_column_under_traffic(runbook, database, sql):
    sql("CREATE TABLE orders (id serial PRIMARY KEY, total int)")
    sql("INSERT INTO orders (total) SELECT generate_series(1, 950)")
    run = runbook(
        "postgres-add-column", {"database": database, "table": "orders", "batch_size": 100}, {"PGPASSWORD": PASSWORD}
    )

    def shape():
        columns = sql("SELECT column_name FROM information_schema.columns WHERE table_name = 'orders' ORDER BY 1")
        return columns, sql("SELECT indisvalid FROM pg_index WHERE indrelid = 'orders'::regclass ORDER BY 1")

    with repeating(lambda: sql("INSERT INTO orders (total) VALUES (1)")):
        drifted = run(after_approval=lambda: sql("ALTER TABLE orders ADD note text"))
        assert (drifted.status, shape()) == ("AWAITING_APPROVAL", (["id", "note", "total"], [True])), drifted
        assert "columns.note" in drifted.drift
        before = shape()

        # Old rows get equal values, so the unique index really fails, and is left invalid.
        failed = run(column_type="int", default="(random() * 10)::int % 5")
        assert (failed.status, failed.completed) == ("BLOCKED", ["add", "backfill"]), failed
        assert shape()[1] == [False, True]
        failed.roll_back()
        assert shape() == before

        done = run()
        assert (done.status, shape()) == ("DONE", (["id", "note", "public_id", "total"], [True, True])), done
        assert sql("SELECT count(*) = count(DISTINCT public_id) AND count(*) > 950 FROM orders") == [True]
        assert sql("SELECT count(DISTINCT xmin::text) FROM orders WHERE id <= 950") == [10]
        done.roll_back()
    assert (shape(), sql("SELECT sum(total) FROM orders WHERE id <= 950")) == (before, [950 * 951 // 2])
