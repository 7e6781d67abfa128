"""The run: a state machine over its journal, shared by the kernel, the command line and the verifier.

Invariants:

- Events are in order of time, and cells pass in the order of the plan.
- A run holds at most one grant, and none when it stops.
- A step is reserved once, under a live grant that this run has claimed, in the grant's order, after its
  checks passed again, and with readings equal to those approved.
- A step counts only when every verification has passed and the footprint holds. Until then the next cannot start.
- After a failure or a pause nothing more is reserved.
- A run stops with the status that `status.route` gives, and no other. Once it is closed, no planned step starts.

A step goes from PENDING to RUNNING (`Reserved`), to RAN (`Settled`), to VERIFIED (`Measured`), or ends on the way
as FAILED or UNKNOWN.

The kernel may record only what `Run.apply` admits, and the verifier replays the same method, so each rule is
written once. Nothing here does I/O or reads a clock.
"""

import itertools
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from nbgate.core.errors import Reason, RuleBroken
from nbgate.core.identity import attestations
from nbgate.core.model import events as ev
from nbgate.core.model.journal import Entry
from nbgate.core.model.records import (
    Kind,
    Move,
    Reading,
    Request,
    Result,
    Role,
    Route,
    RunKind,
    Slot,
    StepOutline,
    StepStatus,
)
from nbgate.core.policy import windows
from nbgate.core.run import doubts, targets
from nbgate.core.run.closeout import Attribution, Closeout
from nbgate.core.run.compare import moved, snapshots
from nbgate.core.run.grants import OPEN_FOR, Grant
from nbgate.core.run.status import Facts, route
from nbgate.core.runbook import items
from nbgate.core.runbook.program import WORKSPACE_CHECK

_ADMITTED_WHEN_CLOSED = (
    ev.Shown,
    ev.ShellRan,
    ev.Noted,
    ev.Abandoned,
    ev.Linked,
    ev.Decided,
    ev.Ended,
    ev.Claimed,
    ev.Attested,
    ev.SignedOff,
    ev.Issued,
    ev.Held,
    ev.Revoked,
)
_DEVIATION_EVENTS = (ev.Deviated, ev.DeviationSettled)


@dataclass
class StepState:
    """What the journal has said so far about one step."""

    outline: StepOutline
    status: StepStatus = StepStatus.PENDING
    request: str = ""
    started: datetime | None = None
    ms: int = 0
    baseline: tuple[Reading, ...] = ()
    variables: tuple[Reading, ...] = ()
    variables_before: tuple[Reading, ...] = ()
    for_proof: tuple[Reading, ...] = ()
    before: dict[int, Result] = field(default_factory=dict)
    verified: dict[int, Result] = field(default_factory=dict)
    measured: ev.Measured | None = None
    move: Move | None = None
    refuted: bool = False  # A resume's investigation has seen its verification fail.
    adopted: bool = False  # It was already in effect, and did not run again.
    git: tuple[str, ...] = ()
    left_running: tuple[str, ...] = ()
    inputs: tuple[Reading, ...] = ()  # All that was read just before it, apart from the snapshots.
    targets: tuple[Reading, ...] = ()  # Its own and its rollback's.
    differences: tuple[str, ...] = ()  # What it found otherwise than approved, or than earlier runs did.

    @property
    def id(self) -> str:
        return self.outline.id

    @property
    def seen_failing(self) -> bool:
        """Whether its verification has said no, just before this attempt or after it."""
        results = (*self.before.values(), *self.verified.values())
        return any(one.has_said_no for one in results if one.cell in self.outline.verifies)


@dataclass
class Deviation:
    """A cell outside the plan that was started under a grant of its own."""

    grant: Grant
    started: datetime
    settled: ev.DeviationSettled | None = None
    differences: tuple[str, ...] = ()  # What it found otherwise than approved.
    is_first_change: bool = False


def objection(step: StepOutline, result: Result) -> str:
    """Return why this result, taken before the step, keeps the step from starting, or "" if it does not."""
    if result.cell in step.must_fail_before:
        if result.passed:
            return f"The verification in cell {result.cell} passes before step {step.id}, and should fail."
        if not result.crashed:
            return ""
        return f"The verification in cell {result.cell} crashed before step {step.id}: {result.detail}"
    if result.passed:
        return ""
    if result.role is not Role.VERIFY:
        return f"Check {result.name} failed: {result.detail}"
    return f"The verification in cell {result.cell} should pass before step {step.id}: {result.detail}"


