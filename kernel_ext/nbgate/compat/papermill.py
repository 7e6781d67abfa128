"""Which private name of papermill nbgate uses."""

from pathlib import Path

from papermill.iorw import papermill_io

from nbgate.compat import require

NEEDS = {
    # papermill changes to `--cwd` before it calls an engine, and keeps the folder before that only here.
    "_cwd": "to find the input and the output when `--cwd` is given"
}


def starting_folder() -> Path:
    """Return the folder against which papermill reads its own paths. Raises Refused."""
    handler = papermill_io.get_handler("local")
    require("papermill", handler, NEEDS)
    return Path(handler._cwd or Path.cwd())
