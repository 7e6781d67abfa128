"""Finding the records in a folder. Paths are strings here, since there may be very many."""

# ruff: noqa: PTH112, PTH113, PTH116

import os
from collections.abc import Iterator
from typing import NamedTuple

# Jupyter's earlier saves, and the resource forks that macOS leaves in an archive.
_IGNORED_PREFIXES = (".ipynb_checkpoints", "._")


class Place(NamedTuple):
    """A path that should hold a record."""

    path: str
    problem: str = ""  # Why it is not to be opened.


def places(given: os.PathLike[str]) -> Iterator[Place]:
    """Yield the given file, or every notebook at any depth of the given folder.

    A path that cannot be read is yielded with its problem, since it might hide a notebook.
    """
    top = os.fspath(given)
    if not os.path.isdir(top):
        yield Place(top)
        return
    pending, seen = [top], set[tuple[int, int]]()
    while pending:
        path = pending.pop()
        try:
            if os.path.isdir(path):
                status = os.stat(path)
                if (identity := (status.st_dev, status.st_ino)) not in seen:  # It may be linked twice.
                    seen.add(identity)
                    with os.scandir(path) as entries:
                        pending += sorted((one.path for one in entries if _may_hold_a_record(one)), reverse=True)
            else:
                yield Place(path, "" if os.path.isfile(path) else f"{path} is not a regular file.")
        except OSError as error:
            yield Place(path, f"Cannot read {path}: {error.strerror}.")


def _may_hold_a_record(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(_IGNORED_PREFIXES):
        return False
    try:
        return entry.name.lower().endswith(".ipynb") or entry.is_dir()
    except OSError:  # A link that cannot be followed.
        return True
