"""A planned cell, run in its place."""

from nbgate.core.model import events as ev
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import CHANGING, TESTING
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.runbook.program import WORKSPACE_CHECK
from nbgate.engine import commits, items, steps
from nbgate.engine.approval import obligations, proposals
from nbgate.engine.checks import investigation, readers, saved_plans, workspace
from nbgate.engine.checks.recovery import CheckRunner
from nbgate.engine.checks.survey import set_baseline
from nbgate.engine.session import CellFailed, Session
from nbgate.execution.guard import Forbidden
from nbgate.execution.page import Collected
from nbgate.execution.result import Ran
from nbgate.views import cells as cards
from nbgate.views.items import verification_card
from nbgate.views.outputs import error_output
from nbgate_widgets.card import Card, Code, Tone


async def run_next(session: Session, cell: PlanCell, *, quietly: bool = False) -> None:
    """Run the cell whose turn it is. Its failure is the run's. `quietly` keeps its output off the page."""
    session.stop_if_paused()
    session.pins.require_unchanged(session.plan, session.run)
    if not session.run.grants:
        session.require_locks(cell)
    session.restorer.prepare_for(cell)
    itemised = cell.number in session.plan.item_variables
    if cell.role in CHANGING and itemised:
        await items.run_items(session, cell)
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
        session.display.show(Card("PASSED OVER", "Its step is already in effect.", Tone.PLAIN))
    else:
        await _run_in_place(session, cell, quietly)
    if session.run.cursor == len(session.run.opened.outline) - 1:
        commits.require_all(session, cell)
        await investigation.before_closing(session, cell)
    session.journal.record(ev.Passed(cell.number))
    session.pin(cell)
    if session.run.next_slot is None and not session.run.is_cut_short:
        await _close_out(session, cell)


async def close_if_empty(session: Session) -> None:
    """Close a resume that has no cell to run, since its runbook has only steps, their checks and health checks."""
    if not session.run.opened.outline:
        await investigation.before_closing(session, session.plan.contract_cell)
        await _close_out(session, session.plan.contract_cell)


def _runs_for_each_item(session: Session, cell: PlanCell) -> bool:
    """Tell whether the cell runs inside its step's cell, once for each item, and not in its own place."""
    return cell.number in session.plan.item_variables and (cell.role is Role.VERIFY or session.needs_an_item(cell))


def _show_items(session: Session, cell: PlanCell) -> None:
    if cell.role is Role.VERIFY:
        session.display.show(verification_card(session.run, cell.name))
    else:
        session.display.show(Card("FOR EACH ITEM", f"This {cell.role} runs just before each item.", Tone.PLAIN))


async def _prepares_a_step_in_effect(session: Session, cell: PlanCell) -> bool:
    """Tell whether the cell is a check or a preview of a step that a resume will not run again."""
    first = next(iter(session.program.steps), None)
    if first is None or first.id not in session.program.retried:
        return False
    if cell.number not in [one.number for one in (*first.checks, *first.previews)]:
        return False
    return (await investigation.findings(session)).in_effect == first.id


async def _run_in_place(session: Session, cell: PlanCell, quietly: bool) -> None:
    """Run a read-only cell in its turn, and decide what its failure means for the run."""
    problem, ran = await _run_read_only(session, cell, ev.Phase.IN_PLACE, quietly)
    session.stop_if_interrupted(cell)
    if not problem or (cell.role is Role.HEALTH and not isinstance(ran.error, Forbidden)):
        return
    if not session.run.undoes or cell.header.target:
        cause = ev.Cause.PRECONDITION if cell.role is Role.CHECK else ev.Cause.CELL
        what = f"Check {cell.name}" if cell.role is Role.CHECK else cell.label.capitalize()
        session.fail(cause, f"{what} failed: {problem}", cell, ran=ran)
    if cell.role is Role.SETUP:  # It may read the very thing that the step broke. The approver is told.
        session.restorer.note_failed(cell, problem)
        session.display.show(Card("FAILED", "The rollback goes on without", Tone.WARN, (Code(problem),)))


