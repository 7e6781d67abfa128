"""Reads that Landlock would spoil in a confined Python, and for which it asks the kernel.

Landlock hides other processes' entries in /proc, which libraries such as psutil pass over in silence. It also keeps
SQLite from making the two files that a reader of a write-ahead log needs.
"""

import os
import sys
from functools import cache, wraps
from typing import Any

_HIDDEN = ("fd", "fdinfo", "exe", "cwd", "root", "environ", "maps", "smaps", "smaps_rollup", "numa_maps", "io", "ns")


@cache
def watch() -> None:
    """Look out for such reads from now on."""
    plain = os.readlink

    @wraps(plain)
    def readlink(path: Any, **options: Any) -> Any:
        try:
            return plain(path, **options)
        except PermissionError:
            if not (_is_hidden(path) and (target := _ask("readlink", path).get("target"))):
                raise
            return os.fsencode(str(target)) if isinstance(path, bytes) else target

    readlink.__module__ = "os"  # Pickle finds a function by this.
    os.readlink = readlink
    os.supports_dir_fd.add(readlink)
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "sqlite3.connect":
        path = os.fsdecode(arguments[0])
        path = path.removeprefix("file:").partition("?")[0] if path.startswith("file:") else path
        if os.path.isfile(path):  # noqa: PTH113
            _ask("sqlite", path)
    elif event in ("open", "os.listdir", "os.scandir") and _is_hidden(arguments[0]):
        lists_numbers = os.fsdecode(arguments[0]).rstrip("/").endswith("/fd")  # Only their targets are hidden.
        if not lists_numbers and (refusal := _ask("open", arguments[0]).get("refused")):
            raise PermissionError(refusal)


def _is_hidden(path: object) -> bool:
    """Tell whether the path is in /proc, and belongs to a process that this one may not look into."""
    if not isinstance(path, str | bytes | os.PathLike) or not os.fsdecode(path).startswith("/proc/"):
        return False
    pid, *rest = os.fsdecode(path).split("/")[2:]
    if not pid.isdigit() or set(_HIDDEN).isdisjoint(rest):
        return False
    try:
        os.stat(f"/proc/{pid}/cwd")  # noqa: PTH116
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _ask(what: str, path: Any) -> dict[str, object]:
    from nbgate.execution.confinement import shim

    cell, _, address = os.environ.get(shim.BROKER, "").partition(":")
    try:
        return shim.ask(address, (cell, {what: os.path.abspath(os.fsdecode(path))}))  # noqa: PTH100
    except (OSError, EOFError):
        return {}
