"""The inbox: the requests and runs of one ledger that wait for a person."""

import contextlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import msgspec

from nbgate.core.errors import Altered, BadInput, RuleBroken
from nbgate.core.model.records import Route
from nbgate.core.run.grants import Grant, RequestStatus, request_key
from nbgate.core.run.machine import Run
from nbgate.core.wording import NextCommand
from nbgate.runs import lifecycle, requests
from nbgate.runs.home import Home
from nbgate.server import chains, settings
from nbgate.server.panel import awaited, corrections, offers
from nbgate.server.panel.offers import Offer
from nbgate.server.panel.person import Person
from nbgate.server.panel.surroundings import Surroundings, surroundings
from nbgate.server.place import Place
from nbgate.views import parts
from nbgate.views.report import status_card
from nbgate.views.request import scope
from nbgate_widgets.card import Block, Facts, Section, Text, Tone, visible
from nbgate_widgets.html import to_html

RECENT_RUNS = 200


class Entry(msgspec.Struct, kw_only=True):
    """One request, or one run."""

    id: str
    title: str
    about: str
    who: str
    since: datetime
    risk: Text
    ticket: str
    emergency: str
    awaited: list[str]
    own_part: Text | None  # Such as "You have signed".
    offers: list[Offer]


class Inbox(msgspec.Struct, kw_only=True):
    """All that the inbox shows."""

    open: list[Entry] = []
    approved: list[Entry] = []
    runs: list[Entry] = []
    remark: str = ""
    has_ledger: bool
    below: list[str]  # The folders just below, as Jupyter names them, whose policies name another ledger.
    surroundings: Surroundings


def of_place(place: Place) -> Inbox:
    """Draw the inbox of the ledger that is found from a notebook or a folder. Raises NbgateError."""
    home, exists = place.home, place.home.has_ledger
    person = Person(settings.said(place).key, home.ledger.now() if exists else datetime.now(UTC))
    folders = (path.parent for path in home.other_ledgers_below())
    below = [str(one.relative_to(place.root)) for one in folders if one.is_relative_to(place.root)]
    inbox = Inbox(has_ledger=exists, below=below, surroundings=surroundings(place, person))
    if not exists:
        inbox.remark = "There is no ledger here, so this says nothing of your team's requests."
        return inbox
    grants = [grant for one in home.ledger.open_requests() if (grant := requests.read_unless_damaged(home, one))]
    inbox.open = [_request(one, person) for one in grants if one.status(person.now) is RequestStatus.OPEN]
    inbox.approved = [_request(one, person) for one in grants if one.status(person.now) is RequestStatus.APPROVED]
    _warn_of_a_correction(place, inbox.open)
    inbox.open.sort(key=lambda entry: not entry.emergency)
    recent = home.ledger.recent_runs(RECENT_RUNS + 1)
    if len(recent) > RECENT_RUNS:
        inbox.remark = f"Of the runs that have ended, the last {RECENT_RUNS} are searched. nbgate register lists all."
    inbox.runs = _runs(home, [*recent[:RECENT_RUNS], *home.ledger.leased_runs()], person)
    return inbox


def _warn_of_a_correction(place: Place, entries: list[Entry]) -> None:
    """Take Approve from the current notebook's own request, if a saved correction holds its step back."""
    if not (entries and place.kernel.run and place.home.ledger.event_count([place.kernel.run])):
        return
    with contextlib.suppress(Altered, BadInput, RuleBroken), chains.reading(place.home) as reader:
        run = reader.run(place.kernel.run)
        entry = next((one for one in entries if run.grant and one.id == run.grant.id), None)
        if entry and not run.stop and (edit := corrections.of_run(place, run, stalled=False)).holds_back:
            entry.awaited = [visible(edit.text)]
            entry.offers = [one for one in entry.offers if one.action is not offers.Action.APPROVE]


