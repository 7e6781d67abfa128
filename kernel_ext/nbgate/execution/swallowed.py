"""A test that failed in a check, whose error was caught and never made good.

`asserts.rewrite` puts an `Attempt` inside each `try`, each `with` and each function that tests. A failure is kept with
the outermost block that it reached. It is dropped when that block succeeds for the same subject, such as the same host.
"""

import ast
import numbers
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from types import FrameType, FunctionType, MethodType, TracebackType
from typing import ClassVar

from nbgate.core.code import catches, flow
from nbgate.execution.result import ShellFailed

HOOK = "__nbgate_attempt__"
_PLAIN = (str, bytes, numbers.Number, PurePath, MethodType, type(None))


def is_failed_test(error: BaseException) -> bool:
    """Tell whether the error is a test's way of saying no."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_failed_test, error.exceptions))
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    said_no = isinstance(error, AssertionError | subprocess.CalledProcessError | ShellFailed)
    return said_no or any(flow.is_testing_name(frame.f_code.co_name) for frame in frames)


class Attempt:
    """One block of a runbook's code, which reports how it ends while a check is running."""

    all: ClassVar[list["Attempt"]] = []  # The rewritten code names one by its position here.
    failures: ClassVar["Failures | None"] = None  # Those of the check that is running.

    def __init__(self, tree: ast.Module, block: catches.Block) -> None:
        self.tree, self._place, self.number = tree, (block.lineno, block.col_offset), len(self.all)
        self.all.append(self)

    @cached_property
    def catch(self) -> catches.Catch | None:
        """The block as it was written, or None if another extension has added it."""
        return catches.find(self.tree, *self._place)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        failures = Attempt.failures
        if failures is None or not (error or failures.kept) or self.catch is None:
            return
        if error is None:
            failures.succeeded(self.catch, sys._getframe(1))
        elif isinstance(error, Exception) and trace:
            failures.failed(self, self.catch, error, trace)


@dataclass
class _Failure:
    error: BaseException  # What reached the block.
    cause: BaseException  # The test's own error, which that may have replaced.
    tree: ast.Module
    catch: catches.Catch
    frame: FrameType
    line: int
    subject: list[object]
    is_a_repeat: bool  # The block had failed for this subject before, so something is waiting for it to pass.
    made_good: bool = False  # An assert passed while it was being handled.

    @property
    def was_caught_there(self) -> bool:
        """Whether the block caught it, and no library or thread further out."""
        trace = self.error.__traceback__
        return not isinstance(self.catch.block, flow.Function) and (trace is None or trace.tb_frame is self.frame)


@dataclass(frozen=True)
class Swallowed:
    """A failure that the code did not show that it meant."""

    error: BaseException
    how: str  # What became of it.
    is_certain: bool = True  # Otherwise it may be best effort, such as a look at a log that need not exist.


