"""A rehearsal: a real run, in a real kernel, in which the test gives the approvals."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from nbgate.answer import Answer
from nbgate.client import Client
from nbgate.core.errors import BadInput, NbgateError, did_you_mean
from nbgate.core.model.events import Verdict
from nbgate.core.model.records import Route
from nbgate.core.run import compare, outcome
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import group_of, listed
from nbgate.core.runbook.plan import Plan
from nbgate.core.values.diff import describe
from nbgate.headless.options import RunOptions
from nbgate.runs import lifecycle
from nbgate.runs.home import Home

_WHY = "rehearsal"


@contextlib.contextmanager
def _failing_the_test() -> Iterator[None]:
    try:
        yield
    except NbgateError as error:
        raise pytest.fail.Exception(f"nbgate: {error}", pytrace=False) from None


class Rehearsal:
    """How one run ended."""

    def __init__(self, stage: "Stage", answer: Answer, approved: list[list[str]]) -> None:
        run = answer.state
        assert run is not None
        self._stage, self._run = stage, run
        self.status = str(run.route)
        self.exit_code = int(outcome.exit_code(run))
        self.disposition = str(outcome.disposition(run))
        self.reason = outcome.reason(run)
        self.completed = outcome.completed(run)
        self.drift = "\n".join(line for drift in run.drifts for line in drift.diff)
        self.requests = approved
        self.notebook = Path(str(answer.notebook))

    def __repr__(self) -> str:
        why = f": {self.reason}" if self.reason else ""
        return f"<Rehearsal {self.status}, {self.disposition}{why}>"

    def resume(self, *, fail: str = "") -> "Rehearsal":
        with _failing_the_test():
            return self._stage.perform(functools.partial(self._stage.client.resume, self._run.id), fail)

    def roll_back(self) -> "Rehearsal":
        """Undo every started step. Raises AssertionError unless the snapshots equal the first baseline again."""
        __tracebackhide__ = True
        stage = self._stage
        with _failing_the_test():
            head = lifecycle.head(stage.client.home, self._run).state
            if head.opened.conditional:  # `on_failure: rollback` has been there first.
                undone = Rehearsal(stage, stage.client.status(head.id), [])
            else:
                undone = stage.perform(functools.partial(stage.client.rollback, self._run.id))
        run = undone._run
        if run.route is not Route.DONE:
            raise AssertionError(f"The rollback ended {undone.status}: {undone.reason}\nRecord: {undone.notebook}")
        for step in run.started:
            if step.measured and step.measured.caveat:
                raise AssertionError(f"The rollback of step {step.id} is not proved. {step.measured.caveat}")
        if left := compare.between(run.opened.inherited[0].baseline, run.last_seen, stage.client.home.vault.shown):
            raise AssertionError("\n".join(["Not back at the baseline (baseline → now):", *describe(left)]))
        return undone


class Stage:
    """One runbook, with a home and a ledger of its own."""

    def __init__(self, scratch: Path, runbook: Path, folder: Path, variables: Mapping[str, object]) -> None:
        self.client = Client(Home.for_rehearsal(scratch, runbook))
        self._runbook, self._folder = runbook, folder.resolve()
        self._variables = {name: str(value) for name, value in variables.items()}

    def close(self) -> None:
        self.client.home.close()

    def run(self, given: Mapping[str, Any], fail: str, after_approval: Callable[[], object] | None) -> Rehearsal:
        """Run the runbook. With `after_approval`, plan and approve first, and call that before the run."""

        def values(plan: Plan) -> dict[str, Any]:
            if fail and group_of(fail) not in plan.steps:
                raise BadInput(f"There is no step {fail} to fail.{did_you_mean(fail, plan.steps)}")
            return plan.injected | {name: str(v) if isinstance(v, Path) else v for name, v in given.items()}

        def start(options: RunOptions) -> Answer:
            return self.client.run(self._runbook, values, replace(options, folder=self._folder))

        with _failing_the_test():
            approved: list[list[str]] = []
            if after_approval:
                planned = start(RunOptions(plan_only=True, variables=self._variables))
                assert planned.state is not None
                self._attest(planned.state)
                if planned.state.grant is None:
                    return Rehearsal(self, planned, approved)
                self._approve(planned.state.grant, approved)
                after_approval()
            return self.perform(start, fail, approved)

    def perform(
        self, start: Callable[[RunOptions], Answer], fail: str = "", approved: list[list[str]] | None = None
    ) -> Rehearsal:
        """Make one run, approving and attesting to what it asks for, unless it has met drift."""
        given, drifted = approved or [], False

        def follow(run: Run) -> None:
            nonlocal drifted
            drifted = bool(run.drifts)
            if not run.stop:
                self._attest(run)

        async def ask(grant: Grant) -> bool:
            if not drifted:
                self._approve(grant, given)
            return not drifted

        answer = start(RunOptions(on_progress=follow, ask=ask, fail=fail, variables=self._variables))
        if fail and answer.state and not outcome.remaining(answer.state):
            ran = listed(step.id for step in answer.state.started if not step.adopted) or "none"
            raise BadInput(
                f"Step {fail} was to fail, and was misspelt or already in effect. The steps that ran: {ran}."
            )
        return Rehearsal(self, answer, given)

    def _approve(self, grant: Grant, approved: list[list[str]]) -> None:
        self.client.decide(grant.request, Verdict.APPROVED, via=_WHY, reason=_WHY)
        approved.append([step.id for step in grant.request.steps])

    def _attest(self, run: Run) -> None:
        for obligation in outcome.holding_obligations(run):
            self.client.attest(run.id, obligation.id, _WHY)
