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

# The first names another notebook. Given the second, ipykernel stops capturing file descriptors.
_NOT_INHERITED = ("JPY_SESSION_NAME", "PYTEST_CURRENT_TEST")
_FOR_PEOPLE = ("debugpy", "jedi")  # The debugger and the completer, which ipykernel does without.
# IPython puts the working folder back on the path, once nothing there can stand in for one of its own modules.
_LAUNCH = f"import sys; sys.flags.safe_path or sys.path.pop(0); import {__name__} as ipykernel; ipykernel.serve()"
_waiting: list["Spare"] = []


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED} | dict(variables)


def socket_folder() -> Path:
    """Kernels that start side by side race for TCP ports, so each has sockets in a private folder."""
    short = "/tmp" if len(tempfile.gettempdir()) > 60 else None  # A socket's path has room for about 100 bytes.
    return Path(tempfile.mkdtemp(prefix="nbgate-", dir=short))


class Spare:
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

    def start(self, arguments: Sequence[str], folder: str, variables: Mapping[str, str]) -> None:
        assert self.process.stdin is not None
        self.process.stdin.write(json.dumps([arguments, folder, variables]).encode() + b"\n")
        self.process.stdin.flush()

    def discard(self) -> None:
        with self._held, contextlib.suppress(BrokenPipeError), self.process:
            self.process.kill()
            shutil.rmtree(self.sockets, ignore_errors=True)


def warm_up() -> None:
    _waiting.append(Spare({}))


def take(variables: Mapping[str, str]) -> Spare:
    """`variables` are those that the interpreter must have from its start."""
    return _waiting.pop() if _waiting and not variables else Spare(variables)


def discard_unused() -> None:
    while _waiting:
        _waiting.pop().discard()


def serve() -> None:
    """The kernel's side."""
    gc.disable()
    sys.modules.update(dict.fromkeys(_FOR_PEOPLE))  # type: ignore[arg-type]
    application = import_module("ipykernel.kernelapp").IPKernelApp.instance()
    import_module("nbgate.kernel.extension")
    import_module("nbgate.rules").builtin_rules()
    arguments, folder, variables = json.loads(sys.stdin.buffer.readline())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir(folder)
    os.environ.update(variables)
    sys.argv = ["ipykernel_launcher", *arguments]
    application.initialize(arguments)
    for name in _FOR_PEOPLE:
        del sys.modules[name]
    gc.freeze()
    gc.enable()
    application.start()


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
