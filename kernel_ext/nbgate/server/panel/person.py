"""The person at the panel, as a policy knows them."""

import contextlib
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from nbgate.core.model.records import Requirement, Signer
from nbgate.runs import identity
from nbgate.runs.home import user


@dataclass(frozen=True)
class Person:
    """Someone with this key file, or with none, at this time."""

    key: str
    now: datetime

    def name_among(self, signers: tuple[Signer, ...]) -> str:
        """Return the name that these signers give the key, or ""."""
        if self.key and signers:
            with contextlib.suppress(OSError):
                changed = Path(self.key).expanduser().stat().st_ctime_ns
                return _signer_name(signers, self.key, changed, self.now.replace(second=0, microsecond=0))
        return ""

    def name_under(self, requirement: Requirement) -> str:
        """Return the name under which their word would count, or "" if it needs a signature that they cannot give."""
        return self.name_among(requirement.signers) if requirement.signed else user()


@lru_cache(maxsize=64)  # Each look at the panel would otherwise start ssh-keygen.
def _signer_name(signers: tuple[Signer, ...], key: str, _changed: int, minute: datetime) -> str:
    return _first_name(identity.signer_name(signers, key, minute))


def _first_name(principal: str) -> str:
    return principal.split(",")[0]


def valid_signers(requirement: Requirement, now: datetime) -> list[str]:
    """Return the people who can sign now, each by one name."""
    return list(dict.fromkeys(_first_name(one.principal) for one in requirement.signers if one.vouches(one.key, now)))
