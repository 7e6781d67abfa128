"""Holding a step or a rollback back, because the person at the page has saved a correction since it was read."""

from pathlib import Path

from nbgate.core.errors import Reason, Refused
from nbgate.core.model.records import Notice
from nbgate.core.run import next_commands, outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook import saved_edits
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import Step
from nbgate.core.values.diff import text_diff
from nbgate.engine.session import Session
from nbgate.runs import seals

_UNDO = "undo the edit, save, then Run All"


def require_as_saved(session: Session, step: Step) -> None:
    """Raise Refused if the step would run with cells that have been corrected since."""
    if session.is_a_pages_rollback:
        _require_rollback_as_saved(session, step)
    elif session.attended:
        _require_step_as_saved(session, step)


def warning(session: Session, step: Step) -> Notice | None:
    """Return what a step's waiting card must say, if an approval would not let it run."""
    if (edit := _saved_edit(session, step)) is None:
        return None
    lines = ["To go on with this request: undo the edit, and save."]
    if outcome.progress(session.run) and edit.is_a_value:
        lines.append("A change keeps its values. To use another, then pause, roll back or close, and type it anew.")
    else:
        by_hand = f"interrupt the kernel, then {_with_correction(session.run)}"
        lines.append(f"To ask with the correction: use the run panel's button, or {by_hand}.")
    return Notice(f"Step {group_of(step.id)} will not run, since an edit to {edit.what} was saved", "\n".join(lines))


def _saved_edit(session: Session, step: Step) -> saved_edits.SavedEdit | None:
    run = session.run
    return seals.saved_edit(session.home, run, step.id, session.operator.saved_page(Path(run.opened.path)))


def _with_correction(run: Run) -> str:
    return "%nbgate resume --amend, then Run All" if outcome.progress(run) else "Run All"


def _require_step_as_saved(session: Session, step: Step) -> None:
    if (edit := _saved_edit(session, step)) is None:
        return
    ways_on = [f"to ask with that: {_with_correction(session.run)}", _UNDO]
    if outcome.progress(session.run) and edit.is_a_value:
        ways_on = [
            f"{_UNDO}: a change keeps its values",
            "to use another: undo the edit first, then %nbgate pause, roll back or close, type it anew, and Run All",
        ]
    message = f"Step {step.id} did not run, since an edit to {edit.what} was saved:"
    raise Refused("\n".join([message, *edit.diff]), *ways_on, code=Reason.RUNBOOK_CHANGED)


def _require_rollback_as_saved(session: Session, step: Step) -> None:
    """Only a change during the run counts. A rollback without `--amend` passes over an earlier one on purpose."""
    run, name = session.run, group_of(step.id)
    page = session.operator.saved_page(Path(run.opened.path))
    if session.first_saved is None:
        session.first_saved = page
    now, source = saved_edits.rollback_source(page, name), step.cell.cell.source
    if now not in ("", source, saved_edits.rollback_source(session.first_saved, name)):
        message = f"The rollback of step {step.id} did not run, since its cell was saved with another text:"
        with session.refusals_end_the_run(step.cell):
            again = next_commands.repeat(run, amend=True)
            raise Refused("\n".join([message, *text_diff(source, now)]), again, code=Reason.RUNBOOK_CHANGED)
