"""What an approver is told about a step's inputs: those that nothing binds, and a target that has changed."""

import ast
from collections.abc import Collection, Iterator, Sequence

from nbgate.core.code import python
from nbgate.core.model.records import Notice, Proposal
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.runbook.versions import Strict
from nbgate.engine.inputs import carriers, connections
from nbgate.engine.session import Session

_EXECUTES = ("execute", "executemany", "executescript", "callproc", "copy", "copy_expert", "copy_from")


def for_cell(session: Session, cell: PlanCell, late: Collection[str]) -> list[str]:
    """Return the warnings about what the cell reads and its grant does not bind."""
    inputs = session.inputs
    warnings = inputs.stale_code(inputs.reach(cell.body), late)
    once = iterators(session, cell, late)
    warnings += [f"{name} is an iterator, so nobody can see what it will yield. Make it a list." for name in once]
    if not (cell.item and cell.item.index):  # The card shows the warnings of the first item.
        warnings += inputs.unbound(cell, [*late, *once], session.plan.snapshots)
    return warnings


def iterators(session: Session, cell: PlanCell, late: Collection[str]) -> list[str]:
    """Return the variables that the cell reads and that give their data only once, such as a query's open result."""
    reach = session.inputs.reach(cell.body)
    return [
        name
        for name, value in session.inputs.known(reach.reads, late).items()
        if carriers.is_iterator(value) or (connections.is_cursor(value) and _only_fetches(reach, name))
    ]


def _only_fetches(code: python.Code, cursor: str) -> bool:
    """Tell whether code takes rows from a cursor, and gives it no statement of its own."""
    nodes = [node for tree in code.trees for node in python.nodes(tree)]
    methods = {one.attr for one in nodes if isinstance(one, ast.Attribute) and getattr(one.value, "id", "") == cursor}
    sources = [one.iter for one in nodes if isinstance(one, ast.For | ast.comprehension)]
    calls = (one for one in nodes if isinstance(one, ast.Call))
    sources += [arg for one in calls if getattr(one.func, "id", "") in ("list", "next", "sorted") for arg in one.args]
    fetches = any(name.startswith("fetch") for name in methods) or any(getattr(s, "id", "") == cursor for s in sources)
    return fetches and methods.isdisjoint(_EXECUTES)


def iterator_refusal(session: Session, cell: PlanCell, late: Collection[str]) -> str:
    """Say why the cell may not ask for approval, or return "". A rollback always may: its card warns instead."""
    if session.run.undoes or not session.plan.contract.enforces(Strict.ITERATORS):
        return ""
    if name := next(iter(iterators(session, cell, late)), ""):
        return (
            f"{name} is an iterator, so no card can show what it will yield, and no grant can bind that. "
            f"Where it is made, write {name} = list(...)."
        )
    return ""


def for_request(session: Session, proposals: Sequence[Proposal]) -> Iterator[Notice]:
    """Yield the warnings that this system cannot confine programs, and that a linked run goes to another target."""
    if why := session.run.opened.unconfined:
        text = f"{why.rstrip('.')}. So the programs that read-only cells started were judged only by their look."
        yield Notice("Read-only cells are not confined on this system", text)
    if differences := other_targets(session, proposals):
        title = "the target is not that of the earlier run"
        text = "\n".join([*differences, "Unless that is meant, reject, put it right, and ask again."])
        yield (
            Notice.of_drift(title, text)
            if session.plan.contract.enforces(Strict.TARGET)
            else Notice(title.capitalize(), text)
        )


def other_targets(session: Session, proposals: Sequence[Proposal]) -> list[str]:
    """Describe how a resume's or a rollback's targets differ from those of the earlier runs."""
    return list(dict.fromkeys(line for one in proposals for line in session.run.unlike_earlier(one.id, one.readings)))
