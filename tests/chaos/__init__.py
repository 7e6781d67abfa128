"""Runs that are killed at a random moment, and then resumed or rolled back. See docs/crashes.md."""
