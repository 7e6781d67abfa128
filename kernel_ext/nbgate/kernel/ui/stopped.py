"""The card of a run that has failed, is paused or awaits a review, with a button for each way on that can work."""

import contextlib
import functools
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import replace

from nbgate.core.errors import BadInput, NbgateError, Reason
from nbgate.core.model.records import Route
from nbgate.core.run import next_commands, outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import listed
from nbgate.core.wording import NextCommand
from nbgate.kernel.seat import Seat
from nbgate.kernel.ui import attestation, rollback
from nbgate.runs import actions, control, lifecycle
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.runs.openings import Context
from nbgate.runs.polling import Poller
from nbgate.runs.rollback_process import Rollback
from nbgate.views import parts
from nbgate.views.outputs import card_output
from nbgate.views.report import carried_on, failure_card, headline
from nbgate_widgets.card import Card, Text, Tone, facts, refusal_card
from nbgate_widgets.live import Action, Panel

_RUN_ALL = "Now choose Run All Cells, in the Run menu. Finished steps do not run again."


class StoppedCard:
    """Shows what can be done about the change that `run` belongs to, and follows the ledger for as long as any can.

    The cell's recorded output names the widget and never changes, so no click makes the page differ from its seal.
    """

    def __init__(self, seat: Seat, home: Home, run: Run) -> None:
        self._seat, self._home, self._run, self._panel = seat, home, run, Panel(explain=seat.explain)
        self._head = lifecycle.head(home, run)
        self._may_resume = seat.is_own_chain(home, run.root)  # A resume runs this notebook's cells.
        self._drawn: object = None
        self._is_working = self._is_over = self._has_outcome = False
        self._resumed_as = ""
        self._offered_above: list[str] = []

    def show(self, *, just_stopped: bool) -> bool:
        """Add the card to the cell that is running, if there is something to offer. Returns whether there is."""
        run, head = self._run, self._head.state
        has_failed = just_stopped and run.route is Route.BLOCKED and bool(run.started)
        self._card = failure_card(run) if has_failed else _card(head, with_reason=not just_stopped)
        if just_stopped:  # If this cell is a `%%manual` one, it has its own button just above.
            last = [slot.cell for slot in run.opened.outline[-1:] if run.next_slot is None]
            self._offered_above = [one.id for one in run.closeout.open_obligations if one.cell in last]
        output, is_live = card_output(self._card), bool(self._commands())
        if is_live:
            self._draw()
            output["data"] |= self._panel.view
            poller = Poller(self._home.ledger)
            self._seat.watch(lambda: self._follow(poller))
        if is_live or has_failed:
            self._seat.screen.show(output)
        return is_live

    def hand_over(self) -> None:
        """Give up the buttons, since a later card on the page has them."""
        if not (self._is_over or self._is_working):
            self._end("A later card has the buttons for it.")

    def _commands(self) -> list[NextCommand]:
        """Return those of the chain's ways on that a button can take."""
        head = self._head.state
        ways = [*next_commands.for_run(head), *(next_commands.to_resolve(head) if outcome.unresolved(head) else ())]
        commands: dict[str, NextCommand] = {}
        for way in ways:
            if isinstance(way, NextCommand) and (label := _label(way)):
                in_this_chain = way.arguments[0] in (head.root, head.id)  # And not one whose lock is in its way.
                is_twice = way.verb == "attest" and way.arguments[1] in self._offered_above
                if in_this_chain and not is_twice and (way.verb != "resume" or self._may_resume):
                    commands.setdefault(label, way)
        return list(commands.values())

    def _follow(self, poller: Poller) -> bool:
        ledger = self._home.ledger
        if not (self._is_working or self._is_over) and (poller.has_news(self._head.id, ledger.id) or not self._drawn):
            self._draw()
        return not self._is_over

    def _draw(self) -> None:
        """Bring the buttons in line with the ledger. While nothing changes there, what is being typed stays."""
        home = self._home
        self._head.sync()
        head, latest = self._head.state, home.ledger.head(self._run.root)
        live, frozen = actions.live_run_id(home, head), control.frozen(home)
        if live == self._run.id:  # It stops when its cell ends.
            live = ""
        if latest == self._run.id != head.id:  # A resume with no step to start becomes the head as it stops.
            self._head = lifecycle.head(home, self._run)
            head = self._head.state
        if latest not in ("", head.id):
            self._end(f"Run {latest} has taken this change over since.")
            return
        commands = self._commands()
        if not commands:
            self._end()
            return
        if self._drawn == (stands := (commands, live, frozen)):
            return
        self._drawn = stands
        if live and live == self._resumed_as:
            self._panel.show(Card("RESUMING", _RUN_ALL, Tone.ASK))
        elif live:
            self._panel.show(Card("TAKEN OVER", carried_on(live), Tone.PLAIN))
        else:
            usable = [one for one in commands if one.verb == "attest" or not frozen]
            hint = "Reason, for an attestation" if any(one.verb == "attest" for one in usable) else ""
            card = replace(self._card, blocks=(*parts.freeze(frozen), *self._card.blocks))
            self._panel.show(card, [self._button(one) for one in usable], ask_reason=hint)
            if usable != commands:
                self._panel.say(Card("FROZEN", "The buttons are back once the freeze is lifted.", Tone.WARN))

    def _end(self, since: str = "") -> None:
        """Take the buttons away for good. `since` is what has happened, unless the run's own state tells that."""
        self._is_over, head = True, self._head.state
        if since:
            card = Card("EARLIER", f"Run {self._run.id} stopped here. {since}", Tone.PLAIN)
        elif self._has_outcome:
            card = self._card
        else:
            why = "" if head.abandoned else outcome.reason(head)
            card = Card(parts.status(head), headline(head), parts.tone(head), (Text(why),) if why else ())
        self._panel.show(card)

    def _button(self, command: NextCommand) -> Action:
        label = _label(command)
        if command.verb == "attest":
            return Action(label, functools.partial(self._attest, command), Tone.GOOD)
        if command.verb == "resume":
            return Action(label, lambda _: self._begin(self._resume), Tone.GOOD)
        return Action(label, lambda _: self._begin(functools.partial(self._roll_back, command)), Tone.WARN)

    def _attest(self, command: NextCommand, reason: str) -> None:
        name = command.arguments[1]
        if (wanted := _option(command, "--reason")) and not reason.strip():
            raise BadInput(f"First type in the reason box {wanted}.")
        attestation.attest(self._seat, actions.run_to_attest(self._home, self._head.id, name), name, reason)
        self._has_outcome = False  # A rollback's report would now be out of date.

    def _begin(self, work: Callable[[], Awaitable[Card | None]]) -> None:
        """Do a button's work, while no other button is offered. It returns a card if it was refused."""

        async def in_the_background() -> None:
            if self._is_working or self._is_over:
                return
            self._is_working, self._drawn = True, None
            try:
                refusal = await work()
                self._draw()
            except (NbgateError, OSError) as error:
                self._drawn, refusal = None, refusal_card("NOT DONE", self._seat.explain(error))
                with contextlib.suppress(NbgateError):  # While the ledger is away, `_follow` goes on trying.
                    self._draw()
            finally:
                self._is_working = False
            if refusal:
                self._panel.say(refusal)

        self._seat.start(in_the_background)

    async def _resume(self) -> Card | None:
        self._panel.show(Card("RESUMING", "Reading the saved notebook, and running its set-up again.", Tone.ASK))
        command = shlex.join(["%nbgate", "resume", self._run.root])
        error = await self._seat.run_unseen(command)
        if error and error.code == Reason.RUNBOOK_CHANGED:  # The next approval card shows what was corrected.
            error = await self._seat.run_unseen(f"{command} --amend")
        if error:
            reason, *ways_on = error.reason.split("\nNext: ")
            return refusal_card("NOT RESUMED", reason, *(Text(f"Next: {way}") for way in ways_on))
        self._resumed_as = actions.live_run_id(self._home, self._run)
        return None

    async def _roll_back(self, command: NextCommand) -> Card | None:
        seat, home, root = self._seat, self._home, self._run.root
        context = seat.for_rollback(Context(key=seat.key), home, root)
        asked = Rollback(home, root, context, step=_option(command, "--step"), amend="--amend" in command.arguments)
        card, reason = await rollback.follow(seat, asked, self._panel)
        seat.note_change()
        if (latest := home.ledger.head(root)) in ("", self._head.id):
            return card if card.badge == "NOT ROLLED BACK" else refusal_card("NOT ROLLED BACK", reason)
        self._head, self._card, self._has_outcome = RunJournal(home, latest), card, True
        return None


