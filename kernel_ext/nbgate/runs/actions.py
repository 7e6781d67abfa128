"""What a person can do to a run from outside its kernel: note, pause, close, attest and sign off."""

import contextlib
from datetime import timedelta
from typing import TypeVar

from msgspec.structs import replace

from nbgate.core.canonical import digest
from nbgate.core.errors import BadInput, LedgerError, NbgateError, Reason, Refused, did_you_mean
from nbgate.core.identity import statements
from nbgate.core.model import events as ev
from nbgate.core.run import admission, next_commands, outcome
from nbgate.core.run.grants import request_key
from nbgate.core.run.machine import Run
from nbgate.core.wording import NextCommand
from nbgate.runs import control, identity, leases, lifecycle, postponed, requests, seals, typed_text
from nbgate.runs.home import Home, user
from nbgate.runs.journals import RunJournal

Signed = TypeVar("Signed", ev.Attested, ev.SignedOff)
_ATTESTATION_KEEPS = timedelta(hours=24)


def live_run_id(home: Home, run: Run) -> str:
    """Return the last run of this chain whose kernel is alive, or ""."""
    return next((one for one in reversed(home.ledger.chain(run.root)) if leases.alive(home.ledger, one)), "")


def carried_on_by(home: Home, run: Run) -> str:
    """Return the other run that is at work on what this stopped one began, or ""."""
    live = live_run_id(home, run)
    if live in ("", run.id) or not (run.stop and run.started):
        return ""
    return "" if outcome.closed_since_it_opened(RunJournal(home, live).state, lifecycle.head(home, run).state) else live


def latest(home: Home, prefix: str) -> RunJournal:
    """Return the run of this chain that is at work, else the one that knows how things stand."""
    run = lifecycle.find(home, prefix).state
    live = live_run_id(home, run)
    return RunJournal(home, live) if live else lifecycle.head(home, run)


def acting_name(journal: RunJournal, key: str) -> str:
    """Return the name under which to record a pause, a note or a close of this run."""
    return identity.unsigned_name(journal.state.opened.requirement.signers, key, journal.home.ledger.now())


def has_secrets(home: Home, run: Run) -> bool:
    """Tell whether a run has secrets that only its own kernel knows, and so only that kernel can mask."""
    plan = seals.stored_plan(home, run)
    return bool(plan.contract.secrets) or any(cell.header.secret for cell in plan.snapshots)


def _masked(journal: RunJournal, text: str) -> str:
    return typed_text.masked(journal.home, journal.id, text)


def note(journal: RunJournal, text: str, key: str = "") -> str:
    """Put a note on a run's record, and return it as it is recorded. Raises BadInput or Refused."""
    if not text.strip():
        raise BadInput("A note needs some text.")
    noted = ev.Noted(acting_name(journal, key), _masked(journal, text))
    journal.record(noted)
    return noted.text


def pause(journal: RunJournal, reason: str, key: str = "") -> None:
    """Hold back the run's next step. One that has started is finished and verified first."""
    paused = ev.Paused(acting_name(journal, key), _masked(journal, reason))
    with postponed.if_locked(journal.home, journal.id, paused):
        _record_pause(journal, paused)


def _record_pause(journal: RunJournal, paused: ev.Paused) -> None:
    with journal.home.ledger.transaction():
        journal.sync()
        run = journal.state
        if not admission.can_pause(run):
            raise Refused(
                f"Run {run.id} has no step left to hold back ({run.route}).",
                *next_commands.for_run(run),
                code=Reason.NOTHING_TO_DO,
            )
        idle = run.stop is not None
        journal.record(paused)
        if idle:
            lifecycle.stop(journal)


def record_postponed(home: Home) -> None:
    """Record each freeze, denial and pause that found the ledger's file locked. Raises LedgerError."""
    for path in postponed.files(home):
        ledger, mark = home.ledger, f"postponed:{path.name}"  # In case the file outlives the commit.
        if (waiting := postponed.read(home, path)) is None:
            continue
        try:
            with ledger.transaction():
                if not ledger.mark(mark):
                    ledger.set_mark(mark, "done")
                    _record_one(home, waiting)
        except LedgerError:
            raise
        except Refused:
            pass  # It is frozen already, or the request or the run is over.
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise ledger.unusable(f"{path} cannot be removed: {error.strerror}") from None


def record_postponed_if_free(home: Home) -> None:
    """Do the same, unless the file is still locked. A command that only reads must not wait for that."""
    with contextlib.suppress(NbgateError):
        if postponed.files(home):
            with home.ledger.waiting_at_most(0):
                record_postponed(home)


def _record_one(home: Home, waiting: postponed.Postponed) -> None:
    match waiting.event:
        case ev.Frozen():
            control.record_freeze(home, waiting.event)
        case ev.Paused():
            _record_pause(RunJournal(home, waiting.journal), waiting.event)
        case ev.Decided(verdict=ev.Verdict.REJECTED | ev.Verdict.REVOKED):
            requests.record_decision(home, waiting.event)


