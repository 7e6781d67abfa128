import json

import pytest

from support import books
from support.world import World


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """A world in which a two-step run is done."""
    world = World(tmp_path_factory.mktemp("done"))
    world.save([*books.head(), "%%observe\nprint('looking')\nread()", *books.FIRST, *books.SECOND])
    assert world.apply("-o", "out.ipynb", "-p", "workers", "3").code == 0
    yield world
    world.close()


@pytest.fixture
def record(done):
    return json.loads((done.folder / "out.ipynb").read_text())
