"""A test that failed and was swallowed fails its check. An honest retry, alternative or expected failure passes."""

import contextlib
import re
from pathlib import Path

import pytest

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import Header
from nbgate.execution import unread
from nbgate.execution.quiet_failures import SwallowedTest
from support import books
from support.cells import Cells

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")

VERIFY, STEP = Header(Role.VERIFY), Header(Role.STEP)
TEXT = Path(__file__).with_name("swallowed_cases.txt").read_text()
CASES = re.findall(r"^== (\w+): (.*)\n((?:(?!==).*\n)*)", TEXT, re.MULTILINE)
HELPERS = '''import asyncio, collections, os, subprocess, threading, time, unittest, pytest
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

asked = collections.Counter()

def up(host):
    return host != "b"

def soon(key=""):
    asked[key] += 1
    return asked[key] > 2

def check(host):
    """Its docstring stays."""
    assert up(host), f"{host} is down"

def run(host):
    subprocess.run(["test", host, "!=", "b"], check=True)

def answers(host):
    try:
        run(host)
        return True
    except subprocess.CalledProcessError:
        return False

def retry(function):
    for attempt in range(5):
        try:
            return function()
        except Exception:
            pass
'''


class Response:
    def __init__(self, status):
        self.status = status

    def raise_for_status(self):
        if self.status >= 400:
            raise OSError(self.status)


def retrying(function):
    def call(*arguments):
        for _ in range(5):
            with contextlib.suppress(AssertionError):
                return function(*arguments)
        return None

    return call


@pytest.fixture
def cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(Cells(tmp_path / "scratch", version=1)) as made:
        made.names.update(Response=Response, retrying=retrying)
        made.read(HELPERS)
        yield made


@pytest.mark.parametrize(("verdict", "name", "body"), CASES, ids=[name for _, name, _ in CASES])
def test_each_case_gets_its_verdict(cells, verdict, name, body):
    ran = cells.run(body, VERIFY)
    if verdict == "doubted":
        assert ran.message == ""
        assert "caught the error" in ran.doubt
        cells.open_run(2)
        ran = cells.run(body, VERIFY)
    if verdict == "passes":
        assert (ran.message, ran.doubt) == ("", "")
        assert ran.tested or ran.value is True
    else:
        assert isinstance(ran.error, SwallowedTest), ran.message
        assert ran.said_no


def test_the_message_has_the_failure_the_place_and_the_way_to_write_it(cells):
    message = cells.run("retry(lambda: check('b'))", VERIFY).message
    assert message.startswith("b is down\nassert up(host)")
    assert "the retry loop around line 31 of retry() gave up" in message
    assert "--within" in message
    assert cells.read("check.__doc__") == "Its docstring stays."
    assert cells.run("check('a')", VERIFY).error is None


def test_a_test_that_never_ends_fails_and_a_mere_helper_thread_does_not(cells, monkeypatch):
    monkeypatch.setattr(unread, "PATIENCE_SECONDS", 0)
    cells.read("stop = threading.Event()")
    assert cells.run("threading.Thread(target=lambda: stop.wait()).start()\ncheck('a')", VERIFY).error is None
    ran = cells.run("threading.Thread(target=lambda: stop.wait() and check('a')).start()\ncheck('a')", VERIFY)
    cells.read("stop.set()")
    assert "still running at the cell's end" in ran.message


def test_a_step_may_catch_what_it_likes(cells):
    assert cells.step("retry(lambda: check('b'))\n'went on'") == "went on"


def test_a_function_with_a_try_works_where_nbgate_is_not_loaded(cells, monkeypatch):
    monkeypatch.delattr("builtins.__nbgate_attempt__")
    assert cells.names["retry"](lambda: 7) == 7


@pytest.mark.parametrize(
    "body",
    [
        "t = threading.Thread(target=os.remove, args=['missing']); t.start(); t.join()",
        "with ThreadPoolExecutor() as pool:\n    pool.map(os.remove, ['missing'])",
        "async def remove():\n    os.remove('missing')\nasyncio.create_task(remove())\nNone",
        "await asyncio.wait([asyncio.get_running_loop().run_in_executor(None, os.remove, 'missing')])",
    ],
)
def test_an_error_beside_a_step_fails_it_in_version_2_and_is_printed_in_version_1(cells, body):
    ran = cells.run(body, STEP)
    assert ran.error is None
    assert "whose result nobody read" in ran.printed.text
    cells.open_run(2)
    assert re.match("FileNotFoundError.*\n.*whose result nobody read", cells.run(body, STEP).message)


@pytest.mark.parametrize(
    "reading",
    [
        "future.exception()",
        "with suppress(OSError):\n    future.result()",
        "await asyncio.gather(asyncio.wrap_future(future), return_exceptions=True)",
    ],
)
def test_an_error_that_a_step_has_read_is_its_own_business(cells, reading):
    cells.open_run(2)
    body = f"with ThreadPoolExecutor() as pool:\n    future = pool.submit(os.remove, 'missing')\n{reading}"
    assert cells.run(body, STEP).error is None


def test_no_step_follows_a_verification_that_gave_up(world):
    verify = "for _ in range(2):\n    try:\n        assert read()['port'] == 81\n    except Exception:\n        pass"
    world.save([*books.head(), *books.step("write('only', read())", verify=verify), *books.SECOND])
    assert world.apply().code != 0
    assert world.effects == ["only"]
    assert "assert 80 == 81" in world.state().failure.message


def test_in_version_1_a_best_effort_command_is_an_open_item_that_hides_its_words(world):
    body = "assert read()\ntry:\n    subprocess.check_call(['test', '-e', 'un' + 'said'])\nexcept Exception:\n    pass"
    steps = books.step("write('only', read())", verify=body)
    world.save([*books.head(), "import subprocess", f"%%check logs\n{body}", *steps])
    assert (world.apply().code, world.effects) == (0, ["only"])
    report = " ".join(world.cli("status", world.state().id).out.split())
    assert "Check logs: line 2 caught the error (CalledProcessError)" in report
    assert "Step only: in its verification, line 2 caught the error" in report
    assert "unsaid" not in report
