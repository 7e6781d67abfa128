"""The end of every cell: record what it shows, stop the run when that is due, and keep the seal current."""

import secrets
from pathlib import Path

from nbgate.core.model import events as ev
from nbgate.core.run.status import ENDINGS
from nbgate.core.runbook.notebook import Output
from nbgate.kernel import products
from nbgate.kernel.session import Session
from nbgate.runs import leases, lifecycle, outputs, seals
from nbgate.views.outputs import card_output
from nbgate_widgets.card import Card, Tone


class Closing:
    """Keeps one session's closing output up to date."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._display_id = ""
        self._sealed_events = 0
        self._heartbeat = leases.keep_beating(session.tools.home.ledger, session.journal.id)
        session.refresh = self.refresh
        if session.attended:
            outputs.adopt(session.tools.home, session.run, Path(session.run.opened.path), whole=False)

    @property
    def due(self) -> bool:
        run = self.session.run
        return not run.stop and run.route in ENDINGS

    def record(self, shown: ev.Shown | None, *, waiting: bool) -> None:
        """`waiting` stops a run that has no grant and nobody to ask."""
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
            products.sweep(self.session)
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
            self._send("display_data" if here else "update_display_data", output)

    def _send(self, kind: str, output: Output) -> None:
        content = {"data": output["data"], "metadata": output["metadata"]}
        self.session.tools.screen.send(kind, content | {"transient": {"display_id": self._display_id}})

    def hand_over(self, successor: str) -> Output:
        """A page holds one run's evidence. This run's report gives way to a card, which is returned."""
        run = self.session.run
        text = f"Run {run.id} stopped here, {run.route}. Run {successor} carries it on."
        output = card_output(Card("RESUMED", text, Tone.PLAIN))
        if self._display_id:
            self._send("update_display_data", output)
        self._display_id = ""
        self._heartbeat.set()
        return output

    def leave(self, reason: str) -> None:
        """End a run that has started no step, because this kernel is going to open another."""
        journal = self.session.journal
        if not journal.state.closed:
            with journal.home.ledger.transaction():
                lifecycle.stop(journal)
                lifecycle.abandon(journal, reason)
            seals.seal(journal)
        self._heartbeat.set()
