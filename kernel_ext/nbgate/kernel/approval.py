"""From a step that wants to run to a live grant that still matches the world, or to a refusal."""

from collections.abc import Sequence

from msgspec.structs import replace

from nbgate.core.errors import Reason, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import DRIFT, Kind, Notice, Reading, Request
from nbgate.core.policy import windows
from nbgate.core.run import compare, mismatch, next_commands
from nbgate.core.run.grants import DENIED, Grant, RequestStatus
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import Step
from nbgate.core.values.diff import describe
from nbgate.kernel import investigation, lists, probes, products, proposals
from nbgate.kernel.session import Session, Waiting
from nbgate.kernel.survey import Survey, survey
from nbgate.kernel.waiting import Woken, still_open, wait
from nbgate.runs import control, requests
from nbgate.runs.journals import RequestJournal
from nbgate.views.cells import covered_card
from nbgate.views.outputs import error_output
from nbgate.views.request import request_card


class Approval:
    """The approval of the step whose turn it is."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.ledger, self.screen = session.tools.home.ledger, session.tools.screen
        handoff = session.handoff
        self.plan_only = bool(handoff and handoff.plan_only)
        self.asks_anew = session.attended or bool(handoff and (handoff.ask_again or handoff.plan_only))
        self.deadline = session.deadline()
        self.rest: list[Step] = []  # The largest set that may be asked for.
        self.display_id = ""  # Of the card of the request in hand.

    @property
    def step(self) -> Step:
        return self.session.program.steps[len(self.session.run.started)]

    @property
    def own(self) -> list[Step]:
        """The part of that set which this cell runs."""
        return [step for step in self.rest if step.cell.number == self.step.cell.number]

    async def obtain(self) -> tuple[Grant, Survey]:
        """The grant, and the survey that was taken after it was given. Ends the cell otherwise."""
        self.session.require_locks(self.step.cell)
        self.require_open_hours()
        await investigation.findings(self.session)
        grant = await self.begin()
        while True:
            self.session.stop_if_paused()
            grant = self.session.journal.copy_request(grant.id)
            status = grant.status(self.ledger.now())
            if status in DENIED:
                self.show(grant)
                self.session.fail(ev.Cause.NOT_GRANTED, grant.explain(self.ledger.now()), self.step.cell)
            if status is RequestStatus.OPEN:
                grant = await self.await_decision(grant)
            elif status is RequestStatus.ENDED or grant.claimed_by not in ("", self.session.run.id):
                self.show(grant)
                grant = await self.ask(whole=_is_a_set(grant))
            else:
                self.show(grant)
                products.adopt(self.session, self.step, grant)
                expected = self.reference(grant)
                seen = await survey(self.session, self.step, again=True, conditions=grant.condition_cells)
                if pairs := await self.differences(grant, expected, seen):
                    grant = await self.drifted(grant, seen, pairs)
                elif self.plan_only:
                    raise Waiting(error_output("Planned", f"Request {grant.id} is approved. No step was run."))
                else:
                    return grant, seen

    async def begin(self) -> Grant:
        """The set that this run is spending, else the last request for the same thing, else a new one."""
        session, now = self.session, self.ledger.now()
        whole = not session.attended
        if held := session.run.held:
            grant = session.journal.copy_request(held.id)
            if not (session.attended and grant.status(now) is RequestStatus.EXPIRED):
                return grant
            lapse = Notice("The earlier grant lapsed", grant.explain(now))
            requests.end(session.journal, grant.id, ev.Ending.RELEASED)
            return await self.ask(whole=whole, notices=[lapse])
        self.rest = lists.next_set(session)
        latest = self.ledger.latest_request(proposals.key_for(session, self.step))
        if not latest:
            return await self.ask(whole=whole)
        grant = session.journal.request(latest).state
        status = grant.status(now)
        if status in DENIED and not self.asks_anew and not grant.claimed_by:
            return session.journal.copy_request(latest)
        # A request that was written past nbgate might show one thing and carry the key of another.
        shown = list(dict.fromkeys((group_of(step.id), step.code.source) for step in grant.request.steps))
        planned = list(dict.fromkeys((group_of(step.id), step.cell.cell.source.strip("\n")) for step in self.rest))
        fits = shown == planned or (session.attended and shown == planned[:1])
        fits &= grant.request.requirement == session.run.opened.requirement
        if session.run.opened.not_before:
            fits &= (grant.request.not_before or now) >= session.run.opened.not_before
        if not (grant.stands(now) and fits):
            return await self.ask(whole=whole)
        grant = session.journal.copy_request(latest)
        if status is RequestStatus.OPEN:
            # Nobody should be asked to approve what is already out of date.
            products.adopt(session, self.step, grant)
            seen = await survey(session, self.step, again=False)
            if pairs := await self.differences(grant, self.reference(grant), seen):
                requests.end(session.journal, latest, ev.Ending.REPLACED)
                notice = self.notice(f"Changed since request {latest}, which this one replaces", grant, pairs)
                return await self.ask(whole=_is_a_set(grant), seen=seen, notices=[notice])
        return grant

    async def ask(self, *, whole: bool, seen: Survey | None = None, notices: Sequence[Notice] = ()) -> Grant:
        """For the `whole` set, or for this cell alone."""
        self.session.require_locks(self.step.cell)
        surveyed, self.rest = self.step, lists.next_set(self.session)
        if products.forget_filed(self.session, self.step) or self.step is not surveyed:
            seen = None
        steps = self.rest if whole else self.own
        seen = seen or await survey(self.session, self.step, again=False)
        self.display_id = ""
        request = await proposals.draw_up(self.session, steps, seen, notices)
        if not notices and not self.session.run.started:
            request = replace(request, notices=(*self.near_miss(request), *request.notices))
        run, journal = self.session.run, self.session.journal
        if request.conditional and compare.moved(run.last_seen, seen.snapshots):
            void = Notice("The automatic rollback is void", "The state has changed since the step failed.")
            request = replace(request, notices=(void, *request.notices), conditional=False)
        with self.session.refusals_end_the_run(self.step.cell):
            grant = requests.file(journal, request)
        products.adopt(self.session, self.step, grant)
        if request.conditional and run.opened.conditional:
            requests.carry_out(journal.home, grant.id, run.opened.conditional)
        return grant

    def require_open_hours(self) -> None:
        """Planning is allowed at any time. A run that cannot start now does not ask anyone to hurry."""
        run = self.session.run
        with self.session.refusals_end_the_run(self.step.cell):
            if not self.plan_only:
                control.require_thawed(self.session.tools.home)
            closed = windows.objection(run.opened.requirement, self.ledger.now())
            if closed and not (self.plan_only or run.opened.conditional):
                raise Refused(closed, next_commands.plan_instead(run), code=Reason.OUTSIDE_WINDOW)

    def near_miss(self, request: Request) -> list[Notice]:
        """Someone who has just approved this runbook will want to know why it is asking again."""
        tools = self.session.tools
        for other in self.ledger.recent_requests(request.brief.runbook, 5):
            grant = RequestJournal(tools.home, other).state
            unspent = grant.status(self.ledger.now()) is RequestStatus.APPROVED and not grant.claimed_by
            if unspent and grant.request.brief.kind is request.brief.kind and grant.request.key != request.key:
                return [mismatch.of_requests(grant.request, request, tools.guard.rules)]
        return []

    async def await_decision(self, grant: Grant) -> Grant:
        offer = len(self.rest) if len(grant.request.steps) < len(self.rest) else 0
        woken, self.display_id = await wait(self.session, grant, 0 if self.plan_only else self.deadline, offer)
        if woken is Woken.WANTS_SET:
            requests.end(self.session.journal, grant.id, ev.Ending.REPLACED)
            self.show(self.session.journal.copy_request(grant.id))
            warnings = [notice for notice in grant.request.notices if notice.warning]
            return await self.ask(whole=True, notices=warnings)
        if woken is not Woken.DECIDED:
            self.session.stop_if_paused()
            raise still_open(self.session, grant, f"Step {self.step.id}")
        return grant

    def show(self, grant: Grant) -> None:
        """The static card, in the place of the one that asked."""
        run = self.session.run
        if grant is not run.held or grant.status(self.ledger.now()) is not RequestStatus.APPROVED:
            card = request_card(grant, self.ledger.now(), folded=True)
        elif run.started[-1].outline.cell != self.step.cell.number:
            card = covered_card(grant, group_of(self.step.id))
        else:
            return
        if self.display_id:
            self.screen.update(self.display_id, card)
        else:
            self.display_id = self.screen.show(card)

    def reference(self, grant: Grant) -> list[Reading]:
        """The core's reference, and for a later step of a set what planned cells have made known since."""
        session = self.session
        expected = list(session.run.reference(grant))
        if grant is session.run.held:
            late = grant.request.steps[session.run.spent].late
            expected += [session.pinned[one.name] for one in late if one.name in session.pinned]
            expected += [session.previews[c.number] for c in self.step.previews if c.number in session.previews]
        return expected

    async def differences(self, grant: Grant, expected: Sequence[Reading], seen: Survey) -> list[compare.Pair]:
        pairs = compare.moved(expected, seen.readings)
        if not grant.claimed_by and not self.session.run.undoes:
            # Better not to start a set than to stop halfway through it.
            pairs += await self.later_differences(grant, expected)
        return pairs

    async def later_differences(self, grant: Grant, compared: Sequence[Reading]) -> list[compare.Pair]:
        session, inputs = self.session, self.session.tools.inputs
        bound: dict[Reading, None] = {}
        pairs = []
        for proposal in grant.request.steps[1:]:
            each = session.plan.declared[group_of(proposal.id)].cell.header.each  # Its list is compared instead.
            own = (one for one in proposal.readings if (one.kind, one.name) != (Kind.VARIABLE, each))
            bound |= dict.fromkeys(one for one in own if one.kind is not Kind.PREVIEW and one not in compared)
            if step := session.plan.steps.get(proposal.id):
                now = [(await probes.preview(session, cell, aside=True)).reading for cell in step.previews]
                pairs += compare.moved([one for one in proposal.readings if one.kind is Kind.PREVIEW], now)
        session.restorer.set_item(self.step.cell)
        now = [inputs.file(one.name) if one.kind is Kind.FILE else inputs.variable(one.name) for one in bound]
        return [*compare.moved(bound, now), *pairs]

    def notice(self, title: str, grant: Grant, pairs: Sequence[compare.Pair]) -> Notice:
        tools = self.session.tools
        approved = grant.request.steps[self.session.run.spent]
        now = tools.inputs.shell_lines(tools.inputs.reach(self.step.cell.body), [one.name for one in approved.late])
        lines = mismatch.of_lines(approved.shell, now, tools.guard.rules)
        lines += mismatch.of_scripts(pairs, tools.home.vault.shown, tools.guard.rules)
        variables = [old.name for old, _ in pairs if old.kind is Kind.VARIABLE]
        if variables and not grant.claimed_by and grant.request.run != self.session.run.id:
            lines.append(
                f"If {', '.join(variables)} differs in every kernel, as a timestamp does, it will drift for "
                "ever. Make it a parameter, or compute it in the step."
            )
        return Notice(title, "\n".join(lines), describe(compare.changes(pairs, tools.home.vault.shown)))

    async def drifted(self, grant: Grant, seen: Survey, pairs: Sequence[compare.Pair]) -> Grant:
        journal = self.session.journal
        notice = self.notice(DRIFT, grant, pairs)
        with self.ledger.transaction():
            if journal.copy_request(grant.id).claimed_by in ("", journal.id):
                journal.record(ev.Drifted(grant.id, notice.diff))
            requests.end(journal, grant.id, ev.Ending.DRIFTED)
        self.show(journal.copy_request(grant.id))
        return await self.ask(whole=_is_a_set(grant), seen=seen, notices=[notice])


def _is_a_set(grant: Grant) -> bool:
    return grant.request.steps[0].code.cell != grant.request.steps[-1].code.cell
