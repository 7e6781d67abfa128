"""Shell lines and scripts: filled in safely, judged by the guard, run strictly, and reported."""

import builtins
import re
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from types import FrameType
from typing import Any

from nbgate.core.code import bash, braces, interpolation
from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.execution import processes
from nbgate.execution.guard import Guard
from nbgate.execution.result import ShellFailed

_INTERRUPTED = 130
_SET_OPTIONS = ("errexit", "nounset", "pipefail", "xtrace", "verbose", "errtrace")
_HALFWAY = (
    " stopped the script before its end. --ok-exit accepts only the status of the last command or of `exit`. "
    "To go on after an earlier one, write `command || [ $? = {status} ]` in"
)


@dataclass(frozen=True)
class ShellListener:
    """Whom to tell of each script."""

    on_start: Callable[[], None]
    on_exit: Callable[[str, int, int], None]  # Given a script, its exit status and its milliseconds.


@dataclass
class ShellContext:
    """What the cell that is running allows, and whom to tell of each script."""

    namespace: dict[str, Any]
    ok_exit: Sequence[int] = (0,)
    listener: ShellListener | None = None
    ran: int = 0  # Scripts whose status says something: a bare `echo` is not one.
    captured: int = 0  # How many of those ran for their output.


class Shell:
    """Runs the shell lines of the cell whose `context` is set. `drain` takes in what they have printed."""

    def __init__(self, namespace: dict[str, Any], drain: Callable[[], None], guard: Guard) -> None:
        self._namespace, self._drain, self._guard = namespace, drain, guard
        self.context: ShellContext | None = None
        guard.drain = drain

    def run_line(self, line: str) -> None:
        """Run `!line`."""
        names = self._names()
        self._run(self._expand(line, names), line, names)

    def capture_line(self, line: str) -> str:
        """Run `x = !line`. Only standard output is captured, so that a warning does not become data."""
        names = self._names()
        return self._run(self._expand(line, names), line, names, keep_stdout=True).stdout

    def run_script(self, line: str, body: str) -> None:
        """Run `%%bash line`, with this body."""
        names = self._names()
        words = shlex.split(self._expand(line, names))
        into: dict[str, str] = {}
        options: list[str] = []
        while words:
            if len(words) > 1 and words[0] in ("--out", "--err"):
                into[words[0]], words = words[1], words[2:]
            elif len(words) > 1 and re.fullmatch("-[euxvE]*o", words[0]) and words[1] in _SET_OPTIONS:
                options, words = options + words[:2], words[2:]
            elif re.fullmatch("-[euxvE]+", words[0]):
                options.append(words.pop(0))
            else:
                break
        if words and (words[0] != "-s" or braces.shell_variables(line)):
            raise BadInput(
                "%%bash takes -e, -u, -x, -v, -E, -o pipefail, --out NAME, --err NAME and -s {value}... only. "
                "Use $name in the body."
            )
        done = self._run(
            body, body, names, words[1:], options, keep_stdout="--out" in into, keep_stderr="--err" in into
        )
        for flag, variable in into.items():
            self._context.namespace[variable] = done.stdout if flag == "--out" else done.stderr

    @property
    def _context(self) -> ShellContext:
        if self.context is None:
            raise Refused("A shell line runs only inside a cell, where the gate can see it.", code=Reason.FORBIDDEN)
        return self.context

    def _names(self) -> dict[str, Any]:
        """Return the variables where the shell line stands, which may be inside a function."""
        namespace = self._context.namespace
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_globals is not namespace and frame.f_globals is not self._namespace:
            frame = frame.f_back
        return {**frame.f_globals, **frame.f_locals} if frame else dict(namespace)

    def _expand(self, line: str, names: dict[str, Any]) -> str:
        def evaluate(hole: braces.Hole) -> object:
            foreign = hole.optional and not hole.names <= names.keys()
            if foreign or (hole.expression not in names and hasattr(builtins, hole.expression)):
                raise NameError(f"name {hole.expression!r} is not defined")
            return eval(hole.expression, names)

        return interpolation.expand(line, evaluate)

    def _run(
        self,
        script: str,
        written: str,
        names: dict[str, Any],
        arguments: Sequence[str] = (),
        options: Sequence[str] = (),
        **keep: bool,
    ) -> processes.ShellResult:
        context, start, status = self._context, time.monotonic(), _INTERRUPTED
        variables = exported(written, names)
        positional = {str(position): word for position, word in enumerate(arguments, 1)}
        judged = self._guard.shell(script, variables | positional)
        if context.listener:
            context.listener.on_start()
        try:
            with judged:
                watch_end = any(context.ok_exit)
                done = processes.run(script, variables, arguments, options=options, watch_end=watch_end, **keep)
            status = done.status
        finally:
            self._drain()
            ms = int((time.monotonic() - start) * 1000)
            if context.listener:
                with self._guard.own_work():
                    context.listener.on_exit(script, status, ms)
        if not bash.tests_nothing(script):
            context.ran += 1
            if keep.get("keep_stdout"):
                context.captured += 1
        context.namespace["_exit_code"] = status
        if status not in context.ok_exit:
            raise ShellFailed(script, status)
        if done.halfway:
            raise ShellFailed(script, status, _HALFWAY.format(status=status))
        if status == 0 and done.stdout and bash.makes_temporary(script):
            self._guard.made_temporary(done.stdout.removesuffix("\n"))
        return done


def exported(script: str, names: dict[str, Any]) -> dict[str, str]:
    """Return the Python variables that the script names with `$`. Anything but text and numbers stays unset."""
    variables = {}
    for name in braces.shell_variables(script):
        value = names.get(name) if name != "_" else None
        items = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(item, str | bytes | int | float | PurePath) for item in items):
            continue
        words = [interpolation.as_text(item) for item in items]
        if any("\0" in word or (items is value and word.split() != [word]) for word in words):
            raise interpolation.UnsafeValue(f"${name} cannot carry this value whole. Use {{{name}}} in a ! line.")
        variables[name] = " ".join(words)
    return variables
