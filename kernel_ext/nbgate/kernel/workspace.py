"""`authority.workspace`: the run keeps off uncommitted work, and leaves no whitespace errors behind."""

import subprocess
from collections.abc import Sequence

from nbgate.core.model.records import Result, Role
from nbgate.core.runbook.program import WORKSPACE_CHECK
from nbgate.core.values.text import clip

_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


def _git(*arguments: str) -> tuple[int, str]:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return 127, f"git could not run: {error}"
    return done.returncode, clip((done.stdout + done.stderr * bool(done.returncode)).rstrip())


def before(cell: int, paths: Sequence[str]) -> Result:
    """Its output is the commit that the close compares with."""
    status, dirty = _git("status", "--porcelain", "--untracked-files=all", "--", *paths)
    if status or dirty:
        problem = "The workspace cannot be checked" if status else "The workspace overlaps uncommitted work"
        return Result(cell, Role.HEALTH, WORKSPACE_CHECK, False, f"{problem}:\n{dirty}\nCommit or stash it first")
    unborn, head = _git("rev-parse", "--verify", "HEAD")
    return Result(cell, Role.HEALTH, WORKSPACE_CHECK, True, output=_EMPTY_TREE if unborn else head)


def after(cell: int, paths: Sequence[str], start: Result | None) -> Result:
    status, found = _git("diff", "--check", start.output if start else "HEAD", "--", *paths)
    if status == 0:  # Git's diff leaves out the files that the run has added.
        for added in filter(
            None, _git("ls-files", "-z", "--others", "--exclude-standard", "--", *paths)[1].split("\0")
        ):
            found += _git("diff", "--check", "--no-index", "--", "/dev/null", added)[1]
    detail = f"git diff --check: {found}" if status or found else ""
    return Result(cell, Role.HEALTH, WORKSPACE_CHECK, not detail, detail, missing="git" if status == 127 else "")
