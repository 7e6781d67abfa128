"""A program: the cells that one run shows and must pass. For a rollback it is derived from the plan."""

import itertools
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from nbgate.core.errors import BadInput, Reason, Refused, did_you_mean
from nbgate.core.model.events import Expanded, Opened
from nbgate.core.model.records import HealthOutline, Obligation, Progress, Role, RunKind, Slot, StepOutline, StepStatus
from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.notebook import INJECTED_TAG, Cell
from nbgate.core.runbook.plan import Plan, PlanCell, Step
from nbgate.core.wording import NextCommand

INJECTED = -1  # Cells that nbgate adds have no place in the runbook, so they get numbers below zero.
_HEADING = -2
WORKSPACE_CHECK = "git-diff-check"
_ABOVE = (Role.LOAD, Role.PARAMETERS, Role.RUNBOOK)


@dataclass(frozen=True)
class Program:
    """The cells and the steps of one run: a fresh one, a resume or a rollback."""

    plan: Plan
    cells: tuple[PlanCell, ...]  # In the order shown.
    steps: tuple[Step, ...]  # For a rollback, each one's `cell` is the %%rollback cell.
    stops_at: str = ""
    skipped: frozenset[int] = frozenset()  # In a resume: cells whose work an earlier run has done.
    retried: frozenset[str] = frozenset()
    undoes: bool = False

    @cached_property
    def required(self) -> list[PlanCell]:
        """The cells that the run must pass, in order."""
        acting = {step.cell.number for step in self.steps}
        idle = (Role.PROSE, Role.ROLLBACK, Role.RECOVER, *_ABOVE)
        return [
            cell
            for cell in self.cells
            if cell.number in acting
            or not (cell.role in idle or cell.header.equivalent_to or cell.number in self.skipped)
        ]

    @property
    def health(self) -> tuple[HealthOutline, ...]:
        cells = [cell for cell in self.plan.checks.values() if cell.role is Role.HEALTH]
        found = [HealthOutline(cell.name, cell.number, not cell.header.optional) for cell in cells]
        if self.plan.contract.authority.workspace:
            found.append(HealthOutline(WORKSPACE_CHECK, self.plan.contract_cell.number))
        return tuple(found)

    @property
    def obligations(self) -> tuple[Obligation, ...]:
        found = []
        for cell in (cell for cell in self.cells if cell.role is Role.MANUAL):
            below = next((group_of(step.id) for step in self.steps if step.cell.number > cell.number), "")
            holds = "" if cell.header.optional or cell.header.external else below
            text, required = cell.body.strip(), not cell.header.optional
            found.append(Obligation(cell.name, cell.number, text, required, holds, external=cell.header.external))
        return tuple(found)

    @property
    def outline(self) -> tuple[Slot, ...]:
        return tuple(Slot(cell.number, cell.role, cell.name) for cell in self.required)

    def step_outline(self, step: Step) -> StepOutline:
        header = self.plan.steps[step.id].cell.header
        # After a first attempt the system is no longer in the state that `--before` describes.
        before = [] if step.id in self.retried else step.verifies
        return StepOutline(
            step.id,
            step.cell.number,
            checks=tuple(cell.number for cell in step.checks),
            verifies=tuple(cell.number for cell in step.verifies),
            must_fail_before=tuple(cell.number for cell in before if cell.header.before == "fails"),
            must_pass_before=tuple(cell.number for cell in before if cell.header.before == "passes"),
            footprint=header.changes,
            irreversible=header.irreversible,
            expect=step.cell.header.expect,
            retry=step.id in self.retried,
            each=header.each if step.unexpanded else "",
            after=header.after,
        )

    def next_set(self, started: int) -> list[Step]:
        """Return the step after the `started` ones, and those that one request may cover with it."""
        first, *later = self.steps[started:]
        if first.cell.header.separately:
            return [first]
        return [first, *itertools.takewhile(lambda step: not _starts_a_set(step), later)]

    def with_values(self, parameters_source: str, injected_source: str) -> "Program":
        """Put in the parameters cell as it ran, and the injected cell where papermill would put it."""
        cells = list(self.cells)
        at = next((i for i, cell in enumerate(cells) if cell.role is Role.PARAMETERS), -1)
        if parameters_source and at >= 0:
            cells[at] = replace(cells[at], cell=replace(cells[at].cell, source=parameters_source))
        if injected_source:
            injected = Cell("code", injected_source, (INJECTED_TAG,))
            cells.insert(at + 1, PlanCell(INJECTED, injected, Header(Role.PARAMETERS), injected_source))
        return replace(self, cells=tuple(cells))


def _starts_a_set(step: Step) -> bool:
    """Tell whether a step needs a request of its own, filed once the steps before it are done."""
    header, item = step.cell.header, step.cell.item
    after_the_canary = bool(item and header.canary and item.index == header.canary)
    # A saved plan that was made before an earlier step ran would be stale.
    return header.separately or after_the_canary or step.unexpanded or any(c.header.produces for c in step.previews)


def forward(plan: Plan) -> Program:
    """Return the program of a fresh run: every cell and every step."""
    return Program(plan, plan.cells, tuple(plan.steps.values()))


def resumed(plan: Plan, chain: Mapping[str, Progress]) -> Program:
    """Return the program of a resume, which is what remains.

    Finished steps and their preconditions never run again, nor does a health baseline.
    """
    finished = {name for name, one in chain.items() if one.status is StepStatus.VERIFIED}
    rest = tuple(step for step in plan.steps.values() if step.id not in finished)
    open_groups = {group_of(step.id) for step in rest}
    whole = [step for step in plan.declared.values() if step.id not in open_groups]
    done = [cell for step in whole for cell in (*step.checks, *step.previews, step.cell, *step.verifies)]
    return Program(
        plan,
        plan.cells,
        rest,
        skipped=frozenset(cell.number for cell in (*done, *plan.having(Role.HEALTH))),
        retried=frozenset(name for name, one in chain.items() if one.status in (StepStatus.FAILED, StepStatus.UNKNOWN)),
    )


