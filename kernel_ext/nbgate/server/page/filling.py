"""Which cells of a page get their outputs from the ledger, or from the kernel's note.

A page gets what has been recorded since it last looked, or since its file was saved. So a record that someone merely
opens stays as it is, altered or not, and so do outputs that a person has cleared.
"""

import math
from dataclasses import dataclass, field

import msgspec

from nbgate.core.evidence.content import is_card
from nbgate.core.model import events as ev
from nbgate.core.model.journal import Entry
from nbgate.core.runbook.notebook import Output
from nbgate.engine.outside import Incoming
from nbgate.runs import seals
from nbgate.server.page import reports
from nbgate.server.page.messages import Fill, Following, NewReport, Seen
from nbgate.server.page.scene import Scene
from nbgate.server.place import Place

_LAG_SECONDS = 2  # A page that is saved so soon after the stop may not have had the closing report yet.


@dataclass
class Missed:
    """What a page has yet to be given."""

    everything: bool = False
    places: set[int | str] = field(default_factory=set)
    has_stopped: bool = False


@dataclass(frozen=True)
class Changes:
    """What to do to a page's outputs, and the cells that must be filled again next time."""

    fills: list[Fill]
    reports: list[NewReport]
    unfinished: tuple[str, ...]


def missed(scene: Scene, asked: Following, held: list[reports.Held]) -> Missed:
    """Return what the journal holds that the page has not had."""
    run, seen, last = scene.run, asked.seen, scene.note.cell
    if run is None:
        return Missed()
    if asked.restore:
        return Missed(everything=True)
    if seen and seen.run == run.id:
        return _since(scene, seen.events)
    if seen and seen.kernel_run != run.id == scene.note.run:  # It has been opened since.
        found = _since(scene, 0)
        found.everything |= last is not None and last.page != asked.page  # The other page has cleared its cells.
        return found
    if not (run.stop and run.stopped_at):
        return Missed(everything=True)
    if own := [one for one in held if one.run in ("", run.id)]:
        is_whole = all(one.is_genuine for one in own)
        return _since(scene, max(one.events for one in own)) if is_whole else Missed()
    is_behind = saved_at(scene.place) < run.stopped_at.timestamp() + _LAG_SECONDS
    return Missed(everything=is_behind, has_stopped=is_behind)


def _since(scene: Scene, events: int) -> Missed:
    assert scene.journal is not None
    journal, found = scene.journal, Missed()
    for line in journal.home.ledger.lines(journal.id, events)[: max(journal.chain.length - events, 0)]:
        event = msgspec.json.decode(line, type=Entry).event
        if isinstance(event, ev.Shown):
            found.places.add(event.key or event.cell)
        elif isinstance(event, ev.Stopped):
            found.everything = found.has_stopped = True
    return found


def saved_at(place: Place) -> float:
    """Return when the notebook was last written, which for one that is gone is later than anything."""
    try:
        return place.path.stat().st_mtime
    except OSError:
        return math.inf


def has_ended_unseen(scene: Scene, seen: Seen | None) -> bool:
    """Tell whether the kernel's last cell has ended since the page looked, or since its file was saved."""
    last = scene.note.cell
    if not (last and last.ended and scene.is_alive):
        return False
    return (seen.was_running or seen.request != last.request) if seen else last.ended > saved_at(scene.place)


def changes(scene: Scene, asked: Following, news: Missed, held: list[reports.Held]) -> Changes:
    """Return the cells to fill, and the closing reports to replace in other cells."""
    again = {*asked.missed, *(asked.seen.unfinished if asked.seen else ())}
    wanted = {
        cell: place for cell, place in scene.places.items() if news.everything or place in news.places or cell in again
    }
    length = scene.journal.chain.length if scene.journal else 0
    stale = [one for one in held if one.is_genuine and one.events < length]
    is_lost = news.everything and scene.closing is not None and not scene.carrier
    report = reports.due(scene) if stale or is_lost or scene.carrier in wanted else None
    fills = {cell: _recorded(scene, cell, place, report) for cell, place in wanted.items()}
    if is_lost and report and (lost := _lost_carrier(scene, report)):
        fills[lost.cell] = lost
    if noted := _noted(scene, asked):
        fills[noted.cell] = noted
    replaced: dict[str, Output | None] = {one.cell: report for one in stale if report}
    is_placed = report is not None and any(report in one.outputs for one in fills.values())
    if news.everything and (is_placed or scene.closing is None):  # Only the carrier is to hold one.
        replaced = dict.fromkeys(one.cell for one in held)
    owed = scene.carrier if scene.carrier in wanted and not report else ""
    return Changes(
        fills=list(fills.values()),
        reports=[NewReport(cell, output) for cell, output in replaced.items() if cell not in fills],
        unfinished=tuple(filter(None, (scene.running_cell, owed))),
    )


def _lost_carrier(scene: Scene, report: Output) -> Fill | None:
    """Return the cell that carries the closing report, if it is outside the plan and was never saved."""
    key, running = scene.closing, scene.running
    if not (scene.run and isinstance(key, str)) or (running and Incoming(running.source, running.id).key == key):
        return None
    return msgspec.structs.replace(_recorded(scene, lost_id(key), key, report), source=scene.run.shown[key].source)


def lost_id(place: int | str) -> str:
    """Return the id under which a page gets a lost cell back."""
    return f"nbgate-{place}"


def _recorded(scene: Scene, cell: str, place: int | str, report: Output | None) -> Fill:
    shown = scene.run.shown.get(place) if scene.run else None
    outputs = scene.place.home.outputs(shown.outputs) if shown else []
    if report and place == scene.closing:
        outputs.append(report)
    return Fill(cell, outputs, shown.count if shown and shown.count else None, trusted=scene.is_trusted)


def _noted(scene: Scene, asked: Following) -> Fill | None:
    """Return the kernel's last cell if the ledger lacks it: it is still running, or it ran while no run was open."""
    last, seen = scene.note.cell, asked.seen
    if last is None or not (scene.running or (has_ended_unseen(scene, seen) and not scene.note.is_open)):
        return None
    if scene.last_cell:
        return Fill(scene.last_cell, list(last.outputs), trusted=True)
    is_new_here = last.page != asked.page and not (seen and seen.request == last.request and seen.was_running)
    if scene.running and scene.run and is_new_here:  # It was never saved, and its card has nowhere else to be.
        return Fill(last.id, list(last.outputs), source=last.source, trusted=True)
    return None


def keep_last_words(scene: Scene) -> None:
    """Record what a cell had printed when its kernel died. The page would lose it to the seal otherwise."""
    journal, last, note = scene.journal, scene.note.cell, scene.note
    if not (journal and last and note.is_open and note.run == journal.id) or last.ended or scene.is_alive:
        return
    printed = [one for one in last.outputs if not is_card(one)]
    if not (printed and seals.may_seal(journal.home, journal.id)):
        return
    planned, cell = scene.planned.get(scene.last_cell), Incoming(last.source, last.id)
    with journal.home.ledger.transaction():
        journal.sync()
        run = journal.state
        shown = run.shown.get(planned.number if planned else cell.key)
        if not run.stop or run.links or run.abandoned or (shown and shown.outputs):
            return
        blob, after = journal.home.put_outputs(printed), max((one.cell for one in run.shown.values()), default=0)
        journal.record(ev.Shown(blob, planned.number) if planned else cell.shown_outside(blob, after))
    seals.seal_if_runner(journal)
