"""nbgate as a user installs it, away from the checkout."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from support.world import BIN, program

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[2]
INSTALLER_NOTES = ("RECORD", "direct_url.json", "uv_cache.json", "uv_build.json")


def contents(site):
    files = (path for path in site.glob("nbgate*/**/*") if path.is_file() and path.name not in INSTALLER_NOTES)
    return {str(path.relative_to(site)): path.read_bytes() for path in files}


@pytest.mark.timeout(900)
def test_a_wheel_and_git_install_the_same_files_and_their_demo_works(world):
    def call(*command, **options):
        done = world.call(*command, **options)
        assert done.code == 0, done.text
        return done

    world.env.pop("PYTHONPATH", None)
    world.env.pop("PYTHONDONTWRITEBYTECODE", None)  # uv compiles nothing, so every process would.
    world.env["TMPDIR"] = str(world.root)
    copy, venv, from_git = world.root / "source", world.root / "venv", world.root / "from-git"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist", "node_modules"))
    shutil.copy(ROOT / ".gitignore", copy)
    git = (program("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init", "-q"), ("add", "."), ("commit", "-qm", "copy")):
        call(*git, *command, cwd=copy)
    call(BIN / "uv", "venv", "--python", sys.executable, venv)
    call(BIN / "uv", "build", "--python", sys.executable, copy)
    install = (BIN / "uv", "pip", "install", "--python", venv / "bin" / "python")
    call(*install, *(copy / "dist").glob("*.whl"))
    call(*install, "--no-deps", "--target", from_git, f"nbgate @ git+{copy.as_uri()}")
    shutil.rmtree(copy)

    (site,) = venv.glob("lib/*/site-packages")
    assert contents(site) == contents(from_git)
    assert {"nbgate/py.typed", "nbgate_widgets/py.typed"} <= contents(site).keys()

    assert contents(venv / "share" / "jupyter" / "labextensions") == contents(ROOT / "widgets" / "bundle") != {}
    assert "nbgate.server" in (venv / "etc" / "jupyter" / "jupyter_server_config.d" / "nbgate.json").read_text()

    call(venv / "bin" / "nbgate", "new", "--from", "git-release")
    done = call(venv / "bin" / "nbgate", "demo")
    assert done.out.count("$ nbgate approve") == 3
    assert "~ conf.log_level: 'info' → 'debug'" in done.out
    assert re.findall(r"run R-\w+, (DONE, .*)", done.out) == ["DONE, applied", "DONE, rolled back"]
    # The rollback has sealed the first record again.
    for path in done.out.splitlines()[-2:]:
        record = world.verify(path)
        assert (record.verdict, record.predicate.disposition) == ("authentic", "rolled back")
    assert "JupyterLab is not installed" in world.call(venv / "bin" / "nbgate", "demo", "--lab").err
