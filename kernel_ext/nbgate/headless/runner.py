"""Makes one headless run: has a driver feed it to a kernel, follows its journal, and seals what is left."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from nbgate.core.canonical import canonical
from nbgate.core.errors import BadInput, LedgerError, LedgerLost, NbgateError
from nbgate.core.model.events import Opened
from nbgate.core.model.records import Role
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.run.machine import Run
from nbgate.core.runbook import program
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.wording import NextCommand
from nbgate.headless.options import RunOptions
from nbgate.runs import lifecycle, seals
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.launch import ErrorReport, LaunchOptions
from nbgate.runs.polling import Poller

_FOREVER = 1e9


@dataclass(frozen=True)
class Finished:
    """A run that has stopped, with its sealed record."""

    run: Run
    path: Path  # Of nbgate's own copy.
    notebook: Notebook | None  # Put together only for a caller that wants another copy.


class Driver(ABC):
    """Feeds a run's cells to a conductor, which makes every decision. `kernel_driver` has the one that users get."""

    def __init__(self, journal: RunJournal, opened: Opened, options: RunOptions) -> None:
        self.journal, self.opened, self.options = journal, opened, options
        self.error: ErrorReport | None = None  # What ended the notebook.
        self.started = False  # Whether a step has been seen to start.
        self._events_seen, self._asked = 0, ""
        self._poller = Poller(journal.home.ledger, options.progress.warn if options.progress else lambda _: None)
        self._open_request: Grant | None = None

    @abstractmethod
    async def drive(self, notebook: Notebook, launch: LaunchOptions) -> None:
        """Run the cells until one fails, and call `follow` often meanwhile."""

    @abstractmethod
    async def interrupt(self) -> None:
        """Interrupt the cell that is running."""

    def why_not_opened(self) -> NbgateError:
        """Return the error for a notebook that ended before its run was recorded."""
        error = self.error or ErrorReport("", "")
        return error.as_error() or NbgateError(f"The run did not open, and nothing ran. {error.name}: {error.reason}")

    async def follow(self) -> None:
        """Report what is new in the journal, and put an open request to whoever can be asked."""
        options = self.options
        with contextlib.suppress(NbgateError):  # The kernel meets the same error, and reports it.
            if self._poller.is_due:
                self._look()
            if (grant := self._open_request) is None:
                return
            if options.ask and self._asked != grant.id and not (options.plan_only or self._poller.outage):
                self._asked = grant.id
                try:
                    is_decided = await options.ask(grant)
                except LedgerError:  # The answer is lost, so it is asked for again once the ledger is back.
                    self._asked, self._open_request = "", None
                    return
                if not (is_decided or options.wait):
                    await self.interrupt()
            elif options.abandoned():
                await self.interrupt()

    def _look(self) -> None:
        journal, ledger = self.journal, self.journal.home.ledger
        with self._poller.riding_out():
            if self._poller.has_news(journal.id) and journal.exists:
                if journal.chain.length != self._events_seen:
                    self._events_seen, self.started = journal.chain.length, bool(journal.state.started)
                    self.options.on_progress(journal.state)
                grant = journal.state.grant
                self._open_request = grant if grant and grant.status(ledger.now()) is RequestStatus.OPEN else None


def execute(home: Home, opened: Opened, options: RunOptions, driver_type: type[Driver]) -> Finished:
    """Run to a stop, and return the sealed run. Raises NbgateError if no run could be opened."""
    if not Path(opened.folder).is_dir():
        raise BadInput(f"The working folder {opened.folder} does not exist.")
    journal = RunJournal(home, options.run_id or lifecycle.new_run_id())
    _ = home.key  # Made here, before two processes need it.
    driver = driver_type(journal, opened, options)
    notebook, launch = _cells_to_feed(home, opened), _launch_options(journal, opened, options)
    if not _in_a_loop():
        asyncio.run(driver.drive(notebook, launch))
    else:  # papermill was called from a notebook, whose loop is busy with that cell.
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, driver.drive(notebook, launch)).result()
    reported = driver.error.as_error() if driver.error else None
    lost = reported if isinstance(reported, LedgerLost) else None
    try:
        return _conclude(driver, ledger_lost=lost is not None)
    except LedgerError as error:
        if lost:
            reason = lost.reason if error.reason in lost.reason else f"{error.reason}\n{lost.reason}"
            raise LedgerLost(reason, *lost.ways_on) from None
        if driver.started:
            reason = f"Run {journal.id} had started a step. {error.reason}"
            raise LedgerLost(reason, NextCommand("status", (journal.id,))) from None
        raise


def _cells_to_feed(home: Home, opened: Opened) -> Notebook:
    plan = home.plan(opened.plan)
    to_run = program.for_run(plan, opened)
    cells = tuple(one.cell for one in to_run.cells if to_run.undoes or one.role is not Role.ROLLBACK)
    return Notebook(cells, plan.notebook.metadata)


def _launch_options(journal: RunJournal, opened: Opened, options: RunOptions) -> LaunchOptions:
    home = journal.home
    return LaunchOptions(
        run=journal.id,
        opened=home.vault.put(canonical(opened)),
        plan_only=options.plan_only,
        wait=_FOREVER if options.ask and not options.wait else options.wait,
        ask_again=options.ask_again,
        tied=options.tied,
        fail=options.fail,
        started_in=str(home.folder),
        wording=home.wording,
    )


def _conclude(driver: Driver, *, ledger_lost: bool) -> Finished:
    """Stop the run if its kernel could not, and seal it."""
    journal = driver.journal
    if not journal.exists:
        raise journal.rewound() if ledger_lost else driver.why_not_opened()
    driver.started = bool(journal.state.started)
    if journal.state.stop is None:
        how = (driver.error and driver.error.reason) or "The kernel died."
        lifecycle.seal_dead_run(journal, lifecycle.LEDGER_GONE if ledger_lost else how)
    elif journal.spool.exists():
        journal.record()
    driver.options.on_progress(journal.state)
    notebook = None
    if driver.options.output or driver.options.with_record or not seals.is_published(journal):
        notebook = seals.seal(journal).notebook
    run = journal.state
    return Finished(run, journal.home.copy_path(run.id, run.brief.runbook), notebook)


def _in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
