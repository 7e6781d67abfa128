"""Cells that Jupyter has cleared or run again behind the seal's back, as after a restart or a reload.

Such a page cannot be told from a forged one, so it is never authentic. But it is called altered only where a planned
cell claims to show the very execution that was sealed, by its prompt number. A run that had no page has no excuse.
"""

import json
from collections.abc import Sequence, Set
from dataclasses import dataclass

from msgspec import structs

from nbgate.core.evidence.content import CellDigest
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import magic_of
from nbgate.core.runbook.notebook import Cell, Notebook
from nbgate.core.runbook.plan import is_command


@dataclass(frozen=True)
class Sitting:
    """What is known of the page on which a run was conducted. The default is a run that had none."""

    run: str = ""
    prompts: Sequence[int] = ()  # Of each sealed cell, or 0.
    changes: Set[str] = frozenset()  # The source digests of the cells outside the plan that ran under a grant.
    report: int = 0  # The place of the cell that holds the seal. It got that with its other outputs.
    shows_another_run: bool = False


@dataclass(frozen=True)
class Rerun:
    """A cell whose outputs are not the sealed ones, and do not claim to be."""

    number: int  # Its place in the file.
    sealed: CellDigest
    is_harmless: bool  # It is a look or a command, and shows nothing. It might as well have been deleted.


def reruns(
    notebook: Notebook, present: Sequence[tuple[int, CellDigest]], sealed: Sequence[CellDigest], sitting: Sitting
) -> list[Rerun]:
    """Return those of the `present` cells whose outputs differ from the sealed ones in a way that Jupyter explains."""
    prompts = sitting.prompts if len(sitting.prompts) == len(sealed) else [0] * len(sealed)
    missing: dict[str, list[tuple[CellDigest, int]]] = {}
    for digest, prompt in sorted(zip(sealed, prompts, strict=True), key=lambda pair: pair[0].extra):
        missing.setdefault(digest.source, []).append((digest, prompt))
    differing = [(number, digest) for number, digest in present if not _take_equal(missing, digest)]
    has_prompts = bool(sitting.prompts) and any(cell.count for cell in notebook.cells)
    # Each Run All in a fresh kernel gives the same numbers.
    mixed = sitting.shows_another_run or any(_opens_another(notebook.cells[n - 1], sitting.run) for n, _ in differing)
    found = []
    for number, digest in differing:
        cell, candidates = notebook.cells[number - 1], missing.get(digest.source)
        if not candidates or number == sitting.report:
            continue
        original, prompt = candidates.pop(0)
        is_a_look = original.extra and original.source not in sitting.changes
        is_harmless = is_a_look and not cell.outputs and (is_command(cell) or not cell.count)
        # A look needs no open run, so a new kernel can give it the same number again.
        may_have_run_again = has_prompts and (mixed or is_a_look or cell.count != prompt)
        if cell.type == original.type == "code" and (is_harmless or may_have_run_again):
            found.append(Rerun(number, structs.replace(original, extra=False), is_harmless))
    return found


def _take_equal(missing: dict[str, list[tuple[CellDigest, int]]], digest: CellDigest) -> bool:
    """Remove a sealed cell that is just like this one, and tell whether there was one."""
    candidates = missing.get(digest.source, [])
    for position, (one, _) in enumerate(candidates):
        if (one.type, one.outputs) == (digest.type, digest.outputs):
            del candidates[position]
            return True
    return False


def _opens_another(cell: Cell, run: str) -> bool:
    """Tell whether this is the contract's cell, and shows something that does not name the sealed run."""
    try:
        return magic_of(cell.source) == Role.RUNBOOK and bool(cell.outputs) and run not in json.dumps(cell.outputs)
    except RecursionError:
        return False
