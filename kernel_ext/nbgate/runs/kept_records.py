"""Keeping the record in a notebook's file, before another run or an edit is saved over it.

A record that this home sealed has its copy there already. Any other, such as a colleague's, is copied to the home's
folder `kept`, byte for byte. None of this needs the ledger, or trusts the record.
"""

import contextlib
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from nbgate.core.canonical import digest
from nbgate.core.errors import Altered, BadInput
from nbgate.core.evidence import seal
from nbgate.core.evidence.content import EVIDENCE_MIME, CellDigest, cell_digest, evidence_in
from nbgate.core.runbook.notebook import Notebook, parse_json, parse_notebook
from nbgate.files import read_bytes, write_atomically
from nbgate.runs.home import Home


@dataclass(frozen=True)
class Kept:
    """Where a file's record is safe."""

    path: Path
    is_own: bool  # It is nbgate's own copy of a run of this home.

    def __str__(self) -> str:
        return f"The earlier record in this file is kept at {self.path}"


@dataclass(frozen=True)
class _Record:
    """As much of a file's record as it takes to tell whether another file has all of it."""

    data: bytes
    name: str  # The same for every file with the same evidence.
    run: str = ""  # This and the rest are empty where the seal cannot be read.
    journal: tuple[str, ...] = ()
    intact: frozenset[CellDigest] = frozenset()  # The sealed cells that the file still has.


def keep(home: Home, path: Path) -> Kept | None:
    """See that the record in this file, if it has one, has a copy in the home. Raises BadInput if that fails.

    An edited file is not copied again, since it has nothing of the record that the earlier copy lacks.
    """
    if not (record := _read(path)):
        return None
    if own := _own_copy(home, record):
        return Kept(own, is_own=True)
    folder = home.path / "kept" / record.name
    try:
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for number in itertools.count(1):
            # It looks again each time, because the kernel and the server may both be at this.
            if whole := next((copy for copy, other in _records_in(folder) if other.intact >= record.intact), None):
                break
            whole = folder / (path.name if number == 1 else f"{path.stem}-{number}.ipynb")
            with contextlib.suppress(FileExistsError):
                write_atomically(whole, record.data, replace=False)
                break
    except OSError as error:
        raise BadInput(
            f"{path.name} holds the record of an earlier run, which cannot be kept in {folder}: {error.strerror}.",
            "copy the file in the file browser (Duplicate) before this page is saved over it",
        ) from None
    assert whole is not None
    return Kept(whole, is_own=False)


def _own_copy(home: Home, record: _Record) -> Path | None:
    """Return nbgate's own copy of the run, if that has this record or has carried it on."""
    if not record.run.replace("-", "").isalnum():  # Anyone can make a seal, and name any folder in it.
        return None
    for copy, own in _records_in(home.path / "runs" / record.run):
        carried_on = own.journal[: len(record.journal)] == record.journal and own.journal != record.journal
        if carried_on or (own.name == record.name and own.intact >= record.intact):
            return copy
    return None


def _records_in(folder: Path) -> Iterator[tuple[Path, _Record]]:
    return ((path, record) for path in sorted(folder.glob("*.ipynb")) if (record := _read(path)))


def _read(path: Path) -> _Record | None:
    """Return a file's record, or None if it has none. Most files have none, and are spared the parsing."""
    try:
        data = read_bytes(path)
        notebook = parse_notebook(parse_json(data)) if EVIDENCE_MIME.encode() in data else Notebook(())
    except BadInput:
        return None
    if not (found := evidence_in(notebook)):
        return None
    try:
        newest = max(msgspec.convert(found, list[seal.Evidence]), key=lambda one: len(one.journal))
        predicate = seal.unseal(newest.seal)
    except (Altered, msgspec.ValidationError):
        return _Record(data, _name(found))
    sealed = {msgspec.structs.replace(cell, extra=False) for cell in predicate.cells}
    intact = frozenset(sealed.intersection(_digests(notebook)))
    return _Record(data, _name(newest), run=predicate.run, journal=newest.journal, intact=intact)


def _name(evidence: object) -> str:
    return digest(json.dumps(msgspec.to_builtins(evidence), sort_keys=True))[:16]


def _digests(notebook: Notebook) -> Iterator[CellDigest]:
    for cell in notebook.cells:
        with contextlib.suppress(BadInput, RecursionError):  # A malformed cell is none of the sealed ones.
            yield cell_digest(cell)
