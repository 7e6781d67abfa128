"""What an approver is told of earlier rejections and revocations."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from nbgate.core.model.records import Notice, Reading, RunKind, StepStatus
from nbgate.core.run import compare, outcome
from nbgate.core.run.grants import Grant
from nbgate.core.runbook.plan import Step
from nbgate.engine.session import Session
from nbgate.runs import requests
from nbgate.runs.journals import RequestJournal

_REQUESTS_SEARCHED = 20


def for_new_change(session: Session, key: str, snapshots: Sequence[Reading]) -> Iterator[Notice]:
    """Yield each denial of a request for the same thing, back to the last one that a run has spent on this target."""
    home = session.home
    for request in home.ledger.requests_with_key(key, _REQUESTS_SEARCHED):
        if not (grant := requests.read_unless_damaged(home, request)):
            yield Notice(
                "An earlier request cannot be read", f"The journal of {request} is damaged. It may be a denial."
            )
            continue
        if grant.denial and not requests.targets_differ(snapshots, grant.request.snapshots):
            yield _denial_notice(grant, home.ledger.now())
        if grant.claimed_by and not compare.moved_targets(snapshots, grant.request.snapshots):
            return


def for_first_request(session: Session) -> Iterator[Notice]:
    """Yield each rejection or revocation of a run's last request, back to the last run that took a step forward.

    The approver of a rollback is told only of those that said no to a rollback. Nobody is told of a no to a
    rollback that has been approved and carried out since.
    """
    home, now = session.home, session.home.ledger.now()
    undone_since: set[str] = set()
    for earlier in reversed(session.journal.chain_runs()):
        undone = {step.id for step in earlier.started if outcome.step_status(earlier, step) is StepStatus.ROLLED_BACK}
        held_back = earlier.steps.keys() - undone
        overruled = held_back and held_back <= undone_since
        matters = not overruled if earlier.undoes else not session.run.undoes
        # The decision may have come after that run's end, and is then missing from its own copy of the request.
        if matters and earlier.grant and (grant := RequestJournal(home, earlier.grant.id).state).denial:
            yield _denial_notice(grant, now)
        if earlier.started and not earlier.undoes:
            return
        undone_since |= undone


def for_steps(session: Session, steps: Sequence[Step]) -> Iterator[Notice]:
    """Yield each denial of a request to run one of these steps, however far back, unless the step has started since.

    For a rollback, those are the denials of a request to undo one.
    """
    home, unstarted = session.home, {step.id for step in steps}
    for earlier in reversed(session.journal.chain_runs()):
        if earlier.undoes != session.run.undoes or earlier.id == session.run.id:
            continue
        unstarted -= {step.id for step in earlier.started}
        asked = earlier.grant and unstarted.intersection(one.id for one in earlier.grant.request.steps)
        if asked and earlier.grant and (grant := RequestJournal(home, earlier.grant.id).state).denial:
            yield _denial_notice(grant, home.ledger.now())


def _denial_notice(grant: Grant, now: datetime) -> Notice:
    whose = "A rollback's" if grant.request.brief.kind is RunKind.ROLLBACK else "An earlier"
    return Notice(f"{whose} {'grant' if grant.approval else 'request'} was {grant.status(now)}", grant.explain(now))
