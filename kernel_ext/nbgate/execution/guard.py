"""The permissions, applied to what a cell really starts and writes.

Shell lines are judged once their values are filled in. Python is watched through audit hooks, which
see processes and files. What those processes do in turn is left to `confinement`.
"""

import contextlib
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

from nbgate.core.model.records import Role
from nbgate.core.runbook.contract import Authority, Contract
from nbgate.core.runbook.headers import CHANGING, Header
from nbgate.core.runbook.permissions import Permissions
from nbgate.core.runbook.versions import Strict
from nbgate.core.tiers import UNKNOWN_WORD, Effect, Rules, Tier, classify_argv, classify_shell
from nbgate.execution import callers, imports
from nbgate.execution.callers import runs_cell_code as runs_cell_code
from nbgate.execution.confinement import programs, unavailable
from nbgate.execution.page import Collected
from nbgate.execution.patching import patched
from nbgate.rules import builtin_rules

if TYPE_CHECKING:
    from nbgate.execution.confinement.cell import ConfinedCell

ROLLED_BACK = "they were rolled back"  # In the reason for refusing a write that did run.
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# For each audit event, which of its arguments are paths that it changes.
_FILE_EVENTS = {
    **dict.fromkeys(("os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.chown", "os.truncate", "os.utime"), (0,)),
    **dict.fromkeys(("os.setxattr", "os.removexattr", "os.chflags", "shutil.rmtree", "open"), (0,)),
    **dict.fromkeys(("os.rename", "os.link"), (0, 1)),
    "os.symlink": (1,),
}
_ON_THE_LINK_ITSELF = ("os.remove", "os.rename", "os.symlink")
_PROCESS_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.kill", "os.killpg")
_TEMPORARY_EVENTS = ("tempfile.mkstemp", "tempfile.mkdtemp")
_EVENTS = frozenset((*_FILE_EVENTS, *_PROCESS_EVENTS, *_TEMPORARY_EVENTS))
_CACHE_NAMES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_DEVICES = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/zero")
_log = logging.getLogger(__name__)
_watchers: list["Guard"] = []  # The guards whose cell is running. The last one judges.


class Forbidden(BaseException):
    """A cell tried what it may not. This is no Exception, so the cell's own error handling does not carry on."""


def _forbidden(objection: str) -> Forbidden:
    return Forbidden(objection if ROLLED_BACK in objection else f"{objection} It did not run.")


def on_watch() -> "Guard | None":
    """Return the guard whose cell is running, or None between cells."""
    return next(iter(_watchers[-1:]), None)


def _starter() -> "ConfinedCell | None":
    """Return what must confine a process that this thread starts now, if anything must."""
    guard = on_watch()
    if guard is None or (confined := guard._confined) is None or confined.is_a_copy:
        return None
    return None if callers.is_housekeeping(callers.current(), own_imports=guard.enforces(Strict.IMPORTS)) else confined


@cache
def _listen() -> None:
    """Add the audit hook, once, since a hook can never be removed."""
    watchers, events = _watchers, _EVENTS  # The hook outlives the module's names, while Python shuts down.

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in events:
            for guard in watchers[-1:]:  # A slice, since another thread may end the cell meanwhile.
                guard._audit(event, arguments)

    sys.addaudithook(hook)


def _absolute(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))  # noqa: PTH111


def _configures(path: Path, profile: Path) -> bool:
    """Tell whether the path holds what later kernels run as they start."""
    return path == profile or path.is_relative_to(profile / "startup") or "_config" in path.name


