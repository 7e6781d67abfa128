"""Keeps the programs of a read-only cell from changing anything, through the operating system."""

from nbgate.execution.confinement.landlock import unavailable

__all__ = ["unavailable"]
