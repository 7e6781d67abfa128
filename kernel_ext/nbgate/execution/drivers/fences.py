"""How a database server can be made to catch a write that a statement hides, as `SELECT purge_orders()` does."""

import re
from enum import Enum, auto

from nbgate.core.tiers.sql_read_only import asks_if_read_only, explains_a_change, steers_transaction
from nbgate.core.tiers.sql_tokens import Dialect, Statement, statements
from nbgate.execution.guard import ROLLED_BACK

REFUSED = "the server says that it writes, perhaps through a function"
UNDONE = f"it wrote rows through a function, and {ROLLED_BACK}"
UNFENCED = "it may, through a function, in a text that steers transactions; send each statement by itself"
_RUN_NO_CODE = ("show", "set", "reset", "use", "close", "listen", "unlisten", "deallocate", "prepare", "unlock", "help")
_DEFINITIONS = ("create", "drop", "alter", "truncate", "analyze", "analyse", "load")
_ROW_LOCKS = ("update", "share", "no", "key")
_ENDS = ("commit", "rollback", "end", "abort")
# Any fence would change what these return, or make them fail.
_ABOUT_THE_TRANSACTION = re.compile(r"(?i)\b(pg_export_snapshot|in_transaction|found_rows)\b")


class Fence(Enum):
    """What can be put around a text that looks like a read."""

    NONE = auto()  # It runs no code, or it only steers the transaction.
    READ_ONLY = auto()  # A read-only transaction.
    COUNTED = auto()  # That would break it, or change its answer. So written rows are counted.
    IMPOSSIBLE = auto()  # It may call a function, and would end any fence before that.


def fence_for(text: str, dialect: Dialect) -> Fence:
    """Return the fence that leaves the meaning of this text as it is."""
    found = _statements(text, dialect)
    if ends := _ends_transaction(found):  # It ends the fence's transaction too.
        found.pop()
        # PostgreSQL goes on in the fence's transaction, where MySQL would begin another.
        while found and dialect is Dialect.POSTGRESQL and _sets_up(found[0]):
            found.pop(0)
    if _ABOUT_THE_TRANSACTION.search(text):
        return Fence.NONE
    if any(map(steers_transaction, found)):
        calls = any("(" in words and _runs_code(words) and not _needs_write_access(words, dialect) for words in found)
        is_its_own_fence = found[0][0] in ("begin", "start") and found[0].has_pair("read", "only")
        is_safe = not calls or (is_its_own_fence and not any(map(steers_transaction, found[1:])))
        return Fence.NONE if is_safe else Fence.IMPOSSIBLE
    if any(_needs_write_access(words, dialect) for words in found):
        return Fence.NONE if ends else Fence.COUNTED  # What is committed cannot be counted and undone.
    if not any(map(_runs_code, found)):
        return Fence.NONE
    if dialect is Dialect.POSTGRESQL and any(map(asks_if_read_only, found)):  # MySQL shows only the session's mode.
        return Fence.IMPOSSIBLE if ends else Fence.COUNTED
    return Fence.READ_ONLY


def ends_transaction(text: str, dialect: Dialect) -> bool:
    """Tell whether the text is several statements, of which the last ends the transaction."""
    return ";" in text and _ends_transaction(_statements(text, dialect))


def _statements(text: str, dialect: Dialect) -> list[Statement]:
    return [Statement(["?"]) if isinstance(words, str) else words for words in statements(text, dialect)]


def _ends_transaction(found: list[Statement]) -> bool:
    return len(found) > 1 and found[-1][0] in _ENDS and found[-1][1:] in ([], ["work"], ["transaction"])


def _sets_up(words: Statement) -> bool:
    """Tell whether a statement begins a transaction or sets its mode, and leaves it read-only."""
    opens = words[0] in ("begin", "start") or words[:2] == ["set", "transaction"]
    return opens and not words.has_pair("read", "write")


def _runs_code(words: Statement) -> bool:
    return words[0] not in _RUN_NO_CODE or (words[0] == "set" and "(" in words)


def _needs_write_access(words: Statement, dialect: Dialect) -> bool:
    if dialect is Dialect.MYSQL and explains_a_change(words):
        return True
    selects_into = words[0] in ("select", "with") and "into" in words and {"temp", "temporary", "pg_temp"} & set(words)
    return words[0] in _DEFINITIONS or bool(selects_into) or any(words.has_pair("for", lock) for lock in _ROW_LOCKS)
