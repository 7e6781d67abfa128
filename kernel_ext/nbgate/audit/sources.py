"""Runs from a ledger or from executed notebooks, one at a time. A bad one never stops the rest."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import MAXYEAR, MINYEAR, datetime
from pathlib import Path

from nbgate.audit.trust import Signer
from nbgate.audit.verify import Verdict, verify
from nbgate.core import seal
from nbgate.core.canonical import digest
from nbgate.core.content import EVIDENCE_MIME
from nbgate.core.errors import Altered, BadInput, NbgateError, RuleBroken
from nbgate.core.grants import Grant
from nbgate.core.journal import Chain, Entry
from nbgate.core.machine import Run
from nbgate.core.notebook import Notebook
from nbgate.files import read_notebook
from nbgate.runs import lifecycle, sealing
from nbgate.runs.home import Home
from nbgate.runs.journals import RequestJournal

IN_LEDGER = "ledger"
UNREADABLE = "unreadable"
BELIEVED = (IN_LEDGER, Verdict.AUTHENTIC)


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

    def entries(self) -> Iterator[Entry]:
        return map(Chain(self.id).follow, self.lines)


def has_head(lines: Sequence[bytes], events: int, head: str) -> bool:
    """Whether a journal begins with the events that were sealed."""
    return 0 < events <= len(lines) and digest(lines[events - 1]) == head


def from_ledger(home: Home) -> Iterator[Found]:
    """A run whose kernel has died is sealed on the way."""
    for run in home.ledger.all_runs():
        try:
            yield _in_ledger(home, run)
        except (Altered, RuleBroken) as error:
            yield Found(run, Verdict.ALTERED, problem=error.reason)
        except NbgateError as error:
            yield Found(run, UNREADABLE, problem=error.reason)


def _in_ledger(home: Home, run_id: str) -> Found:
    ledger, journal = home.ledger, lifecycle.find(home, run_id)
    run = journal.state
    if run.stop and not ledger.last_seal_of(run_id):
        sealing.seal(journal)
    envelope = ledger.last_seal_of(run_id)
    sealed, lines = seal.unseal(envelope) if envelope else None, ledger.lines(run_id)
    if sealed and not has_head(lines, sealed.events, sealed.head):
        raise Altered(f"The journal of {run_id} is not the one that seal {sealed.number} covers.")
    # What was decided after the run stopped is only in the request's own journal.
    grants = {request: RequestJournal(home, request).state for request in run.grants}
    number = sealed.number if sealed else 0
    return Found(run_id, IN_LEDGER, run=run, lines=lines, grants=grants, as_of=ledger.now(), seal=number)


def from_files(paths: Iterable[Path], signers: Sequence[Signer]) -> Iterator[Found]:
    """Raises BadInput for a path that does not exist."""
    for path in paths:
        if not os.path.lexists(path):
            raise BadInput(f"There is no file or folder {path}.")
        if path.is_dir():
            yield from _in_folder(path, signers)
        else:
            yield _in_file(path, signers)


def _in_folder(top: Path, signers: Sequence[Signer]) -> Iterator[Found]:
    closed: list[OSError] = []
    for folder, folders, names in os.walk(top, onerror=closed.append):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(".ipynb") and not name.startswith("."):
                yield _in_file(Path(folder, name), signers)
    for error in closed:
        yield Found("", UNREADABLE, str(error.filename), f"Cannot read {error.filename}: {error.strerror}.")


def _in_file(path: Path, signers: Sequence[Signer]) -> Found:
    try:
        if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises where permission is lacking.
            raise BadInput(f"{path} is not a regular file.")
        notebook = read_notebook(path)
        result = verify(notebook, signers)
    except BadInput as error:
        return Found("", UNREADABLE, str(path), error.reason)
    run, sealed, problem = result.run, result.predicate, "; ".join(map(str, result.differences))
    if run is None or sealed is None or result.verdict is Verdict.ALTERED:
        return Found(sealed.run if sealed else "", result.verdict, str(path), problem)
    if not _has_real_times(run):
        return Found(run.id, UNREADABLE, str(path), "It holds a time that has no zone or is out of range.")
    lines = _journal(notebook)
    return Found(run.id, result.verdict, str(path), problem, run, lines, run.grants, run.last_at, sealed.number)


def _has_real_times(run: Run) -> bool:
    """Anyone can sign a record with a key of their own, and its times must not break the sorting of the rest."""
    grants = run.grants.values()
    times = [run.opened_at, run.last_at, *(one.at for grant in grants for one in grant.decisions)]
    times += [moment for grant in grants for moment in (grant.request.filed, grant.request.expires)]
    return all(moment.tzinfo and MINYEAR < moment.year < MAXYEAR for moment in times)


def _journal(notebook: Notebook) -> list[bytes]:
    """Of a notebook whose evidence the verifier has accepted."""
    datas = (output.get("data") for cell in notebook.cells for output in cell.outputs)
    evidence = next(data[EVIDENCE_MIME] for data in datas if isinstance(data, dict) and EVIDENCE_MIME in data)
    return [line.encode("utf-8", "backslashreplace") for line in evidence["journal"]]
