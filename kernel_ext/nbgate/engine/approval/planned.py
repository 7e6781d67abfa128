"""The step whose turn it is, with the rest of its set, as the subject of an approval."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from nbgate.core.model import events as ev
from nbgate.core.model.records import Kind, Notice, Proposal, Reading, Request, ShellLine
from nbgate.core.run import compare, grants, mismatch
from nbgate.core.run.grants import DENIED, Grant, RequestStatus
from nbgate.core.run.machine import request_objection
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import Step
from nbgate.core.runbook.versions import Strict
from nbgate.engine import holding_back
from nbgate.engine.approval import input_notices, move_notices, proposals, sets
from nbgate.engine.approval.flow import Approvable
from nbgate.engine.checks import between_steps, investigation, readers, saved_plans, steadiness
from nbgate.engine.checks.survey import Survey, survey
from nbgate.engine.inputs.bindings import is_hole, is_variable
from nbgate.engine.inputs.companions import is_a_companion_s_file
from nbgate.engine.inputs.variables import BY_TYPE
from nbgate.engine.session import Session
from nbgate.runs import control, outputs, requests
from nbgate.runs.journals import RequestJournal
from nbgate.views.cells import covered_card
from nbgate.views.notices import REPLACES
from nbgate_widgets.card import Card

_NEAR_MISSES = 5  # How many of a runbook's last requests are searched for one.


def _digests(request: Request, steps: int) -> list[str]:
    """Return the digest of each thing that a request binds for its first so many steps."""
    readings = (*request.snapshots, *(one for step in request.steps[:steps] for one in step.readings))
    return [one.digest for one in readings if not one.volatile]


def _past_drift(earlier: Request) -> list[Notice]:
    """Tell a request's successor that it followed drift. The state has moved again, so its diff is out of date."""
    if not input_notices.voiding_drift(earlier):
        return []
    return [Notice.of_drift("an earlier grant was voided", "The state has moved again since.")]


def _as_the_set_starts(reading: Reading) -> Reading:
    """Return a reading that earlier steps of its set may change as one that must hold, since none has run yet."""
    is_a_value = reading.kind in (Kind.VARIABLE, Kind.CONTENTS) and not reading.advisory
    return replace(reading, volatile=False) if is_a_value else reading


def _is_newly_bound(old: Reading, new: Reading) -> bool:
    """Tell whether the first release bound a variable by its type, or in clear, where this one does not."""
    by_type = old.text.endswith(BY_TYPE) and not new.text.endswith(BY_TYPE)
    return old.kind is Kind.VARIABLE and (by_type or (new.is_private and not old.is_private and bool(old.blob)))


