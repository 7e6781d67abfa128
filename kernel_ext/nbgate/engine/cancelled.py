"""Cells that Run All has queued and cleared, and that will not run. Each gets the outputs back that the seal covers."""

from collections.abc import Callable

from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import magic_of
from nbgate.core.runbook.notebook import Output
from nbgate.core.runbook.plan import PlanCell
from nbgate.engine.outside import Incoming, OutsideCells
from nbgate.engine.sequence import CellOrder
from nbgate.views.unplanned import look_around_output


class CancelledCells:
    """Those that were queued behind the cell `handled`."""

    def __init__(self, outside: OutsideCells, handled: Incoming) -> None:
        self._outside, self._handled = outside, handled
        self._last = 0  # The planned one that was cancelled last.

    def restore(self, cell: Incoming, send: Callable[[Output], None], order: CellOrder | None) -> None:
        """Send a cell its outputs. `order` is that of the open run.

        A `%nbgate` cell stays blank unless it carries the closing report. Its card is out of date, and may be missing.
        """
        place: int | str | None
        ran, outputs = self._outside.shown.get(cell.key, (None, []))
        if ran and ran.source == cell.source:
            place = cell.key
        elif order and (place := self._number(cell, order)):
            shown = order.session.run.shown.get(place)
            outputs = order.session.home.outputs(shown.outputs) if shown else []
            self._outside.note_planned(cell, outputs)
        elif self._outside.is_look_around(cell):  # Without its card, the next save would add it to the runbook.
            place, outputs = cell.key, self._mark(cell, order)
        else:
            return
        self._outside.note_sent_again(cell, outputs)
        closes = order is not None and place == order.session.run.closing
        if closes or not cell.is_command:
            for output in outputs:
                send(output)
        if order and closes:
            order.recorder.report.refresh(place)

    def _mark(self, cell: Incoming, order: CellOrder | None) -> list[Output]:
        """Record that a look-around, whose own outputs are not known, shows only its card. Returns that."""
        outputs = [look_around_output(self._outside.mark_for(cell.source))]
        cell.passed_over = True
        self._outside.shown[cell.key] = (cell, outputs)
        if order:
            order.session.journal.record(cell.shown_outside(order.session.home.put_outputs(outputs), order.last))
            order.recorder.report.refresh()
        return outputs

    def _number(self, cell: Incoming, order: CellOrder) -> int | None:
        """Return the cell's number in the open run's plan, or None for one outside it."""
        after = self._last or self._handled.planned or order.last
        if magic_of(cell.source) == Role.RUNBOOK:
            planned: PlanCell | None = order.session.plan.contract_cell
        else:
            planned = order.identify_cancelled(cell.source, cell.cell_id, after)
        if planned is None:
            return None
        self._last = planned.number
        return planned.number
