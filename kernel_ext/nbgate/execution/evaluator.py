"""Runs a cell's body under the guard. In its place or out of it, the path is the same."""

import ast
import builtins
import contextlib
import copy
import getpass
import inspect
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from types import CodeType
from typing import Any, NoReturn, Protocol

from nbgate.core.code import python
from nbgate.core.errors import NbgateError
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import CHANGING, Header
from nbgate.core.runbook.notebook import Output
from nbgate.core.runbook.versions import Strict
from nbgate.core.times import show_duration
from nbgate.core.values.masking import Masker
from nbgate.core.values.text import clip
from nbgate.core.values.withholding import without_secret_literals
from nbgate.execution import asserts, processes, secrecy, swallowed
from nbgate.execution.background import Background, Census
from nbgate.execution.drivers import registry as drivers
from nbgate.execution.drivers.judging import following_background_work
from nbgate.execution.drivers.transactions.book import Book
from nbgate.execution.guard import Forbidden, Guard, runs_cell_code
from nbgate.execution.interrupts import CellTimeout, Interrupts
from nbgate.execution.page import Collected
from nbgate.execution.patching import patched
from nbgate.execution.quiet_failures import QuietFailures, UnreadError
from nbgate.execution.result import COMMIT_IT, MagicFailed, Ran, ShellFailed, Uncommitted
from nbgate.execution.shell import Shell, ShellContext, ShellListener
from nbgate.views.outputs import error_output

_OWN_FOLDER = Path(__file__).parent
# nbgate does not end such a query: a later cell would take the rest of its rows for none.
_HALF_READ = (
    "A cursor that is only half read holds a lock too, even in a notebook's idle kernel. "
    "If that is the cause, close the cursor, or restart that kernel."
)
_EXPLAINS_ITSELF = NbgateError | ShellFailed | MagicFailed | Uncommitted | Forbidden


class Capture(Protocol):
    """Where a body's output goes."""

    def collecting(self, *, hidden: bool) -> AbstractContextManager[Collected]:
        """Collect all that is printed in the block. `hidden` keeps it off the page."""

    def drain(self) -> None:
        """Take in what child processes have printed so far."""


