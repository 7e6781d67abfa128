"""A folder to change, a home with a ledger, and the real command line."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from nbgate.core.model.events import Verdict
from nbgate.runs import requests
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from support import books, kinds

BIN = Path(sys.executable).parent
COVERAGE_VARIABLE = "COVERAGE_PROCESS_CONFIG"  # While it is set, every Python process measures its coverage.
_START_A_KERNEL = ("plan", "run", "resume", "rollback", "doctor", "demo")


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.03)
    return result


def runs(process):
    try:
        return process is not None and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def program(*names):
    """The path of a program that a test needs. Without it the test skips, except in CI."""
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return found


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


class World:
    def __init__(self, root):
        self.root = root
        self.folder = root / "work"
        self.folder.mkdir()
        self.home = Home(root / "home")
        self.home.address = str(self.home.path / "ledger.sqlite")  # Whatever a policy above the checkout names.
        self.runbook = self.folder / "tune.ipynb"
        self.cleanups = []
        self.configure(**books.APP)
        # ipykernel behaves differently when it sees pytest's variable, and a runbook's make when it sees that of ours.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("JPY_", "PYTEST_", "MAKE", "MFLAGS"))}
        self.env = inherited | {
            "NBGATE_HOME": str(self.home.path),
            "IPYTHONDIR": str(root / "ipython"),
            "JUPYTER_CONFIG_DIR": str(root / "jupyter"),
            "JUPYTER_DATA_DIR": str(root / "jupyter"),
            "JUPYTER_RUNTIME_DIR": str(root / "jupyter"),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        }

    def close(self):
        for cleanup in reversed(self.cleanups):
            cleanup()
        self.home.close()

    def save(self, cells, **metadata):
        self.cells = list(cells)
        return books.save(self.runbook, cells, **metadata)

    @property
    def app(self):
        return json.loads((self.folder / "app.json").read_text())

    def configure(self, **settings):
        path = self.folder / "app.json"
        path.write_text(json.dumps((self.app if path.exists() else {}) | settings))

    @property
    def effects(self):
        path = self.folder / "effects.txt"
        return path.read_text().splitlines() if path.exists() else []

    def start(self, *command, **options):
        if command[0] in ("papermill", "jupyter") or (command[0] == "nbgate" and command[1] in _START_A_KERNEL):
            kinds.starting("kernel")
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.folder, "env": self.env, "text": True} | pipes | options
        process = subprocess.Popen([str(word) for word in command], **options)
        self.cleanups.append(lambda: _stop(process))
        return process

    def finish(self, process):
        out, err = process.communicate(timeout=240)
        return Done(process.returncode, out or "", err or "")

    def call(self, *command, **options):
        return self.finish(self.start(*command, **options))

    def cli(self, *arguments, **options):
        done = self.call("nbgate", *arguments, **options)
        assert "\nTraceback (most recent" not in f"\n{done.err}", done.err  # A cell's stands behind its label.
        return done

    def run(self, *arguments):
        return self.cli("run", self.runbook.name, "--json", *arguments)

    def pending(self):
        return requests.pending(self.home)

    def request(self, but=()):
        """Wait for an open request."""
        return until(lambda: [grant for grant in self.pending() if grant.id not in but])[-1]

    def decide(self, verdict, request=None, reason=""):
        request = request or self.request().id
        requests.decide(
            self.home, requests.find(self.home, request).request, Verdict(verdict), via="terminal", reason=reason
        )
        return request

    def approve(self, request=None):
        return self.decide("approved", request)

    def approve_all(self):
        for grant in self.pending():
            self.approve(grant.id)

    def approved(self, *command):
        """Run a command, and approve whatever it asks for while it waits."""
        process = self.start("nbgate", *command, "--json", "--wait", "3m")
        while process.poll() is None:
            self.approve_all()
            try:
                process.communicate(timeout=0.1)
            except subprocess.TimeoutExpired:
                continue
        return self.finish(process)

    def apply(self, *arguments):
        return self.approved("run", self.runbook.name, *arguments)

    def state(self, run=None):
        return RunJournal(self.home, run or self.home.ledger.recent_runs(1)[0]).state

    def events(self, kind, run=None):
        entries = [json.loads(line) for line in self.home.ledger.lines(self.state(run).id)]
        return [entry["event"] for entry in entries if entry["event"]["type"] == kind]

    def record(self, run=None):
        state = self.state(run)
        return self.home.copy_path(state.id, state.brief.runbook)

    def verify(self, path=None):
        from nbgate.audit import trust, verify
        from nbgate.files import read_notebook

        return verify.verify(read_notebook(Path(path or self.record())), trust.own_signer(self.home))


def _stop(process):
    if process.poll() is None:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
    for pipe in (process.stdin, process.stdout, process.stderr):
        if pipe:
            pipe.close()
    process.wait()
