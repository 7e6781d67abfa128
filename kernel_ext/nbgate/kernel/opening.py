"""Running the `%%runbook` cell: bind the plan and the parameters, and open the run."""

import contextlib
from pathlib import Path

import msgspec

from nbgate.core import parameters, program
from nbgate.core.errors import BadInput
from nbgate.core.events import Opened
from nbgate.core.headers import Role
from nbgate.core.plan import Plan
from nbgate.core.planning import build_plan
from nbgate.kernel import cells
from nbgate.kernel.locating import locate
from nbgate.kernel.restorer import Restorer
from nbgate.kernel.session import Session, Tools
from nbgate.runs import lifecycle, openings
from nbgate.runs.openings import Handoff


def assigns_literals(source: str) -> bool:
    with contextlib.suppress(BadInput):
        return bool(parameters.literal_values(source))
    return False


def is_injected_source(source: str) -> bool:
    return source.startswith(parameters.INJECTED_COMMENT + "\n")


def is_parameters_source(plan: Plan, source: str) -> bool:
    """The plan's parameters cell, whatever values have been typed into it."""
    saved = [parameters.skeleton(cell.body) for cell in plan.having(Role.PARAMETERS)]
    return assigns_literals(source) and parameters.skeleton(source) in saved


def draft(tools: Tools, source: str, above: list[str]) -> tuple[Opened, Plan]:
    """The opening of a run of the saved notebook. `above` are the cells that this kernel ran before."""
    path, plan = locate(source)
    namespace = tools.evaluator.namespace
    typed = injected = ""
    for ran in above:
        if is_parameters_source(plan, ran) and not (typed and is_injected_source(ran) and ran != typed):
            typed, injected = ran, ""
        elif is_injected_source(ran):
            injected = ran
    try:
        given = parameters.literal_values(injected)
    except BadInput as error:
        raise BadInput(f"In the injected parameters, {error}") from None
    if plan.parameters and not typed:
        raise BadInput("The parameters cell has not run, or more than its values was edited.", "save, then Run All")
    if plan.injected and not injected and tools.screen.attended:
        raise BadInput("The cell with the injected parameters has not run.", "Run All")
    present = {name: namespace[name] for name in plan.parameters if name in namespace}
    bound = parameters.bind(plan.parameters, given | present)
    namespace.update(bound)
    opened = openings.fresh(
        tools.home, plan, path, bound, folder=Path.cwd(), parameters_source=typed, injected=injected
    )
    return opened, plan


def handed_over(tools: Tools, handoff: Handoff) -> tuple[Opened, Plan]:
    opened = msgspec.json.decode(tools.home.get(handoff.opened), type=Opened)
    return opened, build_plan(tools.home.notebook(opened.plan))[0]


def start(tools: Tools, opened: Opened, plan: Plan, handoff: Handoff | None) -> Session:
    journal = lifecycle.open_run(tools.home, handoff.run if handoff else lifecycle.new_run_id(), opened)
    to_run = program.of(plan, opened)
    session = Session(tools, journal, to_run, handoff, Restorer(tools.evaluator, tools.home, to_run, opened.inherited))
    cells.pin(session, None)
    return session
