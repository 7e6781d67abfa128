"""Filing requests, deciding them, and ending their grants."""

from collections.abc import Sequence

from nbgate.core.events import Decided, Ended, Ending, Requested, Verdict
from nbgate.core.grants import Grant, RequestStatus
from nbgate.core.records import Request
from nbgate.runs.home import Home, user
from nbgate.runs.journals import RequestJournal, RunJournal


def find(home: Home, prefix: str) -> Grant:
    return RequestJournal(home, home.ledger.resolve(prefix, "request")).state


def pending(home: Home) -> list[Grant]:
    grants = [RequestJournal(home, request).state for request in home.ledger.open_requests()]
    return [grant for grant in grants if grant.status(home.ledger.now()) is RequestStatus.OPEN]


def file(journal: RunJournal, request: Request) -> Grant:
    home = journal.home
    with home.ledger.transaction():
        home.ledger.add_request(request.id, request.key, request.brief.runbook, request.expires)
        RequestJournal(home, request.id).record(Requested(request))
        return journal.meet(request.id)


def decide(
    home: Home,
    request_id: str,
    verdict: Verdict,
    *,
    via: str,
    reason: str = "",
    shown: str = "",
    conditions: Sequence[str] = (),
) -> Grant:
    """The widget and the command line both decide through here. Raises RuleBroken."""
    journal = RequestJournal(home, request_id)
    with home.ledger.transaction():
        journal.record(
            Decided(request_id, verdict, user(), home.ledger.now(), via, reason.strip(), shown, tuple(conditions))
        )
        home.ledger.close_request(request_id)
    return journal.state


def end(journal: RunJournal, request_id: str, how: Ending) -> None:
    """End a grant, unless it has ended already or another run is spending it."""
    ledger = journal.home.ledger
    with ledger.transaction():
        request = journal.request(request_id)
        grant = request.state
        if not grant.ending and grant.claimed_by in ("", journal.id):
            request.record(Ended(request_id, how))
            ledger.close_request(request_id)
        journal.meet(request_id)


def carry_out(journal: RunJournal, request_id: str, conditional: Decided) -> None:
    """Approve a rollback's request in the name of whoever granted it in advance."""
    ledger, source = journal.home.ledger, conditional.request
    with ledger.transaction():
        reason = f"on_failure: rollback, granted with {source}"
        decided = Decided(
            request_id, Verdict.APPROVED, conditional.by, ledger.now(), "on_failure", reason, under=source
        )
        journal.request(request_id).record(decided)
        ledger.close_request(request_id)
