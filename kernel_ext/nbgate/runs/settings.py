"""The ticket, key and emergency reason that were set in the extension's panel, and the runs that they hold for."""

from dataclasses import replace
from pathlib import Path

from nbgate.core.canonical import digest
from nbgate.runs import outputs
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.kernel_link import FromServer
from nbgate.runs.openings import Context

_SPENT = "spent"  # Otherwise a reason's mark lists the runs that had started before it was entered again.


def filled_in(said: Context, panel: FromServer, home: Home, notebook: Path) -> Context:
    """Return what was said, with the panel's settings wherever no option gave a value.

    The panel counts before NBGATE_TICKET and the like, which were set before this notebook was opened.
    """
    usual, emergency = Context.from_environment(), panel.emergency.strip()
    if emergency and is_spent(home, notebook, emergency):
        emergency = ""
    return replace(
        said,
        ticket=_first(said.ticket, panel.ticket.strip(), usual.ticket),
        emergency=_first(said.emergency, emergency, usual.emergency),
        key=said.key or panel.key,
    )


def _first(said: str, in_the_panel: str, usual: str) -> str:
    return in_the_panel if in_the_panel and said in ("", usual) else said


def is_spent(home: Home, notebook: Path, emergency: str) -> bool:
    """Tell whether a change of this notebook has started a step for this emergency. It then excuses no other.

    That change's own resumes and rollbacks take the reason from their chain.
    """
    mark = home.ledger.mark(_mark(notebook, emergency))
    if mark == _SPENT:
        return True
    if not set(_runs_under(home, notebook, emergency)).difference(mark.split()):
        return False
    with home.ledger.transaction():  # The notebook's next run will be the last one, and will not know.
        home.ledger.set_mark(_mark(notebook, emergency), _SPENT)
    return True


def renew(home: Home, notebook: Path, emergency: str) -> None:
    """Let a reason that a person has entered again hold for one more change."""
    with home.ledger.transaction():
        home.ledger.set_mark(_mark(notebook, emergency), " ".join(_runs_under(home, notebook, emergency)))


def _runs_under(home: Home, notebook: Path, emergency: str) -> list[str]:
    """Return the runs of the notebook's last change that have started a step for this emergency."""
    last = outputs.owner(home, notebook)
    runs = RunJournal(home, last).chain_runs() if last else []
    return [run.id for run in runs if run.started and run.brief.emergency == emergency]


def _mark(notebook: Path, emergency: str) -> str:
    return "emergency:" + digest(f"{notebook.absolute()} {emergency}")
