"""What the kernel and the command line both do to a ledger: record, decide, lock, seal."""
