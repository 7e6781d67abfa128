"""What a step leaves running that will not outlive the kernel: processes, threads, tasks and listening sockets.

A kernel that shuts down ends its descendants in its own process group, and the whole group is signalled if that
takes long, or if Jupyter asks for it. A process outside the group lives on. But if it prints to a pipe that the kernel
reads, it fails at its next print.
"""

import asyncio
import contextlib
import fcntl
import itertools
import os
import re
import socket
import stat
import sys
import threading
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from types import FrameType

from nbgate.core.values.masking import Masker

_PROC = Path("/proc")
_PLAIN_WORD = re.compile(r"-[mcu]|[\w./][\w./-]{0,59}")
_HELPERS = re.compile(r"from (multiprocessing|joblib)\.[\w.]*(resource_tracker|forkserver) import|popen_loky_posix")


@dataclass(frozen=True)
class Census:
    """What is there at one moment."""

    pids: set[int]
    descriptors: set[tuple[int, int]]  # The number and the inode of each socket.
    threads: set[threading.Thread]
    tasks: set["asyncio.Task[object]"]

    @classmethod
    def take(cls) -> "Census":
        sockets = {(number, found.st_ino) for number, found in _descriptors() if stat.S_ISSOCK(found.st_mode)}
        return cls(_pids(), sockets, set(threading.enumerate()), asyncio.all_tasks())


class Background:
    """Keeps what the steps of one kernel have left running. `cells` are the file names that their code carries."""

    def __init__(self, masker: Masker, cells: Container[str]) -> None:
        self._masker, self._cells = masker, cells
        self._left: dict[str, Callable[[], bool]] = {}  # By description: whether it is still there, and will end.

    def note_since(self, before: Census) -> tuple[str, ...]:
        """Describe what has been started since the census, is still running, and will end with the kernel."""
        now = Census.take()
        found = dict(self._processes(now.pids - before.pids))
        for number, inode in now.descriptors - before.descriptors:
            if address := _listening_address(number, inode):
                found[self._masker.mask(f"a server in the kernel, on {address}")] = partial(_listens, number, inode)
        for thread in now.threads - before.threads:
            if self._runs_a_cell(thread):
                found[self._masker.mask(f"the thread {thread.name}")] = partial(self._runs_a_cell, thread)
        for task in now.tasks - before.tasks:
            code = getattr(task.get_coro(), "cr_code", None)
            if code and code.co_filename in self._cells:
                found[self._masker.mask(f"the task {task.get_name()} ({code.co_name})")] = partial(_is_pending, task)
        self._left |= found
        return tuple(found)

    def still_running(self) -> tuple[str, ...]:
        """Return those descriptions for which it still holds. What has ended or detached itself is left out."""
        return tuple(text for text, holds in self._left.items() if holds())

    def _runs_a_cell(self, thread: threading.Thread) -> bool:
        """Tell whether the thread is inside the runbook's own code, which an idle worker of a pool is not."""
        frame: FrameType | None = sys._current_frames().get(thread.ident or 0) if thread.is_alive() else None
        while frame and frame.f_code.co_filename not in self._cells:
            frame = frame.f_back
        return frame is not None

    def _processes(self, pids: set[int]) -> Iterator[tuple[str, Callable[[], bool]]]:
        """Yield each new process that will end, with its new descendants as part of it."""
        suspects = [pid for pid in sorted(pids) if _is_in_our_group(pid) or _prints_to_us(pid)]
        if not suspects:
            return
        import psutil

        doomed, workers = {}, _pool_workers()
        for pid in suspects:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                words = process.cmdline() or [process.name()]
                command = " ".join([PurePath(words[0]).name, *words[1:]])
                if pid not in workers and not _HELPERS.search(command) and _will_end(pid, process.create_time()):
                    is_a_fork = words == psutil.Process().cmdline()
                    doomed[pid] = (
                        process.ppid(),
                        process.create_time(),
                        "a fork of the kernel" if is_a_fork else command,
                    )
        families: dict[int, list[tuple[int, float]]] = {}
        for pid, (_, born, _) in doomed.items():
            eldest = pid
            while doomed[eldest][0] in doomed:
                eldest = doomed[eldest][0]
            families.setdefault(eldest, []).append((pid, born))
        for pid, family in families.items():
            short = _start_of(self._masker.mask(doomed[pid][2]))
            yield f"process {pid} ({short}){_how_it_ends(pid)}", partial(_any_will_end, family)


