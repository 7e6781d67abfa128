"""A small process that fetches a secret, holds it while a step runs, and revokes it.

It has a session of its own, and waits on a pipe from the kernel. So it also revokes when the kernel is killed.
"""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from nbgate.execution.processes import bash

# The commands come in the environment, which other users cannot read. What they say on standard error is dropped,
# since nothing could mask a secret in it. A fetch that has failed and printed nothing leaves nothing to revoke.
_SCRIPT = r"""
fetch=$__NBGATE_FETCH revoke=$__NBGATE_REVOKE receipt=$1; unset __NBGATE_FETCH __NBGATE_REVOKE
run() (set -euo pipefail; shopt -s inherit_errexit || true; eval "$1") </dev/null
secret=$(run "$fetch"); status=$?
(printf '%s %s' "$status" "$secret"); exec >/dev/null
read -r _
ended=none
if [[ $status = 0 || -n $secret ]]; then
    export NBGATE_SECRET=$secret; run "$revoke"; ended=$?
fi
[ -z "$receipt" ] || echo "$ended" > "$receipt"
[ "$ended" = none ] || exit "$ended"
"""


class Keeper:
    """One secret's keeper. When it has ended, `receipt` holds the status of `revoke`, or `none`."""

    def __init__(self, fetch: str, revoke: str, variables: Mapping[str, str], receipt: Path | None) -> None:
        self._process = subprocess.Popen(
            [bash(), "-c", _SCRIPT, "nbgate-keeper", str(receipt or "")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env={**os.environ, **variables, "__NBGATE_FETCH": fetch, "__NBGATE_REVOKE": revoke},
            start_new_session=True,
        )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._to, self._from, self._answer = self._process.stdin, self._process.stdout, b""
        os.set_blocking(self._from.fileno(), False)

    def fetched(self) -> tuple[int, str] | None:
        """Return the status of the fetch and what it printed, or None while it is still at work."""
        while data := self._from.read():
            self._answer += data
        if data is None:
            return None
        status, _, secret = os.fsdecode(self._answer).partition(" ")
        return int(status or 1), secret.rstrip("\r\n")

    def release(self) -> None:
        """Tell it to revoke the secret. A line says so, since a fork of the kernel may hold the pipe open."""
        with contextlib.suppress(OSError), self._from, self._to:
            self._to.write(b"\n")

    @property
    def status(self) -> int | None:
        """The status of `revoke`, or None until that has ended."""
        return self._process.poll()

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