def _option(command: NextCommand, name: str) -> str:
    arguments = command.arguments
    return arguments[arguments.index(name) + 1] if name in arguments else ""


def _label(command: NextCommand) -> str:
    """Return the label of the button for a way on, or "" if it has none."""
    if command.verb == "attest":
        return f"Attest to {command.arguments[1]}"
    if command.verb == "rollback":
        what = f" step {step}" if (step := _option(command, "--step")) else ""
        return f"Roll back{what}{' with the saved correction' if '--amend' in command.arguments else ''}…"
    return "Resume" if command.verb == "resume" else ""


def _card(run: Run, *, with_reason: bool) -> Card:
    """Draw in short why a run stands where it does, above its buttons."""
    badge = {Route.PARTIAL: "PAUSED" if run.paused else "STOPPED", Route.NEEDS_REVIEW: "TO REVIEW"}
    owed = [f"{one.id}: {one.text}" for one in outcome.owed_obligations(run) if one.required]
    to_resume = "If you correct a cell, save the notebook before you resume."
    rows = facts(
        ("Why", outcome.reason(run) if with_reason else None),
        ("To attest", "\n".join(owed) if run.route is Route.NEEDS_REVIEW else None),
        ("Not undone" if run.undoes else "Not done", listed(outcome.remaining(run))),
        ("First", to_resume if outcome.remaining(run) and outcome.can_resume(run) else None),
    )
    tone = Tone.BAD if run.route is Route.BLOCKED else Tone.WARN
    return Card(badge.get(run.route, "STOPPED"), headline(run), tone, (rows,))
