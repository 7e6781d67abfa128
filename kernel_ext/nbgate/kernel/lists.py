"""The steps that one request may cover, with the list of each `--each` step among them made into items."""

from nbgate.core import events as ev
from nbgate.core import items, program, values
from nbgate.core.errors import BadInput
from nbgate.core.headers import Role
from nbgate.core.plan import Step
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
        session.program = program.of(session.plan, run.opened, session.run.expansions.values())


def _read(session: Session, step: Step) -> ev.Expanded:
    tools, name = session.tools, step.cell.header.among
    try:
        if name not in tools.evaluator.namespace:
            raise BadInput("it is not defined")
        given = tools.evaluator.namespace[name]
        if not isinstance(given, list | tuple | range):
            raise BadInput(f"it is a {type(given).__name__}")
        labels = items.labels(given)
        if any(tools.inputs.by_name(label) != label for label in labels):
            labels = items.labels([None] * len(given))
        return ev.Expanded(step.id, labels, tools.home.vault.put_tree(values.encode(list(given))))
    except (BadInput, values.NotPlainData) as error:
        message = f"Step {step.id} needs {name} to be a list of plain data, and {error}. It did not start."
        session.fail(ev.Cause.PRECONDITION, message, step.cell, step=step.id)
