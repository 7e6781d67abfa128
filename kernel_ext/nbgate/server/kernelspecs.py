"""What a notebook's kernel starts with: its environment and its Python, also while it has no kernel."""

import contextlib
import os
from pathlib import Path
from string import Template

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager

from nbgate.server.place import saved_notebook


def of_notebook(path: Path, manager: KernelSpecManager) -> KernelSpec | None:
    """Return the kernelspec that the saved notebook names, if it is installed."""
    with contextlib.suppress(OSError, KeyError, ValueError):
        if path.is_file() and (name := saved_notebook(path).setting("kernelspec", "name")):
            return manager.get_kernel_spec(name)
    return None


def variables(spec: KernelSpec | None) -> dict[str, str]:
    """Return the server's environment with the kernelspec's over it. `${NAME}` is filled in, as Jupyter does it."""
    own = spec.env if spec else {}
    return {**os.environ, **{name: Template(str(value)).safe_substitute(os.environ) for name, value in own.items()}}


def python(spec: KernelSpec | None) -> str:
    """Return the Python that the kernelspec names by its path, or "". Jupyter takes a bare `python` for its own."""
    program = Path(spec.argv[0] if spec and spec.argv else "")
    return str(program) if program.is_absolute() and program.name.startswith("python") else ""
