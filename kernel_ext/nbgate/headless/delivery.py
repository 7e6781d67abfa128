"""Where the executed notebook goes."""

import itertools
import os
from pathlib import Path

from nbgate.core.errors import BadInput, NbgateError
from nbgate.core.model.records import Route
from nbgate.core.run.machine import Run
from nbgate.files import write_atomically
from nbgate.headless.runner import Finished
from nbgate.runs import control, outputs
from nbgate.runs.home import Home
from nbgate.views.junit import junit
from nbgate.views.report import closing_card
from nbgate_widgets.markdown import to_markdown


def check_output(output: Path, runbook: Path) -> None:
    """Check, before anything runs, that the record has somewhere to go, and not over the runbook."""
    if output.resolve() == runbook.resolve() or (output.exists() and runbook.exists() and output.samefile(runbook)):
        raise BadInput(f"The output {output} is the runbook itself, which would be overwritten. Name another file.")
    if output.exists() and not output.is_file():
        raise BadInput(f"The output {output} is not a file. Name one, such as {output / 'run.ipynb'}.")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise BadInput(f"The output {output} cannot be written: {folder} is not a writable folder.")


def is_record(run: Run) -> bool:
    """Tell whether a run is worth the `-o` file.

    One that started no step must not replace the record of one that did.
    """
    return bool(run.started) or not (run.steps or run.failure)


def next_output(output: Path) -> Path:
    """Return a free name for the record of the run that follows: `done.2.ipynb` after `done.ipynb`."""
    stem, _, count = output.stem.rpartition(".")
    # A number may be part of the name itself, as in `pg-16.4.ipynb`.
    if not (stem and count.isdigit() and output.with_stem(stem).exists()):
        stem = output.stem
    names = (output.with_name(f"{stem}.{number}{output.suffix}") for number in itertools.count(2))
    return next(name for name in names if not name.exists())


def deliver(home: Home, finished: Finished, output: Path | None) -> Path:
    """Write the `-o` file if this run is worth it. Returns where the notebook is."""
    if output is None or not is_record(finished.run):
        return finished.path
    assert finished.notebook is not None
    try:
        outputs.write(output, finished.run, finished.notebook, home.wording)
        outputs.adopt(home, finished.run, output, whole=True)
    except OSError as error:
        raise NbgateError(
            f"Run {finished.run.id} ended {finished.run.route}, but {output} cannot be written: {error.strerror}. "
            f"The record is at {finished.path}."
        ) from None
    return output.absolute()


def report(home: Home, run: Run, junit_path: Path | None, summary: Path | None) -> None:
    """Write the files for a pipeline's own pages. The summary is appended, as GitHub's step summary expects."""
    try:
        for path in filter(None, (junit_path, summary)):
            path.parent.mkdir(parents=True, exist_ok=True)
        if junit_path:
            write_atomically(junit_path, junit(run))
        if summary:
            waiting = run.grant if run.route is Route.AWAITING_APPROVAL and run.grant and not run.grant.ending else None
            card = control.card(home, waiting) if waiting else closing_card(run, home.wording)
            with summary.open("a", encoding="utf-8") as file:
                file.write(to_markdown(card))
    except OSError as error:
        raise NbgateError(f"Run {run.id} ended {run.route}, but {error.filename} cannot be written.") from None
