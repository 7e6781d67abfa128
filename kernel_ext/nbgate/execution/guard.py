"""The permissions, applied to what a cell really starts and writes.

Shell lines are judged once their values are filled in. Python is watched through audit hooks, which
see processes and files, and do not see what a database driver or an HTTP client sends.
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
from types import CodeType, FrameType
from typing import Any, TypeVar

from nbgate.core.runbook.contract import Authority, Contract
from nbgate.core.runbook.headers import CHANGING, Header
from nbgate.core.runbook.permissions import Permissions
from nbgate.core.runbook.versions import Strict
from nbgate.core.tiers import UNKNOWN_WORD, Effect, Input, Rules, Tier, classify_argv, classify_shell
from nbgate.execution import imports, processes, watchdog
from nbgate.execution.patching import patched
from nbgate.rules import builtin_rules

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
# Code that writes or starts programs only to find something out, or to tidy up after itself.
_HOUSEKEEPING = (
    "importlib._bootstrap",
    "tempfile",
    "ctypes.util",
    "platform",
    "uuid",
    "matplotlib.font_manager",
    processes.__name__,
    watchdog.__name__,
    "multiprocessing.resource_tracker",
    "multiprocessing.synchronize",
)
_CACHE_NAMES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_CACHES = ("~/.cache", "~/Library/Caches", "~/.kube/cache", "~/.aws/cli/cache", "~/.aws/sso/cache", "~/.matplotlib")
_DEVICES = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/zero")
_log = logging.getLogger(__name__)
_watchers: list["Guard"] = []  # The guards whose cell is running. The last one judges.
_cell_runners: set[CodeType] = set()

Function = TypeVar("Function", bound=Callable[..., Any])


class Forbidden(BaseException):
    """A cell tried what it may not. This is no Exception, so the cell's own error handling does not carry on."""


def runs_cell_code(function: Function) -> Function:
    """Mark a function from which a runbook's code is called. Nothing that called it can excuse what that code does."""
    _cell_runners.add(function.__code__)
    return function


def on_watch() -> "Guard | None":
    """Return the guard whose cell is running, or None between cells."""
    return next(iter(_watchers[-1:]), None)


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
        self._permissions: Permissions | None = None
        self._temporary: set[str] = set()
        self._inside = threading.local()
        _listen()
        imports.watch()

    def configure(self, rules: Rules, contract: Contract, scratch: Path) -> None:
        """Take the rules, the contract and the scratch folder of a run that has opened."""
        self.rules, self.authority, self.scratch = contract.tier_rules(rules), contract.authority, scratch
        self._contract = contract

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
        _watchers.append(self)
        try:
            yield
        finally:
            _watchers.remove(self)
            self._permissions = None

    def producing(self, path: Path) -> contextlib.AbstractContextManager[None]:
        """Let a preview write this one file in the block."""
        return patched(self, _product=os.path.realpath(path))

    def is_free(self, path: str) -> bool:
        """Tell whether even a read-only cell may write here: a device, a cache, or a temporary file."""
        if path in _DEVICES or path.startswith("/dev/fd/"):
            return True
        if UNKNOWN_WORD in path and ".." in path:
            return False
        real, here = Path(_absolute(path)), Path.cwd()
        caches = [Path(_absolute(cache)) for cache in (*_CACHES, os.environ.get("XDG_CACHE_HOME")) if cache]
        # Work that happens to be checked out under a cache folder is no cache.
        roots = [cache for cache in caches if not here.is_relative_to(cache)]
        if self.scratch:
            roots.append(self.scratch)
        if self.profile and not here.is_relative_to(self.profile) and not _configures(real, self.profile):
            roots.append(self.profile)
        made = str(real) == self._product or any(str(one) in self._temporary for one in (real, *real.parents))
        return made or bool(_CACHE_NAMES & set(real.parts)) or any(real.is_relative_to(root) for root in roots)

    def made_temporary(self, path: str) -> None:
        """Make a read-only cell's temporary file free. What a step makes may be its very result, so that is not."""
        if self._permissions and self._permissions.header.role not in CHANGING:
            self._temporary.add(_absolute(path))

    def without_temporary(self, text: str) -> str:
        """Return the text with one word for each temporary file of a read-only cell, whose name is always new."""
        for path in sorted(self._temporary, key=len, reverse=True):  # One may lie inside another.
            text = text.replace(path, "<temporary>")
        return text

    def shell(self, script: str, variables: Mapping[str, str]) -> None:
        """Judge a script that is about to run. Raises Forbidden."""
        self.judge(classify_shell(script, self.rules, {**os.environ, **variables}))

    def judge_unseen(self, effects: Iterable[Effect]) -> None:
        """Judge those changes that no audit event would show, such as a database write. Raises Forbidden."""
        self.judge(one for one in effects if one.tier >= Tier.T3 and not (one.local or one.only_writes))

    def judge(self, effects: Iterable[Effect]) -> None:
        """Judge what the running cell is about to do. Raises Forbidden."""
        for effect in effects:
            if self._permissions and (objection := self._permissions.objection(effect)):
                self.violation = Forbidden(f"{objection} It did not run.")
                _log.debug("refused: %s", objection)
                raise self.violation
            if effect.git:
                self.git.append(effect.git)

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
            elif not _is_housekeeping(event):
                self.judge(self._files(event, arguments) if event in _FILE_EVENTS else self._process(event, arguments))
        finally:
            self._inside.busy = False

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
        effects = classify_argv([os.fsdecode(word) for word in words], self.rules, _standard_input())
        if event == "subprocess.Popen" and arguments[2] is not None:
            folder = Path(os.fsdecode(arguments[2]))
            return [replace(one, writes=tuple(str(folder / path) for path in one.writes)) for one in effects]
        return effects


def _standard_input() -> Input | None:
    """Return what the starting process will be fed. The audit event leaves it out, and subprocess's frames have it."""
    found = None
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "subprocess"):
        if frame.f_code.co_name == "_execute_child" and frame.f_locals.get("p2cwrite", -1) != -1:
            found = Input()
        elif frame.f_code.co_name == "run" and isinstance(given := frame.f_locals.get("input"), str | bytes):
            found = Input(text=os.fsdecode(given))
        frame = frame.f_back
    return found


def _is_housekeeping(event: str) -> bool:
    """Tell whether the event comes from code that only finds something out, or repeats what was judged already."""
    modules = []
    frame: FrameType | None = sys._getframe(3)  # Past this function, `_audit` and the hook.
    while frame and frame.f_code not in _cell_runners:
        modules.append((frame.f_globals.get("__name__", ""), frame.f_code.co_name))
        frame = frame.f_back
    if any(name in _HOUSEKEEPING for name, _ in modules):
        return True
    name, function = modules[0] if modules else ("", "")
    # These repeat an event that has been judged already: rmtree's parts, Popen's spawn, ending one's own child.
    own_child = name.startswith(("subprocess", "multiprocessing", "asyncio")) and event != "subprocess.Popen"
    return own_child or (name == "shutil" and function.startswith("_rmtree"))