def request_objection(opened: ev.Opened, request: Request) -> str:
    """Return why a request is not for this run's own change, ledger and policy, or "" if it is."""
    own, asked = opened.brief, request.brief
    if request.ledger != opened.ledger:
        return "The request belongs to another ledger."
    same_way = (asked.kind is RunKind.ROLLBACK) == (own.kind is RunKind.ROLLBACK)
    same_values = len(asked.parameters) == len(own.parameters) and not moved(asked.parameters, own.parameters)
    if not (asked.fingerprint == own.fingerprint and same_way and same_values):
        return "The request is for another runbook or other parameters."
    if request.requirement != opened.requirement:
        return "The request is not under this run's policy."
    if replace(asked, kind=own.kind, parent=own.parent, parameters=own.parameters) != own:
        return "The request describes another change."
    return ""


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise RuleBroken(reason)


class Run:
    """The state of one run, built from its `Opened` entry and then advanced by `apply`."""

    def __init__(self, first: Entry) -> None:
        if not isinstance(first.event, ev.Opened):
            raise RuleBroken("A run's journal must start with its opening.")
        self.id = first.run
        self.opened = first.event
        self.brief = first.event.brief
        self.opened_at = self.last_at = first.at
        self.steps = {outline.id: StepState(outline) for outline in self.opened.steps}
        self.expansions = {one.step: one for one in self.opened.expansions}
        # The `--each` steps of which no item has started, so that their lists may still be read.
        self.expandable = {outline.id: outline for outline in self.opened.steps if outline.each}
        self._step_order = list(self.steps)
        self.started: list[StepState] = []
        self.cursor = 0  # The position in the outline of the next cell to pass.
        self.grants: dict[str, Grant] = {}
        self.grant: Grant | None = None  # The latest one for planned steps, whatever became of it.
        self.spent = 0  # How many of its steps are reserved.
        self.has_checked = False  # Whether a check of the runbook's has given an answer.
        self.fresh: dict[int, Result] = {}  # Checks that ran again since the last approval or step.
        self.last_seen = self.opened.last_seen  # The snapshots after the latest step.
        self.locks = self.opened.locks
        self.still_running: set[str] = set()  # What steps have started, and no later one has stopped.
        self.uncommitted: tuple[str, ...] = ()  # The steps whose database writes are lost if the run stops now.
        self.doubted_checks: dict[str, str] = {}  # By name: what a check that passed has left open.
        self.deviations: dict[str, Deviation] = {}
        self.closeout = Closeout(self.opened)
        self._position_of_cell = {slot.cell: position for position, slot in enumerate(self.opened.outline)}
        self.drifts: list[ev.Drifted] = []
        self.failure: ev.Failed | None = None
        self.paused: ev.Paused | None = None
        self.stop: ev.Stopped | None = None
        self.stopped_at: datetime | None = None
        self.abandoned: ev.Abandoned | None = None
        self.notes: list[ev.Noted] = []
        self.links: list[ev.Linked] = []
        self.shown: dict[int | str, ev.Shown] = {}
        self.last_shown: int | str = 0
        self.closing: int | str = 0  # The cell that carries the closing report.

    @property
    def root(self) -> str:
        """The id of the first run in this chain of resumes and rollbacks."""
        return self.opened.root or self.id

    @property
    def undoes(self) -> bool:
        """Whether this run is a rollback."""
        return self.brief.kind is RunKind.ROLLBACK

    @property
    def requesters(self) -> set[str]:
        """The people who asked for the steps that have started."""
        return {self.grants[step.request].request.requester for step in self.started}

    @property
    def total_steps(self) -> int:
        """The number of steps in the whole runbook, counting each `--each` item that is known so far."""
        return self.opened.total_steps + len(self.steps) - len(self.opened.steps)

    @property
    def next_slot(self) -> Slot | None:
        """The next cell that must pass, or None when all have."""
        return self.opened.outline[self.cursor] if self.cursor < len(self.opened.outline) else None

    @property
    def current(self) -> StepState | None:
        """The step that has started and does not count yet."""
        return self.started[-1] if self.started and self.started[-1].status is not StepStatus.VERIFIED else None

    @property
    def held(self) -> Grant | None:
        """The grant that this run is spending."""
        grant = self.grant
        return grant if grant and grant.claimed_by == self.id and not grant.ending else None

    @property
    def deviating(self) -> bool:
        """Whether a cell outside the plan has started, and is not known to have ended."""
        return any(one.settled is None for one in self.deviations.values())

    @property
    def closed(self) -> bool:
        """Whether the run has ended for good. One that stopped to await approval may still go on."""
        return bool(self.abandoned or (self.stop and self.stop.status is not Route.AWAITING_APPROVAL))

    @property
    def route(self) -> Route:
        """The run's status, worked out from its present state."""
        closeout, between_steps = self.closeout, self.current is None
        cut_short = self.is_cut_short
        searches = closeout.searches.values()
        return route(
            Facts(
                failed=bool(self.failure or closeout.having(Attribution.REGRESSION)),
                steps_remain=len(self.started) < len(self.steps) or not between_steps or cut_short,
                paused=cut_short or bool(self.paused and between_steps),
                granted=self.held is not None and (self.held.denial is None or not between_steps),
                untried_candidate=any(search.untried for search in searches),
                authority_not_asked=any(search.unasked for search in searches),
                cells_remain=bool(self.next_slot or closeout.having(Attribution.NOT_RUN)),
                open_for_review=closeout.open_for_review,
                awaits_signoff=closeout.awaits_signoff,
            )
        )

    @property
    def is_cut_short(self) -> bool:
        """Whether this rollback has undone all that it can, and leaves a step that is irreversible or is back."""
        at_its_end = self.undoes and self.current is None and len(self.started) == len(self.steps)
        return at_its_end and bool(self.opened.stops_at or self.reinstated)

    @property
    def reinstated(self) -> list[str]:
        """The steps that had been undone, and whose changes this rollback has brought back."""
        return list(dict.fromkeys(name for one in self.started if one.measured for name in one.measured.reinstated))

    def has_reached(self, cell: int) -> bool:
        """Return whether this cell is the next to pass, or has passed already."""
        return self._position_of_cell.get(cell, 0) <= self.cursor

    def reference(self, grant: Grant) -> tuple[Reading, ...]:
        """Return the readings that must still hold for the grant's next step to start.

        Within a set, the snapshots are those after the previous step, so the run's own changes are not drift. A later
        step's preview is held to its own last output by the kernel, for the same reason.
        """
        if grant is not self.held or not self.spent:
            return (*grant.request.snapshots, *grant.request.steps[0].readings)
        approved = grant.request.steps[self.spent].readings
        return (*self.last_seen, *(reading for reading in approved if reading.kind is not Kind.PREVIEW))

    def unlike_earlier(self, step: str, readings: tuple[Reading, ...]) -> list[str]:
        """Describe the targets of a resume's or a rollback's step that are not those of the earlier runs."""
        if not self.opened.inherited:
            return []
        met = set() if self.undoes else {target.name for one in self.started for target in one.targets}
        new = [one for one in readings if one.name not in met]
        return targets.unlike_earlier(self.opened.inherited, step, new, undoing=self.undoes)

    def apply(self, entry: Entry) -> None:
        """Admit the journal's next entry and update the state.

        Raises RuleBroken if the entry breaks a rule. The state may then be half updated, so a caller that goes on
        must replay the journal.
        """
        event = entry.event
        _require(entry.at >= self.last_at, "An event is older than the one before it.")
        self.last_at = entry.at
        deviating = isinstance(event, _DEVIATION_EVENTS) or (
            isinstance(event, ev.Requested) and event.request.deviation
        )
        if not (deviating or isinstance(event, _ADMITTED_WHEN_CLOSED)):
            if self.closed:
                raise RuleBroken(f"Run {self.id} is closed.", code=Reason.RUN_CLOSED)
            self.stop = None
        match event:
            case ev.Requested():
                self._on_requested(event)
            case ev.Decided() | ev.Claimed() | ev.Ended():
                self._on_grant_event(event, entry.at)
            case ev.Expanded():
                self._on_expanded(event)
            case ev.Passed():
                self._on_passed(event)
            case ev.Checked():
                self._on_checked(event)
            case ev.Reserved():
                self._on_reserved(event, entry.at)
            case ev.Settled():
                self._on_settled(event)
            case ev.Measured():
                self._on_measured(event, entry.at)
            case ev.Deviated():
                self._on_deviated(event, entry.at)
            case ev.DeviationSettled():
                _require(event.request in self.deviations, "A deviation is settled that never started.")
                self.deviations[event.request].settled = event
            case ev.Searched() | ev.Tried() | ev.AuthorityAsked() | ev.Attested() | ev.SignedOff():
                self._on_closeout_event(event)
            case ev.Issued() | ev.Held() | ev.Revoked():
                self._on_credential_event(event)
            case ev.Failed():
                self._on_failed(event)
            case ev.Stopped():
                _require(self.held is None, "A run cannot stop while it holds a grant.")
                _require(event.status is self.route, f"The run is {self.route}, not {event.status}.")
                self.stop, self.stopped_at, self.closing = event, entry.at, self.last_shown
            case ev.Shown():
                self.last_shown = event.key or event.cell
                self.shown[self.last_shown] = event
            case ev.Overwritten() | ev.Reverified():
                self.closeout.judge_lapse(event)
            case ev.Tolerated():
                _require(not self.steps, "Only a run with no step may tolerate an item that fails.")
                self.closeout.judge_lapse(event)
            case ev.Uncommitted():
                _require(set(event.steps) <= {one.id for one in self.started}, "Only a started step has written.")
                self.uncommitted = event.steps
            case ev.Drifted():
                self.drifts.append(event)
            case ev.Paused():
                self.paused = event
            case ev.Noted():
                self.notes.append(event)
            case ev.Abandoned():
                _require(self.stop and not self.abandoned, f"Run {self.id} is still open, or closed already.")
                self.abandoned = event
            case ev.Linked():
                self.links.append(event)
            case ev.Opened() | ev.Pinned() | ev.Frozen() | ev.Unfrozen():
                raise RuleBroken("This event has no place in an open run.")

    def _on_requested(self, event: ev.Requested) -> None:
        """Admit a new request for this run's own change, ledger and policy, while no grant is held."""
        request = event.request
        _require(self.held is None, "A run holds one grant at a time.")
        _require(request.steps, "A request names at least one step.")
        reason = request_objection(self.opened, request)
        _require(not reason, reason)
        _require(request.expires <= (request.not_before or request.filed) + OPEN_FOR, "The request is open too long.")
        _require(request.id not in self.grants, f"Request {request.id} is met twice.")
        self.grants[request.id] = Grant(request)
        if not request.deviation:
            self.grant, self.spent = self.grants[request.id], 0

    def _on_grant_event(self, event: ev.Decided | ev.Claimed | ev.Ended, at: datetime) -> None:
        """Admit a decision on a known request, or its claim or ending, if `Grant.apply` does.

        An approval given in advance is admitted only for the first request of the rollback that it was given for.
        """
        _require(event.request in self.grants, f"Request {event.request} was never filed.")
        grant = self.grants[event.request]
        grant.apply(event, at)
        if isinstance(event, ev.Decided):
            self.fresh.clear()
            if event.under and event not in grant.ignored:
                given = self.opened.conditional
                covered = given and self.undoes and (given.request, given.by) == (event.under, event.by)
                _require(covered and len(self.grants) == 1, "No conditional grant covers this.")
        elif isinstance(event, ev.Claimed) and event.run == self.id:
            grant.active_at = grant.approvals[-1].at

    def _require_step(self, name: str, *statuses: StepStatus) -> StepState:
        """Return the named step, after checking that it has one of these statuses."""
        _require(name in self.steps, f"There is no step {name}.")
        step = self.steps[name]
        _require(step.status in statuses, f"Step {name} is {step.status}.")
        return step

    def _on_expanded(self, event: ev.Expanded) -> None:
        """Admit the list of a `--each` step of which no item has started, while no grant is held.

        One step for each item takes the place of that step, or of the items of its earlier list.
        """
        _require(event.step in self.expandable, f"Step {event.step} takes no list, or has begun with another.")
        _require(self.held is None, "A list cannot change under a grant.")
        _require(0 < len(event.labels) == len(set(event.labels) - {""}), "The items of a list have distinct labels.")
        template, item_steps = self.expandable[event.step], {}
        for label in event.labels:
            outline = replace(template, id=items.item_id(template.id, label), each="")
            item_steps[outline.id] = StepState(outline)
        steps: dict[str, StepState] = {}
        for group, together in itertools.groupby(self.steps.values(), lambda step: items.group_of(step.id)):
            steps |= item_steps if group == event.step else {step.id: step for step in together}
        self.steps, self._step_order = steps, list(steps)
        self.expansions[event.step] = event

    def _on_passed(self, event: ev.Passed) -> None:
        """Admit the passing of the next cell of the plan, unless the run has failed.

        A step's cell passes only once the step has run, and a verification's only once it has succeeded.
        """
        slot = self.next_slot
        _require(not self.failure, "The run has failed.")
        if slot is None or slot.cell != event.cell:
            raise RuleBroken(f"Cell {event.cell} is out of order.")
        if slot.role in (Role.STEP, Role.ROLLBACK, Role.VERIFY) and slot.name in self.expansions:
            for name in self.steps:
                if items.group_of(name) == slot.name:
                    self._require_step(name, StepStatus.VERIFIED)
        elif slot.role in (Role.STEP, Role.ROLLBACK):
            self._require_step(slot.name, StepStatus.RAN, StepStatus.VERIFIED)
        elif slot.role is Role.VERIFY:
            result = self._require_step(slot.name, StepStatus.RAN, StepStatus.VERIFIED).verified.get(slot.cell)
            _require(result and result.passed, f"The verification in cell {slot.cell} has not passed.")
        self.cursor += 1

    def _on_checked(self, event: ev.Checked) -> None:
        """Admit the result of a check, and keep it where its phase says.

        A health baseline must come before any step, a final health check after all of them, and a step's verification
        between its run and its measurement.
        """
        result = event.result
        self.has_checked |= not result.crashed and result.name != WORKSPACE_CHECK
        if result.doubt and result.role is not Role.VERIFY:  # A verification's is kept with its step.
            self.doubted_checks[result.name] = result.doubt
        if event.phase is ev.Phase.BEFORE_STEP:
            self.fresh[result.cell] = result
        elif result.role is Role.HEALTH and event.phase in (ev.Phase.IN_PLACE, ev.Phase.FINAL):
            if event.phase is ev.Phase.FINAL:
                _require(len(self.started) == len(self.steps) and not self.current, "The close comes after the steps.")
            else:
                _require(not (self.started or self.opened.inherited), "A health baseline comes before any step.")
            self.closeout.record(event.phase, result)
        elif event.phase is ev.Phase.INVESTIGATION and self._is_finished(result.name):
            self.closeout.note_investigated(result)
        elif event.phase is ev.Phase.INVESTIGATION:
            self.steps[result.name].refuted |= result.role is Role.VERIFY and not (result.passed or result.crashed)
        elif event.phase is ev.Phase.IN_PLACE and result.role is Role.VERIFY:
            self._require_step(result.name, StepStatus.RAN).verified[result.cell] = result

    def _is_finished(self, step: str) -> bool:
        """Tell whether a step that is being investigated was verified, in an earlier run or in this one."""
        return step not in self.steps or (self.steps[step].status is StepStatus.VERIFIED and not self.undoes)

    def _on_reserved(self, event: ev.Reserved, at: datetime) -> None:
        """Admit the start of the next step, and spend the grant on it.

        The run must be neither failed nor paused, with the previous step verified and no attestation awaited. Its
        grant must be usable and cover this step next, the preconditions must have run again, and nothing may have
        drifted.
        """
        _require(not self.failure, "The run has failed, so its grant is frozen.")
        if self.paused:
            raise RuleBroken("The run is paused.", code=Reason.PAUSED)
        step, grant, slot = self._require_step(event.step, StepStatus.PENDING), self.held, self.next_slot
        its_turn = slot and slot.cell == step.outline.cell and self._step_order[len(self.started)] == step.id
        _require(its_turn and not step.outline.each, f"Step {step.id} is out of order.")
        _require(self.current is None, f"The step before {step.id} is not verified.")
        if grant is None or grant.id != event.request:
            raise RuleBroken(f"Step {step.id} has no grant.")
        self._require_usable(grant, at)
        covered = grant.request.steps[self.spent : self.spent + 1]
        _require(covered and covered[0].id == step.id, f"Request {grant.id} does not cover step {step.id} now.")
        outline, adopted = step.outline, covered[0].in_effect
        _require(outline.retry or not adopted, f"Step {step.id} never started, so it cannot be in effect.")
        if awaited := self.closeout.holding(items.group_of(step.id)):
            raise RuleBroken(
                f"Step {step.id} waits until someone attests to {awaited[0].id}.", code=Reason.AWAITING_ATTESTATION
            )
        preconditions = () if adopted else outline.preconditions
        for cell in (*preconditions, *grant.condition_cells):
            _require(cell in self.fresh, f"Cell {cell} did not run again before step {step.id}.")
            reason = objection(outline, self.fresh[cell])
            _require(not reason, reason)
        self._require_unmoved(grant, event.readings)
        step.inputs = tuple(one for one in event.readings if one.kind is not Kind.SNAPSHOT)
        step.targets = tuple(dict.fromkeys(targets.among([*event.readings, *event.targets])))
        step.differences = (
            *targets.unlike_approved(covered[0].readings, event.readings),
            *self.unlike_earlier(step.id, event.readings),
        )
        step.status, step.request, step.started = StepStatus.RUNNING, grant.id, at
        step.outline = replace(outline, footprint=covered[0].footprint)
        step.baseline = snapshots(event.readings)
        step.variables = step.variables_before = event.variables
        step.for_proof = event.for_proof
        step.before, step.adopted, self.fresh = self.fresh, adopted, {}
        self.started.append(step)
        self.expandable.pop(items.group_of(step.id), None)
        self.spent += 1
        self.locks = event.locks or self.locks
        self.last_seen = ()

    def _require_usable(self, grant: Grant, at: datetime) -> None:
        """Check that the grant is live, and that the policy's windows and freezes allow a change at this time."""
        grant.require_live(at)
        if grant.approval and grant.approval.under:
            return  # A rollback that was granted in advance does not wait for a window.
        if reason := windows.objection(self.opened.requirement, at):
            raise RuleBroken(reason, code=Reason.OUTSIDE_WINDOW)

    def _require_unmoved(self, grant: Grant, readings: tuple[Reading, ...]) -> None:
        """Check that the readings are still those that were approved."""
        if drifted := moved(self.reference(grant), readings):
            approved, _ = drifted[0]
            raise RuleBroken(f"The {approved.kind} {approved.name} is not as it was approved.", code=Reason.DRIFT)

    def _on_deviated(self, event: ev.Deviated, at: datetime) -> None:
        """Admit the start of a cell outside the plan, once, under its own usable grant and never within a set."""
        grant = self.grants.get(event.request)
        if grant is None or not grant.request.deviation or grant.claimed_by != self.id:
            raise RuleBroken("A cell outside the plan has no grant.")
        _require(self.held is None, "A cell outside the plan changes something in the middle of a set.")
        _require(grant.id not in self.deviations, f"Request {grant.id} is spent twice.")
        self._require_usable(grant, at)
        self._require_unmoved(grant, event.readings)
        differences = tuple(targets.unlike_approved(self.reference(grant), event.readings))
        self.deviations[grant.id] = Deviation(grant, at, differences=differences, is_first_change=event.is_first_change)

    def _on_closeout_event(self, event: ev.CloseoutEvent) -> None:
        """Admit a recovery event, an attestation or a sign-off, if `Closeout.apply` does.

        An obligation must have been reached, and only a finished run is signed off. Either needs a person whose word
        counts, and a run that has not been abandoned, resumed or rolled back since.
        """
        if isinstance(event, ev.Attested) and (obligation := self.closeout.obligations.get(event.id)):
            _require(self.has_reached(obligation.cell), f"The run has not come to {event.id} yet.")
        if isinstance(event, ev.SignedOff):
            finished = self.route in (Route.NEEDS_VERIFICATION, Route.NEEDS_REVIEW, Route.DONE)
            _require(self.stop and finished, f"Run {self.id} is {self.route}, and only a finished one is signed off.")
        if isinstance(event, ev.Attested | ev.SignedOff):
            _require(not (self.links or self.abandoned), f"Run {self.id} has been closed or carried on since.")
            if reason := attestations.objection(event, self.id, self.opened, self.requesters, self.last_at):
                raise RuleBroken(reason, code=Reason.APPROVAL_NOT_COUNTED)
        self.closeout.apply(event)

    def _on_credential_event(self, event: ev.CredentialEvent) -> None:
        """Admit the issue of a secret only to a step, or a cell outside the plan, that is running under its grant."""
        if isinstance(event, ev.Issued):
            step, deviation = self.current, self.deviations.get(event.request)
            running = (
                step and step.status is StepStatus.RUNNING and (step.id, step.request) == (event.step, event.request)
            )
            _require(running or (deviation and not deviation.settled), "A secret is issued outside a granted step.")
        self.closeout.note_credential(event)

    def _on_settled(self, event: ev.Settled) -> None:
        """Admit the end of a running step's code, as RAN, FAILED or UNKNOWN."""
        step = self._require_step(event.step, StepStatus.RUNNING)
        allowed = (StepStatus.RAN, StepStatus.FAILED, StepStatus.UNKNOWN)
        _require(event.status in allowed, f"A step cannot be settled as {event.status}.")
        step.status, step.ms, step.variables = event.status, event.ms, event.variables or step.variables
        step.git, step.move, step.left_running = event.git, event.move, event.left_running
        self.still_running |= set(event.left_running)

    def _on_measured(self, event: ev.Measured, at: datetime) -> None:
        """Admit the snapshots taken after the current step has settled, and judge a step that ran.

        It is VERIFIED if every verification passed and there is no violation, and otherwise FAILED. Only a rollback
        may have no verification.
        """
        step = self._require_step(event.step, StepStatus.RAN, StepStatus.FAILED, StepStatus.UNKNOWN)
        _require(step is self.current, f"Step {step.id} is not the current one.")
        step.measured, self.last_seen, self.still_running = event, event.snapshots, set(event.still_running)
        disturbed_before = any(one.disturbed for one in self.opened.inherited if one.step == step.id)
        seen = not any(one.is_blind for one in event.snapshots)  # Else nobody knows what stays.
        if not self.undoes and seen and event.violations and (event.strays or event.disturbed or disturbed_before):
            self.closeout.strayed = step.id
        if step.status is not StepStatus.RAN:
            return
        results = [step.verified.get(cell) for cell in step.outline.verifies]
        proved = all(result and result.passed for result in results) and bool(results or self.undoes)
        step.status = StepStatus.VERIFIED if proved and not event.violations else StepStatus.FAILED
        self.grants[step.request].active_at = at
        if self.current is None and len(self.started) == len(self.steps):
            self._owe_proofs()

    def _owe_proofs(self) -> None:
        """Ask for a person's word on the chain's unproved steps. It waits for the last, so that it covers all items."""
        earlier = doubts.awaiting_review(self.opened.inherited, undoing=self.undoes)
        own = [one.id for one in self.started if one.measured and one.measured.needs_review]
        self.closeout.obligations |= {one.id: one for one in doubts.obligations([*earlier, *own], undoing=self.undoes)}

    def _on_failed(self, event: ev.Failed) -> None:
        """Admit any failure, and keep the first.

        A step under way becomes FAILED if the cause disproves it, and otherwise UNKNOWN.
        """
        if self.undoes and self.current and not self.failure:
            self.closeout.not_restored = self.current.id
        self.failure = self.failure or event
        if (step := self.current) and step.status in (StepStatus.RUNNING, StepStatus.RAN):
            step.status = StepStatus.FAILED if event.cause in ev.DISPROVED else StepStatus.UNKNOWN
