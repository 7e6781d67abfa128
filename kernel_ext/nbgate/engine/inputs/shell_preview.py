"""What a shell line will be, found out before any approval, under the rules of a read-only cell."""

import ast
import contextlib
import copy
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

from nbgate.core.code import braces, interpolation, python
from nbgate.core.errors import Reason, Refused
from nbgate.core.model.records import Role, ShellLine
from nbgate.core.runbook.headers import Header
from nbgate.core.tiers import Effect
from nbgate.core.values import trees
from nbgate.execution.guard import Forbidden, Guard, runs_cell_code

_UNKNOWN = object()
_READ_ONLY = Header(Role.OBSERVE)
# A card is drawn before any approval, so filling in a shell line for it may call only these.
_PURE_CALLS = {"len", "str", "int", "float", "repr", "sorted", "min", "max", "sum", "round", "list"}
_PURE_METHODS = {"join", "split", "strip", "lower", "upper", "format", "get", "keys", "values", "with_suffix"}
# Objects from these modules describe the machine or the process, and `plan` and `run` may be different jobs.
_AMBIENT = {"os", "tempfile"}


class HasEffect(LookupError):
    """A hole's value cannot be had without changing something."""


class ShellPreview:
    """Fills in `{expression}` holes ahead of their step.

    Even an expression with no call can run the runbook's code: a property, an operator or a `__str__`. So it is
    held to the rules of a read-only cell. The guard judges the files and programs that it touches. What the guard
    cannot see is judged by the look of each line, as it makes a call: `effects_at` gives that look.
    """

    def __init__(self, guard: Guard, effects_at: Callable[[CodeType, int], list[Effect]]) -> None:
        self._guard, self._effects_at = guard, effects_at

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Put the guard up. `value` is called, and what it returns is made into text, only in this block."""
        try:
            with self._guard.watching(_READ_ONLY):
                yield
        except Forbidden as error:
            raise Refused(f"A value in a shell line cannot be shown: {error}", code=Reason.FORBIDDEN) from None

    def lines(self, reach: python.Code, known: Mapping[str, Any]) -> list[ShellLine]:
        """Return each shell line with the values that are known now, and notes on those that are not."""
        lines = []
        for shell in (one for one in reach.shell if not one.script):
            notes: list[str] = []
            text = self._filled(shell.text, known, reach.sets, notes)
            lines.append(ShellLine(text.rstrip(), tuple(notes)))
        return lines

    def computed(self, reach: python.Code, known: Mapping[str, Any]) -> dict[str, str]:
        """Return the text that each hole puts into its line, for those that binding the variables does not settle.

        Those are the holes that read an object, such as `{host.address}`. An object may be bound by its type alone.
        """
        texts = {}
        for hole, _ in self.object_holes(reach, known):
            with self.guarded(), contextlib.suppress(LookupError):
                texts[hole.text] = self._value_and_text(hole, known, reach.sets)[1]
        return texts

    def object_holes(self, reach: python.Code, known: Mapping[str, Any]) -> Iterator[tuple[braces.Hole, set[str]]]:
        """Yield each hole that reads objects which do not describe the machine, with the names of those objects."""
        for hole in (hole for shell in reach.shell if not shell.script for hole in braces.holes(shell.text)):
            if names := {name for name, module in _objects_in(hole, known).items() if module not in _AMBIENT}:
                yield hole, names

    def value(self, hole: braces.Hole, known: Mapping[str, Any], changing: Collection[str] = ()) -> object:
        """Return a hole's value, where finding it has no effect. Raises LookupError, or HasEffect, otherwise."""
        return self._value_and_text(hole, known, changing)[0]

    @runs_cell_code
    def _value_and_text(
        self, hole: braces.Hole, known: Mapping[str, Any], changing: Collection[str]
    ) -> tuple[Any, str]:
        names = hole.names - (_PURE_CALLS - known.keys())
        calls = [node.func for node in ast.walk(ast.parse(hole.expression)) if isinstance(node, ast.Call)]
        pure = all(getattr(f, "id", "") in _PURE_CALLS or getattr(f, "attr", "") in _PURE_METHODS for f in calls)
        if not (pure and names <= known.keys() and names.isdisjoint(changing)):
            raise LookupError(hole.text)
        value, text, refused_before = _UNKNOWN, "", self._guard.violation
        with contextlib.suppress(Exception, Forbidden):  # The step meets the same error, and reports it.
            if calls:
                trees.encode([known[name] for name in names])  # Only the methods of plain data are known to be pure.
            with self._judging_calls():
                value = eval(hole.expression, {name: copy.copy(known[name]) for name in names})
                text = interpolation.expand(hole.text, lambda _: value)  # Making it into text may run code too.
        if self._guard.violation is not refused_before:
            raise HasEffect(hole.text)
        if value is _UNKNOWN:
            raise LookupError(hole.text)
        return value, text

    @contextlib.contextmanager
    def _judging_calls(self) -> Iterator[None]:
        """In the block, refuse any call in this thread whose source line looks like a change."""
        profile, trace, outermost = sys.getprofile(), sys.gettrace(), sys._getframe(2)

        def on_call(frame: FrameType, event: str, _: object) -> None:
            caller = {"call": frame.f_back, "c_call": frame}.get(event)
            try:
                if caller:
                    self._guard.judge_unseen(self._effects_at(caller.f_code, caller.f_lineno))
            except Forbidden:
                # Python drops a profile function that raises, and a `finally` or an `except` may call something more.
                sys.settrace(lambda *_: None)
                while caller and caller is not outermost:
                    caller.f_trace, caller = put_back, caller.f_back
                raise

        def put_back(*_: object) -> Any:
            sys.setprofile(on_call)
            return put_back

        sys.setprofile(on_call)
        try:
            yield
        finally:
            sys.setprofile(profile if callable(profile) else None)
            if sys.gettrace() is not trace:
                sys.settrace(trace)

    def _filled(self, line: str, known: Mapping[str, Any], changing: set[str], notes: list[str]) -> str:
        def evaluate(hole: braces.Hole) -> object:
            if hole.conversion == "raw":
                notes.append(f"{hole.text} is not quoted: bash reads it as code.")
            try:
                value = self.value(hole, known, changing)
            except LookupError:
                if not hole.optional:
                    notes.append(f"{hole.text} is filled in at run time.")
                return _UNKNOWN
            objects = _objects_in(hole, known)
            if objects and _AMBIENT.issuperset(objects.values()) and "environ" not in hole.expression:
                notes.append(f"{hole.text}: from the machine, which the grant does not bind.")
            return value

        try:
            with self.guarded():
                return interpolation.expand(line, evaluate, unknown=_UNKNOWN)
        except interpolation.UnsafeValue as error:
            notes.append(f"The shell line will be refused: {error.problem}")
        except (ValueError, TypeError) as error:
            notes.append(str(error))
        return line


def _objects_in(hole: braces.Hole, known: Mapping[str, Any]) -> dict[str, str]:
    """Return each variable of a hole that is not plain data, with the module that has defined its type."""
    objects = {}
    for name in hole.names & known.keys():
        try:
            trees.encode(known[name])
        except trees.NotPlainData:
            objects[name] = type(known[name]).__module__
    return objects
