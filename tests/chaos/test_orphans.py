"""A kernel or its runner is killed, and nothing is left to clean up after it."""

import json
import subprocess
import sys

import psutil
import pytest

from support import books, newest
from support.world import runs, until

pytestmark = pytest.mark.kernel

KERNEL = """
import asyncio, os, signal, subprocess, time
from nbgate.execution import processes
from nbgate.execution.interrupts import Interrupts

def die(*children):
    print(*children, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

async def body():
    {}

async def main():
    print(await Interrupts().run(body, 60))

asyncio.run(main())
"""
QUIET = "stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL"
BODIES = {
    "a child of Python code": f"die(subprocess.Popen(['sleep', '600'], {QUIET}).pid)",
    "a fork": "die(pid) if (pid := os.fork()) else (os.close(1), os.close(2), time.sleep(600))",
    "a shell that has only just started": (
        "start = subprocess.Popen; "
        f"subprocess.Popen = lambda words, **rest: die(start(words, **rest | dict({QUIET})).pid) "
        "if 'env' in rest else start(words, **rest); processes.run('exec sleep 600', {})"
    ),
    "a shell after the watchdog was killed": (
        "processes.watchdog._start().kill(); processes.watchdog._start().wait(); "
        "processes.run('echo $$; exec >/dev/null 2>&1; kill -KILL $PPID; exec sleep 600', {})"
    ),
}


def left_by(world, body):
    done = world.call(sys.executable, "-c", KERNEL.format(body), start_new_session=True, stderr=subprocess.STDOUT)
    assert done.code == -9, done.out
    try:
        process = psutil.Process(int(done.out))
    except psutil.NoSuchProcess:
        return None
    world.cleanups.append(lambda: runs(process) and process.kill())
    return process


@pytest.mark.parametrize("what", BODIES)
def test_what_a_cell_started_dies_with_the_kernel(world, what):
    process = left_by(world, BODIES[what])
    until(lambda: not runs(process), 30)


@pytest.fixture
def wrapped(world):
    spec = world.root / "jupyter" / "kernels" / "wrapped" / "kernel.json"
    spec.parent.mkdir(parents=True)
    argv = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "language": "python", "display_name": "wrapped"}))


def test_what_a_cell_started_dies_with_a_wrapped_kernel(world, wrapped):
    waits = "import subprocess\nchild = subprocess.Popen(['sleep', '600'])\nwrite(str(child.pid), read())\nchild.wait()"
    world.save([*newest.HEAD, *books.step(waits)])
    runner = world.start("nbgate", "run", "tune.ipynb", "--wait", "2m", "-k", "wrapped", "--json")
    world.approve()
    child = psutil.Process(int(until(lambda: world.effects)[0]))
    world.cleanups.append(lambda: runs(child) and child.kill())
    child.parent().kill()
    assert world.finish(runner).code == 13
    until(lambda: not runs(child), 30)


@pytest.mark.parametrize("kernel", ["python3", "wrapped"])
def test_a_kernel_that_is_deep_in_c_code_dies_with_its_runner(world, wrapped, kernel):
    holds_the_lock = "import ctypes, os\nwrite(str(os.getpid()), read())\nctypes.PyDLL(None).sleep(600)"
    world.save([*newest.HEAD, *books.step(holds_the_lock)])
    runner = world.start("nbgate", "run", "tune.ipynb", "--wait", "2m", "-k", kernel)
    world.approve()
    process = psutil.Process(int(until(lambda: world.effects)[0]))
    world.cleanups.append(lambda: runs(process) and process.kill())
    runner.kill()
    until(lambda: not runs(process), 30)
    assert "outcome is unknown" in world.cli("status", world.state().id).out
