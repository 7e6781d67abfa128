"""A page with several closing reports, as after a reload or a kernel restart. The newest one counts."""

import contextlib
from dataclasses import dataclass, replace

from nbgate.audit.comparison import UNSEALED_OUTPUT, Difference
from nbgate.core.errors import Altered, BadInput
from nbgate.core.evidence.content import cell_digest
from nbgate.core.evidence.seal import Evidence, Predicate
from nbgate.core.runbook.notebook import Cell, Notebook, Output
from nbgate.core.runbook.plan import is_command


@dataclass(frozen=True)
class Report:
    """A closing report on the page, whose seal's signature has been checked."""

    cell: int  # Its cell's place in the file, from 1.
    output: Output
    evidence: Evidence
    predicate: Predicate


def without_other_runs(notebook: Notebook, others: list[Report], newest: Report) -> tuple[Notebook, list[Difference]]:
    """Return the page without these reports of earlier runs, and a finding for each. Raises Altered.

    A run takes its forerunner's report off the page, which it cannot do after a reload or a restart.
    """
    cells, found = list(notebook.cells), []
    for one in others:
        if not newest.predicate.prompts or one.cell == newest.cell:
            raise Altered("It holds the evidence of more than one run.")
        _carrier(one)
        cells[one.cell - 1] = _without(cells[one.cell - 1], one.output)
        text = f"it shows the closing report of another run, {one.predicate.run}, which this seal does not cover"
        found.append(Difference(UNSEALED_OUTPUT, one.cell, text))
    return replace(notebook, cells=tuple(cells)), found


def in_its_place(notebook: Notebook, report: Report) -> tuple[Notebook, list[Difference]]:
    """Return the page with its one report in the cell where it was sealed, and a note if it stood elsewhere.

    A page that has missed the first report gets its only one from a `%nbgate` cell.
    """
    cells = list(notebook.cells)
    holder = cells[report.cell - 1]
    if not (report.predicate.prompts and is_command(holder) and any(one is report.output for one in holder.outputs)):
        return notebook, []
    try:
        carrier = _carrier(report)
    except Altered:  # The comparison names the change.
        return notebook, []
    if _source(holder) == carrier:
        return notebook, []
    cells[report.cell - 1] = _without(holder, report.output)
    sealed = {one.outputs for one in report.predicate.cells if one.source == carrier}
    for place, cell in enumerate(cells):
        whole = replace(cell, outputs=(*cell.outputs, report.output))
        with contextlib.suppress(BadInput, RecursionError):
            if _source(cell) == carrier and cell_digest(whole).outputs in sealed:
                cells[place] = whole
                break
    note = Difference("superseded", report.cell, "this closing report stands in for one that the page has missed")
    return replace(notebook, cells=tuple(cells)), [note]


def _without(cell: Cell, report: Output) -> Cell:
    return replace(cell, outputs=tuple(output for output in cell.outputs if output is not report))


def newest_alone(notebook: Notebook, reports: list[Report]) -> tuple[Notebook, list[Difference]]:
    """Return the page as it would be had the first report been redrawn, and a note for each superseded report.

    `reports` are one run's, in the order of their seals. Raises Altered unless each is whole, and the newest carries
    it on.
    """
    newest = max(reports, key=lambda one: one.predicate.events)
    if len({one.cell for one in reports}) < len(reports):
        raise Altered("One cell holds two closing reports.")
    for one in (one for one in reports if one is not newest):
        if one.evidence.journal != newest.evidence.journal[: one.predicate.events]:
            raise Altered(f"The journal in cell {one.cell} is not the start of the newest one.")
        _carrier(one)
    carrier = _carrier(newest)
    first = next((one for one in reports if _source(notebook.cells[one.cell - 1]) == carrier), newest)
    cells = list(notebook.cells)
    for one in reports:
        cell = cells[one.cell - 1]
        is_a_copy = newest.predicate.prompts and _source(cell) == carrier  # A duplicated cell brings its outputs.
        if one is not first and not (is_command(cell) or is_a_copy):
            raise Altered(f"A closing report was added to cell {one.cell}.")
        kept = (output for output in cell.outputs if one is first or output is not one.output)
        cells[one.cell - 1] = replace(cell, outputs=tuple(newest.output if o is one.output else o for o in kept))
    text = f"the closing report in cell {newest.cell} supersedes this one"
    older = [one for one in reports if one.predicate.events < newest.predicate.events]
    return replace(notebook, cells=tuple(cells)), [Difference("superseded", one.cell, text) for one in older]


def _source(cell: Cell) -> str:
    try:
        return cell_digest(replace(cell, outputs=())).source
    except (BadInput, RecursionError):
        return ""


def _carrier(report: Report) -> str:
    """Return the source digest of the cell in which a report was sealed. Raises Altered if the report was changed."""
    try:
        (digest,) = cell_digest(Cell("code", "", outputs=(report.output,))).outputs
        return next(cell.source for cell in report.predicate.cells if digest in cell.outputs)
    except (BadInput, RecursionError, ValueError, StopIteration):
        raise Altered(f"The closing report in cell {report.cell} was changed.") from None
