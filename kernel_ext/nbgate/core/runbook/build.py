"""From a notebook to a plan, with a finding for each fault in its structure."""

import contextlib
import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from nbgate.core.errors import BadInput, did_you_mean
from nbgate.core.model.records import Role
from nbgate.core.runbook import look_arounds, parameters
from nbgate.core.runbook.contract import Contract, parse_contract
from nbgate.core.runbook.footprints import holes
from nbgate.core.runbook.headers import MAGICS, Header, magic_of, split_header
from nbgate.core.runbook.notebook import FORBIDDEN_TAGS, Cell, Notebook
from nbgate.core.runbook.plan import (
    LOADS_NBGATE,
    Plan,
    PlanCell,
    Step,
    is_command,
    is_injected,
    is_papermill_notice,
    is_parameters,
    only_loads,
)
from nbgate.core.values.keypaths import parse_pattern

_NO_CONTRACT = Contract(id="", title="", outcome="", risk="")


@dataclass(frozen=True)
class Finding:
    """One fault in a runbook, with its cell's number if it has one. One that does not block is a notice."""

    cell: int | None
    message: str  # The fault, then the fix.
    blocking: bool = True

    def __str__(self) -> str:
        where = f"cell {self.cell}: " if self.cell else ""
        return f"{where}{'error' if self.blocking else 'notice'}: {self.message}"


def foreign_kernel(notebook: Notebook) -> str:
    """Return the notebook's language if that is not Python, and "" if it is."""
    language = notebook.setting("kernelspec", "language") or notebook.setting("language_info", "name")
    kernel = notebook.setting("kernelspec", "name")
    if not language and re.search(r"powershell|sql|^(ir|bash|julia.*)$", kernel, re.IGNORECASE):
        return kernel
    return "" if language.lower().startswith(("python", "ipython")) else language


def build_plan(notebook: Notebook) -> tuple[Plan, list[Finding]]:
    """Return the notebook's plan, and the findings about its structure. The plan is fit to run only if none blocks."""
    return _Planner().build(notebook)


