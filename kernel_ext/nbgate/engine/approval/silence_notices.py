"""The warning that an earlier run's executor may still be at work."""

from collections.abc import Iterator

from nbgate.core.model.records import Notice
from nbgate.engine.session import Session
from nbgate.runs import leases


def for_request(session: Session) -> Iterator[Notice]:
    """Yield a warning for each run of the chain that was given up in the middle of a step, for its silence alone."""
    ledger = session.home.ledger
    for run_id in ledger.chain(session.root):
        if lease := leases.silent_executor(ledger, run_id):
            run = session.journal.state_of(run_id)
            what = f"step {run.current.id}" if run.current and not run.deviating else "a cell outside the plan"
            text = (
                f"It fell silent in {what}, and nobody saw it end. If it is only suspended or cut off from the ledger, "
                "it may go on making changes until it learns that it was given up. Before you approve, "
                f"make sure that process {lease.pid} on {run.opened.host} and its programs are gone."
            )
            yield Notice(f"The executor of run {run_id} may still be alive", text)
