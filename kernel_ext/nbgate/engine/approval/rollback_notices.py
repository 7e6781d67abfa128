"""What the approver of a rollback is told, beside its cells."""

from collections.abc import Sequence

from nbgate.core.model.records import Notice, Proposal, StepStatus
from nbgate.core.run import compare, outcome
from nbgate.core.runbook.items import listed
from nbgate.core.values.diff import Change, describe, outside
from nbgate.engine.checks.investigation import unexplained_notices
from nbgate.engine.checks.survey import Survey
from nbgate.engine.session import Session
from nbgate.runs.journals import RunJournal


def for_request(session: Session, proposals: Sequence[Proposal], seen: Survey) -> list[Notice]:
    """Return what the approver of a rollback should know: what others changed, what stays, and what goes back."""
    run, load = session.run, session.home.vault.shown
    if not run.undoes:
        return []
    chain = outcome.progress(run)
    notices = []
    if not run.last_seen:
        text = "The run ended before it could look again, so changes by others cannot be told from its own."
        notices.append(Notice("The state after the run is unknown", text))
    elif others := compare.between(run.last_seen, seen.snapshots, load):
        text = "Someone else changed this since the run. The rollback may overwrite it."
        notices.append(Notice("Changed since the run", text, describe(others)))
    if standing := _changed_before_earlier_rollbacks(session, seen):
        text = "Someone else changed this between the run and an earlier rollback. This one may overwrite it."
        notices.append(Notice("Changed before an earlier rollback", text, describe(standing)))
    for one in proposals:
        notices += unexplained_notices(session, chain[one.id], one.footprint, seen.snapshots)
        if disturbed := compare.still_disturbed(chain[one.id], seen.snapshots, load):
            text = "Unless this is put back, by hand or by the rollback cell, the step cannot count as undone."
            notices.append(
                Notice(
                    f"An earlier attempt moved something outside the footprint of {one.id}", text, describe(disturbed)
                )
            )
    notices += [Notice(f"Set-up failed in cell {cell}", error) for cell, error in session.restorer.failed.items()]
    staying = [
        name for name, one in chain.items() if name not in run.steps and one.status is not StepStatus.ROLLED_BACK
    ]
    if staying:
        text = f"{listed(staying)}."
        if run.opened.stops_at:
            text += f" Step {run.opened.stops_at} is irreversible, so the rollback stops there."
        notices.append(Notice("What stays applied", text))
    goal = compare.rollback_goal([(chain[one.id], one.footprint) for one in proposals], seen.snapshots, load)
    text = "" if goal else "What it is to put back equals the baseline already."
    return [*notices, Notice("From now to the baseline", text, describe(goal), warning=False)]


def _changed_before_earlier_rollbacks(session: Session, seen: Survey) -> list[Change]:
    """Return what others had changed when earlier rollbacks of the chain started, and that is still so."""
    run, load, found = session.run, session.home.vault.shown, list[Change]()
    while (run := RunJournal(session.home, run.brief.parent).state).undoes and run.started:
        then = run.started[0].baseline
        moved_since = [change.path for change in compare.between(then, seen.snapshots, load)]
        found += outside(compare.between(run.opened.last_seen, then, load), moved_since)
    return found