def the_one_step(given: Sequence[str]) -> str:
    """Return what `--step` names, or "". Raises BadInput for several, of which only one would be undone."""
    if len(set(given)) > 1:
        raise BadInput("--step takes one step. Roll them back one after another, the latest first. Nothing ran.")
    return given[0] if given else ""


def backward(
    plan: Plan, chain: Mapping[str, Progress], root: str, only: str = "", *, unresolved: bool = False
) -> Program:
    """Return the program that undoes the started steps in reverse order, or `only` one.

    Raises Refused where nothing can be undone. `unresolved` says that the chain holds its locks, and can be closed.
    """
    applied = [name for name in reversed(list(chain)) if chain[name].status is not StepStatus.ROLLED_BACK]
    if only and only not in plan.steps | plan.declared:
        raise BadInput(f"There is no step {only}.{did_you_mean(only, plan.steps)}")
    wanted = [name for name in applied if only in ("", name, group_of(name))]
    if not wanted:
        what = f"Step {only} of run {root}" if only else f"Run {root}"
        raise Refused(
            f"{what} has nothing applied, so there is nothing to roll back.",
            NextCommand("status", (root,)),
            code=Reason.NOTHING_TO_DO,
        )
    stands_on = {name: plan.steps[name].cell.header.after for name in applied}
    leave = (
        NextCommand("close", (root, "--reason", "why it stays as it is"))
        if unresolved
        else NextCommand("status", (root,))
    )
    if final := _irreversible_dependant(plan, only, stands_on):
        raise Refused(
            f"Step {final} is irreversible, and stands on step {group_of(only)} (--after). Nothing was rolled back.",
            "if you know that undoing it is safe, do so under a runbook of its own, or as a deviation in the notebook",
            leave,
            code=Reason.HAS_DEPENDANT,
        )
    if dependant := standing_on(only, stands_on):
        raise Refused(
            f"Step {dependant} is applied, and stands on step {only} (--after). Nothing was rolled back.",
            NextCommand("rollback", (root, "--step", group_of(dependant))),
            code=Reason.HAS_DEPENDANT,
        )
    reached, staying = reach_of_rollback(wanted, {group_of(name) for name in wanted if not plan.steps[name].rollback})
    undo = [Step(rollback) for name in reached if (rollback := plan.steps[name].rollback)]
    stops_at = staying[0] if staying else ""
    if not undo:
        alone = (group_of(name) for name in applied if plan.steps[name].rollback and not standing_on(name, stands_on))
        raise Refused(
            f"Step {stops_at} is irreversible: {plan.steps[stops_at].cell.header.irreversible}. "
            "Nothing was rolled back.",
            *(NextCommand("rollback", (root, "--step", name)) for name in itertools.islice(alone, 1)),
            leave,
            code=Reason.IRREVERSIBLE,
        )
    # Set-up below the last started step may never have run, unless the rollback stands below it too.
    last = max((plan.steps[name] for name in chain), key=lambda step: step.cell.number)
    reach = max(cell.number for cell in (last.cell, *last.verifies, *(step.cell for step in undo)))
    begun = set(map(group_of, chain))
    ahead = min(
        (s.cell.number for s in plan.declared.values() if s.id not in begun and s.cell.number > last.cell.number),
        default=reach,
    )
    kept = [c for c in plan.having(*_ABOVE, Role.SETUP, Role.SNAPSHOT) if c.number < min(reach, ahead)]
    text = f"# Rollback\n\nThis run undoes steps of run `{root}`, from the plan and baselines in the ledger."
    heading = PlanCell(_HEADING, Cell("markdown", text), Header(Role.PROSE), text)
    acting = dict.fromkeys(plan.numbered[step.cell.number] for step in undo)
    return Program(plan, (heading, *kept, *acting), tuple(undo), stops_at, undoes=True)


def reach_of_rollback(applied: Sequence[str], irreversible: Container[str]) -> tuple[list[str], list[str]]:
    """Split the applied steps, latest first, into those that a rollback undoes and those that it leaves.

    It stops at the first one that is irreversible.
    """
    undone = list(itertools.takewhile(lambda name: group_of(name) not in irreversible, applied))
    return undone, list(applied[len(undone) :])


def _irreversible_dependant(plan: Plan, step: str, applied: Mapping[str, Sequence[str]]) -> str:
    """Return an applied step with no rollback that stands on this one, directly or through others, or ""."""
    below = {group_of(step)}
    for name in reversed(list(applied)):  # From the first that was applied.
        if below.intersection(applied[name]):
            if plan.steps[name].rollback is None:
                return name
            below.add(group_of(name))
    return ""


def standing_on(step: str, applied: Mapping[str, Sequence[str]]) -> str:
    """Return a step that keeps this one from being undone alone, or "". `applied` gives each one's `--after`."""
    return next((name for name, after in applied.items() if group_of(step) in after), "")


def for_run(plan: Plan, opened: Opened, expansions: Iterable[Expanded] = ()) -> Program:
    """Return the program of an opened run. `expansions` are all its lists, where it has added to them."""
    plan = plan.expanded(tuple(expansions) or opened.expansions)
    if opened.brief.kind is RunKind.ROLLBACK:
        program = backward(plan, {one.step: one for one in opened.inherited}, opened.root, opened.only)
    elif opened.brief.kind is RunKind.RESUME:
        program = resumed(plan, {one.step: one for one in opened.inherited})
    else:
        program = forward(plan)
    return program.with_values(opened.parameters_source, opened.injected_source)
