"""The read-only sessions of database clients, against MariaDB and behind a pooler."""

import contextlib
import os
import socket
import socketserver
import struct
import threading
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest

from support import books
from support.engine import EngineWorld
from support.servers import mariadb_server, output
from support.world import COVERAGE_VARIABLE, program, until

pytestmark = pytest.mark.service
WAITING, REFUSED = 10, 11


@pytest.fixture
def world(tmp_path):
    with contextlib.closing(EngineWorld(tmp_path)) as made:
        made.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        made.env.pop(COVERAGE_VARIABLE, None)
        yield made


def run_script(world, text):
    (world.folder / "script.sh").write_text(text)
    world.save([*books.head(version=2), "%%observe\n!sh -e script.sh", *books.FIRST])
    return world.run()


def test_mariadb_reads_and_does_not_write(world, tmp_path_factory):
    with mariadb_server(tmp_path_factory.mktemp("mariadb")) as port:
        client = f"mariadb --no-defaults -h 127.0.0.1 -P {port} -u root -N"
        schema = "CREATE DATABASE shop; USE shop; CREATE TABLE orders (id int); INSERT INTO orders VALUES (1)//"
        schema += "CREATE FUNCTION tidy() RETURNS int BEGIN DELETE FROM orders; RETURN 1; END"
        output(program("mariadb"), *client.split()[1:], "--delimiter=//", "-e", schema)
        reads = f"""test "$({client} shop -e 'SELECT count(*) FROM orders')" = 1
            test "$({client} --init-command='SET @mine = 7' -e 'SELECT @mine')" = 7
            echo 'CREATE TEMPORARY TABLE mine SELECT * FROM orders; SELECT * FROM mine' | {client} shop
            {client} shop -e 'EXPLAIN DELETE FROM orders WHERE id = 1' | grep orders
            test "$({client} -e "SHOW VARIABLES LIKE '%read_only'" | grep -cw ON)" = 0"""
        assert run_script(world, reads).code == WAITING
        for write in (
            "-e 'SELECT tidy()'",
            "--init-command='SET @a = 1' -e 'SELECT tidy()'",
            "-e 'SELECT tidy() AS temp /* a temporary fix */'",
            "-e 'DELETE FROM orders'",
        ):
            done = run_script(world, f"{client} shop {write}")
            assert (done.code, "--read-only" in done.json["reason"]) == (REFUSED, True), done.err
        done = run_script(world, f"flock script.sh {client} shop -e 'SELECT tidy()'")
        assert (done.code, "--read-only" in done.json["reason"]) == (REFUSED, True), done.err
        assert output(*client.split(), "shop", "-e", "SELECT count(*) FROM orders") == "1"


@pytest.fixture
def orders(world, postgres):
    """Returns the number of rows that `purge()` would delete."""
    program("psql")
    world.env["DSN"] = postgres.database()
    with psycopg.connect(world.env["DSN"], autocommit=True) as database:
        database.execute("CREATE TABLE orders AS SELECT 1 AS id")
        database.execute("CREATE FUNCTION purge() RETURNS int LANGUAGE sql AS 'DELETE FROM orders; SELECT 1'")
        yield lambda: database.execute("SELECT count(*) FROM orders").fetchone()[0]


def run_cell(world, cell):
    world.save([*books.head(version=2), f"%%observe\nimport os, subprocess\n{cell}", *books.FIRST])
    return world.run()


AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@pytest.mark.parametrize(
    "cell",
    [
        "out = !sudo psql $DSN -Atc 'SQL'",
        "out = !echo 'SQL' | sudo psql -At -d $DSN",
        "out = !sudo sh -c \"psql $DSN -Atc 'SQL'\"",
        "out = !sudo psql -h 127.0.0.1 -p $PORT -U nbgate -Atc 'SQL' $NAME",
        "out = !sudo PGDATABASE=$NAME psql -h 127.0.0.1 -p $PORT -U nbgate -Atc 'SQL'",
        pytest.param("out = !runuser -u nobody -- psql $DSN -Atc 'SQL'", marks=AS_ROOT),
        pytest.param("out = !su -s /bin/sh nobody -c \"psql $DSN -Atc 'SQL'\"", marks=AS_ROOT),
        pytest.param(
            "argv = ['psql', os.environ['DSN'], '-Atc', 'SQL']\n"
            "out = subprocess.check_output(argv, user='nobody', cwd='/', text=True).split()",
            marks=AS_ROOT,
        ),
    ],
)
def test_psql_keeps_its_read_only_session_as_another_user(world, orders, cell):
    (world.folder / "bin").mkdir()
    (world.folder / "bin/sudo").write_text('#!/bin/sh\nexec env -i PATH=/usr/bin:/bin "$@"\n')  # As sudo resets it.
    (world.folder / "bin/sudo").chmod(0o755)
    url = urlsplit(world.env["DSN"])
    world.env |= {"PATH": f"{world.folder}/bin:{world.env['PATH']}", "PORT": str(url.port), "NAME": url.path[1:]}
    done = run_cell(world, cell.replace("SQL", "SELECT count(*) FROM orders") + "\nassert out[-1] == '1', out")
    assert done.code == WAITING, done.err
    done = run_cell(world, cell.replace("SQL", "SELECT purge()") + "\nassert out[-1] == '1', out")
    assert (done.code != WAITING, orders()) == (True, 1)
    assert "read-only" in done.json["reason"]


@pytest.mark.parametrize(
    "line",
    [
        """flock script.sh sh -c "psql $DSN -Atc 'SELECT purge()' | cat\"""",
        r"psql $DSN -c '\i missing.sql' -c 'SHOW default_transaction_read_only'",
        "psql $DSN?target_session_attrs=read-write -c 'COMMIT' -c 'SELECT purge()'",
    ],
)
def test_what_no_session_suits_is_refused_with_a_way_on(world, orders, line):
    done = run_script(world, line)
    assert (done.code, orders()) == (REFUSED, 1)
    assert "cannot run in a read-only cell" in done.json["reason"]


def test_psql_ends_with_its_shim(world, orders):
    argv = ["psql", world.env["DSN"], "-c", "SELECT pg_sleep(60)"]
    started = f"psql = subprocess.Popen({argv}); import psutil\n"
    started += "while len(psutil.Process(psql.pid).children()) < 2: pass\npsql.kill(); psql.wait()"
    assert run_cell(world, started).code == WAITING
    assert until(lambda: not any(one.info["cmdline"] == argv for one in psutil.process_iter(["cmdline"])), 30)


@contextlib.contextmanager
def pooler(port):
    """Yield the port of a proxy that refuses start-up options, in the words of PgBouncer."""

    def copy(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            while len(first := self.request.recv(65536)) == 8:  # It asks for encryption.
                self.request.sendall(b"N")
            if b"\0options\0" in first:
                error = b"SFATAL\0C08P01\0Munsupported startup parameter: options\0\0"
                self.request.sendall(b"E" + struct.pack("!I", len(error) + 4) + error)
                return
            with socket.create_connection(("127.0.0.1", port)) as server:
                server.sendall(first)
                threading.Thread(target=copy, args=(self.request, server), daemon=True).start()
                copy(server, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()


def test_reads_work_behind_a_pooler_and_what_cannot_be_read_is_refused(world, postgres):
    program("psql")
    direct = postgres.database()
    with psycopg.connect(direct, autocommit=True) as database, pooler(postgres.port) as port:
        database.execute("CREATE TABLE orders AS SELECT 1 AS id")
        world.env["DSN"] = f"postgresql://nbgate@127.0.0.1:{port}{urlsplit(direct).path}"
        reads = """test "$(psql $DSN -Atc 'SELECT count(*) FROM orders' 2>&1)" = 1
            test "$(echo 'SELECT 2' | psql $DSN -At)" = 2
            pg_dump $DSN | grep orders
            python -c 'import os, psycopg; psycopg.connect(os.environ["DSN"]).execute("SELECT 1")'"""
        done = run_script(world, reads)
        assert done.code == WAITING, done.err
        (world.folder / "fix.sql").write_text("DELETE FROM orders;")
        (world.folder / "all.sql").write_text("\\i fix.sql")
        for name in ("fix.sql", "all.sql"):
            done = run_script(world, f"psql $DSN -f {name}")
            assert (done.code, "--read-only" in done.json["reason"]) == (REFUSED, True), done.err
        assert database.execute("SELECT count(*) FROM orders").fetchone() == (1,)
