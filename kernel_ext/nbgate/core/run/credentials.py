"""Secrets that were issued to one step. Until its revocation is on the record, each is an obligation of the run."""

from dataclasses import dataclass

from nbgate.core.errors import RuleBroken
from nbgate.core.model import events as ev
from nbgate.core.model.records import NO_CELL, REVOCATION, Obligation


@dataclass
class Credential:
    """What a run's journal says of one issued secret."""

    issued: ev.Issued
    blob: str = ""
    revoked: ev.Revoked | None = None


def new_id(secret: str, run: str, number: int) -> str:
    """Return the id of a run's so-manyth issued secret. A person types it to attest, and no other run has it."""
    return f"{REVOCATION}{secret}-{run[2:6]}-{number}"


def apply(event: ev.CredentialEvent, issued: dict[str, Credential], obligations: dict[str, Obligation]) -> None:
    """Admit an event, and keep the run's obligations in step. Raises RuleBroken."""
    if isinstance(event, ev.Issued):
        if event.id in issued or event.id in obligations:
            raise RuleBroken(f"{event.id} is issued twice.")
        issued[event.id] = Credential(event)
        text = (
            f"The secret {event.secret}, issued to step {event.step} under request {event.request}, may still work. "
            "Revoke it by hand, or see that it has expired."
        )
        obligations[event.id] = Obligation(event.id, NO_CELL, text)
        return
    if event.id not in obligations or not obligations[event.id].is_revocation:
        raise RuleBroken(f"{event.id} was never issued, or is revoked already.")
    own = issued.get(event.id)  # None for one that an earlier run of the chain has left.
    if isinstance(event, ev.Held):
        if own:
            own.blob = event.blob
        return
    if own:
        own.revoked = event
    owed = obligations.pop(event.id)
    if event.problem:
        obligations[event.id] = Obligation(owed.id, NO_CELL, f"{owed.text} Its revoke command {event.problem}.")
