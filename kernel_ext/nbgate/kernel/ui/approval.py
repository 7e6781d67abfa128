"""The buttons that approve and reject. They write to the ledger, as the command line does."""

from collections.abc import Callable, Sequence

from nbgate.core.model.events import Verdict
from nbgate.core.run import outcome
from nbgate.core.run.grants import Grant
from nbgate.core.values.text import count
from nbgate.core.wording import NextCommand
from nbgate.engine.ports import Controls, WaitEnd
from nbgate.kernel.seat import Seat
from nbgate.kernel.ui import pause
from nbgate.runs import control, requests
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate_widgets.card import Card, Code, Text, Tone, at_rest
from nbgate_widgets.live import Action, Panel
from nbgate_widgets.text import to_text

OnClick = Callable[[Verdict, str], object]  # Given the text of the reason box too.
_RELOADED = Card(
    "NOTHING RAN",
    "This page was reloaded or opened again, so it would not see the step's output.",
    Tone.WARN,
    (Text("Run this cell again, or Run All, to go on from here. A request stays open for that."),),
)


def decide(home: Home, grant: Grant, verdict: Verdict, reason: str, key: str, conditions: Sequence[str] = ()) -> Grant:
    """Record a click's decision, with the card that the person saw. Raises Refused."""
    shown = to_text(control.card(home, grant))
    return requests.decide(
        home, grant.request, verdict, via="widget", reason=reason, shown=shown, conditions=conditions, key=key
    )


def buttons(on_click: OnClick, *, may_approve: bool) -> list[Action]:
    """Return Approve, for a person whose approval would count, and Reject."""
    reject = Action("Reject", lambda reason: on_click(Verdict.REJECTED, reason), Tone.BAD)
    if not may_approve:
        return [reject]
    return [Action("Approve", lambda reason: on_click(Verdict.APPROVED, reason), Tone.GOOD), reject]


def show_to_requester(panel: Panel, home: Home, grant: Grant, on_click: OnClick, more: Sequence[Action] = ()) -> None:
    """Show an open request to the person who asked. They get no Approve where the policy allows no self-approval."""
    request = grant.request
    offered = buttons(on_click, may_approve=request.requirement.self_approval)
    panel.show(control.card(home, grant), [*offered, *more], ask_reason=True)
    if not request.requirement.self_approval:
        command = Code(home.wording.text(NextCommand("approve", (grant.id,))))
        text = f"Someone other than {request.requester} must approve, in their %nbgate inbox or in a terminal:"
        panel.say(Card("WAITING", text, Tone.ASK, (command,)))


def controls(seat: Seat, journal: RunJournal, grant: Grant, set_size: int) -> Controls:
    """Return the buttons for a request that a cell is waiting on."""
    panel, home, request = Panel(explain=seat.explain), journal.home, grant.request
    shown, sees_the_output = controls_of(panel), seat.sees_the_output_test()
    condition: Callable[[], str] = str

    def may_go_on() -> bool:
        if not sees_the_output():
            shown.answer = shown.answer or WaitEnd.RELOADED
            return False
        return shown.answer is not WaitEnd.RELOADED

    def on_click(verdict: Verdict, reason: str) -> None:
        if verdict is not Verdict.APPROVED:
            decide(home, grant, verdict, reason, seat.key)
        elif may_go_on():
            decide(home, grant, verdict, reason, seat.key, [condition()] if condition() else [])
        seat.interrupts.wake()

    def ask_for_set(warned_of: int) -> None:
        """Ask for the wider set, unless that would drop more approvals than the person has been warned of."""
        approvals = requests.find(home, grant.id).approvals
        if len(approvals) > warned_of:
            label = f"Drop {count(len(approvals), 'approval')} and review the set"
            drop = Action(label, lambda _: ask_for_set(len(approvals)), Tone.WARN)
            panel.say(_dropping([one.by for one in approvals]), [drop])
        elif may_go_on():
            shown.answer = WaitEnd.WANTS_SET
        seat.interrupts.wake()

    review_all = Action(f"Review all {count(set_size, 'step')} of this set", lambda _: ask_for_set(0), repeats=True)
    pauses = [pause.button(seat, journal, panel)] if outcome.progress(journal.state) and not request.deviation else []

    def offer(is_held_back: bool) -> None:
        nonlocal condition
        if is_held_back:
            panel.say(None)
            panel.offer([*buttons(on_click, may_approve=False), *pauses], ask_reason=True)
            return
        show_to_requester(panel, home, grant, on_click, [review_all, *pauses] if set_size else pauses)
        if request.conditions and request.requirement.self_approval:
            condition = panel.choose("Only if", [slot.name for slot in request.conditions])

    offer(is_held_back=False)
    shown.hold_back = offer
    return shown


def _dropping(approvers: Sequence[str]) -> Card:
    title = f"{' and '.join(approvers)} approved this request. The set is a new one, which they must approve again."
    return Card("NOT YET", title, Tone.WARN, (Text("Nothing has changed. To keep what you have, just wait."),))


def controls_of(panel: Panel) -> Controls:
    """Return the engine's handle on a panel that a cell waits at."""

    def close(card: Card) -> None:
        if shown.answer is WaitEnd.RELOADED:  # Such a page gets no update of the display, so the widget has to tell.
            panel.show(at_rest(card))
            panel.say(_RELOADED)
        else:
            panel.show(card)

    shown = Controls(panel.view, redraw=panel.redraw, close=close)
    return shown
