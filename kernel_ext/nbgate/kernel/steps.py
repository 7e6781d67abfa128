"""A step from its grant to its proof: reserve, run, settle, verify, measure."""

import contextlib
import time
from collections.abc import Callable

from nbgate.core.errors import LedgerError, LedgerLost
from nbgate.core.model import events as ev
from nbgate.core.model.records import Reading, StepStatus
from nbgate.core.run import compare, outcome
from nbgate.core.runbook.footprints import holes
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import PlanCell, Step
from nbgate.core.values.diff import describe
from nbgate.core.wording import NextCommand
from nbgate.kernel import probes
from nbgate.kernel.approval import Approval
from nbgate.kernel.recovery import CheckRunner
from nbgate.kernel.session import Session
from nbgate.kernel.survey import set_baseline
from nbgate.runs import lifecycle, requests
from nbgate.views import cells as cards
from nbgate_widgets.card import Card, Tone


async def run_step(session: Session, on_start: Callable[[], None] = lambda: None) -> None:
    """The step whose turn it is. An item shows no cards of its own unless it fails."""
    approval = Approval(session)
    grant, seen = await approval.obtain()
    tools, step, cell = session.tools, approval.step, approval.step.cell
    needed = [*tools.inputs.reach(step.rollback.body).reads, *holes(cell.header.changes)] if step.rollback else []
    reserved = ev.Reserved(
        step.id,
        grant.id,
        seen.readings,
        _variables(session, needed),
        () if session.run.started else session.lock_names(seen.snapshots),
    )
    _set_baseline(session, step, seen.snapshots)
    session.stop_if_interrupted(cell)
    with session.refusals_end_the_run(cell):
        lifecycle.reserve(session.journal, reserved)
    on_start()
    if session.run.steps[step.id].adopted:
        session.restorer.stand_in(cell)
        session.journal.record(ev.Settled(step.id, StepStatus.RAN))
        tools.screen.show(Card("IN EFFECT", f"Step {step.id} did not run again. Its verification follows.", Tone.PLAIN))
        return
    with tools.screen.elapsed(f"Step {step.id}"):
        ran = await session.execute(cell)
    if session.handoff and session.handoff.fail in (step.id, group_of(step.id)) and not ran.error:
        ran.error = RuntimeError("the rehearsal was told to fail here")
        ran.message = str(ran.error)
    status = StepStatus.UNKNOWN if ran.cut_short else StepStatus.FAILED if ran.error else StepStatus.RAN
    left: tuple[Reading, ...] = ()
    with contextlib.suppress(LedgerError):
        left = _variables(session, [*needed, *sorted(tools.inputs.reach(cell.body).sets)])
    if not session.journal.keep(ev.Settled(step.id, status, ran.ms, left, tuple(dict.fromkeys(tools.guard.git)))):
        raise LedgerLost(
            f"The ledger went away while step {step.id} was running ({status}). The result is kept in "
            f"{session.journal.spool}, and no further step starts.",
            NextCommand("status", (session.journal.id,), note="in this home, once the ledger is back"),
        )
    what = f"The rollback of step {step.id}" if session.run.undoes else f"Step {step.id}"
    if ran.cut_short:
        tools.interrupts.pending = False
        if not tools.interrupts.terminated:
            await _measure(session, step)
        how = "was interrupted" if ran.interrupted else ran.message
        session.fail(ev.Cause.UNKNOWN, f"{what} {how}, so its outcome is unknown.", cell, step=step.id, ran=ran)
    if ran.error:
        await _measure(session, step)
        session.fail(ev.Cause.STEP, f"{what} failed: {ran.message}", cell, step=step.id, ran=ran)
    tools.evaluator.display(cell.body, ran.value)
    if not step.verifies:
        await _finish(session, step, cell)
    elif not cell.item:
        tools.screen.show(cards.ran_card(session.run.steps[step.id]))


async def run_verify(session: Session, step: Step, cell: PlanCell) -> None:
    _set_baseline(session, step, session.run.steps[step.id].baseline)
    result, ran = await CheckRunner(session, cell, ev.Phase.IN_PLACE, aside=False, poll=True).run()
    session.stop_if_interrupted(cell)
    if not (cell.item and result.passed):
        session.tools.screen.show(cards.result_card(result))
    if not result.passed:
        await _measure(session, step)
        message = f"Step {step.id} ran, and its verification in cell {cell.number} failed: {result.detail}"
        session.fail(ev.Cause.VERIFICATION, message, cell, step=step.id, ran=ran)
    if cell is step.verifies[-1]:
        await _finish(session, step, cell)


