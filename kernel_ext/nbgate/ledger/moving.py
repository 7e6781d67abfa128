"""Opening a ledger by its address, and moving one to another place."""

from pathlib import Path

from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.core.wording import NextCommand
from nbgate.ledger.base import Ledger
from nbgate.ledger.schema import TABLES
from nbgate.ledger.sqlite import SqliteLedger, postponed_folder

_SCHEMES = ("postgresql://", "postgres://")


def open_ledger(address: str, *, moving: bool = False) -> Ledger:
    """Open the ledger at a PostgreSQL URL, or at the path of a SQLite file.

    With `moving`, it opens even if it is retired or is still being copied into.
    """
    if address.startswith(_SCHEMES):
        try:
            from nbgate.ledger.postgres import PostgresLedger
        except ImportError:
            raise BadInput(
                "The ledger is in PostgreSQL, and psycopg is not installed.",
                "pip install '.[postgres]', in nbgate's source folder",
            ) from None
        return PostgresLedger(address, moving=moving)
    if "://" in address:
        raise BadInput(f"A ledger is a postgresql:// URL or a file's path, and not {address.partition(':')[0]}://.")
    return SqliteLedger(Path(address), moving=moving)


def move(source: Ledger, target: Ledger) -> dict[str, int]:
    """Copy everything to the target, retire the source, and return how many rows each table has.

    The target takes no run until the source is retired, so at no moment can a grant be spent in both. After a crash
    at any point, the same call finishes the work.
    """
    if source.name == target.name:
        raise BadInput("The ledger is there already.")
    with source.transaction():
        if source.meta("retired") not in ("", target.name):
            raise Refused(f"This ledger was moved to {source.meta('retired')} already.", code=Reason.OTHER_LEDGER)
        if source.is_local and any(postponed_folder(source.name).glob("*.json")):
            raise Refused(
                "A freeze, a denial or a pause still waits beside this ledger to be recorded. Nothing was copied.",
                NextCommand("status", note="which records it"),
                code=Reason.LOCKED,
            )
        if not source.meta("retired"):
            _copy(source, target)
            source.set_meta("retired", target.name)
    with target.transaction():
        if target.meta("id") != source.id:
            raise Refused(f"{target.name} no longer holds the ledger that was moved there.", code=Reason.OTHER_LEDGER)
        target.set_meta("arriving", "")
    return {table: target.count(table) for table in TABLES}


def _copy(source: Ledger, target: Ledger) -> None:
    """Fill the target with the source's rows, and mark it as arriving so that it takes no run yet."""
    with target.transaction():
        unfinished = target.meta("arriving") and target.meta("id") == source.id
        if target.count("events") and not unfinished:
            raise Refused(
                f"{target.name} holds a ledger already, and two cannot be merged. Use an empty database.",
                code=Reason.OTHER_LEDGER,
            )
        for table in TABLES:
            target.replace_rows(table, source.rows(table))
        target.set_meta("id", source.id)
        target.set_meta("arriving", "yes")
