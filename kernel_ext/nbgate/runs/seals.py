"""The executed notebook and its seal, made from the ledger alone, so that any process can do it."""

import contextlib
import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

import nbgate
from nbgate.core.errors import BadInput, LedgerError, NbgateError
from nbgate.core.evidence import dsse
from nbgate.core.evidence import seal as seal_format
from nbgate.core.evidence.content import EVIDENCE_MIME, RECORD_METADATA, cell_digest, evidence_in
from nbgate.core.model.events import Noted, Shown
from nbgate.core.model.records import Correction
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook import amendments, program, saved_edits
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.notebook import Cell, Notebook, Output
from nbgate.core.runbook.plan import Plan
from nbgate.core.wording import NextCommand
from nbgate.files import read_notebook
from nbgate.runs import outputs
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.views.outputs import card_output
from nbgate.views.report import sealed_card


@dataclass(frozen=True)
class Sealed:
    """A sealed notebook, its closing output, and the path of nbgate's own copy."""

    notebook: Notebook
    closing: Output
    path: Path


def stored_plan(home: Home, run: Run) -> Plan:
    """Return a run's plan from the ledger, with the items of each list that has begun."""
    return home.plan(run.opened.plan).expanded(outcome.begun_lists(run))


def saved_edit(home: Home, run: Run, step: str, page: Notebook) -> saved_edits.SavedEdit | None:
    """Return a correction in the saved page that this step of a run would miss."""
    bound = partial(home.parameters, run.brief)
    return saved_edits.before_step(stored_plan(home, run), group_of(step), page, run.opened, run.id, bound)


def corrections(home: Home, earlier: Run, later: Run) -> tuple[Correction, ...]:
    """Return the earlier run's rollback cells that a rollback has amended. Its notebook is where they were edited."""
    if earlier.undoes or not later.undoes or earlier.brief.fingerprint == later.brief.fingerprint:
        return ()
    pairs = amendments.corrected_rollbacks(stored_plan(home, earlier), stored_plan(home, later))
    return tuple(Correction(cell_digest(old).source, cell_digest(new).source) for old, new in pairs.values())


def note_opener(home: Home, run_id: str) -> None:
    """Note that this home's key has opened a run, and so may seal it."""
    home.ledger.set_mark(f"opener:{run_id}", dsse.public_key(home.key))


def note_page(home: Home, run_id: str) -> None:
    """Note that a run is conducted on a page, whose cells Jupyter may clear or run again where no seal sees it."""
    home.ledger.set_mark(f"page:{run_id}", "yes")


def _opener(home: Home, run_id: str) -> str:
    """Return the key that opened a run, or "" for a run of the first release, which noted no keys."""
    return home.ledger.mark(f"opener:{run_id}")


def note_runner(home: Home) -> None:
    """Note that this home's key has started a step, and so may seal any run of the ledger."""
    home.ledger.set_mark(f"runner:{dsse.public_key(home.key)}", "yes")


def may_seal(home: Home, run_id: str) -> bool:
    """Tell whether this home's key is a runner's. An auditor would not trust a seal by an approver's own."""
    ledger = home.ledger
    opener = _opener(home, run_id)
    if not opener:
        first = ledger.first_seal_of(run_id)
        if not first:
            return True
        opener = seal_format.unseal(first).signer
    if not home.has_key:
        return False
    own = dsse.public_key(home.key)
    return own == opener or bool(ledger.mark(f"runner:{own}"))


def is_sealed_in(journal: RunJournal, path: Path) -> bool:
    """Tell whether the notebook at this path holds a closing report of this run. One that is unreadable does not."""
    first_line = journal.home.ledger.lines(journal.id)[0].decode()
    try:
        return json.dumps(first_line) in json.dumps(evidence_in(read_notebook(path)))
    except BadInput:
        return False


def seal(journal: RunJournal) -> Sealed:
    """Seal a stopped run as it stands, and write nbgate's own copy. With no new event, no new seal."""
    sealed = _seal(journal, may_sign=True)
    assert sealed is not None
    return sealed


def seal_if_runner(journal: RunJournal) -> Sealed | None:
    """Do the same for a run that may be someone else's. Returns None if a new seal is due, and is left to a runner."""
    return _seal(journal, may_sign=may_seal(journal.home, journal.id))


