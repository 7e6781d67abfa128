"""OpenSSH's allowed-signers format: whose keys count, and when."""

import fnmatch
import re
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo

from nbgate.core.errors import BadInput
from nbgate.core.records import Signer
from nbgate.core.sshsig import NAMESPACE, signing_key

_LINE = re.compile(
    r'(?P<who>"[^"]*"|\S+)\s+(?:(?P<options>(?:[^\s"]|"[^"]*")+)\s+)?'
    r"(?P<type>(?:ssh|ecdsa|sk)-\S+)\s+(?P<key>[A-Za-z0-9+/]+=*)(?:\s.*)?"
)
_OPTION = re.compile(r'([\w-]+)(?:=("[^"]*"|[^,]*))?')


def parse_signers(text: str, zone: tzinfo | None = None) -> list[Signer]:
    """Lines for other namespaces, and certificate authorities, are left out. Raises BadInput with the line.

    A date without Z is in `zone`, or else in local time, as it is for ssh-keygen.
    """
    signers = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        found = _LINE.fullmatch(line.strip())
        try:
            if not found:
                raise ValueError("it is not `NAME [OPTIONS] KEYTYPE KEY`; `nbgate key` prints such a line")
            options = {name.lower(): value.strip('"') for name, value in _OPTION.findall(found["options"] or "")}
            if unknown := options.keys() - {"namespaces", "valid-after", "valid-before", "cert-authority"}:
                raise ValueError(f"the option {unknown.pop()} is unknown")
            dates = [_date(options[n], zone) if n in options else None for n in ("valid-after", "valid-before")]
        except ValueError as error:
            raise BadInput(f"line {number}: {error}.") from None
        if "cert-authority" not in options and _allows(options.get("namespaces", "*")):
            signers.append(Signer(found["who"].strip('"'), f"{found['type']} {found['key']}", *dates))
    return signers


def _allows(patterns: str) -> bool:
    matching = [one for one in patterns.split(",") if fnmatch.fnmatchcase(NAMESPACE, one.removeprefix("!"))]
    return bool(matching) and not any(one.startswith("!") for one in matching)


def _date(text: str, zone: tzinfo | None) -> datetime:
    if not re.fullmatch(r"[0-9]{8}([0-9]{4}([0-9]{2})?)?[Zz]?", text):
        raise ValueError(f"{text} is not a date of the form YYYYMMDD[HHMM[SS]][Z]")
    moment = datetime.strptime(text.rstrip("Zz").ljust(14, "0"), "%Y%m%d%H%M%S")
    return moment.replace(tzinfo=UTC if text[-1] in "Zz" else zone).astimezone(UTC)


def signer_of(signers: Iterable[Signer], signature: str, message: bytes, at: datetime) -> str:
    """The name of whoever signed the message with a key that was valid at that time, or ""."""
    key = signing_key(signature, message)
    return next((one.principal.split(",")[0] for one in signers if key and one.vouches(key, at)), "")


def names_of(signers: Iterable[Signer], name: str) -> frozenset[str]:
    """Every name of one person: those that share a line or a key with this one."""
    lines = [{one.key, *one.principal.casefold().split(",")} for one in signers]
    known, size = {name.casefold()}, 0
    while size != len(known):
        size = len(known)
        known = known.union(*(line for line in lines if line & known))
    return frozenset(known)
