"""What a widget needs of the kernel that it lives in, also after its cell has ended."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from dataclasses import replace
from pathlib import Path
from typing import Any

from nbgate.compat import ipykernel as ipykernel_compat
from nbgate.core.errors import NbgateError
from nbgate.core.wording import Wording
from nbgate.engine.conductor import Conductor
from nbgate.execution.interrupts import Interrupts
from nbgate.kernel import link, locate
from nbgate.kernel.screen import Screen
from nbgate.runs import outputs, settings
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.launch import ErrorReport
from nbgate.runs.openings import Context

_WATCH_SECONDS = 0.5
_log = logging.getLogger(__name__)


class Seat:
    """The place of the person at this notebook. A click may come on any thread, and so may calls of these methods."""

    def __init__(self, kernel: Any, screen: Screen, interrupts: Interrupts, conductor: Conductor) -> None:
        self.screen, self.interrupts = screen, interrupts
        self._kernel, self._conductor, self._loop = kernel, conductor, asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()  # The loop keeps only weak references.
        self._ticket_set = 0.0  # When the panel's ticket was set, as last seen.

    @property
    def wording(self) -> Wording:
        return self._conductor.wording

    def explain(self, error: Exception) -> str:
        """Return an error's text, with ways on that work in a notebook."""
        return error.text(self.wording) if isinstance(error, NbgateError) else str(error)

    @property
    def key(self) -> str:
        """The key in force now: the last that an option named, or else the panel's."""
        return self._conductor.context.key or link.from_server().key

    @property
    def _notebook(self) -> Path | None:
        session = self._conductor.session
        return Path(session.run.opened.path) if session else locate.given_path()

    def follow_the_panel(self) -> None:
        """Forget a ticket that was typed in the notebook, if one has been set in the panel since."""
        panel, conductor = link.from_server(), self._conductor
        if panel.ticket and panel.ticket_set != self._ticket_set:
            conductor.context = replace(conductor.context, ticket=Context.from_environment().ticket)
        self._ticket_set = panel.ticket_set

    def filled_in(self, said: Context, home: Home, notebook: Path | None = None) -> Context:
        """Return what was said about a run of this notebook, with what the panel says now."""
        return settings.filled_in(said, link.from_server(), home, notebook or self._notebook or Path())

    def is_own_chain(self, home: Home, root: str) -> bool:
        """Tell whether this is the change that the notebook's last run belongs to."""
        if session := self._conductor.session:
            return session.root == root
        last = outputs.owner(home, path) if (path := self._notebook) and home.has_ledger else ""
        return bool(last) and RunJournal(home, last).state.root == root

    def for_rollback(self, said: Context, home: Home, root: str) -> Context:
        """Fill in the context of a rollback. The panel's ticket and emergency were not said of another notebook's."""
        if self.is_own_chain(home, root):
            return settings.for_rollback(said, link.from_server(), home, self._notebook or Path(), root)
        return Context(said.ticket, said.on_behalf_of, said.emergency, said.key or self.key)

    def sees_the_output_test(self) -> Callable[[], bool]:
        """Return a test of whether a click comes from a page that gets the output of the cell that is running.

        That is the page that sent it, or one that follows the ledger. A page that was merely reloaded is neither.
        """
        sender = self.screen.frontend

        def test() -> bool:
            page = ipykernel_compat.current_request(self._kernel)["header"]["session"]
            return page == sender or page in link.from_server().pages

        return test

    def own_work(self) -> contextlib.AbstractContextManager[None]:
        """Keep the guard from taking what a click does for the work of the cell that is running."""
        return self._conductor.ports.executor.guard.own_work()

    def note_change(self) -> None:
        """Have a waiting cell and the closing report take up what a click has put in the ledger."""
        self.interrupts.wake()
        self._loop.call_soon_threadsafe(self._conductor.refresh_report)

    def start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Do some work on the kernel's loop, beside its cells."""

        def begin() -> None:
            task = self._loop.create_task(work())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        self._loop.call_soon_threadsafe(begin)

    def watch(self, look: Callable[[], bool]) -> None:
        """Call `look` now and then, for as long as it returns True. It is not called while a cell's own code runs."""

        async def keep_looking() -> None:
            while True:
                await asyncio.sleep(_WATCH_SECONDS)
                try:
                    if self._conductor.ports.executor.guard.header is None and not look():
                        return
                except NbgateError:  # The ledger may come back. A click meanwhile says what is wrong.
                    _log.debug("a card could not be brought up to date", exc_info=True)

        self.start(keep_looking)

    async def run_unseen(self, command: str) -> ErrorReport | None:
        """Run a `%nbgate` command that no cell shows. Returns its error, or None."""
        from nbgate.kernel import unseen

        return await unseen.run(command)
