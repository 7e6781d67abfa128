"""Opening, locking, reserving, stopping and closing runs: each is one transaction."""

import contextlib
import secrets
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from nbgate.core.errors import Reason, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import StepStatus
from nbgate.core.run import next_commands, outcome
from nbgate.core.run.machine import Run
from nbgate.core.run.status import ENDINGS
from nbgate.core.times import show_duration
from nbgate.core.wording import PLAIN, NextCommand
from nbgate.runs import control, leases, notifications, postponed, receipts, requests, seals
from nbgate.runs.heartbeat import Heartbeat
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.views.report import headline

LEDGER_GONE = "The ledger went away."
KERNEL_GONE = "The kernel died, or it lost the ledger."  # Only the home that has the run's spool can tell which.


class LookAgain(Exception):
    """A step was not reserved, because the look that was taken before it is out of date."""


def new_run_id() -> str:
    """Return a random id for a run."""
    return f"R-{secrets.token_hex(8)}"


def open_run(home: Home, run_id: str, opened: ev.Opened) -> RunJournal:
    """Record a run's opening, and take its lease. Results that were spooled in this home are recorded first."""
    for spool in sorted(home.spool_path.glob("R-*.jsonl")):
        if home.ledger.lines(spool.stem):
            find(home, spool.stem)
    _ = home.key  # A run that could not be sealed must not start.
    journal = RunJournal(home, run_id)
    with home.ledger.transaction():
        home.ledger.add_run(run_id, opened.root or run_id)
        journal.record(opened)
        seals.note_opener(home, run_id)
        leases.take(home.ledger, run_id)
    return journal


def find(home: Home, prefix: str) -> RunJournal:
    """Return the run whose id starts so. If its executor or its chain's has died, that run is sealed first."""
    journal = RunJournal(home, home.ledger.resolve(prefix, "run"))
    _seal_if_dead(journal)
    latest = home.ledger.head(journal.state.root)
    if latest not in ("", journal.id) and home.ledger.lease(latest):
        _seal_if_dead(RunJournal(home, latest))
        journal.sync()  # That has told this run how the chain stands.
    return journal


def _seal_if_dead(journal: RunJournal) -> None:
    home = journal.home
    if cut_off := journal.spool.exists():
        journal.record()
    ledger = home.ledger
    if not (lease := ledger.lease(journal.id)) or leases.alive(ledger, journal.id):
        return
    if leases.is_here(lease):
        seal_dead_run(journal, LEDGER_GONE if cut_off else KERNEL_GONE)
        return
    journal.sync()
    revocations = receipts.collect(journal)
    with ledger.transaction():
        ledger.hold_lease(journal.id)
        if ledger.lease(journal.id) != lease:  # It has been heard from since, or someone else was first.
            return
        journal.sync()
        run = journal.state
        if run.deviating or (run.current and run.current.status is StepStatus.RUNNING):
            leases.note_silent(ledger, lease)
        silence = show_duration(ledger.now().timestamp() - lease.beat)
        how = f"The executor on {run.opened.host} was silent for {silence}: it died, is suspended, or lost the ledger."
        _stop_dead_run(journal, LEDGER_GONE if cut_off else how, revocations)
    seals.seal_if_runner(journal)


def seal_dead_run(journal: RunJournal, how: str) -> None:
    """Stop and seal a run whose executor is gone."""
    journal.sync()
    _stop_dead_run(journal, how, receipts.collect(journal))
    seals.seal_if_runner(journal)


