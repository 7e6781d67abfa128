"""The cell of a `--each` step, or of its rollback: one item after another, each a step of its own."""

import time

from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import PlanCell
from nbgate.engine import steps
from nbgate.engine.session import Session
from nbgate.views.items import progress_card

_REDRAW_SECONDS = 0.2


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
            board.draw(pausing=True)
    finally:
        board.draw(last=True)
        session.display.share_timers(False)


class _Board:
    """The progress card. Each request gets one below it, so that the operator need not scroll back."""

    def __init__(self, session: Session, group: str) -> None:
        self._session, self._group = session, group
        self._display_id, self._request, self._drawn = "", "", 0.0

    def draw(self, *, pausing: bool = False, last: bool = False) -> None:
        """Draw the card, at most a few times a second. With `pausing`, only if the next item needs a new grant."""
        session, run = self._session, self._session.run
        begun = run.started and group_of(run.started[-1].id) == self._group
        if not begun or not (last or session.attended) or (pausing and run.held):
            return
        if not (last or pausing) and time.monotonic() - self._drawn < _REDRAW_SECONDS:
            return
        card, request = progress_card(run, self._group), run.started[-1].request
        if request == self._request:
            session.display.update(self._display_id, card)
        else:
            self._display_id, self._request = session.display.show(card), request
            session.display.share_timers(True)
        self._drawn = time.monotonic()
