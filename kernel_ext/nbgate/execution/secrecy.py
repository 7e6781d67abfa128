"""Secrets that a cell comes by while it runs: in the environment, and as the value of a `--secret` snapshot."""

import contextlib
import json
import os
from collections.abc import Iterator

from nbgate.core.errors import NbgateError
from nbgate.core.values import trees
from nbgate.core.values.masking import Masker
from nbgate.execution.guard import Forbidden
from nbgate.execution.page import Collected
from nbgate.execution.patching import patched
from nbgate.execution.result import Ran, ShellFailed

_WITHHELD = "(not shown, since it may hold the secret)"
_TELL_NO_DATA = (NameError, ImportError, SyntaxError, AttributeError, json.JSONDecodeError, NbgateError)


@contextlib.contextmanager
def watching_environment(masker: Masker) -> Iterator[None]:
    """Teach the masker the environment's secrets, and each that the block sets, before it can be printed."""
    stock = os.putenv

    def putenv(name: str | bytes, value: str | bytes) -> None:
        stock(name, value)
        masker.learn_environment({os.fsdecode(name): os.fsdecode(value)})

    masker.learn_environment(os.environ)
    with patched(os, putenv=putenv):  # `os.environ` calls it.
        yield


def shown_command(command: str, body: str) -> str:
    """Return a command of a `--secret` snapshot, unless values were filled in, which nothing could mask yet."""
    return command if command.strip() in body else f"a command with values filled in {_WITHHELD}"


def conceal(ran: Ran, name: str, body: str, masker: Masker) -> None:
    """Learn a `--secret` snapshot's value, and drop what its cell printed or raised before that was known."""
    ran.printed = Collected(hidden=True)
    error = ran.error
    if error is None:
        with contextlib.suppress(trees.NotPlainData):  # The reader says so.
            masker.learn_snapshot(name, trees.encode(ran.value))
    elif isinstance(error, ShellFailed):
        ran.message = masker.mask(f"exit status {error.status}: {shown_command(error.command, body).strip()}")
    elif not (ran.cut_short or _tells_no_data(error)):
        ran.message = (
            f"{type(error).__name__}: its message is {_WITHHELD[1:-1]}. To see it, run the code without nbgate."
        )


def _tells_no_data(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno is not None and error.strerror == os.strerror(error.errno)
    return isinstance(error, (*_TELL_NO_DATA, Forbidden))
