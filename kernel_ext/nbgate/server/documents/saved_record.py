"""What `verify` says of a saved file, in a small form that is remembered until the file or the trusted key changes."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from nbgate.audit.comparison import Difference
from nbgate.audit.trust import Trust, own_signer
from nbgate.audit.verify import Authenticity, examine
from nbgate.core.errors import BadInput
from nbgate.core.model.records import Role, Route, Signer
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook.headers import magic_of
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.times import show_moment
from nbgate.files import read_notebook
from nbgate.runs.home import Home
from nbgate.views import parts
from nbgate.views.closeout import TESTED_NOTHING
from nbgate_widgets.card import Tone

_OPENED = re.compile(r"\b(R-[0-9a-f]{16}), opened by")  # As the card under the contract has it.


@dataclass(frozen=True)
class Ending:
    """How a record says that its run went."""

    status: str
    tone: Tone
    text: str


@dataclass(frozen=True)
class SavedRecord:
    """The verdict on a file."""

    verdict: Authenticity
    run: str  # The one whose seal it holds, or else whose outputs it shows. "" for a file that has not run.
    events: int  # How many the seal covers.
    claims: tuple[str, ...]  # The seal's status and disposition, if there is one.
    ending: Ending | None  # An altered record's word for it is not taken.
    findings: tuple[Difference, ...]
    notes: tuple[Difference, ...]
    cell_ids: tuple[str | None, ...]


def read(home: Home, path: Path) -> SavedRecord:
    """Verify a file as `nbgate verify` does in this home. Raises BadInput."""
    try:
        stat = path.stat()
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    return _verified(path, (stat.st_ino, stat.st_ctime_ns, stat.st_size), tuple(own_signer(home).runners))


@lru_cache(maxsize=32)
def _verified(path: Path, _version: tuple[int, ...], runners: tuple[Signer, ...]) -> SavedRecord:
    notebook = read_notebook(path)
    examined = examine(notebook, Trust(runners))
    result = examined.result
    return SavedRecord(
        verdict=result.verdict,
        run=result.predicate.run if result.predicate else _run_on_the_page(notebook),
        events=result.predicate.events if result.predicate else 0,
        claims=(result.predicate.status, result.predicate.disposition) if result.predicate else (),
        ending=ending_of(result.run) if result.run and result.verdict is not Authenticity.ALTERED else None,
        findings=tuple(result.differences),
        notes=tuple(examined.notes),
        cell_ids=tuple(cell.id for cell in notebook.cells),
    )


def ending_of(run: Run) -> Ending:
    """Say how a run went. It is good only if it is DONE, proves something, and has not been undone since."""
    when = show_moment(run.stopped_at or run.last_at)
    text = f"{parts.disposition(run)}. Run {run.id}, by {run.opened.operator}, {when}"
    if run.route is Route.DONE and outcome.tested_nothing(run):
        return Ending(parts.status(run), Tone.WARN, f"{TESTED_NOTHING}; {text}")
    tone = parts.tone(run)
    return Ending(parts.status(run), Tone.WARN if tone is Tone.ASK else tone, text)


def _run_on_the_page(notebook: Notebook) -> str:
    shown = str([cell.outputs for cell in notebook.cells if magic_of(cell.source) == Role.RUNBOOK])
    return found[1] if (found := _OPENED.search(shown)) else ""
