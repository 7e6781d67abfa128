"""Runs a cell's body. In its place or out of it, the path is the same."""

import ast
import builtins
import contextlib
import getpass
import inspect
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any, NoReturn

from nbgate.core.code import python
from nbgate.core.errors import NbgateError
from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.notebook import Output
from nbgate.core.times import show_duration
from nbgate.core.values.masking import Masker
from nbgate.core.values.text import clip
from nbgate.execution import asserts
from nbgate.execution.guard import Forbidden, Guard
from nbgate.execution.interrupts import CellTimeout, Interrupts
from nbgate.execution.page import Collected
from nbgate.kernel.screen import Screen
from nbgate.kernel.shell import Shell, ShellContext, ShellFailed
from nbgate.views.outputs import error_output


@dataclass
class Ran:
    """How a body ended."""

    printed: Collected
    value: Any = None
    error: BaseException | None = None
    message: str = ""
    tested: bool = False  # An assert ran, or an exit code was tested.
    ms: int = 0

    @property
    def interrupted(self) -> bool:
        return isinstance(self.error, KeyboardInterrupt)

    @property
    def cut_short(self) -> bool:
        return isinstance(self.error, KeyboardInterrupt | CellTimeout)

    @property
    def said_no(self) -> bool:
        """A failed assertion or exit code, as opposed to a crash."""
        if isinstance(self.error, ShellFailed):
            return not self.error.never_started
        return isinstance(self.error, AssertionError | subprocess.CalledProcessError)


