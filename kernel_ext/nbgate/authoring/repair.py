"""The repair of any notebook document into a valid one without outputs, with a note for each change.

Notes give the original's cell numbers. They name keys and never values, which may be secrets.
"""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import nbformat

from nbgate.core.errors import BadInput
from nbgate.core.limits import LIMITS
from nbgate.core.runbook.build import foreign_kernel
from nbgate.core.runbook.notebook import FORBIDDEN_TAGS, PYTHON_KERNEL, Cell, Notebook, parse_notebook, valid_id
from nbgate.core.runbook.plan import is_injected, is_papermill_notice
from nbgate.core.values.text import count

_LISTED_CELLS = 12


@dataclass(frozen=True)
class Note:
    """A remark on what an import changed, in one cell or in the whole notebook."""

    cell: int | None
    message: str

    def __str__(self) -> str:
        return f"cell {self.cell}: {self.message}" if self.cell else self.message


def repair(document: Any) -> tuple[Notebook, list[Note]]:
    """Return a valid notebook without outputs, and notes on what was changed.

    Raises BadInput with a clause that completes "FILE cannot be imported: ...".
    """
    notes: list[Note] = []
    if not isinstance(document, dict) or not {"nbformat", "cells", "worksheets"} & set(document):
        raise BadInput("it is JSON, but not a notebook")
    version = document.get("nbformat")
    if version in (2, 3):
        document = _upgrade_to_v4(document)
        notes.append(Note(None, f"Converted from notebook format {version} to 4.5."))
    elif version not in (4, "4", None):
        raise BadInput(f"it has notebook format {version!r}, and nbgate imports formats 2, 3 and 4")
    entries, metadata = document.get("cells"), document.get("metadata")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise BadInput("its cells are missing or are not a list of cells")
    if len(entries) > LIMITS.cells:
        raise BadInput(f"it has {len(entries):,} cells, and the limit is {LIMITS.cells:,}")
    notes += _check_kernel(Notebook((), metadata if isinstance(metadata, dict) else {}))
    if version not in (2, 3):
        notes += _schema_faults(document) + _id_faults(entries)
    sound = [_repair_cell(number, entry, notes) for number, entry in enumerate(entries, 1)]
    cells = parse_notebook({"nbformat": 4, "cells": sound}).cells
    if ran := [number for number, entry in enumerate(entries, 1) if entry.get("outputs")]:
        notes.append(Note(None, f"Dropped the outputs of {_name_cells(ran)}, since outputs may hold secrets."))
    notes += _dropped_metadata(metadata, entries)
    kept = [own for number, cell in enumerate(cells, 1) if (own := _without_leftovers(number, cell, notes))]
    return Notebook(tuple(kept), {"kernelspec": PYTHON_KERNEL}), sorted(notes, key=lambda note: note.cell or 0)


def _name_cells(numbers: list[int]) -> str:
    """Name these cells for a note, or only count them if they are many."""
    if len(numbers) > _LISTED_CELLS:
        return count(len(numbers), "cell")
    noun = "cells" if len(numbers) > 1 else "cell"
    return f"{noun} {', '.join(map(str, numbers))}"


def _upgrade_to_v4(document: dict[str, Any]) -> dict[str, Any]:
    version = int(document["nbformat"])
    try:
        entries = [entry for sheet in document["worksheets"] for entry in sheet["cells"]]
        languages = {entry.get("language") or "python" for entry in entries} - {"python"}
        # Outputs are the likeliest part to be malformed, and only their presence matters.
        outputs = [entry.pop("outputs", None) for entry in entries]
        for entry in entries:
            if entry["cell_type"] == "code":
                entry["outputs"] = []
        with warnings.catch_warnings(action="ignore"):
            old = nbformat.versions[version].to_notebook_json({"metadata": {}} | document)
            upgraded: dict[str, Any] = nbformat.convert(old, 4)
    except Exception as error:  # nbformat assumes a sound file, and fails in any way on another.
        raise BadInput(f"it is too malformed to convert from format {version} ({type(error).__name__})") from None
    for entry, held in zip(upgraded["cells"], outputs, strict=True):
        entry["outputs"] = bool(held)
        entry.pop("id", None)  # A random one.
    for key in ("orig_nbformat", "orig_nbformat_minor"):
        upgraded["metadata"].pop(key, None)
    if language := next(iter(languages), upgraded["metadata"].get("language")):
        upgraded["metadata"]["language_info"] = {"name": language}
    return upgraded


def _check_kernel(notebook: Notebook) -> list[Note]:
    """Return a note if the kernel is being replaced. Raises BadInput if its language is not Python."""
    name = notebook.setting("kernelspec", "name")
    if language := foreign_kernel(notebook):
        raise BadInput(f"it is a {language} notebook{f' (kernel {name})' if name else ''}, and nbgate runs only Python")
    if name == PYTHON_KERNEL["name"]:
        return []
    return [Note(None, f"The kernel was {name or 'not named'}. It is now {PYTHON_KERNEL['name']}.")]


