"""How the processes of one read-only cell start, and what becomes known of them."""

import contextlib
import itertools
import mmap
import os
import shlex
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nbgate.core.runbook.permissions import Permissions
from nbgate.core.tiers import UNKNOWN_WORD, Rules, classify_argv
from nbgate.execution import callers
from nbgate.execution.confinement import databases, landlock, programs, script_reads, shim, shims
from nbgate.execution.confinement.broker import Broker
from nbgate.execution.confinement.calls import Call, rule_on
from nbgate.execution.confinement.programs import UNREAD, Command
from nbgate.execution.confinement.spawning import Start

if TYPE_CHECKING:
    import psutil

# Landlock refuses even signal 0, by which a script asks whether a process is running.
_KILL = {
    "BASH_FUNC_kill%%": '() { if [[ "$*" =~ ^(-|-s\\ |-n\\ )0\\ ([0-9]+)$ ]]; then [[ -d /proc/${BASH_REMATCH[2]} ]]; '
    'else builtin kill "$@"; fi; }'
}
_NOTE_BYTES = 4096
_numbers = itertools.count(1)
_lock = threading.Lock()


class _Shared:
    """What outlives a cell, since its processes may."""

    broker: Broker | None = None
    latest: "ConfinedCell | None" = None
    survivors: "list[psutil.Process]" = []  # noqa: RUF012


def _latest() -> "ConfinedCell":
    assert _Shared.latest is not None
    return _Shared.latest


def temporary_folder() -> Path | None:
    """Return the TMPDIR of read-only cells' programs, if one has run."""
    return _Shared.broker.folder if _Shared.broker else None


def survivors() -> list[int]:
    """Return the ids of the processes that read-only cells have left running, which stay confined."""
    _Shared.survivors = [one for one in _Shared.survivors if one.is_running()]
    return [one.pid for one in _Shared.survivors]


