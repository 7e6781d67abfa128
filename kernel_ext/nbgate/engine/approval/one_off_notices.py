"""The warning that a one-off cell of an earlier run was saved with the notebook, and is now part of the runbook."""

from collections.abc import Iterator

from nbgate.core.model.records import Notice, Role
from nbgate.core.runbook.look_arounds import HOW_TO_KEEP
from nbgate.engine.session import Session
from nbgate.runs.journals import RequestJournal, RunJournal
from nbgate.runs.seals import stored_plan

_REQUESTS_SEARCHED = 20


def for_first_request(session: Session) -> Iterator[Notice]:
    """Tell of the cells that were one-offs in an earlier run, be they left out now or not."""
    if left_out := session.plan.left_out:
        cells = f"Cells {', '.join(map(str, left_out))} are" if len(left_out) > 1 else f"Cell {min(left_out)} is"
        text = f"Such a cell was run by hand, outside the plan. {HOW_TO_KEEP}"
        yield Notice(f"{cells} left out", text, warning=not session.run.brief.parent)  # A resume usually has some.
    ran_in: dict[str, str] = {}
    for earlier in dict.fromkeys(_runs_of_other_versions(session)):
        journal = RunJournal(session.home, earlier)
        chain = journal.chain_runs()
        # A later run seals what the page still shows, so the first to have a cell is the one that it ran in.
        one_offs = {shown.source: run.id for run in reversed(chain) for shown in run.shown.values() if shown.key}
        if one_offs:
            planned = {cell.cell.source for cell in stored_plan(session.home, journal.state).cells}
            ran_in |= {source: run for source, run in one_offs.items() if source not in planned}
    for cell in session.plan.having(Role.SETUP, Role.OBSERVE):
        source = session.home.masker.mask_name(cell.cell.source)  # As the journal has it.
        if run_id := ran_in.get(source):
            text = (
                f"It ran outside the plan of run {run_id}, and was saved with the notebook. So it runs again, "
                "with no approval of its own. If it must not, reject this, delete the cell and save."
            )
            lines = tuple(f"+ {line}" for line in source.splitlines())
            yield Notice(f"One-off cell {cell.number} is now part of the runbook", text, lines)


def _runs_of_other_versions(session: Session) -> Iterator[str]:
    """Yield the runs that asked for another version of this runbook, back to the last one that spent a grant."""
    brief = session.run.brief
    for request in session.home.ledger.recent_requests(brief.runbook, _REQUESTS_SEARCHED):
        grant = RequestJournal(session.home, request).state
        if grant.request.brief.fingerprint != brief.fingerprint:
            yield grant.claimed_by or grant.request.run
        if grant.claimed_by:
            return