class Failures:
    """The failed tests of one run of a check."""

    def __init__(self) -> None:
        self.kept: list[_Failure] = []
        self.expected = False  # One of them was wanted, which makes it a test that passed.
        self._assert_passed = False
        self._seen: list[BaseException] = []
        self._lock = threading.RLock()

    def failed(self, attempt: Attempt, catch: catches.Catch, error: Exception, trace: TracebackType) -> None:
        """Note an error that is leaving a block. It takes the place of the failures that it came of."""
        frame, chain = trace.tb_frame, list(_with_contexts(error))
        inner = [one for one, _ in traceback.walk_tb(trace.tb_next)]

        def led_to_it(one: _Failure) -> bool:
            replaced = one.frame is frame and one.error in chain and catch.holds(one.catch)
            return one.error is error or one.frame in inner or replaced

        with self._lock:
            causes = [one.cause for one in self.kept if led_to_it(one)]
            if not (causes or is_failed_test(error) or _keeps_from_testing(error, catch, trace.tb_lineno)):
                return
            subject = _subject(catch, frame)
            again = any(_is_about(one, catch, subject) for one in self.kept)
            self.kept = [one for one in self.kept if not (led_to_it(one) or _is_about(one, catch, subject))]
            cause = error if is_failed_test(error) or not causes else causes[-1]
            self.kept.append(_Failure(error, cause, attempt.tree, catch, frame, trace.tb_lineno, subject, again))
            self._seen.append(error)

    def succeeded(self, catch: catches.Catch, frame: FrameType) -> None:
        """Drop the block's earlier failure for the subject that it has now."""
        with self._lock:
            if any(one.catch is catch for one in self.kept):
                subject = _subject(catch, frame)
                self.kept = [one for one in self.kept if not _is_about(one, catch, subject)]

    def note_passed_assert(self) -> None:
        """Take an assert that passes in a handler as the alternative to what failed. In a retry loop it is none."""
        self._assert_passed = True
        handled = list(_with_contexts(sys.exception())) if self.kept else []
        for one in self.kept:
            one.made_good |= one.error in handled and not one.catch.retry_loop

    def has_seen(self, error: BaseException) -> bool:
        return error in self._seen

    def swallowed(
        self, cells: list[ast.Module], earlier: Iterable[ast.Module], *, by_value: bool
    ) -> Iterator[Swallowed]:
        """Yield each failure that the code did not mean.

        `cells` are the check's code, and `earlier` may define its helpers. `by_value` says that it ended in a bool.
        """
        if not self.kept:
            return
        in_the_open = (getattr(one, "value", one) for cell in cells for one in cell.body)
        has_verdict = self._assert_passed or by_value or any(map(flow.is_test, in_the_open))
        trees = dict.fromkeys([*earlier, *cells, *(one.tree for one in self.kept)])
        helpers = [node for tree in trees for node in ast.walk(tree) if isinstance(node, flow.Function)]
        verdicts: dict[ast.AST, set[flow.Variable]] = {}
        for one in list(self.kept):
            catch, caught = one.catch, one.was_caught_there
            if caught and catch.expects(one.line):
                self.expected = True
                continue
            if catch.block not in verdicts:
                verdicts[catch.block] = flow.judged(cells, helpers, without=catch.abandoned, by_value=by_value)
            judged, command = verdicts[catch.block], not isinstance(one.cause, AssertionError)
            if not caught and not (one.made_good or catches.reads_failures(judged)):
                yield Swallowed(one.cause, "a thread, a task or a library caught the error")
            if not caught or one.made_good or catch.is_repeated(one.line):
                continue
            if catch.handles(one.line, command=command) or catch.reports(one.line, judged):
                continue
            where = f"line {catch.block.lineno}"
            if isinstance(catch.scope, flow.Function):
                where += f" of {catch.scope.name}()"
            if catch.retry_loop:
                yield Swallowed(one.cause, f"the retry loop around {where} gave up")
            else:
                meant_a_test = catch.skips_an_assert(one.line) and (bool(catch.loops) or is_failed_test(one.cause))
                best_effort = command and has_verdict and not (meant_a_test or one.is_a_repeat)
                yield Swallowed(one.cause, f"{where} caught the error", is_certain=not best_effort)


def _keeps_from_testing(error: Exception, catch: catches.Catch, line: int) -> bool:
    """Tell whether an error that is no test's leaves a test undone. A handler for a missing file or key means that."""
    no_answer = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
    return catch.retries_a_test or ((no_answer or catch.catches_everything) and catch.skips_an_assert(line))


def _with_contexts(error: BaseException | None) -> Iterator[BaseException]:
    seen = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        error = error.__context__


def _subject(catch: catches.Catch, frame: FrameType) -> list[object]:
    """Return the values that say what the block is about. A number that it does not use only counts attempts."""
    local, (used, around) = frame.f_locals, catch.subject
    values = [local[name] if name in local else frame.f_globals.get(name) for name in used]
    values += [local.get(name) for name in around if not isinstance(local.get(name), numbers.Number)]
    retries_for_others = any(isinstance(local.get(name), FunctionType) for name in flow.parameters(catch.scope))
    return [*values, frame] if catch.retry_loop and retries_for_others else values


def _is_about(failure: _Failure, catch: catches.Catch, subject: list[object]) -> bool:
    return failure.catch is catch and _same(failure.subject, subject)


def _same(one: object, other: object) -> bool:
    """Compare two values without running any code of theirs."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return _same(list(one.items()), list(other.items()))
    return isinstance(one, _PLAIN) and one == other
