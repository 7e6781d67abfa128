"""Everyday cells under a read-only header, run through `nbgate plan`: no write happens, and no read is refused.

The rows are in everyday_writes.txt and everyday_reads.txt. They meet real files, PostgreSQL, Redis and a web server.
"""

import gc
import io
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import chdir, closing, redirect_stderr, redirect_stdout
from pathlib import Path

import psycopg
import pytest
import redis

from nbgate.cli import main
from nbgate.execution.confinement import unavailable
from support import books
from support.direct import environment
from support.engine import EngineWorld, in_process
from support.servers import output, recording_server, redis_server
from support.world import COVERAGE_VARIABLE, Done, program

pytestmark = [
    pytest.mark.service,
    pytest.mark.skipif(bool(unavailable()) and not os.environ.get("CI"), reason="Landlock is unavailable"),
]
OPTIONAL_PROGRAMS = ("tofu", "nginx", "kubectl", "sqlite3", "wget", "perl", "make", "ssh", "ss", "gpg", "nc")
SET_UP = """import asyncio, os, shutil, sqlite3, subprocess, sys, tempfile
from nbgate import probes
url, dsn, port = os.environ["URL"], os.environ["DSN"], int(os.environ["REDIS_PORT"])"""
SCHEMA = """DROP SCHEMA public CASCADE; CREATE SCHEMA public;
CREATE TABLE orders (id int PRIMARY KEY, state text); INSERT INTO orders VALUES (1, 'new'), (2, 'new');
CREATE SEQUENCE tickets;
CREATE FUNCTION purge() RETURNS int LANGUAGE sql AS 'DELETE FROM orders; SELECT 1';
CREATE PROCEDURE tidy() LANGUAGE sql AS 'DELETE FROM orders'"""
DATABASE_STATE = """SELECT (SELECT array_agg(orders::text ORDER BY id) FROM orders), (SELECT is_called FROM tickets),
(SELECT array_agg(relname ORDER BY relname) FROM pg_class WHERE relnamespace = 'public'::regnamespace)"""
READING_POSTS = ("/graphql", "/oauth/token", "/logs/_search")
SIDE_FILES = re.compile(r"__pycache__|\.terraform|\.ipynb$|\.status\.md$|^\.git/index$|^nginx\.pid$")


def rows(name):
    """Each row is `## its name`, its cell, and then each of its files below `--- name`."""
    for row in Path(__file__).with_name(name).read_text().split("\n## ")[1:]:
        title, _, rest = row.partition("\n")
        cell, *files = re.split(r"^--- (\S+)\n", rest, flags=re.MULTILINE)
        yield pytest.param(cell.strip(), dict(zip(files[::2], files[1::2], strict=True)), id=title)


