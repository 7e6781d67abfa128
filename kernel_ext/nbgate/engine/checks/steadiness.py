"""Before anyone is asked: does each snapshot and preview read the same twice? If not, the approval would be wasted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nbgate.core.model.records import Notice, Reading, Role
from nbgate.core.run import compare
from nbgate.core.runbook.plan import PlanCell, Step
from nbgate.core.values import ignoring
from nbgate.core.values.diff import describe
from nbgate.engine.checks import readers
from nbgate.engine.checks.survey import Survey
from nbgate.engine.session import Session

_TIME_OF_DAY = re.compile(r"\d:\d\d:\d\d|\b1[7-9]\d{8}\b")  # Or seconds since 1970.
_TICK_SECONDS = 1.0
_SHOWN_LINES = 16


@dataclass(frozen=True)
class Steadiness:
    """What a second reading found."""

    warnings: tuple[Notice, ...] = ()  # One for each cell that differs every time.
    has_moved: bool = False  # Something changed only once, so the survey is out of date.


async def examine(session: Session, steps: Sequence[Step], seen: Survey) -> Steadiness:
    """Compare each reading with another. Only one that differs twice is unsteady, since the world may move.

    A snapshot has been read before, so this costs nothing unless it differs. Previews run again, and a clock is given
    time to tick, only where the run will file its request and leave.
    """
    is_thorough = not session.attended and (session.plan_only or not (session.launch and session.launch.wait))
    earlier = (
        {one.name: one for one in session.run.last_seen} if session.run.started else session.observations.snapshots
    )
    now = dict(zip(session.plan.snapshots, seen.snapshots, strict=True))
    suspects = [cell for cell, one in now.items() if compare.moved([earlier.get(one.name, one)], [one])]
    if is_thorough:
        previews = await _previews(session, steps)
        now |= previews
        suspects += previews
    ticking = [cell for cell, one in now.items() if is_thorough and not one.volatile and _TIME_OF_DAY.search(one.text)]
    cells = [cell for cell in dict.fromkeys([*suspects, *ticking]) if not now[cell].unreadable]
    first = await _differing(session, steps, {cell: now[cell] for cell in cells}, wait=bool(ticking))
    # What had differed from an earlier reading has now done so twice.
    twice = {cell: (now[cell], one) for cell, one in first.items() if cell in suspects and cell.role is Role.SNAPSHOT}
    once = {cell: one for cell, one in first.items() if cell not in twice}
    second = await _differing(session, steps, once, wait=any(cell in ticking for cell in once))
    twice |= {cell: (once[cell], one) for cell, one in second.items()}
    session.observations.forget(cell.number for cell in once if cell not in twice and cell.role is Role.PREVIEW)
    warnings = tuple(_warning(session, cell, *pair) for cell, pair in twice.items())
    return Steadiness(warnings, has_moved=bool(first.keys() - twice.keys()))


async def _previews(session: Session, steps: Sequence[Step]) -> dict[PlanCell, Reading]:
    """Return a reading of each preview that is compared. One item stands for the others."""
    found = {}
    for step in {step.cell.number: step for step in reversed(steps)}.values():
        cells = [] if session.observations.is_in_effect(step.id) else step.previews
        for cell in (cell for cell in cells if not (cell.header.volatile or cell.header.produces)):
            known = session.observations.previews.get(cell.number) if step is steps[0] else None
            found[cell] = known or await _read(session, steps, cell)
    return found


async def _differing(
    session: Session, steps: Sequence[Step], readings: dict[PlanCell, Reading], *, wait: bool
) -> dict[PlanCell, Reading]:
    """Read these cells again, and return the new readings that differ."""
    if wait:
        await session.operator.sleep(_TICK_SECONDS)
    again = {cell: await _read(session, steps, cell) for cell in readings}
    session.stop_if_interrupted(steps[0].cell)
    return {cell: one for cell, one in again.items() if not one.unreadable and compare.moved([readings[cell]], [one])}


async def _read(session: Session, steps: Sequence[Step], cell: PlanCell) -> Reading:
    if cell.role is Role.SNAPSHOT:
        return (await readers.snapshot(session, cell, aside=True)).reading
    with session.restorer.as_of(next(step for step in steps if cell in step.previews)):
        return (await readers.preview(session, cell, aside=True)).reading


def _warning(session: Session, cell: PlanCell, old: Reading, new: Reading) -> Notice:
    """Name the part that differs, and give the header that leaves it out."""
    load, is_snapshot = session.home.vault.shown, cell.role is Role.SNAPSHOT
    before, after = compare.tree_of(old, load), compare.tree_of(new, load)
    header = f"%%{cell.role} {cell.header.without_comment()}"
    if ignoring.only_the_order_differs(before, after):
        advice = "Only the order differs. Sort it in the cell."
    elif options := ignoring.suggest(before, after, by_path=is_snapshot, by_line=not cell.header.secret):
        advice = f"If that part does not matter, leave it out: {header} {options.options()}"
    else:
        advice = f"Make the cell leave that part out. To record it and compare nothing: {header} --volatile"
    if session.run.started or session.run.opened.inherited:
        advice += "\nThen ask again with --amend."
    what = f"Snapshot {cell.name}" if is_snapshot else f"The preview in cell {cell.number}"
    diff = describe(compare.changes([(old, new)], load))[:_SHOWN_LINES]
    return Notice(f"{what} differs each time it is read, so drift would void any approval", advice, diff)
