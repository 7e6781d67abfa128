"""Whose keys to believe: an OpenSSH allowed-signers file, or this home's own key."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from nbgate.core.errors import BadInput
from nbgate.core.evidence.dsse import public_key
from nbgate.core.identity.signers import parse_runners, parse_signers
from nbgate.core.model.records import Signer
from nbgate.files import read_text
from nbgate.runs.home import Home


@dataclass(frozen=True)
class Trust:
    """The keys that a verifier trusts.

    Runners and people are kept apart, or an approver could alter a record and seal it again.
    """

    runners: Sequence[Signer]
    people: Sequence[Signer] | None = None  # With None, the policy in the record says who is who.

    def runner(self, key: str, at: datetime) -> str:
        """Return the name of the runner that may seal with this key at that time, or "" if there is none."""
        return next((one.principal for one in self.runners if one.vouches(key, at)), "")

    def knows(self, name: str, key: str, at: datetime) -> bool:
        """Return whether this person may sign with this key at that time. With no list of people, anyone may."""
        if self.people is None:
            return True
        return any(one.vouches(key, at) and name in one.principal.split(",") for one in self.people)


def own_signer(home: Home) -> Trust:
    """Return trust in the home's own key only. Verifying makes no key, so a home without one trusts nobody."""
    return Trust([Signer("this home's key", public_key(home.key))] if home.has_key else [])


def read_signers(path: Path) -> Trust:
    """Read the runners and the approvers of a `--trust` file. Raises BadInput."""
    text = read_text(path)
    try:
        return Trust(parse_runners(text), parse_signers(text))
    except BadInput as error:
        raise BadInput(f"{path}, {error}") from None


def trusted(signers_file: Path | None, home: Home | None = None) -> Trust:
    """Return trust in the keys of an allowed-signers file or, if none is given, in the home's own key."""
    return read_signers(signers_file) if signers_file else own_signer(home or Home())
