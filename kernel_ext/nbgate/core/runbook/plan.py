"""The plan: a runbook's cells with their roles, and its fingerprint."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from nbgate.core.canonical import canonical, digest
from nbgate.core.model.events import Expanded
from nbgate.core.model.records import Role
from nbgate.core.runbook import look_arounds
from nbgate.core.runbook.contract import Contract
from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.items import Item, item_id
from nbgate.core.runbook.notebook import INJECTED_TAG, PAPERMILL_ERROR_TAG, PARAMETERS_TAG, Cell, Notebook
from nbgate.core.runbook.parameters import Parameter, assigns_literals, skeleton

COMMAND = re.compile(r"\s*%nbgate(?:[ \t]+([^\n]*))?\s*")
LOADS_NBGATE = re.compile(r"(?m)^\s*%(?:re)?load_ext\s+nbgate\s*$")
_LOAD_LINE = re.compile(r"\s*(%(?:re)?load_ext\s+[\w.]+\s*|#.*)?")
_PAPERMILL_STYLE = 'style="color:red; font-family:Helvetica Neue, Helvetica, Arial, sans-serif; font-size:2em;"'
_PAPERMILL_NOTICE = re.compile(
    re.escape(f"<span {_PAPERMILL_STYLE}>An Exception was encountered at '")
    + r"""<a href="#papermill-error-cell">In \[(\d+|None)\]</a>'\.</span>|"""
    + re.escape(f'<span id="papermill-error-cell" {_PAPERMILL_STYLE}>')
    + "Execution using papermill encountered an exception here and stopped:</span>"
)


@dataclass(frozen=True, eq=False)
class PlanCell:
    """A cell of the runbook, with its header parsed. In a step that `--each` made, it also holds the item."""

    number: int  # Its place in the runbook, from 1, counting prose too.
    cell: Cell
    header: Header
    body: str
    item: Item | None = None

    @property
    def role(self) -> Role:
        return self.header.role

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def label(self) -> str:
        """The cell as messages name it, such as "cell 7 (step deploy)"."""
        return f"cell {self.number} ({f'{self.role} {self.name}'.strip()})"


@dataclass(eq=False)
class Step:
    """A `%%step` cell, with the cells that check, preview, verify and undo it."""

    cell: PlanCell
    checks: list[PlanCell] = field(default_factory=list)
    previews: list[PlanCell] = field(default_factory=list)
    verifies: list[PlanCell] = field(default_factory=list)
    rollback: PlanCell | None = None

    @property
    def id(self) -> str:
        return self.cell.name

    @property
    def unexpanded(self) -> bool:
        """Whether this is a `--each` step that its items have not yet replaced."""
        return bool(self.cell.header.each) and self.cell.item is None

    def for_item(self, item: Item) -> "Step":
        """Return the copy of this `--each` step for one item."""

        def own(cell: PlanCell) -> PlanCell:
            header = cell.header
            name = header.name if cell.role is Role.CHECK else item_id(self.id, item.label)
            return replace(cell, header=replace(header, name=name), item=item)

        checks, previews, verifies = (list(map(own, cells)) for cells in (self.checks, self.previews, self.verifies))
        return Step(
            cell=own(self.cell),
            checks=checks,
            previews=previews,
            verifies=verifies,
            rollback=own(self.rollback) if self.rollback else None,
        )


