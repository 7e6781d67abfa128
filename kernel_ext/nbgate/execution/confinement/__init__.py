"""Keeps the programs of a read-only cell from changing anything.

`spawning` catches each start of a program, and `cell` decides how it starts. `landlock` then stops its writes to
files. What a client sends to a server is beyond Landlock, so `shims` stand in for the clients on PATH, and ask the
`broker` first. The exceptions are data, in programs.toml.
"""

from nbgate.execution.confinement.landlock import unavailable

__all__ = ["unavailable"]
