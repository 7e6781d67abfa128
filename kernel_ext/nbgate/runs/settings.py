"""The ticket, key and emergency reason that were set in the extension's panel, and the runs that they hold for."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from nbgate.core.errors import Altered, BadInput, RuleBroken
from nbgate.core.run.machine import Run
from nbgate.runs import outputs
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.kernel_link import FromServer
from nbgate.runs.openings import Context

_EMERGENCY_SECONDS = 3600
_MOST_RUNS = 50


def filled_in(said: Context, panel: FromServer, home: Home, notebook: Path) -> Context:
    """Return what was said, with the panel's settings wherever no option gave a value.

    The panel counts before NBGATE_TICKET and the like, which were set before this notebook was opened.
    """
    usual, emergency = Context.from_environment(), panel.emergency.strip()
    if emergency and is_over(home, notebook, panel.declared):
        emergency = ""
    return replace(
        said,
        ticket=_first(said.ticket, panel.ticket.strip(), usual.ticket),
        emergency=_first(said.emergency, emergency, usual.emergency),
        key=said.key or panel.key,
    )


def for_rollback(said: Context, panel: FromServer, home: Home, notebook: Path, root: str) -> Context:
    """Do the same for the rollback of a chain. That keeps its ticket: the panel's may be for the next change."""
    filled = filled_in(said, panel, home, notebook)
    head = RunJournal(home, home.ledger.head(root) or root).state
    return replace(filled, ticket=said.ticket) if head.brief.ticket else filled


def _first(said: str, in_the_panel: str, usual: str) -> str:
    return in_the_panel if in_the_panel and said in ("", usual) else said


def is_over(home: Home, notebook: Path, declared: float) -> bool:
    """Tell whether an emergency is an hour old, or a step of this notebook has started since it was declared.

    It then excuses no other change. The resumes and rollbacks of its own take the reason from their chain.
    """
    if now(home) - declared > _EMERGENCY_SECONDS:
        return True
    if not home.has_ledger:
        return False
    mark = f"emergency:{declared!r}"
    if home.ledger.mark(mark):
        return True
    steps = (step for run in _runs_since(home, notebook, declared) for step in run.started)
    if not any(step.started and step.started.timestamp() >= declared for step in steps):
        return False
    with home.ledger.transaction():  # The notebook's next run will be the last one, and will not know.
        home.ledger.set_mark(mark, "spent")
    return True


def now(home: Home) -> float:
    """Return the time by the clock that times the steps, without making a ledger."""
    return home.ledger.now().timestamp() if home.has_ledger else time.time()


def _runs_since(home: Home, notebook: Path, since: float) -> Iterator[Run]:
    """Yield the runs of the notebook's last change, and those of its runs that have opened since then."""
    if last := outputs.owner(home, notebook):
        yield from RunJournal(home, last).chain_runs()
    for run_id in home.ledger.recent_runs(_MOST_RUNS):
        try:
            run = RunJournal(home, run_id).state
        except (Altered, BadInput, RuleBroken):
            continue  # Another notebook's damaged run is no reason to refuse this one's.
        if run.opened_at.timestamp() < since:
            return
        if Path(run.opened.path) == notebook.absolute():
            yield run
