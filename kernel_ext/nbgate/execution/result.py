"""How a cell's body ended."""

import re
import subprocess
import traceback
from dataclasses import dataclass
from typing import Any

from nbgate.execution.interrupts import CellTimeout
from nbgate.execution.page import Collected

COMMIT_IT = "End the step with commit(), or with rollback() if the write is not meant to last."


class ShellFailed(Exception):
    """A shell line ended with a status that its cell does not accept."""

    def __init__(self, command: str, status: int, advice: str = "") -> None:
        super().__init__(f"exit status {status}{advice}: {command.strip()}")
        self.command, self.status = command, status

    @property
    def never_started(self) -> bool:
        """Whether the status is bash's for a program that is missing or cannot be executed."""
        return self.status in (126, 127)


class MagicFailed(Exception):
    """A magic printed an error and returned."""


class Uncommitted(Exception):
    """A step ended with a database write that is not committed."""


@dataclass
class Ran:
    """One run of a body: what it printed, and its last value or its error."""

    printed: Collected
    value: Any = None
    error: BaseException | None = None
    message: str = ""  # The error for people, masked and clipped.
    tested: bool = False  # An assert ran, or an exit code was tested.
    doubt: str = ""  # An error that a check caught, which version 1 lets pass.
    ms: int = 0
    git: tuple[str, ...] = ()  # The Git mutations that it started.
    left_running: tuple[str, ...] = ()  # What a step left running that will end with the kernel, masked.

    @property
    def interrupted(self) -> bool:
        return isinstance(self.error, KeyboardInterrupt)

    @property
    def cut_short(self) -> bool:
        """Whether an interrupt or a timeout ended it, so that nobody knows how far it got."""
        return isinstance(self.error, KeyboardInterrupt | CellTimeout)

    @property
    def said_no(self) -> bool:
        """Whether an assertion or an exit code failed, as opposed to a crash."""
        if isinstance(self.error, ShellFailed):
            return not self.error.never_started
        return isinstance(self.error, AssertionError | subprocess.CalledProcessError)

    @property
    def missing(self) -> str:
        """The program or module for lack of which the cell never got to its test."""
        error = self.error
        if isinstance(error, ModuleNotFoundError):
            return error.name or "a module"
        if isinstance(error, FileNotFoundError | PermissionError):
            spawning = any(frame.name == "_execute_child" for frame in traceback.extract_tb(error.__traceback__))
            return str(error.filename) if spawning else ""
        if not isinstance(error, ShellFailed | subprocess.CalledProcessError):
            return ""
        # In a pipe the status may be a later command's, so bash's own words count too.
        never_started = isinstance(error, ShellFailed) and error.never_started
        words = (
            "(?:command )?not found|No such file or directory|Permission denied"
            if never_started
            else "command not found"
        )
        found = re.search(rf"([^\s:]+): (?:{words})$", self.printed.streams["stderr"].tail, re.MULTILINE)
        if found:
            return found[1]
        return "a program" if never_started else ""
