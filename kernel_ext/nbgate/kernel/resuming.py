"""`%nbgate resume`: a linked run in this kernel, which takes the notebook over from the run that stopped."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from nbgate.core.errors import BadInput
from nbgate.core.model import events as ev
from nbgate.core.model.records import Role
from nbgate.core.run.machine import Run
from nbgate.core.runbook.notebook import Cell, Notebook
from nbgate.core.runbook.plan import Plan, PlanCell, is_injected
from nbgate.files import read_notebook
from nbgate.kernel import cells, locating
from nbgate.kernel.session import Session, Tools
from nbgate.preflight import checked_plan
from nbgate.runs import linked
from nbgate.runs.openings import Context
from nbgate.runs.seals import stored_plan

_BEFORE_A_STEP = (Role.SETUP, Role.OBSERVE, Role.SNAPSHOT)


def draft(
    tools: Tools,
    head: Run,
    own: Session | None,
    looked_at: Collection[str],
    context: Context,
    *,
    amend: bool,
    redo: Sequence[str],
) -> tuple[ev.Opened, Plan]:
    """`looked_at` are the sources of cells that this kernel ran outside the plan. Raises Refused."""
    old = stored_plan(tools.home, head)
    path = Path(own.run.opened.path) if own else locating.given_path() or Path(head.opened.path)
    saved = read_notebook(path)
    plan = checked_plan(_without_look_arounds(tools, saved, set(looked_at) - {c.cell.source for c in old.cells}), path)
    if plan.contract.id != old.contract.id:
        raise BadInput(f"Run {head.id} is of the runbook {old.contract.id}, and this is {plan.contract.id}.")
    link = linked.LinkedStart(tools.home, head, amend, path, Path.cwd(), plan, context=context)
    same_kernel = own is not None and own.run.root == head.root
    opened = linked.resume(link, redo, tools.evaluator.namespace if same_kernel else ())
    # The seal must match the page, which shows the saved cells and none that nbgate injects.
    injected = next((cell.source for cell in saved.cells if is_injected(cell)), "")
    return msgspec.structs.replace(opened, injected_source=injected), plan


def _without_look_arounds(tools: Tools, saved: Notebook, looked_at: Collection[str]) -> Notebook:
    """Saving a correction also saves the cells that were only a look around. Those are no amendment."""

    def names(cell: Cell, part: str) -> set[str]:
        try:
            body = cell.source.partition("\n")[2] if cell.source.lstrip().startswith("%%") else cell.source
            return set(getattr(tools.evaluator.analyse(body), part)) if cell.type == "code" else set()
        except SyntaxError:
            return set()

    kept = [cell for cell in saved.cells if cell.source not in looked_at]
    needed = {name for cell in kept for name in names(cell, "reads")} - {
        n for cell in kept for n in names(cell, "sets")
    }
    # An empty cell keeps the others' numbers as the page has them.
    return replace(
        saved,
        cells=tuple(
            c if c.source not in looked_at or names(c, "sets") & needed else Cell("code", "") for c in saved.cells
        ),
    )


def take_over_outputs(session: Session, on_the_page: Session | None, head: Run) -> None:
    """The page still shows what earlier cells printed, so this run's seal covers that too."""
    home = session.tools.home

    def by_source(run: Run, plan: Plan) -> dict[str, str]:
        return {plan.numbered[n].cell.source: run.shown[n].outputs for n in plan.numbered if n in run.shown}

    genuine = by_source(head, stored_plan(home, head))
    shown = by_source(on_the_page.run, on_the_page.plan) if on_the_page else genuine
    for cell in session.plan.cells:
        session.kept[cell.number] = genuine.get(cell.cell.source, "")
        if shown.get(cell.cell.source):
            session.journal.record(ev.Shown(shown[cell.cell.source], cell.number))


async def catch_up(session: Session) -> PlanCell | None:
    """Run set-up and snapshots again, off the page. Returns the cell that the operator runs next."""
    required = session.program.required
    while session.run.cursor < len(required):
        cell = required[session.run.cursor]
        if cell.role not in _BEFORE_A_STEP:
            return cell
        await cells.run_next(session, cell, quietly=True)
    return None