async def _close_out(session: Session, last: PlanCell) -> None:
    """Run every health check again, to set against its baseline."""
    for one in session.run.opened.health:
        if one.id == WORKSPACE_CHECK:
            paths, start = session.plan.contract.authority.workspace, session.run.closeout.baseline.get(one.id)
            session.journal.record(ev.Checked(ev.Phase.FINAL, workspace.check_tidy(one.cell, paths, start)))
        else:
            await CheckRunner(session, session.plan.numbered[one.cell], ev.Phase.FINAL, aside=True, poll=True).run()
        if session.operator.interrupted:
            session.fail(ev.Cause.INTERRUPTED, f"Interrupted at the closing health check {one.id}.", last)


async def run_again(session: Session, cell: PlanCell) -> None:
    """Run a read-only cell that has passed once more, to have a look. Its result changes nothing."""
    if cell.role is Role.MANUAL:
        await obligations.run_manual(session, cell)
        return
    if _runs_for_each_item(session, cell):
        _show_items(session, cell)
        return
    if cell.role is Role.VERIFY:
        set_baseline(session, session.run.steps[cell.name].baseline)
    session.pins.note_out_of_turn_cell()
    problem, ran = await _run_read_only(session, cell, ev.Phase.REPEATED)
    if problem:
        crashed = ran.error and not ran.said_no
        raise CellFailed(session.executor.error_output(ran) if crashed else error_output("Failed", problem))


async def _run_read_only(session: Session, cell: PlanCell, phase: ev.Phase, quietly: bool = False) -> tuple[str, Ran]:
    """Run a read-only cell and show its result. Returns what went wrong, or "", and how the body ended."""
    screen = session.display
    if cell.role in TESTING:
        result, ran = await CheckRunner(session, cell, phase, aside=False).run()
        if not ran.interrupted:
            screen.show(cards.result_card(result))
        if result.passed and cell.role is Role.CHECK:
            session.observations.note_result(cell.number, result)
        return result.detail, ran
    with screen.elapsed(cell.label.capitalize()):
        if cell.role is Role.SNAPSHOT:
            probed = await readers.snapshot(session, cell, aside=False, hidden=quietly)
            session.observations.note_snapshot(probed.reading)
            if not quietly:
                screen.show(cards.snapshot_card(probed.reading))
            return probed.reading.text if probed.reading.unreadable else "", probed.ran
        if cell.header.produces and await _is_saved(session, cell):
            screen.show(
                cards.saved_card(session.observations.previews[cell.number], session.saved_plans.products[cell.number])
            )
            return "", Ran(Collected(hidden=True))
        if cell.role is Role.PREVIEW:
            probed = await saved_plans.run_preview(session, cell, aside=False)
            ran = probed.ran
            if phase is ev.Phase.IN_PLACE and not probed.reading.unreadable:
                session.observations.note_preview(cell.number, probed.reading)
        else:
            if cell.role is Role.OBSERVE:
                await readers.learn_ahead(session, cell)
            ran = await session.execute(cell, hidden=quietly)
    if not (ran.error or quietly):
        session.executor.show_value(cell.body, cell.header, ran.value)
    return ran.message, ran


async def _is_saved(session: Session, cell: PlanCell) -> bool:
    """Tell whether the preview has made its file already: in this run, or for a request that still stands."""
    step, ledger = session.plan.steps[cell.name], session.home.ledger
    if cell.number not in session.saved_plans.products:
        await investigation.findings(session)
        if latest := proposals.latest_request(session, step):
            grant = session.journal.request(latest).state
            if grant.stands(ledger.now()):
                saved_plans.adopt(session, step, grant)
    if cell.number in session.saved_plans.products:
        with session.refusals_end_the_run(cell):
            saved_plans.restore(session, cell)
    return cell.number in session.saved_plans.products
