"""A small process that ends what a step has started, should the kernel die."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from functools import cache

GRACE_SECONDS = 5  # From the request to end until the kill.
# Reads the groups that are at work, and kills them if the kernel dies, which closes the pipe.
# It also removes the broker's socket, and the folder around it if that is then empty.
_WATCHDOG = (
    "shell= kernel= socket=; while read -r key value; do "
    "case $key in shell) shell=$value;; socket) socket=$value;; *) kernel=$value;; esac; done; "
    'for group in $shell $kernel; do kill -s KILL -- "-$group"; done; '
    '[ -z "$socket" ] || { rm -f -- "$socket"; rmdir -- "${socket%/*}"; }'
)
# The script holds that pipe until it has named its own group, so there is no moment at which it runs unwatched.
ANNOUNCE = "echo shell $$ >&{pipe}; exec {pipe}>&-; "


@cache
def _start() -> "subprocess.Popen[bytes]":
    quiet = subprocess.DEVNULL
    command = ["/bin/sh", "-c", _WATCHDOG, "nbgate-watchdog"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)


def pipe() -> int:
    """Return the pipe to a live watchdog."""
    if _start().poll() is not None:
        _let_go()
    stdin = _start().stdin
    assert stdin is not None
    return stdin.fileno()


def _let_go() -> None:
    if _start.cache_info().currsize and (stdin := _start().stdin):
        stdin.close()
    _start.cache_clear()


os.register_at_fork(after_in_child=_let_go)  # A fork that held the pipe would hide the kernel's death.


def stop() -> None:
    """End the watchdog, for a host that lives on after its last cell."""
    if _start.cache_info().currsize:
        process = _start()
        _let_go()
        process.wait()


def tell(line: str) -> None:
    """Tell the watchdog which process group is at work, or that none is, or where the broker's socket is."""
    with contextlib.suppress(OSError):
        os.write(pipe(), f"{line}\n".encode())


@contextlib.contextmanager
def tied_to_kernel() -> Iterator[None]:
    """Make what Python code starts in the block die with the kernel, if it stays in the kernel's process group."""
    tell(f"kernel {os.getpid() if os.getpgrp() == os.getpid() else ''}")
    try:
        yield
    finally:
        tell("kernel")
