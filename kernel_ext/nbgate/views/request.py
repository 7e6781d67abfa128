"""The approval card."""

from dataclasses import replace
from datetime import datetime

from nbgate.core.model.events import Frozen
from nbgate.core.model.records import Notice, Request, Requirement, RunKind
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.runbook.items import group_of
from nbgate.core.times import show_duration, show_moment
from nbgate.core.values.text import count, excerpt
from nbgate.views import notices, parts, steps
from nbgate.views.policy import demanded
from nbgate.views.printed import output_block
from nbgate_widgets.card import Block, Card, Section, Text, Tone, at_rest, facts, unhighlighted

_FEW_CHARACTERS = 120  # So short a state stays in view.
_OBSERVED_CELLS = 8
_OBSERVED_LINES = 12
_OBSERVED_CHARS = 1500
_BOOKKEEPING = ("Non-goals", "Sources", "Secrets", "Authority")  # Of the contract's rows.
_NOT_ATOMIC = "A set is not atomic: if a step fails, those before it stay applied and the rest do not run."
_ON_FAILURE = (
    "Approving also gives a separate, conditional grant: if a step fails, the rollbacks of all started steps run "
    "without asking again. It is void if the outcome is unknown, or anyone else has changed the state."
)
_TONES = {RequestStatus.OPEN: Tone.ASK, RequestStatus.APPROVED: Tone.GOOD, RequestStatus.ENDED: Tone.PLAIN}


def request_card(
    grant: Grant, now: datetime, *, folded: bool = False, frozen: Frozen | None = None, held_back: Notice | None = None
) -> Card:
    """Draw all that the approver decides on. Once the wait for it is over, `folded` tucks that under its outcome.

    `frozen` is the ledger's freeze, which `runs.control.frozen` gives. `runs.control.card` does both.
    `held_back` is why the step would not run, which only its own kernel knows.
    """
    request, status = grant.request, grant.status(now)
    title = f"{parts.title(request.brief)}: {scope(request)}"
    head = parts.freeze(frozen) if grant.stands(now) else []
    body = _body(request, live=status in (RequestStatus.OPEN, RequestStatus.APPROVED) or folded)
    if folded:  # Every run draws this, and few people open it.
        body = [Section(f"Request {request.id}, as it was shown", tuple(map(unhighlighted, body)), folded=True)]
    if status is not RequestStatus.OPEN:
        told = "" if status is RequestStatus.APPROVED else grant.explain(now)
        decision = facts(("Approved by", parts.approver(grant)), ("Status", told))
        badge = grant.ending.description if grant.ending and not grant.denial else status
        return Card(badge.upper(), title, _TONES.get(status, Tone.BAD), (*head, decision, *body))
    if grant.approvals:
        given = [Text(f"{n} of {q.describe()}", Tone.GOOD if n >= q.count else Tone.WARN) for q, n in grant.tally]
        body.append(facts(("Tally", [*given]), ("Approved by", parts.approver(grant)), short=("Tally",)))
    if held_back:
        head.append(Section(held_back.title, (Text(held_back.text),), Tone.WARN, leads=True))
    tone = Tone.WARN if head or warns(request) else Tone.ASK
    card = Card("HELD BACK" if held_back else "APPROVAL NEEDED", title, tone, (*head, *body))
    card = replace(card, without_buttons=_how_to_decide(request))
    return at_rest(card) if folded else card


def warns(request: Request) -> bool:
    """Tell whether a request needs more than the usual care: it has a warning, an emergency or no way back."""
    is_grave = bool(request.brief.emergency) or any(step.irreversible for step in request.steps)
    return is_grave or any(notice.warning for notice in request.notices)


def _how_to_decide(request: Request) -> str:
    return (
        f"This copy has no buttons, and is not kept up to date. If the request is still open, decide it in %nbgate "
        f"inbox, in a new cell, or with nbgate approve {request.id[:10]} in a terminal."
    )


