"""Who is awaited, in words."""

from datetime import datetime

from nbgate.core.run import admission
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Run
from nbgate.core.wording import NextCommand
from nbgate.server.panel import offers
from nbgate.server.panel.person import valid_signers

_MOST_NAMED = 6


def tally(grant: Grant) -> str:
    """Count a request's approvals, as in "1 of 2 approvals from dba"."""
    return "; ".join(f"{given} of {quorum.describe()}" for quorum, given in grant.tally)


def for_request(grant: Grant, now: datetime) -> str:
    """Say what an open request has, and whose approval would bring it further."""
    requirement = grant.request.requirement
    signed = f", by {' and '.join(one.by for one in grant.approvals)}" if grant.approvals else ""
    if not requirement.signed:
        who = "Anyone" if requirement.self_approval else f"Anyone but {grant.request.requester}"
        return f"{tally(grant)}{signed}. {who} may approve."
    helping = [name for name in valid_signers(requirement, now) if not admission.approval_objection(grant, name, now)]
    return f"{tally(grant)}{signed}. {_one_of(helping)} may approve."


def for_word(run: Run, word: NextCommand, now: datetime) -> str:
    """Say which attestation or sign-off is due, and who can give it."""
    requirement = run.opened.requirement
    if requirement.signed:
        who = _one_of([name for name in valid_signers(requirement, now) if offers.for_word(run, word, name)])
    else:
        who = "Anyone" if offers.for_word(run, word, run.opened.operator) else f"Anyone but {run.opened.operator}"
    if word.verb == "signoff":
        return f"A sign-off. {who} may give it."
    obligation = run.closeout.obligations.get(word.arguments[1])
    optional = " (optional)" if obligation and not obligation.required else ""
    return f"An attestation to {word.arguments[1]}{optional}. {who} may give it."


def _one_of(names: list[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    if len(names) < 2:
        return f"Only {names[0]}" if names else "Nobody"
    return f"Any of {', '.join(names[:-1])} or {names[-1]}"
