"""Runs with nobody at the notebook: the nbclient runner and the papermill engine."""
