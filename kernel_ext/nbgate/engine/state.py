"""What a session remembers beside its journal. Each class is the only writer of its own fields."""

from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path

from nbgate.core.errors import Reason, Refused
from nbgate.core.model.records import Notice, Reading, Result
from nbgate.core.run.machine import Run
from nbgate.core.runbook.plan import Plan, PlanCell
from nbgate.core.values.stretching import same_digest
from nbgate.engine.findings import Findings
from nbgate.engine.inputs.bindings import Inputs


class Observations:
    """What the read-only cells last found, so that a request need not run them all again."""

    def __init__(self) -> None:
        self._snapshots: dict[str, Reading] = {}
        self._results: dict[int, Result] = {}
        self._previews: dict[int, Reading] = {}
        self._shims: dict[int, Path] = {}
        self._findings: Findings | None = None
        self._momentary: set[Notice] = set()
        self._made: dict[str, set[str]] = {}
        self._variables: dict[str, Mapping[str, object]] = {}  # By step: what its verifications set when run again.
        self.first_values: Mapping[str, Mapping[str, object]] = {}  # For the step that is being undone.
        self.snapshots: Mapping[str, Reading] = self._snapshots  # By name, as they ran in place.
        self.results: Mapping[int, Result] = self._results  # Each check's latest, by cell.
        self.previews: Mapping[int, Reading] = self._previews  # By cell.
        self.shims: Mapping[int, Path] = self._shims  # By cell: a folder for the front of PATH.

    @property
    def findings(self) -> Findings | None:
        """None until the run has first needed them."""
        return self._findings

    def is_in_effect(self, step: str) -> bool:
        """Tell whether the investigation proposes to count this step as done."""
        return self._findings is not None and self._findings.in_effect == step

    def note_findings(self, findings: Findings) -> None:
        self._findings = findings

    def renew_momentary(self, now: Sequence[Notice], carried: Sequence[Notice]) -> list[Notice]:
        """Note the warnings that hold for this look only. Returns `carried` without those of earlier looks."""
        self._momentary.update(now)
        return [one for one in carried if one not in self._momentary]

    def note_made(self, step: str, names: Iterable[str]) -> None:
        """Note the variables that a step's verification has created, when it ran in its place."""
        self._made.setdefault(step, set()).update(names)

    def made_by(self, step: str) -> Set[str]:
        return self._made.get(step, set())

    def keep_variables(self, step: str, variables: Mapping[str, object]) -> None:
        self._variables[step] = {**self._variables.get(step, {}), **variables}

    def variables_of(self, steps: Iterable[str]) -> dict[str, object]:
        """Return what these steps' verifications set when they last ran again."""
        return {name: value for step in steps for name, value in self._variables.get(step, {}).items()}

    def note_first_values(self, step: str, values: Mapping[str, object]) -> None:
        self.first_values = {step: values}

    def note_snapshot(self, reading: Reading) -> None:
        self._snapshots[reading.name] = reading

    def note_result(self, cell: int, result: Result) -> None:
        self._results[cell] = result

    def note_preview(self, cell: int, reading: Reading) -> None:
        self._previews[cell] = reading

    def forget(self, cells: Iterable[int]) -> None:
        """Drop what these checks and previews found, so that they run again."""
        for cell in cells:
            self._results.pop(cell, None)
            self._previews.pop(cell, None)

    def use_shim(self, cell: int, folder: Path) -> None:
        self._shims[cell] = folder

    def drop_shim(self, cell: int) -> None:
        del self._shims[cell]


class SavedPlans:
    """The file that each `%%preview --produces` has saved, by cell."""

    def __init__(self) -> None:
        self._products: dict[int, Reading] = {}
        self._filed: set[int] = set()
        self.products: Mapping[int, Reading] = self._products

    def note_made(self, cell: int, product: Reading) -> None:
        self._products[cell] = product

    def note_filed(self, cell: int, product: Reading) -> None:
        """Take the file that a request shows."""
        self._products[cell] = product
        self._filed.add(cell)

    def drop_filed(self, cells: Iterable[int]) -> list[int]:
        """Forget those of these cells' files that belong to a request, and return their cells."""
        stale = [cell for cell in cells if cell in self._filed]
        for cell in stale:
            self._filed.remove(cell)
            del self._products[cell]
        return stale


class Pins:
    """Variables as the last planned cell left them, so that a cell outside the plan cannot change them unnoticed."""

    def __init__(self, inputs: Inputs, namespace: Mapping[str, object]) -> None:
        self._inputs, self._namespace = inputs, namespace
        self._readings: dict[str, Reading] = {}
        self._parameters: dict[str, object] = {}
        self._disturbed = False
        self.readings: Mapping[str, Reading] = self._readings
        self.parameters: Mapping[str, object] = self._parameters  # The parameters, as objects.

    def pin(self, plan: Plan, run: Run, cell: PlanCell | None) -> None:
        """Note the parameters, and the variables that this cell was approved to set, as it leaves them."""
        names = list(plan.parameters)
        if cell and run.held:
            names += run.held.late_by_cell.get(cell.number, ())
        names += self._read_by_verifications(plan, run)
        self._disturbed = False
        self._parameters.update({name: self._namespace.get(name) for name in plan.parameters})
        self._readings.update({name: self._inputs.variable(name) for name in names})

    def note_out_of_turn_cell(self) -> None:
        """Note that something has run out of turn."""
        self._disturbed = True

    def require_unchanged(self, plan: Plan, run: Run) -> None:
        """Check the parameters, and what a verification that is due will read. Raises Refused."""
        if self._disturbed:
            for name in self._read_by_verifications(plan, run):
                was, now = self._readings.get(name), self._inputs.variable(name)
                if was and not was.unreadable and not same_digest(was.digest, now.digest):
                    raise Refused(
                        f"The verification reads {name}, which a cell outside the plan changed from {was.text} "
                        f"to {now.text}.",
                        "put it back, and run this cell again",
                        code=Reason.INPUT_CHANGED,
                    )
        for name in plan.parameters:
            bound, now = self._readings[name], self._inputs.variable(name)
            if not same_digest(bound.digest, now.digest):
                ways_on = [f"{name} = {bound.text}"]
                if not run.started:
                    ways_on.append("Run All starts a new run with the values in the parameters cell.")
                message = f"Parameter {name} is now {now.text}, and this run is bound to {bound.text}. Nothing ran."
                raise Refused(message, *ways_on, code=Reason.PARAMETER_CHANGED)

    def _read_by_verifications(self, plan: Plan, run: Run) -> list[str]:
        if run.current is None or run.undoes:
            return []
        return [name for cell in plan.steps[run.current.id].verifies for name in self._inputs.reach(cell.body).reads]
