"""A notebook's cells against the cells that were sealed, with each difference named."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from nbgate.core.content import CellDigest, cell_digest
from nbgate.core.errors import BadInput
from nbgate.core.notebook import Notebook
from nbgate.core.plan import is_papermill_notice


@dataclass(frozen=True)
class Difference:
    kind: str
    cell: int | None  # Its place in the file, from 1.
    text: str

    def __str__(self) -> str:
        return f"cell {self.cell}: {self.text}" if self.cell else self.text


UNSEALED = "unsealed cell"


def compare(notebook: Notebook, sealed: Sequence[CellDigest]) -> list[Difference]:
    found: list[Difference] = []
    planned = [cell for cell in sealed if not cell.extra]
    # A browser may keep a look-around cell anywhere, or not at all, so only its content is compared.
    extras = [CellDigest(cell.type, cell.source, cell.outputs) for cell in sealed if cell.extra]
    present: list[tuple[int, CellDigest]] = []
    for number, cell in enumerate(notebook.cells, 1):
        if (cell.empty and not cell.outputs) or is_papermill_notice(cell):
            continue
        try:
            present.append((number, cell_digest(cell)))
        except (BadInput, RecursionError):
            found.append(Difference("output", number, "an output is malformed"))
    if [digest for _, digest in present] == planned:
        return found
    dropped: list[CellDigest] = []
    added: list[tuple[int, CellDigest]] = []
    matcher = difflib.SequenceMatcher(None, planned, [digest for _, digest in present], autojunk=False)
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        if tag != "equal":
            dropped += planned[i:i_end]
            added += present[j:j_end]
    for number, digest in list(added):
        if digest in extras:
            extras.remove(digest)
        elif digest in dropped:
            dropped.remove(digest)
            found.append(Difference("order", number, "it was moved"))
        elif twin := next((one for one in (*dropped, *extras) if one.source == digest.source), None):
            (dropped if twin in dropped else extras).remove(twin)
            found.append(_changed(number, twin, digest))
        else:
            continue
        added.remove((number, digest))
    for number, digest in added:
        twin = next((one for one in dropped if one.type == digest.type), None)
        if twin is None:
            found.append(Difference(UNSEALED, number, "it was added, and the seal does not cover it"))
            continue
        dropped.remove(twin)
        kind = "source" if digest.type == "code" else "prose"
        found.append(Difference(kind, number, f"its {kind} was changed"))
    for digest in dropped:
        text = f"a {digest.type} cell was dropped: number {planned.index(digest) + 1} of those sealed"
        found.append(Difference("dropped cell", None, text))
    return sorted(found, key=lambda difference: difference.cell or 0)


def _changed(number: int, sealed: CellDigest, now: CellDigest) -> Difference:
    if sealed.type != now.type:
        return Difference("source", number, f"it was a {sealed.type} cell")
    lost = [output for output in sealed.outputs if output not in now.outputs]
    new = [output for output in now.outputs if output not in sealed.outputs]
    kind = next((output.partition(":")[0] for output in lost + new), "output")
    if len(sealed.outputs) == len(now.outputs):
        return Difference(kind, number, f"its {kind} was changed" if lost else "its outputs were reordered")
    how = "dropped" if len(now.outputs) < len(sealed.outputs) else "added"
    return Difference(f"{how} output", number, f"{'a card' if kind == 'card' else 'an output'} was {how}")
