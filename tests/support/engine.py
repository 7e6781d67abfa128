"""The real command line and the real engine, with no kernel: runs are conducted in the test's own process."""

import asyncio
import builtins
import contextlib
import os
import signal
import sys
from pathlib import Path
from unittest import mock

from nbgate import client
from nbgate.core.errors import NbgateError
from nbgate.core.model.records import Role
from nbgate.execution import asserts
from nbgate.execution.feed import FeedWriter
from nbgate.headless.runner import Driver
from nbgate.preflight import read_plan
from nbgate.runs import openings
from nbgate.runs.heartbeat import Heartbeat
from nbgate.runs.home import Home
from nbgate.runs.launch import ErrorReport
from support import books
from support.direct import DirectWorld, call, environment
from support.host import Host


class InProcessDriver(Driver):
    world = None  # Whose script the people follow.

    async def drive(self, notebook, launch):
        variables = {**self.journal.home.environment, **self.options.variables}
        with _as_a_kernel(self.opened.folder, variables) as home, self._feed() as feed:
            self._host = host = Host(
                home,
                lambda conductor: conductor.open_launched(launch),
                self._on_wait,
                roll_back=lambda run: call(["rollback", run, "--json", "--conditional"]),
                before_body=self._before_body,
                feed=feed,
            )
            for cell in notebook.cells:
                failed = await host.send(cell.source) if cell.type == "code" else None
                await self.follow()
                if failed and isinstance(failed.error, NbgateError):
                    self.error = ErrorReport.of(failed.error)
                elif failed:
                    self.error = ErrorReport(failed.output["ename"], failed.output["evalue"])
                if failed:
                    return

    @contextlib.contextmanager
    def _feed(self):
        if not self.options.progress:
            yield None
            return
        path = self.journal.home.path / f"{self.journal.id}.feed"
        self.options.progress.read_from(path, self.journal.home)
        with contextlib.closing(FeedWriter(path)) as feed:
            path.unlink()
            yield feed

    async def interrupt(self):
        self._host.operator.interrupted = True

    async def _on_wait(self):
        await self.follow()
        return bool(self.world and self.world.act())

    def _before_body(self, header):
        if self.world and header.role in (Role.STEP, Role.ROLLBACK) and self.world.meanwhile:
            self.world.meanwhile.pop(0)()


def _no_sentries():
    """A process for each of hundreds of runs would be slow, and on this machine nobody goes by the heartbeat."""
    return mock.patch.object(Heartbeat, "_start", lambda _: None)  # noqa: PT008 - a Mock is slow to make.


@contextlib.contextmanager
def _as_a_kernel(folder, variables):
    """Yield a home of its own, in that folder and environment. Afterwards put back what a run takes over."""
    timer = signal.setitimer(signal.ITIMER_REAL, 0)  # A cell's timeout and pytest's share one alarm.
    hook = mock.patch.object(builtins, asserts.HOOK, getattr(builtins, asserts.HOOK, None), create=True)
    with contextlib.chdir(folder), environment({**os.environ, **variables}), hook:
        home, path, loaded = Home(), sys.path[:], len(sys.modules)
        sys.path.insert(0, str(folder))
        for known in [known for known in sys.path_importer_cache if known.startswith(str(folder))]:
            del sys.path_importer_cache[known]  # It remembers which files there were.
        try:
            with contextlib.closing(home), _no_sentries():
                yield home
        finally:
            signal.setitimer(signal.ITIMER_REAL, *timer)
            sys.path[:] = path
            for name in list(sys.modules)[loaded:]:
                if str(getattr(sys.modules[name], "__file__", "")).startswith(str(folder)):
                    del sys.modules[name]


def in_process(world=None):
    """Make every `Client` in the block conduct its runs in this process."""
    driver = type("Driver", (InProcessDriver,), {"world": world})
    return mock.patch.object(client, "default_driver", lambda: driver)  # noqa: PT008 - a Mock is slow to make.


class EngineWorld(DirectWorld):
    """`meanwhile` holds what other people do while a step is running, one function for each step or undo."""

    def __init__(self, root):
        super().__init__(root)
        self.meanwhile, self._on_wait = [], None

    def act(self):
        """Do what the script says for a wait. Returns whether there was anything to do."""
        return self._on_wait is not None and self._on_wait()

    def cli(self, *arguments, **options):
        with in_process(self):
            return super().cli(*arguments, **options)

    def answering(self, answer, *command):
        """Run a command, and call `answer` with each request that it waits on."""

        raised = []

        def on_wait():
            pending = self.pending()
            try:
                for grant in pending:
                    answer(grant.id)
            except Exception as error:  # The engine would take it for a fault of its own, and the test would go on.
                raised.append(error)
                raise
            return bool(pending)

        with mock.patch.object(self, "_on_wait", on_wait):
            done = self.cli(*command, "--json", "--wait", "3m")
        if raised:
            raise raised[0]
        return done

    def approved(self, *command):
        return self.answering(self.approve, *command)


class Sitting:
    """A person at a notebook, who runs one cell after another. `on_request` is what becomes of each request."""

    def __init__(self, world, cells):
        self.world, self.on_request = world, world.approve
        world.save(cells)
        self._runner, stack = asyncio.Runner(), contextlib.ExitStack()
        world.cleanups.append(stack.close)
        stack.callback(self._runner.close)
        self.host = self._runner.run(self._host(stack.enter_context(_as_a_kernel(world.folder, world.env))))

    async def _host(self, home):
        return Host(home, self._open, self._on_wait, attended=True)

    async def _open(self, conductor):
        path, namespace = Path(self.world.runbook), conductor.ports.executor.namespace
        home = conductor.home.for_runbook(path)
        plan = read_plan(path, home.policy)
        bound = {name: namespace[name] for name in plan.parameters}
        await conductor.open(home, openings.fresh(home, plan, path, bound, folder=Path.cwd()), plan)

    async def _on_wait(self):
        self.on_request(self.host.operator.offered[-1])
        return True

    def run(self, source):
        """Run a cell, and return its error or None."""
        return self._runner.run(self.host.send(source))

    def run_each(self, cells):
        for source in cells:
            if not isinstance(source, books.Prose):
                assert (failed := self.run(source)) is None, failed.output
        return self


def interrupted_in_its_wait(world):
    """Return a sitting whose one step has asked for approval. It interrupts that wait, and any later one."""
    sitting = Sitting(world, books.ONE_STEP).run_each(books.head())
    sitting.on_request = lambda _: setattr(sitting.host.operator, "interrupted", True)
    sitting.run(books.FIRST[0])
    return sitting
