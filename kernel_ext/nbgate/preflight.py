"""From files to a plan that is fit to run, under the policy that applies to it."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from nbgate.core.errors import BadInput
from nbgate.core.evidence.content import COPIED_FROM, ORIGINAL_POLICY, RECORD_METADATA
from nbgate.core.policy.parse import parse_policy
from nbgate.core.policy.rules import Content, Policy, Subject, mismatches
from nbgate.core.runbook import lint
from nbgate.core.runbook.build import Finding, build_plan
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.runbook.plan import Plan
from nbgate.core.runbook.versions import NEWEST
from nbgate.core.wording import Wording
from nbgate.files import read_bytes, read_notebook, read_text, to_python
from nbgate.rules import builtin_rules

POLICY_FILE = "nbgate.toml"
POLICY_VARIABLE = "NBGATE_CONFIG"
# Set beside it when nbgate has set it, so that the reader's own shell does not have it.
BY_OPTION_VARIABLE = "NBGATE_CONFIG_BY_OPTION"
_SCRIPT_CHARS = 64 * 1024  # A script turns ON_ERROR_STOP on at its top.


@lru_cache(maxsize=4)
def policy_from(text: str) -> Policy:
    """Return the policy that a run or the ledger has recorded as text."""
    return Policy(Content.of(text), builtin_rules())


def policy_path(
    runbook: Path | None = None, folder: Path | None = None, variables: Mapping[str, str] = os.environ
) -> Path | None:
    """Find the policy file: NBGATE_CONFIG, else the nearest nbgate.toml upward from `folder`, else from the runbook.

    `folder` is the current one by default.
    """
    folder = folder or Path.cwd()
    if named := variables.get(POLICY_VARIABLE):
        return folder / named
    found = _nearest_policy(folder)
    if found or runbook is None:
        return found
    return own_policy(folder / runbook)


def own_policy(runbook: Path) -> Path | None:
    """Find the policy above a runbook. A run copy that has none stays under that of its original.

    That file is looked for by the way from the copy, and then where it was when the copy was made.
    """
    if found := _nearest_policy(runbook.parent):
        return found
    with contextlib.suppress(BadInput, OSError, ValueError):
        # Most notebooks are no copies, and are spared the parsing.
        if runbook.suffix == ".ipynb" and runbook.is_file() and ORIGINAL_POLICY.encode() in read_bytes(runbook):
            notebook = read_notebook(runbook)
            if policy := notebook.setting(RECORD_METADATA, ORIGINAL_POLICY):
                way = notebook.setting(RECORD_METADATA, COPIED_FROM)
                return _nearest_policy(runbook.parent / way) or Path(policy)
    return None


def _nearest_policy(folder: Path) -> Path | None:
    # With a `..` left in it, the way upward would lead through folders that do not hold the runbook.
    return next(filter(os.path.lexists, _places_upward(os.path.normpath(folder))), None)


@lru_cache(maxsize=16)
def _places_upward(folder: str) -> tuple[Path, ...]:
    return tuple(one / POLICY_FILE for one in (Path(folder), *Path(folder).parents))


def policies_below(folder: Path) -> list[tuple[Path, Policy]]:
    """Return the usable policies in the folders just below this one, such as `runbooks/`."""
    found = []
    for path in sorted(folder.glob(f"*/{POLICY_FILE}")):
        with contextlib.suppress(BadInput):
            found.append((path, read_policy(path)))
    return found


def wording_for(policy_file: Path | None, *folders: Path) -> Wording:
    """Return the wording of commands for a reader who stands in one of these folders.

    They name the policy file wherever a command given there would not find it, and so would use another ledger.
    """
    if os.environ.get(POLICY_VARIABLE):
        needs_naming = bool(os.environ.get(BY_OPTION_VARIABLE))
    else:
        needs_naming = any(_nearest_policy(folder) != policy_file for folder in folders)
    return Wording(
        folder=str(folders[0]) if len(set(folders)) == 1 else "",
        config=str(policy_file) if policy_file and needs_naming else "",
    )


def find_policy(runbook: Path | None = None) -> Policy:
    """Read the policy that applies here, for work that needs no ledger. `Home` finds the two together."""
    return read_policy(policy_path(runbook))


def read_policy(path: Path | None) -> Policy:
    """Read a policy file, or return the default policy for None. Raises BadInput."""
    if path is None:
        return policy_from("")
    if not os.path.lexists(path):
        raise BadInput(
            f"The policy {path} does not exist, so nothing runs.",
            f"name the one that applies, with --config FILE or {POLICY_VARIABLE}",
        )
    text, folder = read_text(path), path.absolute().parent
    try:
        policy = parse_policy(text, builtin_rules(), lambda name: read_text(folder / name))
        is_file = policy.ledger and "://" not in policy.ledger
        return replace(policy, ledger=str(folder / policy.ledger)) if is_file else policy
    except BadInput as error:
        raise BadInput(f"The policy {path} cannot be used, so nothing runs: {error}") from None


def findings_of(
    notebook: Notebook, path: Path, policy: Policy | None = None, *, version: int = 0
) -> tuple[Plan, list[Finding]]:
    """Lint a runbook under the given policy, or under the one that is found for its path.

    Lint knows no parameters, so it allows what any rule for this runbook lifts. The kernel is exact.
    `version` stands in for the contract's own.
    """
    policy = policy or find_policy(path)
    lifted = _may_be_lifted(notebook, policy)
    rules = policy.rules().lifting(lifted) if lifted else policy.rules()
    return lint.lint(notebook, to_python, rules, version, partial(script_text, folders=(Path(), path.parent)))


def script_text(name: str, folders: Sequence[Path] = (Path(),)) -> str:
    """Return the start of a script file that a runbook names, from the first of these folders that has it, or ""."""
    for path in (folder / name for folder in folders):
        with contextlib.suppress(OSError, ValueError):
            if path.is_file():
                with path.open(encoding="utf-8", errors="replace") as file:
                    return file.read(_SCRIPT_CHARS)
    return ""


def findings_after_upgrade(notebook: Notebook, path: Path) -> list[Finding]:
    """Return what would keep a runbook from running under the newest version of the contract."""
    return [finding for finding in findings_of(notebook, path, version=NEWEST)[1] if finding.blocking]


def _may_be_lifted(notebook: Notebook, policy: Policy) -> list[str]:
    """Return the denials that the policy lifts for this runbook, with some parameters or in an emergency."""
    settings = policy.content.settings
    tables = [*settings.rule, settings.emergency] if settings.emergency else settings.rule
    entries = [msgspec.structs.replace(one, parameters={}) for one in tables if one.lift]
    if not entries:
        return []
    contract = build_plan(notebook)[0].contract
    subject = Subject(contract.id, contract.risk, {})
    return [name for one in entries if not any(mismatches(one, subject)) for name in one.lift]


def checked_plan(notebook: Notebook, path: Path, policy: Policy | None = None) -> Plan:
    """Return the plan of a runbook that lints. Raises BadInput with the blocking findings."""
    plan, findings = findings_of(notebook, path, policy)
    if blocking := [f"  {finding}" for finding in findings if finding.blocking]:
        raise BadInput("\n".join([f"{path} cannot run, and nothing was changed:", *blocking]))
    return plan


def read_plan(path: Path, policy: Policy | None = None) -> Plan:
    """Read a runbook's file, and return its plan if it lints. Raises BadInput."""
    return checked_plan(read_notebook(path), path, policy)
