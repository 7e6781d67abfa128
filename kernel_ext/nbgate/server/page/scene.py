"""A page, beside what its kernel and the ledger say: which run is its own, and which cell is which."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nbgate.core.limits import LIMITS
from nbgate.core.model.events import Shown
from nbgate.core.model.records import Role
from nbgate.core.run.machine import Run
from nbgate.core.runbook import program
from nbgate.core.runbook.notebook import plain_source
from nbgate.core.runbook.plan import PlanCell
from nbgate.engine.outside import Incoming
from nbgate.runs import outputs, seals
from nbgate.runs.journals import RunJournal
from nbgate.runs.kernel_link import FromKernel, LastCell
from nbgate.server import chains
from nbgate.server.page.messages import PageCell
from nbgate.server.place import Place


def last_run(place: Place) -> str:
    """Return the run that the notebook's kernel opened last, or else the one that last ran at its path, or ""."""
    if not place.home.has_ledger:
        return ""
    named = (place.kernel.run, outputs.owner(place.home, place.path))
    return next((one for one in named if one and place.home.ledger.event_count([one])), "")


def is_own(place: Place, run: Run) -> bool:
    """Tell whether a run was conducted in this file, by anyone. nbgate keeps a headless run's output file current."""
    if run.id == place.kernel.run:
        return True
    with contextlib.suppress(OSError):
        if Path(run.opened.path) == place.path and place.path.stat().st_size <= LIMITS.notebook_bytes:
            return run.id.encode() in place.path.read_bytes()
    return False


@dataclass
class Scene:
    """One look at a page. The kernel's note is read before the ledger, so a cell that has ended is recorded."""

    place: Place
    cells: Sequence[PageCell]
    note: FromKernel
    is_alive: bool
    journal: RunJournal | None = None  # That of the page's own run.
    chain: chains.Chain | None = None

    @property
    def run(self) -> Run | None:
        return self.journal.state if self.journal else None

    @property
    def is_trusted(self) -> bool:
        """Whether this very kernel has conducted the run, perhaps before a restart. Another's outputs run no script."""
        return self.run is not None and self.run.id == self.note.run

    @property
    def running(self) -> LastCell | None:
        """The cell that the kernel is at work on."""
        cell = self.note.cell
        return cell if cell and self.is_alive and not cell.ended else None

    @cached_property
    def program(self) -> program.Program | None:
        run = self.run
        return program.for_run(seals.stored_plan(self.place.home, run), run.opened) if run else None

    @cached_property
    def planned(self) -> dict[str, PlanCell]:
        """The run's planned cells, by their ids on the page.

        A file with no ids gets new ones each time that it is loaded. Its cells are known by their sources, in order.
        """
        cells = [one for one in self.program.cells if one.cell.type == "code"] if self.program else []
        by_id = {one.cell.id: one for one in cells}
        found = {cell.id: by_id[cell.id] for cell in self._code if cell.id in by_id}
        waiting: dict[str, list[PlanCell]] = {}
        for one in cells:
            if found.get(one.cell.id or "") is not one:
                waiting.setdefault(one.cell.source, []).append(one)
        for cell in self._code:
            if cell.id not in found and (alike := waiting.get(plain_source(cell.source))):
                found[cell.id] = alike.pop(0)
        return found

    @property
    def holds_the_runbook(self) -> bool:
        """Whether the page has the run's contract. Another notebook may have been given the same kernel."""
        return any(one.role is Role.RUNBOOK for one in self.planned.values())

    @cached_property
    def places(self) -> dict[str, int | str]:
        """Where the journal keeps each cell's outputs, by its id on the page: a planned cell's number, or a key."""
        found: dict[str, int | str] = {cell: one.number for cell, one in self.planned.items()}
        outside = {one.key: one for one in self.run.shown.values() if one.key} if self.run else {}
        for by_key in (True, False):
            for cell in (cell for cell in self._code if cell.id not in found):
                if shown := self._ran_as(cell, outside, by_key=by_key):
                    found[cell.id] = outside.pop(shown.key).key
        return found

    def _ran_as(self, cell: PageCell, outside: dict[str, Shown], *, by_key: bool) -> Shown | None:
        source = plain_source(cell.source)
        if not by_key:
            return next((one for one in outside.values() if one.source == source), None)
        shown = outside.get(Incoming(source, cell.id).key)
        return shown if shown and shown.source == source else None

    @cached_property
    def last_cell(self) -> str:
        """The id on the page of the cell that the kernel ran last, or "" if the page lacks it."""
        last = self.note.cell
        if last is None or any(cell.id == last.id for cell in self._code):
            return last.id if last else ""
        alike = [cell.id for cell in self._code if plain_source(cell.source) == last.source]
        slot = self.run.next_slot if self.run else None
        in_turn = (one for one in alike if slot and self.places.get(one) == slot.cell)
        return next(in_turn, alike[0] if alike else "")

    @property
    def running_cell(self) -> str:
        """The id that the running cell has on the page, or will have once it is added. Else ""."""
        return (self.last_cell or self.running.id) if self.running else ""

    @cached_property
    def carrier(self) -> str:
        """The id of the cell that carries the closing report, or "" if there is no such cell."""
        return next((cell for cell, place in self.places.items() if place == self.closing), "")

    @property
    def closing(self) -> int | str | None:
        """The place of that cell in the journal, once the run has stopped."""
        if not (self.run and self.run.stop and self.program):
            return None
        return self.run.closing or self.program.plan.contract_cell.number

    @cached_property
    def _code(self) -> list[PageCell]:
        return [cell for cell in self.cells if cell.type == "code"]
