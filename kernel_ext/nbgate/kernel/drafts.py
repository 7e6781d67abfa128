"""The opening of a run or a resume that starts in the notebook, drafted from the saved file and the namespace."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.core.model.events import Opened
from nbgate.core.run import next_commands, outcome
from nbgate.core.run.machine import Run
from nbgate.core.run.status import ENDINGS
from nbgate.core.runbook import look_arounds, parameters
from nbgate.core.runbook.build import contract_in
from nbgate.core.runbook.headers import split_header
from nbgate.core.runbook.notebook import Cell
from nbgate.core.runbook.plan import Plan, is_command, is_injected, only_loads
from nbgate.core.wording import WayOn
from nbgate.engine.conductor import Conductor
from nbgate.engine.outside import Incoming
from nbgate.files import read_notebook
from nbgate.kernel import earlier_record, locate
from nbgate.kernel.link import from_server
from nbgate.kernel.operator import NotebookOperator
from nbgate.preflight import checked_plan
from nbgate.runs import identity, lifecycle, linked, openings, outputs, seals, typed_text
from nbgate.runs.home import Home

_MEND_AND_SAVE = "mend it and save, since nbgate reads the saved file; then Run All"
_NOT_CARRIED_ON = (
    "This page's run {run} is unresolved. Run All does not carry it on, and tried to start a new change, "
    "which was refused:\n{why}"
)


class DoesNotLint(BadInput):
    """The saved notebook is not fit to run, and its page has left no run unresolved."""


def saved_runbook(conductor: Conductor, contract: str, folder: Path, last: Path | None) -> tuple[Home, Path, Plan]:
    """Return the saved notebook's home, path and plan. Its policy is looked for from `folder`. Raises BadInput."""
    earlier_record.keep(conductor)
    path, notebook = locate.locate(contract, folder, last)
    notebook = conductor.outside.with_later_marks(notebook, path.stat().st_mtime)
    conductor.outside.note_saved(notebook)
    home = locate.worded_for_jupyter(conductor.home.for_runbook(path.absolute(), folder))
    conductor.use_home_if_idle(home)
    policy = home.policy
    with _naming_an_unresolved_run(conductor, home, path):
        return home, path, checked_plan(notebook, path, policy)


async def fresh_run(
    conductor: Conductor,
    operator: NotebookOperator,
    contract: Incoming,
    above: list[str],
    saved: tuple[Home, Path, Plan],
) -> tuple[Home, Opened, Plan]:
    """Draft a run of the `saved` runbook.

    `above` are the cells that this kernel ran before the contract. Raises BadInput or Refused.
    """
    (home, path, plan), namespace = saved, conductor.ports.executor.namespace
    if not operator.attended:
        _require_no_look_around_ran(conductor, plan)
    typed, injected = _parameter_cells(plan, above)
    try:
        given = parameters.literal_values(injected)
    except BadInput as error:
        raise BadInput(f"In the injected parameters, {error}") from None
    if plan.parameters and not typed:
        raise BadInput("The parameters cell has not run, or more than its values was edited.", "save, then Run All")
    if plan.injected and not injected and operator.attended:
        raise BadInput("The cell with the injected parameters has not run.", "Run All")
    present = {name: namespace[name] for name in plan.parameters if name in namespace}
    lacking = any(one.lacks(present.get(name)) for name, one in plan.parameters.items())
    in_a_browser = operator.attended and bool(contract.cell_id)
    if in_a_browser and plan.parameters and (lacking or split_header(contract.source)[0].form):
        present = await operator.ask_for_parameters(plan, present)
    bound = parameters.bind(plan.parameters, given | present)
    namespace.update(bound)
    with _with_notebook_hints(conductor, home, path):
        opened = openings.fresh(
            home,
            plan,
            path,
            bound,
            folder=Path.cwd(),
            parameters_source=typed,
            injected=injected,
            context=operator.seat.filled_in(conductor.context, home, path),
        )
    return home, opened, plan


