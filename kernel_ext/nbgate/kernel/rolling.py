"""The cell of a `--each` step, or of its rollback: one item after another, each a step of its own."""

import time
from collections.abc import Callable

from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import PlanCell
from nbgate.kernel import steps
from nbgate.kernel.session import Session
from nbgate.views.items import progress_card

_REDRAW_SECONDS = 0.2


async def run_items(session: Session, cell: PlanCell, after_each: Callable[[], None]) -> None:
    """After an interrupted wait the cell may run again, and goes on where it stood."""
    board = _Board(session, cell.name)
    try:
        while True:
            run = session.run
            turn = len(run.started) - bool(run.current)
            if turn == len(run.steps) or group_of(session.program.steps[turn].id) != cell.name:
                return
            if run.current is None:
                session.restorer.before(session.program.steps[turn].cell)
                await steps.run_step(session, on_start=board.draw)
                after_each()
            step = session.program.steps[turn]
            for verify in step.verifies:
                if verify.number not in session.run.steps[step.id].verified:
                    await steps.run_verify(session, step, verify)
            for done in (*step.checks, *step.previews, *step.verifies):
                session.results.pop(done.number, None)
                session.previews.pop(done.number, None)
            board.draw(pausing=True)
    finally:
        board.draw(last=True)
        session.tools.screen.share_timers(False)


class _Board:
    """The progress card. Each request gets one below it, so that the operator need not scroll back."""

    def __init__(self, session: Session, group: str) -> None:
        self._session, self._group = session, group
        self._display_id, self._request, self._drawn = "", "", 0.0

    def draw(self, *, pausing: bool = False, last: bool = False) -> None:
        """With `pausing`, only if the next item must wait for a new grant."""
        session, run = self._session, self._session.run
        begun = run.started and group_of(run.started[-1].id) == self._group
        if not begun or not (last or session.attended) or (pausing and run.held):
            return
        if not (last or pausing) and time.monotonic() - self._drawn < _REDRAW_SECONDS:
            return
        card, request = progress_card(run, self._group), run.started[-1].request
        if request == self._request:
            session.tools.screen.update(self._display_id, card)
        else:
            self._display_id, self._request = session.tools.screen.show(card), request
            session.tools.screen.share_timers(True)
        self._drawn = time.monotonic()
