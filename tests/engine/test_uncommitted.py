"""No run or resume ends DONE without a write that a step left uncommitted."""

import contextlib
import sqlite3

import pytest

from support import books
from support.notebook_page import NotebookPage

CONNECT = """import sqlite3
db = sqlite3.connect("shop.db", timeout=0)
def stock():
    return dict(db.execute("SELECT name, n FROM stock").fetchall())"""


def adding(name, then="", options="", verify="", undo="; db.commit()"):
    return [
        f"%%step {name} {options}\ndb.execute(\"UPDATE stock SET n = n + 1 WHERE name = '{name}'\"){then}",
        f"%%verify {name}\nassert {verify or f'stock()[{name!r}] == 1'}",
        f"%%rollback {name}\ndb.execute(\"UPDATE stock SET n = 0 WHERE name = '{name}'\"){undo}",
    ]


@pytest.fixture
def stock(world):
    with contextlib.closing(sqlite3.connect(world.folder / "shop.db", timeout=0, isolation_level=None)) as db:
        db.executescript("CREATE TABLE stock (name, n); INSERT INTO stock VALUES ('a', 0), ('b', 0)")

        def read():
            db.execute("UPDATE stock SET n = n")  # No lock is left.
            return [n for (n,) in db.execute("SELECT n FROM stock ORDER BY name")]

        yield read


def save(world, *steps, version=1):
    world.save([*books.head(version=version), CONNECT, "%%snapshot stock\nstock()", *steps])


def resume(world, *arguments):
    return world.approved("resume", world.state().root, *arguments)


@pytest.mark.parametrize(("version", "words"), [(1, "The run cannot close: in step a,"), (2, "Step a failed:")])
def test_a_forgotten_commit_is_never_done_and_a_corrected_step_runs_again(world, stock, version, words):
    save(world, *adding("a"), version=version)
    assert world.apply().code != 0
    failure = world.state().failure.message
    assert failure.startswith(f"{words} a write to shop.db (SQLite) is not committed.")
    assert "nbgate rolled back" in failure
    assert stock() == [0, 0]
    assert resume(world).code != 0
    save(world, *adding("a", "; db.commit()"), version=version)
    assert resume(world, "--amend").code == 0
    assert stock() == [1, 0]
    assert world.verify().verdict == "authentic"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "body",
    [
        "with closing(own) as c:\n    c.execute('UPDATE stock SET n = NULL')",
        "with closing(own) as c:\n    rows = c.cursor()\n    rows.execute('UPDATE stock SET n = NULL')",
        "with closing(own) as c:\n    rows = sqlite3.Cursor(c)\n    rows.execute('UPDATE stock SET n = NULL')",
        "with closing(own) as c:\n    c.executemany('UPDATE stock SET n = ?', [(1,), (None,)])",
        "with closing(own) as c:\n    rows = c.execute('SELECT * FROM stock')\n    1 / 0",
        "class C(sqlite3.Cursor): __eq__ = None\nwith closing(own) as c:\n    c.cursor(C).execute('SELECT x')",
    ],
)
def test_a_cursor_that_outlives_its_closed_connection_holds_no_lock(world, stock, version, body):
    with contextlib.closing(sqlite3.connect(world.folder / "shop.db")) as db:
        db.execute("CREATE TRIGGER t BEFORE UPDATE ON stock WHEN new.n IS NULL BEGIN SELECT raise(ABORT, 'no'); END")
    step = f"%%step a\nfrom contextlib import closing\nown = sqlite3.connect('shop.db')\n{body}"
    page = NotebookPage(world, [*books.head(version=version), CONNECT, "%%snapshot s\nstock()", step, *adding("a")[1:]])
    page.run_all()
    assert (world.state().failure.step, stock()) == ("a", [0, 0])
    error = next(one for cell in page.cells for one in cell.get("outputs", ()) if "Traceback" in str(one))
    assert error["ename"] != "TypeError"
    assert [word for word in ("nbgate/", "Error: sqlite3.") if word in "".join(error["traceback"])] == []