@dataclass(frozen=True)
class Plan:
    """A parsed runbook: its cells, contract, parameters and steps."""

    notebook: Notebook  # As saved, less outputs, look-arounds and papermill's cells.
    cells: tuple[PlanCell, ...]
    contract: Contract
    parameters: dict[str, Parameter]
    injected: dict[str, Any]  # Values from an injected cell that was saved with the notebook.
    declared: dict[str, Step]  # The steps as they are written.
    expansions: tuple[Expanded, ...] = ()
    look_arounds: dict[int, Cell] = field(default_factory=dict)  # By number. A stored plan has only `left_out`.

    def expanded(self, expansions: Iterable[Expanded]) -> "Plan":
        """Return the plan with these lists of items for its `--each` steps."""
        wanted = tuple(expansions)
        return self if wanted == self.expansions else replace(self, expansions=wanted)

    @cached_property
    def steps(self) -> dict[str, Step]:
        """The steps by id, with the items in the place of each `--each` step whose list is known."""
        lists, steps = {one.step: one for one in self.expansions}, []
        for step in self.declared.values():
            if (variable := step.cell.header.each) and (known := lists.get(step.id)):
                for index, label in enumerate(known.labels):
                    steps.append(step.for_item(Item(variable=variable, blob=known.blob, index=index, label=label)))
            else:
                steps.append(step)
        return {step.id: step for step in steps}

    @cached_property
    def item_variables(self) -> dict[int, str]:
        """The variable that holds the item, by the number of each cell of a `--each` step."""
        return {
            cell.number: step.cell.header.each
            for step in self.declared.values()
            for cell in (*step.checks, *step.previews, step.cell, *step.verifies, step.rollback)
            if cell and step.cell.header.each
        }

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.notebook)

    @property
    def left_out(self) -> list[int]:
        """The numbers of the cells that were look-arounds in the saved file."""
        cells = enumerate(self.notebook.cells, 1)
        return [number for number, cell in cells if cell.empty and cell.tags == look_arounds.LEFT_OUT.tags]

    @cached_property
    def snapshots(self) -> list[PlanCell]:
        return self.having(Role.SNAPSHOT)

    @cached_property
    def numbered(self) -> dict[int, PlanCell]:
        """The cells by number."""
        return {cell.number: cell for cell in self.cells}

    @cached_property
    def checks(self) -> dict[str, PlanCell]:
        """The checks and health checks by name, without those that only stand in for another."""
        return {cell.name: cell for cell in self.having(Role.CHECK, Role.HEALTH) if not cell.header.equivalent_to}

    @cached_property
    def recoveries(self) -> dict[int, PlanCell]:
        """The `%%recover` cells, by the cell number of the check that each repairs."""
        return {self.checks[cell.name].number: cell for cell in self.having(Role.RECOVER)}

    @cached_property
    def equivalents(self) -> dict[int, list[PlanCell]]:
        """The `--equivalent-to` cells, by the cell number of the check that they stand in for."""
        found: dict[int, list[PlanCell]] = {}
        for cell in self.cells:
            if cell.header.equivalent_to:
                found.setdefault(self.checks[cell.header.equivalent_to].number, []).append(cell)
        return found

    @property
    def contract_cell(self) -> PlanCell:
        """The `%%runbook` cell, which every plan that is fit to run has."""
        return self.having(Role.RUNBOOK)[0]

    def is_parameters_source(self, source: str) -> bool:
        """Tell whether this is the plan's parameters cell, whatever values have been typed into it."""
        saved = [skeleton(cell.body) for cell in self.having(Role.PARAMETERS)]
        return assigns_literals(source) and skeleton(source) in saved

    def having(self, *roles: Role) -> list[PlanCell]:
        """Return the cells that have one of these roles."""
        return [cell for cell in self.cells if cell.role in roles]


def only_loads(source: str) -> bool:
    """Return whether the cell loads extensions and does nothing else."""
    lines = source.split("\n")
    return all(map(_LOAD_LINE.fullmatch, lines)) and any(line.lstrip().startswith("%") for line in lines)


def is_papermill_notice(cell: Cell) -> bool:
    """Return whether this is one of the two cells that papermill adds after an error.

    They are known by their exact text, and not by a tag alone.
    """
    tagged = cell.type == "markdown" and PAPERMILL_ERROR_TAG in cell.tags
    return tagged and bool(_PAPERMILL_NOTICE.fullmatch(cell.source))


def is_injected(cell: Cell) -> bool:
    """Return whether this is the cell of parameter values that papermill adds."""
    return cell.type == "code" and INJECTED_TAG in cell.tags


def is_command(cell: Cell) -> bool:
    """Return whether this is a `%nbgate ...` cell.

    Such a cell steers a run. Autosave may have kept it, but it is no part of the plan.
    """
    return cell.type == "code" and bool(COMMAND.fullmatch(cell.source))


def is_parameters(cell: Cell) -> bool:
    """Tell whether this is the cell that declares the parameters."""
    return cell.type == "code" and PARAMETERS_TAG in cell.tags


def fingerprint(notebook: Notebook) -> str:
    """Return the SHA-256 of each cell's type, source and execution tags, without the parameters' values."""
    left_out = look_arounds.find(notebook)
    return digest(
        canonical(
            [
                [cell.type, skeleton(cell.source) if is_parameters(cell) else cell.source, cell.execution_tags]
                for number, cell in enumerate(notebook.cells, 1)
                if not (cell.empty or is_injected(cell) or is_papermill_notice(cell) or is_command(cell))
                and number not in left_out
            ]
        )
    )
