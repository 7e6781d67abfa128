"""Whether an act would be admitted, asked before anyone tries it, so that a button is shown only where it works.

Each question is put to the rule itself, on a copy that asks for no signature. `by` is the name that would sign.
"""

import copy
import dataclasses
from datetime import datetime

from msgspec.structs import replace

from nbgate.core.errors import RuleBroken
from nbgate.core.model import events as ev
from nbgate.core.model.journal import Entry
from nbgate.core.run import outcome
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Run


def approval_objection(grant: Grant, by: str, now: datetime) -> str:
    """Say why this person's approval of an open request would not count, or return ""."""
    request = replace(grant.request, requirement=replace(grant.request.requirement, signed=False))
    approval = ev.Decided(grant.id, ev.Verdict.APPROVED, by, now, "")
    if objection := dataclasses.replace(grant, request=request).objection(approval):
        return objection
    missing = {quorum: number for quorum, number in grant.tally if number < quorum.count}
    after = dataclasses.replace(grant, decisions=[*grant.decisions, approval]).tally
    if missing and all(missing.get(quorum, number) == number for quorum, number in after):
        return f"{by} is not in {' or '.join(quorum.group for quorum in missing)}, whose approval is missing."
    return ""


def may_attest(run: Run, name: str, by: str, *, reason: str = "any") -> bool:
    """Tell whether the run would admit this person's attestation."""
    return _admits(run, ev.Attested(name, by, run.last_at, reason, run.id, accepts=name == run.closeout.acceptable))


def may_sign_off(run: Run, by: str) -> bool:
    """Tell whether the run would admit this person's sign-off."""
    return _admits(run, ev.SignedOff(by))


def _admits(run: Run, event: ev.Attested | ev.SignedOff) -> bool:
    trial = copy.copy(run)
    trial.opened = replace(run.opened, requirement=replace(run.opened.requirement, signed=False))
    trial.closeout = copy.copy(run.closeout)
    trial.closeout.attested = dict(run.closeout.attested)
    try:
        trial.apply(Entry(version=0, run=run.id, seq=0, prev="", at=run.last_at, event=event))
    except RuleBroken:
        return False
    return True


def can_pause(run: Run) -> bool:
    """Tell whether the run has a step left to hold back."""
    return not run.closed and bool(outcome.remaining(run))


def can_close(head: Run, now: datetime) -> bool:
    """Tell whether closing the chain, for which `head` speaks, would settle anything."""
    return not head.closed or outcome.unresolved(head) or outcome.lacks_a_signer(head, now)
