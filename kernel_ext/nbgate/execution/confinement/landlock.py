"""Linux's Landlock, which binds one thread and whatever that thread starts, for good."""

import errno
import sys
import threading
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
    try:
        import landlockpy
    except ImportError:
        return "the package landlockpy is not installed"
    reasons = []

    def attempt() -> None:
        try:
            with landlockpy.Ruleset() as ruleset:
                ruleset.restrict()
        except OSError as error:
            reasons.append(_REASONS.get(error.errno or 0, f"Landlock fails: {error.strerror}"))

    thread = threading.Thread(target=attempt)
    thread.start()
    thread.join()
    return "".join(reasons)
