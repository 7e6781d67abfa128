"""Which statements a read-only session or transaction would break, or answer differently, though they only read."""

import re
from itertools import pairwise

from nbgate.core.tiers.sql_session import TEMPORARY_WORDS
from nbgate.core.tiers.sql_tokens import Statement

ROW_CHANGES = ("insert", "update", "delete", "replace")
_TRANSACTION_CONTROL = ("begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release", "xa", "discard")
_SETTING = re.compile(r"(transaction|tx)_read_only")
_ALL_SETTINGS = {"pg_settings", "pg_show_all_settings", "session_variables", "system_variables", "variables_by_thread"}
_BEFORE_TEMPORARY = ("create", "drop", "into", "replace", "global", "local")


def asks_if_read_only(statement: Statement | str) -> bool:
    """Tell whether the answer may show that the session is read-only. A string is a client's own command."""
    if isinstance(statement, str):
        return statement.startswith("\\dconfig") or bool(_SETTING.search(statement))
    words = statement
    if words[0] == "show" and words.at(words.after(1, "session", "local")) in ("all", "variables"):
        return True
    for index, word in enumerate(words):
        if word.lstrip('"') in _ALL_SETTINGS or (words[0] != "set" and _SETTING.search(word)):
            return True
        if word == "current_setting":
            spelled_out = words.at(index + 2).startswith("'") and words.at(index + 3) in (")", ",")
            if not spelled_out:
                return True
    return False


def uses_temporary(words: Statement) -> bool:
    """Tell whether a statement makes or drops something temporary, or names its schema."""
    declared = any(first in _BEFORE_TEMPORARY and second in TEMPORARY_WORDS for first, second in pairwise(words))
    return declared or words.has_pair("pg_temp", ".")


def explains_a_change(words: Statement) -> bool:
    """Tell whether a statement asks for the plan of a change. MySQL refuses that in a read-only transaction."""
    verb = next((word for word in words if word in (*ROW_CHANGES, "select")), "")
    return words[0] in ("explain", "describe", "desc") and verb in ROW_CHANGES


def steers_transaction(words: Statement) -> bool:
    """Tell whether a statement starts, ends or sets up a transaction."""
    sets_up = words[0] == "set" and any(word.startswith("transaction") for word in words[1:3])
    return sets_up or words[0] in _TRANSACTION_CONTROL
