"""Starting from one of the runbooks that ship with nbgate."""

import difflib
from dataclasses import replace
from pathlib import Path

from nbgate.authoring import names
from nbgate.core.errors import BadInput
from nbgate.core.runbook.build import build_plan
from nbgate.core.runbook.notebook import Notebook
from nbgate.files import library, read_notebook
from nbgate.preflight import read_plan


def _shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(library().glob("*.ipynb"))}


def titles() -> dict[str, str]:
    """Return the title of each shipped runbook, by its name."""
    return {name: build_plan(read_notebook(path))[0].contract.title for name, path in _shipped().items()}


def find(name: str) -> Path:
    """Return the path of the shipped runbook with this name. Raises BadInput, with the list of what there is."""
    shipped = _shipped()
    if path := shipped.get(name.removesuffix(".ipynb")):
        return path
    matches = difflib.get_close_matches(name, shipped, 1)
    near = f" Did you mean {matches[0]}?" if matches else ""
    width = max(map(len, shipped), default=0)
    listed = "".join(f"\n  {stem:{width}}  {title}" for stem, title in titles().items())
    raise BadInput(f"The library has no runbook {name!r}, and nothing was written.{near} It has:{listed}")


def copy_of(source: Path, stem: str) -> Notebook:
    """Return a copy of a runbook, with an id made from the new file's name.

    Two runbooks with one id would share locks and history.
    """
    plan = read_plan(source)
    old, new = f"\nid: {plan.contract.id}\n", f"\n{names.id_line(stem)}\n"
    cells = (
        replace(cell, source=cell.source.replace(old, new, 1)) if cell.source.startswith("%%runbook") else cell
        for cell in plan.notebook.cells
    )
    return Notebook(tuple(cells), plan.notebook.metadata)