def _stop_dead_run(journal: RunJournal, how: str, revocations: Sequence[ev.Revoked]) -> None:
    with journal.home.ledger.transaction():
        journal.record()
        journal.record(*(one for one in revocations if journal.state.closeout.credentials[one.id].revoked is None))
        run = journal.state
        if run.stop is None:
            slot, step = run.next_slot, run.current
            waiting = (run.grant and not (run.grant.ending or run.held)) or outcome.holding_obligations(run)
            if step and not run.failure:
                got_to = "ran and was not verified" if step.status is StepStatus.RAN else "started"
                message = f"{how} Step {step.id} {got_to}, and its outcome is unknown."
                journal.record(ev.Failed(ev.Cause.UNKNOWN, message, slot.cell if slot else 0, step.id))
            elif run.route not in ENDINGS and not waiting:
                journal.record(ev.Failed(ev.Cause.INTERRUPTED, how, slot.cell if slot else 0))
            if slot and slot.cell not in run.shown:
                journal.record(ev.Shown("", slot.cell))
            stop(journal)
        if run.deviating:
            _release_after_deviation(journal)


def head(home: Home, run: Run) -> RunJournal:
    """Return the run of this chain that started a step last, which knows how things stand."""
    return find(home, home.ledger.head(run.root) or run.root)


def require_idle(home: Home, run: Run) -> None:
    """Check that no kernel is still at work on a run. Raises Refused."""
    if leases.alive(home.ledger, run.id):
        raise Refused(
            f"Run {run.id} is still open in a live kernel ({run.opened.operator} on {run.opened.host}). "
            "Let it finish, or pause it.",
            NextCommand("pause", (run.id,)),
            NextCommand("status", (run.id,)),
            code=Reason.RUN_IS_LIVE,
        )


def require_locks(journal: RunJournal, names: Sequence[str]) -> None:
    """Check that no other chain holds these locks, and that this one has not moved on without this run."""
    home, run = journal.home, journal.state
    _require_no_other_holder(journal, names)
    if run.brief.parent and (other := _deviating_run(home, run.root, but=run.id)):
        require_idle(home, other)
    latest = home.ledger.head(run.root)
    if latest not in (run.id, run.brief.parent):
        raise Refused(
            f"Run {latest} has taken over since this run opened.",
            NextCommand("status", (latest,)),
            code=Reason.TAKEN_OVER,
        )
    if latest in ("", run.id):
        return
    parent, look = journal.state_of(latest), NextCommand("status", (latest,))
    if outcome.closed_since_it_opened(run, parent):
        raise Refused(f"Run {latest} was closed since this run opened.", look, code=Reason.TAKEN_OVER)
    word = parent.closeout.acceptance
    if word and (again := outcome.earlier_attempt(run, word.id)) and not again.unproved:  # Else it is undone anew.
        message = f"{word.by} has accepted step {word.id} as undone since this run opened."
        raise Refused(message, look, code=Reason.TAKEN_OVER)
    word = parent.closeout.excuse
    if word and (blamed := outcome.earlier_attempt(run, word.id)) and (blamed.strays or blamed.disturbed):
        message = f"{word.by} has let what changed outside the footprint of {word.id} stay, since this run opened."
        raise Refused(message, look, code=Reason.TAKEN_OVER)


def require_locks_to_deviate(journal: RunJournal, names: Sequence[str]) -> None:
    """Check that a change outside the plan would get in no other run's way. Raises Refused.

    This run may have stopped long ago, so a later run of its own chain is in the way only while it is at work.
    """
    _require_no_other_holder(journal, names)
    if (latest := journal.home.ledger.head(journal.state.root)) not in ("", journal.id):
        require_idle(journal.home, journal.state_of(latest))


def held_locks(home: Home, runbook: str) -> list[str]:
    """Return the locks that runs of this runbook hold, on whatever target."""
    holders = (RunJournal(home, root).state for root in home.ledger.lock_holders())
    return [name for run in holders if run.brief.runbook == runbook for name in run.locks]


