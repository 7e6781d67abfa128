"""Files that hold a record, for the tests of the banner and of keeping."""

import json
import shutil

from nbgate.runs.home import Home
from support import books


def executed(world, cells=books.ONE_STEP, *arguments):
    """Run a runbook, and put its record in the runbook's place, as a page that was run and saved."""
    world.save(cells)
    world.apply(*arguments)
    shutil.copy(world.record(), world.runbook)
    return world.state().id


def from_a_colleague(world):
    """Leave the world's files as they are, and give it a home that has never been used."""
    world.cleanups.append(world.home.close)
    world.home = Home(world.root / "another home")
    world.home.address = str(world.home.path / "ledger.sqlite")
    world.env["NBGATE_HOME"] = str(world.home.path)


def rewrite(path, change):
    """Save the notebook again, after `change` has had its list of cells."""
    document = json.loads(path.read_text())
    change(document["cells"])
    path.write_text(json.dumps(document, indent=2))


def clear(cells):
    for cell in cells:
        if cell["cell_type"] == "code":
            cell["outputs"] = []


def kept_files(world):
    return sorted(world.home.path.glob("kept/*/*.ipynb"))
