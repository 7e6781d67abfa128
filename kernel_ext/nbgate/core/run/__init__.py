"""The rules of a run: its state machine, its grants, and what its state means."""
