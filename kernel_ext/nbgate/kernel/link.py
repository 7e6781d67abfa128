"""The kernel's end of the link to the JupyterLab extension."""

from pathlib import Path

from ipykernel.connect import get_connection_file

from nbgate.runs.kernel_link import FromServer, KernelLink


def own_link() -> KernelLink:
    """Return the link of the kernel that this code runs in."""
    return KernelLink(Path(get_connection_file()))


def from_server() -> FromServer:
    """Return what the extension says now. With no extension it is empty."""
    return own_link().read(FromServer)
