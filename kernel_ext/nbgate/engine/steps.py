"""A step from its grant to its proof: reserve, run, settle, verify, measure."""

import contextlib
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from nbgate.core.errors import LedgerError, LedgerLost, Reason, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import Reading, Result, StepStatus
from nbgate.core.run import outcome, proof, targets
from nbgate.core.run.grants import Grant
from nbgate.core.runbook.footprints import holes
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import PlanCell, Step
from nbgate.core.runbook.versions import Strict
from nbgate.core.values.text import excerpt
from nbgate.core.wording import NextCommand
from nbgate.engine import commits, credentials
from nbgate.engine.approval.flow import obtain_grant
from nbgate.engine.approval.planned import PlannedSteps
from nbgate.engine.checks import first_values, readers
from nbgate.engine.checks.recovery import CheckRunner
from nbgate.engine.checks.survey import Survey, set_baseline
from nbgate.engine.holding_back import require_as_saved
from nbgate.engine.inputs import surroundings
from nbgate.engine.session import Session, Waiting
from nbgate.execution.result import Ran
from nbgate.runs import lifecycle, requests
from nbgate.views import cells as cards
from nbgate.views.outputs import error_output
from nbgate_widgets.card import Card, Tone

# The journal keeps this much of what each item printed, and there may be thousands.
_ITEM_LINES = 20
_ITEM_CHARS = 1500


async def run_step(session: Session, on_start: Callable[[], None] = lambda: None) -> None:
    """Get a grant for the step whose turn it is, and run it. An item shows no cards of its own unless it fails."""
    subject = PlannedSteps(session)
    if not session.run.held:
        require_as_saved(session, subject.step)
    if session.run.undoes:
        undone = session.plan.steps[subject.step.id]
        session.observations.note_first_values(undone.id, await first_values.to_judge_with(session, undone))
    grant, seen = await obtain_grant(subject)
    if session.plan_only:
        raise Waiting(error_output("Planned", f"Request {grant.id} is approved. No step was run."))
    step, cell = subject.step, subject.step.cell
    require_as_saved(session, step)
    for_rollback = (
        [*session.inputs.reach(step.rollback.body).reads, *holes(cell.header.changes)] if step.rollback else []
    )
    if lacking := credentials.missing(session, cell):
        with session.refusals_end_the_run(cell):
            raise Refused(f"{lacking} Step {step.id} did not start.", code=Reason.CANNOT_START)
    try:
        _reserve(subject, grant, seen, for_rollback)
    except lifecycle.LookAgain:
        await run_step(session, on_start)
        return
    if objection := subject.late_objection(grant, f"Step {step.id}"):
        session.journal.record(ev.Settled(step.id, StepStatus.FAILED))
        session.fail(ev.Cause.INTERRUPTED, objection, cell, step=step.id)
    on_start()
    if differences := session.run.steps[step.id].differences:
        session.display.show(cards.differences_card(step.id, differences))
    if session.run.steps[step.id].adopted:
        session.restorer.stand_in(cell)
        session.journal.record(ev.Settled(step.id, StepStatus.RAN))
        text = f"Step {step.id} did not run again. Its verification follows."
        session.display.show(Card("IN EFFECT", text, Tone.PLAIN))
        return
    before = surroundings.Before()
    with session.display.elapsed(f"Step {step.id}"):
        ran = await credentials.execute(session, cell, step.id, grant.id)
    if session.launch and session.launch.fail in (step.id, group_of(step.id)) and not ran.error:
        ran.error = RuntimeError("the rehearsal was told to fail here")
        ran.message = str(ran.error)
    _settle(session, step, ran, for_rollback, before)
    commits.record(session)
    if ran.error:
        await _fail(session, step, ran)
    session.executor.show_value(cell.body, cell.header, ran.value)
    if not step.verifies:
        await _finish(session, step, cell)
    elif not cell.item:
        session.display.show(cards.ran_card(session.run.steps[step.id]))


