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
from nbgate.execution import plug_ins
from nbgate.execution.confinement import programs, shim

# On PYTHONPATH, the folder gives every Python this module. Any other Python than the kernel's only passes over it.
_SITECUSTOMIZE = f"""import os, sys
sys.path[:] = [one for one in sys.path if one != os.path.dirname(__file__)]
if (sys.prefix, sys.hexversion) == {(sys.prefix, sys.hexversion)!a}:
    try:
        from nbgate.execution import script_startup
        script_startup.watch(*LIBRARIES)
    except ImportError:
        pass
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this
"""
PYTHONS = frozenset({"python", "python3", "python{}.{}".format(*sys.version_info), Path(sys.executable).name})
_NAMES_A_PROCESS = r"*/proc/[0-9]*|*/proc\ *|*/proc/\ *"
# A script may have put its own PYTHONPATH in the place of the one that has sitecustomize.
_KEEP_HOOKS = '[[ :$PYTHONPATH: = *:"${0%/*}":* ]] || export PYTHONPATH=${0%/*}${PYTHONPATH:+:$PYTHONPATH}'
_RUN_THE_REAL_ONE = """set -f; IFS=:; folders=($PATH)
for folder in "${{folders[@]}}"; do
    real=${{folder:-.}}/{name}
    [[ -e $folder/{mark} || -d $real || ! -x $real ]] || exec {as_name} "$real" "$@"
done
echo "{name}: command not found" >&2; exit 127
"""


def is_light(name: str) -> bool:
    """Tell whether this program's shim usually runs it at once, without asking the kernel."""
    return name in PYTHONS or name in programs.known().read_processes or name in programs.known().only_if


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
    name, scripts = _scripts(names, tuple(stamps), plug_ins.libraries())
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    with contextlib.suppress(OSError):
        if Path(cache).is_absolute():
            return _made(Path(cache, "nbgate", "shims", name), scripts)
    return _made(spare / ".shims.d" / name, scripts)


@lru_cache(maxsize=16)
def _scripts(
    names: frozenset[str], stamps: tuple[tuple[str, int], ...], libraries: tuple[str, ...]
) -> tuple[str, dict[str, str]]:
    """Return the folder's name, and the text of each shim."""
    installed: set[str] = set()
    for folder, _ in stamps:
        with contextlib.suppress(OSError):
            if not Path(folder, shim.MARK).exists():
                installed |= names.intersection(os.listdir(folder))  # noqa: PTH208
    path = os.pathsep.join(folder for folder, _ in stamps if not Path(folder, shim.MARK).exists())
    installed -= {name for name in installed & PYTHONS if _is_a_script(shutil.which(name, path=path))}
    scripts = {name: _script(name) for name in sorted(installed)}
    scripts["sitecustomize.py"] = f"LIBRARIES = {libraries!a}\n{_SITECUSTOMIZE}"
    return digest("".join(scripts.values()))[:16], scripts


def _is_a_script(path: str | None) -> bool:
    """Tell whether a `python` is itself a shim, such as pyenv's. That may search PATH and come back to ours."""
    with contextlib.suppress(OSError), Path(path or "").open("rb") as file:
        return file.read(2) == b"#!"
    return True


def _script(name: str) -> str:
    ask = f'exec {shlex.join([sys.executable, "-IS", shim.__file__, name])} "$@"'
    if not is_light(name):
        return f"#!/bin/sh\n{ask}\n"
    if name in PYTHONS:
        first, as_name = _KEEP_HOOKS, ""  # Python finds its environment by the path that it was started with.
    else:
        first = f'case " $PWD $* " in {programs.known().only_if.get(name, _NAMES_A_PROCESS)}) {ask};; esac'
        as_name = f"-a {name}"
    # Bash hands on the variables whose names sh would drop. With -p it reads no start-up file.
    bash = shutil.which("bash") or "/bin/bash"
    return f"#!{bash} -p\n{first}\n{_RUN_THE_REAL_ONE.format(name=name, mark=shim.MARK, as_name=as_name)}"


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
