"""What the panel says of a correction that was saved while the notebook's run is open."""

from nbgate.core.errors import BadInput, Refused
from nbgate.core.model.records import Role, StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook import saved_edits
from nbgate.runs import linked, seals
from nbgate.server.panel.surroundings import Notice
from nbgate.server.place import Place
from nbgate_widgets.card import Tone, visible


def of_run(place: Place, run: Run, *, stalled: bool) -> tuple[list[Notice], bool]:
    """Return what to say, and whether Resume is the way on. `stalled` says that no cell is running.

    Nobody should be hurried to approve a request for an old text, or sent to a Run All that stops at an edited cell.
    """
    if run.id != place.kernel.run or not place.saved.cells:
        return [], False
    step = next((one for one in run.steps.values() if one.status is StepStatus.PENDING), None)
    holding = seals.saved_edit(place.home, run, step.id, place.saved) if step else None
    has_begun = bool(outcome.progress(run))
    if holding and holding.is_a_value and has_begun:
        go_on = "A change keeps its values: undo the edit, and save. To use another, Pause, Roll back and Run again."
    elif has_begun and not run.current and stalled and (holding or _has_an_edited_cell(place, run)):
        if not (objection := _objection(place, run)):
            return [], True
        go_on = f"Mend it or undo the edit, and save. {objection}"
    elif holding:
        button = "Resume" if has_begun else "Run All"
        go_on = f"To ask with that, choose {button if stalled and not run.current else f'Pause, then {button}'}."
    else:
        return [], False
    why = f"Step {step.id} will not run, since an edit to {holding.what} was saved. " if step and holding else ""
    return [Notice(visible(why + go_on), Tone.WARN)], False


def _has_an_edited_cell(place: Place, run: Run) -> bool:
    plan = place.home.plan(run.opened.plan)
    code = (one for one in plan.cells if one.role not in (Role.PROSE, Role.LOAD, Role.PARAMETERS))
    return saved_edits.first_among((one for one in code if not one.cell.empty), plan, place.saved) is not None


def _objection(place: Place, run: Run) -> str:
    """Say why a resume would refuse the saved runbook, or return ""."""
    try:
        linked.is_amended(linked.LinkedStart(place.home, run, amend=True, path=place.path))
    except (BadInput, Refused) as error:
        return error.reason
    return ""
