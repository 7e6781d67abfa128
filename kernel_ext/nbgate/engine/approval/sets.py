"""The steps that one request may cover, with the list of each `--each` step among them made into items."""

from nbgate.core.errors import BadInput
from nbgate.core.model import events as ev
from nbgate.core.model.records import Role
from nbgate.core.run import outcome
from nbgate.core.runbook import items
from nbgate.core.runbook.footprints import holes
from nbgate.core.runbook.headers import LEAVES_NO_NAMES
from nbgate.core.runbook.plan import Step
from nbgate.core.values import trees
from nbgate.engine.session import Session


def next_set(session: Session) -> list[Step]:
    """Return the next step, and those that may be approved with it. The run must hold no grant."""
    _expand(session)
    return session.program.next_set(len(session.run.started))


def _expand(session: Session) -> None:
    """Read the lists of the `--each` steps ahead.

    A list that a cell on the way may still set is left for a later request. One that has begun stays as it is.
    """
    run, declared = session.run, session.plan.declared
    if not run.expandable:
        return
    wanted = {declared[name].cell.number: declared[name] for name in run.expandable}
    changing: set[str] = set()
    expansions = []
    for cell in session.program.required[run.cursor :]:
        if step := wanted.pop(cell.number, None):
            if cell.header.among in changing:
                break
            expansions.append(_read(session, step))
        if not wanted:
            break
        if cell.role is not Role.MANUAL:
            changing |= session.inputs.reach(cell.body).sets
    if new := [one for one in expansions if one != run.expansions.get(one.step)]:
        session.expand(new)


def _begun_with_its_list(session: Session, step: Step) -> ev.Expanded | None:
    """Return the list of an earlier step over the same variable, if that step has begun.

    Set-up runs again in a resume, and may leave out the items that the earlier step has finished.
    """
    name, begun = step.cell.header.among, {one.step: one for one in outcome.begun_lists(session.run)}
    for cell in reversed([cell for cell in session.plan.cells if cell.number < step.cell.number]):
        if cell.role not in LEAVES_NO_NAMES and name in session.inputs.reach(cell.body).sets:
            break
        if cell.header.among == name and cell.name in begun:
            return begun[cell.name]
    return None


def _read(session: Session, step: Step) -> ev.Expanded:
    """Store a step's list, and give each item a label. A list that is no plain data ends the run."""
    name = step.cell.header.among
    if begun := _begun_with_its_list(session, step):
        return ev.Expanded(step.id, begun.labels, begun.blob)
    try:
        if name not in session.executor.namespace:
            raise BadInput("it is not defined")
        given = session.executor.namespace[name]
        if not isinstance(given, list | tuple | range):
            raise BadInput(f"it is a {type(given).__name__}")
        is_private = session.inputs.variable(name).is_private
        names = items.names(given)
        in_footprint = step.cell.header.each in holes(step.cell.header.changes)
        if is_private and not in_footprint and any(map(session.inputs.private.looks_secret, names)):
            names = ()  # A label is on the record.
        masker = session.home.masker
        if not names or any(masker.mask_name(session.inputs.mask_name(one)) != one for one in names):
            names = ()
            if in_footprint:
                raise BadInput("--changes needs a name for each item: its text, or a dict's `name`")
        labels = names or tuple(str(position) for position in range(1, len(given) + 1))
        masker.keep(items.item_id(step.id, label) for label in labels)
        return ev.Expanded(step.id, labels, session.home.vault.put_state(trees.encode(list(given)), encrypt=is_private))
    except (BadInput, trees.NotPlainData) as error:
        message = f"Step {step.id} needs {name} to be a list of plain data, and {error}. It did not start."
        session.fail(ev.Cause.PRECONDITION, message, step.cell, step=step.id)
