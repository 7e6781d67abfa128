"""Between cells, keeps the page and the run in step with what people do elsewhere.

A sign-off or a rollback adds to the journal, and the closing report must follow. A pause finds nobody at work to stop
the run, whose lease would keep a resume or a rollback waiting until the next cell.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nbgate.engine.conductor import Conductor
from nbgate.engine.outside import Incoming
from nbgate.engine.reports import Place
from nbgate.kernel.screen import Screen
from nbgate.runs import actions, polling
from nbgate.runs.journals import RunJournal

_FIRST_LOOK_SECONDS = 0.2  # The next cell of a Run All comes sooner, so a queue is never looked into.
_SERVER_DOWN_SECONDS = 5  # A look at a server that is down may hold the kernel up.
_log = logging.getLogger(__name__)

Request = dict[str, Any]


@dataclass
class _Address:
    """A cell on the page. A frontend goes on listening to the last request that it sent for it."""

    cell: Incoming
    request: Request

    @property
    def place(self) -> Place:
        return self.cell.planned or self.cell.key


class IdleWatch:
    """Looks at the open run's journal while no cell runs, more seldom the longer it is quiet."""

    def __init__(self, conductor: Conductor, screen: Screen) -> None:
        self._conductor, self._screen = conductor, screen
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._run = ""
        self._planned: _Address | None = None  # The planned cell that came last in that run.
        self._latest: _Address | None = None
        self._events = 0  # How many the last look has dealt with.
        self._news_at = time.monotonic()

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Take no look in the block, which handles a request. Afterwards look on, if somebody is at the page."""
        if self._timer:
            self._timer.cancel()
        try:
            yield
        finally:
            self._news_at = time.monotonic()
            if self._screen.attended:
                self._timer = self._loop.call_later(_FIRST_LOOK_SECONDS, self._look)

    def note_handled(self, cell: Incoming, request: Request) -> None:
        """Note a cell that has ended, as a place where a closing report could be drawn."""
        run = self._conductor.session.journal.id if self._conductor.session else ""
        if run != self._run:
            self._run, self._planned, self._latest, self._events = run, None, None, 0
        if not cell.silent and cell.planned != 0:
            self._latest = _Address(cell, request)
            self._planned = self._latest if cell.planned else self._planned

    def note_cancelled(self, cell: Incoming, request: Request) -> None:
        """Note that the page has queued a cell again, and listens to that request now."""
        for address in (self._planned, self._latest):
            if address and address.cell.key == cell.key:
                address.request = request

    def _look(self) -> None:
        if (report := self._conductor.report) is None:
            return
        pause = max(polling.backed_off(time.monotonic() - self._news_at), _FIRST_LOOK_SECONDS)
        try:
            self._follow(report.journal)
        except Exception:  # The next cell meets the same fault, and has a place to show it.
            _log.debug("the journal could not be followed between cells", exc_info=True)
            if "://" in report.journal.home.address:
                pause = _SERVER_DOWN_SECONDS
        self._timer = self._loop.call_later(pause, self._look)

    def _follow(self, journal: RunJournal) -> None:
        ledger, recorder = journal.home.ledger, self._conductor.recorder
        with ledger.waiting_at_most(0):
            actions.record_postponed_if_free(journal.home)
            if ledger.event_count([journal.id]) == self._events:
                return
        address = self._planned or self._latest
        with self._screen.cancelled_cell(address.request if address else self._screen.request):
            if recorder:
                recorder.catch_up(address.place if address else None)
            elif self._conductor.report:
                self._conductor.report.refresh()
        self._events, self._news_at = journal.chain.length, time.monotonic()
