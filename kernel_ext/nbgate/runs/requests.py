"""Filing requests, deciding them, and ending their grants."""

import contextlib
import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from nbgate.core.errors import Altered, BadInput, NbgateError, Reason, Refused, RuleBroken
from nbgate.core.identity import statements
from nbgate.core.model.events import Decided, Ended, Ending, Requested, Verdict
from nbgate.core.model.records import Reading, Request, RunKind
from nbgate.core.run import compare
from nbgate.core.run.grants import Grant, is_same_change, is_twin
from nbgate.core.wording import NextCommand
from nbgate.runs import identity, leases, notifications, outputs, postponed, seals, typed_text
from nbgate.runs.home import Home, user
from nbgate.runs.journals import RequestJournal, RunJournal
from nbgate.runs.vault import is_encrypted
from nbgate.views.parts import title
from nbgate.views.request import scope


def new_id() -> str:
    """Return a random id for a request."""
    return f"P-{secrets.token_hex(16)}"


def find(home: Home, prefix: str) -> Grant:
    """Return the request whose id starts so."""
    return RequestJournal(home, home.ledger.resolve(prefix, "request")).state


def read_unless_damaged(home: Home, request: str, *passed_over: type[NbgateError]) -> Grant | None:
    """Return a request, or None if its own journal is lost or altered, or raises an error that is `passed_over`.

    Raises LedgerError if the ledger fails.
    """
    with contextlib.suppress(Altered, RuleBroken, *passed_over):
        if (journal := RequestJournal(home, request)).exists:
            return journal.state
    return None


def pending(home: Home) -> list[Grant]:
    """Return the open requests. One that was tampered with grants nothing, and does not hide the others."""
    return [grant for grant in _standing_among(home, home.ledger.open_requests()) if grant.approval is None]


def _standing_among(home: Home, ids: Iterable[str], *passed_over: type[NbgateError]) -> list[Grant]:
    """Return those that a run could still come to spend. One that `read_unless_damaged` cannot read is left out."""
    grants = [read_unless_damaged(home, request, *passed_over) for request in ids]
    now = home.ledger.now()
    return [grant for grant in grants if grant and grant.stands(now)]


def standing(journal: RunJournal) -> list[Grant]:
    """Return the last request of each run of this chain, where a run could still come to spend it."""
    home, found = journal.home, {}
    for run in journal.chain_runs():
        if run.grant and not (run.grant.claimed_by or run.grant.ending):
            found[run.grant.id] = RequestJournal(home, run.grant.id).state
    return [grant for grant in found.values() if grant.stands(home.ledger.now())]


def superseded_by(journal: RunJournal, request: Request, *, on_a_page: bool) -> list[Grant]:
    """Return the unspent requests whose place this one takes: its chain's for the same work, and its page's.

    A command gives up only those that its amendment outdates and that nobody has signed: a script may count on
    the others. One on which a live run waits stays, since that run would ask again.
    """
    home, ledger = journal.home, journal.home.ledger
    chain = ledger.chain(journal.state.root)
    of_the_chain = [one for one in standing(journal) if one.request.run in chain]
    is_amended = bool(journal.state.opened.amendment)
    others = [one for one in of_the_chain if is_amended and _is_of_another_version(one.request, request)]
    if on_a_page:
        others += [*(one for one in of_the_chain if is_twin(one.request, request)), *_filed_on_the_page(journal)]

    def may_end(one: Grant) -> bool:
        if not on_a_page:
            return not one.approvals
        return not (one.approval and is_same_change(one.request.brief, request.brief))

    found = {one.id: one for one in others if one.id != request.id and may_end(one)}
    for run in ledger.leased_runs() if found else ():
        with contextlib.suppress(Altered, BadInput, RuleBroken):
            if run != journal.id and leases.alive(ledger, run) and (grant := RunJournal(home, run).state.grant):
                found.pop(grant.id, None)
    return list(found.values())


def give_up_going_forward(journal: RunJournal) -> None:
    """End the chain's requests for further steps, so that no approver takes one for its rollback's. Approvals stay."""
    for grant in standing(journal):
        if grant.request.brief.kind is not RunKind.ROLLBACK and not grant.approvals:
            withdraw(journal.home, grant.id)


def _is_of_another_version(one: Request, other: Request) -> bool:
    """Tell whether two requests of a chain go the same way under two versions of the runbook."""
    same_way = (one.brief.kind is RunKind.ROLLBACK) == (other.brief.kind is RunKind.ROLLBACK)
    return same_way and one.brief.fingerprint != other.brief.fingerprint