class Evaluator:
    def __init__(self, ipython: Any, screen: Screen, interrupts: Interrupts, guard: Guard, masker: Masker) -> None:
        self._guard, self._masker = guard, masker
        self.ipython, self._screen, self._interrupts = ipython, screen, interrupts
        self._shell = Shell(ipython, screen.drain, guard)
        guard.profile = Path(ipython.profile_dir.location).resolve()
        self._asserts = asserts.Asserts(masker)
        setattr(builtins, asserts.HOOK, self._asserts)
        self._compiled: dict[str, tuple[CodeType, CodeType | None]] = {}
        self._analysed: dict[str, python.Code] = {}
        self.trees: dict[str, ast.Module] = {}  # By the file name that the cell's functions carry.

    @property
    def namespace(self) -> dict[str, Any]:
        return self.ipython.user_ns  # type: ignore[no-any-return]

    def to_python(self, body: str) -> str:
        """As lint reads it. Only a line that is no use as Python, such as `ls` or `cd x`, may be a magic."""
        source = str(self.ipython.input_transformer_manager.transform_cell(body))
        if "\n" in source.strip():
            return source
        with contextlib.suppress(SyntaxError, ValueError):
            match ast.parse(source).body:
                case [ast.Expr()]:
                    pass
                case _:
                    return source
        return str(self.ipython.transform_cell(body))

    def analyse(self, body: str) -> python.Code:
        """Raises SyntaxError."""
        if body not in self._analysed:
            self._analysed[body] = python.analyse(python.parse(body, self.to_python), self.to_python)
        return self._analysed[body]

    def _compile(self, body: str) -> tuple[CodeType, CodeType | None]:
        """The statements, and the last expression if there is one."""
        if body not in self._compiled:
            source = self.to_python(body)
            name = self.ipython.compile.cache(source, self.ipython.execution_count, raw_code=body)
            self.trees[name] = ast.parse(source, name)
            tree = asserts.rewrite(self.ipython.transform_ast(ast.parse(source, name)))
            last = tree.body[-1] if tree.body else None
            flags, value = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, None
            if isinstance(last, ast.Expr):
                tree.body.pop()
                value = compile(ast.Expression(last.value), name, "eval", flags, dont_inherit=True)
            self._compiled[body] = compile(tree, name, "exec", flags, dont_inherit=True), value
        return self._compiled[body]

    def define(self, body: str) -> None:
        """Repeat a cell's imports and functions without running the rest. What fails stays undefined."""
        with contextlib.suppress(SyntaxError):
            name = self._compile(body)[0].co_filename
            for statement in python.definitions(python.parse(body, self.to_python)):
                with contextlib.suppress(Exception):
                    exec(compile(asserts.rewrite(ast.Module([statement], [])), name, "exec"), self.namespace)

    async def run(
        self,
        body: str,
        header: Header,
        *,
        aside: bool = False,
        hidden: bool = False,
        on_exit: Callable[[str, int, int], None] | None = None,
    ) -> Ran:
        """`aside` runs in a shallow copy of the namespace. `hidden` keeps the output off the page."""
        namespace = dict(self.namespace) if aside else self.namespace
        context = ShellContext(namespace, header.ok_exit)
        context.on_exit = on_exit or context.on_exit
        swallowed: list[BaseException] = []
        start = time.monotonic()

        async def evaluate() -> None:
            for compiled in self._compile(body):
                if compiled is not None:
                    ran.value = eval(compiled, namespace)
                    if compiled.co_flags & inspect.CO_COROUTINE:
                        ran.value = await ran.value

        self._asserts.tested = False
        with self._screen.collecting(hidden=hidden or aside) as printed, self._strict(context, swallowed):
            ran = Ran(printed)
            self.ipython.events.trigger("pre_execute")
            with self._guard.watching(header):
                error = await self._interrupts.run(evaluate, header.timeout)
            ran.error = self._guard.violation or error or next(iter(swallowed), None)
            self.ipython.events.trigger("post_execute")
        if ran.error is None and inspect.iscoroutine(ran.value):
            ran.value.close()
            ran.error = RuntimeError("the last line made a coroutine and did not await it, so it never ran")
        # `out = !cat file` and then `out.grep(...)` fetches data and looks at it, and tests nothing.
        looked_at = ran.error is None and self._compile(body)[1] is not None
        ran.tested = self._asserts.tested or context.ran > (context.captured if looked_at else 0)
        ran.message = clip(self._masker.mask(_describe(ran.error, header))) if ran.error else ""
        ran.ms = max(int((time.monotonic() - start) * 1000), 1)
        return ran

    @contextlib.contextmanager
    def _strict(self, context: ShellContext, swallowed: list[BaseException]) -> Iterator[None]:
        """No prompts, no quiet exit, and no error that a magic such as `%run` only prints."""

        def no_prompt(*_: object, **__: object) -> NoReturn:
            raise EOFError("a runbook takes no typed input; make the value a parameter or a secret")

        def note_error(details: Any = None, *_: object, **__: object) -> None:
            swallowed.append((details[1] if details else sys.exception()) or RuntimeError("a magic failed"))

        patches = [
            (builtins, "input", no_prompt),
            (getpass, "getpass", no_prompt),
            (self.ipython, "ask_exit", sys.exit),
            (self.ipython, "showtraceback", note_error),
            (self.ipython, "showsyntaxerror", lambda *_, **__: note_error()),
            (self._shell, "context", context),
        ]
        earlier = [getattr(owner, name) for owner, name, _ in patches]
        try:
            for owner, name, value in patches:
                setattr(owner, name, value)
            with self.ipython.builtin_trap:
                yield
        finally:
            for (owner, name, _), value in zip(patches, earlier, strict=True):
                setattr(owner, name, value)

    def display(self, body: str, value: object) -> None:
        """Show a cell's last value as IPython would."""
        if value is not None and not self.ipython.displayhook.semicolon_at_end_of_expression(body):
            self.ipython.displayhook(value)

    def error_output(self, ran: Ran) -> Output:
        """The error, with the cell's own frames and those below them, and none of the gate's."""
        error = ran.error
        assert error is not None
        name = {CellTimeout: "Timeout", Forbidden: "Refused"}.get(type(error), type(error).__name__)
        text = ran.message.removeprefix(f"{name}: ")
        frames = traceback.extract_tb(error.__traceback__)
        own = [position for position, frame in enumerate(frames) if frame.filename in self.trees]
        if not own or isinstance(error, NbgateError | ShellFailed | Forbidden) or ran.cut_short:
            return error_output(name, text)
        lines = ["Traceback (most recent call last):"]
        for frame in [frames[position] for position in own[-8:]] + frames[own[-1] + 1 :][-2:]:
            where = "Cell" if frame.filename in self.trees else frame.filename
            lines.append(f"  {where}, line {frame.lineno}, in {frame.name}\n    {frame.line}")
        return error_output(name, text, [*lines, f"{name}: {text}"])


def _describe(error: BaseException, header: Header) -> str:
    if isinstance(error, CellTimeout):
        return f"timed out after {show_duration(header.timeout)}"
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, SystemExit):
        return f"SystemExit: the cell called exit({error.code!r}), which is a failure whatever the code"
    if isinstance(error, ShellFailed | NbgateError | Forbidden | AssertionError) and str(error):
        return str(error)
    return "".join(traceback.format_exception_only(error)).strip()
