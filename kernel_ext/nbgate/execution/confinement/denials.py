"""Tells from a program's words whether it was confinement that stopped it. Landlock itself says only EACCES."""

import os
import re
from collections.abc import Callable
from pathlib import Path

_DENIED = r"(?:[Pp]ermission denied)"
_QUOTED = r"""['"\u2018`]([^'"\u2018\u2019`]+)['"\u2019`]"""
_FILE = (
    re.compile(rf"{_DENIED}: {_QUOTED}"),  # Python
    re.compile(rf"{_QUOTED}[a-z ]*(?::| \(13:) {_DENIED}"),  # coreutils, nginx
    re.compile(rf"([^\s:]+): {_DENIED}"),  # Shells, Go
)
_NOT_A_WRITE = re.compile(r"\(publickey|\(password|denied, please try|\bexec\b|connect|\.sock\b|pytest.cache")
_OTHERS = {
    re.compile(r"read-only transaction|READ ONLY transaction"): "a write to the database was refused",
    re.compile(r"attempt to write a readonly database"): "a write to the database was refused",
    re.compile(r"\bkill\b.*(Operation|operation) not permitted"): "a signal to another process was refused",
    re.compile(r'"no new privileges" flag is set'): "sudo cannot work where writes are blocked",
    re.compile(r"failed: session is read-only"): "the client refuses the read-only session that it was given",
    re.compile(r"unsupported startup parameter.*options"): "the pooler refuses a read-only session",
}
_LAST_LINES = 40


def find(text: str, is_writable: Callable[[str], bool]) -> str:
    """Return what was stopped, with the program's own line, or "". `is_writable` knows what was left open."""
    for line in reversed(text.splitlines()[-_LAST_LINES:]):
        line = line.strip()[:400]
        what = next((what for pattern, what in _OTHERS.items() if pattern.search(line)), "")
        if not what and (path := _blocked_path(line, is_writable)):
            what = f"a write to {path} was blocked"
        if what:
            return f"{what} ({line})"
    return ""


def _blocked_path(line: str, is_writable: Callable[[str], bool]) -> str:
    """Return the path that the line complains of, if this process could write it and a confined one could not."""
    found = next(filter(None, (pattern.search(line) for pattern in _FILE)), None)
    if not found or _NOT_A_WRITE.search(line):
        return ""
    path = found[1]
    if is_writable(path) or path.startswith("/proc/"):
        return ""
    nearest = next((one for one in (Path(path), *Path(path).absolute().parents) if os.access(one, os.F_OK)), path)
    return path if os.access(nearest, os.W_OK) else ""
