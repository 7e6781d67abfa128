"""A notebook's cells against the cells that were sealed, with each difference named."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from nbgate.core.errors import BadInput
from nbgate.core.evidence.content import CellDigest, cell_digest
from nbgate.core.limits import LIMITS
from nbgate.core.runbook.notebook import Cell, Notebook
from nbgate.core.runbook.plan import is_papermill_notice

UNSEALED = "unsealed cell"
_PAPERMILL_NOTICES = 2


@dataclass(frozen=True)
class Difference:
    kind: str
    cell: int | None  # Its place in the file, from 1. For a dropped cell, the place that it left.
    text: str

    def __str__(self) -> str:
        return f"cell {self.cell}: {self.text}" if self.cell else self.text


def listed(differences: Sequence[Difference]) -> list[str]:
    """As many as a person will read."""
    more = len(differences) - LIMITS.shown_changes
    return [*map(str, differences[: LIMITS.shown_changes]), *([f"and {more:,} more"] if more > 0 else [])]


@dataclass(frozen=True)
class _Placed:
    digest: CellDigest
    number: int  # Its place in the file, or the one that it should have.
    gap: int  # How many planned cells come before the stretch that differs.


def compare(
    notebook: Notebook, sealed: Sequence[CellDigest], *, failed: bool
) -> tuple[list[Difference], list[Difference]]:
    """The alterations, and notes on what differs and is allowed to. papermill marks a run that `failed`."""
    present, notes = _present(notebook, _PAPERMILL_NOTICES if failed else 0)
    if [digest for _, digest in present] == list(sealed):
        return [], notes
    dropped, added = _align([cell for cell in sealed if not cell.extra], present)
    # A browser may keep a look-around cell anywhere, or not at all, so only its content is compared.
    extras = _extras(sealed)
    found: list[Difference] = []
    strangers = []
    for one in added:
        if twin := _take(extras, [other for other in extras if other.digest == one.digest], one):
            if twin.gap != one.gap:
                notes.append(Difference("look-around", one.number, "this look-around cell is not where it ran"))
        elif _take(dropped, [other for other in dropped if other.digest == one.digest], one):
            found.append(Difference("order", one.number, "it was moved"))
        else:
            strangers.append(one)
    for akin in (_same_source, _same_outputs, _same_place):
        unmatched = []
        for one in strangers:
            twin = _take(dropped, [other for other in dropped if akin(other, one)], one)
            if not twin and akin is not _same_place:
                twin = _take(extras, [other for other in extras if akin(other, one)], one)
            if twin:
                found += _changes(one.number, twin.digest, one.digest)
            else:
                unmatched.append(one)
        strangers = unmatched
    found += [Difference(UNSEALED, one.number, "it was added, and the seal does not cover it") for one in strangers]
    for one in dropped:
        found.append(Difference("dropped cell", one.number, f"a {one.digest.type} cell that stood here was dropped"))
    for one in extras:
        text = f"a look-around cell, number {one.number} of those sealed, is not in this copy"
        notes.append(Difference("look-around", None, f"{text}; `nbgate report` shows its source"))
    return sorted(found, key=lambda difference: difference.cell or 0), notes


def _present(notebook: Notebook, notices: int) -> tuple[list[tuple[int, CellDigest]], list[Difference]]:
    present, notes = [], list[Difference]()
    for number, cell in enumerate(notebook.cells, 1):
        if cell.empty and not cell.outputs:
            continue
        if is_papermill_notice(cell) and not (cell.outputs or cell.attachments) and len(notes) < notices:
            notes.append(Difference("papermill", number, "papermill's notice of an error, which is not sealed"))
        else:
            present.append((number, _digest(cell)))
    return present, notes


def _digest(cell: Cell) -> CellDigest:
    """What is malformed, or nested too deeply to digest, equals nothing that was sealed."""
    try:
        return cell_digest(cell)
    except (BadInput, RecursionError):
        bare = cell_digest(replace(cell, outputs=(), attachments={}))
        return structs.replace(bare, outputs=("output:malformed",) * max(len(cell.outputs), 1))


def _align(planned: list[CellDigest], present: list[tuple[int, CellDigest]]) -> tuple[list[_Placed], list[_Placed]]:
    """The planned cells that are not in their place, and the cells that are there instead."""
    dropped, added = [], []
    matcher = difflib.SequenceMatcher(None, planned, [digest for _, digest in present], autojunk=False)
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        if tag != "equal":
            place = present[j - 1][0] + 1 if j else 1
            dropped += [_Placed(digest, place, i) for digest in planned[i:i_end]]
            added += [_Placed(digest, number, i) for number, digest in present[j:j_end]]
    return dropped, added


def _extras(sealed: Sequence[CellDigest]) -> list[_Placed]:
    extras: list[_Placed] = []
    for number, cell in enumerate(sealed, 1):
        if cell.extra:
            extras.append(_Placed(structs.replace(cell, extra=False), number, number - 1 - len(extras)))
    return extras


def _take(pool: list[_Placed], candidates: list[_Placed], near: _Placed) -> _Placed | None:
    """Remove the nearest candidate from the pool, so that each sealed cell answers for one cell only."""
    twin = min(candidates, key=lambda one: abs(one.gap - near.gap), default=None)
    if twin:
        pool.remove(twin)
    return twin


def _same_source(sealed: _Placed, now: _Placed) -> bool:
    return sealed.digest.source == now.digest.source


def _same_outputs(sealed: _Placed, now: _Placed) -> bool:
    return bool(now.digest.outputs) and sealed.digest.outputs == now.digest.outputs


def _same_place(sealed: _Placed, now: _Placed) -> bool:
    return (sealed.gap, sealed.digest.type) == (now.gap, now.digest.type)


def _changes(number: int, sealed: CellDigest, now: CellDigest) -> Iterator[Difference]:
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