def _filed_on_the_page(journal: RunJournal) -> list[Grant]:
    """Return this notebook's own unspent requests. A colleague may have a notebook of the same path."""
    home, opened = journal.home, journal.state.opened
    grants = _standing_among(home, outputs.own_requests(home, Path(opened.path)), BadInput)
    return [one for one in grants if (one.request.requester, one.request.host) == (opened.operator, opened.host)]


def open_request(home: Home, request: Request) -> Grant:
    """Put a new request in the ledger, and tell the approvers."""
    if request.requirement.signed and request.asker is None and not request.conditional:
        raise Refused(
            f"The policy wants the requester's signature too. Add --key FILE, or set {identity.KEY_VARIABLE}. "
            "In a notebook, give `%nbgate new`, `resume` or `rollback` that option.",
            code=Reason.KEY_NEEDED,
        )
    journal = RequestJournal(home, request.id)
    with home.ledger.transaction():
        home.ledger.add_request(request.id, request.key, request.brief.runbook, request.expires)
        journal.record(Requested(request))
        about = f"{request.requester} asks for {scope(request)}, risk {request.brief.risk}."
        notifications.send(home, f"Approval needed: {title(request.brief)}", f"{about}\nnbgate approve {request.id}")
    return journal.state


def file(journal: RunJournal, request: Request) -> Grant:
    """File a request, and copy it into the journal of the run that asks."""
    with journal.home.ledger.transaction():
        open_request(journal.home, request)
        return journal.copy_request(request.id)


def decide(
    home: Home,
    request: Request,
    verdict: Verdict,
    *,
    via: str,
    reason: str = "",
    shown: str = "",
    conditions: Sequence[str] = (),
    key: str = "",
) -> Grant:
    """Record a decision on the very request that was drawn, by a widget or by the command. Raises Refused.

    Taking authority away needs no signature, though one is recorded if there is a key.
    """
    now, requirement = home.ledger.now(), request.requirement
    reason = typed_text.masked(home, request.run, reason)
    decision = Decided(request.id, verdict, user(), now, via, reason, shown, tuple(conditions))
    if requirement.signed and (verdict is Verdict.APPROVED or identity.chosen_key(key)):
        message = statements.deciding(request, decision)
        by, signature = identity.sign_as(requirement.signers, key, message, now, of=f"request {request.id}")
        decision = replace(decision, by=by, signature=signature)
    if verdict is Verdict.APPROVED:
        return record_decision(home, decision)
    with postponed.if_locked(home, request.id, decision):
        return record_decision(home, decision)
    grant = find(home, request.id)  # As it will stand once the denial is recorded.
    grant.apply(decision, home.ledger.now())
    return grant


def import_decision(home: Home, decision: Decided) -> Grant:
    """Record a decision that was signed away from the ledger. Raises Refused."""
    request = find(home, decision.request).request
    if not request.requirement.signed:
        raise Refused(
            f"Request {request.id} is under no policy with approvers, so no key can be checked.",
            code=Reason.BAD_SIGNATURE,
        )
    message = statements.deciding(request, decision)
    by = identity.name_of(
        request.requirement.signers, decision.signature, message, home.ledger.now(), f"request {request.id}"
    )
    return record_decision(home, replace(decision, by=by, via="file", shown="", under=""))


def record_decision(home: Home, decision: Decided) -> Grant:
    """Put a decision in its request's journal, with all that follows from it. Raises Refused."""
    journal, ledger = RequestJournal(home, decision.request), home.ledger
    with ledger.transaction():
        decision = replace(decision, at=ledger.now())
        if decision.verdict is Verdict.APPROVED and (objection := journal.state.objection(decision)):
            raise Refused(objection, code=Reason.APPROVAL_NOT_COUNTED)
        try:
            journal.record(decision)
        except RuleBroken as error:
            if error.code is not Reason.NOT_OPEN or error.ways_on or decision.verdict is Verdict.APPROVED:
                raise
            raise _too_late_to_deny(home, journal.state.request, error.reason) from None
        grant = journal.state
        denied = [grant, *_revoke_twins(home, grant, grant.denial)] if grant.denial else []
        if denied:
            ledger.close_request(grant.id)
            ledger.on_commit(ledger.checkpoint)
        else:
            ledger.keep_request_until(grant.id, grant.lapses_at)
        headline = f"{decision.verdict.capitalize()} by {decision.by}: {title(grant.request.brief)}"
        notifications.send(home, headline, grant.explain(decision.at))
    for one in denied:
        _tell_the_stopped_run(home, one)
    return grant


