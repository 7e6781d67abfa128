"""Drives one run through nbclient. The kernel's gate makes every decision; this only feeds it cells."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from nbgate.core.canonical import canonical
from nbgate.core.errors import BadInput, LedgerError, LedgerLost, NbgateError, Refused
from nbgate.core.model.events import Opened
from nbgate.core.model.records import Role
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.run.machine import Run
from nbgate.core.runbook import program
from nbgate.core.runbook.build import build_plan
from nbgate.core.runbook.notebook import Notebook, to_document
from nbgate.core.wording import NextCommand
from nbgate.headless import kernels
from nbgate.runs import lifecycle, seals
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.openings import HANDOFF_VARIABLE, LaunchOptions

_FOLLOW_SECONDS = 0.1
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)  # The last is left alone under nohup.
_FOREVER = 1e9


@dataclass(frozen=True)
class Options:
    plan_only: bool = False
    wait: float = 0
    ask_again: bool = False
    kernel: str = ""
    run_id: str = ""
    fail: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)  # For the kernel's environment.
    # Called whenever the journal has grown.
    on_progress: Callable[[Run], None] = lambda _: None
    # Puts an open request to a person, and returns False if they leave it undecided.
    ask: Callable[[Grant], Awaitable[bool]] | None = None
    # Tells whether whoever wanted this run has gone, in which case a wait for approval ends.
    abandoned: Callable[[], bool] = bool


@dataclass(frozen=True)
class Finished:
    run: Run
    sealed: seals.Sealed


def execute(home: Home, opened: Opened, options: Options) -> Finished:
    """Raises NbgateError if no run could be opened."""
    if not Path(opened.folder).is_dir():
        raise BadInput(f"The working folder {opened.folder} does not exist.")
    journal = RunJournal(home, options.run_id or lifecycle.new_run_id())
    _ = home.key
    driver = _Driver(journal, opened, options)
    if not _in_a_loop():
        asyncio.run(driver.drive())
    else:  # papermill was called from a notebook, whose loop is busy with that cell.
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, driver.drive()).result()
    try:
        return _conclude(journal, driver)
    except LedgerError as error:
        if driver.error[0] == "LedgerLost":
            told = driver.error[1]
            raise LedgerLost(told if error.reason in told else f"{error.reason}\n{told}") from None
        if driver.started:
            raise LedgerLost(
                f"Run {journal.id} had started a step. {error.reason}", NextCommand("status", (journal.id,))
            ) from None
        raise


def _conclude(journal: RunJournal, driver: "_Driver") -> Finished:
    lost = driver.error[0] == "LedgerLost"
    if not journal.exists:
        raise journal.rewound() if lost else driver.why_not_opened()
    driver.started = bool(journal.state.started)
    if journal.state.stop is None:
        lifecycle.seal_dead_run(journal, lifecycle.LEDGER_GONE if lost else driver.error[1] or "The kernel died.")
    driver.options.on_progress(journal.state)
    return Finished(journal.state, seals.seal(journal))


def _in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class _Driver:
    def __init__(self, journal: RunJournal, opened: Opened, options: Options) -> None:
        self.journal, self.opened, self.options = journal, opened, options
        self.error = ("", "")  # The name and the text of the error that ended the notebook.
        self.signals = 0
        self.started = False  # Whether a step has been seen to start.
        self.log = ""

    async def drive(self) -> None:
        home, options = self.journal.home, self.options
        wait = _FOREVER if options.ask and not options.wait else options.wait
        handoff = LaunchOptions(
            self.journal.id,
            home.vault.put(canonical(self.opened)),
            options.plan_only,
            wait,
            options.ask_again,
            options.fail,
        )
        variables = {HANDOFF_VARIABLE: msgspec.json.encode(handoff).decode(), **home.environment}
        plan = build_plan(home.notebook(self.opened.plan))[0]
        to_run = program.for_run(plan, self.opened)
        notebook = Notebook(tuple(one.cell for one in to_run.cells if to_run.undoes or one.role is not Role.ROLLBACK))
        name = options.kernel or plan.notebook.setting("kernelspec", "name")
        async with kernels.started(name, self.opened.folder, variables, options.variables) as kernel:
            with self.forwarding_signals(kernel.manager):
                await self.feed(kernel.manager, notebook)
        self.log = kernel.log

    async def feed(self, manager: Any, notebook: Notebook) -> None:
        # Imported while the kernel starts.
        import nbformat
        from nbclient import NotebookClient
        from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

        document = to_document(notebook)
        for cell in document["cells"]:
            cell["source"] = "".join(cell["source"])
        client = NotebookClient(
            nbformat.from_dict(document), km=manager, record_timing=False, raise_on_iopub_timeout=False
        )
        client.reset_execution_trackers()
        client.kc = channels = manager.client()
        channels.allow_stdin = False
        channels.start_channels(stdin=False, hb=False)
        follower = asyncio.ensure_future(self.follow(manager))
        try:
            await channels.wait_for_ready(timeout=120)
            for index, cell in enumerate(client.nb.cells):
                if self.signals:
                    self.error = ("KeyboardInterrupt", "Interrupted.")
                    break
                await client.async_execute_cell(cell, index)
        except CellExecutionError as error:
            self.error = (error.ename, error.evalue)
        except (DeadKernelError, CellTimeoutError, RuntimeError):
            self.error = ("DeadKernel", "The kernel died.")
        finally:
            follower.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await follower
            channels.stop_channels()

    async def follow(self, manager: Any) -> None:
        journal, options, seen, asked = self.journal, self.options, 0, ""
        while True:
            await asyncio.sleep(_FOLLOW_SECONDS)
            with contextlib.suppress(NbgateError):  # The kernel meets the same error, and reports it.
                if not journal.exists:
                    continue
                if journal.chain.length != seen:
                    seen, self.started = journal.chain.length, bool(journal.state.started)
                    options.on_progress(journal.state)
                grant = journal.state.grant
                if grant is None or grant.status(journal.home.ledger.now()) is not RequestStatus.OPEN:
                    continue
                if options.ask and asked != grant.id and not options.plan_only:
                    asked = grant.id
                    if not await options.ask(grant) and not options.wait:
                        await manager.interrupt_kernel()
                elif options.abandoned():
                    await manager.interrupt_kernel()

    @contextlib.contextmanager
    def forwarding_signals(self, manager: Any) -> Iterator[None]:
        """A signal ends the step and lets the run seal itself. The third one kills the kernel."""
        loop, tasks = asyncio.get_running_loop(), []

        async def pass_on() -> None:
            with contextlib.suppress(RuntimeError):
                await (manager.interrupt_kernel() if self.signals < 3 else manager.signal_kernel(signal.SIGKILL))

        def on_signal() -> None:
            self.signals += 1
            tasks.append(loop.create_task(pass_on()))

        main = threading.current_thread() is threading.main_thread()
        earlier = {number: signal.getsignal(number) for number in _ENDING if main}
        earlier = {number: old for number, old in earlier.items() if number != signal.SIGHUP or old != signal.SIG_IGN}
        for number in earlier:
            loop.add_signal_handler(number, on_signal)
        try:
            yield
        finally:
            for number, handler in earlier.items():
                loop.remove_signal_handler(number)
                signal.signal(number, handler)

    def why_not_opened(self) -> NbgateError:
        name, text = self.error
        if name == "BadInput":
            return BadInput(text)
        if name in ("LedgerError", "Refused", "KeyboardInterrupt"):
            return Refused(text)
        if name == "ModuleNotFoundError":
            return BadInput(
                f"The kernel cannot load the runbook's extensions: {text}. Install it there, or add -k python3."
            )
        return NbgateError(f"The run did not open, and nothing ran. {name}: {text}\n{self.log[-2000:]}".strip())
