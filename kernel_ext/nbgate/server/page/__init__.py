"""Keeps a notebook's page in step with its run: its outputs, its cells' labels, and what needs a person."""
