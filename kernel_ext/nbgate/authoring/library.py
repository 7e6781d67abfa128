"""Starting from one of the runbooks that ship with nbgate."""

import difflib
from dataclasses import replace
from pathlib import Path

from nbgate.authoring import naming
from nbgate.core.errors import BadInput
from nbgate.core.runbook.notebook import Notebook
from nbgate.files import library
from nbgate.preflight import read_plan


def find(name: str) -> Path:
    """Raises BadInput, with the list of what there is."""
    shipped = {path.stem: path for path in sorted(library().glob("*.ipynb"))}
    if path := shipped.get(name.removesuffix(".ipynb")):
        return path
    near = "".join(f" Did you mean {word}?" for word in difflib.get_close_matches(name, shipped, 1))
    width = max(map(len, shipped), default=0)
    listed = "".join(f"\n  {stem:{width}}  {read_plan(path).contract.title}" for stem, path in shipped.items())
    raise BadInput(f"The library has no runbook {name!r}, and nothing was written.{near} It has:{listed}")


def copy_of(source: Path, stem: str) -> Notebook:
    """The copy's id comes from its own name: two runbooks with one id would share locks and history."""
    plan = read_plan(source)
    old, new = f"\nid: {plan.contract.id}\n", f"\n{naming.id_line(stem)}\n"
    cells = (
        replace(cell, source=cell.source.replace(old, new, 1)) if cell.source.startswith("%%runbook") else cell
        for cell in plan.notebook.cells
    )
    return Notebook(tuple(cells), plan.notebook.metadata)
