"""A planned cell, run in its place."""

from nbgate.core.errors import Reason, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import CHANGING, TESTING
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.runbook.program import WORKSPACE_CHECK
from nbgate.core.values.text import count
from nbgate.execution.guard import Forbidden
from nbgate.execution.page import Collected
from nbgate.kernel import investigation, obligations, probes, products, proposals, rolling, steps, workspace
from nbgate.kernel.evaluator import Ran
from nbgate.kernel.recovery import CheckRunner
from nbgate.kernel.session import CellFailed, Session
from nbgate.kernel.survey import set_baseline
from nbgate.views import cells as cards
from nbgate.views.outputs import error_output
from nbgate_widgets.card import Card, Code, Tone


async def run_next(session: Session, cell: PlanCell, *, quietly: bool = False) -> None:
    """Run the cell whose turn it is. Its failure is the run's. `quietly` keeps its output off the page."""
    session.stop_if_paused()
    _require_pinned(session)
    if not session.run.grants:
        session.require_locks(cell)
    session.restorer.before(cell)
    itemised = cell.number in session.plan.item_variables
    if cell.role in CHANGING and itemised:
        await rolling.run_items(session, cell, lambda: pin(session, cell))
    elif cell.role in CHANGING:
        await steps.run_step(session)
    elif _runs_for_each_item(session, cell):
        _show_items(session, cell)
    elif cell.role is Role.VERIFY:
        await steps.run_verify(session, session.plan.steps[cell.name], cell)
    elif cell.role is Role.MANUAL:
        await obligations.run_manual(session, cell)
    elif await _prepares_a_step_in_effect(session, cell):
        session.restorer.stand_in(cell)
        session.tools.screen.show(Card("PASSED OVER", "Its step is already in effect.", Tone.PLAIN))
    else:
        await _run_in_place(session, cell, quietly)
    session.journal.record(ev.Passed(cell.number))
    pin(session, cell)
    if session.run.next_slot is None and not session.run.opened.stops_at:
        await _close_out(session, cell)


def _runs_for_each_item(session: Session, cell: PlanCell) -> bool:
    """Such a cell runs inside its step's cell, and not in its own place."""
    return cell.number in session.plan.item_variables and (cell.role is Role.VERIFY or session.needs_an_item(cell))


def _show_items(session: Session, cell: PlanCell) -> None:
    if cell.role is Role.VERIFY:
        passed = count(len(session.run.expansions[cell.name].labels), "item")
        session.tools.screen.show(Card("PASSED", f"Verification of step {cell.name}, for {passed}", Tone.GOOD))
    else:
        session.tools.screen.show(Card("FOR EACH ITEM", f"This {cell.role} runs just before each item.", Tone.PLAIN))


async def _prepares_a_step_in_effect(session: Session, cell: PlanCell) -> bool:
    first = next(iter(session.program.steps), None)
    if first is None or first.id not in session.program.retried:
        return False
    if cell.number not in [one.number for one in (*first.checks, *first.previews)]:
        return False
    return (await investigation.findings(session)).in_effect == first.id


async def _run_in_place(session: Session, cell: PlanCell, quietly: bool) -> None:
    problem, ran = await _run_read_only(session, cell, ev.Phase.IN_PLACE, quietly)
    session.stop_if_interrupted(cell)
    if not problem or (cell.role is Role.HEALTH and not isinstance(ran.error, Forbidden)):
        return
    if not session.run.undoes or cell.header.target:
        cause = ev.Cause.PRECONDITION if cell.role is Role.CHECK else ev.Cause.CELL
        what = f"Check {cell.name}" if cell.role is Role.CHECK else cell.label.capitalize()
        session.fail(cause, f"{what} failed: {problem}", cell, ran=ran)
    if cell.role is Role.SETUP:  # It may read the very thing that the step broke. The approver is told.
        session.restorer.failed[cell.number] = problem
        session.tools.screen.show(Card("FAILED", "The rollback goes on without", Tone.WARN, (Code(problem),)))


async def _close_out(session: Session, last: PlanCell) -> None:
    """Every health check again, to set against its baseline."""
    for one in session.run.opened.health:
        if one.id == WORKSPACE_CHECK:
            paths, start = session.plan.contract.authority.workspace, session.run.closeout.baseline.get(one.id)
            session.journal.record(ev.Checked(ev.Phase.FINAL, workspace.after(one.cell, paths, start)))
        else:
            await CheckRunner(session, session.plan.numbered[one.cell], ev.Phase.FINAL, aside=True, poll=True).run()
        if session.tools.interrupts.pending:
            session.fail(ev.Cause.INTERRUPTED, f"Interrupted at the closing health check {one.id}.", last)


