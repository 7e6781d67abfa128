"""The person at the notebook, as the engine sees them.

The widgets are imported on first use, so that a headless run does not pay for ipywidgets.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbgate.core.model.records import Obligation
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Run
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.runbook.plan import Plan
from nbgate.engine.conductor import Conductor
from nbgate.engine.ports import Controls
from nbgate.execution.interrupts import Interrupts
from nbgate.kernel import locate
from nbgate.kernel.screen import Screen
from nbgate.kernel.seat import Seat
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.openings import Context
from nbgate.runs.rollback_process import Rollback

if TYPE_CHECKING:
    from nbgate.kernel.ui.form import Entry
    from nbgate.kernel.ui.stopped import StoppedCard


class NotebookOperator:
    """The engine's `Operator` in a notebook: it shows buttons and forms, and reports interrupts."""

    seat: Seat

    def __init__(self, kernel: Any, screen: Screen, interrupts: Interrupts) -> None:
        self._kernel, self._screen, self._interrupts = kernel, screen, interrupts
        self._entered: dict[str, dict[str, Entry]] = {}  # What the form held last, by runbook and parameter.
        self._stopped: dict[str, StoppedCard] = {}  # By chain: the one card that has its buttons.

    def take_seat(self, conductor: Conductor) -> None:
        """Meet the conductor, which is built on this port and so comes after it."""
        self.seat = Seat(self._kernel, self._screen, self._interrupts, conductor)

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

    def saved_page(self, opened_as: Path) -> Notebook:
        return locate.saved_page(locate.true_path() or opened_as)

    async def sleep(self, seconds: float) -> None:
        await self._interrupts.sleep(seconds)

    def offer_decision(self, journal: RunJournal, grant: Grant, context: Context, set_size: int) -> Controls:
        from nbgate.kernel.ui import approval

        return approval.controls(self.seat, journal, grant, set_size)

    def offer_attestation(self, journal: RunJournal, obligation: Obligation, context: Context) -> Controls:
        from nbgate.kernel.ui import attestation

        return attestation.controls(self.seat, journal, obligation)

    def offer_pause(self, journal: RunJournal) -> Controls:
        from nbgate.kernel.ui import pause

        return pause.controls(self.seat, journal)

    def offer_ways_on(self, home: Home, run: Run, *, just_stopped: bool = True) -> None:
        from nbgate.kernel.ui.stopped import StoppedCard

        card = StoppedCard(self.seat, home, run)
        if card.show(just_stopped=just_stopped):
            if earlier := self._stopped.get(run.root):
                earlier.hand_over()
            self._stopped[run.root] = card

    async def roll_back_on_failure(self, home: Home, run: Run, context: Context) -> None:
        await self.roll_back(Rollback(home, run.root, Context(key=self.seat.key), conditional=True))

    async def roll_back(self, asked: Rollback) -> str:
        """Roll a chain back while the cell waits. Returns why the rollback is not done, or ""."""
        from nbgate.kernel.ui import rollback

        return await rollback.in_this_cell(self.seat, asked)

    async def ask_for_parameters(self, plan: Plan, present: Mapping[str, Any]) -> dict[str, Any]:
        from nbgate.kernel.ui import form

        entered = self._entered.setdefault(plan.contract.id, {})
        return await form.ask(self._screen, self._interrupts, plan, present, entered)

    def open_inbox(self, home: Home, key: str) -> None:
        """Show the inbox. `key` is one that was named for it alone."""
        from nbgate.kernel.ui.inbox import Inbox

        Inbox(self.seat, home, key).open()
