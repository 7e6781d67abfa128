"""One bash script, run strictly, in a process group that outlives neither it nor the kernel."""

import contextlib
import fcntl
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from nbgate.core.code.bash import END_HANDLER, SIGPIPE_HANDLER, forgive_sigpipe, mark_ends
from nbgate.core.errors import Reason, Refused
from nbgate.core.limits import LIMITS, MB
from nbgate.execution import watchdog
from nbgate.execution.watchdog import GRACE_SECONDS

_DETACH_SECONDS = 0.3  # Time for `setsid program &` to leave the group.
_FIRST_DESCRIPTOR = 100  # Above those that scripts use.
_PIECE = 30_000  # Linux allows 128 kB for one environment variable.

# The script comes in the environment, which other users cannot read, and not in argv, which they can.
_PROLOGUE = (
    "set -euo pipefail; shopt -s inherit_errexit 2>/dev/null || true; "
    f"{SIGPIPE_HANDLER}; __nbgate=; "
    'for __nbgate_n in ${!__NBGATE_@}; do __nbgate+=${!__nbgate_n}; unset "$__nbgate_n"; done; '
    'eval "$__nbgate"'
)


@dataclass(frozen=True)
class ShellResult:
    """How a shell script ended, and the output that was kept."""

    status: int
    stdout: str = ""
    stderr: str = ""
    halfway: bool = False  # Known only with `watch_end`: it failed with commands left to run.


@cache
def bash() -> str:
    """Return the path of bash. Raises Refused if there is none."""
    found = shutil.which("bash") or shutil.which("bash", path=os.defpath)
    if not found:
        raise Refused("Shell lines run under bash, and it is not on PATH. Install it.", code=Reason.CANNOT_START)
    return found


def run(
    script: str,
    variables: Mapping[str, str],
    arguments: Sequence[str] = (),
    *,
    options: Sequence[str] = (),
    watch_end: bool = False,
    keep_stdout: bool = False,
    keep_stderr: bool = False,
) -> ShellResult:
    """Run a script under strict bash. What is not kept goes to descriptors 1 and 2.

    It has no terminal and no input, so a prompt fails at once.
    """
    start = f"set {' '.join(options)}; " if options else ""
    if not watch_end:
        return _run(start + forgive_sigpipe(script), variables, arguments, keep_stdout, keep_stderr)
    with tempfile.TemporaryFile() as report:
        descriptor = fcntl.fcntl(report, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR)
        try:
            text = f"{END_HANDLER.format(descriptor=descriptor)}; {start}{forgive_sigpipe(mark_ends(script))}"
            done = _run(text, variables, arguments, keep_stdout, keep_stderr, (descriptor,))
            return replace(done, halfway=done.status != 0 and not os.fstat(descriptor).st_size)
        finally:
            os.close(descriptor)


def _run(
    text: str,
    variables: Mapping[str, str],
    arguments: Sequence[str],
    keep_stdout: bool,
    keep_stderr: bool,
    descriptors: Sequence[int] = (),
) -> ShellResult:
    pieces = {f"__NBGATE_{at // _PIECE:04}": text[at : at + _PIECE] for at in range(0, len(text), _PIECE)}
    pipe = watchdog.pipe()
    process = subprocess.Popen(
        [bash(), "-c", watchdog.ANNOUNCE.format(pipe=pipe) + _PROLOGUE, "bash", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if keep_stdout else None,
        stderr=subprocess.PIPE if keep_stderr else None,
        env={**os.environ, **variables, **pieces},
        pass_fds=(pipe, *descriptors),
        start_new_session=True,
    )
    with process:
        try:
            stdout, stderr = _collect(process)
            status = process.wait()
            if not _gone(process, _DETACH_SECONDS):
                print(
                    "nbgate: ended what this command left running. Start a lasting process with setsid.",
                    file=sys.stderr,
                )
                _end(process, signal.SIGTERM)
        except BaseException:
            _end(process, signal.SIGINT)
            raise
        finally:
            watchdog.tell("shell")
    return ShellResult(status if status >= 0 else 128 - status, stdout, stderr)


def _collect(process: "subprocess.Popen[bytes]") -> tuple[str, str]:
    """Read until bash ends. A background child may hold the pipes for longer."""
    kept = {pipe.fileno(): bytearray() for pipe in (process.stdout, process.stderr) if pipe}
    poll, waiting = select.poll(), len(kept)
    for number in kept:
        poll.register(number, select.POLLIN)
    while waiting:
        ended = process.poll() is not None
        for number, _ in poll.poll(0 if ended else 50):
            data = os.read(number, MB)
            kept[number] += data
            if len(kept[number]) > LIMITS.value_bytes:
                raise Refused(
                    f"The captured output passed {LIMITS.value_bytes // MB} MB. Send it to a file.",
                    code=Reason.OUTPUT_TOO_LARGE,
                )
            if not data:
                poll.unregister(number)
                waiting -= 1
        if ended:
            break
    out, err = (
        kept[p.fileno()].decode(errors="surrogateescape") if p else "" for p in (process.stdout, process.stderr)
    )
    return out, err


def _gone(process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        process.poll()
        if not _has_members(process.pid):
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)


def _has_members(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    import psutil  # A container may have no init to reap the dead, and they still answer a signal.

    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def _end(process: "subprocess.Popen[bytes]", first: signal.Signals) -> None:
    """Ask, wait, then kill. A second interrupt skips the wait."""
    try:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, first)
        _gone(process, GRACE_SECONDS)
    finally:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
