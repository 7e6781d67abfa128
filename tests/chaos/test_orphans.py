"""A process that stands for the kernel is killed, with no runner left to clean up after it."""

import subprocess
import sys

import psutil
import pytest

from support.world import until

KERNEL = """
import asyncio, os, signal, subprocess, time
from nbgate.kernel import processes
from nbgate.kernel.interrupts import Interrupts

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


def runs(process):
    try:
        return process is not None and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("what", BODIES)
def test_what_a_cell_started_dies_with_the_kernel(world, what):
    process = left_by(world, BODIES[what])
    until(lambda: not runs(process), 30)
