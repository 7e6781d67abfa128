"""A hang-up that comes once the kernel has ended. It must not keep the run from being sealed and written out."""

import contextlib
import signal
import threading
from collections.abc import Iterator


def _is_ours_to_handle() -> bool:
    return threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL


def disregard() -> None:
    """Let a hang-up no longer end this process. A shell and the terminal each send one, so a second may come late."""
    if _is_ours_to_handle():
        signal.signal(signal.SIGHUP, lambda *_: None)  # SIG_IGN would be taken for `nohup`.


@contextlib.contextmanager
def scope() -> Iterator[None]:
    """Undo `disregard` at the end of the block."""
    was_default = _is_ours_to_handle()
    try:
        yield
    finally:
        if was_default:
            signal.signal(signal.SIGHUP, signal.SIG_DFL)
