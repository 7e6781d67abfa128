"""Runs with nobody at the notebook: a kernel of nbgate's own, fed through nbclient."""
