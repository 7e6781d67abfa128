"""What the run panel and the inbox both show: any freeze, the ledger in use, and what the person has set."""

import msgspec

from nbgate.core.wording import NextCommand
from nbgate.runs import control
from nbgate.server import settings
from nbgate.server.panel.person import Person
from nbgate.server.place import Place
from nbgate_widgets.card import Tone, visible


class Notice(msgspec.Struct, frozen=True):
    """A line that stands apart."""

    text: str
    tone: Tone


class Surroundings(msgspec.Struct, kw_only=True):
    """What holds whichever run is shown."""

    freeze: str
    ledger: str  # With no password.
    policy: str
    ticket: str
    emergency: str
    key: str
    key_says: str  # Whose the policy takes it for, or what is wrong with it.
    lacks_a_key: bool  # The policy wants signatures, and this person can give none.


def surroundings(place: Place, person: Person) -> Surroundings:
    """Read them, without making a ledger. Raises NbgateError."""
    home, said, freeze = place.home, settings.said(place), ""
    exists = home.has_ledger
    signers = tuple(home.policy.content.signers)
    if exists and (frozen := control.frozen(home)):
        way = place.wording.text(NextCommand("unfreeze", ("--key", said.key or "FILE") if signers else ()))
        freeze = f"{frozen.by} has frozen all changes: {frozen.reason}\nNo step starts. To go on, {way}"
    name = person.name_among(signers)
    if not signers:
        key_says = "Not needed here."
    elif name:
        key_says = f"Signs as {name}."
    else:
        key_says = "The policy does not know this key, or it is gone." if said.key else "The policy wants signatures."
    return Surroundings(
        freeze=visible(freeze),
        ledger=home.ledger.name if exists else f"{home.address} (not made yet)",
        policy=str(home.policy_file or ""),
        ticket=said.ticket,
        emergency=said.emergency,
        key=said.key,
        key_says=visible(key_says),
        lacks_a_key=bool(signers and not name),
    )
