"""Writing a new runbook as a notebook or as Markdown, never over an existing file."""

import json
import os
import re
from pathlib import Path

from nbgate.core.errors import BadInput
from nbgate.core.runbook.notebook import Cell, Notebook, to_bytes
from nbgate.files import is_markdown, write_atomically, writing
from nbgate.markdown import parse_markdown

_FRONT_MATTER = """---
jupyter:
  kernelspec:
    display_name: Python 3 (ipykernel)
    language: python
    name: python3
---"""
# Prose that would be split, or taken for code, unless a region holds it together.
_FRAGILE = re.compile(r"```|~~~|<!--|\n\s*\n\s*\n|^\s*(%|!(?!\[))|^[ \t]{4}|\s\Z", re.MULTILINE)


def require_free(path: Path) -> None:
    """Check that a runbook can be created under this name. Raises BadInput."""
    if path.suffix.lower() not in (".ipynb", ".md"):
        raise BadInput(f"{path} ends in neither .ipynb nor .md, so its format is unknown. Nothing was written.")
    if os.path.lexists(path):
        raise BadInput(f"{path} exists already, and nothing was written. Choose another name.")


def create(path: Path, data: bytes) -> None:
    """Write a new file, whole or not at all. Raises BadInput if it exists or cannot be written."""
    with writing(path):
        write_atomically(path, data, replace=False)


def save(path: Path, notebook: Notebook) -> None:
    """Write a new runbook in the format that its name ends in. Raises BadInput."""
    require_free(path)
    create(path, to_markdown(notebook).encode() if is_markdown(path) else to_bytes(notebook))


def to_markdown(notebook: Notebook) -> str:
    """Render a notebook as jupytext's Markdown. Raises BadInput unless it reads back as the same cells."""
    blocks, after_prose = [_FRONT_MATTER], False
    for cell in notebook.cells:
        block = _cell_to_markdown(cell)
        prose = block == cell.source
        blocks.append("\n" + block if prose and after_prose else block)  # Two blank lines part two cells of prose.
        after_prose = prose
    text = "\n\n".join(blocks) + "\n"
    try:
        read = [(cell.type, cell.source, cell.tags) for cell in parse_markdown(text).cells]
        for number, cell in enumerate(notebook.cells, 1):
            if read[number - 1 : number] != [(cell.type, cell.source, cell.tags)]:
                raise BadInput(f"cell {number} would not read back as it is")
    except BadInput as error:
        raise BadInput(
            f"Markdown cannot hold this runbook, and nothing was written: {error}.", "write it as .ipynb"
        ) from None
    return text


def _cell_to_markdown(cell: Cell) -> str:
    tags = f" tags={json.dumps(cell.tags)}" if cell.tags else ""
    if cell.type == "code":
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", cell.source))])
        return f"{fence}python{tags}\n{cell.source}\n{fence}"
    if cell.type == "markdown" and not tags and not _FRAGILE.search(cell.source):
        return cell.source
    if cell.type == "raw":
        name = "raw"
    elif "#endregion" in cell.source:
        name = "md"
    else:
        name = "region"
    return f"<!-- #{name}{tags} -->\n{cell.source}\n<!-- #end{name} -->"
