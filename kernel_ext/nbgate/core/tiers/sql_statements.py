"""One SQL statement, judged by its verb and by what a verb that usually reads can hide."""

import re
from collections.abc import Callable

from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier
from nbgate.core.tiers.sql_session import PREPARED, Session
from nbgate.core.tiers.sql_tokens import Dialect, Statement, statements


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


QUERIES = _set("select with show values table describe desc explain")
_READS = _set(
    "show use end abort savepoint release fetch move close status help check checksum listen unlisten deallocate "
    "discard unlock quit exit exists"
)
_ROW_CHANGES = _set("insert update delete merge replace")
_DEFINITIONS = _set("create alter drop truncate analyze analyse reindex")
_CHANGES = _DEFINITIONS | _set(
    "grant revoke vacuum cluster refresh comment call do exec lock rename load kill flush optimize repair purge stop "
    "change checkpoint notify reassign upsert shutdown restart import install uninstall security clone binlog"
)
# After these, INSERT, UPDATE or DELETE is a column's name or part of a clause, and starts no statement.
_BEFORE_NO_VERB = _set("select distinct , . = as by where and or for key do then on")
_TRANSACTION_WORDS = _set(
    "transaction work tran isolation read deferred immediate exclusive deferrable not concurrent name"
)
_SERVER_SCOPES = _set("global persist persist_only @@global @@persist @@persist_only password")
_SERVER_RESETS = _set("master slave replica binary persist query global")
_CHANGING_FUNCTIONS = re.compile(
    r"pg_(?!get_|stat_get_|is_|\w+_time$)(\w+_)?(create|drop|copy|reset|advance|setup|switch|start|stop|promote|reload"
    r"|rotate|terminate|cancel|pause|resume|emit|import|notify|write|unlink|rename|sync|restore|truncate)(_\w+)?"
    r"|pg_logical_slot_get_\w+|pg_log_\w+|pg_clear_\w+_stats|setval|nextval|lo_(unlink|import|export|creat|create|put"
    r"|from_bytea|truncate\w*)|lowrite|dblink_exec|brin_(de)?summarize_\w+|gin_clean_pending_list|heap_force_\w+"
    r"|group_replication_(set|switch|enable|disable|reset)_\w+|asynchronous_connection_failover_\w+"
    r"|keyring_key_(generate|store|remove)|audit_log_(rotate|filter_(set|remove|flush)\w*)|writefile|load_extension"
    r"|(un)?schedule(_in_database)?|(create|drop)_(hypertable|chunks|distributed_table)|(de)?compress_chunk"
    r"|(add|remove)_\w+_policy|run_maintenance"
    # Those of RDS, Aurora and Redshift.
    r"|table_import_from_s3|query_export_to_s3|aws_lambda\.invoke|lambda_a?sync|import_from_server|reboot_cluster"
    r"|change_(query|session|user)_priority|pgactive_(create|join|detach|remove)\w*"
    r"|pgtle\.((un)?(install|register)|set|create)_\w+"
    r"|apg_plan_mgmt\.(copy|delete|evolve|set|update|validate)_\w+"
)
_FILE_WORDS = _set("writefile load_extension secret")  # These reach past a database in memory.
_PRAGMA_READS = re.compile(r"\w+_(x?info|list|check)")
_PRAGMA_SESSION = _set(
    "foreign_keys defer_foreign_keys busy_timeout query_only cache_size cache_spill temp_store synchronous mmap_size "
    "read_uncommitted case_sensitive_like recursive_triggers automatic_index trusted_schema threads analysis_limit"
)


