"""Magics that only print their error are made to raise it, and a test under `%%time` is made to count.

IPython's own magics, and ipython-sql, catch an error, print it and return. So while a magic runs, its module gets
stand-ins for `print`, `warn` and `error` that see what it is complaining about.
"""

import ast
import contextlib
import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from nbgate.compat import ipython as ipython_compat
from nbgate.execution.patching import patched
from nbgate.execution.result import MagicFailed

Magic = Callable[..., Any]
Rewrite = Callable[[ast.Module], ast.Module]

_STOCK = ("IPython.", "ipykernel.")
# What IPython's magics print when they give up with no exception.
_GIVING_UP = re.compile(
    r"No matching entry in directory history|The \S+ module is not an IPython extension|No lines in history match"
    r"|Number of lines to rerun|Incorrect argument|Operation cancelled|(No regex pattern specified\. )?Nothing done"
    r"|\*\*\* SystemExit exception caught|Unable to restore variable"
)


class StrictMagics:
    """Wraps each magic that a cell calls. `rewrite` prepares the code that a magic is going to run."""

    def __init__(self, ipython: Any, rewrite: Rewrite) -> None:
        self._ipython, self._rewrite = ipython, rewrite

    @contextlib.contextmanager
    def in_a_cell(self, on_printed_error: Callable[[BaseException], None]) -> Iterator[None]:
        """Do what IPython does around a cell. An error that is printed outside any magic goes to `on_printed_error`."""
        with (
            ipython_compat.running_a_cell(self._ipython, on_printed_error),
            ipython_compat.wrapping_magics(self._ipython, self._strict),
        ):
            yield

    def _strict(self, name: str, magic: Magic) -> Magic:
        @functools.wraps(magic)
        def strict(*arguments: Any, **options: Any) -> Any:
            errors: list[BaseException] = []
            folders = ipython_compat.pushed_folders(self._ipython)
            before = list(folders)
            with (
                ipython_compat.running_a_magic(self._ipython, self._rewrite, errors.append) as values,
                self._as_text() if name.lstrip("%") == "prun" else contextlib.nullcontext(),
                _complaints(magic) as complaints,
            ):
                result = magic(*arguments, **options)
            if errors:
                raise errors[0]
            if complaints and (result is None or _module_name(magic).startswith(_STOCK)):
                folders[:] = before  # %pushd and %popd go on after their %cd has failed.
                raise MagicFailed(f"{name} failed: {complaints[0]}")
            if name == "%%capture" and values and isinstance(values[-1], bool):  # A check's verdict.
                return values[-1]
            return result

        return strict

    def _as_text(self) -> contextlib.AbstractContextManager[None]:
        """Rewrite the code of a magic that runs it as text."""
        transform = self._ipython.transform_cell
        return patched(
            self._ipython, transform_cell=lambda cell: ast.unparse(self._rewrite(ast.parse(transform(cell))))
        )


def _module_name(magic: Magic) -> str:
    return str(getattr(inspect.unwrap(magic), "__module__", None))


@contextlib.contextmanager
def _complaints(magic: Magic) -> Iterator[list[str]]:
    """Collect the errors that the magic's own module prints in the block."""
    name, outer = _module_name(magic), sys.exception()
    found: list[str] = []
    if name not in sys.modules or name == "__main__" or name.startswith("nbgate."):
        yield found
        return
    names, stock = vars(sys.modules[name]), name.startswith(_STOCK)

    def listening(say: Callable[..., Any], *, always: bool = False) -> Callable[..., Any]:
        def listen(*words: Any, **options: Any) -> Any:
            text, error = " ".join(map(str, words)).strip(), sys.exception()
            handling = error is not None and error is not outer
            if stock and (always or handling or _GIVING_UP.match(text)):
                found.append(text)
            elif handling and not isinstance(error, ImportError) and str(error).strip() and str(error).strip() in text:
                found.append(str(error))
            return say(*words, **options)

        return listen

    stand_ins = {"print": listening(names.get("print", print))}
    if stock:
        stand_ins |= {one: listening(names[one], always=one == "error") for one in ("warn", "error") if one in names}
    earlier = {one: names[one] for one in stand_ins if one in names}
    names.update(stand_ins)
    try:
        yield found
    finally:
        names.pop("print", None)
        names.update(earlier)
