"""The tables. Version N is the first N migrations, and a released migration is never edited."""

MIGRATIONS: list[tuple[str, ...]] = [
    (
        "CREATE TABLE events (journal {text}, seq INTEGER, line {bytes} NOT NULL, PRIMARY KEY (journal, seq))",
        "CREATE TABLE blobs (name {text} PRIMARY KEY, data {bytes} NOT NULL)",
        "CREATE TABLE runs (n {serial}, id {text} UNIQUE NOT NULL, root {text} NOT NULL, head {text})",
        "CREATE INDEX runs_by_root ON runs (root)",
        "CREATE TABLE requests (n {serial}, id {text} UNIQUE NOT NULL, key {text}, runbook {text}, open_until {real})",
        "CREATE INDEX requests_by_key ON requests (key, n)",
        "CREATE INDEX requests_by_runbook ON requests (runbook, n)",
        "CREATE INDEX open_requests ON requests (open_until)",
        "CREATE TABLE leases (run {text} PRIMARY KEY, host {text}, pid INTEGER, born {real}, beat {real})",
        "CREATE TABLE marks (name {text} PRIMARY KEY, value {text} NOT NULL)",
        "CREATE TABLE locks (name {text} PRIMARY KEY, root {text} NOT NULL)",
        "CREATE TABLE seals (number INTEGER PRIMARY KEY, run {text}, events INTEGER, digest {text}, seal {text})",
        "CREATE INDEX seals_by_run ON seals (run, events)",
    )
]

# For copying a ledger: each table's columns, and the order in which its rows keep their meaning.
TABLES = {
    "events": ("journal, seq, line", "journal, seq"),
    "blobs": ("name, data", "name"),
    "runs": ("id, root, head", "n"),
    "requests": ("id, key, runbook, open_until", "n"),
    "leases": ("run, host, pid, born, beat", "run"),
    "marks": ("name, value", "name"),
    "locks": ("name, root", "name"),
    "seals": ("number, run, events, digest, seal", "number"),
}
