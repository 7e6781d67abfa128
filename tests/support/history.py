"""A ledger with one of each kind of run, made once, and a private copy of it for each test."""

import functools
import shutil
import time
from unittest import mock

import pytest

from nbgate.runs.home import Home
from support import books, direct
from support.engine import EngineWorld

TICKET = '=HYPERLINK("x")<script>alert(1)</script>'
REASON = "@SUM(1) <img src=x>\x1b[2J\u202e"


@functools.cache
def _made(base):
    (base / "history").mkdir()
    world, ids = EngineWorld(base / "history"), {}
    world.env["LOGNAME"] = "operator"

    def run(name, code, *arguments):
        done = world.run(*arguments)
        assert done.code == code, done.text
        ids[name] = done.json["run"]

    def as_account(name):
        return mock.patch.dict("os.environ", LOGNAME=name)

    world.save(books.ONE_STEP)
    with as_account("approver"):
        run("rejected", 10, "--ticket", TICKET)
        world.decide("rejected", reason=REASON)
        run("planned", 10, "--ticket", "CHG-1")
        world.approve()
        world.configure(port=81)
        run("drifted", 12, "--ticket", "CHG-1")
        world.approve()
        run("done", 0, "--ticket", "CHG-1")
    time.sleep(1 - time.time() % 1)  # So that a period, which is given in seconds, can leave the last run out.
    cells = [cell.replace("id: tune", "id: break") if cell == books.CONTRACT else cell for cell in books.head()]
    world.save([*cells, *books.step("write('only', {'workers': 0})", verify="assert read()['workers']")])
    with as_account("operator"):
        ids["failed"] = world.apply().json["run"]
    world.close()
    return world.home.path, ids


class History:
    def __init__(self, base, root, monkeypatch):
        source, self.ids = _made(base)
        self.root = root
        self.home = Home(shutil.copytree(source, root / "home"))
        self.folder = shutil.copytree(source / "runs", root / "evidence")
        monkeypatch.setenv("NBGATE_HOME", str(self.home.path))
        monkeypatch.chdir(root)

    def cli(self, *arguments):
        return direct.call(arguments)

    def register(self, *arguments):
        return self.cli("register", *arguments)

    def name(self, run):
        return next((name for name, known in self.ids.items() if known == run), run)

    def rows(self, *arguments):
        return {self.name(row["run"]): row for row in self.register("--json", *arguments).json["runs"]}

    def file(self, name):
        return next((self.folder / self.ids[name]).glob("*.ipynb"))


@pytest.fixture
def history(tmp_path_factory, tmp_path, monkeypatch):
    return History(tmp_path_factory.getbasetemp(), tmp_path, monkeypatch)
