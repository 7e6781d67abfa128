"""OpenSSH's allowed-signers format: whose keys count, and when."""

import fnmatch
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache

from nbgate.core.errors import BadInput
from nbgate.core.identity.sshsig import NAMESPACE, is_whole_key, signing_key
from nbgate.core.model.records import Signer

SEAL_NAMESPACE = "nbgate-seal"  # It marks a runner's line.
_LINE = re.compile(
    r'(?P<who>"[^"]*"|\S+)\s+(?:(?P<options>(?:[^\s"]|"[^"]*")+)\s+)?'
    r"(?P<type>(?:ssh|ecdsa|sk)-\S+)\s+(?P<key>[A-Za-z0-9+/]+=*)(?:\s.*)?"
)
_OPTION = re.compile(r'([\w-]+)(?:=("[^"]*"|[^,]*))?')


def parse_signers(text: str) -> list[Signer]:
    """Return the people whose keys may sign for nbgate.

    Lines for other namespaces are left out. Raises BadInput, which names the line.
    """
    return [signer for signer, namespaces in _parse_lines(text) if _allows_nbgate(namespaces)]


def parse_runners(text: str) -> list[Signer]:
    """Return the runners: the lines that name the seals' namespace outright.

    A file with no such line is taken for a list of runners.
    """
    return [signer for signer, namespaces in _parse_lines(text) if SEAL_NAMESPACE in namespaces] or parse_signers(text)


def _parse_lines(text: str) -> Iterator[tuple[Signer, list[str]]]:
    """Yield each key with its namespaces. Certificate authorities are left out."""
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        found = _LINE.fullmatch(line.strip())
        try:
            if not found:
                raise ValueError("it is not `NAME [OPTIONS] KEYTYPE KEY`; `nbgate key` prints such a line")
            if not is_whole_key(key := f"{found['type']} {found['key']}"):
                raise ValueError(f"the key is cut short, or is not of the type {found['type']}. Keep it on one line")
            options = {name.lower(): value.strip('"') for name, value in _OPTION.findall(found["options"] or "")}
            if unknown := options.keys() - {"namespaces", "valid-after", "valid-before", "cert-authority"}:
                raise ValueError(f"the option {unknown.pop()} is unknown")
            after, before = (_parse_date(options[n]) if n in options else None for n in ("valid-after", "valid-before"))
        except ValueError as error:
            raise BadInput(f"line {number}: {error}.") from None
        if "cert-authority" not in options:
            signer = Signer(principal=found["who"].strip('"'), key=key, after=after, before=before)
            yield signer, options.get("namespaces", "*").split(",")


def _allows_nbgate(patterns: list[str]) -> bool:
    """Return whether a line's namespace patterns match nbgate's namespace, and none excludes it."""
    matching = [one for one in patterns if fnmatch.fnmatchcase(NAMESPACE, one.removeprefix("!"))]
    return bool(matching) and not any(one.startswith("!") for one in matching)


def _parse_date(text: str) -> datetime:
    """Return the time of a `valid-after` or `valid-before` option.

    Unlike ssh-keygen, this reads it as UTC even without Z, so that the file means the same on every machine.
    """
    if not re.fullmatch(r"[0-9]{8}([0-9]{4}([0-9]{2})?)?[Zz]?", text):
        raise ValueError(f"{text} is not a date of the form YYYYMMDD[HHMM[SS]][Z]")
    return datetime.strptime(text.rstrip("Zz").ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=UTC)


def signer_of(signers: Iterable[Signer], signature: str, message: bytes, at: datetime) -> str:
    """Return the name of whoever signed the message with a key that was valid at that time, or ""."""
    key = signing_key(signature, message)
    return next((one.principal.split(",")[0] for one in signers if key and one.vouches(key, at)), "")


@lru_cache(maxsize=256)
def names_of(signers: tuple[Signer, ...], name: str) -> frozenset[str]:
    """Return every name and key of one person: those that share a line or a key with this name."""
    lines = [{one.key, *one.principal.casefold().split(",")} for one in signers]
    known, size = {name.strip().casefold()}, 0
    while size != len(known):
        size = len(known)
        known = known.union(*(line for line in lines if line & known))
    return frozenset(known)
