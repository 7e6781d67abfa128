"""From files to a plan that is fit to run, under the policy that applies to it."""

import os
from functools import lru_cache
from pathlib import Path

from nbgate.core import lint
from nbgate.core.errors import BadInput
from nbgate.core.notebook import Notebook
from nbgate.core.plan import Plan
from nbgate.core.policy import Policy, parse_policy
from nbgate.files import read_notebook, read_text, to_python
from nbgate.rules import builtin_rules

POLICY_FILE = "nbgate.toml"
POLICY_VARIABLE = "NBGATE_CONFIG"


@lru_cache(maxsize=4)
def policy_from(text: str) -> Policy:
    return parse_policy(text, builtin_rules())


def find_policy(runbook: Path | None = None) -> Policy:
    """NBGATE_CONFIG, else the nearest nbgate.toml upward from here, else from the runbook."""
    starts = [Path.cwd(), *([runbook.absolute().parent] if runbook else [])]
    nearest = (folder / POLICY_FILE for start in starts for folder in (start, *start.parents))
    named = os.environ.get(POLICY_VARIABLE)
    path = Path(named) if named else next(filter(os.path.lexists, nearest), None)
    text = read_text(path) if path else ""
    try:
        return policy_from(text)
    except BadInput as error:
        raise BadInput(f"The policy {path} cannot be used, so nothing runs: {error}") from None


def checked_plan(notebook: Notebook, path: Path) -> Plan:
    """Raises BadInput with the blocking findings."""
    plan, findings = lint.lint(notebook, to_python, find_policy(path).rules)
    if blocking := [f"  {finding}" for finding in findings if finding.blocking]:
        raise BadInput("\n".join([f"{path} cannot run, and nothing was changed:", *blocking]))
    return plan


def read_plan(path: Path) -> Plan:
    return checked_plan(read_notebook(path), path)