class ConfinedCell:
    """One run of a read-only cell. `free_paths` returns what it may write, and `product` is a preview's file."""

    def __init__(self, permissions: Permissions, rules: Rules, free_paths: Callable[[], list[str]], product: str):
        self.permissions, self.rules, self.number = permissions, rules, str(next(_numbers))
        self.objection = ""  # Why a call in one of its processes was refused.
        self.has_confined = False
        self.is_a_copy = False  # Whether this is a fork of the kernel.
        self._free_paths, self._product, self._made_product = free_paths, product, False
        self._line = threading.local()
        self._pids: list[int] = []
        self._note: mmap.mmap | None = None  # Forks write their refusal here.
        self._fork: Start | None = None
        self._at_close = contextlib.ExitStack()

    @contextlib.contextmanager
    def running(self, command: Command) -> Iterator[None]:
        """Say what the shell that starts in the block will run. Its arguments do not show that."""
        self._line.command = command
        try:
            yield
        finally:
            self._line.command = None

    def start(self, argv: Sequence[str], paths: Sequence[str], folder: str, environment: Mapping[str, str]) -> Start:
        """Prepare a program, which is the first of `paths` that exists."""
        command = getattr(self._line, "command", None) or Command(shlex.join(argv), classify_argv(argv, self.rules))
        start = self._prepare(command, folder, environment)
        if shim.BROKER not in start.environment or not paths:
            return start
        stand_in = Path(start.environment["PATH"].partition(os.pathsep)[0], Path(paths[0]).name)
        real = next(filter(None, (shutil.which(Path(folder, path).absolute()) for path in paths)), None)
        if not (real and stand_in.is_file()) or Path(real).parent == stand_in.parent or shims.is_light(stand_in.name):
            return start
        return Start(start.environment | {shim.PROGRAM: str(real)}, start.restrict, str(stand_in))

    def start_as_another_user(self, argv: Sequence[str], folder: str, environment: Mapping[str, str]) -> Start:
        """Prepare a program that cannot reach the shims, by doing here what its shim would have had done."""
        start, name = self.start(argv, (), folder, environment), Path(argv[0]).name
        variables = shim.without_shims(start.environment)
        call = Call([name, *argv[1:]], str(Path(folder).absolute()), variables)
        ruling = rule_on(call, self.permissions, self.rules, lambda: callers.text_fed() or UNKNOWN_WORD)
        if ruling.objection:
            self.note_refusal(self.number, ruling.objection)
            raise PermissionError(ruling.objection)
        restrict = None if ruling.outside else start.restrict
        return Start(ruling.call.variables, restrict, argv=[argv[0], *ruling.call.argv[1:]])

    def _prepare(self, command: Command, folder: str, environment: Mapping[str, str]) -> Start:
        variables, known = dict(environment), programs.known()
        self.has_confined |= not command.runs_outside or bool(known.databases & command.words)
        broker = self._broker()
        if not ("TMPDIR" in variables and self.permissions.is_free(variables["TMPDIR"])):
            variables["TMPDIR"] = str(broker.folder)
        if command.is_open or known.databases & command.words:
            names = programs.with_shims(programs.for_shims(self.rules)) | shims.PYTHONS
            if not command.is_open:
                names = known.databases | known.privileged
            path = variables.get("PATH", os.defpath)
            stand_ins = str(shims.folder_for(names, path, broker.folder))
            variables["PATH"] = f"{stand_ins}{os.pathsep}{path}"
            if command.is_open:
                variables["PYTHONPATH"] = os.pathsep.join(filter(None, [stand_ins, variables.get("PYTHONPATH")]))
            variables[shim.BROKER] = f"{self.number}:{broker.address}"
        if command.is_open and not databases.names_a_pooler(variables):
            variables = databases.read_only_libpq(variables)
        if command.runs_outside or landlock.unavailable():
            return Start(variables, None)
        moved = {name: f"{broker.folder}/{place}" for name, place in known.moved.items() if command.moves(name)}
        variables = moved | variables | (_KILL if command.is_open else {})
        self._make_room(command, variables)
        signals = not (command.is_open and command.asks_who_is_alive(folder))
        return Start(variables, partial(landlock.restrict_this_thread, self._writable(), signals=signals))

    def _broker(self) -> Broker:
        with _lock:
            if not self.is_a_copy:
                _Shared.latest = self
            if not (_Shared.broker and _Shared.broker.address.exists()):  # A cleaner of /tmp may have been there.
                _Shared.broker = Broker(_latest)
            return _Shared.broker

    def _make_room(self, command: Command, variables: Mapping[str, str]) -> None:
        """Make what may be written and is missing, since Landlock can allow only what exists."""
        for name, program in programs.known().made_for.items():
            with contextlib.suppress(OSError, RuntimeError):
                path, wanted = Path(name).expanduser(), command.is_open or program in command.words
                if wanted and not path.exists() and shutil.which(program, path=variables.get("PATH")):
                    path.mkdir(mode=0o700, parents=True)
        if self._product and command.is_open:
            with contextlib.suppress(OSError):
                Path(self._product).touch(exist_ok=False)
                os.utime(self._product, (0, 0))
                self._made_product = True

    def _writable(self) -> list[str]:
        here = f"{Path.cwd()}/"
        side = [os.path.expanduser(path) for path in programs.known().writable]  # noqa: PTH111
        streams = ["/proc/self/fd/1", "/proc/self/fd/2"]  # For `> /dev/stderr`, where that is a file.
        return [*(path for path in side if not here.startswith(f"{path}/")), *streams, *self._free_paths()]

    def started(self, pid: int) -> None:
        """Note a confined process."""
        self._pids.append(pid)

    def before_fork(self) -> None:
        """Prepare for a copy of this process."""
        self._note = self._note or mmap.mmap(-1, _NOTE_BYTES)
        self._fork = None
        self._fork = self._prepare(UNREAD, ".", os.environ)

    def in_fork(self) -> None:
        """Confine this process, which is that copy."""
        if self._fork is None:
            raise OSError("its temporary folder could not be made")
        self.is_a_copy = True
        if self._fork.restrict:
            self._fork.restrict()
        os.environ.update(self._fork.environment)
        script_reads.watch()
        tempfile.tempdir = self._fork.environment["TMPDIR"]

    def note_refusal(self, number: str, objection: str) -> None:
        """Take in the refusal of a process of cell `number`. What an earlier cell left running does not fail this."""
        if number == self.number:
            self.objection = self.objection or objection

    def tell_the_kernel(self, objection: str) -> None:
        """Pass on a refusal from a copy of the kernel."""
        if self._note is not None:
            self._note[:] = objection.encode(errors="replace")[:_NOTE_BYTES].ljust(_NOTE_BYTES, b"\0")

    def at_close(self, tidy: Callable[[], None]) -> None:
        """Have something done when the cell ends."""
        self._at_close.callback(tidy)

    def close(self) -> None:
        """Tidy up, and take in what the cell's processes have to tell."""
        self._at_close.close()
        if self.has_confined and _Shared.broker:
            _Shared.broker.remove_caches()
        if self._made_product:
            with contextlib.suppress(OSError):
                if not Path(self._product).stat().st_mtime:
                    Path(self._product).unlink()
        if self._note is not None:
            self.objection = self.objection or self._note[:].rstrip(b"\0").decode(errors="replace")
        alive = [pid for pid in self._pids if Path(f"/proc/{pid}").exists()]
        if alive or self._note is not None:
            import multiprocessing

            import psutil

            forks = multiprocessing.active_children() if self._note is not None else []
            for pid in {*alive, *(one.pid for one in forks if one.pid)}:
                with contextlib.suppress(psutil.Error):
                    _Shared.survivors.append(psutil.Process(pid))
