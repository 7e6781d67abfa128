"""A long past, made quickly: one real run's rows and record, many times over."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from nbgate.core import seal
from nbgate.core.canonical import canonical, digest
from nbgate.core.content import EVIDENCE_MIME, cell_digest
from nbgate.core.notebook import parse_notebook
from support.world import World


def pad_ledger(world: World, runs: int) -> None:
    """Copy the rows of the ledger's last run under new ids. Only their number and size matter here."""
    state = world.state()
    request = next(iter(state.grants))
    series = f"WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < {runs})"
    with closing(sqlite3.connect(world.home.address)) as db, db:
        db.execute(
            f"CREATE TEMP TABLE ids AS {series} "
            "SELECT i, 'R-' || lower(hex(randomblob(8))) r, 'P-' || lower(hex(randomblob(16))) p FROM s"
        )
        for column, journal in (("r", state.id), ("p", request)):
            db.execute(
                f"INSERT INTO events SELECT {column}, seq, line FROM ids, events WHERE journal = ? ORDER BY 1, 2",
                [journal],
            )
        db.execute("INSERT INTO runs (id, root, head) SELECT r, r, r FROM ids")
        db.execute("INSERT INTO requests (id, key, runbook, open_until) SELECT p, p, 'earlier', 0 FROM ids")
        db.execute("INSERT INTO blobs SELECT lower(hex(randomblob(32))), randomblob(1000) FROM ids")
        db.execute(
            "INSERT INTO seals SELECT number + i, r, events, digest, seal FROM ids, seals "
            "WHERE number = (SELECT max(number) FROM seals)"
        )
    with closing(sqlite3.connect(world.home.address)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _evidence(document: dict) -> dict:
    outputs = (output.get("data", {}) for cell in document["cells"] for output in cell.get("outputs", ()))
    return next(data[EVIDENCE_MIME] for data in outputs if EVIDENCE_MIME in data)


def records(world: World, record: Path, count: int) -> Path:
    """A folder of authentic records, each with its own id, chain and signature."""
    text, folder, previous = record.read_text(), world.root / f"records-{count}", ""
    first = seal.unseal(_evidence(json.loads(text))["seal"])
    folder.mkdir()
    for number in range(1, count + 1):
        run, head = f"R-{number:016x}", ""
        document = json.loads(text.replace(first.run, run))
        evidence = _evidence(document)
        for at, line in enumerate(evidence["journal"]):
            evidence["journal"][at] = canonical(json.loads(line) | {"prev": head}).decode()
            head = digest(evidence["journal"][at])
        cells = tuple(map(cell_digest, parse_notebook(document).cells))
        predicate = replace(first, run=run, number=number, previous=previous, head=head, cells=cells)
        evidence["seal"] = seal.sign(predicate, world.home.key)
        previous = digest(evidence["seal"])
        (folder / f"{run}.ipynb").write_text(json.dumps(document, indent=1, ensure_ascii=False))
    return folder
