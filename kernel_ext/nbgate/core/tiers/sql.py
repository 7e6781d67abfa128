"""SQL and its clients' own commands, judged by the verb of each statement."""

import re
from collections.abc import Iterator
from dataclasses import replace

from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier

_TOKEN = r"""--[^\n]*|/\*(?!!).*?(?:\*/|\Z)|{strings}|"[^"]*"|`[^`]*`|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$
    |(?P<client>\\(?:copy\b[^\n]*|[^\n;]*)|^[ \t]*\.[a-z][^\n]*)|(?P<word>\w+|[;=(])"""
_STANDARD = _TOKEN.format(strings=r"\b[eE]'(?:[^'\\]|\\.)*'|'[^']*'")
_MYSQL = _TOKEN.format(strings=r"\#[^\n]*|'(?:[^'\\]|\\.)*'")
_QUERIES = {"select", "with", "show", "values", "table", "describe", "desc", "explain"}
_READS = _QUERIES | {"use", "begin", "start", "commit"}
_READS |= {"end", "rollback", "savepoint", "release", "set", "reset", "declare", "fetch", "close", "status", "help"}
_READS |= {"check", "checksum", "pragma", "copy", "listen", "attach", "detach", "quit", "exit"}
_ROW_CHANGES = {"insert", "update", "delete", "merge"}
_CHANGES = _ROW_CHANGES | {
    "create",
    "alter",
    "drop",
    "truncate",
    "grant",
    "revoke",
    "replace",
    "vacuum",
    "reindex",
    "analyze",
}
_CHANGES |= {
    "cluster",
    "refresh",
    "comment",
    "call",
    "do",
    "exec",
    "execute",
    "lock",
    "rename",
    "load",
    "kill",
    "flush",
}
_CHANGES |= {"optimize", "repair", "purge", "stop", "change", "checkpoint", "notify", "reassign", "upsert", "shutdown"}
_CHANGING_FUNCTIONS = re.compile(
    r"pg_(terminate_backend|cancel_backend|reload_conf|promote|switch_wal|rotate_logfile|stat\w*_reset\w*"
    r"|(create|drop)_\w+|wal_replay_(pause|resume))|setval|nextval|lo_(unlink|import|export)|dblink_exec"
)
_PRAGMA_READS = re.compile(r"\w+_(x?info|list|check)")
_PRAGMA_SESSION = {"foreign_keys", "busy_timeout", "query_only", "cache_size", "temp_store", "synchronous"}
_CLIENT_READS = re.compile(
    r"\\(d\w*|l|list|x|c|connect|conninfo|timing|echo|p?set|unset|[aqtGghz?]|gx|gset|s[fv]|watch|encoding)[+]*"
    r"|\.(tables|schema|fullschema|indexes|indices|databases|dbinfo|dump|headers?|mode|width|show|timeout|timer"
    r"|separator|nullvalue|print|quit|exit|help|bail|echo)"
)


def classify_sql(text: str, program: str = "SQL") -> Effect:
    """Return the effect of the most serious statement, with the files that all the statements write or run."""
    found = list(_statement_effects(text, _MYSQL if program in ("mysql", "mariadb") else _STANDARD))
    worst = max(found, key=lambda one: (one.tier, not one.only_writes), default=Effect(Tier.T0, why="it only reads"))
    writes = tuple(path for one in found for path in one.writes)
    scripts = tuple(path for one in found for path in one.scripts)
    only = worst.only_writes and all(one.tier != Tier.UNKNOWN for one in found)
    return replace(worst, program=program, writes=writes, scripts=scripts, only_writes=only)


def why_not_a_query(text: str) -> str:
    """Return why the text may be more than one statement that reads and returns rows, or "" if it is just that."""
    if ";" in text.rstrip().removesuffix(";"):  # Dialects disagree on where strings and comments end.
        return "this text has a `;` before its end (pass such a value as a parameter)"
    tokens = re.finditer(_STANDARD, text, re.DOTALL | re.VERBOSE | re.MULTILINE)
    verb = next((token["word"] for token in tokens if token["word"] not in (None, "(")), "")
    if verb.lower() not in _QUERIES:
        return f"this one starts with {verb.upper() or 'no verb'}"
    effect = classify_sql(text)
    return "" if effect.tier is Tier.T0 else effect.why


