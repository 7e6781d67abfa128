"""Catches each way in which Python starts a process, so that a read-only cell's process starts confined.

An audit hook can only refuse a start, so the functions themselves are wrapped. Landlock binds a thread for good, so
the process is started from a thread that then ends, and the kernel stays free.
"""

import _posixsubprocess
import _thread
import contextlib
import multiprocessing.context
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, Protocol

_here = threading.local()
_USER = 13  # Where fork_exec has the user's id, counted from its seventh argument.


@dataclass(frozen=True)
class Start:
    """How one process starts."""

    environment: dict[str, str]
    restrict: Callable[[], None] | None  # Confines the thread that calls it.
    shim: str = ""  # Runs in the place of the program.
    argv: Sequence[str] = ()  # In the place of its own.


class Starter(Protocol):
    """Decides how the processes of the running cell start."""

    def start(self, argv: Sequence[str], paths: Sequence[str], folder: str, environment: Mapping[str, str]) -> Start:
        """Prepare a program, which is the first of `paths` that exists."""

    def start_as_another_user(self, argv: Sequence[str], folder: str, environment: Mapping[str, str]) -> Start:
        """Prepare a program that cannot reach the shims."""

    def started(self, pid: int) -> None:
        """Note a confined process."""

    def before_fork(self) -> None:
        """Prepare for a copy of this process."""

    def in_fork(self) -> None:
        """Confine this process, which is that copy."""


@cache
def install(current: Callable[[], Starter | None]) -> None:
    """Wrap the functions, once. Each works as before unless `current` returns a starter."""
    fork_exec = _wrap_fork_exec(_posixsubprocess.fork_exec, current)
    _posixsubprocess.fork_exec = fork_exec  # multiprocessing looks it up here.
    if hasattr(subprocess, "_fork_exec"):
        subprocess._fork_exec = fork_exec
    os.system = _wrap_system(os.system, os.posix_spawn, current)
    os.posix_spawn = _wrap_posix_spawn(os.posix_spawn, current, on_path=False)
    os.posix_spawnp = _wrap_posix_spawn(os.posix_spawnp, current, on_path=True)
    for wrapper in (os.system, os.posix_spawn, os.posix_spawnp):
        wrapper.__module__ = "os"  # Pickle finds a function by this, as when a pool is given one.
    _watch_forks(current)
    _avoid_the_fork_server(current)


def _launch(starter: Starter, start: Start, spawn: Callable[[], int]) -> int:
    """Call `spawn` on a new, confined thread. Returns the process's id."""
    outcome: list[int | BaseException] = []
    done = _thread.allocate_lock()

    def run() -> None:
        _here.starting = True
        try:
            if start.restrict:
                start.restrict()
            outcome.append(spawn())
        except BaseException as error:
            outcome.append(error)
        finally:
            done.release()

    done.acquire()
    _thread.start_new_thread(run, ())
    try:
        done.acquire()
    except BaseException:  # An interrupt. The caller will never learn of the process.
        if not outcome:
            done.acquire()
        if isinstance(outcome[0], int):
            _kill(outcome[0])
        raise
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    if start.restrict:
        starter.started(outcome[0])
    return outcome[0]


def _kill(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _texts(words: Sequence[Any]) -> list[str]:
    return [os.fsdecode(word) for word in words]


def _wrap_fork_exec(original: Callable[..., int], current: Callable[[], Starter | None]) -> Any:
    @wraps(original)
    def fork_exec(argv: Any, paths: Any, close: Any, keep: Any, folder: Any, variables: Any, *rest: Any) -> int:
        if not (starter := current()):
            return original(argv, paths, close, keep, folder, variables, *rest)
        given = os.environ if variables is None else dict(one.split("=", 1) for one in _texts(variables))
        if rest[_USER] in (None, os.geteuid()):
            start = starter.start(_texts(argv), _texts(paths), os.fsdecode(folder or "."), given)
        else:
            start = starter.start_as_another_user(_texts(argv), os.fsdecode(folder or "."), given)
        argv = start.argv or argv
        variables = [os.fsencode(f"{name}={value}") for name, value in start.environment.items()]
        paths = (os.fsencode(start.shim),) if start.shim else paths
        return _launch(starter, start, lambda: original(argv, paths, close, keep, folder, variables, *rest))

    return fork_exec


def _wrap_posix_spawn(original: Callable[..., int], current: Callable[[], Starter | None], *, on_path: bool) -> Any:
    @wraps(original)
    def posix_spawn(path: Any, argv: Any, variables: Any, /, **options: Any) -> int:
        if not (starter := current()):
            return original(path, argv, variables, **options)
        sys.audit("os.posix_spawn", path, argv, variables)
        given = os.environ if variables is None else variables
        paths = [name := os.fsdecode(path)]
        if on_path and "/" not in name:
            paths = [f"{folder}/{name}" for folder in os.get_exec_path()]
        start = starter.start(_texts(argv), paths, ".", {os.fsdecode(k): os.fsdecode(v) for k, v in given.items()})
        return _launch(starter, start, lambda: original(start.shim or path, argv, start.environment, **options))

    return posix_spawn


def _wrap_system(original: Callable[..., int], spawn: Callable[..., int], current: Callable[[], Starter | None]) -> Any:
    @wraps(original)
    def system(command: Any) -> int:
        if not (starter := current()):
            return original(command)
        sys.audit("os.system", os.fsencode(command))
        argv = ["sh", "-c", os.fsdecode(command)]
        start = starter.start(argv, ["/bin/sh"], ".", os.environ)
        pid = _launch(starter, start, lambda: spawn("/bin/sh", argv, start.environment))
        try:
            return os.waitpid(pid, 0)[1]
        except BaseException:
            _kill(pid)
            raise

    return system


def _watch_forks(current: Callable[[], Starter | None]) -> None:
    def before() -> None:
        _here.forking = None if getattr(_here, "starting", False) else current()  # As for `preexec_fn`.
        if _here.forking:
            _here.forking.before_fork()

    def in_child() -> None:
        try:
            if _here.forking:
                _here.forking.in_fork()
        except BaseException as error:  # Python would print it and let the copy go on, free.
            os.write(2, f"nbgate: this process could not be confined: {error}\n".encode())
            os._exit(126)

    os.register_at_fork(before=before, after_in_child=in_child)


def _avoid_the_fork_server(current: Callable[[], Starter | None]) -> None:
    """Spawn a read-only cell's workers. One fork server serves all cells, so it can be neither free nor confined."""
    served: Any = multiprocessing.context.ForkServerProcess
    spawned: Any = multiprocessing.context.SpawnProcess
    original = served._Popen
    served._Popen = staticmethod(lambda process: spawned._Popen(process) if current() else original(process))