class Guard:
    """Judges what the running cell starts and writes. Between cells it judges nothing."""

    def __init__(self) -> None:
        self.rules: Rules = builtin_rules()
        self.authority = Authority()
        self._contract: Contract | None = None
        self.scratch: Path | None = None
        self.profile: Path | None = None  # IPython keeps its own state here, such as the history of `%cd`.
        self._product = ""  # The file that the preview now running may write.
        self.violation: Forbidden | None = None
        self.git: list[str] = []  # The Git mutations that the last cell started.
        self.drain: Callable[[], None] = lambda: None  # Takes in what child processes have printed.
        self.on_process: Callable[[], None] = lambda: None  # Called before Python code starts a program.
        self._permissions: Permissions | None = None
        self._confined: ConfinedCell | None = None  # Set while a cell runs whose programs are confined.
        self._ended: tuple[Header, ConfinedCell | None] = Header(Role.SETUP), None
        self._temporary: set[str] = set()
        self._inside = threading.local()
        _listen()
        imports.watch()

    def configure(self, rules: Rules, contract: Contract, scratch: Path) -> None:
        """Take the rules, the contract and the scratch folder of a run that has opened."""
        self.rules, self.authority, self.scratch = contract.tier_rules(rules), contract.authority, scratch
        self._contract = contract
        if self.enforces(Strict.CONFINED):
            from nbgate.execution.confinement import spawning

            unavailable()  # Finding that out starts a program, so it must not wait for the first start.
            spawning.install(_starter)

    def enforces(self, rule: Strict) -> bool:
        """Tell whether this rule holds for the run that opened last."""
        return self._contract is not None and self._contract.enforces(rule)

    @property
    def header(self) -> Header | None:
        """The header of the cell that is running, or None between cells."""
        return self._permissions.header if self._permissions else None

    def permissions(self, header: Header) -> Permissions:
        return Permissions(header, self.authority, self.is_free, _absolute)

    @contextlib.contextmanager
    def watching(self, header: Header) -> Iterator[None]:
        """Apply this header's permissions in the block. A refusal raises Forbidden, and stays in `violation`."""
        self.violation, self.git, self._permissions = None, [], self.permissions(header)
        confined = self._confined = self._confinement(self._permissions)
        _watchers.append(self)
        try:
            yield
        finally:
            _watchers.remove(self)
            self._permissions = self._confined = None
            self._ended = header, confined
            if confined:
                confined.close()
                if confined.objection and not self.violation:
                    self.violation = _forbidden(confined.objection)

    def _confinement(self, permissions: Permissions) -> "ConfinedCell | None":
        header = permissions.header
        if header.role in CHANGING or header.read_only or not self.enforces(Strict.CONFINED):
            return None
        from nbgate.execution.confinement.cell import ConfinedCell

        def free_paths() -> list[str]:
            repaired = [str(Path.cwd())] if header.role is Role.RECOVER else []
            return [*map(str, self._free_folders()), *self._temporary, self._product, *repaired]

        return ConfinedCell(permissions, self.rules, free_paths, self._product)

    def explained(self, error: BaseException | None, printed: Collected) -> BaseException | None:
        """Return the error of the cell that has just ended, or a refusal if confinement turns out to be its cause."""
        if not (self.enforces(Strict.CONFINED) and isinstance(error, Exception | None)):
            return error
        from nbgate.execution.confinement import outcomes

        header, confined = self._ended
        self.drain()
        said = printed.streams["stderr"].tail
        if header.role in CHANGING and error:
            outcomes.point_at_survivors(error, said)
        if confined and (refusal := outcomes.refusal(confined, error, said)):
            self.violation = Forbidden(refusal)
            return self.violation
        return error

    @contextlib.contextmanager
    def own_work(self) -> Iterator[None]:
        """Judge nothing that this thread does in the block, where nbgate writes its record in the middle of a cell."""
        self._inside.busy = True
        try:
            yield
        finally:
            self._inside.busy = False

    def producing(self, path: Path) -> contextlib.AbstractContextManager[None]:
        """Let a preview write this one file in the block."""
        return patched(self, _product=os.path.realpath(path))

    def is_free(self, path: str) -> bool:
        """Tell whether even a read-only cell may write here: a device, a cache, or a temporary file."""
        if path in _DEVICES or path.startswith("/dev/fd/"):
            return True
        if UNKNOWN_WORD in path and ".." in path:
            return False
        real, here, roots = Path(_absolute(path)), Path.cwd(), self._free_folders()
        if self.profile and not here.is_relative_to(self.profile) and not _configures(real, self.profile):
            roots.append(self.profile)
        made = str(real) == self._product or any(str(one) in self._temporary for one in (real, *real.parents))
        return made or bool(_CACHE_NAMES & set(real.parts)) or any(real.is_relative_to(root) for root in roots)

    def _free_folders(self) -> list[Path]:
        names, here = (*programs.known().caches, os.environ.get("XDG_CACHE_HOME")), Path.cwd()
        caches = [Path(_absolute(cache)) for cache in names if cache]
        # Work that happens to be checked out under a cache folder is no cache.
        folders = [cache for cache in caches if not here.is_relative_to(cache)]
        return [*folders, *filter(None, [self.scratch, self._private_folder()])]

    def _private_folder(self) -> Path | None:
        if not self.enforces(Strict.CONFINED):
            return None
        from nbgate.execution.confinement.cell import temporary_folder

        return temporary_folder()

    def made_temporary(self, path: str) -> None:
        """Make a read-only cell's temporary file free. What a step makes may be its very result, so that is not."""
        if self._permissions and self._permissions.header.role not in CHANGING:
            self._temporary.add(_absolute(path))

    def without_temporary(self, text: str) -> str:
        """Return the text with one word for each temporary file of a read-only cell, whose name is always new."""
        for path in sorted(self._temporary, key=len, reverse=True):  # One may lie inside another.
            text = text.replace(path, "<temporary>")
        private = self._private_folder()
        return text.replace(str(private), "<temporary>") if private else text

    def shell(self, script: str, variables: Mapping[str, str]) -> contextlib.AbstractContextManager[None]:
        """Judge a script, and return the block in which to run it. Raises Forbidden."""
        effects = classify_shell(script, self.rules, {**os.environ, **variables})
        self.judge(effects)
        command = programs.Command(script, effects)
        self._require_sight(command, ".")
        return self._confined.running(command) if self._confined else contextlib.nullcontext()

    def _require_sight(self, command: programs.Command, folder: str) -> None:
        """Refuse a script whose shell would look into another process, and silently see nothing."""
        if self._confined and not unavailable() and (path := command.hidden_from_its_shell(folder)):
            self._refuse(programs.cannot_see(path, self._confined.permissions))

    def judge_unseen(self, effects: Iterable[Effect]) -> None:
        """Judge those changes that no audit event would show, such as a database write. Raises Forbidden."""
        self.judge(one for one in effects if one.tier >= Tier.T3 and not (one.local or one.only_writes))

    def judge(self, effects: Iterable[Effect]) -> None:
        """Judge what the running cell is about to do. Raises Forbidden."""
        for effect in effects:
            if self._permissions and (objection := self._permissions.objection(effect)):
                self._refuse(objection)
            if effect.git:
                self.git.append(effect.git)

    def _refuse(self, objection: str) -> None:
        _log.debug("refused: %s", objection)
        if self._confined and self._confined.is_a_copy:
            self._confined.tell_the_kernel(objection)
            raise PermissionError(objection)  # Forbidden would end a pool's worker, and the pool would wait for ever.
        self.violation = _forbidden(objection)
        raise self.violation

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._permissions is None or getattr(self._inside, "busy", False):
            return
        changing = self._permissions.header.role in CHANGING
        if event in _FILE_EVENTS and changing and not self.authority.protected_paths:
            return
        if event == "open" and not arguments[2] & _WRITE_FLAGS:
            return
        self._inside.busy = True
        try:
            if event in _TEMPORARY_EVENTS:
                self.made_temporary(os.fsdecode(arguments[0]))
                return
            frames = callers.current()
            own_imports = self.enforces(Strict.IMPORTS)
            if callers.is_housekeeping(frames, own_imports=own_imports) or callers.is_judged_already(event, frames):
                return
            if event in _FILE_EVENTS:
                self.judge(self._files(event, arguments))
            else:
                self.on_process()
                effects = self._process(event, arguments)
                self.judge(one.without_arguments() if self._confined else one for one in effects)
                self._require_confinable(event, effects, frames)
                folder = os.fsdecode(arguments[2] or ".") if event == "subprocess.Popen" else "."
                self._require_sight(programs.Command("", effects), folder)
        finally:
            self._inside.busy = False

    def _require_confinable(self, event: str, effects: list[Effect], frames: list[FrameType]) -> None:
        """Refuse an unknown program that is started through a name which was imported before `spawning` wrapped it."""
        if not self._confined or self._confined.is_a_copy or event not in ("os.system", "os.posix_spawn"):
            return
        if not callers.is_wrapped(frames) and programs.Command("", effects).is_open:
            self._refuse(
                f"This program cannot be confined, since {event} was imported by name before the %%runbook cell. "
                f"Call it as {event}(...), or use subprocess."
            )

    def _files(self, event: str, arguments: tuple[Any, ...]) -> Iterator[Effect]:
        for given in (arguments[position] for position in _FILE_EVENTS[event]):
            if isinstance(given, int) or (event == "os.mkdir" and Path(os.fsdecode(given)).is_dir()):
                continue
            path = os.fsdecode(given)
            if event in _ON_THE_LINK_ITSELF and Path(path).is_symlink():
                path = str(Path(path).parent / f"{Path(path).name} (a link)")
            call = f"{event}({os.fsdecode(given)!r})"
            yield Effect(Tier.T3, call, f"it writes {path}", writes=(path,), only_writes=True, local=True)

    def _process(self, event: str, arguments: tuple[Any, ...]) -> list[Effect]:
        if event in ("os.kill", "os.killpg"):
            if arguments[1] == 0 or arguments[0] == os.getpid():
                return []
            return [Effect(Tier.T3, f"{event}({arguments[0]})", "it signals a process", local=True)]
        if event == "os.system":
            return classify_shell(os.fsdecode(arguments[0]), self.rules, os.environ)
        words = [arguments[1]] if isinstance(arguments[1], str | bytes | os.PathLike) else arguments[1]
        effects = classify_argv([os.fsdecode(word) for word in words], self.rules, callers.standard_input())
        if event == "subprocess.Popen" and arguments[2] is not None:
            folder = Path(os.fsdecode(arguments[2]))
            return [replace(one, writes=tuple(str(folder / path) for path in one.writes)) for one in effects]
        return effects