def _reserve(subject: PlannedSteps, grant: Grant, seen: Survey, for_rollback: list[str]) -> None:
    """Spend the grant on the step, and store its baseline. Both are on disk before the step starts."""
    session, step = subject.session, subject.step
    locks = () if session.run.started else session.lock_names(seen.snapshots)
    session.inputs.private.public.add_readings([*seen.snapshots, *seen.previews])
    way_back = tuple(targets.among(session.inputs.targets_of(step.rollback))) if step.rollback else ()
    variables = _variables(session, for_rollback)
    for_proof = first_values.to_keep(session, step, for_rollback)
    reserved = ev.Reserved(
        step.id, grant.id, seen.readings, variables=variables, locks=locks, targets=way_back, for_proof=for_proof
    )
    set_baseline(session, outcome.first_baseline(session.run, step.id, seen.snapshots))
    session.stop_if_interrupted(step.cell)
    with session.refusals_end_the_run(step.cell):
        lifecycle.reserve(session.journal, reserved, subject.look_is_fresh)


def _settle(session: Session, step: Step, ran: Ran, for_rollback: list[str], before: surroundings.Before) -> None:
    """Record how the step's body ended, and the variables and surroundings that it left. Raises LedgerLost."""
    status = StepStatus.RAN
    if ran.error:
        status = StepStatus.UNKNOWN if ran.cut_short else StepStatus.FAILED
    left: tuple[Reading, ...] = ()
    move = None
    with contextlib.suppress(LedgerError):
        move = before.move_since(session.home)
        left = _variables(session, [*for_rollback, *sorted(session.inputs.reach(step.cell.body).sets)])
    printed = session.plain_output(ran.printed.text).rstrip() if step.cell.item else ""
    output = excerpt(printed, _ITEM_LINES, _ITEM_CHARS)
    settled = ev.Settled(
        step.id, status, ms=ran.ms, variables=left, git=ran.git, move=move, output=output, left_running=ran.left_running
    )
    if not session.journal.keep(settled):
        raise LedgerLost(
            f"The ledger went away while step {step.id} was running ({status}). The result is kept in "
            f"{session.journal.spool}, and no further step starts.",
            NextCommand("status", (session.journal.id,), note="in this home, once the ledger is back"),
        )


async def _fail(session: Session, step: Step, ran: Ran) -> None:
    """Record what a failed step left behind, and end the run."""
    what = f"The rollback of step {step.id}" if session.run.undoes else f"Step {step.id}"
    cause, message = ev.Cause.STEP, f"{what} failed: {ran.message}"
    if ran.cut_short:
        session.operator.interrupted = False
        how = "was interrupted" if ran.interrupted else ran.message
        cause, message = ev.Cause.UNKNOWN, f"{what} {how}, so its outcome is unknown."
    if undone := session.executor.roll_back_transactions():  # Earlier steps' writes, which no step will commit now.
        message += f"\n{undone}"
    if not (ran.cut_short and session.operator.terminated):
        await _measure(session, step)
    session.fail(cause, message, step.cell, step=step.id, ran=ran)


async def run_verify(session: Session, step: Step, cell: PlanCell) -> None:
    """Run one verification of a step. The last one finishes the step."""
    set_baseline(session, proof.baseline(session.run, step.id))
    names_before = set(session.executor.namespace)
    result, ran = await CheckRunner(session, cell, ev.Phase.IN_PLACE, aside=False, poll=True).run()
    session.observations.note_made(cell.name, session.executor.namespace.keys() - names_before)
    session.stop_if_interrupted(cell)
    if not (cell.item and result.passed):
        session.display.show(cards.result_card(result))
    if not result.passed:
        undone = commits.undo(session, step.id)
        await _measure(session, step)
        did = "was taken as in effect" if session.run.steps[step.id].adopted else "ran"
        message = f"Step {step.id} {did}, and its verification in cell {cell.number} failed: {result.detail}{undone}"
        session.fail(ev.Cause.VERIFICATION, message, cell, step=step.id, ran=ran)
    if cell is step.verifies[-1]:
        await _finish(session, step, cell)


