"""Checks of executed notebooks that need no kernel and no ledger."""
