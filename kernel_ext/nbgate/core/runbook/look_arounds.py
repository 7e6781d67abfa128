"""Look-arounds: cells that a person ran beside a run, and that are no part of the runbook even once they are saved.

The kernel puts a marked card under each, so the saved file alone tells them apart, for lint, the command line and the
notebook alike. Clearing the cell's output makes it a part of the runbook.
"""

from collections.abc import Iterable

from nbgate.core.code import python
from nbgate.core.errors import BadInput
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import MAGICS, magic_of, split_header
from nbgate.core.runbook.notebook import INJECTED_TAG, PARAMETERS_TAG, Cell, Notebook, Output

MARK = {"nbgate": "card", "nbgate_cell": "look-around"}  # The metadata of that card.
HOW_TO_KEEP = "To make it part of the runbook, clear its output and save."
# What a stored plan has in a look-around's place. It keeps the cells' numbers, and none of the text.
LEFT_OUT = Cell("code", "", ("look-around",))


def has_mark(outputs: Iterable[Output]) -> bool:
    """Tell whether a look-around's card is among these outputs."""
    return any(output.get("metadata") == MARK for output in outputs)


def find(notebook: Notebook) -> dict[int, Cell]:
    """Return the look-arounds by their place in the notebook, from 1.

    A one-off `%%step` is one until it is given a verification or a rollback. No other cell with a role ever is.
    """
    marked = {number: cell for number, cell in enumerate(notebook.cells, 1) if _is_marked(cell)}
    if not marked:
        return {}
    made = {name_in(cell, Role.VERIFY, Role.ROLLBACK) for cell in notebook.cells} - {""}
    return {number: cell for number, cell in marked.items() if name_in(cell, Role.STEP) not in made}


def _is_marked(cell: Cell) -> bool:
    if not (cell.outputs and has_mark(cell.outputs)) or cell.type != "code" or cell.empty:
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
