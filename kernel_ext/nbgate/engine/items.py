"""The cell of a `--each` step, or of its rollback: one item after another, each a step of its own."""

import asyncio
import threading
import time

from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import PlanCell
from nbgate.engine import steps
from nbgate.engine.approval.waiting import show_with
from nbgate.engine.ports import Controls
from nbgate.engine.session import Session
from nbgate.views.items import progress_card
from nbgate_widgets.card import Card

_REDRAW_SECONDS = 0.2
_TURNS_FOR_A_CLICK = 20  # Of the event loop. A kernel takes a few for each message that has waited.


async def run_items(session: Session, cell: PlanCell) -> None:
    """Run and verify the cell's items in order. After an interrupted wait it goes on where it stood."""
    board = _Board(session, cell.name)
    try:
        while True:
            run = session.run
            turn = len(run.started) - 1 if run.current else len(run.started)
            if turn == len(run.steps) or group_of(session.program.steps[turn].id) != cell.name:
                return
            if run.current is None:
                session.restorer.prepare_for(session.program.steps[turn].cell)
                await steps.run_step(session, on_start=board.draw)
                session.pin(cell)
            step = session.program.steps[turn]
            for verify in step.verifies:
                if verify.number not in session.run.steps[step.id].verified:
                    await steps.run_verify(session, step, verify)
            session.observations.forget(done.number for done in (*step.checks, *step.previews, *step.verifies))
            if session.run.held:
                board.draw_soon()
            else:  # The next item needs a new grant.
                board.draw(pausing=True)
            for _ in range(_TURNS_FOR_A_CLICK if session.attended else 0):  # Pause may have been clicked meanwhile.
                await asyncio.sleep(0)
    finally:
        board.draw(last=True)
        session.display.share_timers(False)


class _Board:
    """The progress card. Each request gets one below it, so that the operator need not scroll back."""

    def __init__(self, session: Session, group: str) -> None:
        self._session, self._group = session, group
        self._display_id, self._request, self._drawn = "", "", 0.0
        self._card: Card | None = None
        self._pause: Controls | None = None  # While the card on the page is a widget, with that button.
        self._behind: Run | None = None  # The run, while the card is out of date.
        self._catching_up = threading.Lock()
        self._timer: asyncio.TimerHandle | None = None

    def draw(self, *, pausing: bool = False, last: bool = False) -> None:
        """Draw the card. Under one request that is done at most a few times a second, unless it ends there."""
        session, run = self._session, self._session.run
        begun = run.started and group_of(run.started[-1].id) == self._group
        if not begun or not (last or session.attended):
            return
        if run.started[-1].request == self._request and not (last or pausing or self._is_due):
            self.draw_soon()
            return
        self._show(run, may_pause=not (last or pausing))

    def _show(self, run: Run, *, may_pause: bool) -> None:
        session, self._behind = self._session, None
        card, request = progress_card(run, self._group), run.started[-1].request
        can_pause = session.attended and may_pause and len(outcome.remaining(run)) > 1
        if request != self._request:
            if self._pause and self._card:  # Drift has voided the grant in mid-step.
                self._show_without_pause(self._card)
            self._pause = session.operator.offer_pause(session.journal) if can_pause else None
            if self._pause:
                self._pause.redraw(card)
            self._display_id, self._request = show_with(session, card, self._pause), request
            session.display.share_timers(True, self._catch_up)
        elif self._pause and can_pause:
            self._pause.redraw(card)
        else:
            self._show_without_pause(card)
        self._card, self._drawn = card, time.monotonic()

    def draw_soon(self) -> None:
        """Note that the card is out of date, so that it is redrawn even if no other item follows for long.

        The event loop does that while the cell awaits something, and the display's tick while code blocks the loop.
        """
        if self._timer:
            self._timer.cancel()
        if self._session.attended and self._request:
            self._behind = self._session.run
            self._timer = asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._catch_up)

    @property
    def _is_due(self) -> bool:
        return time.monotonic() - self._drawn >= _REDRAW_SECONDS

    def _catch_up(self) -> None:
        """Draw what was put off. The tick holds the display's lock, so this waits for none, not even the ledger's."""
        if self._catching_up.acquire(blocking=False):
            try:
                if self._behind and self._is_due:
                    self._show(self._behind, may_pause=True)
            finally:
                self._catching_up.release()

    def _show_without_pause(self, card: Card) -> None:
        """Put a plain card in the widget's place, so that the record has no widget."""
        self._session.display.update(self._display_id, card)
        if self._pause:
            self._pause.close(card)
        self._pause = None
