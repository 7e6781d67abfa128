"""What an approver is told about an edit that may not do what it seems to: to a step, a parameter or a variable."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from nbgate.core.errors import BadInput
from nbgate.core.model.records import Kind, Notice, Proposal
from nbgate.core.run import compare, next_commands
from nbgate.core.runbook.amendments import corrected_rollbacks
from nbgate.core.runbook.corrections import corrections
from nbgate.core.runbook.items import group_of, listed
from nbgate.core.values.diff import describe, text_diff
from nbgate.engine.session import Session
from nbgate.files import read_notebook
from nbgate.runs.seals import stored_plan


def for_request(session: Session, proposals: Sequence[Proposal]) -> Iterator[Notice]:
    """Yield a warning for a step that is proposed as in effect, if its code is no longer the code that ran."""
    for step in (one for one in proposals if one.in_effect):
        ran = _last_executed(session, step.id)
        if ran and (diff := _edits(ran, step)):
            redo = next_commands.repeat(session.run).with_arguments("--redo", step.id)
            text = (
                "Its verification passes, so approving counts it as done without this edit. To run the whole cell as "
                f"it is now, use this instead: {session.home.wording.for_anyone(redo, session.root)}"
            )
            yield Notice(f"The edit to step {step.id} will not run", text, tuple(diff))


def for_parameters(session: Session) -> Iterator[Notice]:
    """Yield a warning for each parameter that was edited in its cell since the first run, whose values still hold."""
    first = stored_plan(session.home, session.journal.state_of(session.root)).parameters
    bound = session.home.parameters(session.run.brief)
    for name, now in session.plan.parameters.items():
        if name in first and now.default not in (first[name].default, bound[name]):
            text = f"Its cell now says {now.default!r}. A linked run keeps its parameters, so it is {bound[name]!r}."
            yield Notice(f"The edit to parameter {name} is not used", text)


def for_corrections(session: Session, proposals: Sequence[Proposal]) -> Iterator[Notice]:
    """Yield what an amendment does to the values that the rollback cells read, and what it does not."""
    run, load = session.run, session.home.vault.shown
    if not (run.undoes and run.opened.amendment) or run.started:
        return
    read = {one.name: one for step in proposals for one in step.readings if one.kind is Kind.VARIABLE}
    known = [one for one in run.opened.known if one.name in read]
    old = stored_plan(session.home, session.journal.state_of(run.brief.parent))
    edits = corrections(old, session.plan, session.executor.to_python)
    if changes := compare.between(known, read.values(), load):
        text = "Set-up has just worked these out, on the system as it is now (in the run → now)."
        if doubtful := sorted(edits.read_from_the_system & {one.name for one in known}):
            text += f" Look closely at {', '.join(doubtful)}: part of it is read from the system, which has changed."
        yield Notice("The amendment gives the rollback other values", text, describe(changes))
    stored = {name for step in session.program.steps for name in session.restorer.restores(step)}
    # An edit can reach a value in ways that its text does not show, as through a second name for one object.
    otherwise = session.restorer.overridden if edits.recomputed else set()
    for name in sorted((edits.kept | edits.recomputed | otherwise) & stored & read.keys()):
        text = (
            f"The rollback gets what the run had: {read[name].text}\nSet-up cannot give that again once the system "
            f"has changed. For another value, assign {name} in the rollback cell."
        )
        yield Notice(f"The amendment does not change {name}", text)


def for_rollback_cells(session: Session) -> Iterator[Notice]:
    """Yield a warning for an edit that this rollback will not run: one that was not taken, or is to another cell."""
    run = session.run
    if not run.undoes or run.started:
        return
    if run.opened.amendment:
        old = stored_plan(session.home, session.journal.state_of(run.brief.parent))
        to_undo, chain = set(map(group_of, run.steps)), {group_of(one.step) for one in run.opened.inherited}
        if idle := [name for name in corrected_rollbacks(old, session.plan) if name in chain - to_undo]:
            yield Notice(
                f"The edit to the rollback of {listed(idle)} will not run", "This run does not undo that step."
            )
    elif edited := _edited_in_the_file(session):
        amend = session.home.wording.for_anyone(next_commands.repeat(run, amend=True), run.root)
        text = f"This runs the cells that the run had. To take the file's {listed(edited)}, use this instead: {amend}"
        yield Notice("The runbook has been edited since the run", text)


def _edited_in_the_file(session: Session) -> list[str]:
    """Name the cells of this rollback that the saved runbook no longer has, if that can be read."""
    try:
        saved = {cell.source for cell in read_notebook(Path(session.run.opened.path)).cells}
    except BadInput:
        return []  # A rollback needs only the ledger.
    return [cell.label for cell in session.program.required if cell.cell.source not in saved]


def _last_executed(session: Session, step: str) -> Proposal | None:
    """Return a step as it was proposed when the chain last executed it."""
    for run in reversed(session.journal.chain_runs()):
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
