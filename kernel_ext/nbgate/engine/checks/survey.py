"""The look that the gate takes before a step: checks, previews, snapshots and inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from nbgate.core.model import events as ev
from nbgate.core.model.records import Reading, Result
from nbgate.core.run import compare, outcome
from nbgate.core.run.machine import objection
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import Step
from nbgate.core.runbook.program import WORKSPACE_CHECK
from nbgate.core.values import trees
from nbgate.engine.checks import readers, saved_plans, workspace
from nbgate.engine.checks.recovery import CheckRunner
from nbgate.engine.session import Session
from nbgate.execution.guard import Forbidden
from nbgate.execution.result import Ran

_MADE_ALREADY = (
    " If its change has been made already, either undo that and resume, or take the step out of the runbook and "
    "resume with --amend."
)
_ITEM_MADE_ALREADY = (  # A step cannot be taken out once one of its items has started.
    " If its change has been made already, either undo that and resume, or take `--before fails` off the "
    "verification and resume with --amend. The item then runs, so amend its code too if that would do harm."
)


@dataclass(frozen=True)
class Survey:
    """All that was seen in one look before a step."""

    snapshots: tuple[Reading, ...]
    previews: tuple[Reading, ...]
    inputs: tuple[Reading, ...]
    results: tuple[Result, ...]

    @property
    def readings(self) -> tuple[Reading, ...]:
        return (*self.snapshots, *self.previews, *self.inputs)


async def survey(session: Session, step: Step, *, again: bool, conditions: Sequence[int] = ()) -> Survey:
    """Look at the world before a step. A failure stops the run.

    Without `again`, checks and previews count as they last ran. `conditions` are the cells of the checks that an
    approver has demanded as well.
    """
    snapshots = await _snapshots(session, step)
    set_baseline(session, outcome.first_baseline(session.run, step.id, snapshots))
    _require_clean_workspace(session, step)
    results = await _checks(session, step, conditions, again=again)
    previews = await _previews(session, step, again=again)
    session.restorer.set_item(step.cell)
    inputs = (*session.inputs.read_by(step.cell), *session.companions.of(step, is_first=True))
    return Survey(snapshots, previews, inputs=inputs, results=results)


def _stop(session: Session, step: Step, message: str, ran: Ran | None = None) -> NoReturn:
    session.stop_if_interrupted(step.cell)
    message = f"{message.rstrip('.')}. Step {step.id} did not start."
    session.fail(ev.Cause.PRECONDITION, message, step.cell, step=step.id, ran=ran)


async def _snapshots(session: Session, step: Step) -> tuple[Reading, ...]:
    taken = {}
    for cell in readers.secret_first(session.plan.snapshots):
        probed = await readers.snapshot(session, cell, aside=True)
        # A rollback is needed most when the step left something unreadable, but never on an unknown target.
        if probed.reading.unreadable and (cell.header.target or not session.run.undoes):
            _stop(session, step, f"Snapshot {cell.name} cannot be read: {probed.reading.text}", probed.ran)
        taken[cell] = probed.reading
    snapshots = tuple(taken[cell] for cell in session.plan.snapshots)
    if other := another_target(session, snapshots, step.id if session.run.undoes else ""):
        _stop(session, step, other)
    return snapshots


def another_target(session: Session, snapshots: Sequence[Reading], undoing: str = "") -> str:
    """Say how the target differs from the one on which the run's chain began, or return ""."""
    run = session.run
    if not (run.opened.inherited and (moved := compare.moved_targets(run.opened.inherited[0].baseline, snapshots))):
        return ""
    if run.started and not (run.undoes or compare.moved_targets(run.last_seen, snapshots)):
        return ""  # It is as this run's own last step has left it.
    steps = [(one, session.plan.steps[name].cell.header.changes) for name, one in outcome.progress(run).items()]
    if not (moved := [(old, new) for old, new in moved if not compare.moved_by_a_step(new, steps, undoing)]):
        return ""
    (old, new), first = moved[0], run.opened.inherited[0]
    return f"This is another target: {old.name} was {old.text} in run {first.run}, and is {new.text} now"


def _require_clean_workspace(session: Session, step: Step) -> None:
    run, paths = session.run, session.plan.contract.authority.workspace
    if paths and not (run.started or run.opened.inherited):
        clean = workspace.check_clean(run.closeout.health[WORKSPACE_CHECK].cell, paths)
        if not clean.passed:
            _stop(session, step, clean.detail)
        session.journal.record(ev.Checked(ev.Phase.IN_PLACE, clean))


async def _checks(session: Session, step: Step, conditions: Sequence[int], *, again: bool) -> tuple[Result, ...]:
    seen, outline = session.observations, session.run.steps[step.id].outline
    own = () if seen.is_in_effect(step.id) else outline.preconditions
    its_cells = {cell.number: cell for cell in (*step.checks, *step.verifies)}
    numbers = dict.fromkeys([*own, *conditions])
    for number in numbers:
        if again or number not in seen.results:
            cell = its_cells.get(number) or session.plan.numbered[number]
            result, ran = await CheckRunner(session, cell, ev.Phase.BEFORE_STEP, aside=True).run()
            session.stop_if_interrupted(step.cell)
            if reason := objection(outline, result):
                if number in conditions:
                    reason = f"The approver's condition does not hold. {reason}"
                elif result.passed and (started := outcome.progress(session.run)):
                    under_way = step.cell.item and group_of(step.id) in map(group_of, started)
                    reason += _ITEM_MADE_ALREADY if under_way else _MADE_ALREADY
                _stop(session, step, reason, None if isinstance(ran.error, Forbidden) else ran)
            seen.note_result(number, result)
    return tuple(seen.results[number] for number in numbers)


async def _previews(session: Session, step: Step, *, again: bool) -> tuple[Reading, ...]:
    """Return what the step's previews say, followed by the files that they have saved."""
    seen = session.observations
    cells = [] if seen.is_in_effect(step.id) else step.previews
    for cell in cells:
        if (again and not cell.header.produces) or cell.number not in seen.previews:
            probed = await saved_plans.run_preview(session, cell, aside=True)
            if probed.reading.unreadable:
                _stop(session, step, f"The preview in cell {cell.number} failed: {probed.reading.text}", probed.ran)
            seen.note_preview(cell.number, probed.reading)
    session.stop_if_interrupted(step.cell)
    with session.refusals_end_the_run(step.cell):
        saved = [saved_plans.restore(session, cell) for cell in cells if cell.header.produces]
    return (*(seen.previews[cell.number] for cell in cells), *saved)


class _Baseline(dict[str, object]):
    def __missing__(self, name: str) -> object:
        raise KeyError(f"baseline has no snapshot {name!r}; it has {', '.join(self) or 'none'}")


def set_baseline(session: Session, snapshots: tuple[Reading, ...]) -> None:
    """Set `baseline`, from the ledger each time, so that a cell which changes it changes only its own copy."""
    home = session.home
    stored = {one.name: trees.decode(home.vault.exact(one.blob)) for one in snapshots if one.blob}
    session.executor.namespace["baseline"] = _Baseline(stored)
