"""A long past, made quickly: one real run's rows and record, many times over."""

import sqlite3
from contextlib import closing

from support.world import World


def pad_ledger(world: World, runs: int) -> None:
    """Copy the rows of the ledger's last run under new ids. Only their number and size matter here."""
    state = world.state()
    request = next(iter(state.grants))
    series = f"WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < {runs})"
    with closing(sqlite3.connect(world.home.address)) as db, db:
        db.execute(
            f"CREATE TEMP TABLE ids AS {series} "
            "SELECT i, 'R-' || lower(hex(randomblob(8))) r, 'P-' || lower(hex(randomblob(16))) p FROM s"
        )
        for column, journal in (("r", state.id), ("p", request)):
            db.execute(
                f"INSERT INTO events SELECT {column}, seq, line FROM ids, events WHERE journal = ? ORDER BY 1, 2",
                [journal],
            )
        db.execute("INSERT INTO runs (id, root, head) SELECT r, r, r FROM ids")
        db.execute("INSERT INTO requests (id, key, runbook, open_until) SELECT p, p, 'earlier', 0 FROM ids")
        db.execute("INSERT INTO blobs SELECT lower(hex(randomblob(32))), randomblob(1000) FROM ids")
        db.execute(
            "INSERT INTO seals SELECT number + i, r, events, digest, seal FROM ids, seals "
            "WHERE number = (SELECT max(number) FROM seals)"
        )
    with closing(sqlite3.connect(world.home.address)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
