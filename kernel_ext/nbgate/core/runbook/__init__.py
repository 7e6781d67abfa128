"""A runbook: its cells, its contract, its plan, and lint."""
