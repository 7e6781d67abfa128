"""The values with which a step's verifications judge its rollback.

Set-up runs again for a rollback, on the changed system, so `old = current_port()` is no longer what the verification
meant. The first values are therefore kept, encrypted, since no card has shown them. But one of them may have gone
stale, as a session does. So they are used only if they make the verifications pass while the step is still in effect.
"""

import contextlib
from collections.abc import Collection

from nbgate.core.errors import LedgerError
from nbgate.core.model.records import PRIVATE, Kind, Reading, StepStatus
from nbgate.core.run import proof
from nbgate.core.runbook.plan import PlanCell, Step
from nbgate.core.values import trees
from nbgate.engine.checks import readers
from nbgate.engine.checks.survey import set_baseline
from nbgate.engine.session import Session


def names_read(session: Session, cell: PlanCell) -> list[str]:
    """Return the variables that a cell reads, also in its functions and its shell lines."""
    reach = session.inputs.reach(cell.body)
    return [*reach.reads, *reach.dollars]


def to_keep(session: Session, step: Step, kept_anyway: Collection[str]) -> tuple[Reading, ...]:
    """Store the plain data that set-up has made for the step's `--before fails` verifications."""
    namespace, found = session.executor.namespace, []
    read = {name for cell in proof.must_fail(step) if step.rollback for name in names_read(session, cell)}
    own = {*kept_anyway, *session.inputs.reach(step.cell.body).sets, step.cell.header.each}
    for name in sorted((read & session.set_by_set_up & namespace.keys()) - own):
        with contextlib.suppress(trees.NotPlainData):
            blob = session.home.vault.put_state(trees.encode(namespace[name]), encrypt=True)
            found.append(Reading(Kind.VARIABLE, name, digest=PRIVATE, text="", blob=blob))
    return tuple(found)


async def to_judge_with(session: Session, undone: Step) -> dict[str, object]:
    """Return the first values that differ from today's, if they still serve. Call it before the rollback cell runs."""
    step = next(one for one in session.run.opened.inherited if one.step == undone.id)
    values: dict[str, object] = {}
    for one in step.for_proof:
        with contextlib.suppress(LedgerError, trees.NotPlainData):  # Another runner's key cannot open it.
            tree = session.home.vault.exact(one.blob)
            if trees.comparable(tree) != trees.comparable(trees.encode(session.executor.namespace.get(one.name))):
                values[one.name] = trees.decode(tree)
    if not values or step.status is not StepStatus.VERIFIED:
        return values
    set_baseline(session, step.baseline)
    cells = [cell for cell in proof.must_fail(undone) if values.keys() & names_read(session, cell)]
    with session.restorer.lending(values):
        results = [(await readers.check(session, cell, aside=True))[0] for cell in cells]
    return values if all(result.passed for result in results) else {}
