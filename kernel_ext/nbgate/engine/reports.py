"""The closing report on the page, which holds the seal and must follow the journal as that grows."""

import secrets

from nbgate.core.runbook.notebook import Output
from nbgate.engine.ports import Display
from nbgate.runs import seals
from nbgate.runs.journals import RunJournal
from nbgate.views.outputs import card_output
from nbgate_widgets.card import Card

Place = int | str  # A planned cell's number, or the key of a cell outside the plan.


class ClosingReport:
    """Draws one run's closing report, and draws it anew after each seal.

    A frontend can redraw only what it has received since it was loaded, from the kernel that is running. After a reload
    or a restart, each `%nbgate` cell therefore gets a report of its own, which supersedes the first.
    So it does if the run has stopped between cells, and no cell could be given the first.
    """

    def __init__(self, journal: RunJournal, display: Display) -> None:
        self.journal, self._display = journal, display
        self._display_ids: dict[Place, str] = {}
        self._frontend: str | None = None  # The one that got the first report.
        self._sealed_events = 0

    @property
    def places(self) -> list[Place]:
        """The cells in which this kernel has drawn it."""
        return list(self._display_ids)

    @property
    def is_drawn(self) -> bool:
        """Whether this kernel has drawn the first report."""
        return self._frontend is not None

    def refresh(self, running: Place | None = None, *, is_command: bool = False) -> None:
        """Seal again if the journal has grown. `running` is the cell that has just got new outputs."""
        journal = self.journal
        journal.sync()
        is_first = running is not None and running == journal.state.closing
        out_of_reach = self._frontend != self._display.frontend  # Or the run stopped with no cell to draw it in.
        here = is_first or (is_command and out_of_reach)
        if running is not None:
            self._display_ids.pop(running, None)
        if not journal.state.stop or (journal.chain.length == self._sealed_events and not here):
            return
        output = seals.seal(journal).closing
        self._sealed_events = journal.chain.length
        for display_id in self._display_ids.values():
            self._display.show_report(display_id, output, new=False)
        if here and running is not None:
            self._display_ids[running] = f"nbgate-{secrets.token_hex(8)}"
            self._display.show_report(self._display_ids[running], output, new=True)
        if is_first:
            self._frontend = self._display.frontend

    def replace_with(self, place: Place, card: Card) -> Output:
        """Put a card in the report's place in one cell, and return it. A page holds one run's evidence."""
        output = card_output(card)
        self._display.show_report(self._display_ids.pop(place), output, new=False)
        return output
