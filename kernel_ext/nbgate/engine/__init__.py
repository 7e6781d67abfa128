"""Conducts a run, cell by cell. It reaches the outside only through `ports`, and knows no Jupyter."""
