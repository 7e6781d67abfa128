"""Durable storage: journals, values, locks and seals."""
