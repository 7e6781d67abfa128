"""Starting a kernel for a headless run."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from jupyter_client.kernelspec import KernelSpec, NoSuchKernel
from jupyter_client.manager import AsyncKernelManager

from nbgate.core.errors import BadInput

_OWN_NAMES = ("", "python", "python3")
# The first names another notebook. Given the second, ipykernel stops capturing file descriptors.
_NOT_INHERITED = ("JPY_SESSION_NAME", "PYTEST_CURRENT_TEST")


async def start_kernel(name: str, folder: Path, sockets: Path, variables: Mapping[str, str]) -> AsyncKernelManager:
    """The default kernel is this interpreter, where nbgate is known to be installed.

    Kernels that start side by side race for TCP ports, so this one uses sockets in a private folder.
    """
    manager = AsyncKernelManager(
        kernel_name=name or "python3",
        transport="ipc",
        ip=str(sockets / "k"),
        connection_file=str(sockets / "kernel.json"),
    )
    if name in _OWN_NAMES:
        argv = [sys.executable, "-Xfrozen_modules=off", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        manager._kernel_spec = KernelSpec(argv=argv, language="python", display_name="Python 3")
    try:
        spec = manager.kernel_spec
    except NoSuchKernel:
        raise BadInput(f"There is no kernel named {name}. To use nbgate's own Python, add: -k python3") from None
    if spec is None or spec.language.lower() != "python":
        raise BadInput(f"The kernel {name} does not run Python, and nbgate runs only Python.")
    environment = {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED}
    with (sockets / "log").open("wb") as log:
        await manager.start_kernel(
            cwd=str(folder),
            env=environment | dict(variables),
            stdout=log,
            stderr=subprocess.STDOUT,
            extra_arguments=["--HistoryManager.enabled=False"],
        )
    return manager
