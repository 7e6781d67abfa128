"""The one way in for everything outside a kernel: the command line, the papermill engine and rehearsals.

It is internal for now. Every method raises NbgateError for what it refuses.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbgate.answer import Answer
from nbgate.core.errors import Exit, Reason, Refused
from nbgate.core.model.events import Opened, Verdict
from nbgate.core.model.records import Request, Route
from nbgate.core.run import next_commands
from nbgate.core.run.grants import Grant, RequestStatus, require_conditions
from nbgate.core.run.machine import Run
from nbgate.core.runbook.notebook import Notebook
from nbgate.core.runbook.plan import Plan
from nbgate.core.wording import NextCommand, WayOn
from nbgate.files import read_notebook
from nbgate.headless import hangups
from nbgate.headless.options import RunOptions
from nbgate.preflight import checked_plan
from nbgate.runs import actions, control, lifecycle, linked, openings, requests, seals
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal
from nbgate.views.report import carried_on

if TYPE_CHECKING:
    from nbgate.headless.runner import Driver

# Given the plan, it returns the parameters, since text from a command line is read by their declared types.
Values = Callable[[Plan], Mapping[str, Any]]

_RECENT_RUNS = 15


def default_driver() -> "type[Driver]":
    """Return the driver of a real kernel. It is imported late, since most commands start none."""
    from nbgate.headless.kernel_driver import KernelDriver

    return KernelDriver


class Client:
    """Runs, decides and steers, in one `home`.

    Make that home `near` the runbook before `plan` or `run`, so that the runbook's policy and its ledger apply.
    """

    def __init__(self, home: Home) -> None:
        self.home = home

    def word(self, way: WayOn) -> str:
        """Return a way on as text that works where this client was made."""
        return self.home.wording.text(way)

    # Running

    def plan(self, runbook: Path, values: Values, options: RunOptions) -> Answer:
        """Run up to the first step, and file its request."""
        answer = self.run(runbook, values, replace(options, plan_only=True))
        return replace(answer, exit=Exit.OK) if answer.status is Route.AWAITING_APPROVAL else answer

    def run(self, runbook: Path, values: Values, options: RunOptions, *, notebook: Notebook | None = None) -> Answer:
        """Run a runbook under its grant, or ask for one.

        `notebook` is given where the caller has read the file, and has injected the parameters into it.
        """
        plan = checked_plan(notebook or read_notebook(runbook), runbook, self.home.policy)
        given = values(plan)
        if notebook:  # The saved file has no such cell, so a command that repeats the run must name these values.
            plan = replace(plan, injected={})
        folder = (options.folder or Path()).resolve()
        opened = openings.with_values(
            self.home, plan, runbook, given, folder=folder, context=options.context, options=_kernel_option(options)
        )
        return self._execute(opened, options)

    def resume(
        self,
        run: str,
        options: RunOptions,
        *,
        amend: bool = False,
        runbook: Path | None = None,
        redo: Sequence[str] = (),
        values: Values = lambda _: {},
    ) -> Answer:
        """Carry on the chain of a run that stopped. `values` may only repeat the parameters that it is bound to."""
        start = self._linked_start(run, options, amend, runbook)
        given = values(replace(seals.stored_plan(self.home, start.head), injected={}))
        with _keeping_options("resume", start, options, [word for step in redo for word in ("--redo", step)]):
            opened, _ = linked.resume(replace(start, given=given), redo)
        return self._execute(opened, options)

    def rollback(
        self,
        run: str,
        options: RunOptions,
        *,
        amend: bool = False,
        runbook: Path | None = None,
        step: str = "",
        conditional: bool = False,
    ) -> Answer:
        """Undo a chain's steps, or one `step`. `conditional` acts under the grant of `on_failure: rollback`."""
        start = self._linked_start(run, options, amend, runbook)
        with _keeping_options("rollback", start, options):
            opened = linked.rollback(start, step, conditional=conditional)
        return self._execute(opened, options)

    def _linked_start(self, run: str, options: RunOptions, amend: bool, runbook: Path | None) -> linked.LinkedStart:
        """Find a chain, and move to the home of its runbook."""
        head = linked.idle_head(self.home, run)
        folder = options.folder.resolve() if options.folder else None
        self.home = linked.home_of(self.home, head, runbook or Path(head.opened.path))
        again = [*_kernel_option(options), *options.context.arguments]
        if runbook:
            again += ["--runbook", str(runbook.absolute())]
        if folder:
            again += ["--cwd", str(folder)]
        return linked.LinkedStart(
            self.home, head, amend=amend, path=runbook, folder=folder, context=options.context, options=again
        )

    @hangups.scope()
    def _execute(self, opened: Opened, options: RunOptions) -> Answer:
        from nbgate.headless import delivery, runner  # Late too: asyncio is slow to import.

        for path in filter(None, (options.output, options.junit, options.summary)):
            delivery.check_output(path, Path(opened.path))
        finished = runner.execute(self.home, opened, options, default_driver())
        run = finished.run
        answer = Answer.of_run(run, delivery.deliver(self.home, finished, options.output))
        if options.output:  # The run that does start should write the file, and one that goes on should not replace it.
            free = delivery.next_output(options.output)
            own = free if delivery.is_record(run) else options.output
            answer = replace(answer, next=tuple(next_commands.with_output(run, answer.next, str(own), str(free))))
        if options.context.key and run.started:  # The record leaves it out, since anyone may carry the run on.
            answer = replace(answer, next=tuple(next_commands.with_key(answer.next, options.context.key)))
        reports = (str(path or "") for path in (options.junit, options.summary))
        answer = replace(answer, next=tuple(next_commands.with_reports(answer.next, *reports)))
        delivery.report(self.home, run, options.junit, options.summary)
        return replace(answer, record=finished.notebook)

    # Deciding

    def pending(self) -> list[Grant]:
        """Return the requests that await a decision."""
        return requests.pending(self.home)

    def request(self, prefix: str) -> Grant:
        """Return the request whose id starts so."""
        return requests.find(self.home, prefix)

    def decide(
        self,
        request: Request,
        verdict: Verdict,
        *,
        via: str,
        reason: str = "",
        shown: str = "",
        conditions: Sequence[str] = (),
        key: str = "",
    ) -> Grant:
        """Record a decision on the very request that was drawn as `shown`."""
        require_conditions(request, conditions)
        return requests.decide(
            self.home, request, verdict, via=via, reason=reason, shown=shown, conditions=conditions, key=key
        )

    def answer_for(self, grant: Grant) -> Answer:
        """Return where a request stands."""
        now = self.home.ledger.now()
        status = grant.status(now)
        return Answer(
            status=status,
            run=grant.claimed_by or grant.request.run,
            request=grant.id,
            reason=None if status is RequestStatus.OPEN else grant.explain(now),
            code=None if status is RequestStatus.APPROVED else grant.reason_code(now),
        )

    # Steering

    def status(self, run: str) -> Answer:
        """Return where a run stands. One whose kernel has died is sealed first."""
        journal = lifecycle.find(self.home, run)
        answer, live = self._standing(journal), actions.carried_on_by(self.home, journal.state)
        if not live:
            return answer
        return replace(
            answer,
            reason=carried_on(live),
            code=Reason.RUN_IS_LIVE,
            next=(NextCommand("status", (live,)),),
            carried_on_by=live,
        )

    def recent(self) -> list[Answer]:
        """Return the recent runs, and all that are unresolved or open."""
        ledger = self.home.ledger
        ids = dict.fromkeys([*ledger.recent_runs(_RECENT_RUNS), *ledger.lock_holders(), *ledger.leased_runs()])
        return [self._as_it_stands(lifecycle.find(self.home, run).state, None) for run in ids]

    def note(self, run: str, text: str, key: str = "") -> Answer:
        """Put a note on a run's record. A secret that only its kernel knows stays as it was typed."""
        journal = lifecycle.find(self.home, run)
        actions.note(journal, text, key)
        return self._standing(journal)

    def pause(self, run: str, reason: str = "", key: str = "") -> Answer:
        """Stop a chain between two steps."""
        journal = actions.latest(self.home, run)
        actions.pause(journal, reason, key)
        return self._standing(journal)

    def close(self, run: str, reason: str, key: str = "", *, as_shown: bool = False) -> Answer:
        """Leave an unresolved chain as it is, and release its locks."""
        head = lifecycle.head(self.home, lifecycle.find(self.home, run).state)
        if as_shown:
            _require_as_shown(head, run)
        return self._standing(actions.close(self.home, run, reason, key))

    def attest(self, run: str, name: str, reason: str = "", key: str = "", *, as_shown: bool = False) -> Answer:
        """Vouch for an obligation, or say why a failed health check, item or rollback proof may stand."""
        if as_shown and lifecycle.find(self.home, run).state.links:
            _require_as_shown(actions.latest(self.home, run), run)
        journal = actions.run_to_attest(self.home, run, name)
        if as_shown:
            _require_as_shown(journal, run)
        actions.attest(journal, name, reason, key)
        answer = self._standing(journal)
        return replace(answer, next=tuple(next_commands.with_key(answer.next, key))) if key else answer

    def sign_off(self, run: str, reason: str = "", key: str = "", *, as_shown: bool = False) -> Answer:
        """Sign off a change that someone else ran."""
        journal = actions.latest(self.home, run)
        if as_shown:
            _require_as_shown(journal, run)
        actions.sign_off(journal, reason, key)
        return self._standing(journal)

    def _standing(self, journal: RunJournal) -> Answer:
        """Bring this home's copies of the chain up to date, and return where the run stands."""
        for member in self.home.ledger.chain(journal.state.root):
            if member != journal.id:
                seals.refresh_copy(RunJournal(self.home, member))
        seals.take_late_denial(journal)
        sealed = seals.seal_if_runner(journal) if journal.state.stop else None
        run = self.with_its_request(journal.state)
        answer = replace(self._as_it_stands(run, sealed.path if sealed else None), exit=Exit.OK)
        if journal.state.stop and not sealed:
            sealing = NextCommand("status", (journal.id,), note="with a runner's key, to seal this into the notebook")
            return replace(answer, next=(*answer.next, sealing))
        return answer

    def _as_it_stands(self, run: Run, notebook: Path | None) -> Answer:
        return replace(Answer.of_run(run, notebook), next=tuple(control.ways_on(self.home, run)))

    def with_its_request(self, run: Run) -> Run:
        """Return a run for showing. If it awaits approval, it gets what has become of its request since it looked."""
        if run.held or not (run.route is Route.AWAITING_APPROVAL and run.grant and not run.grant.ending):
            return run
        shown = copy.copy(run)
        shown.grant, shown.last_at = requests.find(self.home, run.grant.id), self.home.ledger.now()
        return shown


@contextlib.contextmanager
def _keeping_options(
    verb: str, start: linked.LinkedStart, options: RunOptions, more: Sequence[str] = ()
) -> Iterator[None]:
    """Give this command's options to those ways on of a refusal that try it again."""
    try:
        yield
    except Refused as error:
        given = (*more, *start.options, *(("-o", str(options.output)) if options.output else ()))
        error.ways_on = tuple(
            way.with_arguments(*given) if isinstance(way, NextCommand) and way.verb == verb else way
            for way in error.ways_on
        )
        raise


def _require_as_shown(journal: RunJournal, shown: str) -> None:
    """Check that a person's word goes to the very run that they were shown, and to no later one. Raises Refused."""
    if journal.id != shown:
        what = "rollback" if journal.state.undoes else "resume"
        raise Refused(
            f"Run {shown} has been followed by a {what}, {journal.id}, which you were not shown. Nothing was recorded.",
            "cancel, and read how the change stands now",
            code=Reason.NOT_CONFIRMED,
        )


def _kernel_option(options: RunOptions) -> tuple[str, ...]:
    return ("-k", options.kernel) if options.kernel else ()
