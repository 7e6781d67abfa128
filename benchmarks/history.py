"""A long past, made quickly: one real run's rows and record, many times over."""

import base64
import hashlib
import itertools
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_ssh_private_key
from msgspec.structs import replace

from benchmarks.workloads import SignedWorld
from nbgate.core.canonical import canonical, digest
from nbgate.core.evidence import seal
from nbgate.core.evidence.content import EVIDENCE_MIME, cell_digest
from nbgate.core.identity import sshsig, statements
from nbgate.core.model.events import Requested
from nbgate.core.runbook.notebook import parse_notebook


def pad_ledger(world: SignedWorld, runs: int) -> None:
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


def _ssh_signature(key: Ed25519PrivateKey, message: bytes) -> str:
    """As `ssh-keygen -Y sign` makes it, without a process for each."""

    def strings(*parts: bytes) -> bytes:
        return b"".join(len(part).to_bytes(4) + part for part in parts)

    scheme, context = b"ssh-ed25519", strings(sshsig.NAMESPACE.encode(), b"", b"sha512")
    signature = key.sign(b"SSHSIG" + context + strings(hashlib.sha512(message).digest()))
    public = strings(strings(scheme, key.public_key().public_bytes_raw()))
    blob = b"SSHSIG" + (1).to_bytes(4) + public + context + strings(strings(scheme, signature))
    return f"-----BEGIN SSH SIGNATURE-----\n{base64.b64encode(blob).decode()}\n-----END SSH SIGNATURE-----\n"


def _signed_anew(world: SignedWorld) -> Iterator[dict[str, object]]:
    """The last run's request and approval, by event type, with signatures that no cache has met."""
    asker, approver = (load_ssh_private_key((world.team.folder / n).read_bytes(), None) for n in ("asker", "first"))
    (grant,) = world.state().grants.values()
    for number in itertools.count(1):
        at = grant.request.asker.at - timedelta(seconds=number)
        signature = _ssh_signature(asker, statements.asking(grant.request.ledger, grant.request.brief, at))
        request = replace(grant.request, asker=replace(grant.request.asker, at=at, signature=signature))
        signature = _ssh_signature(approver, statements.deciding(request, grant.approval))
        yield {"requested": Requested(request), "decided": replace(grant.approval, signature=signature)}


def records(world: SignedWorld, record: Path, count: int) -> Path:
    """A folder of authentic records, each with its own id, chain and three signatures."""
    text, folder, previous = record.read_text(), world.root / f"records-{count}", ""
    first = seal.unseal(_evidence(json.loads(text))["seal"])
    folder.mkdir()
    for number, anew in zip(range(1, count + 1), _signed_anew(world), strict=False):
        run, head = f"R-{number:016x}", ""
        document = json.loads(text.replace(first.run, run))
        evidence = _evidence(document)
        for at, line in enumerate(evidence["journal"]):
            entry = json.loads(line)
            event = anew.get(entry["event"]["type"], entry["event"])
            evidence["journal"][at] = canonical(entry | {"prev": head, "event": event}).decode()
            head = digest(evidence["journal"][at])
        cells = tuple(map(cell_digest, parse_notebook(document).cells))
        predicate = replace(first, run=run, number=number, previous=previous, head=head, cells=cells)
        evidence["seal"] = seal.sign(predicate, world.home.key)
        previous = digest(evidence["seal"])
        (folder / f"{run}.ipynb").write_text(json.dumps(document, indent=1, ensure_ascii=False))
    return folder
