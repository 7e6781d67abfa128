"""A line for each turn that a run takes, drawn from its journal."""

from collections.abc import Callable

from nbgate.core.model.records import StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate.core.times import show_duration
from nbgate.core.wording import NextCommand
from nbgate.views.parts import title
from nbgate_widgets.card import visible


class ProgressPrinter:
    """Call it with a run's state, and it writes what is new. With `waits`, that includes whom the run waits for."""

    def __init__(self, write: Callable[[str], None], word: Callable[[NextCommand], str], *, waits: bool) -> None:
        self._write, self._word, self._waits = write, word, waits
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
            number = request.proposal_for(step.id).number
            head = f"[{number}/{request.total_steps}] {step.id}:"
            if run.undoes:
                begins = "rolling back"
            elif step.adopted:
                begins = "already in effect"
            else:
                begins = "started"
            self._once(step.id, "started", f"{head} {begins}")
            if step.status not in (StepStatus.RUNNING, StepStatus.RAN):
                self._once(
                    step.id, "ended", f"{head} {outcome.step_status(run, step)} ({show_duration(step.ms / 1000)})"
                )
                self._finished = turn
        for drift in run.drifts:
            self._once(drift.request, "drift", "\n  ".join(["Drift since the approval:", *drift.diff]))
        if self._waits and not run.stop:
            self._say_what_is_awaited(run)

    def _say_what_is_awaited(self, run: Run) -> None:
        for one in outcome.holding_obligations(run):
            self._once(
                one.id, "open", f"{one.text}\nWaiting for: {self._word(NextCommand('attest', (run.id, one.id)))}"
            )
        if (grant := run.grant) and not (grant.approval or grant.denial or grant.ending):
            self._once(grant.id, "open", f"Waiting for: {self._word(NextCommand('approve', (grant.id,)))}")
