"""The steps that one request may cover, with the list of each `--each` step among them made into items."""

from nbgate.core.errors import BadInput
from nbgate.core.model import events as ev
from nbgate.core.model.records import Role
from nbgate.core.run import outcome
from nbgate.core.runbook import items, program
from nbgate.core.runbook.footprints import holes
from nbgate.core.runbook.headers import LEAVES_NO_NAMES
from nbgate.core.runbook.plan import Step
from nbgate.core.values import trees
from nbgate.kernel.session import Session


def next_set(session: Session) -> list[Step]:
    """The next step, and those that may be approved with it. The run must hold no grant."""
    _expand(session)
    first, *later = session.program.steps[len(session.run.started) :]
    together = [first]
    for step in [] if first.cell.header.separately else later:
        if _starts_a_set(step):
            break
        together.append(step)
    return together


def _starts_a_set(step: Step) -> bool:
    header, item = step.cell.header, step.cell.item
    after_the_canary = bool(item and header.canary and item.index == header.canary)
    # A saved plan that was made before an earlier step ran would be stale.
    return header.separately or after_the_canary or step.unexpanded or any(c.header.produces for c in step.previews)


def _expand(session: Session) -> None:
    """A list that a cell on the way may still set is left for a later request. One that has begun stays as it is."""
    run, declared = session.run, session.plan.declared
    wanted = {declared[name].cell.number: declared[name] for name in run.expandable}
    changing: set[str] = set()
    expansions = []
    for cell in session.program.required[run.cursor :] if wanted else ():
        if step := wanted.pop(cell.number, None):
            if cell.header.among in changing:
                break
            expansions.append(_read(session, step))
        if not wanted:
            break
        if cell.role is not Role.MANUAL:
            changing |= session.tools.inputs.reach(cell.body).sets
    if new := [one for one in expansions if one != run.expansions.get(one.step)]:
        session.journal.record(*new)
        session.program = program.for_run(session.plan, run.opened, session.run.expansions.values())


def _begun_with_its_list(session: Session, step: Step) -> ev.Expanded | None:
    """Set-up runs again in a resume, and may leave out the items that an earlier step over this list has finished."""
    name, begun = step.cell.header.among, {one.step: one for one in outcome.begun_lists(session.run)}
    for cell in reversed([cell for cell in session.plan.cells if cell.number < step.cell.number]):
        if cell.role not in LEAVES_NO_NAMES and name in session.tools.inputs.reach(cell.body).sets:
            break
        if cell.header.among == name and cell.name in begun:
            return begun[cell.name]
    return None


def _read(session: Session, step: Step) -> ev.Expanded:
    tools, name = session.tools, step.cell.header.among
    if begun := _begun_with_its_list(session, step):
        return ev.Expanded(step.id, begun.labels, begun.blob)
    try:
        if name not in tools.evaluator.namespace:
            raise BadInput("it is not defined")
        given = tools.evaluator.namespace[name]
        if not isinstance(given, list | tuple | range):
            raise BadInput(f"it is a {type(given).__name__}")
        names = items.names(given)
        if not names or any(tools.inputs.by_name(one) != one for one in names):
            names = ()
            if step.cell.header.each in holes(step.cell.header.changes):
                raise BadInput("--changes needs a name for each item: its text, or a dict's `name`")
        labels = names or tuple(str(position) for position in range(1, len(given) + 1))
        return ev.Expanded(step.id, labels, tools.home.vault.put_tree(trees.encode(list(given))))
    except (BadInput, trees.NotPlainData) as error:
        message = f"Step {step.id} needs {name} to be a list of plain data, and {error}. It did not start."
        session.fail(ev.Cause.PRECONDITION, message, step.cell, step=step.id)
