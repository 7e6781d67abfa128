"""The exact bytes that people sign. Each names its act, so that no signature serves for another."""

from datetime import datetime

from nbgate.core.canonical import canonical, digest
from nbgate.core.model.events import Attested, Decided, SignedOff
from nbgate.core.model.records import Brief, Request


def asking(ledger: str, brief: Brief, at: datetime) -> bytes:
    """Return the bytes that a requester signs to ask for approval."""
    return canonical({"nbgate": 1, "act": "request", "ledger": ledger, "brief": digest(canonical(brief)), "at": at})


def deciding(request: Request, decision: Decided) -> bytes:
    """Return the bytes that an approver signs to decide on a request.

    They hold the request's digest, which covers all that its card shows, and the ledger that it belongs to.
    """
    about = {"request": request.id, "content": digest(canonical(request))}
    return canonical(
        {"nbgate": 1, "act": decision.verdict, "reason": decision.reason, "conditions": decision.conditions} | about
    )


def attesting(event: Attested) -> bytes:
    """Return the bytes that a person signs to attest an obligation."""
    return canonical({"nbgate": 1, "act": "attest", "run": event.run, "id": event.id, "reason": event.reason})


def signing_off(run: str, event: SignedOff) -> bytes:
    """Return the bytes that a person signs to sign off a run."""
    return canonical({"nbgate": 1, "act": "signoff", "run": run, "reason": event.reason})


def unfreezing(ledger: str, freeze_seq: int, reason: str) -> bytes:
    """Return the bytes that a person signs to lift the freeze that the event `freeze_seq` set."""
    return canonical({"nbgate": 1, "act": "unfreeze", "ledger": ledger, "event": freeze_seq, "reason": reason})