def _variables(session: Session, names: list[str]) -> tuple[Reading, ...]:
    """Store what a later kernel needs of these variables. Modules it imports for itself."""
    found = (one for one in session.inputs.read(dict.fromkeys(names)) if one.text and not one.unreadable)
    namespace = session.executor.namespace
    return tuple(
        replace(one, text=f"a {type(namespace[one.name]).__name__}") if one.is_private else one for one in found
    )


async def _finish(session: Session, step: Step, cell: PlanCell) -> None:
    """Hold a verified step to its footprint, and end the grant if this was its last step."""
    measured = await _measure(session, step, cell)
    run = session.run
    if measured.violations or measured.caveat or not cell.item:
        session.display.show(cards.measured_card(run, run.steps[step.id]))
    if measured.violations:
        session.fail(*proof.failure(run, measured), cell, step=step.id)
    if run.held and run.spent == len(run.held.request.steps):
        requests.end(session.journal, run.held.id, ev.Ending.SPENT)


async def _measure(session: Session, step: Step, proving: PlanCell | None = None) -> ev.Measured:
    """Snapshot again, and record the core's verdict.

    `proving` is the cell in which the step is to be proved. Without it the step has failed already, and this
    only records what it left behind.
    """
    if proving and session.run.undoes:
        measured = await _wait_for_proof(session, session.plan.steps[step.id])
    else:
        measured = proof.measure(session.run, step.id, await readers.snapshots(session), session.home.vault.shown)
    if proving and not session.run.undoes:
        strict = session.plan.contract.enforces(Strict.PROOF)
        measured = proof.with_doubts(session.run, measured, session.home.vault.shown, demands_proof=strict)
    if proving:
        measured = commits.with_doubts(session, measured)
    if session.run.still_running:
        measured = replace(measured, still_running=tuple(session.executor.still_running()))
    if proving:
        session.stop_if_interrupted(proving)
    if not session.operator.interrupted:
        session.journal.record(measured)
        session.inputs.private.public.add_readings(measured.snapshots)
    return measured


async def _wait_for_proof(session: Session, undone: Step) -> ev.Measured:
    """Return the verdict on a rollback, which gets as long to take effect as the step's verification did."""
    slowest = max((cell.header for cell in undone.verifies), key=lambda header: header.within)
    deadline = time.monotonic() + slowest.within
    with session.display.elapsed(f"Waiting for the baseline of step {undone.id}"):
        while True:
            measured, results = await _judge_rollback(session, undone)
            may_yet_come = measured.violations or measured.needs_review or (measured.left and measured.caveat)
            if not may_yet_come or time.monotonic() >= deadline or session.operator.interrupted:
                break
            await session.operator.sleep(min(slowest.every, max(deadline - time.monotonic(), 0)))
    for result in results:
        session.journal.record(ev.Checked(ev.Phase.INVESTIGATION, result))
    return measured


async def _judge_rollback(session: Session, undone: Step) -> tuple[ev.Measured, list[Result]]:
    """Look once. Returns the verdict, and the results of any verifications that it rests on."""
    run, load = session.run, session.home.vault.shown
    measured = proof.measure(run, undone.id, await readers.snapshots(session), load)
    cells = proof.verifications_to_ask(run, measured, undone, load)
    if session.operator.interrupted:
        return measured, []
    to_run = (
        proof.verifications_to_cross_check(measured, undone, partial(first_values.names_read, session))
        if cells is None
        else cells
    )
    with session.restorer.lending(session.observations.first_values.get(undone.id, {})):
        results = [(await readers.check(session, cell, aside=True))[0] for cell in to_run]
    if cells is None:
        strict = session.plan.contract.enforces(Strict.UNDONE)
        return proof.cross_checked(measured, results, demands_proof=strict), results
    return proof.by_verifications(run, measured, undone, results), results
