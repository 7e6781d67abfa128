"""The wait for a decision. The widget and the command line both write it to the ledger."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from nbgate.core.model.events import Verdict
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.values.text import count
from nbgate.kernel.session import Session, Tools, Waiting
from nbgate.runs import requests
from nbgate.views.outputs import card_output, error_output
from nbgate.views.request import request_card
from nbgate_widgets.card import Card, Text, Tone
from nbgate_widgets.text import to_text

if TYPE_CHECKING:
    from nbgate_widgets.live import Action

POLL_SECONDS = 0.1
RELOADED = Card(
    "NOTHING RAN",
    "This page was reloaded or opened again, so it would not see the step's output.",
    Tone.WARN,
    (Text("Run this cell again, or Run All, to go on from here. A request stays open for that."),),
)


class Woken(Enum):
    DECIDED = auto()
    WANTS_SET = auto()
    RELOADED = auto()
    GAVE_UP = auto()


@dataclass
class Buttons:
    """Approve and Reject for one request."""

    tools: Tools
    grant: Grant
    may_approve: Callable[[], bool] = lambda: True
    condition: Callable[[], str] = str
    key: str = ""

    def decide(self, verdict: Verdict, reason: str) -> None:
        home = self.tools.home
        if verdict is not Verdict.APPROVED or self.may_approve():
            chosen = [self.condition()] if verdict is Verdict.APPROVED and self.condition() else []
            shown = to_text(request_card(self.grant, home.ledger.now()))
            request = self.grant.request
            requests.decide(
                home,
                request,
                verdict,
                via="widget",
                reason=reason,
                shown=shown,
                conditions=chosen,
                key=self.key or self.tools.key,
            )
        self.tools.interrupts.wake()

    def actions(self) -> "list[Action]":
        from nbgate_widgets.live import Action

        return [
            Action("Approve", lambda reason: self.decide(Verdict.APPROVED, reason), Tone.GOOD),
            Action("Reject", lambda reason: self.decide(Verdict.REJECTED, reason), Tone.BAD),
        ]


def same_page(tools: Tools, client: str) -> bool:
    """Whether the click being handled comes from the page that ran the cell. After a reload it does not."""
    return bool(tools.evaluator.ipython.kernel.get_parent("shell")["header"]["session"] == client)


async def wait(session: Session, grant: Grant, deadline: float, set_size: int) -> tuple[Woken, str]:
    """Show the card and wait. Returns why the wait ended, and the card's display id.

    `set_size` is how many steps the card offers to review together, or 0.
    """
    tools, ledger = session.tools, session.tools.home.ledger
    card = request_card(grant, ledger.now())
    output, panel, client = card_output(card), None, tools.client
    woken: list[Woken] = []
    tallied = len(grant.decisions)

    def may_go_on() -> bool:
        if not same_page(tools, client):
            woken.append(Woken.RELOADED)
        return Woken.RELOADED not in woken

    def ask_for_set(_: str) -> None:
        if may_go_on():
            woken.append(Woken.WANTS_SET)
        tools.interrupts.wake()

    if session.attended:
        from nbgate_widgets.live import Action, Panel

        panel, buttons = Panel(), Buttons(tools, grant, may_go_on)
        actions = buttons.actions()[not grant.request.requirement.self_approval :]
        if set_size:
            actions.append(Action(f"Review all {count(set_size, 'remaining step')} as one set", ask_for_set))
        panel.show(card, actions, ask_reason=True)
        if grant.request.conditions and grant.request.requirement.self_approval:
            buttons.condition = panel.choose("Only if", [slot.name for slot in grant.request.conditions])
        output["data"] |= panel.view
    display_id = tools.screen.show(output)
    try:
        while not woken:
            session.journal.sync()
            grant = session.journal.copy_request(grant.id)
            if panel and len(grant.decisions) != tallied:
                tallied = len(grant.decisions)
                panel.redraw(request_card(grant, ledger.now()))
            if grant.status(ledger.now()) is not RequestStatus.OPEN:
                woken.append(Woken.DECIDED)
            elif (
                tools.interrupts.pending
                or (session.run.paused and not session.run.closed)
                or time.monotonic() >= deadline
            ):
                woken.append(Woken.GAVE_UP)
            else:
                await tools.interrupts.sleep(POLL_SECONDS)
    finally:
        if panel:
            # A reloaded page gets no update of the display, so there the widget has to tell.
            tools.screen.update(display_id, card)
            panel.offer(())
            if woken[:1] == [Woken.RELOADED]:
                panel.say(RELOADED)
            else:
                panel.show(request_card(grant, ledger.now(), folded=True))
    return woken[0], display_id


def still_open(session: Session, grant: Grant, what: str) -> Waiting:
    again = "Run this cell again to decide here." if session.attended else "Then run this again."
    message = f"{what} did not run: its request is still open. To approve it: nbgate approve {grant.id}\n{again}"
    return Waiting(error_output("AwaitingApproval", message))
