"""Whose attestation or sign-off counts."""

from collections.abc import Iterable
from datetime import datetime

from nbgate.core.identity import statements
from nbgate.core.identity.signers import names_of, signer_of
from nbgate.core.model.events import Attested, Opened, SignedOff


def objection(event: Attested | SignedOff, run: str, opened: Opened, requesters: Iterable[str], at: datetime) -> str:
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
    involved = filter(None, [opened.operator, opened.brief.on_behalf_of, *opened.earlier_operators, *requesters])
    if isinstance(event, SignedOff) and any(names_of(signers, event.by) & names_of(signers, n) for n in involved):
        return f"{event.by} ran this change or asked for it, so another person must sign it off."
    return ""
