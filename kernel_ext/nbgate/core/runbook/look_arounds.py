"""Look-arounds: cells that a person ran beside a run, and that are no part of the runbook even once they are saved.

The kernel puts a marked card under each, so the saved file alone tells them apart, for lint, the command line and the
notebook alike. Clearing the cell's output makes it a part of the runbook. So does an edit, since a card stays on a cell
that is edited or pasted: it holds only for the text that it was drawn under.
"""

import difflib
from collections.abc import Iterable, Mapping

from nbgate.core.canonical import digest
from nbgate.core.code import python
from nbgate.core.errors import BadInput
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import MAGICS, magic_of, split_header
from nbgate.core.runbook.notebook import INJECTED_TAG, PARAMETERS_TAG, Cell, Notebook, Output

MARK = {"nbgate": "card", "nbgate_cell": "look-around"}  # In the metadata of that card.
_TEXT, _ORIGINAL, _ORIGINAL_ID = "nbgate_text", "nbgate_original", "nbgate_original_id"  # Beside it.
_PLANNED = "nbgate_planned"  # So is this: the runbook's own cells at that time, each by its id, or else by its text.
_ALIKE = 0.8  # How much of a planned cell's text a changed copy of it has, at least.
HOW_TO_KEEP = "To make it part of the runbook, clear its output and save."
# What a stored plan has in a look-around's place. It keeps the cells' numbers, and none of the text.
LEFT_OUT = Cell("code", "", ("look-around",))


def mark_for(source: str, planned: Mapping[str, str | None] | None = None) -> dict[str, str]:
    """Return the metadata of a look-around's card.

    `planned` has the ids of the runbook's cells by their sources. A copy of one that only reads is left out while its
    original stays, edited or not. Otherwise it has replaced that.
    """
    mark = MARK | {_TEXT: _short(source)}
    reading = {one: cell_id for one, cell_id in (planned or {}).items() if magic_of(one) != Role.STEP}
    if reading:
        mark[_PLANNED] = " ".join(_short(cell_id or one) for one, cell_id in reading.items())
    if originals := difflib.get_close_matches(source, reading, 1, _ALIKE):
        mark |= {_ORIGINAL: _short(originals[0]), _ORIGINAL_ID: reading[originals[0]] or ""}
    return mark


def _short(source: str) -> str:
    return digest(source.strip())[:8]


def _mark_among(outputs: Iterable[Output]) -> dict[str, str]:
    found = (output.get("metadata") for output in outputs)
    return next((one for one in found if isinstance(one, dict) and MARK.items() <= one.items()), {})


def has_mark(outputs: Iterable[Output]) -> bool:
    """Tell whether a look-around's card is among these outputs."""
    return bool(_mark_among(outputs))


def find(notebook: Notebook) -> dict[int, Cell]:
    """Return the look-arounds by their place in the notebook, from 1.

    A one-off `%%step` is one until it is given a verification or a rollback. No other cell with a role ever is.
    """
    marked = {number: cell for number, cell in enumerate(notebook.cells, 1) if _is_marked(cell)}
    if not marked:
        return {}
    made = {name_in(cell, Role.VERIFY, Role.ROLLBACK) for cell in notebook.cells} - {""}
    return {
        number: cell
        for number, cell in marked.items()
        if name_in(cell, Role.STEP) not in made and not has_replaced_one(cell, notebook)
    }


def has_replaced_one(cell: Cell, notebook: Notebook) -> bool:
    """Tell whether a marked cell stands for a planned one: it is that cell, edited, or a copy of one that is gone.

    A frontend whose ids are not the file's cannot tell the kernel that a cell is an edited one.
    """
    mark = _mark_among(cell.outputs)
    planned = str(mark.get(_PLANNED, "")).split()
    if cell.id and _short(cell.id) in planned:
        return True
    if not mark.get(_ORIGINAL):
        return False
    own = [one for one in notebook.cells if one.type == "code" and not (one.empty or _is_marked(one))]
    if any(_short(one.source) == mark[_ORIGINAL] for one in own):
        return False
    if mark.get(_ORIGINAL_ID):
        return all(one.id != mark[_ORIGINAL_ID] for one in own)
    edited = [one.source for one in own if can_be_one(one) and _short(one.source) not in planned]
    return not difflib.get_close_matches(cell.source, edited, 1, _ALIKE)


def _is_marked(cell: Cell) -> bool:
    mark = _mark_among(cell.outputs)
    return bool(mark) and mark.get(_TEXT) in (None, _short(cell.source)) and can_be_one(cell)


def can_be_one(cell: Cell) -> bool:
    """Tell whether a cell is of a kind that a look-around can be."""
    if cell.type != "code" or cell.empty or cell.source.split()[0] == "%nbgate":
        return False
    magic, gives_values = magic_of(cell.source), PARAMETERS_TAG in cell.tags or INJECTED_TAG in cell.tags
    return not gives_values and (magic not in MAGICS or magic in (Role.OBSERVE, Role.STEP))


def cleared(notebook: Notebook) -> set[str]:
    """Return the sources of the cells that show nothing, on a page that was saved with its outputs."""
    if not any(cell.outputs for cell in notebook.cells):
        return set()
    return {cell.source for cell in notebook.cells if not cell.outputs}


def code_of(cell: Cell, to_python: python.ToPython) -> python.Code:
    """Return what a cell reads and sets. It need not be valid."""
    body = cell.source.partition("\n")[2] if cell.source.lstrip().startswith("%%") else cell.source
    try:
        return python.analyse(python.parse(body, to_python), to_python) if cell.type == "code" else python.Code()
    except SyntaxError:
        return python.Code()


def name_in(cell: Cell, *roles: Role) -> str:
    """Return the name in a cell's header if it has one of these roles, else "". The header need not be valid."""
    if magic_of(cell.source) not in roles:
        return ""
    try:
        return split_header(cell.source)[0].name
    except BadInput:
        return "".join(cell.source.split()[1:2])
