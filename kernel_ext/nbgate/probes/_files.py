"""Probes for files and folders. Times are left out, so that a restored file equals its baseline."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from nbgate.probes._errors import ProbeError, reading


def file(path: str | Path, *, content: bool = True, missing_ok: bool = False) -> dict[str, Any]:
    """Return a file's `type`, `mode`, `owner`, `sha256` and `content`, which is text if it is UTF-8 and else bytes.

    A symbolic link is followed, and adds `link`. With `missing_ok`, a name that its folder does not hold gives
    `{"type": "missing"}`; a folder that is missing or unreadable still raises.
    """
    path = Path(path).expanduser()
    with reading(path, OSError):
        if missing_ok and not os.path.lexists(path) and path.name not in (one.name for one in path.parent.iterdir()):
            return {"type": "missing"}
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):
            raise ProbeError(f"{path} is not a regular file. For a folder, use probes.tree.")
        link = {"link": str(path.readlink())} if path.is_symlink() else {}
        return entry(path, found, content=content) | link


def tree(folder: str | Path, *, content: bool = False, exclude: Iterable[str | Path] = ()) -> dict[str, dict[str, Any]]:
    """Describe a folder, as ".", and all that it holds, by relative path. Links inside it are not followed.

    In `exclude`, a text is a glob for a name or a relative path, and a Path is that file or folder.
    """
    root = Path(folder).expanduser()
    left_out = [exclude] if isinstance(exclude, str) else list(exclude)
    globs = [one for one in left_out if isinstance(one, str)]
    paths = {one.expanduser().resolve() for one in left_out if isinstance(one, Path)}

    def below(parent: Path) -> Iterator[tuple[str, dict[str, Any]]]:
        for path in sorted(parent.iterdir()):
            name = path.relative_to(root).as_posix()
            if path in paths or any(fnmatchcase(name, glob) or fnmatchcase(path.name, glob) for glob in globs):
                continue
            found = path.lstat()
            yield name, entry(path, found, content=content)
            if stat.S_ISDIR(found.st_mode):
                yield from below(path)

    with reading(root, OSError):
        root = root.resolve()
        return {".": entry(root, root.stat(), content=False), **dict(below(root))}


def entry(path: Path, found: os.stat_result, *, content: bool) -> dict[str, Any]:
    """Describe one file, folder or link, given the result of its `stat`."""
    if stat.S_ISLNK(found.st_mode):
        return {"type": "link", "link": str(path.readlink())}
    access = {"mode": f"{stat.S_IMODE(found.st_mode):04o}", "owner": f"{found.st_uid}:{found.st_gid}"}
    if not stat.S_ISREG(found.st_mode):
        return {"type": "folder" if stat.S_ISDIR(found.st_mode) else "special", **access}
    if not content:
        with path.open("rb") as opened:
            return {"type": "file", **access, "sha256": hashlib.file_digest(opened, "sha256").hexdigest()}
    data = path.read_bytes()
    return {"type": "file", **access, "sha256": hashlib.sha256(data).hexdigest(), "content": _text_if_possible(data)}


def _text_if_possible(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
