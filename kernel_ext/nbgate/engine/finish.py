"""The end of every cell: record what it shows, stop the run when that is due, and keep the seal current."""

import secrets
from pathlib import Path

from nbgate.core.model import events as ev
from nbgate.core.run.status import ENDINGS
from nbgate.core.runbook.notebook import Output
from nbgate.engine.checks import saved_plans
from nbgate.engine.session import Session
from nbgate.runs import leases, lifecycle, outputs, seals
from nbgate.views.outputs import card_output
from nbgate_widgets.card import Card, Tone


class Recorder:
    """Records one session's outputs, keeps its lease alive, and keeps its closing report up to date."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._display_id = ""
        self._sealed_events = 0
        self._heartbeat = leases.keep_beating(session.home.ledger, session.journal.id)
        self._kept: dict[int, str] = {}  # By cell: the blob of its outputs from when it really ran.
        if session.attended:
            outputs.adopt(session.home, session.run, Path(session.run.opened.path), whole=False)

    @property
    def due(self) -> bool:
        """Whether the run has come to an end and is not stopped yet."""
        run = self.session.run
        return not run.stop and run.route in ENDINGS

    def keep(self, cell: int, outputs: str) -> None:
        """Remember the blob of what a cell showed when it really ran."""
        self._kept[cell] = outputs

    def show_kept(self, cell: int) -> None:
        """Show those outputs again. Running a cell erases its outputs, and they are evidence."""
        for output in self.session.home.outputs(self._kept.get(cell, "")):
            self.session.display.show(output)

    def record(self, shown: ev.Shown | None, *, waiting: bool) -> None:
        """Record a cell's outputs, and stop the run if that is due. `waiting` stops one that has nobody to ask."""
        journal = self.session.journal
        with journal.home.ledger.transaction():
            journal.sync()
            stopping = self.due or (waiting and not journal.state.stop)
            place = shown and (shown.key or shown.cell)
            if shown and (stopping or shown.outputs or place in journal.state.shown or not journal.state.stop):
                journal.record(shown)
            if stopping:
                lifecycle.stop(journal)
        if stopping:
            saved_plans.sweep(self.session)
        if journal.state.closed:
            self._heartbeat.set()

    def refresh(self, *, here: bool = False) -> None:
        """Seal again if the journal has grown. `here` adds the output to the cell that is running."""
        journal = self.session.journal
        journal.sync()
        if not journal.state.stop or (journal.chain.length == self._sealed_events and not here):
            return
        output = seals.seal(journal).closing
        self._sealed_events = journal.chain.length
        if here:
            self._display_id = f"nbgate-{secrets.token_hex(8)}"
        if self._display_id:
            self.session.display.show_report(self._display_id, output, new=here)

    def hand_over(self, successor: str) -> Output:
        """Put a card in the place of this run's report, and return it. A page holds one run's evidence."""
        run = self.session.run
        text = f"Run {run.id} stopped here, {run.route}. Run {successor} carries it on."
        output = card_output(Card("RESUMED", text, Tone.PLAIN))
        if self._display_id:
            self.session.display.show_report(self._display_id, output, new=False)
        self._display_id = ""
        self._heartbeat.set()
        return output

    def leave(self, reason: str) -> None:
        """End a run that has started no step, because this kernel is going to open another."""
        journal = self.session.journal
        if not journal.state.closed:
            with journal.home.ledger.transaction():
                lifecycle.stop(journal)
                lifecycle.abandon(journal, journal.state.opened.operator, reason)
            seals.seal(journal)
        self._heartbeat.set()