def test_a_half_read_cursor_keeps_its_rows_and_a_rollback_that_it_blocks_says_the_way_on(world, stock):
    step = adding("a", "; db.commit()\nrows = db.execute('SELECT name FROM stock'); 1 / 0")
    page = NotebookPage(world, [*books.head(), CONNECT, "%%snapshot s\nstock()", *step])
    page.run_all()
    run = world.state().id
    assert "restart that kernel" in world.approved("rollback", run).json["reason"]
    page.type("print(len(rows.fetchall()))")
    assert page.shows("print(len(rows.fetchall()))").rstrip().endswith("2")
    assert (world.approved("rollback", run).code, stock()) == (0, [0, 0])


def test_a_cursor_still_tells_its_count_once_its_connection_is_closed(world, stock):
    write = "own = sqlite3.connect('shop.db'); done = own.execute('UPDATE stock SET n = 1'); own.commit(); own.close()"
    save(world, f"%%step a\n{write}\nassert done.rowcount == 2", *adding("a")[1:])
    assert (world.apply().code, stock()) == (0, [1, 1])


def test_in_version_1_a_later_step_may_commit(world, stock):
    save(world, *adding("a"), *adding("b", "; db.commit()"))
    assert world.apply().code == 0
    assert stock() == [1, 1]


@pytest.mark.parametrize("how", ["step", "verification"])
def test_a_later_failure_loses_the_write_and_the_resume_makes_it_again(world, stock, how):
    ready = "Path('ready').exists()"
    second = adding("b", f"; assert {ready}; db.commit()") if how == "step" else adding("b", verify=ready)
    save(world, *adding("a"), *second, *books.step("db.commit()"))
    assert world.apply().code != 0
    assert stock() == [0, 0]
    (world.folder / "ready").touch()
    assert resume(world, "--redo", "b").code == 0
    assert stock() == [1, 1]


def test_a_run_that_stops_for_a_second_approval_does_not_skip_the_lost_step(world, stock):
    save(world, *adding("a"), *adding("b", "; db.commit()", "--separately"))
    world.run()
    world.approve()
    stop = world.run().json
    assert (stop["status"], stock()) == ("AWAITING_APPROVAL", [0, 0])
    assert "What step a wrote to a database is lost" in stop["reason"]
    assert any("--wait" in notice.text for notice in world.state().grant.request.notices)
    (way,) = stop["next"]
    assert way.startswith(f"nbgate resume {world.state().root} --wait ")
    assert resume(world).code == 0
    assert stock() == [1, 1]


def test_a_verification_that_passes_without_the_write_does_not_make_it_done(world, stock):
    save(world, *adding("a", verify="stock()"))
    world.apply()
    assert resume(world).json["status"] == "NEEDS_REVIEW"
    assert stock() == [0, 0]


def test_a_failed_verification_says_that_the_connection_was_closed(world, stock):
    write = "own = sqlite3.connect('shop.db'); own.execute('UPDATE stock SET n = 1'); own.close()"
    save(world, *books.step(write, verify="assert stock()['a'] == 1"))
    world.apply()
    assert "was never committed: its connection was closed" in world.state().failure.message
    assert stock() == [0, 0]


@pytest.mark.parametrize("version", [1, 2])
def test_a_rollback_that_forgets_to_commit_has_undone_nothing(world, stock, version):
    save(world, *adding("a", "; db.commit()", undo=""), version=version)
    assert world.apply().code == 0
    root = world.state().id
    assert world.approved("rollback", root).code != 0
    assert stock() == [1, 0]
    save(world, *adding("a", "; db.commit()"), version=version)
    assert world.approved("rollback", root, "--amend").code == 0
    assert stock() == [0, 0]


@pytest.mark.parametrize("version", [1, 2])
def test_an_item_that_is_not_committed_runs_again(world, stock, version):
    def cells(commit):
        body = f"db.execute('UPDATE stock SET n = n + 1 WHERE name = ?', [name])\nif {commit}: db.commit()"
        return ["names = ['a', 'b']", *books.step(body, "--each name in names", "assert stock()[name] == 1", "pass")]

    save(world, *cells("name == 'a' or Path('ready').exists()"), version=version)
    assert world.apply().code != 0
    assert stock() == [1, 0]
    (world.folder / "ready").touch()
    assert resume(world).code == 0
    assert stock() == [1, 1]