def _require_no_look_around_ran(conductor: Conductor, plan: Plan) -> None:
    """Raise BadInput if papermill has run one above the contract, before the file was known. It may have set a name."""
    for number, cell in plan.look_arounds.items():
        if number < plan.contract_cell.number and conductor.outside.ran_unmarked(cell.source):
            raise BadInput(
                f"Cell {number} is a look-around above %%runbook, where papermill cannot pass over it. No step ran.",
                "delete it, or move it below %%runbook; or use --engine nbgate",
            )


@contextlib.contextmanager
def _naming_an_unresolved_run(conductor: Conductor, home: Home, path: Path) -> Iterator[None]:
    """Tell a person whose page cannot start a new run that its last one is unresolved. That may need no edit."""
    try:
        yield
    except BadInput as error:
        if not (conductor.ports.operator.attended and (head := _left_unresolved(home, path))):
            save = [_MEND_AND_SAVE] if conductor.ports.operator.attended else []
            raise DoesNotLint(error.reason, *error.ways_on, *save, code=error.code) from None
        conductor.left_on_the_page = head.root
        reason = _NOT_CARRIED_ON.format(run=head.root, why=error.reason)
        raise BadInput(reason, *_to_resolve(conductor, home, head), *error.ways_on, code=error.code) from None


@contextlib.contextmanager
def _with_notebook_hints(conductor: Conductor, home: Home, path: Path) -> Iterator[None]:
    """Tell a person how a notebook gives what the policy demands, and of a run that it has left unresolved."""
    try:
        yield
    except Refused as error:
        if not (conductor.ports.operator.attended and error.code is Reason.AGAINST_POLICY):
            raise
        options = "--ticket ID --key FILE" if _lacks_a_key(conductor, home) else "--ticket ID"
        hint = f"if it is a ticket that is missing: %nbgate new {options}, in a new cell, then Run All"
        if from_server().path:
            hint = "if it is the ticket: set it at the foot of the run panel (the shield, on the right), then Run All"
        if not (head := _left_unresolved(home, path)):
            raise Refused(error.reason, hint, *error.ways_on, code=error.code) from None
        conductor.left_on_the_page = head.root
        raise Refused(
            _NOT_CARRIED_ON.format(run=head.root, why=error.reason),
            *_to_resolve(conductor, home, head),
            f"only for another change, on another target: %nbgate new {options}, then Run All",
            *error.ways_on,
            code=error.code,
        ) from None


def _lacks_a_key(conductor: Conductor, home: Home) -> bool:
    return bool(home.policy.content.signers) and not identity.chosen_key(conductor.context.key or from_server().key)


def _to_resolve(conductor: Conductor, home: Home, head: Run) -> Sequence[WayOn]:
    """Return the commands that resolve a run, with `--key` where this kernel would be asked for one."""
    commands = next_commands.to_resolve(head)
    return next_commands.with_key(commands, "FILE") if _lacks_a_key(conductor, home) else commands


def note_if_beside_a_change(conductor: Conductor, cell: Incoming) -> None:
    """Note whether this cell looks at a change that an earlier kernel has made, and is none of its own."""
    home, path = conductor.home, locate.given_path()
    if not (path and cell.cell_id and home.has_ledger and (head := _last_stopped(home, path))):
        return
    own = [one.cell for one in seals.stored_plan(home, head).cells]
    is_new = all(one.id and one.id != cell.cell_id and one.source != cell.source for one in own)
    if is_new and (outcome.unresolved(head) or (outcome.progress(head) and _is_saved_as_it_ran(own))):
        cell.beside_a_change = True
        conductor.outside.note_runbook(own)  # The saved page may have this very cell, as if it were planned.


def _is_saved_as_it_ran(own: Sequence[Cell]) -> bool:
    """Tell whether the saved runbook has just this code. If not, an author is at work, and a new cell may be theirs."""

    def code(cells: Iterable[Cell]) -> set[str]:
        kept = (one for one in cells if one.type == "code" and not (one.empty or is_command(one)))
        return {one.source for one in kept if not only_loads(one.source)}

    page = locate.saved_page()
    looks = look_arounds.find(page)
    return code(own) == code(one for number, one in enumerate(page.cells, 1) if number not in looks)


