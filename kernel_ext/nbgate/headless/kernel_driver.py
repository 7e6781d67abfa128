"""Feeds a run's cells to a real kernel, through nbclient."""

import asyncio
import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from nbgate import logs
from nbgate.core.errors import BadInput, NbgateError, Reason, Refused
from nbgate.core.runbook.notebook import Notebook, to_document
from nbgate.headless import hangups, kernels
from nbgate.headless.runner import Driver
from nbgate.headless.signals import SignalForwarder
from nbgate.runs.launch import LAUNCH_VARIABLE, REPLY_KEY, ErrorReport, LaunchOptions

_FOLLOW_SECONDS = 0.1
_FEED = "feed"  # In the kernel's private folder, which is removed however the runner ends.


class KernelDriver(Driver):
    """Feeds a run's cells to a real kernel, and passes signals on to it."""

    _kernel: kernels.Kernel
    _signals: SignalForwarder

    async def drive(self, notebook: Notebook, launch: LaunchOptions) -> None:
        name = self.options.kernel or notebook.setting("kernelspec", "name")
        progress = None if self.options.feed else self.options.progress
        with _kernel_log() as (log, relay_log):
            launch = msgspec.structs.replace(launch, log=log, feed=_FEED if progress else self.options.feed)
            variables = {LAUNCH_VARIABLE: msgspec.json.encode(launch).decode(), **self.journal.home.environment}
            async with kernels.started(name, self.opened.folder, variables, self.options.variables) as self._kernel:
                if progress:
                    progress.read_from(Path(self._kernel.manager.connection_file).with_name(_FEED), self.journal.home)
                hangups.disregard()
                self._signals = SignalForwarder()
                with self._signals.forwarding(self._kernel):
                    await self._feed(Notebook(notebook.cells), relay_log)

    async def interrupt(self) -> None:
        await self._kernel.manager.interrupt_kernel()

    async def _feed(self, notebook: Notebook, relay_log: Callable[[], None]) -> None:
        # Imported while the kernel starts.
        import nbformat
        from nbclient import NotebookClient
        from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

        manager, document = self._kernel.manager, to_document(notebook)
        for cell in document["cells"]:
            cell["source"] = "".join(cell["source"])
        client = NotebookClient(
            nbformat.from_dict(document),
            km=manager,
            record_timing=False,
            raise_on_iopub_timeout=False,
            on_cell_error=self._note_error,
        )
        client.reset_execution_trackers()
        client.kc = channels = manager.client()
        channels.allow_stdin = False
        channels.start_channels(stdin=False, hb=False)
        follower = asyncio.ensure_future(self._keep_following(relay_log))
        try:
            await channels.wait_for_ready(timeout=120)
            for index, cell in enumerate(client.nb.cells):
                if self._signals.interrupted:
                    self.error = ErrorReport("KeyboardInterrupt", "Interrupted.")
                    break
                await client.async_execute_cell(cell, index)
        except CellExecutionError:
            pass  # `_note_error` has it.
        except (DeadKernelError, CellTimeoutError, RuntimeError):
            self.error = ErrorReport("DeadKernel", "The kernel died.")
        finally:
            follower.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await follower
            channels.stop_channels()

    def _note_error(self, execute_reply: dict[str, Any], **_: Any) -> None:
        content = execute_reply["content"]
        if REPLY_KEY in content:
            self.error = msgspec.convert(content[REPLY_KEY], ErrorReport)
        else:
            self.error = ErrorReport(content.get("ename", ""), content.get("evalue", ""))

    async def _keep_following(self, relay_log: Callable[[], None]) -> None:
        while True:
            await asyncio.sleep(_FOLLOW_SECONDS)
            relay_log()
            await self.follow()
            if self.options.progress:
                self.options.progress.tick()

    def why_not_opened(self) -> NbgateError:
        error = self.error or ErrorReport("", "")
        if known := error.as_error():
            return known
        if error.name == "KeyboardInterrupt":
            return Refused(error.reason, code=Reason.INTERRUPTED)
        if error.name == "ModuleNotFoundError":
            return BadInput(
                f"The kernel cannot load the runbook's extensions: {error.reason}. Install it there, or add -k python3."
            )
        return NbgateError(f"{super().why_not_opened()}\n{self._kernel.log[-2000:]}".strip())


@contextlib.contextmanager
def _kernel_log() -> Iterator[tuple[str, Callable[[], None]]]:
    """Yield the file for the kernel's log, or "", and a function that passes its new lines on.

    The kernel does not share this process's standard error, so a log for that goes by way of a temporary file.
    """
    if logs.destination() != logs.STANDARD_ERROR:
        yield logs.destination(), lambda: None
        return
    with tempfile.NamedTemporaryFile("r", prefix="nbgate-", suffix=".log", encoding="utf-8", errors="replace") as file:

        def relay() -> None:
            print(file.read(), end="", file=sys.stderr, flush=True)

        try:
            yield file.name, relay
        finally:
            relay()
