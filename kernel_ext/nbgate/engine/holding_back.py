"""Holding a step or a rollback back, because the person at the page has saved a correction since it was read."""

from pathlib import Path

from nbgate.core.errors import Reason, Refused
from nbgate.core.run import next_commands, outcome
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


def _require_step_as_saved(session: Session, step: Step) -> None:
    run = session.run
    edit = seals.saved_edit(session.home, run, step.id, session.operator.saved_page(Path(run.opened.path)))
    if edit is None:
        return
    ways_on = ["to ask with that: Run All", _UNDO]
    if outcome.progress(run) and edit.is_a_value:
        ways_on = [
            f"{_UNDO}: a change keeps its values",
            "to use another: undo the edit first, then %nbgate pause, roll back or close, type it anew, and Run All",
        ]
    elif outcome.progress(run):
        ways_on = ["to ask with that: %nbgate resume --amend, then Run All", _UNDO]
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
