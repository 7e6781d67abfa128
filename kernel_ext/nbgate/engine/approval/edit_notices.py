"""What an approver is told about a correction to a step that counts as done, and so does not run."""

from collections.abc import Iterator, Sequence

from nbgate.core.model.records import Notice, Proposal
from nbgate.core.run import next_commands
from nbgate.core.values.diff import text_diff
from nbgate.engine.session import Session
from nbgate.runs import lifecycle


def for_request(session: Session, proposals: Sequence[Proposal]) -> Iterator[Notice]:
    """Yield a warning for a step that is proposed as in effect, if its code is no longer the code that ran."""
    for step in (one for one in proposals if one.in_effect):
        ran = _last_executed(session, step.id)
        if ran and (diff := _edits(ran, step)):
            redo = next_commands.repeat(session.run).with_arguments("--redo", step.id)
            text = (
                "Its verification passes, so approving counts it as done without this edit. To run the whole cell as "
                f"it is now, use this instead: {session.home.wording.text(redo)}"
            )
            yield Notice(f"The edit to step {step.id} will not run", text, tuple(diff))


def _last_executed(session: Session, step: str) -> Proposal | None:
    """Return a step as it was proposed when the chain last executed it."""
    for run in reversed(lifecycle.chain_runs(session.journal)):
        state = run.steps.get(step)
        if state and state.request and not (run.undoes or state.adopted):
            return run.grants[state.request].request.proposal_for(step)
    return None


def _edits(ran: Proposal, now: Proposal) -> list[str]:
    """Return the diff of a step's cell, and of the functions that it calls."""
    called = {one.name: one.text for one in ran.readings if one.code}
    diff = list(text_diff(ran.code.source, now.code.source))
    for function in (one for one in now.readings if one.code and one.name in called):
        diff += text_diff(called[function.name], function.text)
    return diff
