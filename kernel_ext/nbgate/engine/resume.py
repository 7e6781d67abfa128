"""Going on in a kernel that is at work already: a second Run All, or a resume that takes the notebook over."""

from nbgate.core.errors import Reason, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import Role
from nbgate.core.run.machine import Run
from nbgate.core.runbook import parameters
from nbgate.core.runbook.plan import Plan, PlanCell
from nbgate.core.values import trees
from nbgate.core.values.stretching import same_digest
from nbgate.engine import cells
from nbgate.engine.finish import Recorder
from nbgate.engine.session import Session
from nbgate.runs.seals import stored_plan
from nbgate.views.cells import snapshot_card
from nbgate.views.outputs import card_output

_BEFORE_A_STEP = (Role.SETUP, Role.OBSERVE, Role.SNAPSHOT)


def carry_on(session: Session, contract_source: str) -> None:
    """Let a second Run All lead back to where the run stands. Raises Refused if its contract or values differ."""
    run = session.run
    if contract_source != session.plan.contract_cell.cell.source:
        message = f"The contract was edited after run {run.id} began."
        raise Refused(message, "save, then %nbgate resume --amend", code=Reason.RUNBOOK_CHANGED)
    # A form's answers stand over the parameters cell, which Run All has just run again.
    as_it_ran = next((one.cell.source for one in session.program.cells if one.role is Role.PARAMETERS), "")
    in_the_cell = {} if run.opened.injected_source else parameters.literal_values(as_it_ran)
    for bound in run.brief.parameters:
        given, value = session.inputs.variable(bound.name), session.executor.namespace.get(bound.name)
        if bound.name in in_the_cell and repr(value) == repr(in_the_cell[bound.name]):
            continue
        allowed = (bound, session.pins.readings[bound.name])
        if not (any(same_digest(given.digest, one.digest) for one in allowed) or run.brief.parent):
            raise Refused(
                f"Parameter {bound.name} is now {given.text}, and run {run.id} has started a step with {bound.text}.",
                "put the value back, then Run All",
                code=Reason.PARAMETER_CHANGED,
            )
    # Set-up does not run again, and it may have made a parameter into something else, such as a Path.
    session.executor.namespace.update(session.pins.parameters)


def restore_parameters(session: Session) -> None:
    """Give each parameter its bound value again, where set-up has made it into something else."""
    for bound in session.run.brief.parameters:
        if same_digest(session.inputs.variable(bound.name).digest, session.pins.readings[bound.name].digest):
            session.executor.namespace[bound.name] = trees.decode(session.home.vault.exact(bound.blob))


def take_over_outputs(session: Session, recorder: Recorder, on_the_page: Session | None, head: Run) -> None:
    """Record what earlier cells printed as this run's too. The page still shows it, so the seal must cover it."""

    def by_source(run: Run, plan: Plan) -> dict[str, ev.Shown]:
        return {plan.numbered[n].cell.source: run.shown[n] for n in plan.numbered if n in run.shown}

    while head.undoes:  # A rollback has a page of its own.
        head = session.journal.state_of(head.brief.parent)
    genuine = by_source(head, stored_plan(session.home, head))
    shown = by_source(on_the_page.run, on_the_page.plan) if on_the_page else genuine
    for cell in session.plan.cells:
        recorder.keep(cell.number, genuine.get(cell.cell.source, ev.Shown("")).outputs)
        if (left := shown.get(cell.cell.source)) and left.outputs:
            session.journal.record(ev.Shown(left.outputs, cell.number, count=left.count))


async def catch_up(session: Session, recorder: Recorder) -> PlanCell | None:
    """Run set-up and snapshots again, off the page. Returns the cell that the operator runs next."""
    required = session.program.required
    while session.run.cursor < len(required):
        cell = required[session.run.cursor]
        if cell.role not in _BEFORE_A_STEP:
            return cell
        await cells.run_next(session, cell, quietly=True)
        if cell.role is Role.SNAPSHOT:  # Run All must show what the resume found, and not the first run's value.
            card = card_output(snapshot_card(session.observations.snapshots[cell.name]))
            recorder.keep(cell.number, session.home.put_outputs([session.home.masker.mask_output(card)]))
    return None
