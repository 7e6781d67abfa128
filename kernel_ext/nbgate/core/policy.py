"""`nbgate.toml`: rules that a team sets above every runbook."""

import tomllib
from dataclasses import dataclass

from nbgate.core.canonical import canonical, digest
from nbgate.core.errors import BadInput, did_you_mean
from nbgate.core.tiers import Rules

VERSION = 1
_KEYS = ("version", "command", "lift")


@dataclass(frozen=True)
class Policy:
    text: str
    digest: str  # Of what it says, not of how it is laid out. "" where it says nothing.
    rules: Rules


def parse_policy(text: str, builtin: Rules) -> Policy:
    """Raises BadInput."""
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"it is not valid TOML: {error}.") from None
    for key in table:
        if key not in _KEYS:
            raise BadInput(f"it has an unknown key, {key}.{did_you_mean(key, _KEYS)}")
    if table.pop("version", VERSION) != VERSION:
        raise BadInput(f"this nbgate reads only version {VERSION}.")
    commands, lifted = table.get("command", []), table.get("lift", [])
    if not isinstance(commands, list) or not all(isinstance(entry, dict) for entry in commands):
        raise BadInput("each command is a table of its own, headed [[command]].")
    if not isinstance(lifted, list) or not all(isinstance(name, str) for name in lifted):
        raise BadInput('lift is a list of denied rules, such as ["git-force-push"].')
    rules = builtin.extended(commands).lifting(lifted) if table else builtin
    return Policy(text, digest(canonical(table)) if table else "", rules)
