"""This process's descendants, those whose parents have died included. Linux only."""

import contextlib
import ctypes
import time

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans():
    """They come to this process and not to init, as they do under a systemd user session."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), "This process cannot adopt orphans.")


def survivors(patience):
    """Wait for every descendant to end. Those that do not are killed, and their command lines returned."""
    deadline, found = time.monotonic() + patience, {}
    while left := psutil.Process().children(recursive=True):
        overdue = time.monotonic() > deadline
        for process in left:
            with contextlib.suppress(psutil.Error):
                if overdue and process.status() != psutil.STATUS_ZOMBIE:
                    found.setdefault(process.pid, " ".join(process.cmdline())[:200])
                    process.kill()
        psutil.wait_procs(left, timeout=0.1)
    return list(found.values())