def _require_no_other_holder(journal: RunJournal, names: Sequence[str]) -> None:
    home, run = journal.home, journal.state
    for name in names:
        holder = home.ledger.lock_holder(name)
        if holder in ("", run.root):
            continue
        other = _deviating_run(home, holder) or head(home, RunJournal(home, holder).state).state
        if leases.alive(home.ledger, other.id):
            raise Refused(
                f"The lock '{name}' is held by run {other.id} ({other.opened.operator} on "
                f"{other.opened.host}), which is still running. No step started here.",
                NextCommand("status", (other.id,)),
                code=Reason.LOCKED,
            )
        if home.ledger.lock_holder(name):
            raise Refused(
                f"Run {other.root} stopped after a step had started, and is unresolved. It holds the lock "
                f"'{name}', so no step started here.",
                *next_commands.to_resolve(other),
                code=Reason.UNRESOLVED_RUN,
            )


def _commit_only_if_fresh(home: Home, is_fresh: Callable[[], bool]) -> None:
    def check() -> None:
        if postponed.files(home) or not is_fresh():
            raise LookAgain

    home.ledger.before_commit(check)


def reserve(journal: RunJournal, reserved: ev.Reserved, is_fresh: Callable[[], bool] = lambda: True) -> None:
    """Spend the grant on one step. When this returns, that is on disk. Raises Refused, or LookAgain.

    `is_fresh` is asked at the last moment whether the look before the step still holds.
    """
    ledger = journal.home.ledger
    with ledger.transaction():
        _commit_only_if_fresh(journal.home, is_fresh)
        journal.sync()
        run = journal.state
        if not run.started:
            require_locks(journal, reserved.locks)
            ledger.take_locks(reserved.locks, run.root)
            ledger.set_head(run.root, run.id)
            seals.note_runner(journal.home)
        if journal.copy_request(reserved.request).claimed_by == run.id:
            _require_governed(journal)
            journal.record(reserved)
        else:
            require_locks(journal, ())
            leases.take(ledger, run.id)
            _claim(journal, reserved.request, reserved)
            withdraw_requests(journal)


@contextlib.contextmanager
def deviating(
    journal: RunJournal, deviated: ev.Deviated, locks: Sequence[str], is_fresh: Callable[[], bool] = lambda: True
) -> Iterator[None]:
    """Spend a grant on one cell outside the plan, and hold the runbook's locks while it runs. Raises Refused.

    The reservation is on disk before the block starts. `is_fresh` is as for `reserve`, and so is LookAgain.
    """
    ledger = journal.home.ledger
    with ledger.transaction():
        _commit_only_if_fresh(journal.home, is_fresh)
        require_locks_to_deviate(journal, locks)
        _claim(journal, deviated.request, deviated)
        ledger.take_locks(locks, journal.state.root)
        leases.take(ledger, journal.id)  # The run may have stopped, and given its lease up.
    heartbeat = Heartbeat(journal.home, journal.id)
    try:
        yield
    finally:
        heartbeat.end()
        with ledger.transaction():
            leases.note_ended(ledger, journal.id)
            _release_after_deviation(journal)


def _release_after_deviation(journal: RunJournal) -> None:
    """Give up the lease and the locks, unless the run or its chain needs them for its planned steps."""
    ledger, run = journal.home.ledger, journal.state
    with ledger.transaction():
        if run.stop:
            ledger.drop_lease(run.id)
        latest = ledger.head(run.root)
        if not (latest and outcome.unresolved(journal.state_of(latest))):
            ledger.drop_locks(run.root)


def _deviating_run(home: Home, root: str, but: str = "") -> Run | None:
    """Return the run of this chain in whose live kernel a cell outside the plan is at work, if there is one."""
    for member in home.ledger.chain(root):
        if member != but and home.ledger.lease(member):
            run = find(home, member).state  # This frees the locks of one that has died.
            if run.deviating and leases.alive(home.ledger, member):
                return run
    return None


def _require_governed(journal: RunJournal) -> None:
    control.require_thawed(journal.home)
    control.require_pinned(journal.home, journal.state.opened.policy)


def _claim(journal: RunJournal, request_id: str, first_use: ev.Reserved | ev.Deviated) -> None:
    """Make the grant this run's, for good. Raises Refused."""
    with journal.home.ledger.transaction():
        _require_governed(journal)
        journal.request(request_id).record(ev.Claimed(request_id, journal.id))
        journal.copy_request(request_id)
        journal.record(first_use)
        journal.home.ledger.on_commit(journal.home.ledger.checkpoint)


