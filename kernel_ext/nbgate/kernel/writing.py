"""A runbook that is being written cell by cell. No run is open: read-only cells run, and nothing is recorded."""

import contextlib
from pathlib import Path

from nbgate.core.errors import BadInput, LedgerError, Reason, Refused
from nbgate.core.model.records import Role
from nbgate.core.runbook import lint, unfinished
from nbgate.core.runbook.build import build_plan
from nbgate.core.runbook.headers import CHANGING, TESTING, Header
from nbgate.core.runbook.notebook import Cell, Notebook
from nbgate.core.runbook.plan import PlanCell
from nbgate.core.values import trees
from nbgate.core.wording import NextCommand
from nbgate.engine import secrets
from nbgate.engine.approval import deviations
from nbgate.engine.checks import readers
from nbgate.engine.outside import Incoming
from nbgate.engine.ports import Ports
from nbgate.engine.session import CellFailed
from nbgate.execution.result import Ran
from nbgate.kernel import locate
from nbgate.preflight import findings_of
from nbgate.runs.home import Home
from nbgate.views.outputs import error_output
from nbgate.views.unplanned import draft_card

_SAVE = "save the notebook, then Run All"


class Draft:
    """The cells with a role, after the `%%runbook` cell with this source has run and opened no run."""

    def __init__(self, ports: Ports, home: Home, contract: str, folder: Path) -> None:
        self._ports, self._home, self._contract, self._folder = ports, home, contract, folder
        self._typed: dict[str, str] = {}  # By key: the cells that have come. The file may lack them.

    async def begin(self) -> None:
        """Set the guard, the secrets and the scratch folder up as a run would. Raises NbgateError."""
        plan = build_plan(Notebook((Cell("code", self._contract),)))[0]
        executor, rules, scratch = self._ports.executor, self._home.policy.rules(), self._home.path / "drafts"
        if faults := list(lint.secret_faults(plan, plan.contract.tier_rules(rules))):
            raise BadInput("\n".join(faults))
        try:
            scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise LedgerError(f"{scratch} cannot be made: {error.strerror}.", NextCommand("doctor")) from None
        executor.guard.configure(rules, plan.contract, scratch.resolve())
        executor.namespace["scratch"] = scratch.resolve()
        for name, source in plan.contract.secrets.items():
            if name not in plan.contract.step_secrets:
                executor.namespace[name] = await secrets.fetch(executor, self._home, name, source)

    def introduce(self) -> None:
        self._show("No run is open yet. Read-only cells run, and nothing can be changed.", self._contract)

    async def run(self, cell: Incoming, header: Header, body: str) -> None:
        """Run a cell with a role, if it only reads. Raises Refused for a step, and CellFailed."""
        self._typed[cell.key] = cell.source
        what = f"{header.role} {header.name}".strip()
        if header.role is Role.STEP:
            missing, way_on = self._state(cell.source)
            lines = [f"No run is open for this draft, so {what} did not run."]
            lines += ["Still missing:", *(f"  {one}" for one in missing)] if missing else []
            raise Refused("\n".join(lines), way_on, code=Reason.NO_RUN)
        if header.role in (*CHANGING, Role.RECOVER, Role.MANUAL) or header.produces:
            self._show(f"{what.capitalize()} did not run: it needs an open run.", cell.source)
            return
        executor = self._ports.executor
        ran = await deviations.run_without_a_run(executor, self._home, PlanCell(0, Cell("code", body), header, body))
        if ran.error and not (header.role in TESTING and ran.said_no):
            raise CellFailed(executor.error_output(ran))
        if header.role in TESTING:
            self._judge(cell, header, ran)
        else:
            self._show_value(header, body, ran)
            self._show(f"{header.role.capitalize()} {header.name}".strip() + " ran.", cell.source)

    def _judge(self, cell: Incoming, header: Header, ran: Ran) -> None:
        problem = readers.verdict(ran)[0]
        if header.role is not Role.VERIFY:
            if problem:
                raise CellFailed(error_output("Failed", f"Check {header.name} failed: {problem}"))
            self._show(f"Check {header.name} passes.", cell.source)
        else:  # Before its step, it is usually meant to fail.
            result = f"fails: {problem}" if problem else "passes."
            self._show(f"Step {header.name} has not run. For now its verification {result}", cell.source)

    def _show_value(self, header: Header, body: str, ran: Ran) -> None:
        if header.secret:
            return
        if header.role is Role.SNAPSHOT:
            with contextlib.suppress(trees.NotPlainData):
                self._home.masker.learn_evident("", trees.encode(ran.value))
        self._ports.executor.show_value(body, header, ran.value)

    def _show(self, title: str, source: str) -> None:
        card = draft_card(self._home.masker.mask(title), *self._state(source))
        self._ports.display.show(card)

    def _state(self, source: str) -> tuple[list[str], str]:
        """Return what the runbook lacks, and the way on. `source` is the cell that has just come."""
        try:
            path, saved = locate.locate(self._contract, self._folder)
        except locate.NotSaved:
            path, saved = Path(), locate.saved_page()  # It has an earlier contract, and perhaps the steps.
        except BadInput as error:
            return [error.reason], "; ".join(self._home.wording.texts(error.ways_on))
        sources = [cell.source for cell in saved.cells if cell.type == "code"]
        is_saved = source in sources and self._contract in sources
        missing = unfinished.missing(sources if is_saved else [*sources, *self._typed.values()])
        if is_saved and not missing:
            missing = [str(one) for one in findings_of(saved, path, self._home.policy)[1] if one.blocking]
        if missing == [unfinished.NO_STEP]:
            return missing, f"write it; or, if this runbook only checks things, {_SAVE}"
        if missing:
            return [self._home.masker.mask(one) for one in missing], f"see to that, {_SAVE}"
        return [], _SAVE
