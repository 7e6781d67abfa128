"""What each cell of a saved notebook is, for a front end that labels them."""

from dataclasses import dataclass

from nbgate.core.model.records import Role
from nbgate.core.runbook.build import build_plan
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.runbook.plan import is_command, is_injected, is_papermill_notice

COMMAND, LOOK_AROUND, EMPTY = "command", "look-around", "empty"


@dataclass(frozen=True)
class CellRole:
    """One cell's role: a value of `Role`, or COMMAND, LOOK_AROUND or EMPTY for a cell that is in no plan."""

    role: str
    name: str = ""  # From its header.
    number: int = 0  # As findings and journals count cells, which leaves out those that papermill adds.


def cell_roles(notebook: Notebook) -> list[CellRole]:
    """Return the role of each of the notebook's cells, in their order. The notebook need not lint."""
    plan, roles, number = build_plan(notebook)[0], [], 0
    for cell in notebook.cells:
        if is_injected(cell) or is_papermill_notice(cell):
            roles.append(CellRole(Role.PARAMETERS.value if is_injected(cell) else Role.PROSE.value))
            continue
        number += 1
        if planned := plan.numbered.get(number):
            roles.append(CellRole(planned.role.value, planned.name, number))
        elif number in plan.look_arounds:
            roles.append(CellRole(LOOK_AROUND, number=number))
        else:
            roles.append(CellRole(COMMAND if is_command(cell) else EMPTY, number=number))
    return roles
