"""Runs and confines a cell's code. Nothing here knows Jupyter."""