def _start_of(command: str) -> str:
    """Return a command's program and its script or verb. Any later word may be a secret that nobody has declared."""
    words = command.split()
    shown = words[:1]
    for word in itertools.takewhile(_PLAIN_WORD.fullmatch, words[1:]):
        shown.append(word)
        if not word.startswith("-"):
            break
    return " ".join(shown if shown == words else [*shown, "…"])


def _pids() -> set[int]:
    if _PROC.is_dir():  # This spares each run the import of psutil.
        return {int(name) for name in os.listdir(_PROC) if name.isdigit()}  # noqa: PTH208
    import psutil

    return set(psutil.pids())


def _descriptors() -> Iterator[tuple[int, os.stat_result]]:
    for number in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        try:
            yield number, os.fstat(number)
        except OSError:  # The listing's own.
            continue


def _is_pending(task: "asyncio.Task[object]") -> bool:
    return not task.done()


def _listens(number: int, inode: int) -> bool:
    return bool(_listening_address(number, inode))


def _listening_address(number: int, inode: int) -> str:
    """Return where a socket of this process listens, or "" if it does not or is only multiprocessing's."""
    with contextlib.suppress(OSError):
        if os.fstat(number).st_ino != inode:
            return ""
        blocking = os.get_blocking(number)
        with socket.socket(fileno=os.dup(number)) as copy:
            os.set_blocking(number, blocking)  # A default timeout changes the mode, which the two share.
            if copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                address = copy.getsockname()
                text = f"{address[0]}:{address[1]}" if isinstance(address, tuple) else os.fsdecode(address)
                return "" if "/pymp-" in text or text.startswith("\0") else text
    return ""


def _pool_workers() -> set[int]:
    """Return the workers of process pools. One that nobody has shut down is no result of a step."""
    pids = {pid for thread in threading.enumerate() for pid in getattr(thread, "processes", None) or ()}
    if multiprocessing := sys.modules.get("multiprocessing"):
        pids |= {child.pid for child in multiprocessing.active_children() if "PoolWorker" in child.name}
    return pids


def _any_will_end(family: list[tuple[int, float]]) -> bool:
    return any(_will_end(pid, born) for pid, born in family)


def _will_end(pid: int, born: float) -> bool:
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.create_time() == born and process.status() != psutil.STATUS_ZOMBIE:
            return _is_stopped_with_us(pid) or _prints_to_us(pid)
    return False


def _is_in_our_group(pid: int) -> bool:
    try:
        return os.getpgid(pid) == os.getpgrp()
    except OSError:
        return False


def _is_stopped_with_us(pid: int) -> bool:
    """Tell whether the process is in this one's group. Where another leads that group, only a descendant counts."""
    return _is_in_our_group(pid) and (os.getpgrp() == os.getpid() or _is_a_descendant(pid))


def _is_a_descendant(pid: int) -> bool:
    import psutil

    with contextlib.suppress(psutil.Error):
        return any(parent.pid == os.getpid() for parent in psutil.Process(pid).parents())
    return False


def _how_it_ends(pid: int) -> str:
    if not _is_stopped_with_us(pid):
        return ", which prints to the kernel and fails at its next print"
    return "" if _is_a_descendant(pid) else ", which is in the kernel's process group and may be ended with it"


def _prints_to_us(pid: int) -> bool:
    """Tell whether the process's output goes to a pipe that this one reads. Only Linux shows that."""
    for stream in ("1", "2"):
        with contextlib.suppress(OSError):
            theirs = (_PROC / str(pid) / "fd" / stream).stat()
            if stat.S_ISFIFO(theirs.st_mode) and any(
                os.path.samestat(ours, theirs) and fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
                for number, ours in _descriptors()
            ):
                return True
    return False