def learn_the_page_s_secrets(home: Home, folder: Path) -> None:
    """Have a cell that runs before any run masked too. The page will show its output, and so will the next seal."""
    if contract := contract_in(locate.saved_page()):
        typed_text.learn_secrets(home.masker, home, contract, folder)


def _left_unresolved(home: Home, path: Path) -> Run | None:
    """Return the run that speaks for this notebook's last change, if that has stopped and still needs a person."""
    head = _last_stopped(home, path)
    return head if head and outcome.unresolved(head) else None


def _last_stopped(home: Home, path: Path) -> Run | None:
    last = outputs.owner(home, path)
    head = lifecycle.head(home, lifecycle.find(home, last).state).state if last else None
    return head if head and head.stop else None


def _parameter_cells(plan: Plan, above: list[str]) -> tuple[str, str]:
    """Return the parameters cell as it last ran, and the injected cell that ran after it."""
    typed = injected = ""
    for source in above:
        is_injection = parameters.is_injected_source(source)
        if plan.is_parameters_source(source) and not (typed and is_injection and source != typed):
            typed, injected = source, ""
        elif is_injection:
            injected = source
    return typed, injected


def resumed_run(
    conductor: Conductor, head: Run, context: openings.Context, *, amend: bool, redo: Sequence[str]
) -> tuple[Home, Opened, Plan, Sequence[Cell]]:
    """Draft a resume of `head` from the notebook as it is saved now. Raises BadInput or Refused.

    The last value is the cells of that notebook.
    """
    earlier_record.keep(conductor)
    own, executor = conductor.session, conductor.ports.executor
    link = _resume_of(conductor, head, context, amend=amend)
    home, saved = link.home, link.saved
    assert saved is not None
    same_kernel = own is not None and own.root == head.root
    opened, plan = linked.resume(link, redo, executor.namespace if same_kernel else ())
    # The seal must match the page, which shows the saved cells and none that nbgate injects.
    injected = next((cell.source for cell in saved.cells if is_injected(cell)), "")
    return home, msgspec.structs.replace(opened, injected_source=injected), plan, saved.cells


def needs_no_resume(conductor: Conductor, root: str, context: openings.Context, *, amend: bool, redo: bool) -> bool:
    """Tell whether the chain's run is open in this kernel, and a resume would only cost it its grant or its step.

    Raises BadInput or Refused if the saved notebook could not be resumed, before the run is stopped for that.
    """
    own = conductor.session
    if own is None or own.root != root or own.run.stop or own.run.route in ENDINGS:
        return False
    if not outcome.progress(own.run):
        return True
    if not conductor.leads_back or linked.is_amended(link := _resume_of(conductor, own.run, context, amend=amend)):
        return False
    assert link.saved is not None
    step = outcome.next_step(own.run)
    edit = seals.saved_edit(link.home, own.run, step, link.saved) if step else None
    is_held_back = edit is not None and not edit.is_a_value  # As by a value that is put back, which amends nothing.
    return own.run.current is not None or not (redo or is_held_back or context != own.context)


def _resume_of(conductor: Conductor, head: Run, context: openings.Context, *, amend: bool) -> linked.LinkedStart:
    path = _page_of(conductor, head)
    home = locate.worded_for_jupyter(linked.home_of(conductor.home, head, path.absolute()))
    conductor.use_home_if_idle(home)
    saved, looked_at = read_notebook(path), conductor.outside.sources
    return linked.LinkedStart(home, head, amend, path, Path.cwd(), saved=saved, looked_at=looked_at, context=context)


def _page_of(conductor: Conductor, head: Run) -> Path:
    """Return the file of this kernel's notebook, which may have been renamed since the run opened."""
    own = conductor.session
    path = locate.true_path() or (Path(own.run.opened.path) if own else locate.given_path()) or Path(head.opened.path)
    if not path.exists():
        with contextlib.suppress(BadInput):
            return locate.locate(seals.stored_plan(conductor.home, head).contract_cell.cell.source)[0]
    return path
