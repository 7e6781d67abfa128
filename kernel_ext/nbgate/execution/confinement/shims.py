"""The folder of shims that goes in front of PATH. Each starts shim.py under a client's name."""

import contextlib
import os
import shlex
import shutil
import sys
import tempfile
from functools import lru_cache
from pathlib import Path

from nbgate.core.canonical import digest
from nbgate.execution.confinement import shim

# On PYTHONPATH, the folder gives every Python this module. Any other Python than the kernel's only passes over it.
_SITECUSTOMIZE = f"""import os, sys
sys.path[:] = [one for one in sys.path if one != os.path.dirname(__file__)]
if (sys.prefix, sys.hexversion) == {(sys.prefix, sys.hexversion)!a}:
    try:
        from nbgate.execution import script_startup
        script_startup.watch()
    except ImportError:
        pass
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this
"""


def folder_for(names: frozenset[str], path: str, spare: Path) -> Path:
    """Return a folder with a shim for each of these programs that is on `path`, so that a missing one stays missing.

    A script may print where it found a program, and a new place would be drift. So the folder is in the user's
    cache, under a name that its content decides. Only if that cannot be written is it under `spare`.
    """
    stamps = []
    for one in path.split(os.pathsep):
        with contextlib.suppress(OSError):
            if os.path.isabs(one):  # noqa: PTH117
                stamps.append((one, os.stat(one).st_mtime_ns))  # noqa: PTH116
    name, scripts = _scripts(names, tuple(stamps))
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    with contextlib.suppress(OSError):
        if Path(cache).is_absolute():
            return _made(Path(cache, "nbgate", "shims", name), scripts)
    return _made(spare / ".shims.d" / name, scripts)


@lru_cache(maxsize=16)
def _scripts(names: frozenset[str], stamps: tuple[tuple[str, int], ...]) -> tuple[str, dict[str, str]]:
    """Return the folder's name, and the text of each shim."""
    installed: set[str] = set()
    for folder, _ in stamps:
        with contextlib.suppress(OSError):
            if not Path(folder, shim.MARK).exists():
                installed |= names.intersection(os.listdir(folder))  # noqa: PTH208
    scripts = {name: _script(name) for name in sorted(installed)} | {"sitecustomize.py": _SITECUSTOMIZE}
    return digest("".join(scripts.values()))[:16], scripts


def _script(name: str) -> str:
    return f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", shim.__file__, name])} "$@"\n'


def _made(folder: Path, scripts: dict[str, str]) -> Path:
    """Make the folder, if it is missing. It appears whole, since other kernels share it."""
    if not (folder / shim.MARK).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        for name, text in (scripts | {shim.MARK: ""}).items():
            (draft / name).write_text(text)
            (draft / name).chmod(0o700)
        try:
            draft.rename(folder)
        except OSError:
            shutil.rmtree(draft)
    if not os.access(folder / shim.MARK, os.X_OK):
        raise PermissionError(f"no program can be started from {folder}")
    return folder
