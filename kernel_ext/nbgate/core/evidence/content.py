"""What a reader sees of a notebook, in a form that survives being saved by any Jupyter tool.

JupyterLab rewrites numbers and merges stream chunks; nbformat splits texts into lines. None of that
changes these digests. The evidence itself is blanked, since it holds them.
"""

import json
from collections.abc import Iterable
from typing import Any

from nbgate.core.canonical import digest
from nbgate.core.model.records import Record
from nbgate.core.runbook.notebook import INJECTED_TAG, Cell, Notebook, Output, joined

EVIDENCE_MIME = "application/vnd.nbgate.evidence+json"
RECORD_METADATA = "nbgate"  # The key of a notebook's metadata that marks a record or a run copy.
COPIED_FROM = "copied_from"  # Under that key, in a run copy: the way from its folder to its policy's.
ORIGINAL_POLICY = "original_policy"  # And beside it, where that policy was.
CARD_METADATA = {"nbgate": "card"}
_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


class CellDigest(Record, frozen=True):
    """The digests of one cell's source and outputs, as the seal holds them."""

    type: str
    source: str
    outputs: tuple[str, ...] = ()  # Each is KIND:DIGEST.
    extra: bool = False  # Outside the plan. Where a browser keeps such a cell is not known.


def evidence_in(notebook: Notebook) -> list[Any]:
    """Return the value of each output that claims to be evidence."""
    return [output["data"][EVIDENCE_MIME] for _, output in closing_outputs(notebook)]


def closing_outputs(notebook: Notebook) -> list[tuple[int, Output]]:
    """Return each output that claims to be evidence, with its cell's place in the file, from 1."""
    return [
        (number, output)
        for number, cell in enumerate(notebook.cells, 1)
        for output in cell.outputs
        if isinstance(output.get("data"), dict) and EVIDENCE_MIME in output["data"]
    ]


def is_executed(notebook: Notebook) -> bool:
    """Return whether the notebook is a record or a run copy.

    The paths in papermill's metadata count too, since it writes its output file before the first cell runs.
    """
    source, copy = notebook.setting("papermill", "input_path"), notebook.setting("papermill", "output_path")
    return bool(evidence_in(notebook)) or RECORD_METADATA in notebook.metadata or source != copy


def cell_digest(cell: Cell, *, extra: bool = False) -> CellDigest:
    """Return the digests of the cell. Raises BadInput if an output is malformed."""
    tags = cell.execution_tags
    if INJECTED_TAG in cell.tags:
        tags = [*tags, INJECTED_TAG]
    attachments = {name: _normalised_bundle(bundle) for name, bundle in cell.attachments.items()}
    outputs: tuple[str, ...] = ()
    if cell.outputs:
        outputs = tuple(f"{_output_kind(one)}:{_json_digest(_normalised_output(one))}" for one in merged(cell.outputs))
    source = _json_digest([cell.source, tags, attachments])
    return CellDigest(type=cell.type, source=source, outputs=outputs, extra=extra)


def merged(outputs: Iterable[Output]) -> list[Output]:
    """Return the outputs with neighbouring chunks of one stream joined into one output."""
    result: list[Output] = []
    chunks: list[str] = []
    for output in outputs:
        if output.get("output_type") != "stream":
            result.append(output)
        elif text := joined(output.get("text")):
            if not (result and result[-1].get("text") is chunks and result[-1]["name"] == output.get("name")):
                chunks = []
                result.append({"output_type": "stream", "name": output.get("name"), "text": chunks})
            chunks.append(text)
    return [{**one, "text": "".join(one["text"])} if one.get("output_type") == "stream" else one for one in result]


def printed_text(outputs: Iterable[Output]) -> str:
    """Return what a cell's own code printed and displayed, as text, without nbgate's cards."""
    parts = []
    for output in outputs:
        data = output.get("data")
        if output.get("output_type") == "stream":
            parts.append(joined(output.get("text")))
        elif isinstance(data, dict) and "text/plain" in data and not is_card(output):
            parts.append(joined(data["text/plain"]) + "\n")
    return "".join(parts)


def is_card(output: Output) -> bool:
    """Tell whether an output is nbgate's own, and not that of the cell's code."""
    metadata = output.get("metadata")
    return isinstance(metadata, dict) and metadata.get("nbgate") == "card"


def _output_kind(output: Output) -> str:
    return "card" if is_card(output) else "output"


def _normalised_output(output: Output) -> Any:
    normal = {key: value for key, value in output.items() if key not in ("execution_count", "transient")}
    if isinstance(normal.get("data"), dict):
        normal["data"] = _normalised_bundle(normal["data"])
    return normal


def _normalised_bundle(data: dict[str, Any]) -> dict[str, Any]:
    """Return a MIME bundle with its lists of lines joined and its evidence blanked."""
    bundle: dict[str, Any] = {}
    for mime, value in data.items():
        if mime == EVIDENCE_MIME:
            bundle[mime] = ""
        elif mime == "application/json" or mime.endswith("+json") or not isinstance(value, list):
            bundle[mime] = value
        else:
            bundle[mime] = joined(value)
    return bundle


def _as_doubles(value: Any) -> Any:
    """Return the value with each number as a float.

    A browser holds every number as a double, so 1.0 comes back as 1, and large integers come back rounded.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {key: _as_doubles(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_doubles(item) for item in value]
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value) + 0.0 if abs(value) < 1e308 else None
    return value


def _json_digest(value: Any) -> str:
    return digest(_ENCODER.encode(_as_doubles(value)))
