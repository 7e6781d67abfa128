"""What a linked run may change in the plan, and what it cannot bring back of the first run's variables."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from nbgate.core.canonical import digest
from nbgate.core.code import python
from nbgate.core.code.moves import seems_to_move
from nbgate.core.errors import BadInput, Reason, Refused
from nbgate.core.model.records import NO_CELL, Obligation, Progress, Role, StepStatus
from nbgate.core.runbook import footprints, look_arounds
from nbgate.core.runbook.contract import RESERVED_NAMES
from nbgate.core.runbook.headers import LEAVES_NO_NAMES, split_header
from nbgate.core.runbook.items import group_of, listed
from nbgate.core.runbook.look_arounds import code_of, name_in
from nbgate.core.runbook.notebook import Cell, Notebook
from nbgate.core.runbook.plan import LOADS_NBGATE, Plan, PlanCell, fingerprint, is_command, is_injected, is_parameters
from nbgate.core.runbook.program import Program
from nbgate.core.runbook.versions import Strict
from nbgate.core.values.diff import text_diff
from nbgate.core.wording import WayOn

READ_ONLY = (Role.SETUP, Role.OBSERVE)


def _source_text(plan: Plan) -> str:
    return "\n\n".join(cell.cell.source for cell in plan.cells if cell.role is not Role.PARAMETERS)


def amendment(
    old: Plan,
    new: Plan,
    chain: Mapping[str, Progress],
    *,
    undoing: bool,
    after_read_only_failure: bool = False,
    otherwise: Sequence[WayOn] = (),
) -> tuple[str, ...]:
    """Return the diff between two plans, for the approval card.

    Raises Refused if the new plan would rewrite what has happened, or how that is judged. `otherwise` are the ways
    on for someone who wants to keep the edit. `after_read_only_failure` says that a set-up or `%%observe` cell failed.
    """
    if old.fingerprint == new.fingerprint:
        return ()
    if fault := next(_faults(old, new, chain, undoing, after_read_only_failure), None):
        raise Refused(
            f"The amendment is refused: {fault}. Nothing ran.",
            "undo that edit, and try again",
            *otherwise,
            code=Reason.AMENDMENT_REFUSED,
        )
    return tuple(text_diff(_source_text(old), _source_text(new))) or ("~ the parameters cell or a tag",)


def what_differs(old: Plan, new: Plan) -> str:
    """Name the cells that are new or edited. Their text is left out, since no secret is loaded yet to mask it."""
    known = {cell.cell.source for cell in old.cells}
    edited = [cell.label for cell in new.cells if cell.cell.source not in known and cell.role is not Role.PARAMETERS]
    return f"look at {listed(edited)}" if edited else "a cell was removed or moved, or the parameters or a tag changed"


def has_no_approver(plan: Plan, chain: Mapping[str, Progress]) -> bool:
    """Tell whether a resume would ask nobody, since no step remains, and would still judge the health checks."""
    return _leaves_no_step(plan, chain) and bool(plan.having(Role.HEALTH))


def _leaves_no_step(plan: Plan, chain: Mapping[str, Progress]) -> bool:
    return {name for name, one in chain.items() if one.status is StepStatus.VERIFIED} == set(plan.steps)


def obligations_for(
    old: Plan, new: Plan, chain: Mapping[str, Progress], diff: Sequence[str], parent: str
) -> list[Obligation]:
    """Return what a person must attest to, in the place of the approval that an amendment cannot get.

    Its id depends on the `parent` run too, since a chain can come to the same plan twice.
    """
    name = f"amendment-{digest(parent + new.fingerprint)[:6]}"
    if has_no_approver(new, chain):
        text = "Confirm that the health checks still test what they were meant to. Nobody approved this amendment:"
        return [Obligation(name, NO_CELL, "\n".join([text, *diff]))]
    if _leaves_no_step(new, chain) and (dropped := [one for one in old.declared if one not in new.declared]):
        text = f"Confirm that the change is whole without {listed(dropped)}. Nobody approved dropping that."
        return [Obligation(name, NO_CELL, text, required=old.contract.enforces(Strict.DROPPED))]
    return []


def _same_but_read_only(old: Plan, new: Plan) -> bool:
    """Tell whether two plans differ in nothing but their set-up and `%%observe` cells."""

    def rest(plan: Plan) -> str:
        left_out = {cell.number for cell in plan.having(*READ_ONLY)}
        cells = tuple(cell for number, cell in enumerate(plan.notebook.cells, 1) if number not in left_out)
        return fingerprint(replace(plan.notebook, cells=cells))

    return rest(old) == rest(new)


def _reads_the_same(old: PlanCell, new: PlanCell) -> bool:
    """Tell whether a snapshot is unchanged or only compares less, which a part that never holds still calls for."""
    was, now = old.header, new.header
    if was.target or old.body != new.body:
        return old.cell.source == new.cell.source
    less = (
        set(was.ignore) <= set(now.ignore)
        and set(was.ignore_lines) <= set(now.ignore_lines)
        and was.volatile <= now.volatile
    )
    return less and was == replace(now, ignore=was.ignore, ignore_lines=was.ignore_lines, volatile=was.volatile)


def newly_ignored(old: Plan, new: Plan) -> list[str]:
    """Name each snapshot that an amendment compares less of, with the options that it has now."""
    was = {cell.name: cell.header for cell in old.snapshots}
    return [
        f"snapshot {now.header.without_comment()}"
        for now in new.snapshots
        if was.get(now.name, now.header) != now.header
    ]


def _faults(
    old: Plan, new: Plan, chain: Mapping[str, Progress], undoing: bool, after_read_only_failure: bool
) -> Iterator[str]:
    """Yield each reason why the new plan may not replace the old one."""

    def sources(cells: list[PlanCell]) -> list[str]:
        return [cell.cell.source for cell in cells]

    if old.contract.id != new.contract.id:
        yield f"the runbook's id is no longer {old.contract.id}"
    snapshots = {cell.name: cell for cell in new.snapshots}
    kept = [_reads_the_same(cell, snapshots.pop(cell.name)) for cell in old.snapshots if cell.name in snapshots]
    if len(kept) < len(old.snapshots) or not all(kept) or any(cell.header.target for cell in snapshots.values()):
        yield (
            "the snapshot cells have changed, and their baselines could not be compared. A snapshot that is no "
            "--target may be added, or be given --ignore, --ignore-lines or --volatile"
        )
    if sources(old.having(Role.HEALTH)) != sources(new.having(Role.HEALTH)):
        yield "the health cells have changed, and their baselines could not be compared"
    for cell in old.having(Role.MANUAL):
        if not (cell.header.optional or undoing or cell.cell.source in sources(new.having(Role.MANUAL))):
            yield f"the required obligation {cell.name} was changed or removed"
    if old.contract.independent_verifier and not new.contract.independent_verifier:
        yield "it drops independent_verifier"
    if set(old.contract.authority.workspace) - set(new.contract.authority.workspace):
        yield "it drops a path from authority.workspace"
    started = [name for name, one in chain.items() if one.status is not StepStatus.ROLLED_BACK]
    done = {name for name, one in chain.items() if one.status is StepStatus.VERIFIED}
    unfinished = {group_of(name) for name in old.steps if name not in done}
    if [name for name in new.steps if name in chain] != [name for name in old.steps if name in chain]:
        yield f"the steps that have started ({listed(chain)}) must stay, in their order"
        return
    first = list(itertools.takewhile(lambda name: name not in unfinished, old.declared))
    if list(new.declared)[: len(first)] != first:
        yield f"the finished steps ({listed(first)}) must stay first. A new step may stand anywhere below them"
    if not undoing and has_no_approver(new, chain) and not (after_read_only_failure and _same_but_read_only(old, new)):
        only = ". Only set-up and %%observe cells may be corrected" if after_read_only_failure else ""
        yield f"no step remains, so nobody would approve it, and it could change what the health checks say{only}"
    for name in started:
        was, now, finished = old.steps[name], new.steps[name], chain[name].status is StepStatus.VERIFIED
        if was.cell.header.each != now.cell.header.each:
            yield f"step {name} has started, and the variable of its --each has changed"
        # Items share their cells, so a correction for those that remain must be possible.
        if (
            finished
            and group_of(name) not in unfinished
            and sources([was.cell, *was.verifies]) != sources([now.cell, *now.verifies])
        ):
            yield f"step {name} is finished, and its cell or its verification has changed"
        # What a retry or a rollback moved must be put back, so a footprint that covered it would say otherwise.
        disturbed = [path for one in chain[name].disturbed for path in one.paths]
        disturbed += [path for one in chain[name].excuses for path in one.paths]
        violated = chain[name].strays or any(footprints.may_reach(now.cell.header.changes, path) for path in disturbed)
        if (finished or violated or undoing) and was.cell.header.changes != now.cell.header.changes:
            yield f"the footprint of step {name} has changed, and what the step did is judged by the first one"


def corrected_rollbacks(old: Plan, new: Plan) -> dict[str, tuple[Cell, Cell]]:
    """Return, by step, each rollback cell of the old plan that the new one has changed, with its new form."""
    pairs = {
        name: (step.rollback, new.declared[name].rollback)
        for name, step in old.declared.items()
        if name in new.declared
    }
    return {
        name: (was.cell, now.cell)
        for name, (was, now) in pairs.items()
        if was and now and was.cell.source != now.cell.source
    }


def lost_variables(
    program: Program, chain: Mapping[str, Progress], to_python: python.ToPython, present: Collection[str] = ()
) -> list[str]:
    """Return a phrase for each variable that a remaining cell reads, and that only a finished cell could make."""
    chain = {group_of(name): one for name, one in chain.items()}
    running = {cell.number for cell in program.required}
    lost: dict[str, PlanCell] = {}
    functions: dict[str, Collection[str]] = {}
    found: dict[str, str] = {}
    imported: set[str] = set()
    for cell in program.plan.cells:
        if cell.role in LEAVES_NO_NAMES:
            continue
        tree = python.parse(cell.body, to_python)
        whole, defined = python.analyse(tree, to_python), set()
        for node in python.definitions(tree):
            part = python.analyse(node, to_python)
            defined |= part.sets
            functions |= dict.fromkeys(part.sets, part.reads)
        if cell.number in running:
            needed = [*whole.reads, *whole.dollars]
            for name in needed:
                needed += [inner for inner in functions.get(name, ()) if inner not in needed]
                if name in lost and name not in (*present, program.plan.item_variables.get(cell.number)):
                    found.setdefault(name, f"{name}, which {lost[name].label} set and {cell.label} reads")
        imported |= python.imported_names(tree) & (whole.sets if cell.number in running else defined)
        stored = chain[cell.name].variables if cell.role is Role.STEP and cell.name in chain else ()
        restored = whole.sets if cell.number in running else defined | {one.name for one in stored if one.blob}
        # Where a step has changed the environment, the card says what differs.
        restored = restored | ({"os", "environ"} & imported)
        lost = {name: lost.get(name, cell) for name in (*lost, *whole.sets) if name not in restored}
    return list(found.values())


def mere_looks(sources: Collection[str], plan: Plan, to_python: python.ToPython) -> list[str]:
    """Return the sources that cannot be meant as a correction: they set nothing that the plan's cells could find."""
    if not sources:
        return []
    # Any word counts, since a header, a function's body or a shell line may read the name.
    read = {word for cell in plan.cells if cell.cell.type == "code" for word in re.findall(r"\w+", cell.cell.source)}
    read -= set(plan.item_variables.values())
    analysed = {source: code_of(Cell("code", source), to_python) for source in sources}
    return [source for source, code in analysed.items() if not (code.sets & read or seems_to_move(code))]


