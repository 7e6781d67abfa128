"""The gate inside an IPython kernel."""
