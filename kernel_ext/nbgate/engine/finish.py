"""The end of every cell: record what it shows, stop the run when that is due, and keep the seal current."""

from pathlib import Path

from nbgate.core.model import events as ev
from nbgate.core.run.status import ENDINGS
from nbgate.engine.checks import saved_plans
from nbgate.engine.reports import ClosingReport, Place
from nbgate.engine.session import Session
from nbgate.runs import lifecycle, outputs, seals
from nbgate.runs.heartbeat import Heartbeat


class Recorder:
    """Records one session's outputs, keeps its lease alive, and keeps its closing report up to date."""

    def __init__(self, session: Session) -> None:
        self.session = session
        session.executor.forget_transactions()
        self.report = ClosingReport(session.journal, session.display)
        self._heartbeat = Heartbeat(session.home, session.journal.id)
        self._kept: dict[int, str] = {}  # By cell: the blob of its outputs from when it really ran.
        if session.attended:
            with session.home.ledger.transaction():
                outputs.adopt(session.home, session.run, Path(session.run.opened.path), whole=False)
                seals.note_page(session.home, session.journal.id)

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
        if stopping and (journal.state.closed or not self.session.attended):
            # A kernel that lives on must hold no lock, and show no lost write.
            self.session.executor.roll_back_transactions()
        if journal.state.closed:
            self._heartbeat.end()

    def catch_up(self, place: Place | None) -> None:
        """Between cells, stop the run if a pause has made that due, and seal what others have added.

        `place` is the cell that the display addresses. It gets the closing report, if this stops the run.
        """
        journal = self.session.journal
        journal.sync()
        is_drawn, shown = self.report.is_drawn, journal.state.shown.get(place or "")
        if self.due or journal.state.closed:
            self.record(shown if self.due else None, waiting=False)
        self.report.refresh(None if is_drawn or shown is None else place)

    def hand_over(self) -> None:
        """Give up the lease of a run that has stopped, because another carries it on in this kernel."""
        self._heartbeat.end()

    def leave(self, reason: str) -> None:
        """End a run that has started no step, because this kernel is going to open another."""
        journal = self.session.journal
        if not journal.state.closed:
            with journal.home.ledger.transaction():
                lifecycle.stop(journal)
                lifecycle.abandon(journal, journal.state.opened.operator, reason)
            seals.seal(journal)
        self._heartbeat.end()
