"""A planned cell, run in its place."""

from nbgate.core import events as ev
from nbgate.core.errors import Refused
from nbgate.core.headers import Role
from nbgate.core.plan import PlanCell
from nbgate.kernel import probes, steps
from nbgate.kernel.evaluator import Ran
from nbgate.kernel.session import CellFailed, Session
from nbgate.kernel.survey import set_baseline
from nbgate.views import cells as cards
from nbgate.views.outputs import error_output
from nbgate_widgets.card import Card, Code, Tone


async def run_next(session: Session, cell: PlanCell) -> None:
    """Run the cell whose turn it is. Its failure is the run's."""
    _require_pinned(session)
    session.restorer.before(cell)
    if cell.role in (Role.STEP, Role.ROLLBACK):
        await steps.run_step(session, session.program.steps[len(session.run.started)])
    elif cell.role is Role.VERIFY:
        await steps.run_verify(session, session.plan.steps[cell.name], cell)
    else:
        problem, ran = await _run_read_only(session, cell, ev.Phase.IN_PLACE)
        session.stop_if_interrupted(cell)
        if problem and session.run.undoes and not cell.header.target:
            # Set-up may read the very thing that the step broke. The approver is told.
            if cell.role is Role.SETUP:
                session.restorer.failed[cell.number] = problem
                session.tools.screen.show(Card("FAILED", "The rollback goes on without", Tone.WARN, (Code(problem),)))
        elif problem:
            cause = ev.Cause.PRECONDITION if cell.role is Role.CHECK else ev.Cause.CELL
            what = f"Check {cell.name}" if cell.role is Role.CHECK else cell.label.capitalize()
            session.fail(cause, f"{what} failed: {problem}", cell, ran=ran)
    session.journal.record(ev.Passed(cell.number))
    pin(session, cell)


async def run_again(session: Session, cell: PlanCell) -> None:
    """A read-only cell that has passed, run again to have a look. Its result changes nothing."""
    if cell.role is Role.VERIFY:
        set_baseline(session, session.run.steps[cell.name].baseline)
    session.disturbed = True
    problem, ran = await _run_read_only(session, cell, ev.Phase.REPEATED)
    if problem:
        crashed = ran.error and not ran.said_no
        raise CellFailed(session.tools.evaluator.error_output(ran) if crashed else error_output("Failed", problem))


async def _run_read_only(session: Session, cell: PlanCell, phase: ev.Phase) -> tuple[str, Ran]:
    """Returns what went wrong, or ""."""
    screen = session.tools.screen
    if cell.role in (Role.CHECK, Role.VERIFY):
        result, ran = await probes.check(session, cell, aside=False)
        if not ran.interrupted:
            session.journal.record(ev.Checked(phase, result))
            screen.show(cards.result_card(result))
        if result.passed and cell.role is Role.CHECK:
            session.results[cell.number] = result
        return result.detail, ran
    with screen.elapsed(cell.label.capitalize()):
        if cell.role is Role.SNAPSHOT:
            probed = await probes.snapshot(session, cell, aside=False)
            session.snapshots[cell.name] = probed.reading
            screen.show(cards.snapshot_card(probed.reading))
            return probed.reading.text if probed.reading.unreadable else "", probed.ran
        if cell.role is Role.PREVIEW:
            probed = await probes.preview(session, cell, aside=False)
            ran = probed.ran
            if phase is ev.Phase.IN_PLACE and not ran.error:
                session.previews[cell.number] = probed.reading
        else:
            ran = await session.execute(cell)
    if not ran.error:
        session.tools.evaluator.display(cell.body, ran.value)
    return ran.message, ran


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
            )
    for name in session.plan.parameters:
        bound, now = session.pinned[name], session.tools.inputs.variable(name)
        if bound.digest != now.digest:
            way = "Run All starts a new run with the values in the parameters cell."
            raise Refused(
                f"Parameter {name} is now {now.text}, and this run is bound to {bound.text}. Nothing ran.",
                f"{name} = {bound.text}",
                *(() if session.run.started else (way,)),
            )
