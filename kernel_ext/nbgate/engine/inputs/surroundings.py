"""The working folder and the environment. A step may change them for the cells that follow it in the same kernel.

They are not restored in another kernel, where the operator may have set a new token or PATH on purpose. So the approver
is told what differs.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nbgate.core.model.records import Move, Progress
from nbgate.runs.home import Home


def current_folder() -> Path | None:
    """Return the working folder, or None if a step has removed it."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return None


class Before:
    """The surroundings as they are just before a step."""

    def __init__(self) -> None:
        self._folder, self._environment = current_folder(), dict(os.environ)

    def move_since(self, home: Home) -> Move | None:
        """Return what has changed since, or None."""
        folder = _shown_folder(home) if current_folder() != self._folder else ""
        names = sorted({name for name, _ in os.environ.items() ^ self._environment.items()})
        environment = {home.masker.mask_name(name): _digest(home, name) for name in names}
        return Move(folder, environment, _key_check(home)) if folder or environment else None


def _shown_folder(home: Home) -> str:
    return home.masker.mask_name(str(current_folder() or ""))


def _digest(home: Home, name: str) -> str:
    """Return a variable's keyed digest, since any value may be a token, or "" if it is not set."""
    return home.vault.keyed_digest(os.environ[name])[:16] if name in os.environ else ""


def _key_check(home: Home) -> str:
    return home.vault.keyed_digest("")[:8]


class Difference(NamedTuple):
    """One thing that is not as a step left it, in two sentences."""

    done: str  # What the step did.
    here: str


def missing(steps: Iterable[Progress], home: Home) -> dict[str, Difference]:
    """Return what these steps, in this order, left otherwise than it is now: by variable, or by "." for the folder."""
    found: dict[str, Difference | None] = {}
    for step, move in ((one.step, one.move) for one in steps if one.move):
        if move.folder:
            here = _shown_folder(home)
            moved = Difference(f"Step {step} moved to {move.folder}.", f"This kernel is in {here}.")
            found["."] = None if move.folder == here else moved
        other = "has another value" if move.key == _key_check(home) else "is set, and this runner cannot compare it"
        for name, left in move.environment.items():
            now = _digest(home, name)
            did, state = "set" if left else "removed", other if left else "is set"
            changed = Difference(f"Step {step} {did} {name}.", f"Here it {state if now else 'is not set'}.")
            found[name] = None if now == left else changed
    return {subject: difference for subject, difference in found.items() if difference}
