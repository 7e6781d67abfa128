"""Running the `%%runbook` cell: bind the plan and the parameters, and open the run."""

import contextlib
from pathlib import Path

import msgspec

from nbgate.core.errors import BadInput, LedgerError
from nbgate.core.model.events import Opened
from nbgate.core.model.records import Role
from nbgate.core.runbook import parameters, program
from nbgate.core.runbook.build import build_plan
from nbgate.core.runbook.headers import split_header
from nbgate.core.runbook.plan import Plan
from nbgate.core.wording import NextCommand
from nbgate.kernel import cells, secrets
from nbgate.kernel.locating import locate
from nbgate.kernel.restorer import Restorer
from nbgate.kernel.session import Session, Tools
from nbgate.preflight import policy_from
from nbgate.runs import lifecycle, openings
from nbgate.runs.openings import LaunchOptions
from nbgate.runs.vault import is_encrypted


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


async def draft(
    tools: Tools, source: str, above: list[str], context: openings.Context, *, in_a_browser: bool
) -> tuple[Opened, Plan]:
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
    lacking = any(one.lacks(present.get(name)) for name, one in plan.parameters.items())
    if in_a_browser and plan.parameters and (lacking or split_header(source)[0].form):
        from nbgate.kernel import form

        present = await form.ask(tools, plan, present)
    bound = parameters.bind(plan.parameters, given | present)
    namespace.update(bound)
    opened = openings.fresh(
        tools.home, plan, path, bound, folder=Path.cwd(), parameters_source=typed, injected=injected, context=context
    )
    return opened, plan


def handed_over(tools: Tools, handoff: LaunchOptions) -> tuple[Opened, Plan]:
    opened = msgspec.json.decode(tools.home.vault.get(handoff.opened), type=Opened)
    return opened, build_plan(tools.home.notebook(opened.plan))[0]


async def start(tools: Tools, opened: Opened, plan: Plan, handoff: LaunchOptions | None) -> Session:
    home, guard = tools.home, tools.guard
    await secrets.fetch(tools, plan.contract.secrets)
    for one in opened.inherited:  # Opening them teaches the masker any secret that was rotated since.
        for reading in (*one.baseline, *one.after, *one.variables):
            if is_encrypted(reading.blob):
                home.vault.exact(reading.blob)
    run_id = handoff.run if handoff else lifecycle.new_run_id()
    scratch = home.scratch_path(opened.root or run_id)
    try:
        scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise LedgerError(f"{scratch} cannot be made: {error.strerror}. Nothing ran.", NextCommand("doctor")) from None
    journal = lifecycle.open_run(home, run_id, opened)
    guard.rules, guard.authority = (
        policy_from(opened.policy).rules(openings.subject_of(home, opened.brief)),
        plan.contract.authority,
    )
    guard.scratch = tools.evaluator.namespace["scratch"] = scratch
    to_run = program.for_run(plan, opened)
    session = Session(
        tools, journal, to_run, handoff, Restorer(tools.evaluator, home, tools.inputs, to_run, opened.inherited)
    )
    cells.pin(session, None)
    return session
