"""Each cell's role, from the page as it is typed, and its state, from the ledger."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from nbgate.core.model import events as ev
from nbgate.core.model.records import Role, StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.runbook import look_arounds
from nbgate.core.runbook.build import contract_in
from nbgate.core.runbook.headers import CHANGING, magic_of
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.notebook import Cell, Notebook, plain_source
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.runbook.roles import COMMAND, EMPTY, LOOK_AROUND, cell_roles
from nbgate.server.chains import Chain
from nbgate.server.page.messages import Label, PageCell
from nbgate.server.page.scene import Scene
from nbgate.views import parts

_NOT_RUN, _ONE_OFF = "not run", "one-off change"
_EDITED_IN_A_WAIT, _EDITED_TOO_LATE = "edited: save, or its old text runs", "edited: its old text is running"
_HELD_BACK = "edited: its old text will not run"
_EDITED = ("edited", _EDITED_IN_A_WAIT, _HELD_BACK, _EDITED_TOO_LATE)
_STATELESS = (Role.LOAD, Role.PARAMETERS, Role.RUNBOOK, COMMAND, LOOK_AROUND)
_TONES = {
    "ask": ("waiting", "running", "awaits approval", "awaits attestation"),
    "good": (StepStatus.VERIFIED, "passed", "attested"),
    "warn": (StepStatus.RAN, StepStatus.ROLLED_BACK, "stopped", parts.UNDO_AGAIN, *_EDITED, *parts.REMARKED),
    "bad": (StepStatus.FAILED, StepStatus.UNKNOWN),
}


@lru_cache(maxsize=16)
def _roles(cells: tuple[tuple[str, str, tuple[str, ...], str], ...]) -> list[str]:
    made = (Cell(kind, source, tags, outputs=tuple(json.loads(marks))) for kind, source, tags, marks in cells)
    return [one.role for one in cell_roles(Notebook(tuple(made)))]


def _marks(cell: PageCell) -> str:
    """Return the outputs that mark a look-around, as JSON, which a cache can take as a key."""
    outputs = ({"metadata": one} for one in cell.metadata)
    return json.dumps([one for one in outputs if look_arounds.has_mark([one])])


def roles_alone(cells: Sequence[PageCell]) -> list[Label]:
    """Return a label with no state for each code cell that is not empty."""
    roles = _roles(tuple((c.type, plain_source(c.source), c.tags, _marks(c)) for c in cells))
    return [Label(cell.id, role) for cell, role in zip(cells, roles, strict=True) if role not in (Role.PROSE, EMPTY)]


def labels(scene: Scene, *, waits: bool) -> list[Label]:
    """Return the page's labels. A record of a run that is not the page's own gets no states."""
    sources = {cell.id: plain_source(cell.source) for cell in scene.cells}
    is_foreign = scene.run is None and any(cell.metadata or cell.reports for cell in scene.cells)
    states, found = _States(scene) if scene.run else None, []
    for label in roles_alone(scene.cells):
        planned = scene.planned.get(label.cell)
        if scene.running and label.cell == scene.last_cell:
            state = "waiting" if waits else "running"
            if planned and planned.role is Role.STEP and planned.cell.source != sources[label.cell]:
                saved = scene.place.saved
                is_saved = contract_in(saved) and all(cell.source != planned.cell.source for cell in saved.cells)
                in_a_wait = _HELD_BACK if is_saved else _EDITED_IN_A_WAIT
                state = in_a_wait if waits else _EDITED_TOO_LATE
        elif is_foreign or label.role in _STATELESS:
            state = ""
        elif planned is None or states is None:
            state = _NOT_RUN if label.role in CHANGING else ""  # Any other may have been run by hand, on no record.
        else:
            is_as_read = sources[label.cell] in (planned.cell.source, states.corrected.get(planned.label))
            state = states.of(planned) if is_as_read else "edited"
        tone = next((tone for tone, words in _TONES.items() if state in words), "plain")
        role, source = label.role, sources[label.cell]
        if role == LOOK_AROUND and (magic_of(source) == Role.STEP or (states and source in states.deviations)):
            role = _ONE_OFF
        found.append(Label(label.cell, role, str(state), tone))
    return found


class _States:
    """How the planned cells of a page's run stand, with all that its resumes and rollbacks have done."""

    def __init__(self, scene: Scene) -> None:
        assert scene.run is not None
        assert scene.chain is not None
        assert scene.program is not None
        self._run: Run = scene.run
        self._chain: Chain = scene.chain
        head = self._chain.head
        rollbacks = scene.place.home.plan(head.opened.plan).having(Role.ROLLBACK) if head.undoes else ()
        self.corrected = {cell.label: cell.cell.source for cell in rollbacks}  # As the last rollback has run them.
        asked = (grant.request for run in self._chain.runs for grant in run.grants.values())
        self.deviations = {step.code.source for request in asked if request.deviation for step in request.steps}
        self._passed = scene.program.skipped | {slot.cell for slot in self._run.opened.outline[: self._run.cursor]}
        statuses: dict[str, str] = dict.fromkeys(self._run.steps, StepStatus.PENDING)
        progress = outcome.progress(head)
        statuses |= {name: parts.step_word(one) for name, one in progress.items()}
        self._remarks = {group_of(name): words for name, one in progress.items() if (words := parts.remark(one))}
        if (live := self._chain.live) and live.current and not live.undoes:
            statuses[live.current.id] = live.current.status
        self._steps: dict[str, Counter[str]] = {}
        for name, status in statuses.items():
            if name != group_of(name) or name not in self._chain.head.expansions:
                self._steps.setdefault(group_of(name), Counter())[status] += 1

    def of(self, cell: PlanCell) -> str:
        """Return a planned cell's state."""
        if cell.role is Role.STEP:
            return self._of_step(cell)
        if cell.role is Role.ROLLBACK:
            return self._of_rollback(cell)
        if cell.role is Role.VERIFY:
            return self._of_verification(cell)
        closeout = self._run.closeout
        if cell.role is Role.MANUAL and self._run.has_reached(cell.number):
            attested = any(cell.name in run.closeout.attested for run in (self._run, self._chain.head))
            return "attested" if attested else "awaits attestation"
        if cell.role is Role.HEALTH and (result := (closeout.baseline | closeout.final).get(cell.name)):
            return "passed" if result.passed else StepStatus.FAILED
        if cell.number in self._passed:
            return "passed" if cell.role is Role.CHECK else "ran"
        if cell.role is Role.RECOVER or cell.header.equivalent_to:
            return ""  # It runs inside another cell, if at all.
        return self._unfinished(cell)

    def _unfinished(self, cell: PlanCell) -> str:
        failure = self._run.failure
        if failure is None or failure.cell != cell.number:
            return _NOT_RUN
        return "stopped" if failure.cause in (*ev.REFUSALS, ev.Cause.INTERRUPTED) else StepStatus.FAILED

    def _of_step(self, cell: PlanCell) -> str:
        counts = self._steps.get(cell.name, Counter())
        for status in (StepStatus.RUNNING, StepStatus.FAILED, StepStatus.UNKNOWN, StepStatus.RAN):
            if counts[status]:
                return status
        if len(counts) > 1:
            most = StepStatus.VERIFIED if counts[StepStatus.VERIFIED] else StepStatus.ROLLED_BACK
            return f"{counts[most]} of {counts.total()} {most}"
        if (only := next(iter(counts), StepStatus.PENDING)) != StepStatus.PENDING:
            return f"{only} {self._remarks.get(cell.name, '')}".strip()
        run = self._run
        is_asked_for = run.grant and not (run.closed or run.grant.ending or run.grant.approval or run.grant.denial)
        is_next = run.next_slot is not None and run.next_slot.cell == cell.number
        return "awaits approval" if is_asked_for and is_next else self._unfinished(cell)

    def _of_verification(self, cell: PlanCell) -> str:
        for run in reversed(self._chain.runs):
            if not run.undoes and (steps := [step for step in run.started if group_of(step.id) == cell.name]):
                if steps[-1].status is StepStatus.VERIFIED:
                    return "passed"
                is_same_plan = run.brief.fingerprint == self._run.brief.fingerprint
                if is_same_plan and (result := steps[-1].verified.get(cell.number)):
                    return "passed" if result.passed else StepStatus.FAILED
                break
        return _NOT_RUN

    def _of_rollback(self, cell: PlanCell) -> str:
        for run in reversed(self._chain.runs):
            if steps := [step for step in run.started if group_of(step.id) == cell.name]:
                if not run.undoes:
                    break
                status = steps[-1].status
                return "running" if status is StepStatus.RAN and not run.stop else status
        return _NOT_RUN
