"""`nbgate rollback` as a child process, for a kernel or a server that shows it from the ledger.

It runs in a fresh kernel of its own, so that nothing which is left in the notebook's can affect it.
"""

import json
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from nbgate.runs import lifecycle
from nbgate.runs.home import Home
from nbgate.runs.openings import Context


@dataclass(frozen=True)
class Rollback:
    """The rollback of the chain `root`, as a person asks for it.

    What `context` leaves out, such as the ticket, is the chain's own.
    """

    home: Home
    root: str
    context: Context
    step: str = ""
    amend: bool = False
    conditional: bool = False
    python: str = ""  # That of the notebook's kernel, where another process asks.

    def command(self, run_id: str, *, wait: bool, feed: Path | None = None) -> list[str]:
        """Return the command line. With `wait`, it waits for a decision for as long as this process lives."""
        python = self.python or sys.executable
        words = [python, "-P", "-m", "nbgate", "rollback", self.root, "--json", "--run-id", run_id]
        words += self.context.arguments
        if self.step:
            words += ["--step", self.step]
        if self.amend:
            words.append("--amend")
        if self.conditional:
            words.append("--conditional")
        if feed:
            words += ["--feed", str(feed)]
        if wait:
            words += ["--wait", "24h", "--ask-again", "--tied"]
        return words


@dataclass(frozen=True)
class RollbackResult:
    """What the command answered. `reason` is why the rollback is not done, or ""."""

    reason: str
    notebook: str = ""
    ways_on: tuple[str, ...] = ()


class RollbackProcess:
    """Starts a rollback, which records itself as the run `run_id`. Raises OSError.

    That run does not exist at first, and never does if the command refuses to open it. Call `finish` once.
    """

    def __init__(self, rollback: Rollback, *, wait: bool = True, feed: Path | None = None, run_id: str = "") -> None:
        home, self.run_id = rollback.home, run_id or lifecycle.new_run_id()
        self._answer = tempfile.TemporaryFile()  # noqa: SIM115 - `finish` closes it.
        try:
            self._process = subprocess.Popen(
                rollback.command(self.run_id, wait=wait, feed=feed),
                stdin=subprocess.DEVNULL,
                stdout=self._answer,
                stderr=subprocess.DEVNULL,
                cwd=home.folder if home.folder.is_dir() else None,  # From there it finds the same policy, or none.
                env={**home.variables, **home.environment},
                start_new_session=True,
            )
        except OSError:
            self._answer.close()
            raise

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def interrupt(self) -> None:
        """Do what Ctrl-C does: end a wait, or cut a running step off."""
        self._process.send_signal(signal.SIGINT)

    def finish(self) -> RollbackResult:
        """Wait for the command to end, and return its answer."""
        failed = self._process.wait() != 0
        with self._answer as file:
            file.seek(0)
            try:
                answer = json.load(file)
            except ValueError:
                answer = {}
        reason = (answer.get("reason") or "The rollback ended without an answer.") if failed else ""
        return RollbackResult(reason, answer.get("notebook") or "", tuple(answer.get("next", ())))
