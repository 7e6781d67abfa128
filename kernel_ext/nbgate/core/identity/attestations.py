"""Whose attestation or sign-off counts."""

from collections.abc import Collection
from datetime import datetime

from nbgate.core.identity import statements
from nbgate.core.identity.signers import names_of, signer_of
from nbgate.core.model.events import Attested, Opened, SignedOff
from nbgate.core.model.records import NO_CELL


def objection(event: Attested | SignedOff, run: str, opened: Opened, requesters: Collection[str], at: datetime) -> str:
    """Return why the attestation or sign-off does not count, or "" if it does."""
    signers = opened.requirement.signers
    if isinstance(event, Attested):
        what, message = "attestation", statements.attesting(event)
    else:
        what, message = "sign-off", statements.signing_off(run, event)
    if opened.requirement.signed:
        signer = signer_of(signers, event.signature, message, at)
        if not signer or signer != event.by:
            return f"The {what} is not signed by {event.by}."
    if isinstance(event, SignedOff) and _took_part(event.by, opened, requesters):
        return f"{event.by} ran this change or asked for it, so another person must sign it off."
    if isinstance(event, Attested) and _needs_another(event.id, opened) and _took_part(event.by, opened, requesters):
        return (
            f"{event.by} ran this change or asked for it, and the policy allows no self-approval. Another person must "
            "attest to the amendment."
        )
    return ""


def _needs_another(obligation: str, opened: Opened) -> bool:
    """Tell whether attesting to this stands in for an approval, which the policy wants from someone else."""
    amendments = [one.id for one in opened.obligations if one.is_amendment]
    return obligation in amendments and not opened.requirement.self_approval


def is_self_attested(event: Attested, opened: Opened, requesters: Collection[str]) -> bool:
    """Tell whether someone who took part in the run has attested to what a person outside it owes."""
    owed = next((one for one in opened.obligations if one.id == event.id), None)
    if owed is None:
        return False
    # The first release did not store `external`. No other required `%%manual` cell leaves a step below it unheld.
    is_above_a_step = owed.cell != NO_CELL and any(step.cell > owed.cell for step in opened.steps)
    is_external = owed.external or (owed.required and not owed.holds and is_above_a_step)
    return is_external and _took_part(event.by, opened, requesters)


def nobody_may_sign_off(opened: Opened, requesters: Collection[str], at: datetime) -> bool:
    """Tell whether a sign-off needs a signature, and each signer of the run's policy took part or has expired."""
    names = [one.principal.split(",")[0] for one in opened.requirement.signers if at <= (one.before or at)]
    return opened.requirement.signed and all(_took_part(name, opened, requesters) for name in names)


def _took_part(person: str, opened: Opened, requesters: Collection[str]) -> bool:
    signers = opened.requirement.signers
    involved = filter(None, [opened.operator, opened.brief.on_behalf_of, *opened.earlier_operators, *requesters])
    return any(names_of(signers, person) & names_of(signers, name) for name in involved)
