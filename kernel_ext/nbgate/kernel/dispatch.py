"""One cell, from its source to its record: what kind of cell it is, and who runs it."""

from dataclasses import dataclass

from nbgate.core.canonical import digest
from nbgate.core.errors import Reason, Refused
from nbgate.core.model import events as ev
from nbgate.core.model.records import Role, Route, StepStatus
from nbgate.core.run import next_commands, outcome
from nbgate.core.run.failures import error_type
from nbgate.core.run.status import ENDINGS
from nbgate.core.runbook.headers import Header, magic_of, split_header
from nbgate.core.runbook.notebook import Output
from nbgate.core.runbook.plan import COMMAND, LOADS_NBGATE, PlanCell, only_loads
from nbgate.core.values import trees
from nbgate.kernel import opening, resuming
from nbgate.kernel.closing import Closing
from nbgate.kernel.commands import Commands
from nbgate.kernel.deviations import run_unplanned
from nbgate.kernel.sequence import Sequence
from nbgate.kernel.session import CellFailed, Session, Tools, Waiting
from nbgate.runs import lifecycle, linked
from nbgate.runs.openings import Context, take_handoff
from nbgate.views.cells import opening_card
from nbgate.views.outputs import error_output


@dataclass
class Incoming:
    source: str
    cell_id: str | None
    silent: bool
    count: int
    planned: int | None = None  # The planned cell that it turned out to be; 0 for one above the contract.
    really_ran: bool = False

    @property
    def key(self) -> str:
        return digest(self.cell_id or self.source)[:16]


@dataclass
class _Open:
    session: Session
    sequence: Sequence
    closing: Closing


