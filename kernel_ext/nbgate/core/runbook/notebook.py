"""A notebook file's content, read without nbformat, which is slow to import and repairs in silence."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from nbgate.core.canonical import well_formed
from nbgate.core.errors import BadInput
from nbgate.core.limits import LIMITS

Output = dict[str, Any]

PARAMETERS_TAG = "parameters"
INJECTED_TAG = "injected-parameters"
PAPERMILL_ERROR_TAG = "papermill-error-cell-tag"
FORBIDDEN_TAGS = ("raises-exception", "skip-execution")
EXECUTION_TAGS = (PARAMETERS_TAG, *FORBIDDEN_TAGS)
PYTHON_KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}


@dataclass(frozen=True)
class Cell:
    """One cell of a notebook."""

    type: str
    source: str
    tags: tuple[str, ...] = ()
    id: str | None = None
    outputs: tuple[Output, ...] = ()
    attachments: dict[str, Any] = field(default_factory=dict)
    count: int | None = None

    @property
    def empty(self) -> bool:
        return not self.source.strip()

    @property
    def execution_tags(self) -> list[str]:
        """The tags that affect how the cell runs, in a fixed order."""
        return [tag for tag in EXECUTION_TAGS if tag in self.tags]


@dataclass(frozen=True)
class Notebook:
    """A notebook's cells and metadata, whatever file format they came from."""

    cells: tuple[Cell, ...]
    metadata: dict[str, Any] = field(default_factory=dict)

    def setting(self, section: str, key: str) -> str:
        """Return a text from the metadata, or "" if there is none."""
        table = self.metadata.get(section)
        value = table.get(key) if isinstance(table, dict) else None
        return value if isinstance(value, str) else ""


def plain_source(source: str) -> str:
    """Return the source with Unix line ends, and with lone surrogates written as escapes."""
    return well_formed(source).replace("\r\n", "\n").replace("\r", "\n")


def joined(text: object) -> str:
    """Return a notebook's text as one string. nbformat stores it as one string or as a list of lines.

    Raises BadInput for anything else.
    """
    if isinstance(text, list) and all(isinstance(line, str) for line in text):
        return "".join(text)
    if not isinstance(text, str):
        raise BadInput(f"it holds {type(text).__name__} where text belongs")
    return text


def parse_json(data: bytes) -> Any:
    """Parse JSON in any Unicode encoding. Raises BadInput.

    A repeated key is refused, since readers disagree on which one counts.
    """

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = dict(pairs)
        if len(table) < len(pairs):
            raise BadInput(f"it repeats the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r}")
        return table

    if not data.strip():
        raise BadInput("it is empty")
    try:
        return json.loads(data, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise BadInput(f"it is not valid JSON ({error.msg}: line {error.lineno})") from None
    except UnicodeDecodeError:
        raise BadInput("it is not UTF-8 text") from None
    except RecursionError:
        raise BadInput("it is nested too deeply") from None
    except ValueError:
        raise BadInput("it holds a number that is too long") from None


def parse_notebook(document: Any) -> Notebook:
    """Check a notebook's parsed JSON, and return its content.

    Raises BadInput with a clause that completes "FILE is not a usable notebook: ...".
    """
    if not isinstance(document, dict) or "nbformat" not in document:
        raise BadInput("it has no nbformat version")
    if document["nbformat"] != 4:
        hint = ". Convert it with `nbgate import`" if document["nbformat"] in (2, 3) else ""
        raise BadInput(f"it has notebook format {document['nbformat']!r}, and nbgate runs format 4{hint}")
    cells, metadata = document.get("cells"), document.get("metadata", {})
    if not isinstance(cells, list) or not isinstance(metadata, dict):
        raise BadInput("its cells or its metadata are missing or malformed")
    if len(cells) > LIMITS.cells:
        raise BadInput(f"it has {len(cells):,} cells, and the limit is {LIMITS.cells:,}")
    parsed = []
    for number, cell in enumerate(cells, 1):
        try:
            parsed.append(_parse_cell(cell))
        except BadInput as error:
            raise BadInput(f"cell {number} is malformed: {error}") from None
    return Notebook(tuple(parsed), metadata)


def _parse_cell(cell: Any) -> Cell:
    if not isinstance(cell, dict) or cell.get("cell_type") not in ("code", "markdown", "raw"):
        raise BadInput("its type is not code, markdown or raw")
    source = joined(cell.get("source"))
    if len(source) > LIMITS.cell_chars:
        raise BadInput(f"it has {len(source):,} characters, and the limit is {LIMITS.cell_chars:,}")
    metadata, outputs = cell.get("metadata", {}), cell.get("outputs", [])
    attachments = cell.get("attachments") or {}
    tags = metadata.get("tags", []) if isinstance(metadata, dict) else None
    if not isinstance(tags, list) or not all(isinstance(tag, str) for tag in tags):
        raise BadInput("its tags are not a list of names")
    if not isinstance(outputs, list) or not all(isinstance(output, dict) for output in outputs):
        raise BadInput("its outputs are not a list of outputs")
    if not isinstance(attachments, dict) or not all(isinstance(one, dict) for one in attachments.values()):
        raise BadInput("its attachments are not a table of files")
    cell_id = cell["id"] if isinstance(cell.get("id"), str) else None
    return Cell(
        type=cell["cell_type"],
        source=plain_source(source),
        tags=tuple(tags),
        id=cell_id,
        outputs=tuple(outputs),
        attachments=attachments,
        count=count if type(count := cell.get("execution_count")) is int else None,
    )


def to_document(notebook: Notebook) -> dict[str, Any]:
    """Return the notebook as JSON data in format 4.5, with a unique id for every cell."""
    cells = []
    used: set[str] = set()
    for position, cell in enumerate(notebook.cells):
        cell_id = cell.id or ""
        if cell_id in used or not valid_id(cell_id):
            cell_id = f"nbgate-{position}"
        while cell_id in used:
            cell_id += "x"
        used.add(cell_id)
        entry: dict[str, Any] = {
            "cell_type": cell.type,
            "id": cell_id,
            "metadata": {"tags": list(dict.fromkeys(cell.tags))} if cell.tags else {},
            "source": cell.source.splitlines(keepends=True),
        }
        if cell.type == "code":
            entry |= {"execution_count": cell.count, "outputs": list(cell.outputs)}
        elif cell.attachments:
            entry["attachments"] = cell.attachments
        cells.append(entry)
    return {"cells": cells, "metadata": notebook.metadata, "nbformat": 4, "nbformat_minor": 5}


def valid_id(cell_id: str) -> bool:
    """Return whether nbformat accepts this as a cell's id."""
    return 0 < len(cell_id) <= 64 and cell_id.isascii() and cell_id.replace("-", "").replace("_", "").isalnum()


def to_bytes(notebook: Notebook) -> bytes:
    """Return the content of the notebook's `.ipynb` file."""
    text = json.dumps(to_document(notebook), indent=1, sort_keys=True, ensure_ascii=False, check_circular=False)
    return (text + "\n").encode("utf-8", "backslashreplace")
