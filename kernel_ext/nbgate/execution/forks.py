"""The end of a process that a cell has forked. It must never come back into the gate."""

import contextlib
import gc
import io
import os
import sys
import traceback
from typing import NoReturn


def exit_child(error: BaseException | None) -> NoReturn:
    """End this process as Python ends a script that raised `error`, but with none of the kernel's own exit handlers."""
    status = 0 if error is None else 1
    try:
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            status = error.code or 0
        elif isinstance(error, SystemExit):
            print(error.code, file=sys.stderr)
        elif error is not None:
            print("".join(traceback.format_exception_only(error)), end="", file=sys.stderr)
        for one in gc.get_objects():
            if type(one) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                with contextlib.suppress(OSError, ValueError, RuntimeError):
                    one.flush()
    finally:
        os._exit(status & 0xFF)
