import contextlib
import functools
import gc
import os
import sys
import threading
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

# As the command does: jsonschema would spend seconds on importing a grammar that notebooks do not use.
sys.modules.setdefault("rfc3987_syntax", None)
pytest.register_assert_rewrite("support")

from nbgate.execution import watchdog  # noqa: E402
from nbgate.ledger import sqlite  # noqa: E402
from nbgate.ledger.moving import open_ledger  # noqa: E402
from nbgate.runs import home  # noqa: E402
from support import kinds  # noqa: E402
from support.direct import DirectWorld  # noqa: E402
from support.engine import EngineWorld, in_process  # noqa: E402
from support.frontend import Frontend  # noqa: E402
from support.team import Postgres  # noqa: E402
from support.world import COVERAGE_VARIABLE, World  # noqa: E402

# Tests start hundreds of processes, which should not each compile nbgate anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Python 3.11 fails when two threads install coverage's tracer at once under an audit hook, such as the guard's.
# So this process measures its main thread alone. Kernels and commands measure all of theirs.
threading.settrace(None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


_KIND_OF_FIXTURE = {
    "opened": "kernel",
    "records": "kernel",
    "postgres": "service",
    "site": "service",
    "browser": "browser",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in _KIND_OF_FIXTURE.keys() & set(getattr(item, "fixturenames", ())):
            item.add_marker(_KIND_OF_FIXTURE[fixture])
        if item.get_closest_marker("own_process"):
            item.add_marker("kernel")


def pytest_collection_finish():
    """Spare the collector from going over all that is imported, again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test with no mark gets its runs conducted in this process, and may start no kernel or server."""
    with (
        mock.patch.object(kinds, "current", [item]),
        in_process() if kinds.is_quick(item) else contextlib.nullcontext(),
        _unmeasured_children() if kinds.is_slow(item) else contextlib.nullcontext(),
    ):
        return (yield)


@contextlib.contextmanager
def _unmeasured_children():
    """Coverage slows every process down, and what these tests' processes reach, the kernel tests reach too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(COVERAGE_VARIABLE, raising=False)
        yield


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(request, monkeypatch):
    """Synced writes take a fifth of an in-process run's time, and only the ledger's own tests are about them."""
    if kinds.is_quick(request.node) and request.path.parent.name != "ledger":
        monkeypatch.setattr(sqlite, "_SYNCHRONOUS", "OFF")
        monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture(autouse=True)
def _one_connection_for_each_ledger(request, monkeypatch):
    """Connecting for each command and each run takes a tenth of the time. The engine's tests are not about that."""
    with contextlib.ExitStack() as stack:
        if kinds.is_quick(request.node) and request.path.parent.name == "engine":
            connect = functools.cache(lambda address: stack.enter_context(contextlib.closing(open_ledger(address))))
            monkeypatch.setattr(home, "open_ledger", connect)
            monkeypatch.setattr(home.Home, "close", lambda _: None)
        yield


@pytest.fixture
def world(request, tmp_path):
    if request.node.get_closest_marker("own_process"):
        made = World(tmp_path)
    else:
        made = EngineWorld(tmp_path) if kinds.is_quick(request.node) else DirectWorld(tmp_path)
    yield made
    made.close()


@pytest.fixture
def opened(world):
    """Save a runbook, start a kernel, and run the cells above the first step."""

    def open_(cells, attended=True):
        world.save(cells)
        kernel = Frontend(world, attended)
        first = next((i for i, source in enumerate(cells) if source.startswith("%%step")), len(cells))
        kernel.run_each(cells[:first])
        return kernel

    return open_


@pytest.fixture(scope="session", autouse=True)
def _end_the_watchdog():
    """Runs in this process start one, as a kernel does."""
    yield
    watchdog.stop()


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()
