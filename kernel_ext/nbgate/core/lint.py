"""Preflight: every fault that can be found without a kernel."""

from nbgate.core import code
from nbgate.core.errors import BadInput
from nbgate.core.headers import MAGICS, Role
from nbgate.core.notebook import Notebook
from nbgate.core.plan import Plan, PlanCell
from nbgate.core.planning import Finding, build_plan

_NOT_CODE = (Role.PROSE, Role.LOAD, Role.PARAMETERS, Role.RUNBOOK)


def lint(notebook: Notebook, to_python: code.ToPython) -> tuple[Plan, list[Finding]]:
    plan, findings = build_plan(notebook)
    for cell in plan.cells:
        if cell.role not in _NOT_CODE:
            findings += _read(cell, to_python)
    return plan, sorted(findings, key=lambda finding: finding.cell or 0)


def checked_plan(notebook: Notebook, name: str, to_python: code.ToPython) -> Plan:
    """A plan that is fit to run. Raises BadInput with the blocking findings."""
    plan, findings = lint(notebook, to_python)
    if blocking := [f"  {finding}" for finding in findings if finding.blocking]:
        raise BadInput("\n".join([f"{name} cannot run, and nothing was changed:", *blocking]))
    return plan


def _read(cell: PlanCell, to_python: code.ToPython) -> list[Finding]:
    try:
        found = code.analyse(code.parse(cell.body, to_python), to_python)
    except SyntaxError as error:
        line = f" in `{error.text.strip()[:80]}`" if error.text else ""
        return [Finding(cell.number, f"This is not valid Python: {error.msg}{line}. Correct it.")]
    return [
        Finding(cell.number, f"%%{name.lstrip('%')} counts only as a cell's first line. Move it there.")
        for name, _ in found.magics
        if name.lstrip("%") in MAGICS
    ]