def statement_effect(words: Statement, session: Session) -> Effect:
    """Return the effect of one statement, and note in the session what later statements depend on."""
    verb = words.at(0)
    if verb == "drop" and words.at(1) in (
        ("database", "schema") if session.dialect is Dialect.MYSQL else ("database",)
    ):
        why = f"DROP {words[1].upper()} destroys a database"
        return Effect(Tier.DENIED, why=why, rule="drop-database", twin=words[1] == "schema")
    if session.dialect is Dialect.CLICKHOUSE and verb in QUERIES | _READS and words.has_pair("parallel", "with"):
        return Effect(Tier.UNKNOWN, why="PARALLEL WITH runs another statement")
    if session.in_memory and verb in _ROW_CHANGES | _DEFINITIONS | {"with", "pragma"} and _FILE_WORDS.isdisjoint(words):
        return Effect(Tier.T0, why="it only changes a database in memory")
    tier = _tier(words, session)
    if words:
        session.follow(words)
    if tier is Tier.T0:
        what = "only changes what is temporary" if verb in _CHANGES | _ROW_CHANGES else "only reads"
        return Effect(tier, why=f"{verb.upper()} {what}")
    if tier is Tier.T3:
        changes = "runs code that may change" if verb in ("call", "do", "exec", "execute") else "changes"
        return Effect(tier, why=f"this {verb.upper()} statement {changes} the database")
    return Effect(tier, why="the SQL statement's verb is not known")


def _tier(words: Statement, session: Session) -> Tier:
    verb = words.at(0)
    if verb in _JUDGES:
        return _JUDGES[verb](words, session)
    if verb in _READS or words[:2] == ["drop", "prepare"]:
        return Tier.T0
    if verb in ("analyze", "analyse") and words.at(1) in ("select", "with", "format"):  # MariaDB's EXPLAIN ANALYZE.
        return _explained(words, session)
    if verb in _CHANGES:
        hidden = words.has_pair("as", "execute")
        return _query(words, session) if session.only_touches_temporary(words) and not hidden else Tier.T3
    return Tier.UNKNOWN


def _change_if(changes: bool) -> Tier:
    return Tier.T3 if changes else Tier.T0


def _is_changing_function(words: Statement, index: int) -> bool:
    """Return whether the word names a function that changes something, by itself or with its schema."""
    names = [words[index].removeprefix('"')]
    if index > 1 and words[index - 1] == ".":
        names.append(words[index - 2].removeprefix('"') + "." + names[0])
    return any(_CHANGING_FUNCTIONS.fullmatch(name) for name in names)


def _query(words: Statement, session: Session) -> Tier:
    """Judge what stands anywhere in a statement: calls of functions, changes of rows, and SELECT INTO."""
    target = -1  # Up to here, an INTO belongs to a verb that has been judged.
    for index, word in enumerate(words):
        after = words.at(index + 1)
        if word in _ROW_CHANGES and _starts_row_change(words, index):
            if not session.writes_temporary(words, index):
                return Tier.T3
            target = index + 3
        elif after == "(" and _is_changing_function(words, index):
            return Tier.T3
        elif word == "into" and index > target and words[0] != "load" and words.at(index - 1) not in (".", "as"):
            if not after.startswith("@") and not session.creates_temporary(words, index + 1):
                return Tier.T3
        elif word == "next" and words[index + 1 : index + 3] == ["value", "for"]:
            return Tier.T3
    return Tier.T0


def _starts_row_change(words: Statement, index: int) -> bool:
    after = words.at(index + 1)
    if index == 0:
        return True
    if words[index] == "replace":
        return after == "into" and words[index - 1] != "or"
    return words[index - 1] not in _BEFORE_NO_VERB and after not in ("(", ")", ",", "=", "")


def _explain(words: Statement, session: Session) -> Tier:
    """EXPLAIN runs its statement only with ANALYZE."""
    for index, word in enumerate(words[1:], 1):
        if word in ("analyze", "analyse", '"analyze') and words.at(index + 1) not in ("false", "off", "0"):
            return _explained(words, session)
        if word in ("select", "with") or word in _ROW_CHANGES:
            break
    return Tier.T0


def _explained(words: Statement, session: Session) -> Tier:
    verbs = _ROW_CHANGES | {"select", "with", "values", "table", "create", "execute", "declare", "refresh"}
    start = next((index for index, word in enumerate(words) if word in verbs), len(words))
    return _tier(words.tail(start), session)


