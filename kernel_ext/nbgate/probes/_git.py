"""Probes for a Git working copy, and for what a remote holds."""

import os
from pathlib import Path
from typing import Any

from nbgate.probes._commands import command
from nbgate.probes._errors import ProbeError, reading
from nbgate.probes._files import entry

# Without the first, `git status` rewrites the index and may get in the way of another Git.
_GIT_ENV = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}


def git(folder: str | Path = ".") -> dict[str, Any]:
    """Return a working copy's `branch`, `head`, `tags`, `changed` and `untracked`.

    `branch` is None if detached, and `head` is None before the first commit. `changed` has each tracked path's
    two-letter status and present digest, so a second edit shows too.
    """
    top = Path(_git(folder, "rev-parse", "--show-toplevel"))
    status = _git(top, "status", "--porcelain=v1", "-z", "--no-renames", "--untracked-files=all")
    paths = [(line[:2], line[3:]) for line in status.split("\0") if line]
    tags = _git(top, "for-each-ref", "--format=%(objectname)%09%(refname:lstrip=2)", "refs/tags")
    return {
        "branch": _git(top, "branch", "--show-current") or None,
        "head": _git(top, "rev-parse", "--quiet", "--verify", "HEAD", ok_exit=(0, 1)) or None,
        "tags": _parse_refs(tags),
        "changed": {path: {"status": code, "sha256": _digest(top / path)} for code, path in paths if code != "??"},
        "untracked": [path for code, path in paths if code == "??"],
    }


def git_remote(remote: str = "origin", *refs: str, folder: str | Path = ".") -> dict[str, str]:
    """Ask a remote for its object ids, by full ref name: `git_remote("origin", "refs/heads/main")`.

    `refs` are patterns as for `git ls-remote`. An annotated tag's commit is a ref of its own, `NAME^{}`.
    """
    if remote.startswith("-"):
        raise ProbeError(f"{remote!r} is not a remote's name or address.")
    return _parse_refs(_git(folder, "ls-remote", remote, *refs))


def _git(folder: str | Path, *words: str, ok_exit: tuple[int, ...] = (0,)) -> str:
    return command(["git", *words], cwd=Path(folder).expanduser(), env=_GIT_ENV, ok_exit=ok_exit)


def _parse_refs(listing: str) -> dict[str, str]:
    return {name: target for target, name in (line.split("\t") for line in listing.split("\n") if line)}


def _digest(path: Path) -> str | None:
    with reading(path, OSError):
        return entry(path, path.lstat(), content=False).get("sha256") if os.path.lexists(path) else None