def scope(request: Request) -> str:
    """Say in a few words what a request covers, such as "step 2 of 5, restart"."""
    first, last = request.steps[0], request.steps[-1]
    if request.brief.kind is RunKind.POLICY:
        return "the whole ledger"
    if request.deviation:
        return "a change outside the plan"
    if first is last:
        return f"step {first.number} of {request.total_steps}, {first.id}"
    if first.code.cell == last.code.cell:
        return f"step {group_of(first.id)}, for {len(request.steps)} items"
    order = " in reverse order" if request.brief.kind is RunKind.ROLLBACK else ""
    return f"steps {steps.numbers(request.steps)} of {request.total_steps}{order}, as one set"


def _body(request: Request, *, live: bool) -> list[Block]:
    """Draw the warnings, then what the change is for and what it does, and last the bookkeeping."""
    told = notices.sections(request.notices)
    warnings = [section for section in told if section.tone is Tone.WARN]
    state = parts.readings(one for one in request.snapshots if not one.target)
    is_short = state is not None and state.is_list and len(state.text) <= _FEW_CHARACTERS
    contract = parts.contract_rows(request.brief, request.requester)
    overview = facts(
        ("Target", parts.readings(one for one in request.snapshots if one.target)),
        *(row for row in contract if row[0] not in _BOOKKEEPING),
        ("State now", state),
        ("Not bound", _unbound_state(request)),
        ("Needs", demanded(request.requirement) if request.requirement != Requirement() else None),
        ("Not before", Text(show_moment(request.not_before), Tone.WARN) if request.not_before else None),
        folded=() if is_short else ("State now",),
        short=("Risk", "Asked by", "Emergency", "Ticket", "On behalf of", "Systems"),
    )
    signed = " (signed)" if request.asker else ""
    idle = show_duration(request.idle_ms / 1000)
    valid = f"Open until {show_moment(request.expires)}. The grant lapses after {idle} idle."
    about = facts(
        *(row for row in contract if row[0] in _BOOKKEEPING),
        ("Follows", f"run {request.brief.parent}" if request.brief.parent else ""),
        ("Request", request.id),
        ("Requester", f"{request.requester}{signed} on {request.host}, in {request.folder}"),
        ("Runbook", f"{request.brief.runbook}, fingerprint {request.brief.fingerprint[:16]}"),
        ("Valid", valid if live else None),
    )
    return [
        *warnings,
        overview,
        *_cautions(request),
        *(section for section in told if section.tone is not Tone.WARN),
        *([_observed_section(request)] if request.observed else []),
        *steps.sections(request),
        Section("This request", (about,), folded=True),
    ]


def _unbound_state(request: Request) -> list[Block]:
    """Name the snapshots in which no drift would be seen, since their values may be folded away."""
    loose = (one for one in request.snapshots if (one.volatile or one.unreadable) and not one.target)
    why = {False: "is volatile, and not compared", True: "cannot be read"}
    return [Text(f"Snapshot {one.name} {why[one.unreadable]}.", Tone.WARN) for one in loose]


def _cautions(request: Request) -> list[Block]:
    """Say what approving means beyond one step that can be undone. In a set, that step may be far down."""
    blocks: list[Block] = []
    if len(request.steps) > 1:
        blocks.append(Text(_NOT_ATOMIC, Tone.WARN))
        final = dict.fromkeys(group_of(one.id) for one in request.steps if one.irreversible)
        blocks += [Text(f"Step {name} cannot be undone.", Tone.BAD) for name in final]
    if request.on_failure:
        blocks.append(Text(_ON_FAILURE, Tone.WARN))
    return blocks


def _observed_section(request: Request) -> Section:
    """Draw what the `%%observe` cells found. Of many, it keeps those nearest to the step."""
    note = f"As of the filing, at {show_moment(request.filed)}. The grant does not bind this, and it may have changed."
    if earlier := request.observed[:-_OBSERVED_CELLS]:
        note += f" The run's notebook has {count(len(earlier), 'earlier cell')} too."
    rows: list[tuple[str, Block | None]] = []
    for one in request.observed[-_OBSERVED_CELLS:]:
        found = output_block(one.output, lines=_OBSERVED_LINES, chars=_OBSERVED_CHARS)
        rows += [(f"Cell {one.cell}", parts.source(excerpt(one.source, lines=4, chars=400))), ("Found", found)]
    return Section("Observed", (Text(note), facts(*rows)))
