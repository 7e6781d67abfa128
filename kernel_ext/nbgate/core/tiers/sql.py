"""SQL text and its clients' own commands, judged statement by statement."""

import re
from collections.abc import Iterator
from dataclasses import replace

from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier
from nbgate.core.tiers.sql_session import Session
from nbgate.core.tiers.sql_statements import QUERIES, statement_effect
from nbgate.core.tiers.sql_tokens import Dialect, statements

_CLIENT_READS = re.compile(
    r"\\(\\|d\w*|l|list|x|c|connect|conninfo|timing|q?echo|warn|p?set|unset|[aCfHpqrstTGhuz?]|gset|gdesc|s[fv]|watch"
    r"|encoding|if|elif|else|endif|quit|errverbose|crosstabview|bind|getenv)[+]*"
    r"|\.(tables|schema|fullschema|indexes|indices|databases|dbinfo|dump|headers?|mode|width|show|timeout|timer"
    r"|separator|nullvalue|print|quit|exit|help|bail|echo|changes|eqp|explain|stats|sha3sum|version|parameter|lint)"
)
_CLIENT_OUTPUTS = ("\\o", "\\out", "\\g", "\\gx", "\\w", "\\write", "\\s", ".output", ".once", ".backup", ".save")
_CLIENT_SCRIPTS = ("\\i", "\\ir", "\\include", "\\include_relative", "\\.", ".read", "source")
_COPY_TO = re.compile(r"\bto\s+(?!program\b)'?([^\s';]+)'?(?!.*\bto\s)", re.IGNORECASE)


def classify_sql(
    text: str, program: str = "SQL", *, temporary: set[str] | None = None, in_memory: bool = False
) -> Effect:
    """Return the effect of the most serious statement, with the files that all the statements write or run.

    `program` is the client, which decides the dialect. `temporary` carries one connection's temporary tables and
    prepared reads from call to call: it is read and updated. `in_memory` says that the database is no file.
    Never raises.
    """
    session = Session(Dialect.of(program), set() if temporary is None else temporary, in_memory)
    try:
        found = list(_effects(text, session))
    except RecursionError:
        found = [Effect(Tier.UNKNOWN, why="it is nested too deeply to follow")]
    nothing = Effect(Tier.T0, why="it only reads")
    worst = max(found, key=lambda one: (one.tier, not one.only_writes, not one.twin), default=nothing)
    writes = tuple(path for one in found for path in one.writes)
    scripts = tuple(path for one in found for path in one.scripts)
    only = worst.only_writes and all(one.tier != Tier.UNKNOWN for one in found)
    return replace(worst, program=program, writes=writes, scripts=scripts, only_writes=only)


def why_not_a_query(text: str) -> str:
    """Return why the text may be more than one statement that reads and returns rows, or "" if it is just that."""
    if ";" in text.rstrip().removesuffix(";"):  # Dialects disagree on where strings and comments end.
        return "this text has a `;` before its end (pass such a value as a parameter)"
    first = next(statements(text, Dialect.ANY), "")
    verb = "" if isinstance(first, str) else first[0]
    if verb not in QUERIES:
        return f"this one starts with {verb.upper() or 'no verb'}"
    made: set[str] = set()
    effect = classify_sql(text, temporary=made)
    if effect.tier is not Tier.T0:
        return effect.why
    return "this one makes a temporary table" if made else ""


def _effects(text: str, session: Session) -> Iterator[Effect]:
    for one in statements(text, session.dialect):
        yield _client_command_effect(one, session) if isinstance(one, str) else statement_effect(one, session)


def _client_command_effect(line: str, session: Session) -> Effect:
    """Return the effect of a client's own command: one that starts with a backslash, or with a dot in sqlite3."""
    name, *rest = line.split()
    last = rest[-1].strip("'\"") if rest else ""
    reading = Effect(Tier.T0, why=f"{name} only reads", program=name)
    if name in ("\\c", "\\connect", "\\r", "\\u", ".open", ".connection") or name.lower() in _CLIENT_SCRIPTS:
        session.known.clear()
        session.in_memory = False
    if "`" in line or (name in (*_CLIENT_OUTPUTS, *_CLIENT_SCRIPTS, ".import") and "|" in line):
        return Effect(Tier.T3 if name == ".import" else Tier.UNKNOWN, why=f"{name} runs a command")
    if name.lower() in _CLIENT_SCRIPTS and last:
        return Effect(Tier.UNKNOWN, why=f"it runs the statements in {last}", scripts=(last,))
    if name in _CLIENT_OUTPUTS or (name == "\\T" and session.dialect is Dialect.MYSQL):
        return reading.writing([] if last == "stdout" or last.endswith(")") else [last])
    if name == "\\copy":
        target = _COPY_TO.search(line)
        effect = max(_effects(_COPY_TO.sub("to stdout", line[1:]), session), key=lambda one: one.tier)
        saved = [target[1]] if target and target[1].lower() not in ("stdout", "pstdout") else []
        return replace(effect, program=name).writing(saved)
    if name in (".import", ".restore") and session.in_memory:
        return reading
    if name in ("\\password", "\\lo_import", "\\lo_unlink", ".import", ".restore"):
        return Effect(Tier.T3, why=f"{name} changes the database")
    sets_delimiter = name == "\\d" and session.dialect is Dialect.MYSQL
    if _CLIENT_READS.fullmatch(name) and UNKNOWN_WORD not in name and not sets_delimiter:
        return reading
    return Effect(Tier.UNKNOWN, why=f"what {name} does is not known")
