"""The cells on the page that are in no plan. The page shows them, so whichever run seals it next must cover them."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from nbgate.core.canonical import digest
from nbgate.core.evidence.content import is_card
from nbgate.core.model import events as ev
from nbgate.core.model.records import Role
from nbgate.core.run.machine import Run
from nbgate.core.runbook import look_arounds, parameters
from nbgate.core.runbook.headers import magic_of
from nbgate.core.runbook.notebook import Cell, Notebook, Output
from nbgate.core.runbook.plan import COMMAND, Plan, only_loads
from nbgate.core.values.masking import Masker
from nbgate.engine.reports import ClosingReport, Place
from nbgate.runs import seals
from nbgate.runs.home import Home
from nbgate.views.unplanned import look_around_output
from nbgate_widgets.card import Card, Tone


@dataclass
class Incoming:
    """A cell as the frontend sent it, and what it turned out to be."""

    source: str
    cell_id: str | None = None
    silent: bool = False
    count: int = 0
    sent: datetime | None = None  # By the frontend's clock.
    planned: int | None = None  # Its number in the plan; 0 for one above the contract.
    swept: bool = False  # Run All has reached it, as opposed to a person running it by itself.
    on_top: bool = False  # It is known to stand above the cell that loads nbgate.
    beside_a_change: bool = False  # No run is open, and it is a new cell on a page that has made a change.
    really_ran: bool = False
    passed_over: bool = False  # It is outside the plan, and Run All has sent it in vain.
    recalled: bool = False  # It was an earlier kernel that ran it outside the plan.

    @property
    def key(self) -> str:
        """What the journal knows it by, if it is outside the plan."""
        return digest(self.cell_id or self.source)[:16]

    @property
    def is_command(self) -> bool:
        return bool(COMMAND.fullmatch(self.source))

    def shown_outside(self, outputs: str, after: int) -> ev.Shown:
        """Return the event that records this cell with that blob of outputs, placed after a planned cell."""
        return ev.Shown(
            outputs, after, key=self.key, source=self.source, count=self.count, passed_over=self.passed_over
        )


def _is_among(
    cell_id: str | None, source: str, cells: Collection[tuple[str | None, str]], *, is_ambiguous: bool
) -> bool:
    """Tell whether a cell is among these ids and sources.

    A file's ids need not be the frontend's, so the source is enough unless it could be another cell's too.
    """
    if is_ambiguous:
        return bool(cell_id) and (cell_id, source) in cells
    return any(source == other for _, other in cells)


class OutsideCells:
    """Each cell that has run outside a plan in this kernel, by its key, with the outputs that it shows."""

    def __init__(self) -> None:
        self.shown: dict[str, tuple[Incoming, list[Output]]] = {}
        # Those that the open plan took in from the saved page. For a resume of an earlier run they are still outside.
        self._taken_in: dict[str, tuple[Incoming, list[Output]]] = {}
        self._saved_since: set[str] = set()  # What any cell that was taken in said when it ran outside a plan.
        self._look_arounds: set[tuple[str | None, str]] = set()  # The id and source of each that a plan has left out.
        self._planned: dict[str, str | None] = {}  # The ids of the runbook's own cells, by source.
        self._of_this_change: set[str] = set()  # The keys of the look-arounds that ran in the open run's chain.
        self._marked_again: dict[tuple[str | None, str], float] = {}  # When one got back the mark that was cleared.

    def note_sent_again(self, cell: Incoming, outputs: list[Output]) -> None:
        """Note what a cell shows that Run All has cleared, and has not run."""
        if look_arounds.has_mark(outputs):
            self._marked_again[cell.cell_id, cell.source] = time.time()

    def with_later_marks(self, page: Notebook, saved_at: float) -> Notebook:
        """Return a saved page with the marks that have come back since. Autosave may have caught it without them."""
        later = {one for one, at in self._marked_again.items() if at > saved_at}
        sources = [cell.source for cell in page.cells]

        def with_mark(cell: Cell) -> Cell:
            is_ambiguous = cell.source in self._planned or sources.count(cell.source) > 1
            if not _is_among(cell.id, cell.source, later, is_ambiguous=is_ambiguous):
                return cell
            return replace(cell, outputs=(look_around_output(self.mark_for(cell.source)),))

        return replace(page, cells=tuple(map(with_mark, page.cells))) if later else page

    def note_saved(self, page: Notebook) -> None:
        """Note the look-arounds of the saved page. Run All is about to clear their marks, or has done so."""
        found = look_arounds.find(page)
        self._look_arounds = {(cell.id, cell.source) for cell in found.values()}
        self.note_runbook(cell for number, cell in enumerate(page.cells, 1) if number not in found)

    def note_runbook(self, cells: Iterable[Cell]) -> None:
        """Note the runbook's own cells, which a look-around's mark names."""
        self._planned = {cell.source: cell.id for cell in cells if look_arounds.can_be_one(cell)}

    def mark_for(self, source: str) -> dict[str, str]:
        """Return the mark for the card of a look-around with this source."""
        return look_arounds.mark_for(source, self._planned)

    def note_look_around(self, cell: Incoming) -> None:
        self._of_this_change.add(cell.key)

    def is_look_around(self, cell: Incoming) -> bool:
        """Tell whether a cell outside the plan is known as one, as it is now."""
        is_ambiguous = cell.source in self._planned
        if _is_among(cell.cell_id, cell.source, self._look_arounds, is_ambiguous=is_ambiguous):
            return True
        return self.has_run(cell) and self.was_look_around(cell) and bool(cell.cell_id or not is_ambiguous)

    def was_look_around(self, cell: Incoming) -> bool:
        """Tell whether a cell last ran as one, perhaps with another text."""
        return cell.key in self.shown and look_arounds.has_mark(self.shown[cell.key][1])

    def has_run(self, cell: Incoming) -> bool:
        """Tell whether a cell has been sent as it is now, outside a plan."""
        return cell.key in self.shown and self.shown[cell.key][0].source == cell.source

    def ran_unmarked(self, source: str) -> bool:
        """Tell whether a cell with this source has run outside a plan, and not as a look-around."""
        return any(cell.source == source and not self.was_look_around(cell) for cell, _ in self.shown.values())

    def shown_in_this_change(self, cell: Incoming) -> list[Output]:
        """Return what a look-around showed, if it has run as it is now since the open run's chain began."""
        ran, outputs = self.shown.get(cell.key, (cell, []))
        if cell.key not in self._of_this_change or ran.source != cell.source:
            return []
        return [output for output in outputs if not look_arounds.has_mark([output])]

    def begin_a_change(self, plan: Plan, last_change: Iterable[Run], home: Home) -> None:
        """Get ready for a fresh run. Until Run All reaches a saved look-around, the page shows its old outputs."""
        self._of_this_change = set()
        self.recall(plan.look_arounds.values(), last_change, home)

    def go_on_with(self, plan: Plan, page: Sequence[Cell], runs: Iterable[Run], home: Home) -> None:
        """Get ready for a resume of these runs. What its plan has left out of the saved page is a look-around."""
        planned = {cell.cell.source for cell in plan.cells}
        by_hand = (cell.source for cell, _ in self.without_those_of(plan) if not (cell.swept or cell.recalled))
        recorded = (one for run in runs for one in run.shown.values() if one.key)
        marked = (one.source for one in recorded if look_arounds.has_mark(home.outputs(one.outputs)))
        cells = (*page, *(Cell("code", source) for source in (*by_hand, *marked)))
        left_out = [cell for cell in cells if cell.source not in planned and not only_loads(cell.source)]
        copies = [cell for cell in look_arounds.find(Notebook(tuple(page))).values() if cell.source in planned]
        self._look_arounds = {(cell.id, cell.source) for cell in (*left_out, *copies) if look_arounds.can_be_one(cell)}
        self._of_this_change |= {key for key, (cell, _) in self.shown.items() if cell.recalled or not cell.swept}

    @property
    def sources(self) -> list[str]:
        """What this kernel has run outside a plan, or has passed over."""
        ran = (cell.source for cell, _ in self.shown.values() if not cell.recalled)
        return [*ran, *self._saved_since, *(source for _, source in self._marked_again)]

    def sort_for(self, plan: Plan) -> None:
        """Make `shown` the cells that are outside this plan, whose run has just opened."""
        self.note_runbook(cell.cell for cell in plan.cells)
        planned = {cell.cell.source for cell in plan.cells if cell.role in (Role.SETUP, Role.OBSERVE)}
        self._saved_since |= planned.intersection(self.sources)
        self._taken_in = {key: one for key, one in (self._taken_in | self.shown).items() if one[0].source in planned}
        self.shown = {cell.key: (cell, outputs) for cell, outputs in self.without_those_of(plan)}

    def forget_those_with_secrets(self, masker: Masker) -> None:
        """Keep off the record each cell that showed a secret before the masker knew of it.

        Were it recorded masked, the page that still shows the secret would read as altered.
        """

        def shows_one(output: Output) -> bool:
            text = output.get("text", "")
            return not is_card(output) and (masker.mask_output(output), masker.mask_json(text)) != (output, text)

        self.shown = {key: one for key, one in self.shown.items() if not any(map(shows_one, one[1]))}

    def recall(self, page: Iterable[Cell], runs: Iterable[Run], home: Home) -> None:
        """Take up the page's cells that earlier kernels ran outside these runs' plans, with what they showed last."""
        recorded = {one.key: one for run in runs for one in run.shown.values() if one.key}
        for saved in page:
            for cell in (Incoming(saved.source, saved.id or None), Incoming(saved.source)):
                shown = recorded.get(cell.key)
                if shown and shown.source == cell.source and not cell.is_command:
                    cell.count, cell.recalled = shown.count, True
                    self.shown.setdefault(cell.key, (cell, home.outputs(shown.outputs)))

    def take_back(self) -> None:
        """Count the cells that were taken in as outside again, since an earlier run is about to be resumed."""
        self.shown, self._taken_in = self._taken_in | self.shown, {}

    def note_planned(self, cell: Incoming, outputs: list[Output]) -> None:
        """Keep up with what the page shows for a planned cell, in case it is one that was taken in."""
        if cell.key in self._taken_in:
            cell.recalled = self._taken_in[cell.key][0].recalled
            self._taken_in[cell.key] = (cell, outputs)

    def without_those_of(self, plan: Plan) -> list[tuple[Incoming, list[Output]]]:
        """Return the cells, less the runbook's own, which count as outside only while no run is open."""
        planned = {cell.cell.source for cell in plan.cells}

        def is_its_own(source: str) -> bool:
            gives_parameters = plan.is_parameters_source(source) or parameters.is_injected_source(source)
            return source in planned or gives_parameters or magic_of(source) == Role.RUNBOOK

        return [(cell, outputs) for cell, outputs in self.shown.values() if not is_its_own(cell.source)]

    def seal_with(self, report: ClosingReport, command: Incoming) -> None:
        """Add the cells to a stopped run that an earlier kernel conducted, and draw its report below a command."""
        journal, home = report.journal, report.journal.home
        with home.ledger.transaction():
            journal.sync()
            last = max((one.cell for one in journal.state.shown.values()), default=0)
            for cell, outputs in self.without_those_of(seals.stored_plan(home, journal.state)):
                event = cell.shown_outside(home.put_outputs(outputs), last)
                if journal.state.shown.get(cell.key) != event:
                    journal.record(event)
        report.refresh(command.key, is_command=True)

    def remove_later_reports(self, report: ClosingReport, running: Incoming) -> None:
        """Take the reports off the page that stand in `%nbgate` cells, where the next run may never come."""
        later = [place for place in report.places if place != report.journal.state.closing]
        card = Card("EARLIER RUN", f"This was about run {report.journal.id}.", Tone.PLAIN)
        self.replace_reports(report, later, card, running)

    def replace_reports(self, report: ClosingReport, places: list[Place], card: Card, running: Incoming) -> None:
        """Put a card in the place of an earlier run's closing reports, and note it for the next run's seal."""
        journal = report.journal
        for place in places:
            if place == running.key:  # It has lost its outputs already.
                continue
            shown, output = journal.state.shown[place], report.replace_with(place, card)
            if shown.key in self.shown:
                self.shown[shown.key][1].append(output)
            else:
                blob = journal.home.put_outputs([*journal.home.outputs(shown.outputs), output])
                journal.record(ev.Shown(blob, shown.cell, count=shown.count))
                for cell, outputs in self._taken_in.values():
                    if cell.planned == shown.cell:
                        outputs.append(output)
