"""What the error that ends a cell, or a command that takes the run over, puts on the run's record."""

from nbgate.core.errors import LedgerError, NbgateError, Reason
from nbgate.core.model import events as ev
from nbgate.core.model.records import StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.failures import error_type
from nbgate.core.run.status import ENDINGS
from nbgate.core.wording import PLAIN
from nbgate.engine.session import CellFailed, Session, Waiting


def record_error(session: Session, error: BaseException, cell: int) -> None:
    """Record an error as the run's failure, if nobody is there or if it leaves a step unsettled."""
    session.journal.sync()
    run = session.run
    running = run.current is not None and run.current.status is StepStatus.RUNNING
    if run.closed or run.route in ENDINGS or isinstance(error, Waiting) or (session.attended and not running):
        return
    message, code = (error.reason, error.code) if isinstance(error, NbgateError) else (str(error), Reason.FAULT)
    if running:
        cause, code = ev.Cause.UNKNOWN, Reason.OUTCOME_UNKNOWN
    elif isinstance(error, CellFailed):
        cause, code = ev.Cause.CELL, Reason.CELL_FAILED
    else:
        cause = ev.Cause.REFUSED
    kind = error_type(cause, message, code)
    ways_on = tuple(error.ways_on) if isinstance(error, LedgerError) else ()
    texts = tuple(PLAIN.texts(ways_on))
    session.journal.record(
        ev.Failed(cause, message, cell, ways_on=texts, error_type=kind, code=str(code), next=ways_on)
    )


def record_take_over(session: Session, purpose: str) -> None:
    """Record why a run ends that a linked run is to take over from, such as "to resume"."""
    if step := session.run.current:
        session.journal.record(ev.Failed(ev.Cause.UNKNOWN, f"Stopped {purpose}, with step {step.id} not verified."))
    elif outcome.remaining(session.run):
        session.journal.record(ev.Paused(session.run.opened.operator, purpose))
    else:
        session.journal.record(ev.Failed(ev.Cause.INTERRUPTED, f"Stopped {purpose}, before the close."))
