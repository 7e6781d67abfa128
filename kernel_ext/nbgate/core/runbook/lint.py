"""Preflight: every fault that can be found without a kernel."""

import ast
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from nbgate.core.code import bash, braces, python
from nbgate.core.model.records import Role
from nbgate.core.runbook import lint_names
from nbgate.core.runbook.build import Finding, build_plan
from nbgate.core.runbook.contract import RESERVED_NAMES
from nbgate.core.runbook.headers import CHANGING, MAGICS, NOT_CODE, TESTING, Header
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.runbook.permissions import Permissions
from nbgate.core.runbook.plan import Plan, PlanCell
from nbgate.core.runbook.traps import before
from nbgate.core.runbook.traps import shell as shell_traps
from nbgate.core.runbook.versions import Strict
from nbgate.core.tiers import UNKNOWN_WORD, Rules, Tier, classify_shell
from nbgate.core.tiers.cells import Reader
from nbgate.core.tiers.python_traffic import left_to_the_drivers
from nbgate.core.tiers.python_values import Scope, argument
from nbgate.core.values.text import clip

_NOT_TESTS = ("print", "display", "pprint")
_STATUS_ONLY = ("os.system", "subprocess.call", "subprocess.getoutput", "subprocess.getstatusoutput")


def lint(
    notebook: Notebook,
    to_python: python.ToPython,
    rules: Rules,
    version: int = 0,
    read: shell_traps.ReadFile = lambda _: "",
) -> tuple[Plan, list[Finding]]:
    """Return the notebook's plan, and every finding about it in the order of the cells.

    `version` stands in for the contract's own, to show what an upgrade would change. `read` gives a script file's text.
    """
    plan, findings = build_plan(notebook)
    if version:
        plan = replace(plan, contract=replace(plan.contract, version=version))
    rules = plan.contract.tier_rules(rules)
    reader, is_python = Reader(rules, to_python), True
    for cell in plan.cells:
        if cell.role is Role.RUNBOOK:
            findings += [Finding(cell.number, message) for message in secret_faults(plan, rules)]
        elif cell.role not in NOT_CODE:
            try:
                messages = list(_code_faults(cell, to_python))
                refusals, doubts = _permission_faults(plan, cell, reader)
                messages += refusals
                findings += [Finding(cell.number, notice, blocking=False) for notice in dict.fromkeys(doubts)]
            except SyntaxError as error:
                line = f" in `{error.text.strip()[:80]}`" if error.text else ""
                messages = [f"This is not valid Python: {error.msg}{line}. Correct it."]
                is_python = False
            if cell.header.each in (*RESERVED_NAMES, *plan.parameters, *plan.contract.secrets):
                messages.append(f"--each would overwrite {cell.header.each}. Give the item another name.")
            findings += [Finding(cell.number, message) for message in dict.fromkeys(messages)]
    if not any(finding.blocking for finding in findings):
        findings += lint_names.findings(plan, to_python)
    if is_python:
        findings += likely_mistakes(plan, to_python, rules, read)
    return plan, sorted(findings, key=lambda finding: finding.cell or 0)


def likely_mistakes(plan: Plan, to_python: python.ToPython, rules: Rules, read: shell_traps.ReadFile) -> list[Finding]:
    """Return the findings that an approver is told of too, in the order of the cells. Each must be valid Python."""
    scope = Scope()
    findings = [
        Finding(cell.number, notice, blocking=False)
        for cell in plan.cells
        if cell.role not in NOT_CODE
        for notice in dict.fromkeys(_notices(cell, to_python, scope))
    ]
    findings += [*shell_traps.findings(plan, to_python, rules, read), *before.findings(plan, to_python)]
    return sorted(findings, key=lambda finding: finding.cell or 0)


