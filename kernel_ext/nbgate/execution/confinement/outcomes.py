"""What to tell the operator when confinement is behind the way in which a cell has ended."""

import subprocess
import sys

from nbgate.execution.confinement import denials
from nbgate.execution.confinement.cell import ConfinedCell, survivors


def refusal(cell: ConfinedCell, error: Exception | None, stderr: str) -> str:
    """Return the refusal that a read-only cell's error really is, or "".

    A program that went on after a denial may have wanted only a log or a cache, so that cell just gets a note.
    """
    if not cell.has_confined or getattr(error, "never_started", False):
        return ""
    denial = denials.find(_complaints(error, stderr), cell.permissions.is_free)
    ways_on = cell.permissions.ways_on()
    if denial and error is None:
        print(f"nbgate: this cell is read-only, so {denial}. The program went on. {ways_on}", file=sys.stderr)
    return f"This cell is read-only, so {denial}. {ways_on}" if denial and error else ""


def point_at_survivors(error: Exception, stderr: str) -> None:
    """Say why a step was denied something, if it may have used a process that a read-only cell started."""
    by_a_fork = isinstance(error, PermissionError) and "--read-only" in str(error)  # It still has that cell's guard.
    if (pids := survivors()) and (by_a_fork or denials.find(_complaints(error, stderr), lambda _: False)):
        error.add_note(
            f"A read-only cell started processes that still run ({', '.join(map(str, pids))}), such as a pool's. "
            "They can never write. If the step used them, start them in the step."
        )


def _complaints(error: Exception | None, stderr: str) -> str:
    """Return the text in which a program may have said that it was blocked."""
    captured = [error.stdout, error.stderr] if isinstance(error, subprocess.CalledProcessError) else []
    said = [text.decode(errors="replace") if isinstance(text, bytes) else text for text in captured if text]
    return "\n".join([stderr, *said, str(error or "")])