def _set_statement(words: Statement, session: Session) -> Tier:
    """SET lasts for the session, unless one of its assignments names the server or an account."""
    if words.at(1) == "statement" and "for" in words:
        return _tier(words.tail(words.index("for") + 1), session)
    starts = [1]
    if session.dialect is not Dialect.POSTGRESQL:
        starts += [index + 1 for index, word in enumerate(words) if word == ","]
    if any(words.at(start) in _SERVER_SCOPES for start in starts) or words[1:3] == ["default", "role"]:
        return Tier.T3
    return Tier.T3 if words[1:3] == ["cluster", "setting"] else _query(words, session)


def _begin(words: Statement, session: Session) -> Tier:
    """BEGIN opens a transaction, or a block whose first statement follows at once."""
    if words[1:3] == ["not", "atomic"]:
        return _tier(words.tail(3), session)
    return Tier.T0 if len(words) == 1 or words[1] in _TRANSACTION_WORDS else _tier(words.tail(1), session)


def _pragma(words: Statement, session: Session) -> Tier:
    name = words.at(3 if words.at(2) == "." else 1)
    if _PRAGMA_READS.fullmatch(name) or name in _PRAGMA_SESSION:
        return Tier.T0
    return _change_if(name in ("optimize", "wal_checkpoint", "incremental_vacuum") or "=" in words or "(" in words)


def _copy(words: Statement, session: Session) -> Tier:
    if words.has_pair("to", "stdout"):
        return _query(words, session)
    loads = "from" in words and "to" not in words and not words.has_pair("from", "program")
    return _change_if(not (loads and (session.in_memory or session.is_temporary(words, 1))))


def _prepare(words: Statement, session: Session) -> Tier:
    """Judge a prepared statement by what it will do. One that reads is noted for EXECUTE."""
    if words.at(1) == "transaction":
        return Tier.T3
    session.known.discard(PREPARED + words.at(1))
    if words.at(2) == "from":
        tier = _quoted(words, 3, session)
    else:
        tier = _tier(words.tail(words.index("as") + 1), session) if "as" in words else Tier.UNKNOWN
    if tier is Tier.T0:
        session.known.add(PREPARED + words.at(1))
    return tier


def _execute(words: Statement, session: Session) -> Tier:
    if words.at(1) == "immediate":
        return _change_if(_quoted(words, 2, session) is not Tier.T0)
    return _query(words, session) if PREPARED + words.at(1) in session.known else Tier.T3


def _quoted(words: Statement, index: int, session: Session) -> Tier:
    """Judge the statement that a string at this place holds."""
    if not words.at(index).startswith("'") or words.at(index + 1) not in ("", "using"):
        return Tier.UNKNOWN
    inner = statements(words.spelled[index][1:], session.dialect)
    return max((Tier.UNKNOWN if isinstance(one, str) else _tier(one, session) for one in inner), default=Tier.UNKNOWN)


def _attach(words: Statement, session: Session) -> Tier:
    """SQLite's ATTACH and DETACH last for the session. ClickHouse's change the server."""
    of_server = words.at(1) in ("table", "view", "dictionary") or "permanently" in words
    return _change_if(of_server or session.dialect is Dialect.CLICKHOUSE)


def _reset(words: Statement, session: Session) -> Tier:
    if words.at(1) == UNKNOWN_WORD and session.dialect is not Dialect.POSTGRESQL:
        return Tier.UNKNOWN
    return _change_if(words.at(1) in _SERVER_RESETS)


def _end_of_transaction(words: Statement, session: Session) -> Tier:
    return _change_if(words.at(1) == "prepared")


_JUDGES: dict[str, Callable[[Statement, Session], Tier]] = {
    **dict.fromkeys(("select", "with", "values", "table", "declare", "from", "summarize", *_ROW_CHANGES), _query),
    **dict.fromkeys(("explain", "describe", "desc"), _explain),
    **dict.fromkeys(("attach", "detach"), _attach),
    **dict.fromkeys(("commit", "rollback"), _end_of_transaction),
    "set": _set_statement,
    "reset": _reset,
    "begin": _begin,
    "start": lambda words, _: _change_if(words.at(1) != "transaction"),
    "xa": lambda words, _: _change_if(words.at(1) != "recover"),
    "pragma": _pragma,
    "copy": _copy,
    "prepare": _prepare,
    "execute": _execute,
}
