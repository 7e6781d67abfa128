"""From files to a plan that is fit to run, under the policy that applies to it."""

import os
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import msgspec

from nbgate.core.errors import BadInput
from nbgate.core.policy.parse import parse_policy
from nbgate.core.policy.rules import Content, Policy, Subject, mismatches
from nbgate.core.runbook import lint
from nbgate.core.runbook.build import Finding, build_plan
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.runbook.plan import Plan
from nbgate.files import read_notebook, read_text, to_python
from nbgate.rules import builtin_rules

POLICY_FILE = "nbgate.toml"
POLICY_VARIABLE = "NBGATE_CONFIG"


@lru_cache(maxsize=4)
def policy_from(text: str) -> Policy:
    """The policy that a run or the ledger has recorded."""
    return Policy(Content.of(text), builtin_rules())


def policy_path(runbook: Path | None = None) -> Path | None:
    """NBGATE_CONFIG, else the nearest nbgate.toml upward from here, else from the runbook."""
    starts = [Path.cwd(), *([runbook.absolute().parent] if runbook else [])]
    nearest = (folder / POLICY_FILE for start in starts for folder in (start, *start.parents))
    named = os.environ.get(POLICY_VARIABLE)
    return Path(named) if named else next(filter(os.path.lexists, nearest), None)


def find_policy(runbook: Path | None = None) -> Policy:
    path = policy_path(runbook)
    if path is None:
        return policy_from("")
    text, folder = read_text(path), path.absolute().parent
    try:
        policy = parse_policy(text, builtin_rules(), lambda name: read_text(folder / name))
        is_file = policy.ledger and "://" not in policy.ledger
        return replace(policy, ledger=str(folder / policy.ledger)) if is_file else policy
    except BadInput as error:
        raise BadInput(f"The policy {path} cannot be used, so nothing runs: {error}") from None


def findings_of(notebook: Notebook, path: Path) -> tuple[Plan, list[Finding]]:
    """Lint knows no parameters, so it allows what any rule for this runbook lifts. The kernel is exact."""
    policy, contract = find_policy(path), build_plan(notebook)[0].contract
    settings = policy.content.settings
    entries = [
        msgspec.structs.replace(one, parameters={}) for one in (*settings.rule, *filter(None, [settings.emergency]))
    ]
    lifted = [
        name
        for one in entries
        if not any(mismatches(one, Subject(contract.id, contract.risk, {})))
        for name in one.lift
    ]
    return lint.lint(notebook, to_python, policy.rules().lifting(lifted) if lifted else policy.rules())


def checked_plan(notebook: Notebook, path: Path) -> Plan:
    """Raises BadInput with the blocking findings."""
    plan, findings = findings_of(notebook, path)
    if blocking := [f"  {finding}" for finding in findings if finding.blocking]:
        raise BadInput("\n".join([f"{path} cannot run, and nothing was changed:", *blocking]))
    return plan


def read_plan(path: Path) -> Plan:
    return checked_plan(read_notebook(path), path)
