"""The closing reports on a page: which are as this ledger sealed them, and which one is due."""

import contextlib
from dataclasses import dataclass

import msgspec

from nbgate.core.errors import Altered, BadInput
from nbgate.core.evidence import seal
from nbgate.core.evidence.content import EVIDENCE_MIME, cell_digest
from nbgate.core.runbook.notebook import Cell, Output
from nbgate.runs import seals
from nbgate.server.page.scene import Scene


@dataclass(frozen=True)
class Held:
    """An output on the page that claims to be evidence."""

    cell: str
    run: str = ""  # "" if its seal cannot be read.
    events: int = 0
    is_genuine: bool = False  # It is the page's own run's, exactly as this ledger sealed it.


def held(scene: Scene) -> list[Held]:
    """Return the page's closing reports."""
    return [_judged(scene, cell.id, output) for cell in scene.cells for output in cell.reports]


def _judged(scene: Scene, cell: str, output: Output) -> Held:
    with contextlib.suppress(Altered, BadInput, LookupError, TypeError, ValueError, RecursionError):
        evidence = msgspec.convert(output["data"][EVIDENCE_MIME], seal.Evidence)
        predicate = seal.unseal(evidence.seal)
        is_own = scene.run is not None and predicate.run == scene.run.id
        return Held(cell, predicate.run, predicate.events, is_own and _is_as_sealed(scene, output, evidence, predicate))
    return Held(cell)


def _is_as_sealed(scene: Scene, output: Output, evidence: seal.Evidence, predicate: seal.Predicate) -> bool:
    ledger = scene.place.home.ledger
    (digest,) = cell_digest(Cell("code", "", outputs=(output,))).outputs
    lines = tuple(line.decode() for line in ledger.lines(predicate.run)[: predicate.events])
    is_covered = any(digest in cell.outputs for cell in predicate.cells)
    return is_covered and (evidence.seal, evidence.journal) == (ledger.seal_of(predicate.run, predicate.events), lines)


def due(scene: Scene) -> Output | None:
    """Return the closing report over the whole journal, or None if the run is open or someone else must seal it."""
    journal = scene.journal
    if journal is None or not journal.state.stop:
        return None
    if scene.running and not journal.home.ledger.seal_of(journal.id, journal.chain.length):
        return None  # The kernel seals when its cell ends.
    sealed = seals.seal_if_runner(journal)
    return sealed.closing if sealed else None
