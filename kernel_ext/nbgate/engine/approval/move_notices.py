"""What an approver is told about steps that change the working folder or the environment."""

from collections.abc import Iterator, Sequence

from nbgate.core.code.moves import seems_to_move
from nbgate.core.model.records import Notice, Progress, Request, StepStatus
from nbgate.core.run import outcome
from nbgate.core.runbook.items import group_of, listed
from nbgate.core.runbook.plan import Step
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
    if lost := _lost(session, steps):
        lines = [f"{one.done} {one.here}" for _, one in sorted(lost.items())]
        yield Notice("The folder or the environment is not as the steps left it", "\n".join([*lines, _WAY_ON]))
    if unrecorded := _unrecorded(session, _relied_on(session, steps)):
        text = f"{listed(unrecorded)}. No change was recorded, and none is repeated. {_WAY_ON}"
        yield Notice("Earlier steps seem to set the folder or the environment", text)


def all_shown(session: Session, steps: Sequence[Step], request: Request) -> bool:
    """Tell whether a request names all that differs here.

    How it differs is not compared: the job that asks and the job that runs may each have their own folder and values.
    """
    return set(differing(session, steps)) <= set(request.surroundings)


def differing(session: Session, steps: Sequence[Step]) -> tuple[str, ...]:
    """Return the variables, and "." for the folder, that a request for these steps warns of."""
    return tuple(sorted(_lost(session, steps))) if session.run.opened.inherited else ()


def _lost(session: Session, steps: Sequence[Step]) -> dict[str, surroundings.Difference]:
    """Return what these steps would find otherwise than in one unbroken run, as `surroundings.missing` does."""
    earlier = _relied_on(session, steps)
    if not session.run.undoes:
        return surroundings.missing(earlier, session.home)
    undone = {step.id for step in steps}
    first = next((number for number, one in enumerate(earlier) if one.step in undone), 0)
    # Each rollback cell may rely on what its own step had, even if a later step changed that back.
    found = surroundings.missing(earlier[: first + 1], session.home)
    for one in earlier[first + 1 :]:
        found = surroundings.missing([one], session.home) | found
    return found


def _relied_on(session: Session, steps: Sequence[Step]) -> list[Progress]:
    """Return the applied steps of the chain. For a rollback they end with the last that it undoes."""
    applied = [one for one in outcome.progress(session.run).values() if one.status is not StepStatus.ROLLED_BACK]
    undone = {step.id for step in steps}
    while session.run.undoes and applied and applied[-1].step not in undone:
        applied.pop()
    return applied


def _unrecorded(session: Session, applied: Sequence[Progress]) -> list[str]:
    """Return the steps that seem to move and were not seen to: a value was set already, or nobody saw them end."""
    seen = {group_of(one.step) for one in applied if one.move} | {step.id for step in session.run.started}
    again = () if session.run.undoes else session.run.steps.keys()
    past = (one.step for one in applied if one.step not in again or session.observations.is_in_effect(one.step))
    first_of = {group_of(name): name for name in past if name not in seen and group_of(name) not in seen}
    return [group for group, name in first_of.items() if _seems_to_move(session, name)]


def _seems_to_move(session: Session, step: str) -> bool:
    return seems_to_move(session.inputs.reach(session.plan.steps[step].cell.body))
