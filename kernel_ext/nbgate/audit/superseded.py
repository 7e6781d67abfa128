"""A page with several closing reports of one run, as after a reload or a kernel restart. The newest one counts."""

from dataclasses import dataclass, replace

from nbgate.audit.comparison import Difference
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


def newest_alone(notebook: Notebook, reports: list[Report]) -> tuple[Notebook, list[Difference]]:
    """Return the page as it would be had the first report been redrawn, and a note for each superseded report.

    `reports` are in the order of their seals. Raises Altered unless each is whole, and the newest carries it on.
    """
    newest = reports[-1]
    if len({(one.predicate.run, one.predicate.ledger) for one in reports}) > 1:
        raise Altered("It holds the evidence of more than one run.")
    if len({one.cell for one in reports}) < len(reports):
        raise Altered("One cell holds two closing reports.")
    for one in reports[:-1]:
        if one.evidence.journal != newest.evidence.journal[: one.predicate.events]:
            raise Altered(f"The journal in cell {one.cell} is not the start of the newest one.")
        _carrier(one)
    carrier = _carrier(newest)
    first = next((one for one in reports if _source(notebook.cells[one.cell - 1]) == carrier), newest)
    cells = list(notebook.cells)
    for one in reports:
        cell = cells[one.cell - 1]
        if one is not first and not is_command(cell):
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
