"""The ticket, key and emergency reason that were set in the extension's panel, and the runs that they hold for."""

from dataclasses import replace
from pathlib import Path

from nbgate.core.canonical import digest
from nbgate.runs import outputs
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.kernel_link import FromServer
from nbgate.runs.openings import Context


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
    spent, _, renewed_after = home.ledger.mark(_mark(notebook, emergency)).partition(" ")
    if spent == "spent":
        return True
    last = outputs.owner(home, notebook)
    runs = RunJournal(home, last).chain_runs() if last else []
    if not any(run.started and run.brief.emergency == emergency and run.root != renewed_after for run in runs):
        return False
    with home.ledger.transaction():  # The notebook's next run will be the last one, and will not know.
        home.ledger.set_mark(_mark(notebook, emergency), "spent")
    return True


def renew(home: Home, notebook: Path, emergency: str) -> None:
    """Let a reason that a person has entered again hold for one more change."""
    last = outputs.owner(home, notebook)
    with home.ledger.transaction():
        home.ledger.set_mark(_mark(notebook, emergency), f"renewed {RunJournal(home, last).state.root if last else ''}")


def _mark(notebook: Path, emergency: str) -> str:
    return "emergency:" + digest(f"{notebook.absolute()} {emergency}")
