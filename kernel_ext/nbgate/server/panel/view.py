"""All that the run panel shows of one notebook."""

import contextlib
from datetime import UTC, datetime

import msgspec

from nbgate.core.errors import BadInput, Reason
from nbgate.core.model.records import Route
from nbgate.core.run import next_commands, outcome
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import group_of
from nbgate.core.wording import NextCommand, WayOn
from nbgate.runs import requests, seals
from nbgate.server import chains, settings
from nbgate.server.chains import Chain
from nbgate.server.documents import saved_record
from nbgate.server.panel import awaited, corrections, late_settings, offers, rollbacks, situation, steps
from nbgate.server.panel.offers import Action, Offer
from nbgate.server.panel.person import Person
from nbgate.server.panel.situation import Situation
from nbgate.server.panel.surroundings import Notice, Surroundings, surroundings
from nbgate.server.place import Place
from nbgate.views import parts
from nbgate_widgets.card import Tone, visible

_MOST_NOTES, _MOST_AWAITED = 5, 8
_STARTS_A_RUN = (Action.RUN_ALL, Action.RESUME, Action.ROLL_BACK)
_SETS = (Action.SET_KEY, Action.SET_TICKET)
_LEADS_ON = (*_STARTS_A_RUN, *_SETS, Action.APPROVE, Action.ATTEST, Action.SIGN_OFF, Action.ASK_AGAIN)
_HAS_A_BUTTON = ("run", "resume", "rollback", "close", "approve", "attest", "signoff", "status", "unfreeze")


class View(msgspec.Struct, kw_only=True):
    """The panel, from the top down."""

    title: str = ""
    run: str = ""
    needed_by: str = ""  # The chain, while it is at work or waits for someone. The panel opens once for each.
    headline: str = ""
    detail: str = ""
    tone: Tone = Tone.PLAIN
    notices: list[Notice] = []
    first: Offer | None = None  # The one thing to do next.
    others: list[Offer] = []
    details: Offer | None = None  # A rollback's card or report, which no cell of the page shows.
    steps: "list[steps.Step]" = []
    awaited: list[str] = []
    notes: list[str] = []
    surroundings: Surroundings

    def say(self, now: Situation) -> None:
        self.headline, self.tone = visible(now.headline), now.tone
        self.detail = visible(now.detail.strip())

    def offer(self, leading: list[Offer], others: list[Offer]) -> None:
        """Set the buttons. The first of the `leading` ones that takes the run further stands out."""
        self.first = next((one for one in leading if one.action in _LEADS_ON), None)
        self.others = [one for one in dict.fromkeys([*leading, *others]) if one != self.first]


def of_notebook(place: Place, *, busy: bool) -> View:
    """Draw the panel. `busy` says that the page has seen its kernel at work. Raises NbgateError."""
    home, busy = place.home, busy or late_settings.runs_a_cell(place.kernel)
    person = Person(settings.said(place).key, home.ledger.now() if home.has_ledger else datetime.now(UTC))
    view = View(surroundings=surroundings(place, person))
    with chains.reading(home) as reader:
        if chain := chains.of_notebook(place, reader):
            _Drawing(view, place, person, chain, busy).draw()
        elif busy:
            view.say(situation.STARTING)
        elif elsewhere := _run_elsewhere(place):
            view.say(elsewhere)
            view.offer([], _startable([offers.RUN_AGAIN], view))
        else:
            view.say(situation.NO_RUN)
            view.offer(_startable([offers.RUN_ALL], view), [])
        told, runs = settings.as_told(place), chain.runs if chain else ()
        refusal = situation.refused_start(place.kernel.cell, runs, told.ticket_set if told.ticket else 0)
        if refusal and not busy:
            ticket = [offers.SET_TICKET] if refusal.wants_a_ticket else []
            _tell_of(refusal, view, [*ticket, *_startable([offers.RUN_ALL], view)])
        elif situation.waits_at_the_form(place.kernel):
            _tell_of(situation.AT_THE_FORM, view, [])
    return view


def _run_elsewhere(place: Place) -> Situation | None:
    with contextlib.suppress(BadInput):  # The banner says that the file cannot be read.
        if (record := saved_record.read(place.home, place.path)).run:
            is_known = place.home.has_ledger and place.home.ledger.event_count([record.run]) > 0
            return situation.run_elsewhere(record.run, is_sealed=record.events > 0, is_in_the_ledger=is_known)
    return None


def _tell_of(start: Situation, view: View, leading: list[Offer]) -> None:
    """Lead with a Run All that has opened no run, unless an earlier change still needs a person."""
    if view.needed_by:
        view.notices.insert(0, Notice(visible(f"{start.headline}. {start.detail}"), start.tone))
    else:
        view.say(start)
        view.needed_by = start.headline if leading else ""  # A refusal's advice may point here.
        view.offer(leading, [one for one in view.others if one.action is not Action.RUN_ALL])


