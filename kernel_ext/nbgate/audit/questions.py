"""`nbgate check`: read-only questions to a notebook and its status file. None of them needs a kernel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from nbgate.core.errors import BadInput
from nbgate.core.model.records import Route
from nbgate.core.run import outcome
from nbgate.core.run.closeout import UNRESOLVED, Attribution
from nbgate.core.run.machine import Run
from nbgate.core.runbook.plan import fingerprint
from nbgate.core.wording import PLAIN, NextCommand
from nbgate.files import read_notebook, read_text
from nbgate.runs.outputs import due_status_files, status_files
from nbgate.views import parts
from nbgate.views.closeout import TESTED_NOTHING
from nbgate.views.status_file import front_matter, read_front_matter


@dataclass(frozen=True)
class Question:
    """One question of `nbgate check`. The answer is yes if `problems` yields nothing."""

    problems: Callable[[Run, Path], Iterator[str]]
    passed: str  # What to print for a yes.
    unproved: str  # Completes "This does not prove ...".


def _names(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths) or "none"


def _status_problems(run: Run, notebook: Path) -> Iterator[str]:
    problems = list(_status_differences(run, notebook))
    yield from problems
    if problems and status_files(notebook):
        yield (
            "A status file follows its run, and this notebook may be older. If the run has moved on since it was "
            f"saved, check the record that this names: {PLAIN.text(NextCommand('status', (run.id,)))}"
        )


def _status_differences(run: Run, notebook: Path) -> Iterator[str]:
    found = status_files(notebook)
    wanted = due_status_files(notebook, run.route)
    if found != wanted:
        yield f"The run is {run.route}, so the status file should be {_names(wanted)}. Found: {_names(found)}."
    elif found:
        stated = read_front_matter(read_text(found[0]))
        for key, value in front_matter(run).items():
            if stated.get(key) != value:
                yield f"{found[0].name} gives {key} as {stated.get(key, 'nothing')}, and the record as {value}."


def _resume_problems(run: Run, notebook: Path) -> Iterator[str]:
    yield from _status_problems(run, notebook)
    if run.links:
        yield f"Run {run.links[-1].run} has carried the chain on since."
    elif step := outcome.exhausted_step(run):
        yield f"Step {step} has used up its resumes, and the run is handed off."
    elif not outcome.can_resume(run):
        yield f"The run is {parts.status(run)}, {outcome.disposition(run)}, so there is nothing to resume."
    runbook = Path(run.opened.path)
    try:
        if runbook.is_file() and fingerprint(read_notebook(runbook)) != run.brief.fingerprint:
            yield f"{runbook} has changed, so a resume needs --amend."
    except BadInput as error:
        yield str(error)


def _closeout_problems(run: Run, _: Path) -> Iterator[str]:
    state = run.closeout
    if run.failure or outcome.remaining(run):
        yield f"The run did not reach its close: {outcome.reason(run)}"
        return
    for one in state.having(Attribution.REGRESSION, Attribution.NOT_RUN, *UNRESOLVED):
        if one.required or state.attribution(one.id) is Attribution.REGRESSION:
            yield f"Health check {one.id} is open: {state.attribution(one.id)}."
    where = f" in this run, which resume {resume} took over" if (resume := outcome.resumed_by(run)) else ""
    yield from (f"Nobody has attested to {one.id}{where}." for one in state.open_obligations if one.required)


def _completion_problems(run: Run, notebook: Path) -> Iterator[str]:
    if run.brief.rehearsal:
        yield "The run was a rehearsal, which completes no change."
    yield from _closeout_problems(run, notebook)
    yield from _status_problems(run, notebook)
    if run.route is not Route.DONE:
        yield f"The run is {parts.status(run)}, not DONE."
    elif outcome.tested_nothing(run):
        yield f"{TESTED_NOTHING.capitalize()}."
    elif run.links:
        yield f"It was DONE, and is {outcome.disposition(run)} since run {run.links[-1].run}."


QUESTIONS = {
    "status": Question(
        _status_problems,
        "The status file agrees with the record, or this status has none.",
        "that nothing has happened since the seal",
    ),
    "resume": Question(
        _resume_problems,
        "The record allows a resume.",
        "that the system is as the run left it, that its variables can be restored, or that anyone will approve",
    ),
    "closeout": Question(
        _closeout_problems,
        "No required health check or obligation is open.",
        "that the checks were enough, or would pass now",
    ),
    "completion": Question(
        _completion_problems,
        "The run is DONE, and its status file agrees.",
        "that the change is still in effect, or was wise",
    ),
}