def stop(journal: RunJournal) -> None:
    """Give up the grant and the lease, and the locks too unless the chain is unresolved."""
    home = journal.home
    with home.ledger.transaction():
        journal.sync()
        run = journal.state
        if run.grant and (run.held or (run.failure and run.failure.cause is ev.Cause.PRECONDITION)):
            requests.end(journal, run.grant.id, ev.Ending.FROZEN if run.failure else ev.Ending.RELEASED)
        journal.record(ev.Stopped(journal.state.route))
        home.ledger.drop_lease(journal.id)
        if run.started or run.route in ENDINGS:
            told = "\n".join(filter(None, [f"Run {run.id}.", outcome.reason(run)]))
            notifications.send(home, f"{run.route}: {headline(run)}", PLAIN.with_next(told, next_commands.for_run(run)))
        # A resume with no step left changes nothing, and still decides how the chain ends.
        if run.brief.parent and not (run.steps or run.failure) and home.ledger.head(run.root) == run.brief.parent:
            home.ledger.set_head(run.root, run.id)
            withdraw_requests(journal)
        _link_if_overtaken(journal)
        settle_chain(journal)


def _link_if_overtaken(journal: RunJournal) -> None:
    """Tell a run that is stopping how the change stands, if another run has stopped or closed it meanwhile."""
    home, run = journal.home, journal.state
    if not run.brief.parent or (latest := home.ledger.head(run.root)) in ("", run.id):
        return
    ahead = RunJournal(home, latest).state
    if ahead.stop and (latest != run.brief.parent or outcome.closed_since_it_opened(run, ahead)):
        journal.record(_link_to(ahead))


def _link_to(run: Run) -> ev.Linked:
    link = ev.Linked(run.id, run.brief.kind, run.route, outcome.disposition(run), outcome.unresolved(run))
    return replace(
        link,
        unproved=tuple(outcome.unproved(run)),
        overwrote=tuple(outcome.overwrote(run)),
        doubts=tuple(outcome.open_doubts(run)),
        in_doubt=outcome.undone_in_doubt(run),
        closed=run.abandoned,
    )


def settle_chain(journal: RunJournal) -> None:
    """Release the locks when that is due, and tell the earlier runs, if this run speaks for its chain."""
    home, run = journal.home, journal.state
    if home.ledger.head(run.root) != run.id:
        return
    if not outcome.unresolved(run):
        home.ledger.drop_locks(run.root)
    elif not (run.started or run.opened.unresolved):  # It found a regression after the locks had been given up.
        home.ledger.take_locks([name for name in run.locks if not home.ledger.lock_holder(name)], run.root)
    link = _link_to(run)
    for member in (one for one in home.ledger.chain(run.root) if one != run.id):
        other = RunJournal(home, member)
        # A run that goes on from this one and has only asked may still have its turn.
        overtaken = run.abandoned or other.state.started or other.state.brief.parent != run.id
        if other.state.stop and overtaken:
            other.record(replace(link, corrected=seals.corrections(home, other.state, run)))
            seals.seal_if_runner(other)


def abandon(journal: RunJournal, by: str, reason: str) -> None:
    """Record that a person leaves things as they are, and why. That ends the chain's requests and locks."""
    with journal.home.ledger.transaction():
        if journal.state.grant and not journal.state.grant.ending:  # It may have been decided since the run looked.
            journal.copy_request(journal.state.grant.id)
        journal.record(ev.Abandoned(by, reason))
        if outcome.progress(journal.state):
            withdraw_requests(journal)
        settle_chain(journal)


def withdraw_requests(journal: RunJournal) -> None:
    """End the chain's standing requests, because it has moved on from the state that they were filed in."""
    for grant in requests.standing(journal):
        requests.withdraw(journal.home, grant.id)
