"""What on a page needs a person: the word for its tab, and the cell to bring into view."""

from nbgate.core.model import events as ev
from nbgate.core.model.records import Role, Route
from nbgate.core.run import outcome
from nbgate.core.run.grants import RequestStatus
from nbgate.core.run.machine import Run
from nbgate.core.runbook.headers import magic_of
from nbgate.server.page.filling import Missed, has_ended_unseen, lost_id
from nbgate.server.page.messages import Notice, Seen, Target
from nbgate.server.page.scene import Scene

_WAITING = Notice("Waiting", "ask")
_OWED = (Route.AWAITING_APPROVAL, Route.NEEDS_REVIEW, Route.NEEDS_VERIFICATION)


def wait_of(scene: Scene) -> str:
    """Return a name for what an executor is waiting for: a request, an attestation or a form. Else ""."""
    running, run = scene.running, scene.run
    if running and not any(model in str(running.outputs) for model in scene.note.cards):
        return ""  # Its card is not in the note yet.
    if running and magic_of(running.source) == Role.RUNBOOK:
        return running.request
    live = scene.chain.live if scene.chain else None
    at_work = [run if running else None, None if live is run else live]  # The page's kernel, and a rollback's.
    awaited = next(filter(None, (_awaited(scene, one) for one in at_work if one)), "")
    return f"{running.request} {awaited}" if running and awaited else awaited


def _awaited(scene: Scene, run: Run) -> str:
    last = next(reversed(run.grants.values()), None)
    is_open = last and last.status(scene.place.home.ledger.now()) is RequestStatus.OPEN
    if last and is_open and (last.request.deviation or not run.closed):
        return last.id
    return next((one.id for one in outcome.holding_obligations(run) if not run.closed), "")


def notice(scene: Scene, wait: str) -> Notice | None:
    """Return what the tab should say."""
    if wait:
        return _WAITING
    run = scene.run
    if run is None or scene.chain is None:
        return None
    shown = scene.chain.shown
    if shown.stop:
        return _after_the_stop(shown)
    is_held_up = not scene.running and _awaited(scene, shown)  # Its wait was interrupted.
    return _WAITING if is_held_up else None


def _after_the_stop(run: Run) -> Notice | None:
    if run.abandoned:
        return None
    if run.route in _OWED and not outcome.denied_while_waiting(run):
        return _WAITING
    if run.route is Route.PARTIAL:
        return Notice("Paused", "warn")
    if run.route is Route.DONE:
        return None
    is_refusal = run.route is not Route.BLOCKED or (run.failure and run.failure.cause in ev.REFUSALS)
    return Notice("Stopped", "warn") if is_refusal else Notice("Failed", "bad")


def target(scene: Scene, seen: Seen | None, news: Missed, wait: str) -> Target | None:
    """Return the cell to bring into view, once for each wait, error and stop, and where a reload finds the run."""
    last = scene.note.cell
    if wait and scene.running:
        is_new = not (seen and seen.wait == wait)
        return Target(scene.running_cell, waits=True) if is_new else None
    if scene.running and seen is None:
        return Target(scene.running_cell, waits=False)
    if news.has_stopped and scene.closing is not None:
        return Target(scene.carrier or lost_id(scene.closing), waits=False)
    if last and has_ended_unseen(scene, seen) and any(one.get("output_type") == "error" for one in last.outputs):
        return Target(scene.last_cell, waits=False)
    return None
