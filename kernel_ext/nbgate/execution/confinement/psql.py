"""Makes psql read-only by its arguments, where PGOPTIONS would not reach it, would be overridden, or would not do."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, unquote

from nbgate.core.tiers import Rules
from nbgate.core.tiers.rules import read_arguments
from nbgate.execution.confinement import databases

_URL = re.compile(r"postgres(ql)?://")
_SETTING = re.compile(r"(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\\])*))")
_QUIETLY_BEGIN = (
    r"\set nbgate_quiet :QUIET",
    r"\set QUIET on",
    "BEGIN READ ONLY",
    r"\set QUIET :nbgate_quiet",
    r"\set ON_ERROR_ROLLBACK on",  # A statement that fails must not fail those after it.
)


def _database(argv: Sequence[str], rules: Rules) -> str:
    """Return the database that the command names: a name, a URL, a list of settings, or ""."""
    arguments = read_arguments(argv[1:], rules.of("psql"))
    named = arguments.values("-d", "--dbname") or arguments.operands[:1]
    return named[-1] if named else ""


def settings(argv: Sequence[str], rules: Rules) -> dict[str, str]:
    """Return the settings in the command's connection string. They override the environment."""
    database = _database(argv, rules)
    if _URL.match(database):
        pairs = (one.partition("=") for one in database.partition("?")[2].split("&"))
        return {name: unquote(value) for name, _, value in pairs}
    return {name: re.sub(r"\\(.)", r"\1", quoted or bare) for name, quoted, bare in _SETTING.findall(database)}


def picks_server_by_mode(argv: Sequence[str], variables: Mapping[str, str], rules: Rules) -> bool:
    """Tell whether it chooses its server by whether a new session is read-only."""
    wanted = settings(argv, rules).get("target_session_attrs", variables.get("PGTARGETSESSIONATTRS"))
    return wanted in ("read-write", "read-only")


def with_read_only_option(argv: Sequence[str], variables: Mapping[str, str], rules: Rules) -> list[str]:
    """Return the command with the option in its connection string, after the options that it would have had."""
    own = settings(argv, rules).get("options", variables.get("PGOPTIONS", ""))
    options = databases.read_only_libpq({"PGOPTIONS": own})["PGOPTIONS"]
    old = _database(argv, rules)
    if _URL.match(old):  # Of two settings with one name, the later holds.
        new = f"{old.rstrip('?&')}{'&' if '?' in old.rstrip('?') else '?'}options={quote(options, safe='')}"
    else:
        start = old if "=" in old or not old else f"dbname={_quoted(old)}"
        new = f"{start} options={_quoted(options)}"
    for index, word in enumerate(argv):
        if index and old and word.endswith(old):  # The user may have the database's name.
            changed = [*argv[:index], word.removesuffix(old) + new, *argv[index + 1 :]]
            if _database(changed, rules) == new:
                return changed
    return [*argv, "-d", new]


def _quoted(value: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"


def in_read_only_transaction(argv: Sequence[str], rules: Rules) -> list[str]:
    """Return the command with a first statement that begins a read-only transaction, and prints nothing."""
    has_input = read_arguments(argv[1:], rules.of("psql")).has("-c", "--command", "-f", "--file")
    first = [word for command in _QUIETLY_BEGIN for word in ("-c", command)]
    return [argv[0], *first, *([] if has_input else ["-f", "-"]), *argv[1:]]
