"""The ways in which a hook gets between a cell and a library."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager
from typing import Any, TypeVar

Result = TypeVar("Result")
_stand_ins: list[tuple[object, str, object, object]] = []  # The owner, the name, the original and its stand-in.


def wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Send each call of a method to `wrapper`, which gets the original method before the call's own arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    @functools.wraps(original)
    async def coroutine(*arguments: Any, **options: Any) -> Any:
        return await wrapper(original, *arguments, **options)

    setattr(owner, name, coroutine if inspect.iscoroutinefunction(original) else method)


def around(owner: type, name: str, block: Callable[[Any], AbstractContextManager[None]]) -> None:
    """Run each call of a method, blocking or not, inside the block that `block` makes of its object."""

    def blocking(method: Callable[..., Any], self: Any, /, *arguments: Any, **options: Any) -> Any:
        with block(self):
            return method(self, *arguments, **options)

    async def waiting(method: Callable[..., Any], self: Any, /, *arguments: Any, **options: Any) -> Any:
        with block(self):
            return await method(self, *arguments, **options)

    wrap(owner, name, waiting if inspect.iscoroutinefunction(getattr(owner, name)) else blocking)


def stand_in(owner: object, name: str, value: object) -> None:
    """Replace what makes a connection of a type written in C, whose methods cannot be wrapped."""
    _stand_ins.append((owner, name, getattr(owner, name), value))
    setattr(owner, name, value)


def show_stand_ins(shown: bool) -> None:
    """Put the stand-ins in place, or the originals back. What a runbook has put there itself stays."""
    for owner, name, original, value in _stand_ins:
        if getattr(owner, name) in (original, value):
            setattr(owner, name, value if shown else original)


@functools.cache
def with_mixin(kind: Any, mixin: type, *, outermost: bool) -> Any:
    """Return a subclass of a connection's or a cursor's class that has the mixin's methods, under the same name."""
    if not isinstance(kind, type) or issubclass(kind, mixin):
        return kind
    if issubclass(mixin, kind):
        return mixin
    return type(kind.__name__, (mixin, kind) if outermost else (kind, mixin), {"__module__": kind.__module__})


def at_once(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine that never waits. So one piece of code serves a library's blocking and its asyncio client."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: Result = done.value
        return result
    raise AssertionError("a blocking client's coroutine waited")