class PlannedSteps(Approvable):
    """Asks for the step's own cell if a person is there, and otherwise for as many steps as one set may hold."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._largest_set: list[Step] = []

    @property
    def step(self) -> Step:
        """The step whose turn it is. It becomes an item once its list has been read."""
        return self.session.program.steps[len(self.session.run.started)]

    @property
    def name(self) -> str:
        return f"Step {self.step.id}"

    async def first_request(self) -> Grant:
        """Return the set that this run is spending, else the last request for the same thing, else a new one."""
        session = self.session
        session.require_locks(self.step.cell)
        if not session.plan_only:  # Planning is allowed at any time.
            with session.refusals_end_the_run(self.step.cell):
                control.require_open_hours(session.home, session.run)
        await investigation.findings(session)
        if held := session.run.held:
            return await self._renewed(session.journal.copy_request(held.id))
        self._largest_set = sets.next_set(session)
        grant = await self._earlier_request() or await self._ask_after_drift()
        return grant or await self._ask(whole=not session.attended, notices=self._misfit())

    def _misfit(self) -> list[Notice]:
        """Say why an unspent grant for the same thing does not serve this run."""
        session, now = self.session, self.ledger.now()
        latest = proposals.latest_request(session, self.step)
        grant = session.journal.request(latest).state if latest else None
        if not (grant and grant.approval and grant.stands(now)):
            return []
        why = grants.misfit(grant.request, self._largest_set, session.run.opened, now, or_first=session.attended)
        return [Notice(f"Request {grant.id} is approved, but this run cannot use it", why)] if why else []

    async def _renewed(self, held: Grant) -> Grant:
        """Return the grant that the run holds. If it has lapsed and a person is there, ask again."""
        session, now = self.session, self.ledger.now()
        if not (session.attended and held.status(now) is RequestStatus.EXPIRED):
            return held
        lapse = Notice("The earlier grant lapsed", held.explain(now))
        requests.end(session.journal, held.id, ev.Ending.RELEASED)
        return await self._ask(whole=False, notices=[lapse])

    async def _earlier_request(self) -> Grant | None:
        """Return the last request for the same thing, if it stands or if its denial does."""
        session, now, launch = self.session, self.ledger.now(), self.session.launch
        latest = proposals.latest_request(session, self.step)
        if not latest:
            return None
        grant = session.journal.request(latest).state
        status = grant.status(now)
        asks_anew = session.attended or session.plan_only or (launch is not None and launch.ask_again)
        if status in DENIED and not asks_anew and not grant.claimed_by:
            return session.journal.copy_request(latest)
        fits = grants.asks_for(grant.request, self._largest_set, session.run.opened, now, or_first=session.attended)
        if not (grant.stands(now) and fits):
            return None
        grant = session.journal.copy_request(latest)
        self._take_up(grant)
        if not move_notices.all_shown(session, self._largest_set[: len(grant.request.steps)], grant.request):
            return await self._replaced_if_outdated(grant) or await self._replaced_for_surroundings(grant)
        if status is RequestStatus.OPEN:  # Nobody should be asked to approve what is already out of date.
            return await self._replaced_if_outdated(grant) or grant
        return grant

    async def _replaced_for_surroundings(self, grant: Grant) -> Grant:
        """End a request that does not warn of this kernel's folder or environment, and return one that does."""
        with self.ledger.transaction():
            if denied := self.denied_meanwhile(grant):
                return denied
            requests.end(self.session.journal, grant.id, ev.Ending.REPLACED)
        why = Notice(
            f"This replaces request {grant.id}", "It was filed in another folder or environment.", warning=False
        )
        drift = [] if grant.approval else input_notices.voiding_drift(grant.request)
        return await self.ask_again(grant, notices=[*drift, why])

    async def _ask_after_drift(self) -> Grant | None:
        """Replace the request that the chain has filed for this step, if the world has moved since.

        A resume warns of what others have changed, which gives it another key, so it does not find that request itself.
        """
        journal, opened = self.session.journal, self.session.run.opened
        for other in reversed(requests.standing(journal) if opened.brief.parent else []):
            asked = other.request
            fits = grants.asks_for(asked, self._largest_set, opened, self.ledger.now(), or_first=True)
            if (
                fits
                and asked.steps[0].id == self.step.id
                and not (asked.conditional or request_objection(opened, asked))
            ):
                return await self._replaced_if_outdated(journal.copy_request(other.id))
        return None

    async def _replaced_if_outdated(self, grant: Grant) -> Grant | None:
        """Look at the world. If it is not as the request shows it, end the request and return a new one.

        One that was denied during the look is returned as it is, so that the denial stands.
        """
        session = self.session
        saved_plans.adopt(session, self.step, grant)
        seen = await survey(session, self.step, again=False)
        expected = self._expected(grant)
        if session.plan_only and not grant.approval:  # Nobody should approve a card that shows another target.
            expected = [replace(one, volatile=False) if one.advisory else one for one in expected]
        pairs = await self._differences(grant, expected, seen)
        if not pairs:
            return self.denied_meanwhile(grant)
        notice = self.drift_notice(grant, pairs)
        with self.ledger.transaction():
            if denied := self.denied_meanwhile(grant):
                return denied
            if grant.approval:
                self.void(grant, notice)
            else:
                requests.end(session.journal, grant.id, ev.Ending.REPLACED)
                notice = replace(notice, title=f"{REPLACES}{grant.id}, which this one replaces")
        return await self.ask_again(grant, seen, [notice, *([] if grant.approval else _past_drift(grant.request))])

    async def ask_again(self, earlier: Grant, seen: Survey | None = None, notices: Sequence[Notice] = ()) -> Grant:
        steps = earlier.request.steps
        return await self._ask(whole=steps[0].code.cell != steps[-1].code.cell, seen=seen, notices=notices)

    def held_back(self) -> Notice | None:
        return holding_back.warning(self.session, self.step)

    def wider_set(self, grant: Grant) -> int:
        return len(self._largest_set) if len(grant.request.steps) < len(self._largest_set) else 0

    async def ask_for_wider_set(self, notices: Sequence[Notice]) -> Grant:
        return await self._ask(whole=True, notices=notices)

    async def _ask(self, *, whole: bool, seen: Survey | None = None, notices: Sequence[Notice] = ()) -> Grant:
        """File a request for the `whole` set, or for this cell's steps alone."""
        session = self.session
        session.require_locks(self.step.cell)
        surveyed = self.step
        self._largest_set = steps = sets.next_set(session)
        if not whole:
            steps = [step for step in steps if step.cell.number == self.step.cell.number]
        if saved_plans.forget_filed(session, self.step) or self.step is not surveyed or seen is None:
            seen = await survey(session, self.step, again=False)
        if outdated := await investigation.redo_if_outdated(session, seen.snapshots):
            notices = [one for one in notices if one not in outdated.notices]
            seen = await survey(session, self.step, again=False)  # Whether its checks apply may have changed.
        steady = await steadiness.examine(session, steps, seen)
        self._stop_if_unsteady(steady.warnings)
        if steady.has_moved:
            seen = await survey(session, self.step, again=False)
        again = await between_steps.verify_finished_steps(session, self.step, seen)
        seen = again.seen
        request = await proposals.draw_up(session, steps, again, notices)
        request, run = replace(request, notices=(*steady.warnings, *request.notices)), session.run
        superseded = self._superseded_by(request)
        if not notices:
            near_miss = [] if run.started or any(one.approval for one in superseded) else self._near_miss(request)
            request = replace(request, notices=(*near_miss, *request.notices, *self._denied_drift(request)))
        if request.conditional and (why := self._why_not_automatic(request, seen)):
            void = Notice("The automatic rollback is void", why)
            request = replace(request, notices=(void, *request.notices), conditional=False)
        grant = self._file(request, superseded)
        saved_plans.adopt(session, self.step, grant)
        if request.conditional and run.opened.conditional:
            requests.approve_conditional_rollback(session.home, grant.id, run.opened.conditional)
        return grant

    def _stop_if_unsteady(self, warnings: Sequence[Notice]) -> None:
        """End a fresh run whose approval could never be used. A change that has begun only gets the warnings."""
        session, step = self.session, self.step
        has_begun = session.run.started or session.run.opened.inherited
        if warnings and not has_begun and session.plan.contract.enforces(Strict.STEADY):
            lines = [line for one in warnings for line in (f"{one.title}:", *one.diff, one.text)]
            message = "\n".join([*lines, f"Nobody was asked, and step {step.id} did not start."])
            session.fail(ev.Cause.PRECONDITION, message, step.cell, step=step.id)

    def _why_not_automatic(self, request: Request, seen: Survey) -> str:
        """Say why the grant of `on_failure: rollback` does not cover this rollback, or return ""."""
        session = self.session
        if compare.moved(session.run.last_seen, seen.snapshots):
            return "The state has changed since the step failed."
        if session.plan.contract.enforces(Strict.TARGET) and input_notices.other_targets(session, request.steps):
            return "It would go to another target than the step did."
        forward = (run for run in session.journal.chain_runs() if not run.undoes)
        then = {step.id: step.inputs for run in forward for step in run.started}
        edited = []
        for step in (step for step in session.program.steps if step.id in then):
            with session.restorer.as_of(step):
                edited += session.companions.edited(step.cell, then[step.id])
        session.restorer.set_item(self.step.cell)
        return f"{', '.join(dict.fromkeys(edited))} changed after the step had started." if edited else ""

    def _file(self, request: Request, superseded: Sequence[Grant]) -> Grant:
        """File a request, and end those that it replaces, so that nobody sees two for one change."""
        session, run, rules = self.session, self.session.run, self.session.executor.guard.rules
        named = [mismatch.of_replaced(one.request, request, rules, warning=bool(one.approvals)) for one in superseded]
        with session.refusals_end_the_run(self.step.cell), self.ledger.transaction():
            grant = requests.file(session.journal, replace(request, notices=(*request.notices, *named)))
            self._end(superseded)
            if session.attended and not (run.started or run.brief.parent):  # A later request is the chain's.
                outputs.note_asker(session.home, grant.id, Path(run.opened.path))
        return grant

    def _take_up(self, grant: Grant) -> None:
        """Go on with a request that stands already. If another notebook filed it, that one may no longer end it."""
        session = self.session
        with self.ledger.transaction():
            self._end(self._superseded_by(grant.request))
            if not (session.attended and grant.id in outputs.own_requests(session.home, Path(session.run.opened.path))):
                outputs.note_asker(session.home, grant.id, None)

    def _superseded_by(self, request: Request) -> list[Grant]:
        return requests.superseded_by(self.session.journal, request, on_a_page=self.session.attended)

    def _end(self, superseded: Sequence[Grant]) -> None:
        for one in superseded:
            requests.withdraw(self.session.home, one.id, ev.Ending.REPLACED)
        if self.session.is_a_pages_rollback:
            requests.give_up_going_forward(self.session.journal)

    def _denied_drift(self, request: Request) -> list[Notice]:
        """Return the drift that the last request for the same thing showed, if that was denied."""
        if not (latest := self.ledger.latest_request(request.key)):
            return []
        grant = RequestJournal(self.session.home, latest).state
        if grant.claimed_by or not grant.denial:
            return []
        shared = min(len(grant.request.steps), len(request.steps))
        if _digests(grant.request, shared) != _digests(request, shared):
            return _past_drift(grant.request)
        drift = input_notices.voiding_drift(grant.request)
        if len(grant.request.steps) > shared:
            text = "This is as a denied request for more steps showed it. What only those read may have moved since."
            return [replace(notice, text=text) if notice.diff else notice for notice in drift]
        return drift

    def _near_miss(self, request: Request) -> list[Notice]:
        """Say how this request differs from an unspent grant. Whoever gave that will wonder why it asks again."""
        for other in self.ledger.recent_requests(request.brief.runbook, _NEAR_MISSES):
            grant = RequestJournal(self.session.home, other).state
            unspent = grant.status(self.ledger.now()) is RequestStatus.APPROVED and not grant.claimed_by
            if unspent and grant.request.brief.kind is request.brief.kind and grant.request.key != request.key:
                return [mismatch.of_requests(grant.request, request, self.session.executor.guard.rules)]
        return []

    def stop_if_paused(self) -> None:
        self.session.stop_if_paused()

    def refuse(self, grant: Grant) -> NoReturn:
        now = self.ledger.now()
        self.session.fail(ev.Cause.NOT_GRANTED, grant.explain(now), self.step.cell, code=grant.reason_code(now))

    def card(self, grant: Grant) -> Card | None:
        """Return the card. Within a set, a later step gets a short one, and a later item of the same step none."""
        run = self.session.run
        if grant is not run.held or grant.status(self.ledger.now()) is not RequestStatus.APPROVED:
            return super().card(grant)
        if run.started[-1].outline.cell != self.step.cell.number:
            return covered_card(grant, group_of(self.step.id))
        return None

    async def look(self, grant: Grant) -> tuple[Survey, list[compare.Pair]]:
        saved_plans.adopt(self.session, self.step, grant)
        expected = self._expected(grant)  # Before the survey, which runs the previews again.
        seen = await survey(self.session, self.step, again=True, conditions=grant.condition_cells)
        return seen, await self._differences(grant, expected, seen)

    def _expected(self, grant: Grant) -> list[Reading]:
        session, run = self.session, self.session.run
        expected = list(run.reference(grant))
        if grant is run.held:
            approved = grant.request.steps[run.spent]
            expected += grants.known_since(approved, self.step, session.pins.readings, session.observations.previews)
        return expected

    async def _differences(self, grant: Grant, expected: Sequence[Reading], seen: Survey) -> list[compare.Pair]:
        pairs = compare.moved(expected, seen.readings)
        if not grant.claimed_by:  # Once a set has begun, its own steps may add what a later one reads.
            pairs += self._unapproved(grant.request.steps[0], self.step, seen.inputs)
            pairs += await self._later_differences(grant, expected)
        return list(dict.fromkeys(pairs))

    async def _later_differences(self, grant: Grant, compared: Sequence[Reading]) -> list[compare.Pair]:
        """Compare what the set's later steps read. It is better not to start a set than to stop halfway through."""
        session, inputs = self.session, self.session.inputs
        steps, done = {step.id: step for step in session.program.steps}, set(compared)
        pairs: list[compare.Pair] = []
        for proposal in grant.request.steps[1:]:
            each = session.plan.declared[group_of(proposal.id)].cell.header.each  # Its list is compared instead.
            variables = [_as_the_set_starts(one) for one in proposal.readings if is_variable(one) and one.name != each]
            variables = [one for one in variables if one not in done]
            step = steps.get(proposal.id)  # None for an item that has left its list.
            if step is None and session.run.undoes:  # This run undoes fewer steps than the request covers.
                continue
            with session.restorer.as_of(step) if step else contextlib.nullcontext():
                pairs += compare.moved(variables, [inputs.variable(one.name) for one in variables])
                if step:
                    pairs += await self._differences_beyond_variables(proposal, step)
            done.update(variables)
        session.restorer.set_item(self.step.cell)
        return pairs

    async def _differences_beyond_variables(self, proposal: Proposal, step: Step) -> list[compare.Pair]:
        session = self.session
        previews = [(await readers.preview(session, cell, aside=True)).reading for cell in step.previews]
        own = session.inputs.reached_by(step.cell, [one.name for one in proposal.late])
        reached = [*own, *session.companions.of(step, is_first=True)]
        approved = [_as_the_set_starts(one) for one in proposal.readings if not is_variable(one)]
        return [*compare.moved(approved, [*previews, *reached]), *self._unapproved(proposal, step, reached)]

    def _unapproved(self, proposal: Proposal, step: Step, now: Sequence[Reading]) -> list[compare.Pair]:
        """Return what the step reads now and the request does not name.

        The first release named no holes. Its cards showed their values, so its grants hold while the lines are equal.
        """
        pairs = compare.unapproved(proposal.readings, now)
        if pairs and [line.text for line in self._lines(proposal, step)] == [line.text for line in proposal.shell]:
            return [(old, new) for old, new in pairs if not is_hole(new)]
        return pairs

    def _lines(self, proposal: Proposal, step: Step) -> tuple[ShellLine, ...]:
        """Return the step's shell lines as its card would show them now."""
        inputs = self.session.inputs
        return inputs.shell_lines(inputs.reach(step.cell.body), [one.name for one in proposal.late])

    def drift_notice(self, grant: Grant, pairs: Sequence[compare.Pair]) -> Notice:
        """Describe the differences, and say in words what they do to the step's shell lines and scripts."""
        session, rules = self.session, self.session.executor.guard.rules
        approved = grant.request.steps[session.run.spent]
        lines = mismatch.of_lines(approved.shell, self._lines(approved, self.step), rules)
        lines += mismatch.of_scripts(pairs, session.home.vault.shown, rules)
        if unbound := [old.name for old, _ in pairs if not old.digest]:
            lines.append(f"Request {grant.id} did not cover {', '.join(unbound)}, which a step reads now.")
        if newly := [old.name for old, new in pairs if _is_newly_bound(old, new)]:
            lines.append(f"An earlier release filed request {grant.id}, and bound {', '.join(newly)} in another way.")
        has_moved = any(old.kind is Kind.TARGET for old, _ in pairs)
        if has_moved and grant.approval:
            lines.append("The target or the environment differs. Unless that is meant, reject, and put it right.")
        if (
            grant.request.run != session.run.id
            and session.run.opened.inherited
            and any(old.is_private for old, _ in pairs)
        ):
            lines.append(
                "What a step has made and is withheld is compared under the runner's key, so another runner asks again."
            )
        values = (old for old, _ in pairs if old.kind in (Kind.VARIABLE, Kind.CONTENTS) and old.digest)
        variables = [one.name for one in values if not is_a_companion_s_file(one)]
        if variables and not (has_moved or grant.claimed_by) and grant.request.run != session.run.id:
            lines.append(
                f"If {', '.join(variables)} differs in every kernel, as a timestamp does, it will drift for "
                "ever. Make it a parameter, or compute it in the step. Or plan and run in one kernel, with --wait."
            )
        return replace(super().drift_notice(grant, pairs), text="\n".join(lines))

    def void(self, grant: Grant, drift: Notice) -> None:
        """End the grant, and record the drift as this run's unless another run has claimed the grant meanwhile."""
        journal = self.session.journal
        with self.ledger.transaction():
            if journal.copy_request(grant.id).claimed_by in ("", journal.id):
                journal.record(ev.Drifted(grant.id, drift.diff))
            super().void(grant, drift)
