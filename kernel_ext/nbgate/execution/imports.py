"""Which Python files are the runbook's own, and what each held when this process imported it."""

import contextlib
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import nbgate
import nbgate_widgets

_NOT_LOCAL = tuple(
    f"{folder}/"
    for folder in (sysconfig.get_path("stdlib"), Path(nbgate.__file__).parent, Path(nbgate_widgets.__file__).parent)
)
_imported: dict[str, bytes] = {}


def is_local(file_name: str) -> bool:
    """Tell whether a file or folder belongs neither to Python, nor to nbgate, nor to an installed distribution."""
    path = f"{file_name}/"
    return not (path.startswith(_NOT_LOCAL) or "/site-packages/" in path or "/dist-packages/" in path)


@cache
def watch() -> None:
    """Keep each local file's content as it is imported from now on. The file may be edited afterwards."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and isinstance(code := arguments[0], CodeType) and code.co_name == "<module>":
            name = code.co_filename
            if name.endswith(".py") and is_local(name):
                with contextlib.suppress(OSError):
                    _imported[name] = Path(name).read_bytes()

    sys.addaudithook(hook)


def as_imported(path: Path) -> bytes | None:
    """Return what a file held when it was last imported, or None if that has not happened since `watch`."""
    return _imported.get(str(path))
