import json
import shutil
from types import SimpleNamespace

import pytest

from nbgate.core.evidence.dsse import public_key
from support import books
from support.direct import DirectWorld
from support.engine import EngineWorld
from support.frontend import Frontend


@pytest.fixture(scope="session")
def done(tmp_path_factory):
    """A world in which a two-step run is done."""
    world = EngineWorld(tmp_path_factory.mktemp("done"))
    world.save([*books.head(), "%%observe\nprint('looking')\nread()", *books.FIRST, *books.SECOND])
    assert world.apply("-o", "out.ipynb", "-p", "workers", "3").code == 0
    yield world
    world.close()


@pytest.fixture
def record(done):
    return json.loads((done.folder / "out.ipynb").read_text())


@pytest.fixture(scope="session")
def records(tmp_path_factory, done):
    """Executed notebooks of every sort, by name, and a file that trusts their signers."""
    world = DirectWorld(tmp_path_factory.mktemp("records"))
    rich = "%%observe\ndisplay({'application/json': {'ratio': 1.0, 'id': 2**60 + 1}, 'text/plain': 'a\\nb'}, raw=True)"
    failing = ["%%step second --changes conf.label\nprint('trying')\n!true tried", *books.SECOND[1:]]
    world.save([*books.head(), rich, *books.FIRST, *failing])
    blocked = world.apply().json["run"]
    shutil.copy(world.record(blocked), world.folder / "blocked.ipynb")
    assert world.approved("rollback", blocked, "-o", "rollback.ipynb").code == 0
    shutil.copy(world.record(blocked), world.folder / "undone.ipynb")

    cells = books.ONE_STEP
    world.save(cells)
    kernel = Frontend(world)
    kernel.run_each(cells[:-3])
    looks = ["print('port', read()['port'])", "sorted(read())"]
    kernel.run_each(looks)
    deviation = "write('by hand', {**read(), 'port': 8080})"
    kernel.approve_step(deviation)
    kernel.approve_step(cells[-3])
    kernel.run_each(cells[-2:])
    kernel.save_as(world.folder / "browser.ipynb", [*cells[:-3], *looks, deviation, *cells[-3:]])

    world.configure(**books.APP)
    world.save([*books.head(), *books.step("print('trying')\nraise OSError('disk full')")])
    world.approve(world.run().json["request"])
    assert world.call("papermill", "tune.ipynb", "papermill.ipynb", "-p", "workers", "8").code != 0

    signers = world.root / "signers"
    signers.write_text("".join(f"runner {public_key(one.home.key)}\n" for one in (world, done)))
    names = ("blocked", "rollback", "undone", "browser", "papermill")
    paths = {name: world.folder / f"{name}.ipynb" for name in names} | {"done": done.folder / "out.ipynb"}
    yield SimpleNamespace(paths=paths, signers=signers, cli=world.cli, home=world.home)
    world.close()
