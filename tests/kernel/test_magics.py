"""A magic that only prints its error stops its cell at that line, and a test under a magic counts."""

import contextlib
import sqlite3

import pytest

from support import books
from support.frontend import Frontend
from support.world import World

pytestmark = pytest.mark.kernel

CHECKS = {
    "time": "%%time\nassert read()",
    "time-line": "%time assert read()",
    "timeit": "%timeit -n1 -r1 assert read()",
    "capture": "%%capture\nassert read()",
    "capture-value": "%%capture\nread()['port'] == 80",
    "prun": "%%prun -q\nassert read()",
    "nested": "%%capture\n%%time\nassert read()",
}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("magics"))
    (world.folder / "broken.py").write_text("raise ValueError('the script broke')")
    checks = [f"%%check {name}\n{body}" for name, body in CHECKS.items()]
    world.save([*books.head(), *checks, *books.FIRST])
    with contextlib.closing(world):
        frontend = Frontend(world)
        frontend.run_each([*books.head(), *checks])
        yield frontend


def test_an_assert_under_a_magic_is_a_test(kernel):
    results = {event["result"]["name"]: event["result"]["passed"] for event in kernel.world.events("checked")}
    assert results == dict.fromkeys(CHECKS, True)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("%cd no/such", "No such file"),
        ("%cd -99", "does not exist in history"),
        ("%pushd no/such", "No such file"),
        ("%popd", "empty stack"),
        ("%env NO_SUCH_VARIABLE", "does not have key"),
        ("%load_ext json", "not an IPython extension"),
        ("%load_ext no_such_module", "No module named"),
        ("%run broken.py", "the script broke"),
        ("%run -m broken", "the script broke"),
        ("%run no_such.py", "not found"),
        ("%store -r no_such", "no stored variable"),
        ("%xdel no_such", "NameError"),
        ("%unalias no_such", "not an alias"),
        ("%pycat no_such", "no such file"),
        ("%config NoSuch.option = 1 / 0", "division by zero"),
        ("%time %cd no/such", "No such file"),
        ("%time 1 / 0", "division by zero"),
        ("%prun -q raise SystemExit(3)", "SystemExit"),
        ("%no_such_magic", "not found"),
        ("get_ipython().run_cell_magic('capture', '', '1 / 0')", "division by zero"),
        ("get_ipython().run_cell_magic('capture', '', '%no_such_magic')", "not found"),
        ("get_ipython().run_cell_magic('capture', '', '%cd no/such\\nreached.append(1)')", "No such file"),
        ("get_ipython().run_cell_magic('script', 'no-such-program', 'x')", "Couldn't find program"),
    ],
)
def test_the_next_line_does_not_run(kernel, line, why):
    sent = kernel.run(f"%%observe --read-only trial\nreached = []\n{line}\nreached.append(1)")
    assert why in sent.error
    assert kernel.run("%%observe\nprint(reached)").text.strip() == "[]"


def test_magics_that_work_still_do_and_see_local_variables(kernel):
    body = "def go(where):\n    %pushd -q {where}\n    %popd\n    size = %time len(where)\n    return size\n"
    sent = kernel.run(f"%%observe\n{body}try:\n    %cd no/such\nexcept Exception:\n    print('size', go('..'))")
    assert sent.status == "ok"
    assert "size 2" in sent.text


def test_a_failed_cd_deletes_nothing(world):
    (world.folder / "keep.log").touch()
    world.save([*books.head(), *books.step("%cd releases/old\n!rm -f *.log")])
    assert world.apply().code != 0
    assert (world.folder / "keep.log").exists()


def test_a_failed_insert_loses_no_row(world):
    with contextlib.closing(sqlite3.connect(world.folder / "app.db")) as database:
        database.executescript("create table live(id); insert into live values (1)")
        body = "%sql sqlite:///app.db\n%sql insert into archve select * from live\n%sql delete from live"
        world.save([*books.head(), "%load_ext sql", *books.step(body)])
        assert "no such table: archve" in world.apply().text
        assert database.execute("select * from live").fetchall() == [(1,)]
