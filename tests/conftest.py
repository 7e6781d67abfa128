import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support.direct import DirectWorld  # noqa: E402
from support.frontend import Frontend  # noqa: E402
from support.team import Postgres  # noqa: E402
from support.world import World  # noqa: E402

# Tests start hundreds of processes, which should not each compile nbgate anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def world(request, tmp_path):
    made = (World if request.node.get_closest_marker("own_process") else DirectWorld)(tmp_path)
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


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()
