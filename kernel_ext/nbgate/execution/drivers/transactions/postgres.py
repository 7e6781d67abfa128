"""PostgreSQL, for psycopg 2 and 3. The server says what a transaction has written, also through a function."""

from typing import Any

from nbgate.execution.drivers.transactions.book import Link

IDLE, IN_TRANSACTION, IN_ERROR = 0, 2, 3  # libpq's PQTRANS_ values.
_ROW_CHANGES = ("INSERT", "UPDATE", "DELETE", "MERGE")
_DEFINITIONS = ("CREATE", "ALTER", "DROP", "TRUNCATE", "GRANT", "REVOKE", "COMMENT", "REFRESH")
_HAS_AN_ID = "SELECT pg_catalog.txid_current_if_assigned() IS NOT NULL"
# A transaction also gets an id for a temporary table, a row lock or a savepoint that was rolled back. Its locks tell
# those from a write. The answer is the tables, or '' for a change of the catalogue, or NULL.
_WRITTEN = """WITH mine AS (
    SELECT mode, relation, relname, relkind, relpersistence, classid, objid FROM pg_catalog.pg_locks
    LEFT JOIN pg_catalog.pg_class ON pg_class.oid = relation WHERE pid = pg_catalog.pg_backend_pid()
), lasting AS (SELECT * FROM mine WHERE relpersistence <> 't')
SELECT coalesce(
    (SELECT string_agg(DISTINCT relname::text, ', ') FROM lasting WHERE mode = 'RowExclusiveLock' AND (
        relkind = 'f' OR relkind = 'r' AND (NOT current_setting('track_counts')::bool
        OR pg_stat_get_xact_tuples_inserted(relation) + pg_stat_get_xact_tuples_updated(relation)
        + pg_stat_get_xact_tuples_deleted(relation) > 0))),
    (SELECT '' WHERE txid_current_if_assigned() IS NOT NULL
        AND EXISTS (SELECT FROM pg_catalog.pg_stat_xact_sys_tables WHERE n_tup_ins + n_tup_upd + n_tup_del > 0
            AND schemaname = 'pg_catalog')
        AND (EXISTS (SELECT FROM lasting WHERE mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock'))
            OR NOT EXISTS (SELECT FROM mine WHERE relpersistence = 't'
                OR classid = 'pg_namespace'::regclass AND objid = pg_my_temp_schema())
            AND ({defined} OR NOT {undid} AND NOT EXISTS (SELECT FROM lasting WHERE mode = 'RowShareLock')))))"""


class PostgresLink(Link):
    """A connection of either driver. A subclass sends the commands."""

    noted = ""  # The first statement of the open transaction that says it wrote. A failed one cannot be asked.
    undid = False  # Whether it has been rolled back to a savepoint.

    def ask(self, connection: Any, query: str) -> str | None:
        """Return a query's one value as text, and leave the transaction as it was."""
        raise NotImplementedError

    def status(self, connection: Any) -> int:
        return IDLE if connection.closed else int(connection.info.transaction_status)

    def is_open(self, connection: Any) -> bool:
        return self.status(connection) != IDLE

    def has_failed(self, connection: Any) -> bool:
        return self.status(connection) == IN_ERROR

    def written(self, connection: Any) -> str:
        info, by_its_tag = connection.info, self.noted and f"a write ({self.noted}, PostgreSQL)"
        is_postgres = info.server_version >= 100000 and not info.parameter_status("crdb_version")
        if not (is_postgres and self.can_ask(connection)):
            return by_its_tag
        if not self.noted and self.ask(connection, _HAS_AN_ID) not in ("t", "True"):
            return ""
        tables = self.ask(connection, _WRITTEN.format(defined=self.noted.startswith(_DEFINITIONS), undid=self.undid))
        if tables is None:
            return ""
        return f"a write to {tables} (PostgreSQL)" if tables else "a change of the schema (PostgreSQL)"

    def can_ask(self, connection: Any) -> bool:
        return self.status(connection) == IN_TRANSACTION

    def ended(self) -> None:
        super().ended()
        self.noted, self.undid = "", False

    def note_statement(self, connection: Any, tag: str | None, *, had_failed: bool) -> None:
        """Note a statement that has run, by the tag with which the server answered it."""
        tag, self.untouched = tag or "", False
        if self.status(connection) == IDLE:
            if had_failed and self.steps:
                self.lose("its transaction failed")
            elif tag == "ROLLBACK":
                self.rolled_back()
            self.ended()
        elif tag == "ROLLBACK":
            self.undid = True
        elif tag.startswith(_DEFINITIONS) or (tag.startswith(_ROW_CHANGES) and not tag.endswith(" 0")):
            self.noted = self.noted or tag.rstrip(" 0123456789")

    def committing(self, connection: Any) -> None:
        """Note a call of `commit()`. After a failed statement the server rolls back instead, and no error says so."""
        if self.has_failed(connection):
            self.discarding(connection, "a later statement failed, so commit() rolled the transaction back")

    def after_commit(self, *, failed: bool) -> None:
        if failed:  # As for a deferred constraint. The step that called it has the error.
            self.lose("its commit failed")
        self.ended()
