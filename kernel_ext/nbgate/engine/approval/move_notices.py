"""What an approver is told about steps that change the working folder or the environment."""

from collections.abc import Iterator, Sequence

from nbgate.core.model.records import Notice, Progress, StepStatus
from nbgate.core.run import outcome
from nbgate.core.runbook.items import group_of, listed
from nbgate.core.runbook.plan import Step
from nbgate.core.values.text import clip
from nbgate.engine.inputs import surroundings
from nbgate.engine.session import Session

_FORWARD = (
    "This step seems to change the working folder or the environment. A resume or a rollback does not repeat that, so "
    "do it in a set-up cell, or in each cell that needs it."
)
_WAY_ON = "If a cell relies on that, reject, do it in that cell too, and ask again with --amend."


def for_step(session: Session, step: Step) -> list[str]:
    """Return the warning for a step that seems to move, if a later step or a rollback could come to rely on that."""
    is_followed = step.rollback or step.id != next(reversed(session.plan.steps))
    return [_FORWARD] if is_followed and not session.run.undoes and _seems_to_move(session, step.id) else []


def for_request(session: Session, steps: Sequence[Step]) -> Iterator[Notice]:
    """Yield the warnings of a resume or a rollback whose kernel is not as the earlier runs' steps left theirs."""
    chain = outcome.progress(session.run)
    applied = [one for one in chain.values() if one.status is not StepStatus.ROLLED_BACK]
    if session.run.undoes:
        order = [one.step for one in applied]
        ends = [order.index(step.id) + 1 for step in steps if step.id in order]
        # Each rollback cell may rely on what its own step had, so the steps that follow the first count one by one.
        parts = [applied[:end] for end in ends if end == ends[-1] or applied[end - 1].move]
        applied = applied[: max(ends, default=0)]
    else:
        parts = [applied]
    if lost := list(dict.fromkeys(line for part in parts for line in surroundings.missing(part, session.home))):
        text = "\n".join([clip("\n".join(lost)), _WAY_ON])
        yield Notice("The folder or the environment is not as the steps left it", text)
    if unrecorded := _unrecorded(session, applied):
        text = f"{listed(unrecorded)}. No change was recorded, and none is repeated. {_WAY_ON}"
        yield Notice("Earlier steps seem to set the folder or the environment", text)


def _unrecorded(session: Session, applied: Sequence[Progress]) -> list[str]:
    """Return the steps that seem to move and were not seen to: a value was set already, or nobody saw them end."""
    seen = {group_of(one.step) for one in applied if one.move} | {step.id for step in session.run.started}
    again = () if session.run.undoes else session.run.steps.keys()
    past = (one.step for one in applied if one.step not in again or session.observations.is_in_effect(one.step))
    first_of = {group_of(name): name for name in past if name not in seen and group_of(name) not in seen}
    return [group for group, name in first_of.items() if _seems_to_move(session, name)]


def _seems_to_move(session: Session, step: str) -> bool:
    return surroundings.seems_to_move(session.inputs.reach(session.plan.steps[step].cell.body))
