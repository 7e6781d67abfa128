"""The conversion of a repaired notebook into a draft runbook. Nothing is executed, and no check is invented."""

import contextlib
import re
from dataclasses import dataclass, field, replace

from nbgate.authoring import names, parameter_cells
from nbgate.authoring.repair import Note, trimmed
from nbgate.core.code import python
from nbgate.core.errors import BadInput
from nbgate.core.model.records import Role
from nbgate.core.runbook.headers import MAGICS, magic_of
from nbgate.core.runbook.notebook import PARAMETERS_TAG, Cell, Notebook
from nbgate.core.runbook.plan import is_command, is_parameters
from nbgate.core.tiers import UNKNOWN_WORD, Effect, Rules, Tier
from nbgate.core.tiers.cells import Reader
from nbgate.core.values.text import clip
from nbgate.files import to_python

_LOAD_LINE = re.compile(r"(?m)^%(?:re)?load_ext[ \t]+nbgate[ \t]*$\n?")
_STEP_ID_LENGTH = 32


@dataclass
class _DraftCell:
    """A cell of the draft, with the notes on what was done to it."""

    cell: Cell
    notes: list[str] = field(default_factory=list)


def draft(notebook: Notebook, stem: str, rules: Rules) -> tuple[Notebook, list[Note]]:
    """Return a draft runbook made from the notebook, and notes on what changed, by the draft's cell numbers.

    Raises BadInput, with a clause that completes "FILE cannot be imported: ...", if there is a contract already.
    """
    if any(cell.type == "code" and magic_of(cell.source) == Role.RUNBOOK for cell in notebook.cells):
        raise BadInput("it has a %%runbook cell, so it is a runbook already. Check it with `nbgate lint`")
    title = next((text for cell in notebook.cells for text in names.headings(cell)), names.title_from(stem))
    declared, body = _separate_parameters(notebook.cells)
    _mark_steps(declared, body, title, rules)
    contract = _DraftCell(
        names.contract(stem, title, "Not stated yet.", "high"),
        ["Added the contract. State its outcome, and judge its risk, which is high until you do."],
    )
    intro = 1 if body and body[0].cell.type == "markdown" else 0
    entries = [*body[:intro], _DraftCell(Cell("code", names.LOAD)), *declared, contract, *body[intro:]]
    notes = [Note(number, text) for number, entry in enumerate(entries, 1) for text in entry.notes]
    return Notebook(tuple(entry.cell for entry in entries), notebook.metadata), notes


def _separate_parameters(cells: tuple[Cell, ...]) -> tuple[list[_DraftCell], list[_DraftCell]]:
    """Return the one parameters cell, if there is any, and the cells that go below the contract."""
    literals, notes, body = [], ["Moved the parameters above the contract."], []
    set_above: set[str] = set()
    for cell in cells:
        source = trimmed(_LOAD_LINE.sub("", cell.source)) if cell.type == "code" else cell.source
        remarks = []
        if is_parameters(cell):
            parts = parameter_cells.split(source, set_above)
            if parts.literals:
                literals.append(parts.literals)
            set_above |= _variables_set(parts.literals)
            source = parts.rest
            if source:
                remarks = parts.notes
            else:
                notes += parts.notes
        if source:
            tags = tuple(tag for tag in cell.tags if tag != PARAMETERS_TAG)
            body.append(_DraftCell(replace(cell, source=source, tags=tags), remarks))
            if cell.type == "code":
                set_above |= _variables_set(source)
    if not literals:
        return [], body
    return [_DraftCell(Cell("code", "\n".join(literals), (PARAMETERS_TAG,)), notes)], body


def _variables_set(source: str) -> set[str]:
    with contextlib.suppress(SyntaxError):
        return set(python.analyse_body(source, to_python).sets)
    return set()


def _mark_steps(declared: list[_DraftCell], body: list[_DraftCell], title: str, rules: Rules) -> None:
    """Put a `%%step` header on each cell that has no role and is not known to be read-only."""
    reader = Reader(rules, to_python)
    for entry in declared:
        reader.read(entry.cell.source)
    taken = {name for entry in body for name in re.findall(r"\A%%step\s+(\S+)", entry.cell.source)}
    heading = ""
    for entry in body:
        cell = entry.cell
        heading = next((text for text in reversed(names.headings(cell)) if text != title), heading)
        if cell.type != "code" or is_command(cell):
            continue
        has_role = magic_of(cell.source) in MAGICS
        try:
            effects = reader.read(cell.source.partition("\n")[2] if has_role else cell.source)
        except SyntaxError:
            entry.notes.append(
                "Left as it is: it is not valid Python 3. Correct it; if it changes something, add %%step."
            )
            continue
        worst = max(effects, key=lambda effect: effect.tier, default=None)
        if worst and worst.tier >= Tier.UNKNOWN and not has_role:
            name = names.unique(_step_id(heading, worst, taken), taken)
            taken.add(name)
            entry.cell = replace(cell, source=f"%%step {name}\n{cell.source}")
            entry.notes.append(f"Marked as step {name}: {_why_a_step(worst).replace(UNKNOWN_WORD, '…')}")


def _step_id(heading: str, effect: Effect, taken: set[str]) -> str:
    """Make a step's id from the heading above the cell, or else from the first words of what it does."""
    from_heading = names.slug(re.sub(r"(?i)^(step\s*)?[0-9][0-9.]*\W+", "", heading), _STEP_ID_LENGTH)
    if from_heading and from_heading not in taken:
        return from_heading
    words = re.match(r"[\w.]*(?: [a-z][a-z-]*(?!\S)){0,2}", effect.text.partition(UNKNOWN_WORD)[0].lstrip("!% "))
    return (
        names.slug(words[0] if words else "", _STEP_ID_LENGTH)
        or names.slug(effect.program.replace(UNKNOWN_WORD, ""))
        or "change"
    )


def _why_a_step(effect: Effect) -> str:
    what = f"`{clip(effect.text.strip().partition(chr(10))[0], 120)}`"
    if effect.tier is Tier.UNKNOWN:
        return f"nbgate cannot tell what {what} does. If it only reads, make the header %%observe."
    return f"{what} {'is denied' if effect.tier is Tier.DENIED else 'changes something'} ({effect.why.rstrip('.')})."
