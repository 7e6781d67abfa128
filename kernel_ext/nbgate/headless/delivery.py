"""Where the executed notebook goes."""

import os
from pathlib import Path

from nbgate.core.errors import BadInput, NbgateError
from nbgate.core.machine import Run
from nbgate.headless.runner import Finished
from nbgate.runs import publishing
from nbgate.runs.home import Home


def check_output(output: Path, runbook: Path) -> None:
    """Before anything runs: the record must have somewhere to go, and not over the runbook."""
    if output.resolve() == runbook.resolve() or (output.exists() and runbook.exists() and output.samefile(runbook)):
        raise BadInput(f"The output {output} is the runbook itself, which would be overwritten. Name another file.")
    if output.exists() and not output.is_file():
        raise BadInput(f"The output {output} is not a file. Name one, such as {output / 'run.ipynb'}.")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise BadInput(f"The output {output} cannot be written: {folder} is not a writable folder.")


def is_record(run: Run) -> bool:
    """An attempt that started no step must not replace the record of one that did."""
    return bool(run.started) or not (run.steps or run.failure)


def deliver(home: Home, finished: Finished, output: Path | None) -> Path:
    """Write the `-o` file if this run is worth it. Returns where the notebook is."""
    if output is None or not is_record(finished.run):
        return finished.sealed.path
    try:
        publishing.write(output, finished.run, finished.sealed.notebook)
        publishing.adopt(home, finished.run, output, whole=True)
    except OSError as error:
        raise NbgateError(
            f"Run {finished.run.id} ended {finished.run.route}, but {output} cannot be written: {error.strerror}. "
            f"The record is at {finished.sealed.path}."
        ) from None
    return output.absolute()
