"""Whose code an audit event comes from, as the stack shows it."""

import os
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, TypeVar

from nbgate.core.tiers import Input
from nbgate.execution import imports, processes, watchdog

# Code that writes or starts programs only to find something out, or to tidy up after itself.
_HOUSEKEEPING = (
    "tempfile",
    "ctypes.util",
    "platform",
    "uuid",
    "matplotlib.font_manager",
    watchdog.__name__,
    "nbgate.execution.confinement.broker",
    "nbgate.execution.confinement.cell",
    "multiprocessing.resource_tracker",
    "multiprocessing.synchronize",
)
_IMPORTER = "importlib._bootstrap"
_SPAWNING = "nbgate.execution.confinement.spawning"
_GUARD = (__name__, "nbgate.execution.guard")
_cell_runners: set[CodeType] = set()

Function = TypeVar("Function", bound=Callable[..., Any])


def runs_cell_code(function: Function) -> Function:
    """Mark a function from which a runbook's code is called. Nothing that called it can excuse what that code does."""
    _cell_runners.add(function.__code__)
    return function


def standard_input() -> Input | None:
    """Return what the starting process will be fed. The audit event leaves it out, and subprocess's frames have it."""
    found = None
    frame: FrameType | None = sys._getframe()
    while frame and _module(frame) in (*_GUARD, _SPAWNING, "subprocess"):
        if frame.f_code.co_name == "_execute_child" and frame.f_locals.get("p2cwrite", -1) != -1:
            found = Input()
        elif frame.f_code.co_name == "run" and isinstance(given := frame.f_locals.get("input"), str | bytes):
            found = Input(text=os.fsdecode(given))
        frame = frame.f_back
    return found


def text_fed() -> str:
    """Return the `input` of the `subprocess.run` that is starting a process, or ""."""
    runs = (frame for frame in current() if _module(frame) == "subprocess" and frame.f_code.co_name == "run")
    given = next((frame.f_locals.get("input") for frame in runs), None)
    return os.fsdecode(given) if isinstance(given, str | bytes) else ""


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def current() -> list[FrameType]:
    """Return the frames from the one that called the guard up to the cell's own."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code not in _cell_runners:
        if frames or _module(frame) not in _GUARD:
            frames.append(frame)
        frame = frame.f_back
    return frames


def is_housekeeping(frames: list[FrameType], *, own_imports: bool) -> bool:
    """Tell whether the call comes from code that only finds something out, or from an import.

    With `own_imports`, what the top level of a local module does is the cell's doing. The innermost import decides,
    so a library that such a module imports stays free, as does Python's writing of `__pycache__`.
    """
    for frame in frames:
        if _module(frame) in (*_HOUSEKEEPING, _IMPORTER):
            return True
        file = frame.f_code.co_filename
        if own_imports and frame.f_code.co_name == "<module>" and imports.is_local(file) and not file.startswith("<"):
            return False
    return False


def is_judged_already(event: str, frames: list[FrameType]) -> bool:
    """Tell whether the event repeats one: a shell line's bash, rmtree's parts, Popen's spawn, ending one's child."""
    if any(_module(frame) == processes.__name__ for frame in frames):
        return True
    beyond = [frame for frame in frames if _module(frame) != _SPAWNING]
    if not beyond:  # The thread that does nothing but start a process.
        return bool(frames)
    name, function = _module(beyond[0]), beyond[0].f_code.co_name
    own_child = name.startswith(("subprocess", "multiprocessing", "asyncio")) and event != "subprocess.Popen"
    own_child |= event == "os.kill" and beyond[0] is not frames[0]
    return own_child or (name == "shutil" and function.startswith("_rmtree"))


def is_wrapped(frames: list[FrameType]) -> bool:
    """Tell whether the event comes from one of the functions that `spawning` has put in the place of Python's."""
    return not frames or _module(frames[0]) == _SPAWNING
