"""The routes by which a page follows its run."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from nbgate.core.canonical import digest
from nbgate.core.errors import BadInput, NbgateError, Reason, Refused
from nbgate.core.run import outcome
from nbgate.core.runbook.notebook import plain_source
from nbgate.files import read_notebook
from nbgate.runs import leases
from nbgate.runs.home import user
from nbgate.server import chains, settings
from nbgate.server.handler import Route
from nbgate.server.page import attention, filling, labels, reports
from nbgate.server.page.messages import Asking, Following, News, Notice, PageCell, Seen, View
from nbgate.server.page.scene import Scene, is_own, last_run
from nbgate.server.place import Place

_NOT_LIVE = "This card is no longer live: the kernel that drew it has gone."


def news(place: Place, asked: Asking) -> News:
    """Tell cheaply whether anything has changed. The kernel learns that this page follows the ledger."""
    settings.tell_kernel(place, asked.page)
    note, is_alive = place.kernel, place.kernel.is_alive()
    facts: list[object] = [note, is_alive, filling.saved_at(place)]
    is_at_work = is_alive and note.cell is not None and not note.cell.ended
    try:
        if run := last_run(place):
            ledger = place.home.ledger
            with chains.reading(place.home) as reader:
                members = ledger.chain(reader.run(run).root)
            live = [one for one in members if leases.alive(ledger, one)]
            facts += [run, ledger.event_count(members), live]
            is_at_work = is_at_work or bool(live)
    except NbgateError as error:
        facts.append(error.reason)
    return News(digest(msgspec.json.encode(facts)), is_at_work)


def follow(place: Place, asked: Following) -> View:
    """Return what the page should show. Raises NbgateError only if a person has asked to restore its outputs."""
    try:
        with _looking(place, asked) as scene:
            if asked.restore and scene.run is None:
                raise Refused(
                    "This ledger holds no run of this notebook, so no output was changed.",
                    "open the notebook in the folder where it ran, whose policy names its ledger",
                    code=Reason.NO_RUN,
                )
            return _view(scene, asked)
    except NbgateError:
        if asked.restore:
            raise
        notice = Notice("No ledger", "warn") if place.kernel.run else None
        return View(labels.roles_alone(asked.cells), asked.seen, notice=notice, dead=_dead(place, asked.cells))


@contextlib.contextmanager
def _looking(place: Place, asked: Following) -> Iterator[Scene]:
    """Yield the scene with the page's own run, if it has one.

    A restore takes the run that the page shows before one that has run at its path since.
    """
    bare = Scene(place, asked.cells, place.kernel, place.kernel.is_alive())
    named, followed = [last_run(place)], asked.seen.run if asked.seen else ""
    if asked.restore and place.home.has_ledger:
        shown = (asked.run, place.kernel.run, followed, *(one.run for one in reports.held(bare)))
        named = [one for one in (*shown, *named) if place.home.ledger.event_count([one])]
    with chains.reading(place.home) as reader:
        for run_id in filter(None, named):
            if asked.restore or run_id == followed or is_own(place, reader.run(run_id)):
                chain = reader.chain(run_id)
                scene = replace(bare, journal=reader.borrowed[place.home.address, run_id], chain=chain)
                if scene.holds_the_runbook:
                    filling.keep_last_words(scene)
                    yield replace(scene)  # With nothing cached from before that.
                    return
        yield bare


def _view(scene: Scene, asked: Following) -> View:
    run, seen, last = scene.run, asked.seen, scene.note.cell
    events = scene.journal.chain.length if scene.journal else 0
    held = reports.held(scene)
    missed, wait = filling.missed(scene, asked, held), attention.wait_of(scene)
    changes = filling.changes(scene, asked, missed, held)
    has_opened_here = run and seen and seen.run != run.id and last and last.page == asked.page
    return View(
        labels=labels.labels(scene, waits=bool(wait)),
        seen=Seen(
            run=run.id if run else "",
            events=events,
            kernel_run=scene.note.run,
            request=last.request if last else "",
            unfinished=changes.unfinished,
            was_running=scene.running is not None,
            wait=wait,
        ),
        fills=changes.fills,
        reports=changes.reports,
        running=scene.running_cell,
        dead=_dead(scene.place, scene.cells),
        notice=attention.notice(scene, wait),
        target=attention.target(scene, seen, missed, wait),
        save=bool(has_opened_here) and _took_unsaved_values(scene),
        needs_gate=_needs_gate(scene),
    )


def _needs_gate(scene: Scene) -> bool:
    """Tell whether a kernel lacks nbgate although it has had it, or although this person's change is unresolved."""
    if scene.is_alive or scene.chain is None:
        return False
    head = scene.chain.head
    return scene.is_trusted or (outcome.unresolved(head) and head.opened.operator == user())


def _took_unsaved_values(scene: Scene) -> bool:
    """Tell whether the run's parameters cell is on the page as it ran, and is not so in the file."""
    typed = scene.run.opened.parameters_source if scene.run else ""
    if not (typed and any(plain_source(cell.source) == typed for cell in scene.cells)):
        return False
    try:
        return all(cell.source != typed for cell in read_notebook(scene.place.path).cells)
    except BadInput:
        return False


def _dead(place: Place, cells: Sequence[PageCell]) -> dict[str, str]:
    live = place.kernel.cards if place.kernel.is_alive() else ()
    return {model: _NOT_LIVE for cell in cells for model in cell.widgets if model not in live}


ROUTES = {"page/news": Route(news, Asking), "page/follow": Route(follow, Following)}
