"""Database writes that steps have not committed. In version 1 a later step may do that, so the run keeps count."""

from nbgate.core.model import events as ev
from nbgate.core.runbook.plan import PlanCell
from nbgate.engine.session import Session


def record(session: Session) -> None:
    """Journal which steps' writes are uncommitted, if that has changed. They are lost if the run stops here."""
    owing = session.executor.uncommitted()
    steps = tuple(step.id for step in session.run.started if step.id in owing) if owing else ()
    if steps != session.run.uncommitted:
        session.journal.keep(ev.Uncommitted(steps))


def undo(session: Session, step: str) -> str:
    """Roll back before a failed step is measured. Returns what to add to its failure, or ""."""
    why = session.executor.uncommitted().get(step)
    undone = session.executor.roll_back_transactions()
    return "".join(f"\n{text}" for text in (why and f"In this step {why}.", undone) if text)


def require_all(session: Session, last: PlanCell) -> None:
    """Fail the run at its close, if a write is still uncommitted or was lost."""
    record(session)
    owing = list(session.executor.uncommitted().items())
    if owing:
        step, why = owing[0]
        where = "the rollback of step" if session.run.undoes else "step"
        who = f"{where} {step}" if step in session.run.steps else "a cell outside the plan"
        more = f" The same holds for {len(owing) - 1} more." if owing[1:] else ""
        message = f"The run cannot close: in {who}, {why}.{more} Add commit() to that cell."
        session.fail(ev.Cause.STEP, message, last, step=step if step in session.run.steps else "")
