"""Each trap is real, and the line that lint gives for it works."""

import os
import re
import sqlite3
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nbgate.core.runbook.lint import lint
from nbgate.core.runbook.notebook import parse_notebook
from nbgate.files import to_python
from nbgate.rules import builtin_rules
from support import books, servers
from support.world import program


def messages(*cells):
    document = books.document([*books.head(), "import subprocess", *cells])
    return [one.message for one in lint(parse_notebook(document), to_python, builtin_rules())[1]]


def mended(cell, *, in_set_up=False):
    """The cell, with the first line that lint objects to as lint would have it."""
    role = {"body": "pass", "verify": cell} if re.search(r"(?i)select count|\bget\b", cell) else {"body": cell}
    said = messages(cell, *books.FIRST) if in_set_up else messages(*books.step(**role))
    [line] = [found[1] for one in said if (found := re.search("(?s)[Ww]rite: (.*)", one))]
    lines = cell.split("\n")
    return "\n".join([lines[0], line, *lines[2:]]) if cell.startswith("%%bash") else line


def succeeds(cell, folder):
    script = cell.removeprefix("!").removeprefix("%%bash\n")
    return subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=folder, capture_output=True).returncode == 0


def fails_only_once_mended(cell, folder):
    return succeeds(cell, folder) and not succeeds(mended(cell), folder)


def passes_only_with(cell, folder, right):
    line = mended(cell)
    verdicts = [succeeds(line.replace("EXPECTED", answer), folder) for answer in (right, right + "0")]
    return succeeds(cell, folder) and verdicts == [True, False]


def test_psql(postgres, tmp_path):
    psql = f"{program('psql')} -h 127.0.0.1 -p {postgres.port} -U nbgate postgres"
    script = "select nope; \ninsert into mended values (1);"
    (tmp_path / "up.sql").write_text(script)
    assert succeeds(f"{psql} -c 'create table mended (a int)'", tmp_path)
    cells = [
        f"!{psql} -f up.sql",
        f"!{psql} -v ON_ERROR_STOP < up.sql",
        f"!cat up.sql | env A=1 {psql}",
        f"!{psql} -c '\\i up.sql'",
        f"!{psql} -c 'select nope' -c 'insert into mended values (1)'",
        f"%%bash\n{psql} <<SQL\n{script}\nSQL",
    ]
    assert [cell for cell in cells if not fails_only_once_mended(cell, tmp_path)] == []
    # Each has added its row as it was written, and none has once mended.
    assert passes_only_with(f"!{psql} -c 'select count(*) from mended'", tmp_path, str(len(cells)))
    assert passes_only_with(f"%%bash\n{psql} <<SQL\nselect count(*) from mended;\nSQL", tmp_path, str(len(cells)))
    assert succeeds(f"{psql} -c 'drop table mended'", tmp_path)


@pytest.mark.service
def test_redis_cli(tmp_path):
    with servers.redis_server(tmp_path) as port:
        redis = f"{program('redis-cli')} -p {port}"
        assert succeeds(mended(f"!echo 'set k 7' | {redis}"), tmp_path)
        assert passes_only_with(f"!{redis} get k", tmp_path, "7")
        assert succeeds(mended(f"!{redis} config set maxmemory 1"), tmp_path)
        assert fails_only_once_mended(f"!{redis} set k 8", tmp_path)
        assert fails_only_once_mended(f"!echo 'set k 8' | {redis} -e", tmp_path)
        assert servers.output(*redis.split(), "get", "k") == "7"


@pytest.mark.service
def test_mysql(tmp_path):
    with servers.mariadb_server(tmp_path) as port:
        mysql = f"{program('mysql', 'mariadb')} --no-defaults -h 127.0.0.1 -P {port} -u root"
        assert passes_only_with(f"!{mysql} -e 'select count(*) from (select 1 union select 2) t'", tmp_path, "2")


