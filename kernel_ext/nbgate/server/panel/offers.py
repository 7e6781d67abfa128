"""The panel's buttons. Each is offered only where the core would admit what it does."""

from collections.abc import Iterator
from enum import StrEnum

import msgspec
from msgspec.structs import replace

from nbgate.core.errors import Refused
from nbgate.core.model.records import Route
from nbgate.core.run import admission, next_commands, outcome
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.run.machine import Run
from nbgate.core.wording import NextCommand, WayOn
from nbgate.runs import linked
from nbgate.runs.home import Home
from nbgate.server.chains import Chain
from nbgate.server.panel.person import Person
from nbgate_widgets.card import visible

# Any cell may have made a secret, and only its kernel knows. So this is said of every run.
AS_TYPED = "This is recorded as typed. A secret that a cell or a command has made cannot be masked in it."
SAVE_AND_ROLL_BACK, AS_CORRECTED = "Save and roll back", "as corrected"


class Action(StrEnum):
    """What a button does."""

    RUN_ALL = "run-all"
    APPROVE = "approve"
    REJECT = "reject"
    REVOKE = "revoke"
    PAUSE = "pause"
    RESUME = "resume"
    ASK_AGAIN = "ask-again"
    ROLL_BACK = "roll-back"
    CLOSE = "close"
    NOTE = "note"
    ATTEST = "attest"
    SIGN_OFF = "sign-off"
    SET_KEY = "set-key"
    SET_TICKET = "set-ticket"
    SHOW_CARD = "show-card"
    SHOW_REPORT = "show-report"


class Question(msgspec.Struct, frozen=True):
    """What a dialog says and asks before a button acts."""

    text: str
    field: str
    required: bool = True
    caution: str = AS_TYPED
    heading: str = ""  # With one, the text is the statement that the person puts their name to.


class Offer(msgspec.Struct, frozen=True):
    """One button."""

    action: Action
    label: str
    target: str = ""  # A run or a request.
    name: str = ""  # What is attested to, the one step to roll back, or what to ask again with.
    amend: bool = False
    question: Question | None = None
    then: Action | None = None  # What the page does once the server has done its part.


RUN_ALL = Offer(Action.RUN_ALL, "Run All")
RUN_AGAIN = Offer(Action.RUN_ALL, "Run again")
SET_KEY = Offer(Action.SET_KEY, "Set signing key")
SET_TICKET = Offer(Action.SET_TICKET, "Set ticket")


def for_request(grant: Grant, person: Person) -> list[Offer]:
    """Return the decisions that this person can make. Taking authority away needs no key."""
    status, name = grant.status(person.now), person.name_under(grant.request.requirement)
    if status is RequestStatus.APPROVED:
        return [Offer(Action.REVOKE, "Revoke", grant.id)]
    if status is not RequestStatus.OPEN:
        return []
    reject = Offer(Action.REJECT, "Reject", grant.id)
    if name and not admission.approval_objection(grant, name, person.now):
        return [Offer(Action.APPROVE, "Approve", grant.id), reject]
    return [reject]


def due_words(run: Run) -> list[NextCommand]:
    """Return the attestations and the sign-off that a run asks for, from whoever may give them."""
    if run.links or run.abandoned:
        return []
    named = [way for way in _commands(next_commands.for_run(run)) if way.verb in ("attest", "signoff")]
    ended_early = run.closed and run.route in (Route.BLOCKED, Route.PARTIAL)  # A resume would ask again.
    owed = (one for one in run.closeout.open_obligations if one.is_revocation or not ended_early)
    reached = [NextCommand("attest", (run.id, one.id)) for one in owed if run.has_reached(one.cell)]
    own = (way for way in (*reached, *named) if way.arguments[0] == run.id)
    return list({(way.verb, way.arguments[:2]): way for way in own}.values())


def for_word(run: Run, word: NextCommand, by: str) -> Offer | None:
    """Return the button for one of the `due_words`, if this person's would count."""
    if word.verb == "signoff":
        text = "The result of this change, as the report shows it. You neither ran it nor asked for it."
        question = Question(text, "What you checked", required=False, heading="You vouch for this")
        offer = Offer(Action.SIGN_OFF, "Sign off", run.id, question=question)
        return offer if admission.may_sign_off(run, by) else None
    name = word.arguments[1]
    if not admission.may_attest(run, name, by):
        return None
    obligation = run.closeout.obligations.get(name)
    asked = word.arguments[-1].capitalize() if "--reason" in word.arguments else "What you did or saw"
    required = not admission.may_attest(run, name, by, reason="")
    text, heading = (obligation.text, "You attest to this") if obligation else (outcome.reason(run), "You accept this")
    question = Question(visible(text), asked, required, heading=heading)
    return Offer(Action.ATTEST, f"{'Attest to' if obligation else 'Accept'} {name}", run.id, name, question=question)


