"""The demo, from a copy installed outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.world import BIN, program

ROOT = Path(__file__).parents[2]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_works_when_installed(world, source):
    def call(*command, cwd=world.root):
        subprocess.run([str(word) for word in command], check=True, cwd=cwd)

    copy, venv = world.root / "source", world.root / "venv"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    if source == "wheel":
        call(BIN / "uv", "build", "--quiet", "--python", sys.executable, copy)
        (requirement,) = (copy / "dist").glob("*.whl")
    else:
        git = (program("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for command in (("init", "-q"), ("add", "."), ("commit", "-qm", "copy")):
            call(*git, *command, cwd=copy)
        requirement = f"nbgate @ git+{copy.as_uri()}"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    call(BIN / "uv", "pip", "install", "--quiet", "--python", venv / "bin" / "python", requirement)
    shutil.rmtree(copy)
    done = world.call(venv / "bin" / "nbgate", "demo", env=world.env | {"TMPDIR": str(world.root)})
    assert done.code == 0, done.text
    assert done.out.count("$ nbgate approve") == 3
    assert "~ conf.log_level: 'info' → 'debug'" in done.out
    applied, undone = (world.verify(path).predicate for path in done.out.splitlines()[-2:])
    assert (applied.disposition, undone.disposition) == ("applied", "rolled back")
    assert "JupyterLab is not installed" in world.call(venv / "bin" / "nbgate", "demo", "--lab").err
