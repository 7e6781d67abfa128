"""docs/evidence-format.md against the code, and against real records."""

import base64
import hashlib
import json
from pathlib import Path

from msgspec import inspect

from nbgate.core.model.events import Event

SPECIFICATION = (Path(__file__).parents[2] / "docs/evidence-format.md").read_text()
EVIDENCE = "application/vnd.nbgate.evidence+json"
TAGS = ("parameters", "raises-exception", "skip-execution", "injected-parameters")


def stored(kind):
    """The name of each row that the tables need, with each word that it must hold."""
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield f"`{kind.tag}`" if kind.tag else kind.cls.__name__, f"`{field.name}"
            yield from stored(field.type)
    elif isinstance(kind, inspect.EnumType):
        yield from ((kind.cls.__name__, f"`{member.value}`") for member in kind.cls)
    elif isinstance(kind, inspect.UnionType):
        yield from (pair for one in kind.types for pair in stored(one))
    elif isinstance(kind, inspect.VarTupleType):
        yield from stored(kind.item_type)


def test_every_stored_field_and_word_is_specified():
    section = SPECIFICATION.partition("## Events")[2].partition("## The rules")[0]
    rows = {line.split(" | ")[0][2:]: line.split(" | ")[1] for line in section.split("\n") if line.startswith("| ")}
    needed = set(stored(inspect.type_info(Event)))
    assert len(needed) > 200
    assert sorted((row, word) for row, word in needed if word not in rows.get(row, "")) == []


def digest(value):
    doubles = json.loads(json.dumps(value), parse_int=float)
    return hashlib.sha256(json.dumps(doubles, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def output_digest(output):
    normal = {key: value for key, value in output.items() if key not in ("execution_count", "transient")}
    if "data" in normal:
        normal["data"] = {mime: "" if mime == EVIDENCE else value for mime, value in normal["data"].items()}
    return f"{'card' if output.get('metadata', {}).get('nbgate') == 'card' else 'output'}:{digest(normal)}"


def test_a_record_can_be_checked_from_the_specification_alone(records):
    cells = json.loads(records.paths["blocked"].read_text())["cells"]
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    (evidence,) = [output["data"][EVIDENCE] for output in outputs if EVIDENCE in output.get("data", {})]
    predicate = json.loads(base64.b64decode(json.loads(evidence["seal"])["payload"]))["predicate"]
    head = ""
    for seq, line in enumerate(evidence["journal"]):
        assert [json.loads(line)[key] for key in ("run", "seq", "prev")] == [predicate["run"], seq, head]
        head = hashlib.sha256(line.encode()).hexdigest()
    assert (len(evidence["journal"]), head) == (predicate["events"], predicate["head"])
    for cell, sealed in zip(cells, predicate["cells"], strict=True):
        tags = [tag for tag in TAGS if tag in cell["metadata"].get("tags", [])]
        assert (cell["cell_type"], digest(["".join(cell["source"]), tags, {}])) == (sealed["type"], sealed["source"])
        assert [output_digest(output) for output in cell.get("outputs", [])] == sealed.get("outputs", [])