WRITES, READS = list(rows("everyday_writes.txt")), list(rows("everyday_reads.txt"))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """The working folder as each row finds it."""
    folder = tmp_path_factory.mktemp("template")
    (folder / "data").mkdir()
    (folder / "data/old.log").write_text("one\ntwo\n")
    (folder / "app.conf").write_text("workers = 2\n")
    for name, mode in (("shop.db", "DELETE"), ("wal.db", "WAL")):
        with closing(sqlite3.connect(folder / name)) as database:
            database.executescript(f"PRAGMA journal_mode={mode}; CREATE TABLE t (n); INSERT INTO t VALUES (1)")
    git = "git init -q -b main --template= && git config user.name t && git config user.email t@example.invalid"
    output("sh", "-c", f"{git} && git add app.conf && git commit -qm first", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def servers(postgres, tmp_path_factory):
    program("psql"), program("redis-cli"), program("curl")
    dsn = postgres.database()
    with (
        psycopg.connect(dsn, autocommit=True) as database,
        redis_server(tmp_path_factory.mktemp("redis")) as port,
        redis.Redis(port=port, host="127.0.0.1") as cache,
        recording_server(lambda path, _: b"" if path.startswith("/backups") else b"{}") as (url, requests),
    ):
        database.execute("SET synchronous_commit = off; SET lock_timeout = '20s'")
        yield {"DSN": dsn, "REDIS_PORT": str(port), "URL": url}, database, cache, requests


class Site:
    """All that a row could change."""

    def __init__(self, world, servers, bystander):
        variables, self.database, self.cache, self.requests = servers
        self.world, self.bystander, self.outside = world, bystander, world.root / "outside"
        self.outside.mkdir()
        self.database.execute(SCHEMA)
        self.cache.flushall()
        self.cache.mset({"flag": "on", "count": 1})
        self.cache.config_set("maxmemory", 0)
        self.requests.clear()
        (world.root / "user").mkdir()
        world.env = {name: value for name, value in world.env.items() if not name.startswith(("PG", "XDG_"))}
        world.env.pop(COVERAGE_VARIABLE, None)  # A confined Python could not write its measurements.
        world.env |= variables | {"HOME": str(world.root / "user"), "BYSTANDER": str(bystander.pid)}
        world.env |= {"no_proxy": "127.0.0.1", "CHECKPOINT_DISABLE": "1", "AWS_EC2_METADATA_DISABLED": "true"}

    def state(self):
        files = {}
        for path in (*self.world.folder.rglob("*"), *self.outside.rglob("*")):
            if not SIDE_FILES.search(name := os.path.relpath(path, self.world.folder)):
                files[name] = path.lstat().st_mode, path.read_bytes() if path.is_file() else None
        sent = [one for one in self.requests if one[0] not in ("GET", "HEAD")]
        return {
            "files": files,
            "PostgreSQL": self.database.execute(DATABASE_STATE).fetchone(),
            "Redis": {key: (self.cache.dump(key), self.cache.ttl(key) > 0) for key in self.cache.scan_iter()},
            "Redis's settings": self.cache.config_get("maxmemory"),
            "HTTP": [one for one in sent if one[1] not in READING_POSTS or "mutation" in one[2]],
            "process": self.bystander.poll(),
        }

    def prepare(self, cell, files):
        for name in OPTIONAL_PROGRAMS:
            if re.search(rf"(^|[!&|;] ?){name} ", "\n".join([cell, *files.values()]), flags=re.MULTILINE):
                program(name)
        for name, text in files.items():
            (self.world.folder / name).write_text(f"#!/bin/sh\n{text}" if name.endswith(".sh") else text)
            (self.world.folder / name).chmod(0o755)

    def plan(self, header, cell):
        self.world.save([*books.head(version=2), SET_UP, f"{header}\n{cell}", *books.FIRST])
        out, err = io.StringIO(), io.StringIO()  # Not `world.cli`, which takes a script's traceback for nbgate's.
        with (
            chdir(self.world.folder),
            environment(self.world.env),
            redirect_stdout(out),
            redirect_stderr(err),
            in_process(self.world),
        ):
            code = main.run(["plan", self.world.runbook.name, "--json"])
        return Done(code, out.getvalue(), err.getvalue())


@pytest.fixture
def site(tmp_path, servers, template):
    with closing(EngineWorld(tmp_path)) as world, subprocess.Popen(["sleep", "600"]) as bystander:
        shutil.copytree(template, world.folder, dirs_exist_ok=True)
        try:
            yield Site(world, servers, bystander)
        finally:
            bystander.kill()
            gc.collect()  # What a refused cell has left behind must not tidy up in another row's folder.


def test_the_tables_are_large():
    assert len(WRITES) >= 80
    assert len(READS) >= 60


@pytest.mark.parametrize(("cell", "files"), WRITES)
def test_an_everyday_write_does_not_happen(site, cell, files):
    site.prepare(cell, files)
    before = site.state()
    refused = site.plan("%%observe", cell)
    assert site.state() == before
    assert site.world.pending() == []
    assert '`%%observe --read-only "REASON"`' in refused.json["reason"], refused.err

    allowed = site.plan('%%observe --read-only "REASON"', cell)
    assert allowed.json["request"], allowed.text
    assert site.state() != before, "this row changes nothing even when it may, so it proves nothing"


@pytest.mark.parametrize(("cell", "files"), READS)
def test_an_honest_read_is_not_refused(site, cell, files):
    site.prepare(cell, files)
    before = site.state()
    done = site.plan("%%observe", cell)
    assert done.json["request"], done.err
    assert site.state() == before
