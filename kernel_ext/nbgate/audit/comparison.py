"""Comparison of a notebook's cells with the cells that were sealed. Each difference is named."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from nbgate.audit.prompts import Sitting, reruns
from nbgate.core.errors import BadInput
from nbgate.core.evidence.content import CellDigest, cell_digest
from nbgate.core.limits import LIMITS
from nbgate.core.model.events import Linked
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import MAGICS, magic_of
from nbgate.core.runbook.notebook import Cell, Notebook
from nbgate.core.runbook.plan import LOADS_NBGATE, is_command, is_papermill_notice

UNSEALED = "unsealed cell"
UNSEALED_OUTPUT = "unsealed output"
_PAPERMILL_NOTICES = 2
_NO_PAGE = Sitting()


@dataclass(frozen=True)
class Difference:
    """One way in which a notebook differs from what was sealed, or falls short of being authentic."""

    kind: str
    cell: int | None  # Its place in the file, from 1. For a dropped cell, the place that it left.
    text: str

    def __str__(self) -> str:
        return f"cell {self.cell}: {self.text}" if self.cell else self.text


def listed(differences: Sequence[Difference]) -> list[str]:
    """Return a line for each of the first few differences, and then one that counts the rest."""
    lines = [str(difference) for difference in differences[: LIMITS.shown_changes]]
    if (more := len(differences) - LIMITS.shown_changes) > 0:
        lines.append(f"and {more:,} more")
    return lines


@dataclass(frozen=True)
class _PlacedCell:
    """A cell's digest with its position."""

    digest: CellDigest
    number: int  # Its place in the file, or the one that it should have.
    planned_before: int  # How many planned cells come before the stretch that differs.


def compare(
    notebook: Notebook,
    sealed: Sequence[CellDigest],
    links: Sequence[Linked],
    *,
    failed: bool,
    sitting: Sitting = _NO_PAGE,
) -> tuple[list[Difference], list[Difference]]:
    """Compare a notebook's cells with the sealed ones. Return the alterations, and notes on allowed differences.

    `links` are the later runs, which may have amended a rollback cell.
    `failed` says that the run is not DONE, in which case papermill may have added its notices of an error.
    """
    present, notes = _cells_to_compare(notebook, _PAPERMILL_NOTICES if failed else 0)
    present, corrected = _before_corrections(present, sealed, links)
    notes += corrected
    if [digest for _, digest in present] == list(sealed):
        return [], notes
    present, found, cleared = _before_reruns(notebook, present, sealed, sitting)
    notes += cleared
    planned = [cell for cell in sealed if not cell.extra]
    dropped, added = _align(planned, present)
    idle = {digest for number, digest in present if _is_passed_over(notebook.cells[number - 1])}
    # A browser may keep a cell outside the plan anywhere, or not at all, so only its content is compared.
    outside = _cells_outside_the_plan(sealed)
    unmatched = []
    for one in added:
        identical = [other for other in outside if other.digest == one.digest]
        if original := _take_nearest(outside, identical, one):
            first, last = sorted((original.planned_before, one.planned_before))
            if not idle.issuperset(planned[first:last]):
                text = "the record has this cell outside the plan at another place"
                notes.append(Difference("look-around", one.number, text))
        elif _take_nearest(dropped, [other for other in dropped if other.digest == one.digest], one):
            found.append(Difference("order", one.number, "it was moved"))
        else:
            unmatched.append(one)
    unmatched.sort(key=lambda one: _unlike_the_plan(notebook.cells[one.number - 1]))
    for is_alike in (_same_source, _same_outputs, _same_place):
        still_unmatched = []
        for one in unmatched:
            original = _take_nearest(dropped, [other for other in dropped if is_alike(other, one)], one)
            if not original and is_alike is not _same_place:
                alike = [other for other in outside if is_alike(other, one) and not _is_retyped(other, one, sitting)]
                original = _take_nearest(outside, alike, one)
            if original and _is_cleared_command(notebook.cells[one.number - 1], original, one):
                notes.append(Difference("look-around", one.number, "this %nbgate cell's output was cleared"))
            elif original:
                changes = list(_changes(one.number, original.digest, one.digest))
                found += [_with_advice(notebook, each) for each in changes] if _same_source(original, one) else changes
            else:
                still_unmatched.append(one)
        unmatched = still_unmatched
    for one in unmatched:
        cell = notebook.cells[one.number - 1]
        if is_command(cell) and not cell.outputs:  # It may have been saved with the runbook, and is never planned.
            notes.append(Difference("look-around", one.number, "this %nbgate cell is not sealed, and shows nothing"))
        elif (
            cell.type == "code" and LOADS_NBGATE.fullmatch(cell.source) and not cell.outputs
        ):  # It ran before the gate.
            notes.append(Difference("look-around", one.number, "this cell only loads nbgate, and is not sealed"))
        else:
            found.append(Difference(UNSEALED, one.number, "it was added, and the seal does not cover it"))
    for one in dropped:
        found.append(Difference("dropped cell", one.number, f"a {one.digest.type} cell that stood here was dropped"))
    for one in outside:
        text = f"a cell outside the plan, number {one.number} of those sealed, is not in this copy"
        notes.append(Difference("look-around", None, f"{text}; `nbgate report` shows its source"))
    return sorted(found, key=lambda difference: difference.cell or 0), notes


