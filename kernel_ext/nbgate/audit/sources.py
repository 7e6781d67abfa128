"""Runs from a ledger or from executed notebooks, one at a time. A bad one never stops the rest."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from nbgate.audit.folders import Place, places
from nbgate.audit.trust import Trust
from nbgate.audit.verify import Authenticity, examine_file
from nbgate.core.canonical import digest
from nbgate.core.errors import Altered, BadInput, NbgateError, Reason, Refused, RuleBroken
from nbgate.core.evidence import seal
from nbgate.core.model.journal import Chain, Entry
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Run
from nbgate.runs import lifecycle, seals
from nbgate.runs.home import Home
from nbgate.runs.journals import RequestJournal, RunJournal

IN_LEDGER = "ledger"
UNREADABLE = "unreadable"
BELIEVED = (IN_LEDGER, Authenticity.AUTHENTIC)


@dataclass(frozen=True)
class Found:
    """One run of a ledger, or one file. Where `run` is None, nothing in it can be believed."""

    id: str  # For a file that is altered: the run that it claims to be, if any.
    evidence: str  # IN_LEDGER, UNREADABLE, or the verifier's verdict.
    file: str = ""
    problem: str = ""
    run: Run | None = None
    lines: Sequence[bytes] = ()
    grants: dict[str, Grant] = field(default_factory=dict)  # As far as this source knows them.
    as_of: datetime | None = None
    seal: int = 0
    untrusted_signer: bool = False

    def entries(self) -> Iterator[Entry]:
        return map(Chain(self.id).follow, self.lines)


def has_head(lines: Sequence[bytes], events: int, head: str) -> bool:
    """Return whether a journal begins with the events that were sealed: `events` lines that end in `head`."""
    return 0 < events <= len(lines) and digest(lines[events - 1]) == head


def from_ledger(home: Home) -> Iterator[Found]:
    """Yield every run in the ledger, including those that cannot be read. A run whose kernel died is sealed first."""
    for run in home.ledger.all_runs():
        try:
            yield _read_from_ledger(home, run)
        except (Altered, RuleBroken) as error:
            yield Found(run, Authenticity.ALTERED, problem=error.reason)
        except NbgateError as error:
            yield Found(run, UNREADABLE, problem=error.reason)


def _read_from_ledger(home: Home, run_id: str) -> Found:
    ledger, journal = home.ledger, lifecycle.find(home, run_id)
    run = journal.state
    envelope = ledger.last_seal_of(run_id)
    if run.stop and not envelope:
        seals.seal_if_runner(journal)
        envelope = ledger.last_seal_of(run_id)
    sealed = seal.unseal(envelope) if envelope else None
    lines = ledger.lines(run_id)
    if sealed and not has_head(lines, sealed.events, sealed.head):
        raise Altered(f"The journal of {run_id} is not the one that seal {sealed.number} covers.")
    # What was decided after the run stopped is only in the request's own journal.
    grants = {request: RequestJournal(home, request).state for request in run.grants}
    number = sealed.number if sealed else 0
    return Found(id=run_id, evidence=IN_LEDGER, run=run, lines=lines, grants=grants, as_of=ledger.now(), seal=number)


def gather(home: Home) -> None:
    """Seal what is due, and bring this home's copies up to the ledger. Raises Refused if that takes another key."""
    for run_id in home.ledger.all_runs():
        journal = RunJournal(home, run_id)
        seals.refresh_copy(journal)
        if journal.state.stop and not home.ledger.seal_of(run_id, journal.chain.length):
            raise Refused(
                f"Run {run_id} has events that are not sealed yet, and this home's key is no runner's. "
                "No head was signed.",
                "give this command on a runner, or set NBGATE_RUNNER_KEY to a runner's key",
                "if that key is lost, a new one counts once it has started a step on this ledger",
                code=Reason.KEY_NEEDED,
            )


def places_of(paths: Iterable[Path]) -> list[Place]:
    """Return the places of all records under these paths. Raises BadInput for a path that does not exist."""
    found: list[Place] = []
    for path in paths:
        if not os.path.lexists(path):
            raise BadInput(f"There is no file or folder {path}.")
        found += places(path)
    return found


def from_file(place: Place, trust: Trust) -> Found:
    """Verify one notebook and return what it holds. A bad file is returned with its problem, and raises nothing."""
    try:
        if place.problem:
            raise BadInput(place.problem)
        examined = examine_file(Path(place.path), trust)
    except BadInput as error:
        return Found(id="", evidence=UNREADABLE, file=place.path, problem=error.reason)
    result = examined.result
    run, sealed, problem = result.run, result.predicate, "; ".join(map(str, result.differences))
    if run is None or sealed is None or result.verdict is Authenticity.ALTERED:
        return Found(id=sealed.run if sealed else "", evidence=result.verdict, file=place.path, problem=problem)
    return Found(
        id=run.id,
        evidence=result.verdict,
        file=place.path,
        problem=problem,
        run=run,
        lines=examined.lines,
        grants=run.grants,
        as_of=run.last_at,
        seal=sealed.number,
        untrusted_signer=not result.signer,
    )