def without_look_arounds(
    saved: Notebook, old: Plan, unplanned: Collection[str], to_python: python.ToPython, *, undoing: bool = False
) -> Notebook:
    """Blank the cells that were only a look around. Saving a correction saves them too, and they are no amendment.

    `unplanned` are the sources that ran outside the `old` plan. They count beside the cells that the file marks, since
    Run All clears the marks for a while, and a kernel with no run sets none. A `%nbgate` cell stays, so that Run All
    passes over it. So does a cell that sets a name which the other cells use, since it may be the correction.
    When `undoing`, only the rollback cells can be corrected.

    Raises Refused if the page says of such a cell that no run repeats it, and the runbook could do without it.
    """
    saved = _without_extra_loads(saved, old)
    found = look_arounds.find(saved)
    looked_at = {*unplanned, *(cell.source for cell in found.values())} - {cell.cell.source for cell in old.cells}
    # A planned cell that was corrected, and then tried while no run was open, is no look around.
    sources = {cell.source for cell in saved.cells}
    edited = {cell.cell.id for cell in old.having(*READ_ONLY) if cell.cell.id and cell.cell.source not in sources}
    # Nor is a deviation that has been made into a step, with a verification of its own.
    made = {name_in(cell, Role.VERIFY) for cell in saved.cells if cell.source not in looked_at}
    made = (made | {name_in(cell, Role.ROLLBACK) for cell in saved.cells}) - {""}

    def is_look_around(number: int, cell: Cell) -> bool:
        of_a_step = name_in(cell, Role.STEP, Role.VERIFY, Role.ROLLBACK) in made
        is_planned = is_parameters(cell) or cell.id in edited or of_a_step
        stays = is_planned or is_command(cell) or is_injected(cell) or look_arounds.has_replaced_one(cell, saved)
        return cell.type == "code" and not stays and (cell.source in looked_at or number in found)

    cells = dict(enumerate(saved.cells, 1))
    looks = {number: cell for number, cell in cells.items() if is_look_around(number, cell)}
    if not looks:
        return saved
    kept = {number: cell for number, cell in cells.items() if number not in looks}
    used = _names_used(kept, to_python)
    for name in (*old.item_variables.values(), *RESERVED_NAMES):  # nbgate sets these for the cells that read them.
        used.pop(name, None)
    defined = {name for cell in kept.values() for name in code_of(cell, to_python).sets}
    correctable = used.keys() & _names_behind_rollbacks(kept, to_python) if undoing else used.keys()
    for number, cell in looks.items():
        code = code_of(cell, to_python)
        needed = code.sets & used.keys() - defined
        imported = {name for tree in code.trees for name in python.imported_names(tree)}
        is_a_copy = cell.source not in looked_at
        changed = set() if is_a_copy else (code.sets - imported - {"os", "environ"}) & correctable
        if changed and not needed and number in found:
            raise _may_be_a_correction(number, min(changed), used[min(changed)])
        cells[number] = replace(cell, outputs=()) if needed or changed else look_arounds.LEFT_OUT
    return replace(saved, cells=tuple(cells.values()))


