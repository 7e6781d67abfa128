"""Linux's Landlock, which binds one thread and whatever that thread starts, for good."""

import contextlib
import errno
import os
import stat
import sys
import threading
from collections.abc import Iterable
from functools import cache

_REASONS = {
    errno.ENOSYS: "this Linux has no Landlock, or a seccomp filter hides it",
    errno.EOPNOTSUPP: "Landlock is switched off in this Linux",
    errno.EPERM: "a seccomp filter forbids Landlock",
    errno.E2BIG: "this process is in too many Landlock sandboxes already",
}


@cache
def unavailable() -> str:
    """Return why this system cannot confine programs, in a few words. Return "" if it can."""
    if sys.platform != "linux":
        return "only Linux has Landlock"
    reasons = []

    def attempt() -> None:
        try:
            restrict_this_thread((), signals=True)
        except ImportError:
            reasons.append("the package landlockpy is not installed")
        except OSError as error:
            reasons.append(_REASONS.get(error.errno or 0, f"Landlock fails: {error.strerror}"))

    thread = threading.Thread(target=attempt)
    thread.start()
    thread.join()
    return "".join(reasons)


def gaps() -> str:
    """Return what this Linux's Landlock is too old to stop, or "". Call it only if Landlock is available."""
    import landlockpy

    version, missing = landlockpy.abi_version(), []
    if not landlockpy.scope_for_abi(version):
        missing.append("signals (Linux 6.12)")
    if landlockpy.AccessFS.TRUNCATE not in landlockpy.fs_for_abi(version):
        missing.append("truncate(2) (Linux 6.2)")
    return " or ".join(missing)


def restrict_this_thread(writable: Iterable[str], *, signals: bool) -> None:
    """Let this thread and its children write only to these files and below these folders. Raises OSError.

    With `signals`, they can signal only one another. Sockets hold no data, so they may be made anywhere.
    """
    from landlockpy import AccessFS, AccessNet, Ruleset, Scope

    in_files = AccessFS.WRITE_FILE | AccessFS.TRUNCATE
    making = AccessFS.MAKE_REG | AccessFS.MAKE_DIR | AccessFS.MAKE_SYM | AccessFS.MAKE_FIFO
    in_folders = in_files | making | AccessFS.REMOVE_FILE | AccessFS.REMOVE_DIR | AccessFS.REFER
    handled = in_folders | AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK
    scope = Scope.SIGNAL if signals else Scope.NONE
    with Ruleset(handled_fs=handled, handled_net=AccessNet.NONE, scoped=scope) as ruleset:
        for path in writable:
            with contextlib.suppress(OSError):  # It is missing, or it is a pipe, which needs no rule.
                ruleset.allow_path(path, in_folders if stat.S_ISDIR(os.stat(path).st_mode) else in_files)  # noqa: PTH116
        ruleset.restrict()