class Evaluator:
    """Runs bodies as plain Python. A subclass adds a frontend's syntax and displays, from `_display` on."""

    def __init__(self, namespace: dict[str, Any], capture: Capture, interrupts: Interrupts, masker: Masker) -> None:
        self.namespace, self.guard = namespace, Guard()
        self.shell = Shell(namespace, capture.drain, self.guard)
        self.trees: dict[str, ast.Module] = {}  # By the file name that the cell's functions carry.
        self._capture, self._interrupts, self._masker = capture, interrupts, masker
        self._asserts = asserts.Asserts(masker)
        setattr(builtins, asserts.HOOK, self._asserts)
        setattr(builtins, swallowed.HOOK, swallowed.Attempt.all.__getitem__)
        self._nested: list[ast.Module] = []  # The code that magics of the running cell have run.
        self._book = Book(self.guard)
        self._background = Background(masker, self.trees)
        self._compiled: dict[str, tuple[CodeType, CodeType | None]] = {}
        self._analysed: dict[str, python.Code] = {}

    def analyse(self, body: str) -> python.Code:
        """Return the names that a body reads and sets, and its shell lines. Raises SyntaxError."""
        if body not in self._analysed:
            self._analysed[body] = python.analyse(python.parse(body, self.to_python), self.to_python)
        return self._analysed[body]

    def _compile(self, body: str) -> tuple[CodeType, CodeType | None]:
        """Return the code of the statements, and that of the last expression if there is one."""
        if body not in self._compiled:
            source = self.to_python(body)
            name = self._file_name(source, body)
            self.trees[name] = ast.parse(source, name)
            tree = asserts.rewrite(self._transformed(ast.parse(source, name)), self.trees[name])
            last = tree.body[-1] if tree.body else None
            flags, value = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, None
            if isinstance(last, ast.Expr):
                tree.body.pop()
                value = compile(ast.Expression(last.value), name, "eval", flags, dont_inherit=True)
            self._compiled[body] = compile(tree, name, "exec", flags, dont_inherit=True), value
        return self._compiled[body]

    def _rewrite_nested(self, tree: ast.Module) -> ast.Module:
        """Prepare code that a magic such as `%%time` is going to run, so that its tests count as the cell's."""
        self._nested.append(copy.deepcopy(tree))
        return asserts.rewrite(tree, self._nested[-1])

    def define(self, body: str) -> None:
        """Repeat a cell's imports and functions without running the rest. What fails stays undefined."""
        drivers.watch(self.guard)
        with contextlib.suppress(SyntaxError):
            name = self._compile(body)[0].co_filename
            for statement in python.definitions(python.parse(body, self.to_python)):
                with contextlib.suppress(Exception):
                    tree = asserts.rewrite(ast.Module([statement], []), self.trees[name])
                    exec(compile(tree, name, "exec"), self.namespace)

    async def run(
        self,
        body: str,
        header: Header,
        *,
        aside: bool = False,
        hidden: bool = False,
        listener: ShellListener | None = None,
    ) -> Ran:
        """Run a body with the permissions and the timeout of its header. Its error is returned, and not raised.

        `aside` runs it in a shallow copy of the namespace. `hidden` keeps the output off the page.
        """
        namespace = dict(self.namespace) if aside else self.namespace
        context = ShellContext(namespace, header.ok_exit, listener)
        only_printed: list[BaseException] = []
        quiet = QuietFailures(header, lambda error: _describe(error, header))
        start, strict_commits = time.monotonic(), self.guard.enforces(Strict.COMMITS)

        @runs_cell_code
        async def evaluate() -> None:
            drivers.require_hooks()
            for compiled in self._compile(body):
                if compiled is not None:
                    ran.value = eval(compiled, namespace)
                    if compiled.co_flags & inspect.CO_COROUTINE:
                        ran.value = await ran.value
            await quiet.wait()
            trees = [self.trees[self._compile(body)[0].co_filename], *self._nested]
            unnoticed = quiet.of_a_check(
                trees, self.trees.values(), ran.value, strict=self.guard.enforces(Strict.CAUGHT)
            )
            if error := unnoticed or quiet.of_a_step(fails=self.guard.enforces(Strict.THREADS)):
                raise error

        self._asserts.tested, self._nested = False, []
        before = Census.take() if header.role in CHANGING else None
        drivers.watch(self.guard)
        with (
            self._capture.collecting(hidden=hidden or aside or header.secret) as printed,
            secrecy.watching_environment(self._masker),
            patched(self.guard, on_process=listener.on_start if listener else self.guard.on_process),
            patched(builtins, input=_no_prompt),
            patched(getpass, getpass=_no_prompt),
            patched(self.shell, context=context),
            self._around_a_body(only_printed.append),
        ):
            ran = Ran(printed)
            if header.role is Role.PREVIEW:
                printed.keep_for_a_digest(self._masker)
            with (
                self._book.during(header.name if header.role in CHANGING else None, strict=strict_commits),
                self.guard.watching(header),
                following_background_work(self.guard),
                quiet.watching(),
            ):
                error = await self._interrupts.run(evaluate, header.timeout)
            ran.error = self.guard.explained(self.guard.violation or error or next(iter(only_printed), None), printed)
            if ran.error is None and inspect.iscoroutine(ran.value):
                ran.value.close()
                ran.error = RuntimeError("the last line made a coroutine and did not await it, so it never ran")
            undone = self._settle_transactions(ran, header, strict_commits) if header.role in CHANGING else ""
        ran.doubt = quiet.doubt
        ran.git = tuple(dict.fromkeys(self.guard.git))
        ran.left_running = self._background.note_since(before) if before else ()
        # `out = !cat file` and then `out.grep(...)` fetches data and looks at it, and tests nothing.
        looked_at = ran.error is None and self._compile(body)[1] is not None
        asserted = self._asserts.tested or quiet.failures.expected
        ran.tested = asserted or context.ran > (context.captured if looked_at else 0)
        ran.message = clip(self._masker.mask(_describe(ran.error, header))) if ran.error else ""
        if undone:
            ran.message += f"\n{self._masker.mask(undone)}"
        if header.secret:
            secrecy.conceal(ran, header.name, body, self._masker)
        ran.ms = max(int((time.monotonic() - start) * 1000), 1)
        return ran

    def _settle_transactions(self, ran: Ran, header: Header, strict: bool) -> str:
        """Judge what a step has left uncommitted. If it fails, roll back, and return what that undid.

        Earlier steps' writes are left to the engine. A run goes on after a failed deviation, and would commit the rest.
        """
        left = self._book.after(header.name, strict=strict)
        if left and ran.error is None:
            if strict:
                ran.error = Uncommitted(f"{left}. {COMMIT_IT}")
            else:
                print(f"nbgate: {left}. That can fail the run at its close.", file=sys.stderr)
        return self._book.roll_back(only_of=header.name) if ran.error else ""

    def uncommitted(self) -> dict[str, str]:
        """Return the steps whose database writes are not committed, or were lost, each with a clause that says so."""
        return {step: self._masker.mask(text) for step, text in self._book.uncommitted().items()}

    def discarded_writes(self, step: str, *, proved: bool) -> tuple[str, ...]:
        """Return the doubts about writes that a verified step has discarded. If it is `proved`, its own is not owed."""
        return tuple(map(self._masker.mask, self._book.doubts(step, proved=proved)))

    def roll_back_transactions(self) -> str:
        """End every transaction that cells have left open. Returns sentences on the writes that this undid, or ""."""
        return self._masker.mask(self._book.roll_back())

    def forget_transactions(self) -> None:
        """Begin a run with no transaction open, and owing no write of an earlier one."""
        if undone := self.roll_back_transactions():
            print(f"{undone} It was left uncommitted before this run.", file=sys.stderr)
        self._book.lost.clear()
        self._book.maybe_trials.clear()

    def still_running(self) -> tuple[str, ...]:
        """Return those of all steps' `left_running` that are still there, and will still end with the kernel."""
        return self._background.still_running()

    async def read_command(self, command: str, timeout: float) -> processes.ShellResult | BaseException:
        """Run a command of the contract's, unguarded and unrecorded. Returns its result, or what stopped it."""
        results: list[processes.ShellResult] = []

        async def read() -> None:
            results.append(processes.run(command, {}, keep_stdout=True, keep_stderr=True))

        return await self._interrupts.run(read, timeout) or results[0]

    def error_output(self, ran: Ran) -> Output:
        """Return the error as an output, with the cell's own frames and those below them, and not the gate's."""
        error = ran.error
        assert error is not None
        name = {CellTimeout: "Timeout", Forbidden: "Refused"}.get(type(error), type(error).__name__)
        text = ran.message.removeprefix(f"{type(error).__module__}.{name}: ").removeprefix(f"{name}: ")
        frames = traceback.extract_tb(error.__traceback__)
        own = [position for position, frame in enumerate(frames) if frame.filename in self.trees]
        if not own or isinstance(error, _EXPLAINS_ITSELF) or ran.cut_short:
            return error_output(name, text)
        lines = ["Traceback (most recent call last):"]
        below = [frame for frame in frames[own[-1] + 1 :] if not Path(frame.filename).is_relative_to(_OWN_FOLDER)]
        for frame in [frames[position] for position in own[-8:]] + below[-2:]:
            where, line = "Cell", frame.line
            if frame.filename not in self.trees:  # A module's text is not on the record, and may hold a password.
                where, line = frame.filename, without_secret_literals(frame.line or "")
            lines.append(f"  {where}, line {frame.lineno}, in {frame.name}\n    {line}")
        return error_output(name, text, [*lines, f"{name}: {text}"])

    def show_value(self, body: str, header: Header, value: object) -> None:
        """Show a cell's last value, unless drawing it would write a file or start a program that the cell may not."""
        if value is not None and (refusal := self.guarded(header, lambda: self._display(body, value))):
            print(f"nbgate: this cell's value is not shown. {refusal}", file=sys.stderr)

    @runs_cell_code
    def guarded(self, header: Header, action: Callable[[], object]) -> Forbidden | None:
        """Do something that may run a value's own code, such as its `__repr__`. Returns the guard's refusal, if any.

        A program that the rules do not know may run, as under `%%observe`, since many values draw with one.
        """
        lenient = Header(Role.OBSERVE) if header.role in (Role.SETUP, Role.LOAD) else header
        with contextlib.suppress(Forbidden), self.guard.watching(lenient):
            action()
        return self.guard.violation

    def _display(self, body: str, value: object) -> None:
        print(repr(value))

    def to_python(self, body: str) -> str:
        """Return the body as plain Python."""
        return body

    def restored(self, value: Any, subclass: str) -> Any:
        """Return a stored value as the subclass that it was, if that is one of the frontend's."""
        return value

    def _file_name(self, source: str, body: str) -> str:
        return f"<cell {len(self.trees)}>"

    def _transformed(self, tree: ast.Module) -> ast.Module:
        return tree

    @contextlib.contextmanager
    def _around_a_body(self, on_printed_error: Callable[[BaseException], None]) -> Iterator[None]:
        yield


def _no_prompt(*_: object, **__: object) -> NoReturn:
    raise EOFError("a runbook takes no typed input; make the value a parameter or a secret")


def _describe(error: BaseException, header: Header) -> str:
    if isinstance(error, CellTimeout):
        return f"timed out after {show_duration(header.timeout)}"
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, SystemExit):
        return f"SystemExit: the cell called exit({error.code!r}), which is a failure whatever the code"
    if isinstance(error, _EXPLAINS_ITSELF | UnreadError | AssertionError) and str(error):
        return str(error)
    text = "".join(traceback.format_exception_only(error)).strip()
    if "sqlite3.OperationalError" in text and "database is locked" in text:
        return f"{text}\n{_HALF_READ}"
    return without_secret_literals(text) if isinstance(error, SyntaxError) else text  # That one quotes its line.