def _seal(journal: RunJournal, *, may_sign: bool) -> Sealed | None:
    home, ledger = journal.home, journal.home.ledger
    with ledger.transaction():
        journal.sync()
        run, chain = journal.state, journal.chain
        path = home.copy_path(run.id, run.brief.runbook)
        # The card is kept as it was sealed, since a later nbgate may word it differently.
        kept = f"closing:{run.id}:{chain.length}"
        [closing] = home.outputs(ledger.mark(kept)) or [card_output(sealed_card(run, home.wording))]
        closing["data"][EVIDENCE_MIME] = {}
        plan = stored_plan(home, run)
        cells = _cells(home, run, plan, closing)
        digests = tuple(cell_digest(cell, extra=extra) for cell, extra in cells)
        envelope = ledger.seal_of(run.id, chain.length)
        current = envelope and seal_format.unseal(envelope).cells == digests
        if not (current or may_sign):
            return None
        if envelope and not current:
            journal.record(Noted("nbgate", f"Sealed again, as nbgate {nbgate.__version__} draws it."))
            return seal(journal)
        if not envelope:
            ledger.set_mark(kept, home.put_outputs([closing]))
            number, previous = ledger.last_seal()
            predicate = seal_format.Predicate(
                run=run.id,
                ledger=ledger.id,
                number=number + 1,
                previous=previous,
                sealed=ledger.now(),
                status=run.route,
                disposition=outcome.disposition(run),
                events=chain.length,
                head=chain.head,
                cells=digests,
                signer=dsse.public_key(home.key),
                prompts=tuple(cell.count or 0 for cell, _ in cells) if ledger.mark(f"page:{run.id}") else (),
            )
            envelope = seal_format.sign(predicate, home.key)
            ledger.add_seal(predicate.number, run.id, chain.length, envelope)
            ledger.on_commit(ledger.checkpoint)
        lines = tuple(line.decode() for line in ledger.lines(run.id))
        evidence = seal_format.Evidence(str(chain.version), lines, envelope)
        closing["data"][EVIDENCE_MIME] = msgspec.to_builtins(evidence)
        metadata = {key: value for key, value in plan.notebook.metadata.items() if key != "widgets"}
        notebook = Notebook(tuple(cell for cell, _ in cells), metadata | {RECORD_METADATA: {"run": run.id}})
        ledger.on_commit(lambda: _publish(home, run, path, notebook, envelope))
    return Sealed(notebook, closing, path)


def take_late_denial(journal: RunJournal) -> None:
    """Put a later denial of a stopped run's request on its record, if this home may seal that.

    A denial goes at once only to the run that filed the request, and other runs may have waited on it too. A run of
    the first release is left as it is, since a new seal would make its archived copies stale.
    """
    home, run = journal.home, journal.state
    if run.stop and run.grant and not run.grant.ending and _opener(home, run.id) and may_seal(home, run.id):
        with contextlib.suppress(NbgateError):  # A damaged request must not hide the run.
            journal.copy_late_denial(run.grant.id)


def refresh_copy(journal: RunJournal) -> None:
    """Bring this home's copy up to date.

    Another runner may have sealed the run, or died before it wrote the file. An approver may have added to it.
    """
    take_late_denial(journal)
    if journal.state.stop and not is_published(journal):
        seal_if_runner(journal)


def is_published(journal: RunJournal) -> bool:
    """Tell whether this home's copy holds the seal over all of the journal, and has its status file beside it."""
    home, run = journal.home, journal.state
    path, envelope = home.copy_path(run.id, run.brief.runbook), home.ledger.seal_of(run.id, journal.chain.length)
    try:
        holds_the_seal = bool(envelope) and json.dumps(envelope).encode() in path.read_bytes()
    except OSError:
        return False
    return holds_the_seal and outputs.status_files(path) == outputs.due_status_files(path, run.route)


def _publish(home: Home, run: Run, path: Path, notebook: Notebook, envelope: str) -> None:
    """Write the files, after the commit. A file must not show a seal whose number the ledger could give out again."""
    with home.ledger.transaction():  # It keeps an older seal from being written over a newer one.
        if home.ledger.last_seal_of(run.id) != envelope and path.exists():
            return
        try:
            outputs.write(path, run, notebook, home.wording)
        except OSError as error:
            raise LedgerError(
                f"Run {run.id} is in the ledger, but {path} cannot be written: {error.strerror}.",
                NextCommand("status", (run.id,)),
            ) from None
        outputs.refresh(home, run, notebook)


def _cells(home: Home, run: Run, plan: Plan, closing: Output) -> list[tuple[Cell, bool]]:
    """Return each cell with its outputs, and whether it is outside the plan."""

    def filled(cell: Cell, key: int | str) -> Cell:
        shown = run.shown.get(key)
        held = home.outputs(shown.outputs) if shown else []
        count = shown.count if shown and shown.count else None
        return replace(cell, outputs=(*held, *([closing] if key == carrier else [])), count=count)

    planned = program.for_run(plan, run.opened).cells
    contract = plan.contract_cell.number
    carrier = run.closing or contract
    numbers = {cell.number for cell in planned}
    extras: dict[int, list[Shown]] = {}
    for shown in run.shown.values():
        if shown.key:
            extras.setdefault(shown.cell if shown.cell in numbers else contract, []).append(shown)
    cells = []
    for cell in planned:
        cells.append((filled(cell.cell, cell.number), False))
        cells += [(filled(Cell("code", one.source), one.key), True) for one in extras.get(cell.number, [])]
    return cells
