"""The look that the gate takes before a step: checks, previews, snapshots and inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from nbgate.core.model import events as ev
from nbgate.core.model.records import Reading, Result
from nbgate.core.run import compare, outcome
from nbgate.core.run.machine import objection
from nbgate.core.runbook.plan import Step
from nbgate.core.runbook.program import WORKSPACE_CHECK
from nbgate.core.values import trees
from nbgate.kernel import probes, products, workspace
from nbgate.kernel.recovery import CheckRunner
from nbgate.kernel.session import Session


@dataclass(frozen=True)
class Survey:
    snapshots: tuple[Reading, ...]
    previews: tuple[Reading, ...]
    inputs: tuple[Reading, ...]
    results: tuple[Result, ...]

    @property
    def readings(self) -> tuple[Reading, ...]:
        return (*self.snapshots, *self.previews, *self.inputs)


async def survey(session: Session, step: Step, *, again: bool, conditions: Sequence[int] = ()) -> Survey:
    """Without `again`, checks and previews count as they last ran. A failure stops the run."""

    def stop(message: str, probed: probes.Probed | None = None) -> None:
        session.stop_if_interrupted(step.cell)
        message = f"{message.rstrip('.')}. Step {step.id} did not start."
        session.fail(ev.Cause.PRECONDITION, message, step.cell, step=step.id, ran=probed.ran if probed else None)

    snapshots = []
    for cell in session.plan.snapshots:
        probed = await probes.snapshot(session, cell, aside=True)
        # A rollback is needed most when the step left something unreadable, but never on an unknown target.
        if probed.reading.unreadable and (cell.header.target or not session.run.undoes):
            stop(f"Snapshot {cell.name} cannot be read: {probed.reading.text}", probed)
        snapshots.append(probed.reading)
    for first in session.run.opened.inherited[:1]:
        for old, new in compare.moved([one for one in first.baseline if one.target], snapshots):
            stop(f"This is another target: {old.name} was {old.text} in run {first.run}, and is {new.text} now")
    set_baseline(session, outcome.first_baseline(session.run, step.id) or tuple(snapshots))
    run, paths = session.run, session.plan.contract.authority.workspace
    if paths and not (run.started or run.opened.inherited):
        if not (clean := workspace.before(run.closeout.health[WORKSPACE_CHECK].cell, paths)).passed:
            stop(clean.detail)
        session.journal.record(ev.Checked(ev.Phase.IN_PLACE, clean))
    outline, in_effect = run.steps[step.id].outline, bool(session.findings and session.findings.in_effect == step.id)
    own = () if in_effect else outline.preconditions
    previews, results = [] if in_effect else step.previews, []
    its_cells = {cell.number: cell for cell in (*step.checks, *step.verifies)}
    for number in dict.fromkeys([*own, *conditions]):
        if again or number not in session.results:
            cell = its_cells.get(number) or session.plan.numbered[number]
            result, _ = await CheckRunner(session, cell, ev.Phase.BEFORE_STEP, aside=True).run()
            session.stop_if_interrupted(step.cell)
            if reason := objection(outline, result):
                stop(f"The approver's condition does not hold. {reason}" if number in conditions else reason)
            session.results[number] = result
        results.append(session.results[number])
    for cell in previews:
        if (again and not cell.header.produces) or cell.number not in session.previews:
            probed = await (products.make if cell.header.produces else probes.preview)(session, cell, aside=True)
            if probed.reading.unreadable:
                stop(f"The preview in cell {cell.number} failed: {probed.reading.text}", probed)
            session.previews[cell.number] = probed.reading
    session.stop_if_interrupted(step.cell)
    with session.refusals_end_the_run(step.cell):
        saved = [products.restore(session, cell) for cell in previews if cell.header.produces]
    session.restorer.set_item(step.cell)
    return Survey(
        tuple(snapshots),
        (*(session.previews[cell.number] for cell in previews), *saved),
        tuple(session.tools.inputs.of(step.cell)),
        tuple(results),
    )


class _Baseline(dict[str, object]):
    def __missing__(self, name: str) -> object:
        raise KeyError(f"baseline has no snapshot {name!r}; it has {', '.join(self) or 'none'}")


def set_baseline(session: Session, snapshots: tuple[Reading, ...]) -> None:
    """From the ledger each time, so that a cell which changes `baseline` changes only its own copy."""
    home = session.tools.home
    stored = {one.name: trees.decode(home.vault.exact(one.blob)) for one in snapshots if one.blob}
    session.tools.evaluator.namespace["baseline"] = _Baseline(stored)
