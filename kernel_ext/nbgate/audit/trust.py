"""Whose seals to believe: an OpenSSH allowed-signers file, or this home's own key."""

from pathlib import Path

from nbgate.core.dsse import public_key
from nbgate.core.errors import BadInput
from nbgate.core.records import Signer
from nbgate.core.signers import parse_signers
from nbgate.files import read_text
from nbgate.runs.home import Home

__all__ = ["OWN_KEY", "Signer", "own_signer", "read_signers"]

OWN_KEY = "this home's key"


def own_signer(home: Home) -> list[Signer]:
    """Verifying makes no key: a home without one trusts nobody."""
    return [Signer(OWN_KEY, public_key(home.key))] if home.has_key else []


def read_signers(path: Path) -> list[Signer]:
    text = read_text(path)
    try:
        return parse_signers(text)
    except BadInput as error:
        raise BadInput(f"{path}, {error}") from None
