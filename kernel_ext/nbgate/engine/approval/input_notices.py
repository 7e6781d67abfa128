"""What an approver is told about a step's inputs: those that nothing binds, and a target that has changed."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from nbgate.core.code import python
from nbgate.core.model.records import Notice, Proposal, Request
from nbgate.core.runbook.items import group_of
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.runbook.versions import Strict
from nbgate.engine.inputs import carriers, connections
from nbgate.engine.session import Session

_TAKES_ROWS = re.compile(
    r"list|tuple|set|dict|iter|next|sorted|enumerate|zip|map|filter|sum|executemany|writerows|DataFrame"
)

_OTHER_TARGET = "the target is not that of the earlier run"
_OTHER_VARIABLE = "an environment variable is not as it was in the earlier run"


def for_cell(session: Session, cell: PlanCell, late: Collection[str]) -> list[str]:
    """Return the warnings about what the cell reads and its grant does not bind."""
    inputs = session.inputs
    warnings = inputs.stale_code(inputs.reach(cell.body), late)
    once = iterators(session, cell, late)
    warnings += [f"{name} is an iterator, so nobody can see what it will yield. Make it a list." for name in once]
    warnings += [_waiting_changes(name) for name in _with_changes_waiting(session, cell, late)]
    if not (cell.item and cell.item.index):  # The card shows the warnings of the first item.
        taken = session.observations.snapshots
        snapshots = [(one, taken[one.name]) for one in session.plan.snapshots if one.name in taken]
        warnings += inputs.unbound(cell, [*late, *once], snapshots)
    return warnings


def iterators(session: Session, cell: PlanCell, late: Collection[str]) -> list[str]:
    """Return the variables that the cell reads and that give their data only once, such as a query's open result."""
    reach = session.inputs.reach(cell.body)
    return [
        name
        for name, value in session.inputs.known(reach.reads, late).items()
        if carriers.is_iterator(value) or (connections.is_cursor(value) and _is_fetched_first(reach, name))
    ]


def _is_fetched_first(code: python.Code, cursor: str) -> bool:
    """Tell whether the first thing that code does with a cursor is to take the rows that it has already."""
    for tree in code.trees:
        parents = {id(child): node for node in python.nodes(tree) for child in ast.iter_child_nodes(node)}
        uses = [node for node in python.nodes(tree) if isinstance(node, ast.Name) and node.id == cursor]
        if uses:
            return _takes_rows(parents[id(min(uses, key=lambda use: (use.lineno, use.col_offset)))])
    return False


def _takes_rows(user: ast.AST) -> bool:
    if isinstance(user, ast.Attribute):
        return user.attr.startswith("fetch")
    if isinstance(user, ast.Call):
        return bool(_TAKES_ROWS.fullmatch(getattr(user.func, "id", None) or getattr(user.func, "attr", "")))
    return isinstance(user, ast.For | ast.comprehension | ast.Starred)


def refusal(session: Session, cell: PlanCell, late: Collection[str]) -> str:
    """Say why the cell may not ask for approval, or return "". A rollback always may: its card warns instead."""
    if session.run.undoes or not session.plan.contract.enforces(Strict.ITERATORS):
        return ""
    if name := next(iter(iterators(session, cell, late)), ""):
        return (
            f"{name} is an iterator, so no card can show what it will yield, and no grant can bind that. "
            f"Where it is made, write {name} = list(...)."
        )
    return "".join(map(_waiting_changes, _with_changes_waiting(session, cell, late)[:1]))


def _with_changes_waiting(session: Session, cell: PlanCell, late: Collection[str]) -> list[str]:
    known = session.inputs.known(session.inputs.reach(cell.body).reads, late)
    return [name for name, value in known.items() if connections.has_changes_waiting(value)]


def _waiting_changes(name: str) -> str:
    return f"{name} holds changes that it has not sent yet, which no card can show or bind. Make them in the step."


def for_request(session: Session, proposals: Sequence[Proposal]) -> Iterator[Notice]:
    """Yield the warnings that this system cannot confine programs, and that a linked run goes to another target."""
    if why := session.run.opened.unconfined:
        text = f"{why.rstrip('.')}. So the programs that read-only cells started were judged only by their look."
        yield Notice("Read-only cells are not confined on this system", text)
    if differences := list(dict.fromkeys([*other_targets(session, proposals), *_finished_elsewhere(session)])):
        way_on = "Other differences here may follow from that. Unless it is meant, reject, fix it, and ask again."
        text = "\n".join([*differences, way_on])
        title = _OTHER_VARIABLE if all(line.startswith("$") for line in differences) else _OTHER_TARGET
        is_strict = session.plan.contract.enforces(Strict.TARGET)
        yield Notice.of_drift(title, text) if is_strict else Notice(title.capitalize(), text)


def other_targets(session: Session, proposals: Sequence[Proposal]) -> list[str]:
    """Describe how a resume's or a rollback's targets differ from those of the earlier runs."""
    return list(dict.fromkeys(line for one in proposals for line in session.run.unlike_earlier(one.id, one.readings)))


def _finished_elsewhere(session: Session) -> list[str]:
    """Do the same for the steps that earlier runs applied. Their snapshots and verifications now look elsewhere too."""
    run, inputs = session.run, session.inputs
    if run.undoes or run.started:
        return []
    applied = {group_of(one.step) for one in run.opened.inherited if one.targets}
    cells = (step.cell for name, step in session.plan.declared.items() if name in applied)
    return run.unlike_earlier("", tuple(target for cell in cells for target in inputs.targets_of(cell)))


def voiding_drift(request: Request) -> list[Notice]:
    """Return the drift that a request shows and that voided a grant. Another target than an earlier run's did not."""
    others = [Notice.of_drift(title).title for title in (_OTHER_TARGET, _OTHER_VARIABLE)]
    return [one for one in request.notices if one.is_drift and one.title not in others]
