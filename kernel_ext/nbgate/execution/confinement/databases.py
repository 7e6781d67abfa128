"""How each database client is given a read-only session."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from nbgate.core.tiers.sql_read_only import explains_a_change, uses_temporary
from nbgate.core.tiers.sql_tokens import Dialect, Statement

_POSTGRES = "-c default_transaction_read_only=on"
_MYSQL = "SET SESSION TRANSACTION READ ONLY"
_MYSQL_FIRST = ("--defaults-", "--no-defaults", "--login-path")  # The client takes these only before all others.
_MYSQL_INIT = "--init-command="
_POOLER = re.compile(r"\b(6432|6543)\b|bouncer|pooler", re.IGNORECASE)
_WAL_HEADER = re.compile(rb"SQLite format 3\0..\x02", re.DOTALL)


def needs_a_plain_session(words: Statement, dialect: Dialect) -> bool:
    """Tell whether a read-only session would refuse this statement, though it changes nothing that lasts."""
    return uses_temporary(words) or (dialect is Dialect.MYSQL and explains_a_change(words))


def names_a_pooler(variables: Mapping[str, str], argv: Sequence[str] = ()) -> bool:
    """Tell whether the environment or a command points at what looks like PgBouncer, which refuses start-up options."""
    targets = [value for name, value in variables.items() if name in ("PGHOST", "PGPORT")]
    targets += [value.rpartition("@")[2] for value in variables.values() if re.match(r"postgres\S*://", value)]
    return any(map(_POOLER.search, [*targets, *argv]))


def read_only_libpq(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables with the option for a read-only session, after the user's own options."""
    own = plain_libpq(variables).get("PGOPTIONS", "")
    return {**variables, "PGOPTIONS": f"{own} {_POSTGRES}".lstrip()}


def plain_libpq(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables as they were before `read_only_libpq`."""
    plain = dict(variables)
    if plain.get("PGOPTIONS", "").endswith(_POSTGRES):
        plain["PGOPTIONS"] = plain["PGOPTIONS"].removesuffix(_POSTGRES).rstrip()
        if not plain["PGOPTIONS"]:
            del plain["PGOPTIONS"]
    return plain


def read_only_mysql(argv: Sequence[str]) -> list[str]:
    """Return the command with a first statement that makes the session read-only, after the user's own."""
    if any(word.startswith(_MYSQL_INIT) for word in argv):
        return [f"{word.rstrip('; ')}; {_MYSQL}" if word.startswith(_MYSQL_INIT) else word for word in argv]
    at = 1
    while at < len(argv) and argv[at].startswith(_MYSQL_FIRST):
        at += 1
    return [*argv[:at], _MYSQL_INIT + _MYSQL, *argv[at:]]


def sqlite_file(argv: Sequence[str], folder: str) -> tuple[Path, bool] | None:
    """Return the database file that the command opens, and whether it has a write-ahead log."""
    for word in argv[1:]:
        with contextlib.suppress(OSError, ValueError):
            if (path := Path(folder, re.sub(r"^file:([^?]*).*", r"\1", word))).is_file():
                with path.open("rb") as file:
                    if (header := file.read(20)).startswith(b"SQLite format 3"):
                        return path, bool(_WAL_HEADER.match(header))
    return None
