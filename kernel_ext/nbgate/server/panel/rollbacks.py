"""The rollbacks that this server has started. It keeps them, so they outlast the page and the kernel."""

import threading
from dataclasses import dataclass

from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.runs.home import Home
from nbgate.runs.rollback_process import Rollback, RollbackProcess, RollbackResult


@dataclass
class Started:
    """One command, and its answer once it has ended."""

    run_id: str
    after: str  # The chain's last run when it began.
    result: RollbackResult | None = None


_started: dict[tuple[str, str], Started] = {}  # By ledger and chain.
_lock = threading.Lock()


def start(rollback: Rollback) -> None:
    """Start the command, unless one is at work on this chain. Raises BadInput or Refused."""
    home = rollback.home
    last = home.ledger.chain(rollback.root)[-1]
    with _lock:
        earlier = _started.get((home.address, rollback.root))
        if earlier and earlier.result is None and earlier.run_id != last:
            raise Refused(f"A rollback of run {rollback.root} is starting already.", code=Reason.RUN_IS_LIVE)
        try:
            process = RollbackProcess(rollback)
        except OSError as error:
            why = ": ".join(filter(None, (error.filename and str(error.filename), error.strerror)))
            raise BadInput(f"The rollback could not be started: {why}. Nothing was undone.") from None
        started = _started[home.address, rollback.root] = Started(process.run_id, last)

    def wait() -> None:
        started.result = process.finish()

    threading.Thread(target=wait, name=f"nbgate {process.run_id}", daemon=True).start()


def unopened(home: Home, root: str, last_run: str) -> Started | None:
    """Return the chain's rollback if it has opened no run: it is starting, or it was refused."""
    started = _started.get((home.address, root))
    return started if started and started.after == last_run else None
