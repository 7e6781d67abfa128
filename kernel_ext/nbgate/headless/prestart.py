"""nbgate's own kernel, started before anyone knows what it will run, so that its imports overlap the runner's.

One line on its standard input says where and how to start.
"""

import contextlib
import gc
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path

from nbgate.compat import ipykernel as ipykernel_compat

# IPython puts the working folder back on the path, once nothing there can stand in for one of its own modules.
_LAUNCH = f"import sys; sys.flags.safe_path or sys.path.pop(0); import {__name__} as ipykernel; ipykernel.serve()"
_WATCH = 'read -r _; kill -s KILL -- "$1"; rm -rf -- "$2"'
_waiting: list["PrestartedKernel"] = []


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Return a kernel's environment: this process's, with `variables` added."""
    inherited = {key: value for key, value in os.environ.items() if key not in ipykernel_compat.NOT_INHERITED}
    return inherited | dict(variables)


def socket_folder() -> Path:
    """Make a private folder for a kernel's sockets. Kernels that start side by side would race for TCP ports."""
    short = "/tmp" if len(tempfile.gettempdir()) > 60 else None  # A socket's path has room for about 100 bytes.
    return Path(tempfile.mkdtemp(prefix="nbgate-", dir=short))


class PrestartedKernel:
    """A kernel process that has begun its imports, and waits to be told where to start."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.sockets = socket_folder()
        with (self.sockets / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _LAUNCH],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=environment(variables),
                start_new_session=True,
            )
        self._held = contextlib.ExitStack()
        self._held.enter_context(tethered(self.process.pid, self.sockets))

    def start(self, arguments: Sequence[str], folder: str, variables: Mapping[str, str]) -> "subprocess.Popen[bytes]":
        assert self.process.stdin is not None
        self.process.stdin.write(json.dumps([arguments, folder, variables]).encode() + b"\n")
        self.process.stdin.flush()
        return self.process

    def discard(self) -> None:
        with self._held, contextlib.suppress(BrokenPipeError), self.process:
            self.process.kill()
            shutil.rmtree(self.sockets, ignore_errors=True)


def warm_up() -> None:
    """Start a kernel now, for the run that this process is going to make."""
    _waiting.append(PrestartedKernel({}))


def take(variables: Mapping[str, str]) -> PrestartedKernel:
    """Return the waiting kernel, or a new one. `variables` are those that it must have from its very start."""
    return _waiting.pop() if _waiting and not variables else PrestartedKernel(variables)


def discard_unused() -> None:
    """End each kernel that was started early and that no run has taken."""
    while _waiting:
        _waiting.pop().discard()


def serve() -> None:
    """Be the kernel: import, wait for the line, and start."""
    gc.disable()
    with ipykernel_compat.lean_application() as application:
        import_module("nbgate.kernel.extension")
        import_module("nbgate.rules").builtin_rules()
        arguments, folder, variables = json.loads(sys.stdin.buffer.readline())
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.chdir(folder)
        os.environ.update(variables)
        sys.argv = ["ipykernel_launcher", *arguments]
        application.initialize(arguments)
    gc.freeze()
    gc.enable()
    application.start()


@contextlib.contextmanager
def tethered(pid: int, sockets: Path) -> Iterator[None]:
    """Kill the kernel and remove its sockets, should this process die within the block.

    A small process of its own does that, since a thread in the kernel could not while a cell holds the
    interpreter's lock. A negative `pid` names a process group.
    """
    quiet = subprocess.DEVNULL
    command = ["/bin/sh", "-c", _WATCH, "nbgate-tether", str(pid), str(sockets)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True) as watch:
        try:
            yield
        finally:
            watch.kill()
