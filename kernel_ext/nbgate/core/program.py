"""A program: the cells that one run shows and must pass. For a rollback it is derived from the plan."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from nbgate.core.errors import BadInput, Refused, did_you_mean
from nbgate.core.events import Opened
from nbgate.core.headers import Header, Role
from nbgate.core.notebook import INJECTED_TAG, Cell
from nbgate.core.plan import Plan, PlanCell, Step
from nbgate.core.records import Progress, RunKind, Slot, StepOutline, StepStatus

INJECTED = -1  # Cells that nbgate adds have no place in the runbook, so they get numbers below zero.
_HEADING = -2
_ABOVE = (Role.LOAD, Role.PARAMETERS, Role.RUNBOOK)


@dataclass(frozen=True)
class Program:
    plan: Plan
    cells: tuple[PlanCell, ...]  # In the order shown.
    steps: tuple[Step, ...]  # For a rollback, each one's `cell` is the %%rollback cell.
    stops_at: str = ""

    @cached_property
    def required(self) -> list[PlanCell]:
        acting = {step.cell.number for step in self.steps}
        idle = (Role.PROSE, Role.ROLLBACK, *_ABOVE)
        return [cell for cell in self.cells if cell.number in acting or cell.role not in idle]

    @property
    def outline(self) -> tuple[Slot, ...]:
        return tuple(Slot(cell.number, cell.role, cell.name) for cell in self.required)

    def step_outline(self, step: Step) -> StepOutline:
        header = self.plan.steps[step.id].cell.header
        return StepOutline(
            step.id,
            step.cell.number,
            checks=tuple(cell.number for cell in step.checks),
            verifies=tuple(cell.number for cell in step.verifies),
            must_fail_before=tuple(cell.number for cell in step.verifies if cell.header.before == "fails"),
            must_pass_before=tuple(cell.number for cell in step.verifies if cell.header.before == "passes"),
            footprint=header.changes,
            irreversible=header.irreversible,
            expect=step.cell.header.expect,
        )

    def with_values(self, parameters_source: str, injected_source: str) -> "Program":
        """With the parameters cell as it ran, and the injected cell where papermill would put it."""
        cells = list(self.cells)
        at = next((i for i, cell in enumerate(cells) if cell.role is Role.PARAMETERS), -1)
        if parameters_source and at >= 0:
            cells[at] = replace(cells[at], cell=replace(cells[at].cell, source=parameters_source))
        if injected_source:
            injected = Cell("code", injected_source, (INJECTED_TAG,))
            cells.insert(at + 1, PlanCell(INJECTED, injected, Header(Role.PARAMETERS), injected_source))
        return replace(self, cells=tuple(cells))


def forward(plan: Plan) -> Program:
    return Program(plan, plan.cells, tuple(plan.steps.values()))


def backward(plan: Plan, chain: Mapping[str, Progress], root: str, only: str = "") -> Program:
    """Undo the started steps in reverse order, or `only` one. Raises Refused where nothing can be undone."""
    applied = [name for name in reversed(list(chain)) if chain[name].status is not StepStatus.ROLLED_BACK]
    if only and only not in plan.steps:
        raise BadInput(f"There is no step {only}.{did_you_mean(only, plan.steps)}")
    wanted = [name for name in applied if only in ("", name)]
    if not wanted:
        what = f"Step {only} of run {root}" if only else f"Run {root}"
        raise Refused(f"{what} has nothing applied, so there is nothing to roll back.", f"nbgate status {root}")
    undo, stops_at = [], ""
    for name in wanted:
        rollback = plan.steps[name].rollback
        if rollback is None:
            stops_at = name
            break
        undo.append(Step(rollback))
    if not undo:
        raise Refused(
            f"Step {stops_at} is irreversible: {plan.steps[stops_at].cell.header.irreversible}. "
            "Nothing was rolled back.",
            f"nbgate close {root} --reason 'why it stays as it is'",
        )
    # Set-up below the last started step may never have run, unless the rollback stands below it too.
    last = plan.steps[list(chain)[-1]]
    reach = max(cell.number for cell in (last.cell, *last.verifies, *(step.cell for step in undo)))
    ahead = min((s.cell.number for s in plan.steps.values() if s.id not in chain), default=reach)
    kept = [c for c in plan.having(*_ABOVE, Role.SETUP, Role.SNAPSHOT) if c.number < min(reach, ahead)]
    text = f"# Rollback\n\nThis run undoes steps of run `{root}`, from the plan and baselines in the ledger."
    heading = PlanCell(_HEADING, Cell("markdown", text), Header(Role.PROSE), text)
    return Program(plan, (heading, *kept, *(step.cell for step in undo)), tuple(undo), stops_at)


def of(plan: Plan, opened: Opened) -> Program:
    """The program of a run that has been opened."""
    if opened.brief.kind is RunKind.ROLLBACK:
        program = backward(plan, {one.step: one for one in opened.inherited}, opened.root, opened.only)
    else:
        program = forward(plan)
    return program.with_values(opened.parameters_source, opened.injected_source)