def _may_be_a_correction(number: int, name: str, reader: int) -> Refused:
    return Refused(
        f"Cell {number} is a look-around, and sets {name}, which cell {reader} uses. "
        "The run would go on without it. Nothing ran.",
        f"if it is a correction: {f'move it above cell {reader}, ' if number > reader else ''}"
        "clear its output, save, and try again with --amend",
        "if it is not: delete it, save, and try again",
        code=Reason.RUNBOOK_CHANGED,
    )


def _names_used(cells: dict[int, Cell], to_python: python.ToPython) -> dict[str, int]:
    """Return the names that these cells, their headers or their functions read, each with the first cell that does."""
    used: dict[str, int] = {}
    for number, cell in reversed(cells.items()):
        code = code_of(cell, to_python)
        nodes = (node for tree in code.trees for node, _ in python.function_lines(tree))
        functions = [python.analyse(node, to_python) for node in nodes]
        used |= dict.fromkeys((name for one in (code, *functions) for name in (*one.reads, *one.dollars)), number)
        if name_in(cell, Role.STEP):
            with contextlib.suppress(BadInput):
                header = split_header(cell.source)[0]
                used |= dict.fromkeys((header.among, *footprints.holes(header.changes)), number)
    return used


def _names_behind_rollbacks(cells: dict[int, Cell], to_python: python.ToPython) -> set[str]:
    """Return the names that the rollback cells read, be it through a function or a value that set-up has made."""
    names = set(_names_used({n: cell for n, cell in cells.items() if name_in(cell, Role.ROLLBACK)}, to_python))
    set_up = {n: cell for n, cell in cells.items() if not name_in(cell, Role.STEP, Role.ROLLBACK)}
    while makers := [number for number, cell in set_up.items() if names & code_of(cell, to_python).sets]:
        names.update(_names_used({number: set_up.pop(number) for number in makers}, to_python))
    return names


def _without_extra_loads(saved: Notebook, old: Plan) -> Notebook:
    """Blank each `%load_ext nbgate` cell that the plan lacks. People type one after a restart."""

    def loads(cells: Sequence[Cell]) -> dict[int, Cell]:
        found = enumerate(cells)
        return {place: cell for place, cell in found if cell.type == "code" and LOADS_NBGATE.fullmatch(cell.source)}

    planned, now = loads(old.notebook.cells), loads(saved.cells)
    ids = {cell.id for cell in planned.values() if cell.id}
    likeliest_first = sorted(now, key=lambda place: (now[place].id not in ids, place not in planned))
    extra = likeliest_first[len(planned) :]
    if not any(LOADS_NBGATE.search(cell.source) for place, cell in enumerate(saved.cells) if place not in extra):
        return saved
    cells = (Cell("code", "") if place in extra else cell for place, cell in enumerate(saved.cells))
    return replace(saved, cells=tuple(cells))