async def run_again(session: Session, cell: PlanCell) -> None:
    """A read-only cell that has passed, run again to have a look. Its result changes nothing."""
    if cell.role is Role.MANUAL:
        await obligations.run_manual(session, cell)
        return
    if _runs_for_each_item(session, cell):
        _show_items(session, cell)
        return
    if cell.role is Role.VERIFY:
        set_baseline(session, session.run.steps[cell.name].baseline)
    session.disturbed = True
    problem, ran = await _run_read_only(session, cell, ev.Phase.REPEATED)
    if problem:
        crashed = ran.error and not ran.said_no
        raise CellFailed(session.tools.evaluator.error_output(ran) if crashed else error_output("Failed", problem))


async def _run_read_only(session: Session, cell: PlanCell, phase: ev.Phase, quietly: bool = False) -> tuple[str, Ran]:
    """Returns what went wrong, or ""."""
    screen = session.tools.screen
    if cell.role in TESTING:
        result, ran = await CheckRunner(session, cell, phase, aside=False).run()
        if not ran.interrupted:
            screen.show(cards.result_card(result))
        if result.passed and cell.role is Role.CHECK:
            session.results[cell.number] = result
        return result.detail, ran
    with screen.elapsed(cell.label.capitalize()):
        if cell.role is Role.SNAPSHOT:
            probed = await probes.snapshot(session, cell, aside=False, hidden=quietly)
            session.snapshots[cell.name] = probed.reading
            if not quietly:
                screen.show(cards.snapshot_card(probed.reading))
            return probed.reading.text if probed.reading.unreadable else "", probed.ran
        if cell.header.produces and await _is_saved(session, cell):
            screen.show(cards.saved_card(session.previews[cell.number], session.products[cell.number]))
            return "", Ran(Collected(hidden=True))
        if cell.role is Role.PREVIEW:
            probed = await (products.make if cell.header.produces else probes.preview)(session, cell, aside=False)
            ran = probed.ran
            if phase is ev.Phase.IN_PLACE and not probed.reading.unreadable:
                session.previews[cell.number] = probed.reading
        else:
            ran = await session.execute(cell, hidden=quietly)
    if not (ran.error or quietly):
        session.tools.evaluator.display(cell.body, ran.value)
    return ran.message, ran


async def _is_saved(session: Session, cell: PlanCell) -> bool:
    """Whether the preview has made its file already: in this run, or for a request that still stands."""
    step, ledger = session.plan.steps[cell.name], session.tools.home.ledger
    if cell.number not in session.products:
        await investigation.findings(session)
        if latest := ledger.latest_request(proposals.key_for(session, step)):
            grant = session.journal.request(latest).state
            if grant.stands(ledger.now()):
                products.adopt(session, step, grant)
    if cell.number in session.products:
        with session.refusals_end_the_run(cell):
            products.restore(session, cell)
    return cell.number in session.products


def pin(session: Session, cell: PlanCell | None) -> None:
    """Note the parameters, and the variables that this cell was approved to set, as it leaves them."""
    names = list(session.plan.parameters)
    if cell and (held := session.run.held):
        names += held.late_by_cell.get(cell.number, ())
    names += _expectations(session)
    session.disturbed = False
    session.parameters = {name: session.tools.evaluator.namespace.get(name) for name in session.plan.parameters}
    session.pinned |= {name: session.tools.inputs.variable(name) for name in names}


def _expectations(session: Session) -> list[str]:
    """What the verifications of the step that has just run will read."""
    run = session.run
    verifies = session.plan.steps[run.current.id].verifies if run.current and not run.undoes else []
    return [name for cell in verifies for name in session.tools.inputs.reach(cell.body).reads]


def _require_pinned(session: Session) -> None:
    for name in _expectations(session) if session.disturbed else ():
        was, now = session.pinned.get(name), session.tools.inputs.variable(name)
        if was and not was.unreadable and was.digest != now.digest:
            raise Refused(
                f"The verification reads {name}, which a cell outside the plan changed from {was.text} to {now.text}.",
                "put it back, and run this cell again",
                code=Reason.INPUT_CHANGED,
            )
    for name in session.plan.parameters:
        bound, now = session.pinned[name], session.tools.inputs.variable(name)
        if bound.digest != now.digest:
            way = "Run All starts a new run with the values in the parameters cell."
            raise Refused(
                f"Parameter {name} is now {now.text}, and this run is bound to {bound.text}. Nothing ran.",
                f"{name} = {bound.text}",
                *(() if session.run.started else (way,)),
                code=Reason.PARAMETER_CHANGED,
            )
