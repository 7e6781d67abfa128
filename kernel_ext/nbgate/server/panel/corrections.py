"""What the panel says of a correction that was saved while the notebook's run is open."""

from collections.abc import Iterable
from dataclasses import dataclass

from nbgate.core.errors import BadInput, Refused
from nbgate.core.model.records import Role, StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook import saved_edits
from nbgate.core.runbook.items import group_of
from nbgate.preflight import checked_plan
from nbgate.runs import linked, seals
from nbgate.server.panel.surroundings import Notice
from nbgate.server.place import Place
from nbgate_widgets.card import Tone, visible

_KEEPS_ITS_VALUES = (
    "A change keeps its values: undo the edit, and save, or this file will not verify. "
    "To use another, then choose Pause and Roll back, and type it before you run again."
)


@dataclass(frozen=True)
class Correction:
    """What a saved edit means for a live run."""

    text: str = ""
    holds_back: bool = False  # The next step will not run as it was asked for.
    can_ask_again: bool = False
    is_resumable: bool = False  # No cell is running, and Resume is the way on.

    @property
    def notices(self) -> list[Notice]:
        """The text, as a line that stands apart."""
        return [Notice(visible(self.text), Tone.WARN)] if self.text else []


def of_run(place: Place, run: Run, *, stalled: bool) -> Correction:
    """Look at the saved notebook. `stalled` says that no cell is running.

    Nobody should be hurried to approve a request for an old text, or sent to a Run All that stops at an edited cell.
    """
    if run.id != place.kernel.run or not place.saved.cells:
        return Correction()
    step = outcome.next_step(run)
    holding = seals.saved_edit(place.home, run, step, place.saved) if step else None
    why = f"Step {step} will not run, since an edit to {holding.what} was saved." if holding else ""
    has_begun, is_idle = bool(outcome.progress(run)), stalled and not run.current
    if holding and holding.is_a_value and has_begun:
        return Correction(f"{why} {_KEEPS_ITS_VALUES}", holds_back=True)
    if not (holding or (has_begun and is_idle and _has_an_edited_cell(place, run))):
        return Correction()
    if objection := _objection(place, run):
        return Correction(
            f"{why} Mend the file or undo the edit, and save. {objection}".strip(), holds_back=bool(holding)
        )
    if has_begun and is_idle:
        return Correction(is_resumable=True)
    go_on = f" Once step {run.current.id} has ended, choose Resume." if run.current else ""
    return Correction(why + go_on, holds_back=True, can_ask_again=True)


def of_rollback(place: Place, run: Run, head: Run) -> Correction:
    """Do the same for a live rollback, whose chain has this `head`."""
    waiting = [group_of(name) for name, step in run.steps.items() if step.status is StepStatus.PENDING]
    if run.paused or not (name := edited_rollback(place, run, waiting)):
        return Correction()
    objection = _objection_to_rollback(place, head)
    text = (
        f"The saved cell `%%rollback {name}` is not the one that this rollback has. If it was saved since you asked, "
        "the rollback stops at that step. "
    )
    go_on = f"Mend the file, or undo the edit. {objection}" if objection else "To use it, choose Pause first."
    return Correction(text + go_on)


def of_unusable_rollback(place: Place, head: Run, step: str) -> list[Notice]:
    """Say why a step's rollback cell cannot be used as it is saved, if it cannot."""
    objection = _objection_to_rollback(place, head)
    text = f"Roll back would run the old cell `%%rollback {step}`, since the saved file cannot be used. {objection}"
    return [Notice(visible(text), Tone.WARN)] if objection else []


def _objection_to_rollback(place: Place, head: Run) -> str:
    try:
        linked.require_usable_correction(linked.LinkedStart(place.home, head, amend=True))
    except (BadInput, Refused) as error:
        return error.reason
    return ""


def edited_rollback(place: Place, run: Run, steps: Iterable[str]) -> str:
    """Return the first of these steps whose rollback cell is saved otherwise than the run has it, or ""."""
    declared = place.home.plan(run.opened.plan).declared
    for name in dict.fromkeys(steps):
        cell = declared[name].rollback if name in declared else None
        if cell and saved_edits.rollback_source(place.saved, name) not in ("", cell.cell.source):
            return name
    return ""


def _has_an_edited_cell(place: Place, run: Run) -> bool:
    plan = place.home.plan(run.opened.plan)
    code = (one for one in plan.cells if one.role not in (Role.PROSE, Role.LOAD, Role.PARAMETERS))
    return saved_edits.first_among((one for one in code if not one.cell.empty), plan, place.saved) is not None


def _objection(place: Place, run: Run) -> str:
    """Say why a resume or a new run would refuse the saved runbook, or return ""."""
    try:
        if outcome.progress(run):
            linked.is_amended(linked.LinkedStart(place.home, run, amend=True, path=place.path))
        else:
            checked_plan(place.saved, place.path, place.home.policy)
    except (BadInput, Refused) as error:
        return error.reason
    return ""
