"""A cell that is not in the plan. It may look around; to change something it needs a grant of its own."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from nbgate.core.canonical import digest
from nbgate.core.errors import Reason, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import DRIFT, Listing, Notice, Proposal, Reading, Role
from nbgate.core.run import compare
from nbgate.core.run.grants import Grant, RequestStatus
from nbgate.core.runbook.headers import Header
from nbgate.core.runbook.lint import undecided
from nbgate.core.runbook.notebook import Cell
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.tiers import Tier
from nbgate.core.values.diff import describe
from nbgate.kernel import probes, proposals
from nbgate.kernel.evaluator import Ran
from nbgate.kernel.session import Session, Tools
from nbgate.kernel.waiting import Woken, still_open, wait
from nbgate.runs import lifecycle, requests
from nbgate.views.cells import deviation_card
from nbgate.views.request import request_card
from nbgate_widgets.card import Card, Tone

_NOTICE = Notice(
    "This cell is not in the plan", "It has no verification and no rollback, and it goes on the record as a deviation."
)


async def run_unplanned(tools: Tools, session: Session | None, source: str, header: Header, body: str) -> Ran:
    """Raises Refused, or Waiting."""
    cell = PlanCell(0, Cell("code", source), header, body)
    if _needs_a_grant(tools, cell):
        if session is None:
            raise Refused(
                "This cell changes something, and no run is open. Nothing ran.", "Run All", code=Reason.NO_RUN
            )
        return await _deviate(
            session, PlanCell(0, cell.cell, header if header.role is Role.STEP else Header(Role.STEP), body)
        )
    if session is None:
        return await tools.evaluator.run(body, header)
    with _surroundings_kept(session):
        return await session.execute(cell)


def _needs_a_grant(tools: Tools, cell: PlanCell) -> bool:
    """Raises Refused for what no grant would allow, before any line of the cell runs."""
    try:
        verdicts = tools.inputs.verdicts(cell.body)
    except SyntaxError:
        return False  # Running it reports that.
    looking, granted = tools.guard.permissions(cell.header), tools.guard.permissions(Header(Role.STEP))
    decided = [one for one in verdicts if not (one.only_writes and any(map(undecided, one.writes)))]
    decided = [one for one in decided if not (one.tier is Tier.UNKNOWN and undecided(one.text))]
    needed = cell.role is Role.STEP or (cell.role is Role.SETUP and any(map(looking.changes, decided)))
    for verdict in decided:
        if objection := (granted if needed else looking).objection(verdict):
            raise Refused(f"{objection} Nothing ran.", code=Reason.FORBIDDEN)
    return needed


@contextlib.contextmanager
def _surroundings_kept(session: Session) -> Iterator[None]:
    """A `%cd` or a new KUBECONFIG in a look-around cell must not steer the steps that follow."""
    folder, environment = Path.cwd(), dict(os.environ)
    try:
        yield
    finally:
        if not session.run.closed and (Path.cwd() != folder or dict(os.environ) != environment):
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)
            text = "The working folder and the environment are put back. To keep the change, use %%step ID."
            session.tools.screen.show(Card("PUT BACK", text, Tone.WARN))


async def _deviate(session: Session, cell: PlanCell) -> Ran:
    if held := session.run.held:
        raise Refused(
            f"This cell changes something and is not in the plan, and the run is in the middle of request "
            f"{held.id}. Nothing ran.",
            "finish the approved steps; or %nbgate pause",
            code=Reason.NOT_IN_PLAN,
        )
    tools, journal = session.tools, session.journal
    grant, seen = await _granted(session, cell)
    lifecycle.claim(journal, grant.id, ev.Deviated(grant.id, seen))
    with tools.screen.elapsed("Unplanned change"):
        ran = await session.execute(cell)
    tools.interrupts.pending = False
    changes = compare.between(compare.snapshots(seen), await probes.snapshots(session), tools.home.vault.shown)
    with tools.home.ledger.transaction():
        journal.record(ev.DeviationSettled(grant.id, ran.message, describe(changes)))
        requests.end(journal, grant.id, ev.Ending.SPENT)
    tools.screen.show(deviation_card(session.run.deviations[grant.id]))
    return ran


async def _look(session: Session, cell: PlanCell) -> tuple[Reading, ...]:
    return (*await probes.snapshots(session), *session.tools.inputs.of(cell))


async def _granted(session: Session, cell: PlanCell) -> tuple[Grant, tuple[Reading, ...]]:
    tools, journal, ledger = session.tools, session.journal, session.tools.home.ledger
    key, notices = digest(f"{journal.id} {cell.cell.source}"), [_NOTICE]
    latest = ledger.latest_request(key)
    grant = journal.copy_request(latest) if latest else None
    while True:
        if grant is None or not grant.stands(ledger.now()):
            seen = await _look(session, cell)
            proposal = Proposal(
                cell.name or "unplanned",
                0,
                Listing(0, cell.cell.source),
                cell.header.reason,
                cell.header.expect,
                shell=tools.inputs.shell_lines(tools.inputs.reach(cell.body), ()),
                readings=tuple(one for one in seen if one not in compare.snapshots(seen)),
            )
            request = proposals.request(session, key, [proposal], compare.snapshots(seen), notices, deviation=True)
            grant = requests.file(journal, request)
        display_id = ""
        if grant.status(ledger.now()) is RequestStatus.OPEN:
            woken, display_id = await wait(session, grant, math.inf if session.attended else 0, 0)
            if woken is not Woken.DECIDED:
                raise still_open(session, grant, "This cell")
        grant = journal.copy_request(grant.id)
        card = request_card(grant, ledger.now(), folded=True)
        tools.screen.update(display_id, card) if display_id else tools.screen.show(card)
        grant.require_live(ledger.now())
        seen = await _look(session, cell)
        pairs = compare.moved(session.run.reference(grant), seen)
        if not pairs:
            return grant, seen
        requests.end(journal, grant.id, ev.Ending.DRIFTED)
        notices = [_NOTICE, Notice(DRIFT, "", describe(compare.changes(pairs, tools.home.vault.shown)))]
        grant = None