def _startable(wanted: list[Offer], view: View) -> list[Offer]:
    """Leave out what would open a run only to be refused, under a freeze or for want of a key."""
    around = view.surroundings
    if not (around.freeze or around.lacks_a_key):
        return wanted
    rest = [one for one in wanted if one.action not in _STARTS_A_RUN]
    return [offers.SET_KEY, *rest] if around.lacks_a_key and rest != wanted else rest


class _Drawing:
    """Fills in the view of a notebook that has had a run."""

    def __init__(self, view: View, place: Place, person: Person, chain: Chain, busy: bool) -> None:
        self._view, self._place, self._person, self._chain, self._busy = view, place, person, chain, busy
        self._home, self._run = place.home, place.client.with_its_request(chain.shown)
        self._stalled = chain.live is not None and chain.live.id == place.kernel.run and not busy
        self._asked = self._open_requests()
        self._decisions = [offer for grant in self._asked[:1] for offer in offers.for_request(grant, person)]
        self._speaker = chain.head if self._run.closed else self._run  # Whom an attestation is given to.
        self._words = offers.for_words(self._speaker, person)
        self._note = [offers.to_note(self._run)]

    def _open_requests(self) -> list[Grant]:
        """Return the requests that the run waits on. One that blocks the kernel comes first."""
        run = self._run
        planned = None if run.closed or run.paused else run.grant
        filed = filter(None, (self._by_hand(), planned))
        unspent = (one for one in filed if not (one.claimed_by or one.ending or one.denial))
        grants = (requests.find(self._home, one.id) for one in unspent)
        return [one for one in grants if one.status(self._person.now) is RequestStatus.OPEN]

    def _by_hand(self) -> Grant | None:
        """Return the request that a cell outside the plan awaits. It is of the kernel's run, even after a rollback."""
        kernel, run = self._place.kernel, self._run
        own = next((one for one in self._chain.runs if one.id == kernel.run), run)
        grant = own.grants.get(kernel.awaited) if self._busy else None
        if not (grant and grant.request.deviation):
            return None
        is_overtaken = self._chain.live and run.undoes and grant.request.filed < run.opened_at
        return None if is_overtaken else grant

    def draw(self) -> None:
        view, chain, run, now = self._view, self._chain, self._run, self._person.now
        view.title, view.run = visible(parts.title(run.brief)), run.id
        view.steps = steps.of_chain(chain, seals.stored_plan(self._home, run), stalled=self._stalled)
        notes = [note for one in chain.runs for note in one.notes]
        view.notes = [visible(f"{note.by}: {note.text}") for note in notes[-_MOST_NOTES:]]
        due = offers.due_words(self._speaker)
        if self._speaker.closed and self._speaker.route in (Route.BLOCKED, Route.PARTIAL):
            due = []  # There an attestation is one way on among others, and nobody waits for it.
        view.awaited = [visible(awaited.for_request(grant, now)) for grant in self._asked[:1]]
        view.awaited += [visible(awaited.for_word(self._speaker, word, now)) for word in due[:_MOST_AWAITED]]
        rollback = rollbacks.unopened(self._home, run.root, chain.runs[-1].id)
        if rollback and rollback.result is None:
            view.say(situation.STARTING_ROLLBACK)
        elif chain.live:
            self._at_work(chain.live)
        else:
            self._stopped()
        if rollback and rollback.result and not chain.head.abandoned:
            text = "\n".join([rollback.result.reason, *(f"Next: {way}" for way in rollback.result.ways_on)])
            view.notices.append(Notice(visible(f"The rollback did not start. {text}"), Tone.BAD))
        if run.undoes and self._asked and not self._asked[0].request.deviation:
            view.details = Offer(Action.SHOW_CARD, "Show the request", self._asked[0].id)
        elif run.undoes and run.stop:
            view.details = Offer(Action.SHOW_REPORT, "Show the report", run.id)
        self._add_notices()
        waits = not run.closed or run.route in (Route.NEEDS_REVIEW, Route.NEEDS_VERIFICATION)
        view.needed_by = run.root if outcome.unresolved(chain.head) or (waits and not run.abandoned) else ""

    def _at_work(self, run: Run) -> None:
        stalled = self._stalled
        edit = (
            corrections.of_rollback(self._place, run, self._chain.head)
            if run.undoes
            else corrections.of_run(self._place, run, stalled=stalled)
        )
        if edit.is_resumable:
            self._view.say(situation.CORRECTED)
            resume = Offer(Action.RESUME, "Resume", run.root)
            self._view.offer(_startable([resume], self._view), [*self._words, *offers.to_pause(run), *self._note])
            return
        if edit.holds_back and not (run.current or run.paused or any(one.request.deviation for one in self._asked)):
            self._held_back(run, edit)
            return
        if self._asked:
            self._view.say(situation.asking(self._asked[0], stalled=stalled))
        else:
            self._view.say(situation.at_work(run, stalled=stalled))
        goes_on = stalled and not (self._view.surroundings.freeze or (run.paused and not run.current))
        run_all = [offers.RUN_ALL] if goes_on else []
        holding = [one.id for one in outcome.holding_obligations(run)]
        notices, again = late_settings.of_run(self._place, run, self._person)
        about_tickets, other_ticket = late_settings.of_another_ticket(self._place, run)
        self._view.notices += [*edit.notices, *notices, *about_tickets]
        if self._view.surroundings.freeze or self._view.surroundings.lacks_a_key:
            again, other_ticket = [], []
        decisions, demoted = ([], self._decisions) if run.undoes and edit.text else (self._decisions, [])
        leading = [*(one for one in self._words if one.name in holding), *again, *run_all, *decisions]
        needs_a_key = (self._asked or holding) and not self._person.name_under(run.opened.requirement)
        key = [offers.SET_KEY] if needs_a_key else []
        self._view.offer(leading, [*demoted, *self._words, *key, *other_ticket, *offers.to_pause(run), *self._note])

    def _held_back(self, run: Run, edit: corrections.Correction) -> None:
        """Offer no Approve, since the step would not run under it."""
        view = self._view
        view.say(Situation("The runbook was corrected", edit.text, Tone.WARN))
        view.awaited = []
        can_start = edit.can_ask_again and not (view.surroundings.freeze or view.surroundings.lacks_a_key)
        again = offers.RUN_ALL if self._stalled else offers.to_ask_again(run, "Ask again as corrected", "correction")
        rejections = [one for one in self._decisions if one.action is not Action.APPROVE]
        view.offer([again] if can_start else [], [*rejections, *self._words, *offers.to_pause(run), *self._note])

    def _stopped(self) -> None:
        view, head, run = self._view, self._chain.head, self._run
        if self._asked and self._asked[0].request.deviation:
            view.say(situation.asking(self._asked[0]))
            view.offer(self._decisions, self._note)
            return
        view.say(situation.stopped(run, head, self._person.now))
        undoable = [*outcome.applied(head), *(name for name, one in outcome.progress(head).items() if one.is_in_doubt)]
        edited = corrections.edited_rollback(self._place, head, map(group_of, undoable))
        ways = offers.to_go_on(self._home, self._chain, self._person, is_edited=bool(edited))
        if edited and any(one.action is Action.ROLL_BACK for one in ways):
            view.notices += corrections.of_unusable_rollback(self._place, head, edited)
        if accept := next((one for one in self._words if one.name and one.name == head.closeout.strayed), None):
            text = f"First put that change back. If it is someone else's and may stay, choose {accept.label}."
            view.notices.append(Notice(visible(text), Tone.WARN))
        again = [] if self._busy else [offers.RUN_ALL]
        if outcome.unresolved(head) or (run.undoes and not run.closed):
            leading, others = ways, self._words
        elif head.route in (Route.NEEDS_REVIEW, Route.NEEDS_VERIFICATION) and not head.abandoned:
            is_corrected = head.undoes and any(one.label.endswith(offers.AS_CORRECTED) for one in ways)
            leading, others = (ways, self._words) if is_corrected else (self._words, ways)
        elif outcome.progress(head) or head.route is Route.DONE:
            leading, others = [], [*self._words, *ways, *(offers.RUN_AGAIN for _ in again)]
        else:
            leading, others = again, self._words
        if self._busy and any(one.action is Action.RESUME for one in ways):  # It would queue behind that cell.
            view.notices.append(Notice("A cell is still running. Resume is offered once it has ended.", Tone.PLAIN))
            leading, others = [], [one for one in (*leading, *others) if one.action is not Action.RESUME]
        others = [one for one in _startable(others, view) if one is not offers.SET_KEY]
        view.offer(_startable(leading, view), [*self._decisions, *others, *self._note])
        for offer in (one for one in view.others if one.label.startswith(offers.SAVE_AND_ROLL_BACK)):
            if step := group_of(offer.name or (head.current.id if head.current else "")):
                text = (
                    f"No usable correction is saved. If the rollback is wrong, edit the cell `%%rollback {step}`, and "
                    f"choose {offer.label}. Otherwise the same cells run again."
                )
                view.notices.append(Notice(visible(text), Tone.PLAIN))

    def _add_notices(self) -> None:
        run, notices = self._run, self._view.notices
        if run.brief.emergency and not run.closeout.signoff:
            notices.append(Notice(visible(f"Emergency: {run.brief.emergency}"), Tone.WARN))
        if run.opened.amendment:
            notices.append(Notice("This run carries your correction of the runbook, as an amendment.", Tone.PLAIN))
        if run.failure and not run.abandoned:
            if run.failure.code == Reason.FROZEN and not self._view.surroundings.freeze:
                notices.append(Notice("That freeze has been lifted since.", Tone.PLAIN))
            ways = next_commands.for_run(run)
            advice = (way for way in ways if not self._has_a_button(way))
            notices += [Notice(visible(f"Next: {text}"), Tone.PLAIN) for text in self._place.wording.texts(advice)]

    def _has_a_button(self, way: WayOn) -> bool:
        """Tell whether the panel stands in for a way on. It has no button for a chain whose lock is in the way."""
        if not (isinstance(way, NextCommand) and way.verb in _HAS_A_BUTTON):
            return False
        named = [word for word in way.arguments[:1] if word.startswith("R-")]
        return set(named) <= {run.id for run in self._chain.runs}
