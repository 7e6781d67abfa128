"""How a database server can be made to catch a write that a statement hides, as `SELECT purge_orders()` does."""

import re
from enum import Enum, auto

from nbgate.core.tiers.sql_tokens import Dialect, Statement, statements

REFUSED = "the server says that it writes, perhaps through a function"
UNDONE = "it wrote rows through a function, and they were rolled back"
_TRANSACTION_CONTROL = ("begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release", "xa", "discard")
_RUN_NO_CODE = ("show", "set", "reset", "use", "close", "listen", "unlisten", "deallocate", "prepare", "unlock", "help")
_DEFINITIONS = ("create", "drop", "alter", "truncate", "analyze", "analyse", "load")
_ROW_LOCKS = ("update", "share", "no", "key")
# A fence would change what these return, or make them fail.
_ABOUT_THE_TRANSACTION = re.compile(r"(?i)\b(transaction_read_only|pg_export_snapshot|in_transaction|found_rows)\b")


class Fence(Enum):
    """What can be put around a text that looks like a read."""

    NONE = auto()  # It runs no code, or it steers the transaction itself.
    READ_ONLY = auto()  # A read-only transaction.
    COUNTED = auto()  # It makes a temporary table or locks rows, which that forbids. So written rows are counted.


def fence_for(text: str, dialect: Dialect) -> Fence:
    """Return the fence that leaves the meaning of this text as it is."""
    found = [Statement(["?"]) if isinstance(words, str) else words for words in statements(text, dialect)]
    if len(found) > 1 and found[-1] in (["commit"], ["rollback"], ["end"]):  # It ends the fence's transaction too.
        found = found[1:-1] if found[0] in (["begin"], ["start", "transaction"]) else found[:-1]
    if any(map(steers_transaction, found)) or _ABOUT_THE_TRANSACTION.search(text):
        return Fence.NONE
    if any(map(_needs_write_access, found)):
        return Fence.COUNTED
    runs_code = any(words[0] not in _RUN_NO_CODE or (words[0] == "set" and "(" in words) for words in found)
    return Fence.READ_ONLY if runs_code else Fence.NONE


def steers_transaction(words: Statement) -> bool:
    """Tell whether a statement starts, ends or sets up a transaction."""
    sets_up = words[0] == "set" and any(word.startswith("transaction") for word in words[1:3])
    return sets_up or words[0] in _TRANSACTION_CONTROL


def _needs_write_access(words: Statement) -> bool:
    selects_into = words[0] in ("select", "with") and "into" in words and {"temp", "temporary", "pg_temp"} & set(words)
    return words[0] in _DEFINITIONS or bool(selects_into) or any(words.has_pair("for", lock) for lock in _ROW_LOCKS)
