"""A line for each turn that a run takes, drawn from its journal."""

from collections.abc import Callable

from nbgate.core.model.records import StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.times import show_duration
from nbgate.views.parts import title
from nbgate_widgets.card import visible


class ProgressPrinter:
    def __init__(self, write: Callable[[str], None], *, waits: bool = False) -> None:
        self._write, self._waits = write, waits
        self._said: set[tuple[str, str]] = set()
        self._finished = 0

    def _once(self, subject: str, turn: str, line: str) -> None:
        if (subject, turn) not in self._said:
            self._said.add((subject, turn))
            self._write(visible(line))

    def __call__(self, run: Run) -> None:
        self._once(run.id, "opened", f"Run {run.id}: {title(run.brief)}")
        for turn, step in enumerate(run.started[self._finished :], self._finished + 1):
            request = run.grants[step.request].request
            number = next(one.number for one in request.steps if one.id == step.id)
            head = f"[{number}/{request.total_steps}] {step.id}:"
            begins = "rolling back" if run.undoes else "already in effect" if step.adopted else "started"
            self._once(step.id, "started", f"{head} {begins}")
            if step.status not in (StepStatus.RUNNING, StepStatus.RAN):
                self._once(
                    step.id, "ended", f"{head} {outcome.step_status(run, step)} ({show_duration(step.ms / 1000)})"
                )
                self._finished = turn
        for drift in run.drifts:
            self._once(drift.request, "drift", "\n  ".join(["Drift since the approval:", *drift.diff]))
        for one in outcome.holding_obligations(run) if self._waits and not run.stop else ():
            self._once(one.id, "open", f"{one.text}\nWaiting for: nbgate attest {run.id} {one.id}")
        if self._waits and run.grant and not (run.grant.approval or run.grant.denial or run.grant.ending or run.stop):
            self._once(run.grant.id, "open", f"Waiting for: nbgate approve {run.grant.id}")