def _statement_effects(text: str, pattern: str) -> Iterator[Effect]:
    if source := re.fullmatch(r"\s*source\s+([^\s;]+);?\s*", text, re.IGNORECASE):
        text = f"\\i {source[1]}"
    text = re.sub(r'"(\w+)"(?=\s*\()', r" \1", text)  # A quoted function name calls the same function.
    words: list[str] = []
    for token in re.finditer(pattern, text + "\n;", re.DOTALL | re.VERBOSE | re.MULTILINE):
        client = token["client"]
        if client and words and client.lstrip().startswith("."):
            words += re.findall(r"\w+", client.lower())
        elif client or token["word"] == ";":
            if words:
                yield _statement_effect(words)
            if client:
                yield _client_command_effect(client)
            words = []
        elif token["word"] and (words or (token["word"] != "(" and not token["word"].isdigit())):
            words.append(token["word"].lower())
    if words:
        yield _statement_effect(words)


def _statement_effect(words: list[str]) -> Effect:
    verb = words[0]
    if words[:2] == ["drop", "database"]:
        return Effect(Tier.DENIED, why="DROP DATABASE destroys a database", rule="drop-database")
    if verb in _CHANGES or (verb in _READS and _hides_change(words)):
        return Effect(Tier.T3, why=f"this {verb.upper()} statement changes the database")
    if verb in _READS:
        return Effect(Tier.T0, why=f"{verb.upper()} only reads")
    return Effect(Tier.UNKNOWN, why="the SQL statement's verb is not known")


def _hides_change(words: list[str]) -> bool:
    """Return whether a statement whose verb usually reads changes something, as `SELECT ... INTO` does."""
    verb, second = words[0], "".join(words[1:2])
    if verb == "pragma":
        if any(_PRAGMA_READS.fullmatch(word) or word in _PRAGMA_SESSION for word in words[1:3]):
            return False
        return not {"=", "(", "optimize", "wal_checkpoint", "incremental_vacuum"}.isdisjoint(words)
    if verb in ("set", "reset", "start"):
        return second in ("global", "persist", "persist_only", "password", "master", "slave", "replica", "binary")
    if verb == "copy":
        return "stdout" not in words or not _ROW_CHANGES.isdisjoint(words)
    if verb not in ("select", "with") and not (verb == "explain" and "analyze" in words):
        return False
    for before, word, after in zip(words, words[1:], [*words[2:], ""], strict=False):
        if after == "(":
            if _CHANGING_FUNCTIONS.fullmatch(word):
                return True
        elif word == "into" or (word in _ROW_CHANGES and before not in ("for", "key")):
            return True
    return False


def _client_command_effect(line: str) -> Effect:
    """Return the effect of a client's own command: one that starts with a backslash, or with a dot in sqlite3."""
    name, *rest = line.split()
    last = rest[-1].strip("'\"") if rest else ""
    reading = Effect(Tier.T0, why=f"{name} only reads", program=name)
    if name in ("\\i", "\\ir", "\\include", "\\.", ".read") and last:
        return Effect(Tier.UNKNOWN, why=f"it runs the statements in {last}", scripts=(last,))
    if name in ("\\o", "\\g", "\\w", ".output", ".once", ".backup", ".save") and "|" not in line:
        return reading.writing([last] if last != "stdout" else [])
    if name == "\\copy" and (target := re.search(r"\bto\s+(?!program)'?([^\s';]+)", line, re.IGNORECASE)):
        return reading if target[1].lower() in ("stdout", "pstdout") else reading.writing([target[1]])
    if name in ("\\copy", "\\password", ".import", ".restore"):
        return Effect(Tier.T3, why=f"{name} changes the database")
    if _CLIENT_READS.fullmatch(name) and UNKNOWN_WORD not in name and "`" not in line and name + last[:1] != "\\g|":
        return reading
    return Effect(Tier.UNKNOWN, why=f"what {name} does is not known")
