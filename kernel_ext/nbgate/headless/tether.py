"""A kernel must not outlive its runner. A thread could not see to that while a cell holds the interpreter's lock."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

_WATCH = 'read -r _; kill -s KILL -- "$1"; rm -rf -- "$2"'


@contextlib.contextmanager
def tethered(pid: int, sockets: Path) -> Iterator[None]:
    """Should this process die within the block, a small one of its own kills the kernel and removes its sockets.

    A negative `pid` names a process group.
    """
    quiet = subprocess.DEVNULL
    command = ["/bin/sh", "-c", _WATCH, "nbgate-tether", str(pid), str(sockets)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True) as watch:
        try:
            yield
        finally:
            watch.kill()
