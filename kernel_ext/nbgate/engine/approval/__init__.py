"""Asking people: requests, the wait for a decision, drift, and attestations."""
