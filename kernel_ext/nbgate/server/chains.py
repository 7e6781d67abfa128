"""The chain of runs that a notebook stands for, read so that looking again costs only what is new."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook.build import contract_in
from nbgate.runs import leases, lifecycle, outputs
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.server.place import Place

_MOST_KEPT = 32
_kept: dict[tuple[str, str], RunJournal] = {}  # By ledger and run, the oldest first.
_keeping = threading.Lock()


@dataclass(frozen=True)
class Chain:
    """A run with its resumes and rollbacks."""

    runs: list[Run]
    head: Run  # The last one that started a step, or else the first.
    live: Run | None  # The one whose executor is alive.

    @property
    def shown(self) -> Run:
        """The run that says most about now: the live one, or the last to have asked since the head, or the head."""
        last = self.runs[-1]
        goes_on = last.brief.parent == self.head.id and not (self.head.abandoned or last.links)
        return self.live or (last if goes_on else self.head)


class Reader:
    """Reads runs for one request. It borrows their journals from earlier requests, so no two threads share one."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.borrowed: dict[tuple[str, str], RunJournal] = {}

    def run(self, run_id: str) -> Run:
        """Return a run as it stands. One whose executor has died is stopped first."""
        ledger = self.home.ledger
        if (name := (self.home.address, run_id)) not in self.borrowed:
            if ledger.lease(run_id) and not leases.alive(ledger, run_id):
                lifecycle.find(self.home, run_id)
            with _keeping:
                journal = _kept.pop(name, None) or RunJournal(self.home, run_id)
            journal.home = self.home
            journal.sync()
            self.borrowed[name] = journal
        return self.borrowed[name].state

    def chain(self, run_id: str) -> Chain:
        """Return the chain to which a run belongs."""
        ledger, root = self.home.ledger, self.run(run_id).root
        runs = [self.run(one) for one in ledger.chain(root)]
        live = (one for one in reversed(runs) if (one.deviating or not one.stop) and leases.alive(ledger, one.id))
        return Chain(runs, self.run(ledger.head(root) or root), next(live, None))


@contextlib.contextmanager
def reading(home: Home) -> Iterator[Reader]:
    """Yield a reader. The runs that it returns must not be used after the block."""
    reader = Reader(home)
    yield reader
    with _keeping:
        _kept.update(reader.borrowed)
        for name in list(_kept)[:-_MOST_KEPT]:
            del _kept[name]


def of_notebook(place: Place, reader: Reader) -> Chain | None:
    """Return the chain of the notebook's last run, if it has had one.

    Run All in a new kernel opens a fresh run, which cannot start beside an unresolved one. Then that one is meant.
    """
    if not place.home.has_ledger:
        return None
    ledger = place.home.ledger
    named = [one for one in (place.kernel.run, outputs.owner(place.home, place.path)) if ledger.event_count([one])]
    if not named:
        return None
    chain = reader.chain(max(map(reader.run, named), key=lambda run: run.opened_at).id)
    if not (place.kernel.run or outcome.unresolved(chain.head)):
        contract = contract_in(place.saved)
        if contract and contract.id != chain.head.brief.runbook:  # Another runbook has been saved under its name.
            return None
    if outcome.progress(chain.head) or chain.head.grants:
        return chain

    def was_run_here(run: Run) -> bool:
        path = Path(run.opened.path)
        is_renamed = path.parent == place.folder and not path.exists()
        return run.brief.runbook == chain.head.brief.runbook and (path == place.path or is_renamed)

    earlier = (reader.chain(root) for root in ledger.lock_holders() if was_run_here(reader.run(root)))
    return next((one for one in earlier if outcome.unresolved(one.head)), chain)
