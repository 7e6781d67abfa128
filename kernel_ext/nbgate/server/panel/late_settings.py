"""What was set in the panel after the notebook's run had opened, and asking again with it.

A request is bound to its ticket, its emergency and its requester's key, so only another run can have them.
"""

import time

from nbgate.core.errors import Reason, Refused
from nbgate.core.run import admission
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import listed
from nbgate.runs import actions, lifecycle
from nbgate.runs.kernel_link import FromKernel
from nbgate.server import settings
from nbgate.server.panel.offers import Offer, to_ask_again
from nbgate.server.panel.person import Person
from nbgate.server.panel.surroundings import Notice
from nbgate.server.place import Place
from nbgate_widgets.card import Tone, visible

_BETWEEN_CELLS = 0.3  # In seconds. The next cell of a Run All comes sooner.
_STOPS_WITHIN = 20


def of_run(place: Place, run: Run, person: Person) -> tuple[list[Notice], list[Offer]]:
    """Return what to say of a live run that lacks a setting, and the button that asks again."""
    is_own = run.id == place.kernel.run
    if not ((is_own or run.undoes) and admission.can_pause(run)) or run.paused:
        return [], []
    said, brief, requirement = settings.said(place), run.brief, run.opened.requirement
    lacks = {
        "the emergency": said.emergency and not brief.emergency,
        "the ticket": said.ticket and not brief.ticket,
        "your key": requirement.signed and run.opened.asker is None and person.name_under(requirement),
    }
    if not (lacking := [name for name, is_lacking in lacks.items() if is_lacking]):
        return [], []
    text, offers = f"This run opened without {listed(lacking)}.", []
    if run.undoes:
        text += " To change that, choose Pause, and then Roll back again."
    elif not run.current:
        label = "Ask again as an emergency" if lacks["the emergency"] else f"Ask again with {lacking[0]}"
        offers.append(to_ask_again(run, label))
    if lacks["the emergency"]:
        text += " The emergency is forgotten when the next step starts."
    return [Notice(text, Tone.WARN)], offers


def of_another_ticket(place: Place, run: Run) -> tuple[list[Notice], list[Offer]]:
    """Do the same for a run whose ticket is not the panel's. That may be meant, so its button does not lead."""
    ticket = settings.said(place).ticket
    if run.id != place.kernel.run or not ticket or run.brief.ticket in ("", ticket):
        return [], []
    can_ask = admission.can_pause(run) and not (run.paused or run.current)
    notice = Notice(visible(f"This run has the ticket {run.brief.ticket}, and not {ticket}."), Tone.PLAIN)
    return [notice], [to_ask_again(run, visible(f"Ask again under {ticket}"), name="ticket")] if can_ask else []


def stop_to_ask_again(place: Place, run_id: str, key: str, *, is_corrected: bool) -> None:
    """Pause a run between two steps, end its request, and wait until its kernel is free. Raises Refused.

    An interrupt would be quicker, and would cut off a step that was approved a moment before.
    """
    journal = lifecycle.find(place.home, run_id)
    with place.home.ledger.transaction():
        journal.sync()
        if journal.state.current:
            message = f"Step {journal.state.current.id} has started meanwhile, so nothing was asked again."
            raise Refused(message, code=Reason.RUN_IS_LIVE)
        what = "the saved correction" if is_corrected else "what is set in the panel"
        actions.pause(journal, f"to ask again with {what}", key)
    deadline = time.monotonic() + _STOPS_WITHIN
    while place.link and runs_a_cell(place.link.read(FromKernel)):
        if time.monotonic() > deadline:
            message = "The run is paused, and a cell is still running, so nothing was asked yet."
            raise Refused(message, "choose Resume or Run All once it has ended", code=Reason.RUN_IS_LIVE)
        time.sleep(0.05)
    with place.home.ledger.transaction():
        journal.sync()
        lifecycle.withdraw_requests(journal)


def runs_a_cell(kernel: FromKernel) -> bool:
    """Tell that from the kernel's own note. A page cannot, after a reload or a click on a widget."""
    cell = kernel.cell
    return cell is not None and (not cell.ended or time.time() - cell.ended < _BETWEEN_CELLS) and kernel.is_alive()
