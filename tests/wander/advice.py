"""An operator who does what the page says. Beyond that they know Run All, and how to mend a cell that it blames."""

import re
from collections import Counter

from nbgate.core.model.records import Route
from nbgate.runs import seals
from wander import runbook
from wander.sitting import Failure

_MOST_MOVES = 40
_MOST_REPEATS = 3  # Of one move, while nothing changes in the world.
_COMMAND = re.compile(r"%nbgate (?:resume|new)(?: R-[0-9a-f]+)?(?: --amend)?")
_ATTEMPTS = 3  # The first, and two resumes.
_HANDOFF = re.compile(r"Step (\w+) has failed in \d resumes.*?(%nbgate close R-[0-9a-f]+)")


def follow(sitting):
    """Yield actions until a run is DONE. Raises Failure if the page leads nowhere."""
    tried = Counter()
    for _ in range(_MOST_MOVES):
        run = sitting.run_state()
        if run and run.route is Route.DONE and not sitting.driver.is_busy():
            return
        moves = _moves(sitting)
        tried[attempt := (len(sitting.world.effects), len(sitting.edited), str(moves))] += 1
        if tried[attempt] > _MOST_REPEATS:
            break
        yield from moves
    said = (" ".join(cell.text.split()) for cell in reversed(sitting.news))
    raise Failure(f"What the page advises leads to no end. It says: {next(filter(None, said), 'nothing')[-600:]}")


def _moves(sitting):
    driver = sitting.driver
    buttons, cells = driver.buttons(), driver.cells()
    if sitting.held():
        return [["wait"]]
    if driver.is_busy():  # A page that was reloaded may have no card, and Jupyter has only this for a busy kernel.
        return [["click", "Approve"] if "Approve" in buttons else ["interrupt"]]
    news = [(cells.index(cell), " ".join(cell.text.split())) for cell in reversed(sitting.news)]
    said, last = " ".join(text for _, text in news), sitting.done[-1] if sitting.done else []
    if handoff := _HANDOFF.search(said):
        if sitting.world.effects.count(f"start {handoff[1]}") < _ATTEMPTS:
            raise Failure(f"Step {handoff[1]} is handed off before it has had its attempts.")
        return [["type", len(cells), f"{handoff[2]} --reason 'to start afresh'"], ["run_all"]]
    mends = [["edit", place, source] for place, source in blamed(sitting, cells, said) if source != cells[place].source]
    mends += [["save"]] if mends else []
    if "Resume" in buttons and (mends or last != ["click", "Resume"]):
        return [*mends, ["click", "Resume"]]
    for place, text in news:
        if moves := _read(text, place, cells):
            return [*mends, *moves]
    return [*mends, ["run", last[1]] if mends and last[0] in ("run", "type") else ["run_all"]]


def blamed(sitting, cells, said):
    """Yield the place and the new text of each cell that the page has blamed."""
    as_planned = {}
    if re.search("[Uu]ndo (that|the) edit|put the value back", said):
        runs = map(sitting.world.state, sitting.world.home.ledger.recent_runs(100))
        plan = seals.stored_plan(sitting.world.home, next((run for run in runs if run.started), sitting.run_state()))
        as_planned = {cell.id: cell.source for cell in plan.notebook.cells}
    for place, cell in enumerate(cells):
        is_marked = re.search("LOOK-AROUND|ONE-OFF|PASSED OVER", cell.text)
        is_look_around = is_marked and f"cell {place + 1}: error" not in said
        is_too_early = "UsageError" in cell.text  # It stands above `%load_ext`, in a fresh kernel.
        is_command = cell.source.startswith("%nbgate") and not is_too_early
        has_failed = (cell.has_error or is_too_early) and cell in sitting.news
        has_failed = has_failed and sitting.done[-1] not in (["save"], ["run", place])
        is_blamed = (has_failed and not is_command) or ("step by-hand" in cell.source and "proves step by-hand" in said)
        is_blamed = is_blamed or f"cell {place + 1}: error" in said
        if runbook.FAULT in cell.source and "division by zero" in cell.text:
            yield place, cell.source.replace(runbook.FAULT, runbook.MENDED)
        elif cell.id not in sitting.own_cells and is_blamed and not is_look_around:
            yield place, ""  # It has become a part of the runbook, and is of no use there.
        elif cell.id in sitting.edited and as_planned.get(cell.id) and runbook.MENDED not in cell.source:
            yield place, as_planned[cell.id]


def _read(text, place, cells):
    """Return the first way on in a cell's text that goes forward."""
    for way in text.split("Next")[1:] or [text]:
        way = re.sub("Run All does not|clear its output and save", "", way)
        moves = [["save"]] if re.search(r"\b[Ss]ave\b", way) else []
        if command := _COMMAND.search(way):
            amend = " --amend" if "--amend" in way and "--amend" not in command[0] else ""
            moves.append(["type", len(cells), command[0] + amend])
        if "Run All" in way and (not command or command.end() < way.rindex("Run All")):
            moves.append(["run_all"])
        elif re.search("[Rr]un this cell again", way):
            moves.append(["run", place])
        if moves and moves != [["save"]]:
            return moves
    return []
