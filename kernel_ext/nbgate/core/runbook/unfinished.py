"""What a runbook that is being written still lacks, told from its cells' headers alone."""

from collections.abc import Iterable

from nbgate.core.errors import BadInput
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import split_header
from nbgate.core.runbook.plan import Plan

NO_STEP = "A step: a cell that starts with %%step NAME, and makes the change."


def only_sets_up(plan: Plan) -> bool:
    """Tell whether a runbook has neither a step nor anything that a read-only runbook is run for."""
    return not plan.having(Role.STEP, Role.HEALTH, Role.OBSERVE, Role.MANUAL)


def missing(sources: Iterable[str]) -> list[str]:
    """Return a sentence for each cell that must still be written. Of two with one role and name, the later counts."""
    headers = {}
    for source in sources:
        try:
            header = split_header(source)[0]
        except BadInput:
            continue  # Lint says what is wrong with it.
        headers[header.role, header.name] = header
    steps = [header for header in headers.values() if header.role is Role.STEP]
    found = [] if steps else [NO_STEP]
    for step in steps:
        if (Role.VERIFY, step.name) not in headers:
            found.append(f"The proof of step {step.name}: a %%verify {step.name} cell below it.")
        if not (step.irreversible or (Role.ROLLBACK, step.name) in headers):
            found.append(
                f"The way back from step {step.name}: a %%rollback {step.name} cell, or --irreversible REASON."
            )
    return found