def close(home: Home, prefix: str, reason: str, key: str = "") -> RunJournal:
    """Leave an unresolved chain as it is, and release its locks. Returns the run that speaks for the chain."""
    if not reason.strip():
        raise BadInput("--reason needs some text.")
    journal = lifecycle.head(home, lifecycle.find(home, prefix).state)
    run = journal.state
    lifecycle.require_idle(home, run)
    if not admission.can_close(run, home.ledger.now()):
        message = f"Run {run.id} is {run.route}, {outcome.disposition(run)}, and needs no closing."
        raise Refused(message, code=Reason.NOTHING_TO_DO)
    lifecycle.abandon(journal, acting_name(journal, key), _masked(journal, reason))
    return journal


def _mark(run: Run, obligation: str) -> str:
    return "attested:" + digest(request_key(run.brief, obligation, run.brief.parent))


def _signed(journal: RunJournal, event: Signed, message: bytes, key: str) -> Signed:
    requirement = journal.state.opened.requirement
    if not requirement.signed:
        return event
    by, signature = identity.sign_as(
        requirement.signers, key, message, journal.home.ledger.now(), of=f"run {journal.id}"
    )
    return replace(event, by=by, signature=signature)


def run_to_attest(home: Home, prefix: str, name: str) -> RunJournal:
    """Return the run of this chain in which a person may attest to `name`. Raises BadInput."""
    journal = named = lifecycle.find(home, prefix)
    if journal.state.links:
        journal = latest(home, prefix)
    known = journal.state.closeout.attestable
    head = lifecycle.head(home, journal.state)  # The runs that came after it have started no step.
    if name in journal.state.closeout.obligations:  # Even if a step has the same name.
        return journal
    if name == head.state.closeout.acceptable and not (head.state.closeout.acceptance and name in known):
        if named.id != head.id and name == named.state.closeout.acceptable and named.state.undoes != head.state.undoes:
            meaning = "accept the step as undone" if head.state.undoes else "let a change outside its footprint stay"
            raise BadInput(
                f"Run {head.id} has come since, so attesting to {name} would now {meaning}. Nothing was recorded.",
                NextCommand("attest", (head.id, name, "--reason", "why you mean that")),
            )
        return head
    if name in known:
        return journal
    step = outcome.left_unsettled(head.state).get(name)
    if step and RunJournal(home, step.run).state.closeout.not_restored == name:
        raise BadInput(
            f"Step {name} can be accepted as undone only straight after its own rollback, and run {head.id} has "
            "come since. Roll it back again, and accept that. If its cell must not run twice, make it `pass`.",
            NextCommand("rollback", (head.state.root, "--step", name, "--amend")),
        )
    if step or (journal.state.undoes and name in journal.state.steps):
        raise BadInput(
            f"There is nothing to accept for step {name}. "
            "Only a rollback that failed or was cut off can be accepted; or a change "
            "outside a step's footprint, straight after that step.",
            NextCommand("status", (journal.id,)),
        )
    raise BadInput(f"Run {journal.id} has no obligation or health check {name}.{did_you_mean(name, known)}")


def attest(journal: RunJournal, name: str, reason: str, key: str = "") -> None:
    """Record that a person vouches for an obligation, a health check or a step. Raises Refused."""
    ledger = journal.home.ledger
    event = ev.Attested(name, user(), ledger.now(), _masked(journal, reason), journal.id)
    event = replace(event, accepts=name == journal.state.closeout.acceptable)
    event = _signed(journal, event, statements.attesting(event), key)
    with ledger.transaction():
        journal.record(event)
        if event.accepts:
            lifecycle.withdraw_requests(journal)
        if not journal.state.started:  # `plan` and `run` are different runs, so the next one must find it.
            ledger.set_mark(_mark(journal.state, name), journal.id)
        if journal.state.stop:
            lifecycle.settle_chain(journal)


def carry_attestation(journal: RunJournal, name: str) -> None:
    """Take over what was attested for an earlier attempt at the same thing, if that started no step."""
    home, run = journal.home, journal.state
    earlier = "" if run.started or name in run.closeout.attested else home.ledger.mark(_mark(run, name))
    if earlier and not (other := RunJournal(home, earlier).state).started:
        attested = other.closeout.attested[name]
        if home.ledger.now() - attested.at < _ATTESTATION_KEEPS:
            with home.ledger.transaction():
                journal.record(attested)
                home.ledger.set_mark(_mark(run, name), journal.id)


def sign_off(journal: RunJournal, reason: str, key: str = "") -> None:
    """Record a second person's sign-off of a finished run. Raises Refused."""
    event = ev.SignedOff(user(), _masked(journal, reason))
    event = _signed(journal, event, statements.signing_off(journal.id, event), key)
    with journal.home.ledger.transaction():
        journal.record(event)
        lifecycle.settle_chain(journal)
