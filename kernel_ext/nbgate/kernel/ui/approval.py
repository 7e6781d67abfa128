"""The buttons that approve, reject and attest. They write to the ledger, as the command line does."""

from collections.abc import Callable, Sequence

from nbgate.core.model.events import Verdict
from nbgate.core.model.records import Obligation
from nbgate.core.run.grants import Grant
from nbgate.core.values.text import count
from nbgate.core.wording import NextCommand
from nbgate.engine.ports import Controls, WaitEnd
from nbgate.runs import actions, requests
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.views.closeout import obligation_card
from nbgate.views.request import request_card
from nbgate_widgets.card import Card, Code, Text, Tone
from nbgate_widgets.live import Action, Panel
from nbgate_widgets.text import to_text

_RELOADED = Card(
    "NOTHING RAN",
    "This page was reloaded or opened again, so it would not see the step's output.",
    Tone.WARN,
    (Text("Run this cell again, or Run All, to go on from here. A request stays open for that."),),
)


def decide(home: Home, grant: Grant, verdict: Verdict, reason: str, key: str, conditions: Sequence[str] = ()) -> Grant:
    """Record a click's decision, with the card that the person saw. Raises Refused."""
    shown = to_text(request_card(grant, home.ledger.now()))
    return requests.decide(
        home, grant.request, verdict, via="widget", reason=reason, shown=shown, conditions=conditions, key=key
    )


def buttons(grant: Grant, on_click: Callable[[Verdict, str], object], *, by_requester: bool) -> list[Action]:
    """Return Approve and Reject. The requester gets no Approve where the policy allows no self-approval."""
    reject = Action("Reject", lambda reason: on_click(Verdict.REJECTED, reason), Tone.BAD)
    if by_requester and not grant.request.requirement.self_approval:
        return [reject]
    return [Action("Approve", lambda reason: on_click(Verdict.APPROVED, reason), Tone.GOOD), reject]


def controls(
    home: Home, grant: Grant, key: str, set_size: int, is_same_page: Callable[[], bool], wake: Callable[[], None]
) -> Controls:
    """Return the buttons for a request that a cell is waiting on."""
    panel, request = Panel(), grant.request
    shown = _controls_of(panel)
    condition: Callable[[], str] = str

    def may_go_on() -> bool:
        if not is_same_page():
            shown.answer = shown.answer or WaitEnd.RELOADED
            return False
        return shown.answer is not WaitEnd.RELOADED

    def on_click(verdict: Verdict, reason: str) -> None:
        if verdict is not Verdict.APPROVED:
            decide(home, grant, verdict, reason, key)
        elif may_go_on():
            decide(home, grant, verdict, reason, key, [condition()] if condition() else [])
        wake()

    def ask_for_set(_: str) -> None:
        if may_go_on():
            shown.answer = WaitEnd.WANTS_SET
        wake()

    offered = buttons(grant, on_click, by_requester=True)
    if set_size:
        offered.append(Action(f"Review all {count(set_size, 'step')} of this set", ask_for_set))
    panel.show(request_card(grant, home.ledger.now()), offered, ask_reason=True)
    if request.conditions and request.requirement.self_approval:
        condition = panel.choose("Only if", [slot.name for slot in request.conditions])
    if not request.requirement.self_approval:
        command = Code(home.wording.text(NextCommand("approve", (grant.id,))))
        text = f"Someone other than {request.requester} must approve, in their inbox or with:"
        panel.say(Card("WAITING", text, Tone.ASK, (command,)))
    return shown


def attestation_controls(
    journal: RunJournal,
    obligation: Obligation,
    key: str,
    is_same_page: Callable[[], bool],
    afterwards: Callable[[], None],
) -> Controls:
    """Return the Attest button for a `%%manual` cell."""
    panel, wording = Panel(), journal.home.wording
    shown = _controls_of(panel)

    def attest(reason: str) -> None:
        shown.answer = None if is_same_page() else WaitEnd.RELOADED
        actions.attest(journal, obligation.id, reason, key)
        panel.show(obligation_card(journal.state, obligation, wording))
        afterwards()

    card = obligation_card(journal.state, obligation, wording)
    panel.show(card, [Action("Attest", attest, Tone.GOOD)], ask_reason=True)
    return shown


def _controls_of(panel: Panel) -> Controls:
    def close(card: Card) -> None:
        if shown.answer is WaitEnd.RELOADED:  # Such a page gets no update of the display, so the widget has to tell.
            panel.offer(())
            panel.say(_RELOADED)
        else:
            panel.show(card)

    shown = Controls(panel.view, redraw=panel.redraw, close=close)
    return shown
