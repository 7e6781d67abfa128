"""What a record's steps printed, as far as its seal vouches for that."""

import contextlib
from collections.abc import Iterator

from nbgate.audit.verify import Examination
from nbgate.core.errors import BadInput
from nbgate.core.evidence.content import cell_digest, printed_text
from nbgate.core.model import events as ev
from nbgate.core.model.records import Result, Role
from nbgate.core.run.machine import Run, StepState
from nbgate.core.runbook.headers import magic_of, split_header
from nbgate.core.runbook.items import group_of, label_of
from nbgate.views.printed import output_block
from nbgate_widgets.card import Block, Text, Tone
from nbgate_widgets.escapes import strip_escapes

_NOT_AS_SEALED = "Not shown, since the notebook does not hold this cell as it was sealed."


class Outputs:
    """The output of each step of one record.

    A step's is that of its cell. Items share a cell, so the journal has each one's own, except in an older record.
    """

    def __init__(self, run: Run, examined: Examination) -> None:
        events = [entry.event for entry in examined.entries]
        self._of_cells = dict(_sealed_cells(examined, Role.ROLLBACK if run.undoes else Role.STEP))
        if run.opened.masks_past_colour:
            self._of_cells = {name: strip_escapes(text) for name, text in self._of_cells.items()}
        self._of_items = {one.step: one.output for one in events if isinstance(one, ev.Settled) and one.output}
        self._told_apart = {group_of(name) for name in self._of_items}
        self._last = {group_of(step.id): step.id for step in run.started}
        self._shown_cells = run.shown
        self._asked: dict[str, dict[int, Result]] = {}
        for one in events:
            if isinstance(one, ev.Checked) and one.phase is ev.Phase.INVESTIGATION and one.result.role is Role.VERIFY:
                self._asked.setdefault(one.result.name, {})[one.result.cell] = one.result

    def row(self, step: StepState) -> tuple[str, Block | None]:
        """Return a step's output as a row for `facts`. What an older record has for all items goes with the last."""
        group = group_of(step.id)
        if group in self._told_apart:
            return "Output", output_block(self._of_items.get(step.id, ""))
        if self._last[group] != step.id or step.outline.cell not in self._shown_cells:
            return "Output", None
        label = "Output of the cell, for all items" if label_of(step.id) else "Output"
        if group not in self._of_cells:
            return label, Text(_NOT_AS_SEALED, Tone.WARN)
        return label, output_block(self._of_cells[group])

    def after_rollback(self, step: StepState) -> list[Result]:
        """Return the last results of the verifications that were asked whether a step is undone."""
        return list(self._asked.get(step.id, {}).values())


def _sealed_cells(examined: Examination, role: Role) -> Iterator[tuple[str, str]]:
    """Yield the name and the printed text of each cell with this role that is as it was sealed."""
    predicate = examined.result.predicate
    sealed = set(predicate.cells if predicate else ())
    for cell in examined.cells:
        with contextlib.suppress(BadInput, RecursionError):  # A malformed cell is not one that was sealed.
            if magic_of(cell.source) == role and cell_digest(cell) in sealed:
                yield split_header(cell.source)[0].name, printed_text(cell.outputs)