def test_sqlite3(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript("create table t (a); insert into t values (1);")
    assert passes_only_with(f"!{program('sqlite3')} a.db 'select count(*) from t'", tmp_path, "1")


def test_curl_and_kubectl(tmp_path, monkeypatch):
    answers = {
        "/api": '{"versions": ["v1"]}',
        "/apis": '{"groups": []}',
        "/api/v1": '{"groupVersion": "v1", "resources": [{"name": "nodes", "kind": "Node", "verbs": ["get"]}]}',
        "/api/v1/nodes/a": '{"apiVersion": "v1", "kind": "Node", "status": {"phase": "Running"}}',
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.get(self.path.partition("?")[0])
            self.send_response(200 if answer else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write((answer or "{}").encode())

        def log_message(self, *_):
            """Nobody reads it."""

    monkeypatch.setenv("KUBECONFIG", os.devnull)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert fails_only_once_mended(f"!{program('curl')} -q -s {url}/missing", tmp_path)
            assert succeeds(mended(f"!curl -s {url}/api"), tmp_path)
            kubectl = f"{program('kubectl')} --server {url} --cache-dir cache"
            assert passes_only_with(
                f"%%bash\n{kubectl} get nodes a -o jsonpath='{{.status.phase}}'", tmp_path, "Running"
            )
        finally:
            server.shutdown()


LOST = ["!export A=1", "!export B='t o'", "!umask 007", "!unset GONE", "!cd sub"]


def looking(world):
    """A command that notes what its shell has got."""
    (world.folder / "sub").mkdir()
    world.env["GONE"] = "here"
    return f'echo "${{{{A-}}}},${{{{B-}}}},$(umask),${{{{GONE-}}}},$(basename $PWD),${{{{C-}}}}" >> {world.folder}/seen'


def seen_in_two_steps(world, set_up, first, second, verify="assert True"):
    """Run them in version 2, under one approval, and return what they noted."""
    steps = [f"%%step one --irreversible t\n{first}", f"%%verify one\n{verify}"]
    steps += [f"%%step two --irreversible t\n{second}", "%%verify two\nassert True"]
    world.save([*books.head(version=2)[:4], "import subprocess", *set_up, *steps])
    world.approve(world.run().json["request"])
    done = world.run()
    assert done.json["status"] == "DONE", done.text
    return (world.folder / "seen").read_text().splitlines()


@pytest.mark.kernel
def test_in_a_step_a_shell_loses_its_settings_and_the_mended_lines_keep_them_without_drift(world):
    look = looking(world)
    (world.folder / "prod.env").write_text("export C=3\n")
    lost = ["!source prod.env", *LOST]
    chain = "".join(mended(one).removeprefix("!").removesuffix("COMMAND") for one in lost)
    sqlite = program("sqlite3")
    queries = [
        f"n = !{sqlite} :memory: 'select count(*)'\nassert n",
        f"subprocess.run([{sqlite!r}, ':memory:', 'select count(*)'])",
    ]
    tests = "\n".join(mended(one).replace("EXPECTED", "1") for one in queries)
    assert tests.count("assert '1' in") == 2
    first = "\n".join([*lost, f"!{look}", f"!{chain}{look}"])
    before, *after = seen_in_two_steps(world, [], first, f"!{chain}{look}", tests)
    assert re.fullmatch(",,0(?!007)...,here,work,", before)
    assert after == ["1,t o,0007,,sub,3"] * 2


@pytest.mark.kernel
def test_the_lines_that_lint_gives_for_set_up_hold_for_every_step(world):
    look, set_up = looking(world), [mended(one, in_set_up=True) for one in LOST]
    advice = " ".join(messages(*books.step("\n".join(LOST))))
    assert re.findall("Put `(.*?)` in a set-up cell above the first step", advice) == set_up[:-1]
    assert seen_in_two_steps(world, set_up, f"!{look}", f"!{look}") == ["1,t o,0007,,sub,"] * 2


@pytest.mark.parametrize("version", [1, 2])
def test_a_verification_that_cannot_run_before_its_step_is_refused_before_any_step(world, version):
    step, verify, rollback = books.setting("second", "port", "port")
    cells = [*books.head(version=version), *books.FIRST, step.replace("\n", "\nport = 81\n"), verify, rollback]
    world.save(cells)
    refused = world.apply()
    assert (refused.code, world.effects) == (2, [])
    header = refused.json["reason"].partition("write: ")[2]
    cells[-2] = header + "\n" + verify.partition("\n")[2]
    world.save(cells)
    assert (world.apply().json["status"], world.app["port"]) == ("DONE", 81)