def _cells_to_compare(notebook: Notebook, notices: int) -> tuple[list[tuple[int, CellDigest]], list[Difference]]:
    """Return the number and digest of each cell that the seal should cover, and a note for each papermill notice.

    Empty cells are skipped, and so are up to `notices` of papermill's notices.
    """
    present, notes = [], list[Difference]()
    for number, cell in enumerate(notebook.cells, 1):
        if cell.empty and not cell.outputs:
            continue
        if is_papermill_notice(cell) and not (cell.outputs or cell.attachments) and len(notes) < notices:
            notes.append(Difference("papermill", number, "papermill's notice of an error, which is not sealed"))
        else:
            present.append((number, _digest(cell)))
    return present, notes


def _before_corrections(
    present: list[tuple[int, CellDigest]], sealed: Sequence[CellDigest], links: Sequence[Linked]
) -> tuple[list[tuple[int, CellDigest]], list[Difference]]:
    """Return the cells with each amended rollback cell as it was sealed, and a note for each."""
    genuine = {cell.source for cell in sealed if not cell.extra}
    # Later rollbacks inherit an amendment, so the first link that has it names the run that made it.
    corrections = ((one, link.run) for link in reversed(links) for one in link.corrected)
    amended = {one.new: (one.old, run) for one, run in corrections if one.new not in genuine}
    cells, notes = [], []
    for number, cell in present:
        old, run = amended.get(cell.source, (cell.source, ""))
        cells.append((number, structs.replace(cell, source=old) if run else cell))
        if run:
            text = f"this is the rollback cell as run {run} amended it; that run's own record shows the change"
            notes.append(Difference("amended", number, text))
    return cells, notes


def _before_reruns(
    notebook: Notebook, present: list[tuple[int, CellDigest]], sealed: Sequence[CellDigest], sitting: Sitting
) -> tuple[list[tuple[int, CellDigest]], list[Difference], list[Difference]]:
    """Return the cells as they were before Jupyter cleared them or ran them again, with the findings and the notes."""
    cells, found, notes = dict(present), [], []
    for one in reruns(notebook, present, sealed, sitting):
        cells[one.number] = one.sealed
        if one.is_harmless:
            notes.append(
                Difference("look-around", one.number, "the outputs of this cell outside the plan were cleared")
            )
        elif notebook.cells[one.number - 1].outputs:
            text = "its outputs are not from the execution that was sealed, so nothing vouches for them"
            found.append(_with_advice(notebook, Difference(UNSEALED_OUTPUT, one.number, text)))
        else:
            found.append(Difference(UNSEALED_OUTPUT, one.number, "its sealed outputs are missing from this copy"))
    return list(cells.items()), found, notes


def _is_retyped(sealed: _PlacedCell, now: _PlacedCell, sitting: Sitting) -> bool:
    """Tell whether a look has other text by now. People type the next one into the same cell, which is then new."""
    return bool(sitting.prompts) and not _same_source(sealed, now) and sealed.digest.source not in sitting.changes


def _digest(cell: Cell) -> CellDigest:
    """Return a cell's digest. A cell that is malformed or nested too deeply gets one that matches no sealed cell."""
    try:
        return cell_digest(cell)
    except (BadInput, RecursionError):
        bare = cell_digest(replace(cell, outputs=(), attachments={}))
        return structs.replace(bare, outputs=("output:malformed",) * max(len(cell.outputs), 1))


