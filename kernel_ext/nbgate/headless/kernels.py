"""A kernel for one headless run."""

import contextlib
import logging
import os
import shutil
import signal
import subprocess
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass

from jupyter_client.kernelspec import NoSuchKernel
from jupyter_client.manager import AsyncKernelManager

from nbgate.compat import jupyter_client as client_compat
from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.core.wording import NextCommand
from nbgate.headless import prestart
from nbgate.headless.prestart import tethered
from nbgate.runs import suspension

_OWN_NAMES = ("", "python", "python3")
_EXIT_POLL_SECONDS = 0.005
_log = logging.getLogger(__name__)


@dataclass
class Kernel:
    """A kernel that nbgate has started."""

    manager: AsyncKernelManager
    log: str = ""  # What the process printed, once it has ended.


@contextlib.asynccontextmanager
async def started(
    name: str, folder: str, variables: Mapping[str, str], from_the_start: Mapping[str, str]
) -> AsyncIterator[Kernel]:
    """Run a kernel for the length of the block, in `folder`.

    The default kernel is this interpreter, where nbgate is known to be installed. `from_the_start` are the
    variables that the interpreter must have as it starts.
    """
    client_compat.check()
    with _starting():
        own = prestart.take(from_the_start) if name in _OWN_NAMES else None
        prestart.discard_unused()
        sockets = own.sockets if own else prestart.socket_folder()
    manager = AsyncKernelManager(
        kernel_name=name or "python3", transport="ipc", ip=str(sockets / "k"), connection_file=str(sockets / "k.json")
    )
    kernel, held = Kernel(manager), contextlib.ExitStack()
    try:
        if own:
            client_compat.launch_with(manager, own.start)
        _require_python(manager, name)
        with _starting(), (sockets / "log").open("ab") as log:
            await manager.start_kernel(
                cwd=folder,
                env=prestart.environment({**from_the_start, **variables, **suspension.for_a_kernel()}),
                stdout=log,
                stderr=subprocess.STDOUT,
                extra_arguments=["--HistoryManager.enabled=False"],
            )
        _log.debug("kernel %s started in %s", name or "python3", folder)
        # The whole group, since a kernelspec may start a wrapper such as `conda run`.
        group = None if own else client_compat.process_group(manager)
        try:
            if group:
                held.enter_context(tethered(-group, sockets))
            yield kernel
        finally:
            if group and not await manager.is_alive():  # Its own watchdog knows only a group that it leads.
                with contextlib.suppress(OSError):
                    os.killpg(group, signal.SIGKILL)
            await manager.request_shutdown()
            await manager.finish_shutdown(pollinterval=_EXIT_POLL_SECONDS)
            await manager.cleanup_resources()
            with contextlib.suppress(OSError):
                kernel.log = (sockets / "log").read_text(errors="replace").strip()
    finally:
        held.close()
        if own:
            own.discard()
        shutil.rmtree(sockets, ignore_errors=True)


@contextlib.contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refused(
            f"The kernel cannot be started: {error}. Nothing ran.",
            "see whether the temporary folder is full or read-only",
            NextCommand("doctor"),
            code=Reason.CANNOT_START,
        ) from None


def _require_python(manager: AsyncKernelManager, name: str) -> None:
    try:
        spec = manager.kernel_spec
    except NoSuchKernel:
        raise BadInput(f"There is no kernel named {name}. To use nbgate's own Python, add: -k python3") from None
    if spec is None or spec.language.lower() != "python":
        raise BadInput(f"The kernel {name} does not run Python, and nbgate runs only Python.")