def test_after_a_failure_a_look_in_the_live_kernel_sees_what_everyone_sees(world, stock, opened):
    steps = adding("a", "; 1 / 0")
    kernel = opened([*books.head(), CONNECT, *steps])
    assert "nbgate rolled back a write to shop.db" in kernel.approve_step(steps[0]).error
    assert "{'a': 0, 'b': 0}" in kernel.run("print(stock())").text
    assert stock() == [0, 0]


def test_a_pause_frees_the_live_kernel_s_lock_and_the_resume_makes_the_write_again(world, stock, opened):
    first = adding("a")
    kernel = opened([*books.head(), CONNECT, *first, *adding("b", "; db.commit()")])
    kernel.approve_step(first[0])
    kernel.run(first[1])
    kernel.run("%nbgate pause")
    assert stock() == [0, 0]
    assert resume(world).code == 0
    assert stock() == [1, 1]


def test_a_deviation_that_forgets_to_commit_fails_and_holds_no_lock(world, stock, opened):
    kernel = opened([*books.head(version=2), CONNECT, *adding("a", "; db.commit()")])
    sent = kernel.approve_step("%%step fix\ndb.execute('UPDATE stock SET n = 7')")
    assert "is not committed" in sent.error
    assert stock() == [0, 0]


def test_a_failed_deviation_leaves_the_first_half_of_a_transaction_for_the_second(world, stock, opened):
    first, second = adding("a"), adding("b", "; db.commit()")
    kernel = opened([*books.head(), CONNECT, *first, *second])
    kernel.approve_step(first[0])
    kernel.run_each(first[1:])
    assert "No such file" in kernel.approve_step("%%step fix\nPath('no/such').write_text('')").error
    kernel.approve_step(second[0])
    assert stock() == [1, 1]


def test_a_step_that_wrote_nothing_is_not_repeated_for_an_earlier_one_s_write(world, stock):
    save(world, *adding("a"), *books.FIRST)
    assert world.apply().code != 0
    assert world.state().uncommitted == ("a",)
    save(world, *adding("a", "; db.commit()"), *books.FIRST)
    assert resume(world, "--amend").code == 0
    assert (stock(), world.effects) == ([1, 0], ["first"])


@pytest.mark.parametrize(("before", "is_done"), [("--before fails", True), ("", False)])
def test_in_version_1_a_trial_write_is_an_open_item_if_the_step_is_proved_without_it(world, stock, before, is_done):
    trial = "own = sqlite3.connect('shop.db'); own.execute('UPDATE stock SET n = 9'); own.close()"
    step, verify, rollback = adding("a", f"; db.commit()\n{trial}")
    save(world, step, verify.replace("\n", f" {before}\n"), rollback)
    assert (world.apply().code == 0) is is_done
    assert stock() == [1, 0]
    assert "its connection was closed" in " ".join(world.cli("status", world.state().id).out.split())


def test_a_rollback_s_card_says_that_a_write_was_lost_and_the_run_can_be_closed_instead(world, stock):
    save(world, *adding("a"), *adding("b", "; 1 / 0"))
    world.apply()
    root = world.state().id
    world.cli("rollback", root)
    grant = world.state().grant
    assert any("What step a, b wrote to a database is gone" in notice.text for notice in grant.request.notices)
    assert world.cli("reject", grant.id, "--reason", "nothing is left").code == 0
    assert world.cli("close", root, "--reason", "nothing was committed").code == 0
    assert stock() == [0, 0]


def test_a_lost_write_outside_a_failed_step_s_footprint_does_not_bar_the_resume(world, stock):
    ready = "; assert Path('ready').exists(); db.commit()"
    save(world, *adding("a", options="--changes stock.a"), *adding("b", ready, "--changes stock.b"))
    assert world.apply().code != 0
    (world.folder / "ready").touch()
    assert (resume(world).code, stock()) == (0, [1, 1])