def _request(grant: Grant, person: Person) -> Entry:
    request, name = grant.request, person.name_under(grant.request.requirement)
    own, names = None, grant.names(name) if name else frozenset()
    if any(names & grant.names(one.by) for one in grant.approvals):
        own = Text("You have signed" if request.requirement.signed else "You have approved", Tone.GOOD)
    elif names & grant.requesters:
        own = Text("You asked for this")
    elif grant.approval is None:
        own = Text("You have not signed" if request.requirement.signed else "You have not approved")
    if grant.approval:
        spending = " A run is spending it." if grant.claimed_by else ""
        stands = f"{awaited.tally(grant)}, by {' and '.join(one.by for one in grant.approvals)}.{spending}"
    else:
        stands = awaited.for_request(grant, person.now)
    behalf = f", for {request.brief.on_behalf_of}" if request.brief.on_behalf_of else ""
    return Entry(
        id=grant.id,
        title=visible(parts.title(request.brief)),
        about=visible(scope(request)),
        who=visible(request.requester + behalf),
        since=request.filed,
        risk=parts.risk(request.brief),
        ticket=visible(request.brief.ticket),
        emergency=visible(request.brief.emergency),
        awaited=[visible(stands)],
        own_part=own,
        offers=offers.for_request(grant, person),
    )


@dataclass(frozen=True)
class _Quiet:
    """A run that waited for nobody when its journal had so many events."""

    events: int
    attempt_at: str
    is_for_good: bool


_quiet: dict[tuple[str, str], _Quiet] = {}  # By ledger and run. Most runs are read only once.


def _runs(home: Home, newest_first: list[str], person: Person) -> list[Entry]:
    """Return the runs that wait for a word. Of the attempts at one change that have only asked, the last counts."""
    entries, attempts = [], set()
    with chains.reading(home) as reader:
        for run_id in dict.fromkeys(newest_first):
            known = _quiet.get((home.ledger.id, run_id))
            events = known.events if known and known.is_for_good else home.ledger.event_count([run_id])
            if known and known.events == events:
                attempts.add(known.attempt_at)
                continue
            try:
                run = reader.run(run_id)
            except (Altered, BadInput, RuleBroken):
                continue  # A damaged run does not hide the others.
            attempt_at, words = request_key(run.brief, "", run.brief.parent), _awaited_words(run)
            if not words:
                is_for_good = run.route is Route.DONE or bool(run.links or run.abandoned)
                _quiet[home.ledger.id, run_id] = _Quiet(events, attempt_at, is_for_good)
            elif run.started or run.closed or not run.stop or attempt_at not in attempts:
                entries.append(_run(run, words, person))
            attempts.add(attempt_at)
    return entries


def _awaited_words(run: Run) -> list[NextCommand]:
    """Return the words for which a run waits. After a failure, accepting it is for whoever deals with that."""
    if run.route in (Route.BLOCKED, Route.PARTIAL, Route.DONE):
        return []
    optional = [(one.id,) for one in run.closeout.open_obligations if not one.required]
    return [word for word in offers.due_words(run) if word.arguments[1:2] not in optional]


def _run(run: Run, words: list[NextCommand], person: Person) -> Entry:
    name = person.name_under(run.opened.requirement)
    return Entry(
        id=run.id,
        title=visible(parts.title(run.brief)),
        about=f"run {run.id}, {parts.disposition(run)}",
        who=visible(run.opened.operator),
        since=run.stopped_at or run.last_at,
        risk=parts.risk(run.brief),
        ticket=visible(run.brief.ticket),
        emergency=visible(run.brief.emergency),
        awaited=[visible(awaited.for_word(run, word, person.now)) for word in words],
        own_part=None,
        offers=[offer for word in words if name and (offer := offers.for_word(run, word, name))],
    )


class ToRead(msgspec.Struct):
    """Names a run."""

    run: str


def report(place: Place, arguments: ToRead) -> str:
    """Return a run's report as HTML, for a dialog. Raises NbgateError.

    Its open items come first. It has no row for what comes next, since the buttons stand in for that.
    """
    card = status_card(lifecycle.find(place.home.existing(), arguments.run).state, place.wording)
    blocks: list[Block] = []
    for block in card.blocks:
        if isinstance(block, Section) and block.title.startswith("Open items"):
            blocks.insert(0, replace(block, tone=Tone.WARN))
        elif isinstance(block, Facts):
            blocks.append(replace(block, rows=tuple(row for row in block.rows if row[0] != "Next")))
        else:
            blocks.append(block)
    return to_html(replace(card, blocks=tuple(blocks)))
