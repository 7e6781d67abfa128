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
    or a restart, the next `%nbgate` cell therefore gets a second report, which supersedes the first.
    `from_before` says that an earlier kernel has left one on the page.
    """

    def __init__(self, journal: RunJournal, display: Display, *, from_before: bool = False) -> None:
        self.journal, self._display, self._from_before = journal, display, from_before
        self.place: Place | None = None  # The cell in which it was drawn last.
        self._display_id = self._frontend = ""
        self._sealed_events = 0

    @property
    def is_a_second(self) -> bool:
        """Whether it was drawn last in another cell than the one in which the run stopped."""
        return self.place not in (None, self.journal.state.closing)

    def refresh(self, running: Place | None = None, *, is_command: bool = False) -> None:
        """Seal again if the journal has grown. `running` is the cell that has just got new outputs."""
        journal = self.journal
        journal.sync()
        out_of_reach = self._frontend != self._display.frontend if self._display_id else self._from_before
        here = running is not None and (running in (journal.state.closing, self.place) or (is_command and out_of_reach))
        if not journal.state.stop or (journal.chain.length == self._sealed_events and not here):
            return
        output = seals.seal(journal).closing
        self._sealed_events = journal.chain.length
        if here:
            self._display_id = f"nbgate-{secrets.token_hex(8)}"
            self.place, self._frontend = running, self._display.frontend
        if self._display_id:
            self._display.show_report(self._display_id, output, new=here)

    def replace_with(self, card: Card) -> Output:
        """Put a card in the report's place for good, and return it. A page holds one run's evidence."""
        output = card_output(card)
        self._display.show_report(self._display_id, output, new=False)
        self._display_id, self.place = "", None
        return output
