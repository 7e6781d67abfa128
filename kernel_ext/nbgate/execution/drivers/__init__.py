"""Judges what a cell's database, HTTP and cloud libraries are about to send. docs/drivers.md describes the whole."""
