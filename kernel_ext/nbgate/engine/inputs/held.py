"""The values that a variable holds: in a container, an object, a class, or a function's closure.

They are found by each value's real type, so that no property or `__getattr__` of the runbook's runs.
"""

import contextlib
import functools
import itertools
import sys
from collections.abc import Iterable
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from nbgate.execution import imports

_MOST = 200  # Values, of one variable. A long list of data is the same all through, and would be slow to search.
_SCALARS = frozenset((str, int, float, bool, bytes, type(None)))


def held_by(value: object) -> list[Any]:
    """Return the value and those inside it, nearest first, less texts and numbers."""
    found = {} if type(value) in _SCALARS else {id(value): value}
    queue = list(found.values())
    for one in queue:
        parts = (part for part in itertools.islice(_parts(one), _MOST) if type(part) not in _SCALARS)
        for part in parts:
            if id(part) not in found and len(found) < _MOST:
                found[id(part)] = part
                queue.append(part)
    return queue


def _parts(value: Any) -> Iterable[Any]:
    kind = type(value)
    if issubclass(kind, ModuleType):
        return ()
    if issubclass(kind, type):
        return [one for base in value.__mro__ if is_own(base) for one in vars(base).values()]
    if kind is FunctionType:
        return [*closure_of(value).values(), *(value.__defaults__ or ()), *vars(value).values()]
    if kind is MethodType:
        return [value.__func__, value.__self__]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    return itertools.chain(_attributes(value), _members(value))


def _members(value: Any) -> Iterable[Any]:
    if issubclass(type(value), dict):
        return dict.values(value)
    container = next((base for base in (list, tuple, set, frozenset) if issubclass(type(value), base)), None)
    return container.__iter__(value) if container else ()


def _attributes(value: Any) -> list[Any]:
    """Return an object's class and attributes, unless a library has defined it."""
    kind = type(value)
    if not (kind is SimpleNamespace or kind.__module__ == "functools" or is_own(kind)):
        return []
    return [kind, *attributes_of(value).values()]


def attributes_of(value: Any) -> dict[str, Any]:
    """Return an object's own attributes, those in slots too."""
    found: dict[str, Any] = {}
    with contextlib.suppress(AttributeError):
        found |= object.__getattribute__(value, "__dict__")
    members = (pair for base in type(value).__mro__ for pair in vars(base).items())
    for name, slot in ((name, one) for name, one in members if type(one) is MemberDescriptorType):
        with contextlib.suppress(AttributeError):
            found[name] = slot.__get__(value)
    return found


def closure_of(function: FunctionType) -> dict[str, Any]:
    """Return the variables that a function has taken from the one around it."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable is not set yet.
            found[name] = cell.cell_contents
    return found


def is_own(code: type | FunctionType) -> bool:
    """Tell whether the notebook or local code has defined a class or a function."""
    module = sys.modules.get(code.__module__)
    if module is None or code.__module__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return isinstance(file, str) and imports.is_local(file)