class _Planner:
    """The builder of one plan. It collects findings, and carries on after each."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.cells: list[PlanCell] = []
        self.bad_header = False

    def fault(self, cell: PlanCell | None, message: str, *, blocking: bool = True) -> None:
        self.findings.append(Finding(cell.number if cell else None, message, blocking))

    def having(self, role: Role) -> list[PlanCell]:
        return [cell for cell in self.cells if cell.role is role]

    def build(self, notebook: Notebook) -> tuple[Plan, list[Finding]]:
        own = [cell for cell in notebook.cells if not (is_injected(cell) or is_papermill_notice(cell))]
        left_out = look_arounds.find(Notebook(tuple(own)))
        kept = (look_arounds.LEFT_OUT if number in left_out else cell for number, cell in enumerate(own, 1))
        bare = Notebook(tuple(replace(cell, outputs=(), count=None) for cell in kept), notebook.metadata)
        if language := foreign_kernel(notebook):
            self.fault(None, f"This is a {language} notebook, and nbgate runs only Python. Use a Python kernel.")
            plan = Plan(notebook=bare, cells=(), contract=_NO_CONTRACT, parameters={}, injected={}, declared={})
            return plan, self.findings
        for number, cell in enumerate(bare.cells, 1):
            if not (cell.empty or is_command(cell)):
                self.add_cell(number, cell)
        contract = self.read_contract()
        declared = self.read_parameters(contract)
        injected = self.read_injected_values(notebook, declared)
        # A cell whose header cannot be read would make its neighbours look wrong too.
        steps = {} if self.bad_header else self.assemble_steps()
        plan = Plan(
            notebook=bare,
            cells=tuple(self.cells),
            contract=contract,
            parameters=declared,
            injected=injected,
            declared=steps,
            look_arounds={number: replace(cell, outputs=()) for number, cell in left_out.items()},
        )
        self.review_look_arounds(left_out)
        return plan, self.findings

    def review_look_arounds(self, numbers: Iterable[int]) -> None:
        loading = next((cell.number for cell in self.having(Role.LOAD)), 0)
        for number in numbers:
            if number < loading:
                text = "This look-around stands above `%load_ext nbgate`, where a new kernel would run it unguarded."
                self.findings.append(Finding(number, f"{text} Delete it, or move it below %%runbook, and save."))
            else:
                text = f"This was run by hand, outside the plan, and is left out. {look_arounds.HOW_TO_KEEP}"
                self.findings.append(Finding(number, text, blocking=False))

    def add_cell(self, number: int, cell: Cell) -> None:
        header, body = Header(Role.PROSE), cell.source
        if is_parameters(cell):
            header = Header(Role.PARAMETERS)
        elif cell.type == "code" and only_loads(cell.source) and not self.having(Role.RUNBOOK):
            header = Header(Role.LOAD)
        elif cell.type == "code":
            try:
                header, body = split_header(cell.source)
            except BadInput as error:
                self.findings.append(Finding(number, str(error)))
                self.bad_header = True
                header, body = Header(Role(magic_of(cell.source))), "pass"
        planned = PlanCell(number=number, cell=cell, header=header, body=body)
        self.cells.append(planned)
        for tag in FORBIDDEN_TAGS:
            if tag in cell.tags and cell.type == "code":
                self.fault(planned, f"The tag {tag} would hide a failure or skip a cell. Remove it.")
        if header.role in MAGICS and not body.strip():
            self.fault(planned, f"%%{header.role} has no body. Write it below the header.")
        magic = magic_of(cell.source)
        if header.role is Role.SETUP and (near := difflib.get_close_matches(magic, MAGICS, 1, 0.75)):
            self.fault(planned, f"There is no %%{magic}. Did you mean %%{near[0]}?")
        if header.role is Role.PROSE and magic in MAGICS:
            self.fault(planned, f"This %%{magic} is in a {cell.type} cell and would not run. Make it code.")

    def read_contract(self) -> Contract:
        found = self.having(Role.RUNBOOK)
        if not found:
            if fenced := next(
                (one for one in self.having(Role.PROSE) if "```yaml\n%%runbook" in one.cell.source), None
            ):
                self.fault(fenced, "The %%runbook is in a yaml fence of this prose cell. Make it a code cell.")
            else:
                self.fault(None, "There is no %%runbook cell. Add one with version, id, title, outcome and risk.")
            return _NO_CONTRACT
        for repeated in found[1:]:
            self.fault(repeated, f"Cell {found[0].number} is already the %%runbook cell. Keep one.")
        above = [cell for cell in self.cells if cell.number < found[0].number and cell.role is not Role.PROSE]
        if not (above and LOADS_NBGATE.search(above[0].body)):
            self.fault(above[0] if above else found[0], "The first code cell must be `%load_ext nbgate`. Add it.")
        for cell in above:
            if cell.role not in (Role.LOAD, Role.PARAMETERS):
                self.fault(
                    cell,
                    "Only %load_ext and the cell tagged `parameters` stand above %%runbook. "
                    "Move the other code below it, or add the tag.",
                )
        try:
            return parse_contract(found[0].body)
        except BadInput as error:
            self.fault(found[0], f"%%runbook: {error}")
            return _NO_CONTRACT

    def read_parameters(self, contract: Contract) -> dict[str, parameters.Parameter]:
        found, runbook = self.having(Role.PARAMETERS), next(iter(self.having(Role.RUNBOOK)), None)
        for repeated in found[1:]:
            self.fault(repeated, f"Cell {found[0].number} already has the `parameters` tag. Merge the two.")
        if found and runbook and found[0].number > runbook.number:
            self.fault(found[0], "The parameters cell stands below %%runbook. Move it above.")
        try:
            declared = parameters.declare(found[0].body, contract.parameters) if found else {}
        except BadInput as error:
            self.fault(found[0], f"In the parameters cell, {error}")
            return {}
        for name in contract.parameters:
            try:
                _ = parameters.find(declared, name).choices
            except BadInput as error:
                self.fault(runbook, f"%%runbook: parameters.{name}: {error}")
        return declared

    def read_injected_values(self, notebook: Notebook, declared: dict[str, parameters.Parameter]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        try:
            for cell in filter(is_injected, notebook.cells):
                values |= parameters.literal_values(cell.source)
            for name in values:
                parameters.find(declared, name)
        except BadInput as error:
            self.fault(None, f"In the injected parameters: {error}")
        return values

    def assemble_steps(self) -> dict[str, Step]:
        """Return the steps by id, each with its cells attached, and check the cells' names and order."""
        for roles in ((Role.SNAPSHOT,), (Role.STEP,), (Role.CHECK, Role.HEALTH, Role.MANUAL), (Role.RECOVER,)):
            first: dict[str, PlanCell] = {}
            for cell in self.cells:
                if cell.role in roles and first.setdefault(cell.name, cell) is not cell:
                    self.fault(cell, f"Cell {first[cell.name].number} has this name already. Rename one.")
        steps = {cell.name: Step(cell) for cell in self.having(Role.STEP)}
        ahead = [step.cell for step in reversed(steps.values())]
        above: PlanCell | None = None
        for cell in self.cells:
            if ahead and cell is ahead[-1]:
                above = ahead.pop()
            elif cell.role is Role.RECOVER or cell.header.equivalent_to:
                self.review_stand_in(cell)
            elif cell.role is Role.HEALTH and above:
                self.fault(cell, "A health check takes its baseline before the first step. Move it up.")
            elif cell.role is Role.SNAPSHOT and above:
                self.fault(cell, "Snapshots stand above the first step. Move this one up.")
            elif cell.role is Role.CHECK and not (cell.header.for_step or ahead):
                self.fault(cell, "No step follows this check. Move it above one, or make it a %%verify.")
            elif cell.role is Role.CHECK:
                self.attach(cell, cell.header.for_step or ahead[-1].name, steps, above)
            elif cell.role in (Role.PREVIEW, Role.VERIFY, Role.ROLLBACK):
                self.attach(cell, cell.name, steps, above)
        snapshots = {cell.name: cell for cell in self.having(Role.SNAPSHOT)}
        manuals = self.having(Role.MANUAL)
        for step in steps.values():
            self.review_step(step, snapshots)
            self.review_items(step)
            self.review_products(step, steps)
            for cell in manuals:
                if step.verifies and step.cell.number < cell.number < step.verifies[-1].number:
                    self.fault(cell, f"This stands between step {step.id} and its verification. Move it below that.")
            for name in step.cell.header.after:
                if name not in steps or steps[name].cell.number >= step.cell.number:
                    self.fault(step.cell, f"--after {name} names no step above this one. Move it, or correct the name.")
        for cell in snapshots.values():
            if cell.header.target and cell.header.volatile:
                self.fault(cell, "A --target must be compared, and --volatile never is. Keep one.")
        return steps

    def review_stand_in(self, cell: PlanCell) -> None:
        """Check that a repair or an equivalent names a check that allows it.

        Such a cell runs only when that check has failed.
        """
        name = cell.header.equivalent_to or cell.name
        checks = {c.name: c for c in self.cells if c.role in (Role.CHECK, Role.HEALTH) and not c.header.equivalent_to}
        if name not in checks:
            self.fault(cell, f"There is no check or health check {name}.{did_you_mean(name, checks) or ' Add it.'}")
        elif cell.header.equivalent_to and not checks[name].header.allow_equivalent:
            self.fault(cell, f"{name} allows no equivalent. Add --allow-equivalent to cell {checks[name].number}.")

    def attach(self, cell: PlanCell, name: str, steps: dict[str, Step], above: PlanCell | None) -> None:
        """Add a check, preview, verification or rollback to the step `name`.

        `above` is the nearest step above the cell.
        """
        step = steps.get(name)
        if step is None:
            self.fault(cell, f"There is no step {name}.{did_you_mean(name, steps) or ' Add it.'}")
        elif cell.role is Role.ROLLBACK:
            if step.rollback:
                self.fault(cell, f"Cell {step.rollback.number} already rolls back {name}. Merge the two.")
            step.rollback = cell
        elif cell.role is Role.VERIFY:
            if above is not step.cell:
                self.fault(cell, f"Move this verification below step {name} and above the next step.")
            step.verifies.append(cell)
        else:
            if cell.number > step.cell.number:
                self.fault(cell, f"This {cell.role} comes after step {name}. Move it above the step.")
            if cell.role is Role.CHECK:
                step.checks.append(cell)
            else:
                step.previews.append(cell)

    def review_step(self, step: Step, snapshots: dict[str, PlanCell]) -> None:
        """Check the step's verification, its rollback or the reason for none, and its footprint."""
        cell, header = step.cell, step.cell.header
        if not step.verifies:
            self.fault(cell, f"Nothing proves step {step.id}. Add a `%%verify {step.id}` cell below it.")
        elif not any(verify.header.before for verify in step.verifies):
            self.fault(
                step.verifies[0],
                "Nothing shows that this verification can fail. Add --before fails, or --before passes.",
                blocking=False,
            )
        if bool(step.rollback) == bool(header.irreversible):
            self.fault(
                cell,
                f"Step {step.id} needs either a `%%rollback {step.id}` cell or --irreversible REASON. "
                + ("Remove one." if step.rollback else "Add one."),
            )
        if not header.changes:
            self.fault(
                cell,
                f"Step {step.id} has no footprint, so it may change anything. Add --changes SNAPSHOT[.PATH].",
                blocking=False,
            )
        named = {parse_pattern(path)[0] for path in header.changes} - {None, *snapshots}
        for name in named:
            if holes([str(name)]):
                continue
            hint = did_you_mean(str(name), snapshots) or f" Add a `%%snapshot {name}` cell."
            self.fault(cell, f"--changes names no snapshot: {name}.{hint}")

    def review_items(self, step: Step) -> None:
        """Check that no other code stands between a `--each` step and its verification."""
        header = step.cell.header
        if not (header.each and step.verifies):
            return
        for cell in self.cells:
            between = step.cell.number < cell.number < step.verifies[-1].number
            if between and cell.role not in (Role.PROSE, Role.VERIFY, Role.ROLLBACK, Role.MANUAL):
                self.fault(
                    cell,
                    f"Each item of step {step.id} is verified at once. Move this below the verification, or delete it.",
                )

    def review_products(self, step: Step, steps: dict[str, Step]) -> None:
        """Check that each `--produces` preview serves a single step, with no other step in between."""
        for cell in step.previews:
            if not cell.header.produces:
                continue
            if step.cell.header.each:
                self.fault(cell, "--produces saves one file for one step, and this step has --each. Remove one.")
            if any(cell.number < other.cell.number < step.cell.number for other in steps.values()):
                self.fault(cell, f"An earlier step would make this file stale. Move the preview down to {step.id}.")


def contract_in(notebook: Notebook) -> Contract | None:
    """Return a notebook's contract if it has a valid one, whatever its other cells are."""
    with contextlib.suppress(BadInput):
        for cell in notebook.cells:
            if cell.type == "code" and magic_of(cell.source) == Role.RUNBOOK:
                return parse_contract(split_header(cell.source)[1])
    return None