def _notices(cell: PlanCell, to_python: python.ToPython, scope: Scope) -> Iterator[str]:
    """Yield likely mistakes that may be meant, and so do not block. `scope` gathers the imports from cell to cell."""
    found = python.analyse_body(cell.body, to_python)
    for shell in found.shell:
        if shell.script:
            continue
        for template in braces.halved_templates(shell.text):
            doubled = template.replace("{{", "{{{{").replace("}}", "}}}}")
            yield f"In a ! line {{{{ gives one brace, so the Go template {template} breaks. Write {doubled}."
    for node in (node for tree in found.trees for node in python.nodes(tree)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            scope.notice(node)
        elif cell.role in CHANGING and isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
            name, check = scope.origin(call.func), argument(call, None, "check", None)
            unchecked = name == "subprocess.run" and (check is None or scope.text(check) == "False")
            if unchecked or name in _STATUS_ONLY:
                fix = "Add check=True" if unchecked else "Use a ! line or subprocess.run(..., check=True)"
                yield f"If `{clip(ast.unparse(call), 80)}` fails, this {cell.role} still succeeds. {fix}."


def undecided(path: str) -> bool:
    """Return whether only the kernel can judge the path. It may turn out to be under `scratch`, or a temporary file."""
    return UNKNOWN_WORD in path or "$" in path


def _permission_faults(plan: Plan, cell: PlanCell, reader: Reader) -> tuple[list[str], list[str]]:
    """Return what the cell may not do, and notices of the calls that only the kernel can judge."""

    def may_be_free(path: str) -> bool:
        product = cell.header.produces
        return undecided(path) or "{" in product or posixpath.normpath(path) == posixpath.normpath(product or "\0")

    permissions = Permissions(
        header=cell.header, authority=plan.contract.authority, is_free=may_be_free, absolute=posixpath.normpath
    )
    refusals, doubts = [], []
    for effect in reader.read(cell.body):
        left_to_the_kernel = effect.tier is Tier.UNKNOWN and undecided(effect.text)
        # A repair that goes too far is not tried, and becomes a request for authority.
        left_to_the_kernel |= cell.role is Role.RECOVER and effect.tier is not Tier.DENIED
        if left_to_the_kernel or not (objection := permissions.objection(effect)):
            continue
        if left_to_the_drivers(effect) and plan.contract.enforces(Strict.TRAFFIC):
            doubts.append(
                f"`{clip(effect.text, 80)}` may change something, and this cell is read-only. "
                "It is judged by what it sends, and refused then if it does."
            )
        else:
            refusals.append(objection)
    return refusals, doubts


def _code_faults(cell: PlanCell, to_python: python.ToPython) -> Iterator[str]:
    found = python.analyse_body(cell.body, to_python)
    tree = cast(ast.Module, found.trees[0])
    for name, _ in found.magics:
        if name.lstrip("%") in MAGICS:
            yield f"%%{name.lstrip('%')} counts only as a cell's first line. Move it there."
    nodes = [node for one in found.trees for node in python.nodes(one)]  # Also those under `%%time` and the like.
    for node in nodes:
        if isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) and node.test.elts:
            yield "`assert (condition, message)` is always true. Remove the parentheses."
    if cell.role not in TESTING:
        return
    last_lines = [last for one in found.trees for last in cast(ast.Module, one).body[-1:]]
    for node in nodes:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare) and node not in last_lines:
            yield f"The result of `{ast.unparse(node)}` is thrown away. Put assert in front of it."
    for shell in found.shell:
        for line in shell.text.rstrip().split("\n")[:-1]:
            if re.fullmatch(r"! [^&]*[^\\&]", line) and "||" not in line:
                yield f"bash ignores a failed `{line}` on any line but the last. Add `|| exit 1`."
    for inner in found.trees[1:]:
        if len(tree.body) == 1 and isinstance(only := tree.body[0], ast.Expr) and python.ipython_call(only.value):
            tree = cast(ast.Module, inner)
    if all(map(_cannot_test, tree.body)):
        yield f"This {cell.role} tests nothing. Add an assert, a shell test, or a last line that is True or False."


def _cannot_test(node: ast.stmt) -> bool:
    """Return whether the statement certainly tests nothing. In doubt it is False, and the kernel has the last word."""
    match node:
        case ast.Expr(value=ast.Constant(value=value)):
            return not isinstance(value, bool)
        case ast.Expr(value=ast.Call(func=ast.Name(id=name), args=arguments)) if name in _NOT_TESTS:
            return not any(isinstance(inner, ast.Call) for argument in arguments for inner in ast.walk(argument))
        case ast.Expr(value=call) if (shell := python.ipython_call(call)) and shell[0] == "system":
            return "!raw" not in shell[1][0] and bash.tests_nothing(shell[1][0])
    return isinstance(node, ast.Pass | ast.Import | ast.ImportFrom)


def secret_faults(plan: Plan, rules: Rules) -> Iterator[str]:
    """Yield each reason why a secret of the contract must not be fetched."""
    permissions = Permissions(Header(Role.OBSERVE))
    for name, source in plan.contract.secrets.items():
        if name in plan.parameters:
            yield f"{name} is both a parameter and a secret. papermill saves parameters in clear, so remove that one."
        if source.for_steps:
            granted = Permissions(Header(Role.STEP), plan.contract.authority)
            effects = (effect for command in source.commands for effect in classify_shell(command, rules))
            yield from (f"secrets.{name}: {objection}" for objection in map(granted.objection, effects) if objection)
        if source.for_steps or source.kind != "command":
            continue
        for effect in filter(permissions.changes, classify_shell(source.reference, rules)):
            yield f"The command for secret {name} runs before any approval, and {effect.why}. Use one that only reads."
