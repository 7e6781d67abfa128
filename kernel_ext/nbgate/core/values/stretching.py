"""The digest of a value that holds a secret which the contract does not declare.

A plain digest would let anyone try guesses at the secret, millions a second. A keyed one would differ between runners,
and between a job that knows the secret and one that does not. So the plain digest is stretched as a password is, and
the two forms count as equal.
"""

import hashlib
from functools import lru_cache

_PREFIX = "scrypt1-"


@lru_cache(maxsize=16_384)
def stretched(digest: str) -> str:
    """Return the form of a digest that takes 16 MB and some 50 ms for each guess."""
    return _PREFIX + hashlib.scrypt(digest.encode(), salt=b"nbgate digest 1", n=2**14, r=8, p=1, dklen=32).hex()


def same_digest(one: str, other: str) -> bool:
    """Tell whether two readings' digests are of the same value."""
    if one.startswith(_PREFIX) == other.startswith(_PREFIX):
        return one == other
    return one == stretched(other) if one.startswith(_PREFIX) else other == stretched(one)
