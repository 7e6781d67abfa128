"""Database writes that steps have not committed. In version 1 a later step may do that, so the run keeps count."""

from collections.abc import Iterator

from msgspec.structs import replace

from nbgate.core.model import events as ev
from nbgate.core.model.records import Notice
from nbgate.core.run import doubts
from nbgate.core.runbook.items import listed
from nbgate.core.runbook.plan import PlanCell
from nbgate.engine.session import Session
from nbgate.execution.result import COMMIT_IT


def record(session: Session) -> None:
    """Journal which steps' writes are uncommitted, if that has changed. They are lost if the run stops here."""
    owing = session.executor.uncommitted()
    steps = tuple(step.id for step in session.run.started if step.id in owing) if owing else ()
    if steps != session.run.uncommitted:
        session.journal.keep(ev.Uncommitted(steps))


def with_doubts(session: Session, measured: ev.Measured) -> ev.Measured:
    """Add the writes that a verified step has discarded, perhaps as a trial. They are open items."""
    proved = session.run.steps[measured.step].seen_failing and not (measured.violations or session.run.undoes)
    found = session.executor.discarded_writes(measured.step, proved=proved)
    record(session)
    return replace(measured, doubts=(*measured.doubts, *found))


def for_request(session: Session) -> Iterator[Notice]:
    """Yield a warning if steps' writes are not committed, or if a rollback is to undo writes that never were."""
    run = session.run
    lost = [one.step for one in run.opened.inherited if one.uncommitted and one.step in run.steps]
    if lost and run.undoes and not run.started:
        text = (
            f"What step {listed(lost)} wrote to a database is gone already, and its rollback cell runs all the same. "
            "A later step's baseline may hold that write, which fails its proof. If nothing else is left to undo, "
            "reject this and close the run."
        )
        yield Notice("A database write was never committed", text)
    if run.uncommitted:
        yield Notice("A database write is not committed", doubts.lost_at_a_stop(run.uncommitted))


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
        message = f"The run cannot close: in {who}, {why}.{more} {COMMIT_IT}"
        session.fail(ev.Cause.STEP, message, last, step=step if step in session.run.steps else "")
