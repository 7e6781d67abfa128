"""One operator at one page. It carries actions out, waits for things to come to rest, and remembers what was done."""

import contextlib
import time
from collections import Counter

from nbgate.core.errors import Refused
from nbgate.core.run.status import ENDINGS
from nbgate.runs import actions, leases
from wander import runbook

_PATIENCE_SECONDS = 90


class Failure(AssertionError):
    """Something that must hold does not."""


class Sitting:
    """An action is a list, such as `["run", 7]`: the name of a method here or of the driver's, and its arguments."""

    def __init__(self, world, driver):
        self.world, self.driver = world, driver
        self.done = []
        self.granted = Counter()  # By step: how many of the requests that the operator has approved name it.
        self.own_cells = {cell.id for cell in driver.cells()}  # The ids of those that the runbook came with.
        self.edited = set()  # The ids of the cells whose text the operator has changed.
        self.typed_over = set()  # What those cells said before.
        self.news = []  # The cells that the last action has run or changed.
        self._approved = set()

    def do(self, action):
        name, *arguments = action
        before = self.driver.cells()
        self.done.append(list(action))
        getattr(self if hasattr(self, name) else self.driver, name)(*arguments)
        self._come_to_rest()
        cells = self.driver.cells()
        showed = {cell.id for cell in before if cell.text and name in ("click", "pause")}
        self.news = [cell for cell in cells if cell not in before and (cell.prompt or cell.id in showed)]
        if name == "click" and not self.news:  # It was refused as it had been before.
            self.news = [cell for cell in cells if "NOT RESUMED" in cell.text]

    # Actions that take more than the driver

    def type(self, place, source):
        """Type a new cell, and run it."""
        self.driver.add(place, source)
        self.driver.run(place)

    def edit(self, place, source):
        self.edited.add(self.driver.cells()[place].id)
        self.typed_over.add(self.driver.cells()[place].source)
        self.driver.edit(place, source)

    def click(self, label, times=1):
        if label == "Approve":
            self._note_approval(self.asked())
        for _ in range(times):
            if any(one.startswith(label) for one in self.driver.buttons()):
                self.driver.click(label)

    def decide(self, verdict):
        """Approve or reject from a terminal."""
        if grant := self.asked():
            if verdict == "approved":
                self._note_approval(grant)
            self.world.decide(verdict, grant.id)

    def pause(self):
        """Pause from a terminal, as the panel does."""
        if run := self.run_state():
            with contextlib.suppress(Refused):  # It has ended.
                actions.pause(actions.latest(self.world.home, run.id), "wandering")

    def wait(self):
        """Let the slow step finish."""
        for folder in self.held():
            folder.rmdir()

    def interrupt(self):
        was_held = self.held()
        self.driver.interrupt()
        self._until(lambda: not any(folder.exists() for folder in was_held))

    def restart(self):
        self.driver.restart()
        self.wait()

    # What is going on

    def held(self):
        return list(self.world.folder.glob("held-*"))

    def run_state(self):
        return self.world.state() if self.world.home.ledger.recent_runs(1) else None

    def asked(self):
        """The open request that the newest run has met last."""
        run, pending = self.run_state(), {grant.id: grant for grant in self.world.pending()}
        return next((pending[one] for one in reversed(run.grants) if one in pending), None) if run else None

    def _note_approval(self, grant):
        if grant and grant.id not in self._approved:
            self._approved.add(grant.id)
            self.granted.update(one.id if one.id in runbook.STEPS else runbook.BY_HAND for one in grant.request.steps)

    def _is_at_rest(self):
        run = self.run_state()
        if self.held():
            return True
        if self.driver.is_busy():
            is_pausing = run and run.paused and not run.closed
            return self.driver.is_waiting() and self.asked() and not is_pausing
        is_stopping = run and run.route in ENDINGS and not run.stop and leases.alive(self.world.home.ledger, run.id)
        return not (is_stopping or any("Reading the saved notebook" in cell.text for cell in self.driver.cells()))

    def _come_to_rest(self):
        seen = [None]

        def stays_at_rest():
            seen.append(self._is_at_rest() and (self.driver.cells(), self.driver.buttons()))
            return seen[-1] and seen[-1] == seen[-2]

        self._until(stays_at_rest)

    def _until(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            self.driver.listen()
            if condition():
                return
            if time.monotonic() > deadline:
                raise Failure("The page hangs: the kernel neither ends its work nor asks for anything.")