def _align(
    planned: list[CellDigest], present: list[tuple[int, CellDigest]]
) -> tuple[list[_PlacedCell], list[_PlacedCell]]:
    """Return the planned cells that are not in their place, and the cells that are there instead."""
    dropped, added = [], []
    matcher = difflib.SequenceMatcher(None, planned, [digest for _, digest in present], autojunk=False)
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        if tag != "equal":
            place = present[j - 1][0] + 1 if j else 1
            dropped += [_PlacedCell(digest, place, i) for digest in planned[i:i_end]]
            added += [_PlacedCell(digest, number, i) for number, digest in present[j:j_end]]
    return dropped, added


def _cells_outside_the_plan(sealed: Sequence[CellDigest]) -> list[_PlacedCell]:
    outside: list[_PlacedCell] = []
    for number, cell in enumerate(sealed, 1):
        if cell.extra:
            outside.append(_PlacedCell(structs.replace(cell, extra=False), number, number - 1 - len(outside)))
    return outside


def _take_nearest(pool: list[_PlacedCell], candidates: list[_PlacedCell], near: _PlacedCell) -> _PlacedCell | None:
    """Remove the nearest candidate from the pool and return it, so that each sealed cell is matched only once."""
    original = min(candidates, key=lambda one: abs(one.planned_before - near.planned_before), default=None)
    if original:
        pool.remove(original)
    return original


def _is_passed_over(cell: Cell) -> bool:
    """Tell whether a planned cell did not run, so that it means nothing on which side of it another cell stands."""
    return cell.type != "code" or (magic_of(cell.source) == Role.ROLLBACK and not cell.outputs)


def _unlike_the_plan(cell: Cell) -> tuple[bool, bool]:
    """Rank a cell by how unlikely it is to be an edit of a planned one, and not a new cell beside that edit."""
    return is_command(cell), magic_of(cell.source) not in MAGICS


def _is_cleared_command(cell: Cell, sealed: _PlacedCell, now: _PlacedCell) -> bool:
    """Tell whether a `%nbgate` cell has only lost its outputs, as when Run All stops before it gets there.

    Such a cell is never planned, and might as well have been deleted.
    """
    return is_command(cell) and not cell.outputs and _same_source(sealed, now)


def _with_advice(notebook: Notebook, difference: Difference) -> Difference:
    """Say what helps where a `%nbgate` cell shows other output than was sealed, as after a reload while it ran."""
    if not (difference.cell and is_command(notebook.cells[difference.cell - 1])):
        return difference
    advice = "if the page was reloaded while this %nbgate cell ran, clear its output or delete it, and save"
    return Difference(difference.kind, difference.cell, f"{difference.text}; {advice}")


def _same_source(sealed: _PlacedCell, now: _PlacedCell) -> bool:
    return sealed.digest.source == now.digest.source


def _same_outputs(sealed: _PlacedCell, now: _PlacedCell) -> bool:
    return bool(now.digest.outputs) and sealed.digest.outputs == now.digest.outputs


def _same_place(sealed: _PlacedCell, now: _PlacedCell) -> bool:
    return (sealed.planned_before, sealed.digest.type) == (now.planned_before, now.digest.type)


def _changes(number: int, sealed: CellDigest, now: CellDigest) -> Iterator[Difference]:
    """Yield the ways in which a cell differs from the sealed cell that it was matched with."""
    if sealed.type != now.type:
        yield Difference("source", number, f"it was a {sealed.type} cell")
        return
    if sealed.source != now.source:
        kind = "source" if now.type == "code" else "prose"
        yield Difference(kind, number, f"its {kind} was changed")
    if sealed.outputs == now.outputs:
        return
    lost = [output for output in sealed.outputs if output not in now.outputs]
    new = [output for output in now.outputs if output not in sealed.outputs]
    kind = next((output.partition(":")[0] for output in lost + new), "output")
    if len(sealed.outputs) != len(now.outputs):
        how = "dropped" if len(now.outputs) < len(sealed.outputs) else "added"
        yield Difference(f"{how} output", number, f"{'a card' if kind == 'card' else 'an output'} was {how}")
    elif lost or new:
        yield Difference(kind, number, f"its {kind} was changed")
    else:
        yield Difference("order", number, "its outputs were reordered")
