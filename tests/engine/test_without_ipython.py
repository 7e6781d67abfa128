"""The engine needs no Jupyter. This file is also the program that shows it, in an interpreter of its own."""

import os
import subprocess
import sys
from pathlib import Path

JUPYTER = ("IPython", "ipykernel", "ipywidgets", "jupyter_client", "nbclient", "nbformat", "papermill", "zmq")


def test_approval_drift_failure_resume_and_seal(tmp_path):
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]).rstrip(os.pathsep)
    done = subprocess.run(
        [sys.executable, __file__, tmp_path], env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert done.stdout.split() == ["awaiting_approval", "drift", "step_failed", "DONE", "authentic"], done.stderr
    assert (tmp_path / "work" / "effects.txt").read_text().split() == ["first", "second"]


def main(root):
    sys.modules.update(dict.fromkeys(JUPYTER))  # From here on, importing any of them raises.
    from support import books
    from support.engine import EngineWorld

    world = EngineWorld(root)
    second = [books.SECOND[0].replace("\n", "\nassert not Path('flaky').exists()\n"), *books.SECOND[1:]]
    world.save([*books.head(), *books.FIRST, *second])
    (world.folder / "flaky").touch()
    print(world.run().json["code"])
    world.approve()
    world.configure(port=81)
    print(world.run().json["code"])
    assert world.effects == []
    world.approve()
    failed = world.run().json
    print(failed["code"])
    (world.folder / "flaky").unlink()
    print(world.approved("resume", failed["run"], "-o", "out.ipynb").json["status"])
    print(world.cli("verify", "out.ipynb", "--require-done", "--json").json["verdict"])
    world.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
