"""The person at the notebook, as the engine sees them.

The widgets are imported on first use, so that a headless run does not pay for ipywidgets.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from nbgate.compat import ipykernel as ipykernel_compat
from nbgate.core.model.records import Obligation
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Run
from nbgate.core.runbook.plan import Plan
from nbgate.engine.ports import Controls
from nbgate.execution.interrupts import Interrupts
from nbgate.kernel.screen import Screen
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.openings import Context
from nbgate.runs.rollback_process import Rollback


class NotebookOperator:
    """The engine's `Operator` in a notebook: it shows buttons and forms, and reports interrupts.

    `on_change` is called between cells, after a click has added to the journal.
    """

    def __init__(self, kernel: Any, screen: Screen, interrupts: Interrupts, on_change: Callable[[], None]) -> None:
        self._kernel, self._screen, self._interrupts, self._on_change = kernel, screen, interrupts, on_change

    @property
    def attended(self) -> bool:
        return self._screen.attended

    @property
    def interrupted(self) -> bool:
        return self._interrupts.pending

    @interrupted.setter
    def interrupted(self, pending: bool) -> None:
        self._interrupts.pending = pending

    @property
    def terminated(self) -> bool:
        return self._interrupts.terminated

    async def sleep(self, seconds: float) -> None:
        await self._interrupts.sleep(seconds)

    def _same_page_test(self) -> Callable[[], bool]:
        """Return a test of whether a click comes from the page that sent this cell. After a reload it does not."""
        page = self._screen.frontend
        return lambda: bool(ipykernel_compat.current_request(self._kernel)["header"]["session"] == page)

    def offer_decision(self, home: Home, grant: Grant, context: Context, set_size: int) -> Controls:
        from nbgate.kernel.ui import approval

        return approval.controls(home, grant, context.key, set_size, self._same_page_test(), self._interrupts.wake)

    def offer_attestation(self, journal: RunJournal, obligation: Obligation, context: Context) -> Controls:
        from nbgate.kernel.ui import approval

        loop = asyncio.get_running_loop()

        def afterwards() -> None:
            self._interrupts.wake()
            loop.call_soon_threadsafe(self._on_change)

        return approval.attestation_controls(journal, obligation, context.key, self._same_page_test(), afterwards)

    def offer_rollback(self, home: Home, run: Run, context: Context) -> None:
        from nbgate.kernel.ui import rollback

        rollback.offer(Rollback(home, run.root, context.key_alone()), self._screen, run, self._on_change)

    async def roll_back_on_failure(self, home: Home, run: Run, context: Context) -> None:
        await self.roll_back(home, run.root, context.key_alone(), conditional=True)

    async def roll_back(
        self, home: Home, root: str, context: Context, *, step: str = "", amend: bool = False, conditional: bool = False
    ) -> str:
        """Roll a chain back while the cell waits. Returns why the rollback is not done, or ""."""
        from nbgate.kernel.ui import rollback

        asked = Rollback(home, root, context, step=step, amend=amend, conditional=conditional)
        return await rollback.in_this_cell(asked, self._screen, self._interrupts)

    async def ask_for_parameters(self, plan: Plan, present: Mapping[str, Any]) -> dict[str, Any]:
        from nbgate.kernel.ui import form

        return await form.ask(self._screen, self._interrupts, plan, present)

    def open_inbox(self, home: Home, key: str) -> None:
        from nbgate.kernel.ui.inbox import Inbox

        Inbox(home, key).open(self._screen)
