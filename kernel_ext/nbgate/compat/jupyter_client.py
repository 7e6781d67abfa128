"""Which undocumented names of jupyter_client nbgate uses, to hand it a kernel process that has started already."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

from nbgate.compat import require

NEEDS = {
    # `kernel_spec` cannot be set, and would look "python3" up, which may be another interpreter.
    "AsyncKernelManager._kernel_spec": "to run the kernel in its own interpreter",
    "AsyncKernelManager.provisioner": "to use a kernel process that it started early",
    "LocalProvisioner.launch_kernel": "to use a kernel process that it started early",
    "LocalProvisioner.process": "to let jupyter_client watch that process",
    "LocalProvisioner.pid": "to let jupyter_client watch that process",
    "LocalProvisioner.pgid": "to signal and end a kernel's whole process group",
}
CLASSES = SimpleNamespace(AsyncKernelManager=AsyncKernelManager, LocalProvisioner=LocalProvisioner)

Launch = Callable[[Sequence[str], str, Mapping[str, str]], "subprocess.Popen[bytes]"]


def check() -> None:
    """Check that the installed version has all that the runner relies on. Raises Refused."""
    require("jupyter_client", CLASSES, NEEDS)


def launch_with(manager: AsyncKernelManager, launch: Launch) -> None:
    """Make the manager call `launch(arguments, folder, environment)` where it would start a process."""

    class Provisioner(LocalProvisioner):
        async def launch_kernel(self, cmd: list[str], **options: Any) -> KernelConnectionInfo:
            self.process = process = launch(cmd[1:], options["cwd"], options["env"])
            self.pid = self.pgid = process.pid
            return self.connection_info

    manager._kernel_spec = KernelSpec(argv=["prestarted", "-f", "{connection_file}"], language="python")
    manager.provisioner = Provisioner(kernel_spec=manager._kernel_spec, parent=manager)


def process_group(manager: AsyncKernelManager) -> int | None:
    """Return the kernel's process group, or None if it does not run on this machine."""
    return getattr(manager.provisioner, "pgid", None)