def for_words(run: Run, person: Person) -> list[Offer]:
    """Return the attestations and the sign-off that this person can give."""
    name = person.name_under(run.opened.requirement)
    return [offer for word in due_words(run) if name and (offer := for_word(run, word, name))]


def to_pause(run: Run) -> list[Offer]:
    """Return Pause, unless the last step has started."""
    holds_one_back = admission.can_pause(run) and len(run.started) < len(run.steps) and not run.paused
    return [Offer(Action.PAUSE, "Pause", run.id)] if holds_one_back else []


def to_ask_again(run: Run, label: str, name: str = "") -> Offer:
    """Return the button that pauses a run, ends its request, and starts or resumes it."""
    return Offer(Action.ASK_AGAIN, label, run.id, name, then=Action.RESUME if outcome.progress(run) else Action.RUN_ALL)


def to_go_on(home: Home, chain: Chain, person: Person, *, is_edited: bool) -> list[Offer]:
    """Return Resume, Roll back and Close for a chain on which nobody is at work, in the core's order.

    `is_edited` says that an applied step's rollback cell is saved with another text. Then, or after a rollback has
    failed, a usable correction comes before the plain rollback, which would run the old cells.
    With none saved, the amended one is still offered, since the page may hold one and a click saves first.
    """
    head = chain.head
    ways = next_commands.for_run(chain.shown)
    if outcome.unresolved(head):
        ways += next_commands.to_resolve(head)
    elif outcome.can_roll_back(head):
        ways.append(NextCommand("rollback", (head.root,)))
    own = [way for way in _commands(ways) if way.arguments[:1] == (head.root,)]
    again = next((way for way in own if way.verb == "rollback"), None)
    has_failed = any(run.undoes and run.failure for run in (head, chain.shown))
    may_amend = has_failed or is_edited or any("--amend" in way.arguments for way in own)
    link = linked.LinkedStart(home, head, amend=True)
    is_corrected = bool(again) and may_amend and linked.has_corrected_rollback(link)
    if again and has_failed and is_corrected:
        own.insert(0, again.with_arguments("--amend"))
    elif again and is_edited and is_corrected:
        own.insert(own.index(again), again.with_arguments("--amend"))
    found = []
    for offer in filter(None, (_for_command(way, head, person) for way in own)):
        if not offer.amend:
            found.append(offer)
            continue
        plain = replace(offer, amend=False)  # It works whatever has become of the file.
        if is_corrected:
            found += [replace(offer, label=f"{offer.label} {AS_CORRECTED}"), plain]
        else:
            found += [plain, replace(offer, label=f"{SAVE_AND_ROLL_BACK} {offer.name}".strip())]
    return list(dict.fromkeys(found))


def _commands(ways: list[WayOn]) -> Iterator[NextCommand]:
    return (way for way in ways if isinstance(way, NextCommand))


def _for_command(way: NextCommand, head: Run, person: Person) -> Offer | None:
    words = way.arguments
    if way.verb == "resume" and _can_resume(head):
        return Offer(Action.RESUME, "Resume", head.root)
    if way.verb == "rollback":
        step, amend = words[words.index("--step") + 1] if "--step" in words else "", "--amend" in words
        label = f"Roll back {step}".strip()
        return Offer(Action.ROLL_BACK, label, head.root, step, amend) if step or outcome.can_roll_back(head) else None
    if way.verb == "close" and admission.can_close(head, person.now):
        text = f"The change stays {outcome.disposition(head)}, and its locks are released. It cannot be resumed after."
        return Offer(Action.CLOSE, "Close", head.id, question=Question(text, "Why it stays as it is"))
    return None


def _can_resume(head: Run) -> bool:
    try:
        linked.require_resumable(head)
    except Refused:
        return False
    return True


def to_note(run: Run) -> Offer:
    """Return the button for a note on this run's record."""
    return Offer(Action.NOTE, "Note", run.id, question=Question("A note stays on the run's record.", "Note"))
