"""A rehearsal: a real run, in a real kernel, in which the test gives the approvals."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from nbgate.core.errors import BadInput, NbgateError, did_you_mean
from nbgate.core.model.events import Opened, Verdict
from nbgate.core.model.records import Route
from nbgate.core.run import compare, outcome
from nbgate.core.run.grants import Grant
from nbgate.core.run.machine import Run
from nbgate.core.runbook.items import group_of, listed
from nbgate.core.values.diff import describe
from nbgate.headless import runner
from nbgate.preflight import read_plan
from nbgate.runs import actions, linked, openings, requests, seals
from nbgate.runs.home import Home
from nbgate.runs.journals import RunJournal

_WHY = "rehearsal"


@contextlib.contextmanager
def _failing_the_test() -> Iterator[None]:
    try:
        yield
    except NbgateError as error:
        raise pytest.fail.Exception(f"nbgate: {error}", pytrace=False) from None


class Rehearsal:
    """How one run ended."""

    def __init__(self, stage: "Stage", finished: runner.Finished, approved: list[list[str]]) -> None:
        run = finished.run
        self._stage, self._run = stage, run
        self.status = str(run.route)
        self.exit_code = int(outcome.exit_code(run))
        self.disposition = str(outcome.disposition(run))
        self.reason = outcome.reason(run)
        self.completed = outcome.completed(run)
        self.drift = "\n".join(line for drift in run.drifts for line in drift.diff)
        self.requests = approved
        self.notebook = finished.sealed.path

    def __repr__(self) -> str:
        return f"<Rehearsal {self.status}, {self.disposition}{': ' * bool(self.reason)}{self.reason}>"

    def resume(self, *, fail: str = "") -> "Rehearsal":
        with _failing_the_test():
            return self._stage.perform(linked.resume(self._link()), fail)

    def roll_back(self) -> "Rehearsal":
        """Raises AssertionError unless every started step is undone, and the snapshots equal the first baseline."""
        __tracebackhide__ = True
        with _failing_the_test():
            link = self._link()
            if link.head.opened.conditional:  # `on_failure: rollback` has been there first.
                sealed = seals.seal(RunJournal(link.home, link.head.id))
                undone = Rehearsal(self._stage, runner.Finished(link.head, sealed), [])
            else:
                undone = self._stage.perform(linked.rollback(link))
        run = undone._run
        if run.route is not Route.DONE:
            raise AssertionError(f"The rollback ended {undone.status}: {undone.reason}\nRecord: {undone.notebook}")
        for step in run.started:
            if step.measured and step.measured.caveat:
                raise AssertionError(f"The rollback of step {step.id} is not proved. {step.measured.caveat}")
        if left := compare.between(run.opened.inherited[0].baseline, run.last_seen, self._stage.home.vault.shown):
            raise AssertionError("\n".join(["Not back at the baseline (baseline → now):", *describe(left)]))
        return undone

    def _link(self) -> linked.LinkedStart:
        home = self._stage.home
        return linked.LinkedStart(home, linked.idle_head(home, self._run.id))


class Stage:
    """One runbook, with a home and a ledger of its own."""

    def __init__(self, scratch: Path, runbook: Path, folder: Path, variables: Mapping[str, object]) -> None:
        self.home = Home.for_rehearsal(scratch, runbook)
        self._runbook, self._folder = runbook, folder.resolve()
        self._variables = {name: str(value) for name, value in variables.items()}

    def close(self) -> None:
        self.home.ledger.close()

    def run(self, given: Mapping[str, Any], fail: str, after_approval: Callable[[], object] | None) -> Rehearsal:
        with _failing_the_test():
            plan = read_plan(self._runbook)
            if fail and group_of(fail) not in plan.steps:
                raise BadInput(f"There is no step {fail} to fail.{did_you_mean(fail, plan.steps)}")
            values = plan.injected | {name: str(v) if isinstance(v, Path) else v for name, v in given.items()}
            opened = openings.with_values(self.home, plan, self._runbook, values, folder=self._folder)
            approved: list[list[str]] = []
            if after_approval:
                planned = runner.execute(self.home, opened, runner.Options(plan_only=True, variables=self._variables))
                self._attest(planned.run)
                if planned.run.grant is None:
                    return Rehearsal(self, planned, approved)
                self._approve(planned.run.grant, approved)
                after_approval()
            return self.perform(opened, fail, approved)

    def perform(self, opened: Opened, fail: str = "", approved: list[list[str]] | None = None) -> Rehearsal:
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

        options = runner.Options(on_progress=follow, ask=ask, fail=fail, variables=self._variables)
        finished = runner.execute(self.home, opened, options)
        if fail and not outcome.remaining(finished.run):
            ran = listed(step.id for step in finished.run.started if not step.adopted) or "none"
            raise BadInput(
                f"Step {fail} was to fail, and was misspelt or already in effect. The steps that ran: {ran}."
            )
        return Rehearsal(self, finished, given)

    def _approve(self, grant: Grant, approved: list[list[str]]) -> None:
        requests.decide(self.home, grant.request, Verdict.APPROVED, via=_WHY, reason=_WHY)
        approved.append([step.id for step in grant.request.steps])

    def _attest(self, run: Run) -> None:
        for obligation in outcome.holding_obligations(run):
            actions.attest(RunJournal(self.home, run.id), obligation.id, _WHY)