def _too_late_to_deny(home: Home, request: Request, reason: str) -> RuleBroken:
    """Return the refusal to deny a request that is over. It leads to what may still let its steps run."""
    twins = _twins(home, request)
    ways = [NextCommand("revoke" if one.approval else "reject", (one.id, "--reason", "why")) for one in twins]
    if twins:
        reason += " Another request for the same steps stands, and was not denied."
    return RuleBroken(reason, *(ways or [NextCommand("status")]), code=Reason.NOT_OPEN)


def _revoke_twins(home: Home, denied: Grant, denial: Decided) -> list[Grant]:
    """Revoke and return a denied request's twins. An earlier yes must not outlive this no."""
    why = f"{denial.by} {denial.verdict} request {denied.id}, which covers some of the same steps"
    reason = f"{why}: {denial.reason}" if denial.reason else why
    revoked = []
    for twin in _twins(home, denied.request):
        journal = RequestJournal(home, twin.id)
        journal.record(Decided(twin.id, Verdict.REVOKED, denial.by, denial.at, "another request", reason))
        home.ledger.close_request(twin.id)
        revoked.append(journal.state)
    return revoked


def _twins(home: Home, request: Request) -> list[Grant]:
    """Return the change's unspent requests for any of these steps.

    A resume files such a twin when it has something new to warn of, and would go back to the first once that is gone.
    So does a terminal, which asks for a whole set where a notebook has asked for its first step.
    """
    others: list[Grant] = []
    if request.brief.kind is not RunKind.ROLLBACK:  # Another run's rollback undoes other work.
        others += [
            one
            for one in _unspent(home, request.brief.runbook)
            if is_same_change(one.request.brief, request.brief)
            and not targets_differ(one.request.snapshots, request.snapshots)
        ]
    with contextlib.suppress(NbgateError):  # A damaged run cannot go on, and must not hold up the denial.
        others += standing(RunJournal(home, request.run))
    return list({one.id: one for one in others if is_twin(request, one.request)}.values())


def targets_differ(one: Iterable[Reading], other: Iterable[Reading]) -> bool:
    """Tell whether two sets of snapshots are sure to be of different systems.

    A target with a secret in it reads differently under another runner's key or password, so it proves nothing.
    """
    moved = compare.moved_targets(one, other)
    return any(not (is_encrypted(old.blob) or is_encrypted(new.blob)) for old, new in moved)


def _unspent(home: Home, runbook: str) -> list[Grant]:
    """Return the requests that a run could still spend: those on the open list, and the first release's for a runbook.

    Those of the first release that grant nothing any more are closed, so that each is read only once.
    """
    ledger = home.ledger
    unsettled = ledger.unsettled_requests(runbook)
    found = _standing_among(home, [*ledger.open_requests(), *unsettled], BadInput)
    for request in set(unsettled) - {grant.id for grant in found}:
        ledger.close_request(request)
    return found


def _tell_the_stopped_run(home: Home, grant: Grant) -> None:
    """Put a denial on the record of the run that asked, if that has stopped. No later run may come to copy it."""
    with contextlib.suppress(NbgateError):  # The denial stands, and the request's own journal has it.
        journal = RunJournal(home, grant.request.run)
        if journal.exists and journal.copy_late_denial(grant.id):
            seals.seal_if_runner(journal)


def approve_conditional_rollback(home: Home, request_id: str, conditional: Decided) -> None:
    """Approve a rollback's request in the name of whoever granted it in advance."""
    source = conditional.request
    reason = f"on_failure: rollback, granted with {source}"
    record_decision(
        home, Decided(request_id, Verdict.APPROVED, conditional.by, conditional.at, "on_failure", reason, under=source)
    )


def end(journal: RunJournal, request_id: str, how: Ending) -> None:
    """End a grant, unless it has ended already or another run is spending it."""
    with journal.home.ledger.transaction():
        _end(journal.request(request_id), how, journal.id)
        journal.copy_request(request_id)


def withdraw(home: Home, request_id: str, how: Ending = Ending.RELEASED) -> None:
    """End a request that no run has claimed."""
    with home.ledger.transaction():
        _end(RequestJournal(home, request_id), how, "")


def _end(request: RequestJournal, how: Ending, run: str) -> None:
    if not request.state.ending and request.state.claimed_by in ("", run):
        request.record(Ended(request.id, how))
        request.home.ledger.close_request(request.id)
