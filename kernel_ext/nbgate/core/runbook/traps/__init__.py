"""The usual traps of a runbook that runs and does not do what it seems to, as lint finds them."""