class Dispatcher:
    def __init__(self, tools: Tools) -> None:
        self.tools = tools
        self._handoff = take_handoff()
        self.headless = self._handoff is not None
        self._open: _Open | None = None
        self.context = Context.from_environment()
        self._incoming = Incoming("", None, True, 0)
        # papermill may inject its cell above `%load_ext`, where only IPython's history has seen it.
        self._above: list[str] = [ran + "\n" for ran in tools.evaluator.ipython.history_manager.input_hist_raw]
        self._extras: dict[str, tuple[Incoming, list[Output]]] = {}  # Cells outside any plan, for the next run.

    @property
    def session(self) -> Session | None:
        return self._open.session if self._open else None

    async def run(self, cell: Incoming) -> None:
        """Raises CellFailed or NbgateError."""
        self._incoming, source, current = cell, cell.source, self._open
        if current:
            current.session.journal.sync()
        if command := COMMAND.fullmatch(source):
            leftover = bool(current and current.sequence.passes_over(source))
            await Commands(self).run(command[1] or "", leftover=leftover)
        elif magic_of(source) == Role.RUNBOOK:
            await self._run_contract(cell)
        elif current and (planned := current.sequence.identify(source, cell.cell_id)):
            cell.planned = planned.number
            cell.really_ran = await current.sequence.run(planned, source)
        elif only_loads(source):
            cell.planned = 0 if LOADS_NBGATE.search(source) else None
            await self._run_outside(LOADS_NBGATE.sub("", source), Header(Role.LOAD))
        else:
            header, body = split_header(source)
            if header.role not in (Role.SETUP, Role.OBSERVE) and not (current and header.role is Role.STEP):
                raise self._not_planned(header)
            if opening.assigns_literals(source) or opening.is_injected_source(source):
                self._above.append(source)
                cell.planned = 0 if self._is_parameters(source) else None
            await self._run_outside(body, header)

    def _is_parameters(self, source: str) -> bool:
        session = self.session
        return opening.is_injected_source(source) or bool(
            session and opening.is_parameters_source(session.plan, source)
        )

    def _not_planned(self, header: Header) -> Refused:
        what = f"%%{header.role} {header.name}"
        if self._open is None:
            return Refused(
                f"No run is open, so {what} did not run.",
                "Run All, or run the %%runbook cell first",
                code=Reason.NO_RUN,
            )
        return Refused(
            f"{what} is not in the saved plan, so it did not run.",
            "save, then %nbgate new and Run All",
            code=Reason.NOT_IN_PLAN,
        )

    async def _run_outside(self, body: str, header: Header) -> None:
        evaluator = self.tools.evaluator
        if self.session:
            self.session.disturbed = True
        ran = await run_unplanned(self.tools, self.session, self._incoming.source, header, body)
        if ran.error:
            raise CellFailed(evaluator.error_output(ran))
        if not self._incoming.silent:
            evaluator.display(body, ran.value)

    async def _run_contract(self, cell: Incoming) -> None:
        tools, current = self.tools, self._open
        if current and self._needs_attention(current.session):
            cell.planned = self._carry_on(current, cell.source)
        else:
            cell.planned = current.session.plan.having(Role.RUNBOOK)[0].number if current else None
            handoff, self._handoff = self._handoff, None
            if current:
                self._unbind(current.session)
            if handoff:
                opened, plan = opening.handed_over(tools, handoff)
            else:
                in_a_browser = tools.screen.attended and bool(cell.cell_id)
                opened, plan = await opening.draft(
                    tools, cell.source, self._above, self.context, in_a_browser=in_a_browser
                )
            self.leave("the runbook was run again from the top")
            cell.planned = self._enter(await opening.start(tools, opened, plan, handoff)).sequence.last
        assert self._open is not None
        tools.screen.show(opening_card(self._open.session.run))

    def _enter(self, session: Session) -> _Open:
        self._open = _Open(session, Sequence(session), Closing(session))
        self.tools.screen.sealing = True
        self._adopt_extras(session, self._open.sequence.last)
        return self._open

    async def resume(self, root: str, *, amend: bool, redo: list[str] | tuple[()]) -> PlanCell | None:
        """Open a resume in this kernel. Returns the cell to run next, if one is left."""
        tools, old = self.tools, self._open
        head, own = linked.idle_head(tools.home, root), self.session
        looked_at = [cell.source for cell, _ in self._extras.values()]
        opened, plan = resuming.draft(tools, head, own, looked_at, self.context, amend=amend, redo=redo)
        if own and own.run.root != root:
            self.leave("another run was resumed")
        tools.evaluator.namespace.update(linked.LinkedStart(tools.home, head).values)
        session = await opening.start(tools, opened, plan, None)
        if old and old.session.run.stop and old.session.run.closing != self._incoming.key:
            self._keep_on_the_page(old.session, old.closing.hand_over(session.run.id))
        entered = self._enter(session)
        resuming.take_over_outputs(session, own, head)
        following = await resuming.catch_up(session)
        entered.sequence.flowing = False
        return following

    def _keep_on_the_page(self, session: Session, card: Output) -> None:
        """Record the card that has taken the place of the old run's closing report."""
        shown = session.run.shown.get(session.run.closing)
        if shown and shown.key in self._extras:
            self._extras[shown.key][1].append(card)
        elif shown:
            blob = self.tools.home.put_outputs([*self.tools.home.outputs(shown.outputs), card])
            session.journal.record(ev.Shown(blob, shown.cell, count=shown.count))

    def _needs_attention(self, session: Session) -> bool:
        under_way = session.run.started or (session.run.brief.parent and not session.run.closed)
        return bool(under_way) and outcome.unresolved(lifecycle.head(self.tools.home, session.run).state)

    def _unbind(self, session: Session) -> None:
        """Give each parameter its bound value again, where set-up has made it into something else."""
        tools = self.tools
        for bound in session.run.brief.parameters:
            if tools.inputs.variable(bound.name).digest == session.pinned[bound.name].digest:
                tools.evaluator.namespace[bound.name] = trees.decode(tools.home.vault.exact(bound.blob))

    def _carry_on(self, current: _Open, source: str) -> int:
        """Run All in the middle of a run, or after its failure, leads back to where the run stands."""
        session = current.session
        contract = session.plan.having(Role.RUNBOOK)[0]
        self._incoming.planned = contract.number
        if source != contract.cell.source:
            raise Refused(
                f"The contract was edited after run {session.run.id} began.",
                "save, then %nbgate resume --amend",
                code=Reason.RUNBOOK_CHANGED,
            )
        for bound in session.run.brief.parameters:
            given = self.tools.inputs.variable(bound.name)
            if given.digest not in (bound.digest, session.pinned[bound.name].digest) and not session.run.brief.parent:
                raise Refused(
                    f"Parameter {bound.name} is now {given.text}, and run {session.run.id} has started a step "
                    f"with {bound.text}.",
                    "put the value back, then Run All",
                    code=Reason.PARAMETER_CHANGED,
                )
        # Set-up does not run again, and it may have made a parameter into something else, such as a Path.
        self.tools.evaluator.namespace.update(session.parameters)
        current.sequence.restart()
        return contract.number

    def _adopt_extras(self, session: Session, after: int) -> None:
        """The notebook still shows what this kernel ran outside the plan, so the new seal covers it too."""
        planned = {cell.cell.source for cell in session.program.cells}
        for key, (cell, outputs) in list(self._extras.items()):
            if cell.source in planned or self._is_parameters(cell.source) or magic_of(cell.source) == Role.RUNBOOK:
                del self._extras[key]
            else:
                session.journal.record(
                    ev.Shown(self.tools.home.put_outputs(outputs), after, key, cell.source, cell.count)
                )

    def leave(self, reason: str) -> None:
        """Make way for a new run. Raises Refused while this one is unresolved."""
        if self._open:
            run = self._open.session.run
            if self._needs_attention(self._open.session):
                raise Refused(
                    f"Run {run.root} has started a step and is unresolved, so no new run can start.",
                    *([] if run.closed else ["%nbgate pause, and then one of these"]),
                    *next_commands.to_resolve(run),
                    code=Reason.UNRESOLVED_RUN,
                )
            self._open.closing.leave(reason)
            self._open, self.tools.screen.sealing = None, False

    def stop_now(self) -> None:
        """Stop the run in the middle of the cell that is running, which will carry its closing report."""
        if self._open:
            cell, journal = self._incoming, self._open.session.journal
            outside = ev.Shown("", self._open.sequence.last, cell.key, cell.source, cell.count)
            journal.record(ev.Shown("", cell.planned) if cell.planned else outside)
            lifecycle.stop(journal)

    def note_error(self, error: BaseException) -> None:
        """With nobody there, any error is the end of the run. So is one that leaves a step unsettled."""
        if self._open is None:
            return
        session, cell = self._open.session, self._incoming
        self._open.sequence.flowing = False
        session.journal.sync()
        run = session.run
        running = run.current and run.current.status is StepStatus.RUNNING
        if run.closed or run.route in ENDINGS or isinstance(error, Waiting) or (session.attended and not running):
            return
        cause = ev.Cause.UNKNOWN if running else ev.Cause.CELL if isinstance(error, CellFailed) else ev.Cause.REFUSED
        message = getattr(error, "reason", str(error))
        session.journal.record(ev.Failed(cause, message, cell.planned or 0, error_type=error_type(cause, message)))

    def require_done(self) -> None:
        """A cell that closes the run as anything but DONE fails, or plain papermill would report success."""
        if self._open and self._incoming.planned and self._open.closing.due:
            run = self._open.session.run
            if run.route is not Route.DONE:
                raise CellFailed(error_output(run.route, outcome.reason(run)))

    async def offer_the_way_back(self) -> None:
        """If the run has just failed after a step: roll back under a conditional grant, or offer to."""
        current = self._open
        if not (current and current.closing.due and current.session.run.route is Route.BLOCKED):
            return
        session, self._incoming.really_ran = current.session, True
        if session.run.held:
            session.journal.copy_request(session.run.held.id)
        automatic = outcome.conditional_grant(session.run)
        if automatic or (session.attended and session.run.started):
            from nbgate.kernel import undoing

            if automatic:
                self.stop_now()
                await undoing.in_this_cell(self.tools, session.run.root, ["--conditional"])
            else:
                undoing.offer(self.tools, session.run, current.closing.refresh)

    def finish(self, error: BaseException | None) -> None:
        """Record the cell's outputs. After this it shows nothing more but the closing report."""
        cell, current, tools = self._incoming, self._open, self.tools
        outputs = tools.screen.take_outputs()
        extra = cell.planned is None and not cell.silent
        if extra:
            self._extras[cell.key] = (cell, outputs)
        if current is None:
            return
        with tools.home.ledger.transaction():
            blob, shown = tools.home.put_outputs(outputs), None
            if extra:
                shown = ev.Shown(blob, current.sequence.last, cell.key, cell.source, cell.count)
            elif cell.planned and not cell.silent:
                shown = ev.Shown(blob, cell.planned, count=cell.count)
                if cell.really_ran or current.closing.due:
                    current.session.kept[cell.planned] = blob
            current.closing.record(shown, waiting=isinstance(error, Waiting) and not current.session.attended)
        current.closing.refresh(here=shown is not None and (shown.key or shown.cell) == current.session.run.closing)