def _schema_faults(document: dict[str, Any]) -> list[Note]:
    """Return a note for each breach of nbformat's schema. Ids are left out here, since they have notes of their own."""
    notes, minor = [], document.get("nbformat_minor")
    if type(minor) is not int or document.get("nbformat") != 4:
        notes.append(Note(None, "The format's version was missing or malformed. It is now 4.5."))
    elif minor != 5:
        notes.append(Note(None, f"Converted from notebook format 4.{minor} to 4.5."))
    probe: dict[str, Any] = document | {"nbformat": 4, "nbformat_minor": 4}
    probe["cells"] = [{key: value for key, value in entry.items() if key != "id"} for entry in document["cells"]]
    for entry in probe["cells"]:
        entry["cell_type"] = str(entry.get("cell_type"))  # nbformat's validator fails on anything else.
    for error in nbformat.validator.iter_validate(probe, version=4, version_minor=4):
        path = list(error.relative_path)
        number = path[1] + 1 if path[:1] == ["cells"] and len(path) > 1 else None
        where = ".".join(map(str, path[2:] if number else path))
        names_keys = error.validator in ("required", "additionalProperties")
        fault = error.message if names_keys else "its type or value is not one that the format allows"
        notes.append(Note(number, f"Repaired a schema error{f' in {where}' if where else ''}: {fault}."))
    return notes


def _id_faults(entries: list[dict[str, Any]]) -> list[Note]:
    faults: dict[str, list[int]] = {}
    seen = set()
    for number, entry in enumerate(entries, 1):
        cell_id = entry.get("id")
        if not isinstance(cell_id, str) or not valid_id(cell_id):
            faults.setdefault("missing" if cell_id is None else "invalid", []).append(number)
        elif cell_id in seen:
            faults.setdefault("repeated", []).append(number)
        else:
            seen.add(cell_id)
    return [
        Note(None, f"The id was {fault} in {_name_cells(numbers)}. Each has a new one.")
        for fault, numbers in faults.items()
    ]


def _repair_cell(number: int, entry: dict[str, Any], notes: list[Note]) -> dict[str, Any]:
    """Return a cell's JSON with a known type, clean tags and only valid attachments."""
    kind, source = entry.get("cell_type"), entry.get("source", entry.get("input"))
    if kind == "heading":
        level = entry.get("level")
        marks = "#" * (int(level or 1) if level in range(1, 7) else 1)
        kind, source = "markdown", [f"{marks} ", *(source if isinstance(source, list) else [source or ""])]
    elif kind not in ("code", "markdown", "raw"):
        notes.append(Note(number, f"Its type, {kind!r}, is unknown. Any text in it is kept as a raw cell."))
        kind = "raw"
    metadata, files = entry.get("metadata"), entry.get("attachments")
    tags = metadata.get("tags") if isinstance(metadata, dict) else None
    words = [tag for tag in (tags if isinstance(tags, list) else [tags]) if isinstance(tag, str)]
    names = dict.fromkeys(name.strip() for word in words for name in word.split(",") if name.strip())
    bundles = files.items() if isinstance(files, dict) and kind != "code" else ()
    return {
        "cell_type": kind,
        "id": entry.get("id"),
        "source": "" if source is None else source,
        "metadata": {"tags": list(names)},
        "attachments": {name: bundle for name, bundle in bundles if _is_bundle(bundle)},
    }


def _is_bundle(bundle: Any) -> bool:
    parts = [data if isinstance(data, list) else [data] for data in bundle.values()] if isinstance(bundle, dict) else []
    return bool(parts) and all(isinstance(line, str) for part in parts for line in part)


def _dropped_metadata(metadata: Any, entries: list[dict[str, Any]]) -> list[Note]:
    own = set(metadata if isinstance(metadata, dict) else ()) - {"kernelspec", "language_info"}
    tables = [entry["metadata"] for entry in entries if isinstance(entry.get("metadata"), dict)]
    of_cells = {key for table in tables for key in table} - {"tags"}
    owners = (("the notebook's", own), ("the cells'", of_cells))
    return [Note(None, f"Dropped from {owner} metadata: {', '.join(sorted(keys))}.") for owner, keys in owners if keys]


def _without_leftovers(number: int, cell: Cell, notes: list[Note]) -> Cell | None:
    """Remove what papermill left and the tags that a runbook may not have. Return None to drop the cell."""
    if is_injected(cell):
        names = ", ".join(re.findall(r"(?m)^(\w+) *=", cell.source)) or "nothing"
        notes.append(Note(number, f"Dropped the cell that papermill injected for one run. It set {names}."))
        return None
    if is_papermill_notice(cell):
        notes.append(Note(number, "Dropped papermill's error notice."))
        return None
    if "raises-exception" in cell.tags:
        notes.append(Note(number, "Dropped the tag raises-exception. An error in this cell now stops the run."))
    if "skip-execution" in cell.tags and cell.type == "code":
        notes.append(Note(number, "Dropped the tag skip-execution. The cell is now raw, so it still does not run."))
        cell = replace(cell, type="raw")
    tags = tuple(tag for tag in cell.tags if tag not in FORBIDDEN_TAGS)
    return None if cell.empty else replace(cell, tags=tags, source=trimmed(cell.source))


def trimmed(source: str) -> str:
    """Return the source without blank lines at either end."""
    lines = source.split("\n")
    filled = [index for index, line in enumerate(lines) if line.strip()]
    return "\n".join(lines[filled[0] : filled[-1] + 1]) if filled else ""
