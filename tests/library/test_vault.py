"""Step credentials from a real Vault, which is set up by the commands in the runbook's own prose."""

import base64
import re
from pathlib import Path

import nbformat
import psutil
import psycopg
import pytest

from nbgate.files import library
from support import newest
from support.vault import running
from support.world import runs, until

pytestmark = pytest.mark.service

NAME = "postgres-vault-fix-rows"
RUNBOOK = library() / f"{NAME}.ipynb"
PAGE = Path(__file__).parents[2] / "docs" / "credentials.md"
BEFORE, AFTER = ["stuck", "stuck", "stuck", "paid"], ["new", "new", "stuck", "paid"]
# The trigger notes who writes. While `hold` has a row, it keeps the writer in the middle of its statement.
TABLES = """
    CREATE TABLE orders (id int PRIMARY KEY, status text, total int);
    CREATE TABLE writes (n serial, login text);
    CREATE TABLE hold ();
    CREATE FUNCTION note() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO writes (login) VALUES (session_user);
        WHILE EXISTS (SELECT FROM hold) LOOP PERFORM pg_sleep(0.05); END LOOP;
        RETURN NULL;
    END $$;
    CREATE TRIGGER note AFTER UPDATE ON orders EXECUTE FUNCTION note()
"""


def fences(text, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    prose = "\n".join(cell.source for cell in nbformat.read(RUNBOOK, 4).cells)
    with running(tmp_path_factory.mktemp("vault")) as vault:
        vault.sql(TABLES)
        vault.sql(*fences(prose, "sql"))
        vault.sql("GRANT fix_reader, fix_writer TO vault WITH ADMIN OPTION")
        vault.shell(*fences(prose, "sh"))
        yield vault


@pytest.fixture
def vault(servers):
    servers.sql("TRUNCATE orders, writes, hold")
    servers.sql("INSERT INTO orders VALUES (1, 'stuck', 5), (2, 'stuck', 5), (3, 'stuck', 5), (4, 'paid', 5)")
    return servers


@pytest.fixture
def env(vault):
    return {"VAULT_ADDR": vault.address, "VAULT_TOKEN": vault.shell("vault token create -policy=fix-rows -field=token")}


@pytest.fixture
def arguments(world, vault, env):
    world.env |= env
    given = {"database": vault.database, "ids": "[1, 2]", "wrong": "stuck", "right": "new"}
    return [RUNBOOK, *(word for pair in given.items() for word in ("-p", *pair))]


def statuses(vault):
    return vault.sql("SELECT status FROM orders ORDER BY id")


def writers(vault):
    return vault.logins("fix_writer")


def token_for(vault, roles):
    """A token that may get logins of these roles, and may revoke none."""
    rule = f'path "database/creds/{roles}" {{ capabilities = ["read"] }}'
    vault.shell(f"echo '{rule}' | vault policy write narrow -")
    return vault.shell("vault token create -policy=narrow -field=token")


def assert_no_password_is_kept(vault, world, *outputs):
    passwords = [one["response"]["data"]["password"].encode() for one in vault.issued(log="raw")]
    files = [path for path in world.root.rglob("*") if path.is_file()]
    assert passwords
    assert world.home.path / "ledger.sqlite" in files
    for place, content in [
        *((path, path.read_bytes()) for path in files),
        *((text, text.encode()) for text in outputs),
    ]:
        for password in [*passwords, world.env["VAULT_TOKEN"].encode()]:
            assert password not in content, place
            assert base64.b64encode(password)[:-4] not in content, place


def test_correcting_rows(runbook, vault, env):
    run = runbook(NAME, {"database": vault.database, "ids": [1, 2], "wrong": "stuck", "right": "new"}, env)
    issued = len(vault.issued("fix-writer"))

    drifted = run(after_approval=lambda: vault.sql("UPDATE orders SET status = 'paid' WHERE id = 2"))
    assert statuses(vault) == ["stuck", "paid", "stuck", "paid"], drifted
    assert "holds another value" in drifted.reason
    assert len(vault.issued("fix-writer")) == issued
    vault.sql("UPDATE orders SET status = 'stuck' WHERE id = 2")

    failed = run(fail="fix")
    assert (failed.status, statuses(vault), writers(vault)) == ("BLOCKED", AFTER, []), failed
    failed.roll_back()
    assert (statuses(vault), writers(vault)) == (BEFORE, [])

    refused = run(column="total", wrong="5", right="6")
    assert (refused.status, vault.sql("SELECT sum(total) FROM orders")) == ("BLOCKED", [20]), refused
    assert "permission denied" in refused.reason


def test_a_writer_exists_only_for_the_approved_step_and_its_rollback(world, vault, arguments):
    issued, readers = len(vault.issued("fix-writer")), len(vault.logins("fix_reader"))
    only_the_reader = token_for(vault, "fix-reader")
    planned = world.cli("plan", *arguments, env=world.env | {"VAULT_TOKEN": only_the_reader})
    assert planned.code == 0, planned.text
    request = world.approve()
    assert (len(vault.issued("fix-writer")), writers(vault), statuses(vault)) == (issued, [], BEFORE)

    # Another kernel, with another reader, spends that grant.
    done = world.cli("run", *arguments, "-o", "done.ipynb")
    assert (done.code, statuses(vault), writers(vault)) == (0, AFTER, []), done.text
    assert len(vault.logins("fix_reader")) == readers + 2
    (entry,) = vault.issued("fix-writer")[issued:]
    assert entry["request"]["headers"]["x-correlation-id"] == [request]
    assert vault.sql("SELECT login FROM writes") == [entry["response"]["data"]["username"]]
    assert world.cli("verify", "done.ipynb").code == 0

    undone = world.approved("rollback", world.state().id)
    assert (undone.code, statuses(vault), writers(vault)) == (0, BEFORE, []), undone.text
    logins = [one["response"]["data"]["username"] for one in vault.issued("fix-writer")[issued:]]
    assert vault.sql("SELECT login FROM writes ORDER BY n") == logins
    assert len(set(logins)) == 2
    assert_no_password_is_kept(vault, world, planned.text, done.text, undone.text)


def test_a_verification_that_writes_is_refused_by_the_database(world, vault, arguments):
    notebook = nbformat.read(RUNBOOK, 4)
    (verify,) = [cell for cell in notebook.cells if cell.source.startswith("%%verify")]
    verify.source = (
        '%%verify fix --read-only "nbgate is told to let it pass"\nassert values() == everywhere(right)\n'
        'with connect(reader) as db:\n    db.execute("UPDATE orders SET status = NULL")'
    )
    nbformat.write(notebook, world.runbook)
    done = world.apply(*arguments[1:])
    assert (done.json["status"], statuses(vault), writers(vault)) == ("BLOCKED", AFTER, []), done.text
    assert "permission denied for table orders" in done.json["reason"]

    login = vault.issued("fix-reader", "raw")[-1]["response"]["data"]
    with psycopg.connect(vault.database, user=login["username"], password=login["password"], autocommit=True) as db:
        for statement in ("DELETE FROM orders", "INSERT INTO orders VALUES (9)", "SET ROLE fix_writer"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                db.execute(statement)


def test_a_reader_that_may_write_stops_the_plan(world, vault, arguments):
    vault.sql("GRANT DELETE ON orders TO fix_reader")
    world.cleanups.append(lambda: vault.sql("REVOKE DELETE ON orders FROM fix_reader"))
    assert "the reader may write" in world.cli("plan", *arguments, "--json").json["reason"]
    assert world.pending() == []


def test_a_writer_that_vault_will_not_revoke_keeps_the_run_open(world, vault, arguments):
    token, world.env["VAULT_TOKEN"] = world.env["VAULT_TOKEN"], token_for(vault, "*")
    done = world.approved("run", *arguments)
    assert (statuses(vault), len(writers(vault))) == (AFTER, 1), done.text
    assert done.json["status"] != "DONE"
    assert "may still work" in done.text
    assert_no_password_is_kept(vault, world, done.text)

    world.env["VAULT_TOKEN"] = token
    undone = world.approved("rollback", world.state().id)
    assert (undone.code, statuses(vault), writers(vault)) == (0, BEFORE, []), undone.text


def test_a_row_that_moves_on_during_the_step_leaves_all_as_they_were(world, vault, arguments):
    with psycopg.connect(vault.database, user="nbgate") as application:
        application.execute("UPDATE orders SET status = 'paid' WHERE id = 2")
        runner = world.start("nbgate", "run", *arguments, "--wait", "3m", "--json")
        world.approve()
        until(lambda: vault.sql("SELECT pid FROM pg_locks WHERE NOT granted"))
    done = world.finish(runner)
    assert (statuses(vault), writers(vault)) == (["stuck", "paid", "stuck", "paid"], []), done.text
    assert "none was changed" in done.json["reason"]


@pytest.mark.parametrize("victim", ["kernel", "runner"])
def test_the_writer_is_dropped_after_a_kill(world, vault, arguments, victim):
    vault.sql("INSERT INTO hold DEFAULT VALUES")
    runner = world.start("nbgate", "run", *arguments, "--wait", "3m")
    world.approve()
    sessions = "SELECT usename FROM pg_stat_activity WHERE starts_with(query, 'UPDATE')"
    assert until(lambda: vault.sql(sessions)) == writers(vault)
    (kernel,) = [one for one in psutil.Process(runner.pid).children() if "python" in one.name()]
    (kernel if victim == "kernel" else runner).kill()
    until(lambda: not runs(kernel) and not writers(vault) and not vault.sql(sessions))
    killed = world.finish(runner)
    vault.sql("TRUNCATE hold")
    assert statuses(vault) == BEFORE

    resumed = world.approved("resume", world.state().id)
    assert (resumed.json["status"], statuses(vault), writers(vault)) == ("DONE", AFTER, []), resumed.text
    assert_no_password_is_kept(vault, world, killed.text, resumed.text)


def test_the_example_in_the_docs(world, vault, env):
    page = PAGE.read_text()
    world.env |= env | {"PGHOST": "127.0.0.1", "PGPORT": str(vault.postgres.port), "PGDATABASE": "postgres"}
    world.env["PATH"] += f":{vault.postgres.bin}"
    (secrets,) = fences(page, "yaml")
    world.save(["%load_ext nbgate", newest.CONTRACT + secrets, *map(str.strip, fences(page, "python"))])
    planned = world.cli("plan", world.runbook.name)
    assert planned.code == 0, planned.text
    request = world.approve()

    done = world.run()
    assert (done.code, statuses(vault), writers(vault)) == (0, ["new", *BEFORE[1:]], []), done.text
    entry = vault.issued("fix-writer")[-1]
    assert entry["request"]["headers"]["x-correlation-id"] == [request]
    assert vault.sql("SELECT login FROM writes") == [entry["response"]["data"]["username"]]

    undone = world.approved("rollback", world.state().id)
    assert (undone.code, statuses(vault), writers(vault)) == (0, BEFORE, []), undone.text
    assert_no_password_is_kept(vault, world, planned.text, done.text, undone.text)