def _set_baseline(session: Session, step: Step, own: tuple[Reading, ...]) -> None:
    """A step that an earlier run of the chain started keeps the baseline of that first attempt."""
    set_baseline(session, outcome.first_baseline(session.run, step.id) or own)


def _variables(session: Session, names: list[str]) -> tuple[Reading, ...]:
    """What a later kernel needs of these variables. Modules it imports for itself."""
    return tuple(one for one in session.tools.inputs.read(dict.fromkeys(names)) if one.text and not one.unreadable)


async def _finish(session: Session, step: Step, cell: PlanCell) -> None:
    measured = await _measure(session, step, cell)
    run = session.run
    if measured.violations or measured.caveat or not cell.item:
        session.tools.screen.show(cards.measured_card(run, run.steps[step.id]))
    if measured.violations:
        cause, message = ev.Cause.FOOTPRINT, f"Step {step.id} changed something outside its footprint:"
        if run.undoes:
            cause, message = ev.Cause.NOT_RESTORED, f"The rollback of step {step.id} ran, and is not proved:"
        session.fail(cause, "\n".join([message, *measured.violations]), cell, step=step.id)
    if run.held and run.spent == len(run.held.request.steps):
        requests.end(session.journal, run.held.id, ev.Ending.SPENT)


async def _measure(session: Session, step: Step, proving: PlanCell | None = None) -> ev.Measured:
    """Snapshot again. After a failure this only records what the step left behind."""
    after = await (_restored(session, step) if proving and session.run.undoes else probes.snapshots(session))
    if proving:
        session.stop_if_interrupted(proving)
    run, load = session.run, session.tools.home.vault.shown
    state = run.steps[step.id]
    baseline = outcome.first_baseline(run, step.id) or state.baseline
    changes = compare.between(state.baseline if run.undoes else baseline, after, load)
    caveat, strays = "", []
    if run.undoes:
        undone = outcome.progress(run)[step.id]
        violations = compare.rollback_violations(undone, state.outline.footprint, state.baseline, after, load)
        if proving and not (violations or changes or compare.between(baseline, undone.after or after, load)):
            violations, caveat = await _unseen_rollback(session, step)
    else:
        strays = compare.step_strays(
            outcome.earlier_attempt(run, step.id), state.outline.footprint, state.baseline, after, load
        )
        violations = describe(strays)
    blind = [f"~ {one.name} cannot be read: {one.text}" for one in after if one.unreadable and not one.volatile]
    violations = violations or (() if run.undoes else tuple(blind))
    measured = ev.Measured(step.id, after, describe(changes), violations, caveat, tuple(one.path for one in strays))
    if not session.tools.interrupts.pending:
        session.journal.record(measured)
    return measured


async def _restored(session: Session, step: Step) -> tuple[Reading, ...]:
    """The snapshots after a rollback, which gets as long to take effect as the step's verification did."""
    tools, state = session.tools, session.run.steps[step.id]
    slowest = max((cell.header for cell in session.plan.steps[step.id].verifies), key=lambda header: header.within)
    deadline = time.monotonic() + slowest.within
    with tools.screen.elapsed(f"Waiting for the baseline of step {step.id}"):
        while True:
            after = await probes.snapshots(session)
            if time.monotonic() >= deadline or tools.interrupts.pending:
                return after
            undone, load = outcome.progress(session.run)[step.id], tools.home.vault.shown
            if not compare.rollback_violations(undone, state.outline.footprint, state.baseline, after, load):
                return after
            await tools.interrupts.sleep(min(slowest.every, max(deadline - time.monotonic(), 0)))


async def _unseen_rollback(session: Session, step: Step) -> tuple[tuple[str, ...], str]:
    """No snapshot saw the step's change. A verification that failed before the step can still tell."""
    proved = False
    for cell in session.plan.steps[step.id].verifies:
        if cell.header.before == "fails":
            result, _ = await probes.check(session, cell, aside=True)
            if result.passed:
                return (f"  The verification in cell {cell.number} still passes, so the step is in effect.",), ""
            proved |= not result.crashed
    return (), "" if proved else "No snapshot saw this step change anything, so nothing proves that it is undone."
