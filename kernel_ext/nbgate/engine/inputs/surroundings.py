"""The working folder and the environment, which a step may change for the cells that follow it."""

import ast
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from nbgate.core.code import python
from nbgate.core.errors import Reason, Refused
from nbgate.core.model.records import Move, Progress
from nbgate.runs.vault import Vault

_MAGICS = ("cd", "pushd", "popd", "env", "set_env")
_CALLS = ("chdir", "putenv", "load_dotenv", "environ.update", "environ.setdefault", "environ.pop")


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

    def move_since(self, vault: Vault, run_folder: str, earlier: Move | None) -> Move | None:
        """Return what has changed since, or None. What an `earlier` attempt set may still be set in this kernel."""
        now, environment = current_folder(), dict(os.environ)
        folder = ""
        if now and now != self._folder:  # Where it can be, it is relative, since a resume may run somewhere else.
            start = Path(run_folder).resolve()
            folder = str(now.relative_to(start) if now.is_relative_to(start) else now)
        changed = {name for name, _ in environment.items() ^ self._environment.items()}
        names = sorted(changed | {name for name in (earlier.names if earlier else ()) if name in environment})
        # Any value may be a token that nobody has declared as a secret.
        values = vault.put_tree([environment.get(name) for name in names], secret=True) if names else ""
        return Move(folder, tuple(names), values) if folder or names else None


def repeat(moves: Sequence[Move], vault: Vault, run_folder: str, *, moves_on: bool) -> None:
    """Make these moves again. Raises Refused if the folder is gone, unless a later step `moves_on` from there."""
    for move in moves:
        for name, value in zip(move.names, vault.exact(move.values) if move.values else (), strict=True):
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
    folders = [Path(run_folder, move.folder) for move in moves if move.folder]
    try:
        for folder in folders[-1:]:
            os.chdir(folder)
    except OSError as error:
        if not moves_on:
            message = f"An earlier step moved to {folders[-1]}, which cannot be entered now: {error.strerror}."
            raise Refused(f"{message} Put it back, and resume again.", code=Reason.VARIABLE_LOST) from None


def moved_away(chain: Iterable[Progress]) -> bool:
    """Tell whether a step has changed the folder, so that a resume in the same kernel must first go back."""
    return any(one.move and one.move.folder for one in chain)


def seems_to_move(code: python.Code) -> bool:
    """Tell by its look whether code changes the working folder or the environment."""
    for node in (node for tree in code.trees for node in ast.walk(tree)):
        match node:
            case ast.Expr(value=ast.Call(func=called)) if ast.unparse(called).endswith(_CALLS):
                return True
            case ast.Subscript(value=mapping, ctx=ast.Store() | ast.Del()) if ast.unparse(mapping).endswith("environ"):
                return True
    return any(name in _MAGICS for name, _ in code.magics)


def describe(move: Move) -> str:
    """Say what a step did to its surroundings, without the values."""
    done = [f"moved to {move.folder}"] if move.folder else []
    if move.names:
        done.append(f"changed {', '.join(move.names)} in the environment")
    return " and ".join(done)
