"""Answers the shims, on a socket in the private temporary folder. It lives as long as the kernel."""

import atexit
import contextlib
import logging
import marshal
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from nbgate.core.runbook.permissions import Permissions
from nbgate.core.tiers import Effect, Rules, Tier
from nbgate.execution import watchdog
from nbgate.execution.confinement import landlock, programs
from nbgate.execution.confinement import shim as shim_program
from nbgate.execution.confinement.calls import Call, rule_on

_SOCKET = ".nbgate"
_LONGEST_FOLDER = 50  # A socket's path may have about 100 bytes, and programs make theirs under TMPDIR too.
_INPUT_BYTES = 1_000_000
_log = logging.getLogger(__name__)


class Cell(Protocol):
    """The read-only cell that has started a process last."""

    permissions: Permissions
    rules: Rules

    def note_refusal(self, number: str, objection: str) -> None:
        """Take in the refusal of a process of cell `number`."""

    def at_close(self, tidy: Callable[[], None]) -> None:
        """Have something done when the cell ends."""


class Broker:
    """The private temporary folder, and the thread that listens in it."""

    def __init__(self, cell: Callable[[], Cell]) -> None:
        usual = tempfile.gettempdir()
        self.folder = Path(tempfile.mkdtemp(prefix="nbgate-", dir=usual if len(usual) < _LONGEST_FOLDER else "/tmp"))
        self.folder = self.folder.resolve()
        self.address = self.folder / _SOCKET
        self._cell, self._owner = cell, os.getpid()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self.address))
        self._listener.listen()
        watchdog.tell(f"socket {self.address}")
        atexit.register(self._close)
        threading.Thread(target=self._listen, name="nbgate-broker", daemon=True).start()

    def _close(self) -> None:
        """Remove the folder, unless it holds something: a step may have put its backup there."""
        self._listener.close()
        with contextlib.suppress(OSError):
            if os.getpid() == self._owner:
                self.address.unlink()
                self.remove_caches()
                for name in programs.known().moved.values():
                    (self.folder / name).unlink(missing_ok=True)
                self.folder.rmdir()

    def remove_caches(self) -> None:
        """Remove the folders that were moved here, which would keep this one from being removed."""
        for name in programs.known().moved.values():
            if (self.folder / name).is_dir():
                shutil.rmtree(self.folder / name, ignore_errors=True)

    def _listen(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            size, streams, _, _ = socket.recv_fds(connection, 4, shim_program.MOST_STREAMS)
            for stream in streams:
                os.set_inheritable(stream, False)
                stack.callback(os.close, stream)
            try:
                with connection.makefile("rb") as request:
                    number, *asked = marshal.loads(request.read(int.from_bytes(size)))
                answer = self._answer(asked, streams, connection)
                if "refused" in answer:
                    self._cell().note_refusal(number, str(answer["refused"]))
            except Exception as error:
                _log.debug("a shim's call failed", exc_info=True)
                answer = {"refused": f"this program did not run, since it could not be judged: {error}"}
            connection.sendall(marshal.dumps(answer))
            connection.shutdown(socket.SHUT_RDWR)  # A copy of the kernel may hold the socket too.

    def _answer(self, asked: list[Any], streams: list[int], shim: socket.socket) -> dict[str, object]:
        match asked:
            case [text, why]:  # A Python program has refused this change itself.
                return {"refused": self._cell().permissions.objection(Effect(Tier.T3, text, why))}
            case [{"readlink": path}]:
                with contextlib.suppress(OSError):
                    return {"target": os.readlink(path)}  # noqa: PTH115
            case [{"open": path}]:
                with contextlib.suppress(OSError):  # What the kernel cannot read either is no fault of confinement.
                    os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
                    return {"refused": programs.cannot_see(path, self._cell().permissions)}
            case [{"sqlite": path}]:
                self._open_log(path)
            case [path, numbers, *call]:
                return self._answer_shim(path, Call(*call), dict(zip(numbers, streams, strict=True)), shim)
        return {}

    def _open_log(self, path: str) -> None:
        """Keep a WAL database open during the cell, since a confined reader cannot make the log's files."""
        import sqlite3

        if self._cell().permissions.is_free(path) or Path(f"{path}-shm").exists():
            return
        with contextlib.suppress(sqlite3.Error), contextlib.ExitStack() as stack:
            database = sqlite3.connect(f"{Path(path).as_uri()}?mode=rw", uri=True, timeout=0, check_same_thread=False)
            stack.callback(database.close)
            database.execute("PRAGMA schema_version").fetchall()
            if database.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
                self._cell().at_close(stack.pop_all().close)

    def _answer_shim(self, path: str, call: Call, streams: dict[int, int], shim: socket.socket) -> dict[str, object]:
        spooled: list[Path] = []

        def read_input() -> str:
            with tempfile.NamedTemporaryFile(dir=self.folder, prefix=".input", delete=False) as spool:
                spooled.append(Path(spool.name))
                with open(streams[0], "rb", closefd=False) as given:
                    shutil.copyfileobj(given, spool)
            if spooled[0].stat().st_size > _INPUT_BYTES:
                raise ValueError(f"its input is over {_INPUT_BYTES:,} bytes")
            return spooled[0].read_text(errors="replace")

        try:
            ruling = rule_on(call, self._cell().permissions, self._cell().rules, read_input)
            if ruling.objection:
                return {"refused": ruling.objection}
            if ruling.outside and not landlock.unavailable():
                with spooled[0].open("rb") if spooled else open(streams[0], "rb", closefd=False) as given:
                    return {"status": _run_outside(path, ruling.call, streams | {0: given.fileno()}, shim)}
            answer = {"argv": ruling.call.argv, "variables": ruling.call.variables, "without": ruling.for_a_pooler}
            return {**answer, "input": str(spooled.pop()) if spooled else ""}
        finally:
            for spool in spooled:
                spool.unlink()


def _run_outside(path: str, call: Call, streams: dict[int, int], shim: socket.socket) -> int:
    """Run a known read on the shim's streams, and return its status. If the shim is ended, so is the program."""
    argv, others = call.argv, {number: stream for number, stream in streams.items() if number > 2}
    if others:
        pairs = ",".join(f"{stream}:{number}" for number, stream in others.items())
        path, argv = (
            sys.executable,
            [sys.executable, "-IS", shim_program.__file__, shim_program.RENUMBER, pairs, path, *argv],
        )
    process = subprocess.Popen(
        argv,
        executable=path,
        pass_fds=list(others.values()),
        cwd=call.folder,
        env=call.variables,
        stdin=streams[0],
        stdout=streams[1],
        stderr=streams[2],
        start_new_session=True,
    )
    ended = os.pidfd_open(process.pid)
    try:
        poll = select.poll()
        poll.register(ended, select.POLLIN)
        poll.register(shim, select.POLLIN)
        poll.poll()
        poll.unregister(shim)
        for number in (signal.SIGINT, signal.SIGKILL):  # The first lets it give up a lock.
            if process.poll() is None:
                os.killpg(process.pid, number)
                poll.poll(watchdog.GRACE_SECONDS * 1000)
    finally:
        os.close(ended)
    status = process.wait()
    return status if status >= 0 else 128 - status
