"""`authority.workspace`: the run keeps off uncommitted work, and leaves no whitespace errors behind."""

import os
import subprocess
from collections.abc import Sequence

from nbgate.core.model.records import Result, Role
from nbgate.core.runbook.program import WORKSPACE_CHECK
from nbgate.core.values.text import clip

_NO_GIT = 127
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


def _git(*arguments: str) -> tuple[int, str]:
    """Run git. Returns its status and all its output, to which a failure adds its standard error."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=300
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return _NO_GIT, f"git could not run: {error}"
    output = done.stdout + done.stderr if done.returncode else done.stdout
    return done.returncode, os.fsdecode(output).rstrip("\n")


def check_clean(cell: int, paths: Sequence[str]) -> Result:
    """Check that the paths hold no uncommitted work. The result's output is the commit that the close compares with."""
    status, dirty = _git("status", "--porcelain", "--untracked-files=all", "--", *paths)
    if status or dirty:
        problem = "The workspace cannot be checked" if status else "The workspace overlaps uncommitted work"
        detail = f"{problem}:\n{clip(dirty)}\nCommit or stash it first"
        return Result(cell, Role.HEALTH, WORKSPACE_CHECK, passed=False, detail=detail)
    unborn, head = _git("rev-parse", "--verify", "HEAD")
    return Result(cell, Role.HEALTH, WORKSPACE_CHECK, passed=True, output=_EMPTY_TREE if unborn else head)


def check_tidy(cell: int, paths: Sequence[str], start: Result | None) -> Result:
    """Check that what has changed or been added since `start` has no whitespace errors."""
    status, found = _git("diff", "--check", start.output if start else "HEAD", "--", *paths)
    if status == 0:  # Git's diff leaves out the files that the run has added.
        status, found = _check_added(paths)
    detail = f"git diff --check: {clip(found)}" if status or found else ""
    missing = "git" if status == _NO_GIT else ""
    return Result(cell, Role.HEALTH, WORKSPACE_CHECK, passed=not detail, detail=detail, missing=missing)


def _check_added(paths: Sequence[str]) -> tuple[int, str]:
    status, listing = _git("ls-files", "-z", "--others", "--exclude-standard", "--", *paths)
    if status:
        return status, listing
    # A name that ends in a slash is a repository of its own, whose files are not this one's to judge.
    added = [name for name in listing.split("\0") if name and not name.endswith("/")]
    findings = (_git("diff", "--check", "--no-index", "--", os.devnull, name)[1] for name in added)
    return 0, "\n".join(filter(None, findings))
