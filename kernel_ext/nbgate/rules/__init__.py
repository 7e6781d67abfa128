"""The built-in tier rules: one TOML file for each family of programs, in the format of docs/tiers.md."""

import tomllib
from functools import cache
from importlib.resources import files

from nbgate.core.tiers import Rules


@cache
def builtin_rules() -> Rules:
    """Load the rules from this package's TOML files, in the order of their names."""
    entries = sorted(files(__name__).iterdir(), key=lambda entry: entry.name)
    return Rules.parse(*(tomllib.loads(entry.read_text("utf-8")) for entry in entries if entry.name.endswith(".toml")))
