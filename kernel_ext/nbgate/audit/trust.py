"""Whose seals to believe: an OpenSSH allowed-signers file, or this home's own key."""

import fnmatch
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from nbgate.core.errors import BadInput
from nbgate.core.seal import public_key
from nbgate.files import read_text
from nbgate.runs.home import Home

NAMESPACE = "nbgate"
_LINE = re.compile(
    r'(?P<who>"[^"]*"|\S+)\s+(?:(?P<options>(?:[^\s"]|"[^"]*")+)\s+)?'
    r"(?P<type>(?:ssh|ecdsa|sk)-\S+)\s+(?P<key>[A-Za-z0-9+/]+=*)(?:\s.*)?"
)
_OPTION = re.compile(r'([\w-]+)(?:=("[^"]*"|[^,]*))?')


@dataclass(frozen=True)
class Signer:
    principal: str
    key: str
    after: datetime | None = None
    before: datetime | None = None

    def vouches(self, key: str, at: datetime) -> bool:
        return key == self.key and (self.after or at) <= at <= (self.before or at)


def own_signer(home: Home) -> list[Signer]:
    """Verifying makes no key: a home without one trusts nobody."""
    return [Signer("this home's key", public_key(home.key))] if home.key_path.exists() else []


def read_signers(path: Path) -> list[Signer]:
    signers = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        found = _LINE.fullmatch(line.strip())
        try:
            if not found:
                raise ValueError("it is not `NAME [OPTIONS] KEYTYPE KEY`; `nbgate key` prints such a line")
            options = {name.lower(): value.strip('"') for name, value in _OPTION.findall(found["options"] or "")}
            if unknown := options.keys() - {"namespaces", "valid-after", "valid-before", "cert-authority"}:
                raise ValueError(f"the option {unknown.pop()} is unknown")
            dates = [_date(options[name]) if name in options else None for name in ("valid-after", "valid-before")]
        except ValueError as error:
            raise BadInput(f"{path}, line {number}: {error}.") from None
        if "cert-authority" not in options and _allows(options.get("namespaces", "*")):
            signers.append(Signer(found["who"].strip('"'), f"{found['type']} {found['key']}", *dates))
    return signers


def _allows(patterns: str) -> bool:
    matching = [one for one in patterns.split(",") if fnmatch.fnmatchcase(NAMESPACE, one.removeprefix("!"))]
    return bool(matching) and not any(one.startswith("!") for one in matching)


def _date(text: str) -> datetime:
    """Local time, unless it ends in Z."""
    if not re.fullmatch(r"[0-9]{8}([0-9]{4}([0-9]{2})?)?[Zz]?", text):
        raise ValueError(f"{text} is not a date of the form YYYYMMDD[HHMM[SS]][Z]")
    moment = datetime.strptime(text.rstrip("Zz").ljust(14, "0"), "%Y%m%d%H%M%S")
    return moment.replace(tzinfo=UTC) if text[-1] in "Zz" else moment.astimezone()
